//! Posts an article as the operator, and waits to hear whether the upstream servers take it.

use std::{
    path::PathBuf,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use compeer_peering::{Poster, nntp::PostFate};
use compeer_protocol::{
    GroupName, MessageId, PathName,
    article::{Field, Head, valid_groups},
};
use serde::{Deserialize, Serialize};

use super::operation::BlockingOperation;
use crate::service::node::Node;

/// How long a post waits for the peers that get this node's posts by `POST`.
const WAIT_FOR_UPSTREAM: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const UTF8_HEADERS: [&str; 3] =
    ["MIME-Version: 1.0", "Content-Type: text/plain; charset=UTF-8", "Content-Transfer-Encoding: 8bit"];

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Post {
    /// The groups, separated by commas; any that are new are created
    #[arg(long, value_name = "G")]
    pub(crate) groups: Option<String>,
    /// Add or replace a header (may be repeated)
    #[arg(long = "header", value_name = "'Name: value'")]
    pub(crate) headers: Vec<String>,
    /// Post this file as a data product, in place of standard input
    #[arg(long, value_name = "F", requires = "groups")]
    #[serde(skip)]
    pub(crate) file: Option<PathBuf>,
    /// A whole article or only its body, which the command makes from standard input or from `file`.
    #[arg(skip)]
    #[serde(with = "serde_bytes")]
    pub(crate) text: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Posted {
    pub(crate) message_id: MessageId,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) upstream: Vec<Upstream>,
}

/// What became of a post at one peer that gets this node's posts by `POST`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Upstream {
    pub(crate) peer: PathName,
    #[serde(flatten)]
    pub(crate) fate: PostFate,
}

impl BlockingOperation for Post {
    type Response = Posted;

    fn run(self, node: &Node) -> Result<Posted> {
        let text = self.compose(&format!("operator@{}", node.site.settings().name))?;
        let groups =
            Head::parse(&text).get("Newsgroups").and_then(|names| valid_groups(names).ok()).unwrap_or_default();
        let message_id =
            node.site.post(text, Poster::Operator, node.federation.identity()).context("the post is refused")?;
        let upstream = await_upstream(node, &message_id, &groups, WAIT_FOR_UPSTREAM);
        Ok(Posted { message_id, upstream })
    }
}

impl Post {
    /// Makes the article. Headers from flags win over those in the text, which win over the defaults.
    fn compose(&self, default_author: &str) -> Result<Vec<u8>> {
        let text = self.text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.text);
        ensure!(
            !text.starts_with(b"\xff\xfe") && !text.starts_with(b"\xfe\xff"),
            "the text is UTF-16: convert it to UTF-8"
        );
        let head = Head::parse(text.trim_ascii_start());
        let (own_fields, body) = if is_article(&head) { (head.fields(), head.body()) } else { (&[][..], text) };

        let flag_lines = self.header_lines()?;
        let mut fields: Vec<_> = flag_lines.iter().map(|line| Field::new(line.as_bytes())).collect();
        add_missing(&mut fields, own_fields.iter().copied());
        ensure!(fields.iter().any(|field| field.is("Newsgroups")), "the post names no groups: give --groups");

        let from = format!("From: {default_author}");
        let mut defaults = vec![from.as_str(), "Subject: (no subject)"];
        if !body.is_ascii() && str::from_utf8(body).is_ok() {
            defaults.extend(UTF8_HEADERS);
        }
        add_missing(&mut fields, defaults.iter().map(|line| Field::new(line.as_bytes())));

        let mut article = Vec::new();
        for field in &fields {
            article.extend_from_slice(field.lines().trim_ascii_end());
            article.push(b'\n');
        }
        article.push(b'\n');
        article.extend_from_slice(body);
        Ok(article)
    }

    /// Gives the headers that `--groups` and `--header` ask for.
    fn header_lines(&self) -> Result<Vec<String>> {
        let newsgroups = self.groups.iter().map(|groups| format!("Newsgroups: {groups}"));
        let lines: Vec<_> = newsgroups.chain(self.headers.iter().cloned()).collect();
        let is_header = |line: &String| !Field::new(line.as_bytes()).name().is_empty() && !line.contains(['\r', '\n']);
        ensure!(lines.iter().all(is_header), "--header and --groups take one line, as in --header 'Subject: Hello'");
        Ok(lines)
    }
}

/// Tells a whole article from a body whose first line merely looks like a header.
fn is_article(head: &Head<'_>) -> bool {
    let starts_with_header = head.fields().first().is_some_and(|first| !first.name().is_empty());
    starts_with_header && ["Newsgroups", "Subject", "From"].iter().any(|name| head.get(name).is_some())
}

/// Appends each of `more` whose name was not in `fields` before the call. A header that `more` repeats stays repeated.
fn add_missing<'a>(fields: &mut Vec<Field<'a>>, more: impl Iterator<Item = Field<'a>>) {
    let is_present = |new: &Field<'_>| fields.iter().any(|field| field.name().eq_ignore_ascii_case(new.name()));
    let missing: Vec<_> = more.filter(|new| !is_present(new)).collect();
    fields.extend(missing);
}

/// Waits for each upstream peer to take or refuse a post. It never fails, since the post is already stored.
pub(crate) fn await_upstream(node: &Node, id: &MessageId, groups: &[GroupName], wait: Duration) -> Vec<Upstream> {
    // Only a serving node runs its feeds, so any other has nothing to wait for.
    let wait = if node.is_serving() { wait } else { Duration::ZERO };
    let deadline = Instant::now() + wait;
    let settings = node.site.settings();
    let mut upstream = Vec::new();
    for (name, peer) in &settings.peers {
        if peer.post && peer.to.is_some() && peer.groups.admits(groups) {
            upstream.push(Upstream { peer: name.clone(), fate: await_fate(node, name, id, deadline) });
        }
    }
    upstream
}

fn await_fate(node: &Node, peer: &PathName, id: &MessageId, deadline: Instant) -> PostFate {
    loop {
        match node.outfeeds.fate_of_post(peer, id) {
            Ok(PostFate::Waiting { error: None }) if Instant::now() < deadline => sleep(POLL_INTERVAL),
            Ok(fate) => return fate,
            Err(error) => return PostFate::Waiting { error: Some(error.to_string()) },
        }
    }
}
