//! `compeer post`: reads a text or encodes a file, has the node post it, and prints its Message-ID.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use compeer_peering::{Limits, POSTED_MS, nntp::PostFate, now_ms};
use compeer_protocol::article::{Field, Product};

use crate::{
    cli::{
        connection::with_node,
        terminal::{Output, read_standard_input, remark},
    },
    service::{
        config::home::Home,
        operations::post::{Post, Upstream},
    },
};

pub(crate) async fn run(home: &Home, mut request: Post, output: Output) -> Result<()> {
    let limits = home.config()?.limits;
    if let Some(path) = &request.file {
        check_data_groups(&request, &limits)?;
        request.text = encode_file(path, &request.headers)?;
    } else {
        request.text = read_standard_input(limits.sizes().largest())?;
        ensure!(!request.text.trim_ascii().is_empty(), "standard input is empty: give the post's text there");
    }
    let posted = with_node(home, async |node| node.call(request).await).await?;
    for trouble in posted.upstream.iter().filter_map(trouble_at) {
        remark(format_args!("Warning: the post is stored here, but {trouble}"));
    }
    output.show_as(&posted, &posted.message_id)
}

fn check_data_groups(request: &Post, limits: &Limits) -> Result<()> {
    let data_groups = &limits.data_groups;
    for name in request.groups.iter().flat_map(|groups| groups.split(',')) {
        ensure!(
            data_groups.matches(&name.trim().parse()?),
            "{name} is for text: files go to {data_groups}, as data_groups in compeer.toml has it"
        );
    }
    Ok(())
}

/// Makes the text of an article that carries a file. It fails if one of `given_headers` would replace a MIME header.
fn encode_file(path: &Path, given_headers: &[String]) -> Result<Vec<u8>> {
    let max_bytes = Product::MAX_BYTES as u64;
    let mut bytes = Vec::new();
    let unreadable = || format!("cannot read {path:?}");
    let file = File::open(path).with_context(unreadable)?;
    file.take(max_bytes + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    ensure!(bytes.len() <= Product::MAX_BYTES, "{path:?} is over {}: split it", ByteSize(max_bytes));

    let product = Product { name: &path.file_name().unwrap_or_default().to_string_lossy(), bytes: &bytes };
    let mime_headers = product.headers();
    for header in given_headers {
        let name = header.split(':').next().unwrap_or_default();
        let is_of_mime = mime_headers.iter().any(|own| Field::new(own.as_bytes()).is(name));
        ensure!(!is_of_mime, "{header:?} cannot be given with --file");
    }
    let first_headers = format!("Subject: {}\r\n{POSTED_MS}: {}", product.safe_name(), now_ms());
    Ok(format!("{first_headers}\r\n{}\r\n\r\n{}", mime_headers.join("\r\n"), product.body()).into_bytes())
}

/// Says why an upstream peer does not have the post, or gives `None` if it has taken it.
fn trouble_at(Upstream { peer, fate }: &Upstream) -> Option<String> {
    let trouble = match fate {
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
    Some(trouble)
}
