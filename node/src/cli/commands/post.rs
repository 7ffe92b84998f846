use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use compeer_peering::{Limits, POSTED_MS, Poster, nntp::PostFate, now_ms};
use compeer_protocol::{
    GroupName, MessageId, PathName,
    article::{Field, Head, Product, valid_groups},
};
use serde::{Deserialize, Serialize};

use crate::{
    cli::terminal::{Output, remark},
    control::request::Request,
    service::{config::home::Home, node::Node},
};

/// How long the command waits for the servers that get this node's posts by `POST`.
const WAIT_FOR_UPSTREAM: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(20);

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Args {
    /// The groups, separated by commas; any that are new are created
    #[arg(long, value_name = "G")]
    groups: Option<String>,
    /// Add or replace a header (may be repeated)
    #[arg(long = "header", value_name = "'Name: value'")]
    headers: Vec<String>,
    /// Post this file as a data product, in place of standard input
    #[arg(long, value_name = "F", requires = "groups")]
    #[serde(skip)]
    file: Option<PathBuf>,
    /// A whole article, or only a body.
    #[arg(skip)]
    #[serde(with = "serde_bytes")]
    text: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Posted {
    message_id: MessageId,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    upstream: Vec<Upstream>,
}

/// A peer that gets this node's posts by `POST`.
#[derive(Serialize, Deserialize)]
struct Upstream {
    peer: PathName,
    #[serde(flatten)]
    fate: PostFate,
}

impl Upstream {
    fn warning(&self) -> Option<String> {
        let peer = &self.peer;
        let what = match &self.fate {
            PostFate::Taken => return None,
            PostFate::Refused { reason } => format!("{peer} refused it: {reason}"),
            PostFate::Waiting { error: Some(error) } => format!("it waits to be sent to {peer}: {error}"),
            PostFate::Waiting { error: None } => {
                format!("{peer} does not have it yet: `compeer serve` sends it, and `compeer doctor` shows a refusal")
            }
            PostFate::Withheld => {
                format!("the edition or size limit of {peer} keeps it back: see `compeer why` and `compeer peer list`")
            }
        };
        Some(format!("Warning: the post is stored here, but {what}"))
    }
}

pub(super) async fn run(home: &Home, mut args: Args, output: Output) -> Result<()> {
    let limits = home.config()?.limits;
    match args.file.take() {
        Some(path) => encode_file(&path, &limits, &mut args)?,
        None => {
            args.text = read_input(limits.sizes().largest())?;
            ensure!(!args.text.trim_ascii().is_empty(), "standard input is empty: give the post's text there");
        }
    }
    let posted: Posted = super::with_node(home, async |node| node.call(Request::Post(args)).await).await?;
    for warning in posted.upstream.iter().filter_map(Upstream::warning) {
        remark(warning);
    }
    output.show_as(&posted, &posted.message_id)
}

pub(super) fn read_input(max_bytes: usize) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    io::stdin().take(max_bytes as u64 + 1).read_to_end(&mut text).context("cannot read standard input")?;
    ensure!(
        text.len() <= max_bytes,
        "the input is over {}, which [limits] in compeer.toml sets",
        ByteSize(max_bytes as u64)
    );
    Ok(text)
}

fn encode_file(path: &Path, limits: &Limits, args: &mut Args) -> Result<()> {
    for name in args.groups.iter().flat_map(|groups| groups.split(',')) {
        let is_for_data = limits.data_groups.matches(&name.trim().parse()?);
        ensure!(
            is_for_data,
            "{name} is for text: files go to {}, as data_groups in compeer.toml has it",
            limits.data_groups
        );
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(Product::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {path:?}"))?;
    ensure!(bytes.len() <= Product::MAX_BYTES, "{path:?} is over {}: split it", ByteSize(Product::MAX_BYTES as u64));
    let product = Product { name: &path.file_name().unwrap_or_default().to_string_lossy(), bytes: &bytes };
    let is_of_mime = |header: &&String| {
        product.headers().iter().any(|own| Field::new(own.as_bytes()).is(header.split(':').next().unwrap_or_default()))
    };
    args.headers
        .iter()
        .find(is_of_mime)
        .map_or(Ok(()), |header| Err(anyhow!("{header:?} cannot be given with --file")))?;
    let own = format!("Subject: {}\r\n{POSTED_MS}: {}", product.safe_name(), now_ms());
    args.text = format!("{own}\r\n{}\r\n\r\n{}", product.headers().join("\r\n"), product.body()).into_bytes();
    Ok(())
}

pub(crate) fn post(node: &Node, args: Args) -> Result<Posted> {
    let text = compose(args, &format!("operator@{}", node.site.settings().name))?;
    let groups = Head::parse(&text).get("Newsgroups").and_then(|names| valid_groups(names).ok()).unwrap_or_default();
    let message_id =
        node.site.post(text, Poster::Operator, node.federation.identity()).context("the post is refused")?;
    let upstream = await_upstream(node, &message_id, &groups);
    Ok(Posted { message_id, upstream })
}

/// The post is stored by now, so nothing here may make the command fail.
fn await_upstream(node: &Node, id: &MessageId, groups: &[GroupName]) -> Vec<Upstream> {
    let start = Instant::now();
    let patience = if node.bound.get().is_some() { WAIT_FOR_UPSTREAM } else { Duration::ZERO };
    let settings = node.site.settings();
    let mut upstream = Vec::new();
    for (name, peer) in &settings.peers {
        if !peer.post || peer.to.is_none() || !peer.groups.admits(groups) {
            continue;
        }
        let fate = loop {
            match node.outfeeds.fate_of_post(name, id) {
                Ok(PostFate::Waiting { error: None }) if start.elapsed() < patience => sleep(POLL),
                Ok(fate) => break fate,
                Err(error) => break PostFate::Waiting { error: Some(error.to_string()) },
            }
        };
        upstream.push(Upstream { peer: name.clone(), fate });
    }
    upstream
}

fn compose(args: Args, operator: &str) -> Result<Vec<u8>> {
    let text = args.text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&args.text);
    ensure!(
        !text.starts_with(b"\xff\xfe") && !text.starts_with(b"\xfe\xff"),
        "the text is UTF-16: convert it to UTF-8"
    );
    let head = Head::parse(text.trim_ascii_start());
    let starts_with_header = head.fields().first().is_some_and(|first| !first.name().is_empty());
    let is_article =
        starts_with_header && ["Newsgroups", "Subject", "From"].iter().any(|name| head.get(name).is_some());
    let (own, body) = if is_article { (head.fields(), head.body()) } else { (&[][..], text) };

    let given: Vec<_> = args.groups.iter().map(|groups| format!("Newsgroups: {groups}")).chain(args.headers).collect();
    let is_header = |line: &String| !Field::new(line.as_bytes()).name().is_empty() && !line.contains(['\r', '\n']);
    ensure!(given.iter().all(is_header), "--header and --groups take one line, as in --header 'Subject: Hello'");
    let mut fields: Vec<_> = given.iter().map(|line| Field::new(line.as_bytes())).collect();
    let has = |fields: &[Field<'_>], other: &Field<'_>| {
        fields.iter().any(|field| field.name().eq_ignore_ascii_case(other.name()))
    };
    fields.extend(own.iter().filter(|field| !has(&fields, field)).collect::<Vec<_>>());
    ensure!(fields.iter().any(|field| field.is("Newsgroups")), "the post names no groups: give --groups");

    let from = format!("From: {operator}");
    let mut defaults = vec![from.as_str(), "Subject: (no subject)"];
    if !body.is_ascii() && str::from_utf8(body).is_ok() {
        defaults.extend([
            "MIME-Version: 1.0",
            "Content-Type: text/plain; charset=UTF-8",
            "Content-Transfer-Encoding: 8bit",
        ]);
    }
    fields.extend(
        defaults
            .iter()
            .map(|line| Field::new(line.as_bytes()))
            .filter(|field| !has(&fields, field))
            .collect::<Vec<_>>(),
    );
    Ok(fields
        .iter()
        .flat_map(|field| [field.lines().trim_ascii_end(), b"\n"])
        .chain([b"\n", body])
        .flatten()
        .copied()
        .collect())
}
