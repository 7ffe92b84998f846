//! `compeer pull --ids`: reads a list of Message-IDs, and prints what has come of asking for them.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use compeer_peering::nntp::PullReport;
use compeer_protocol::MessageId;

use crate::{
    cli::{
        connection::{Connection, with_node},
        terminal::{Output, is_standard_stream},
    },
    service::{
        config::home::Home,
        operations::pull::{PullIds, PullRequest},
        text::counted,
    },
};

/// This is room for the longest list that `compeer missing` prints, if its ids are of usual length.
const MAX_FILE_BYTES: u64 = 48 << 20;

/// The list is read before the node is opened, since it may come from another command on the same node.
pub(crate) async fn run(home: &Home, request: PullRequest, list: &Path, output: Output) -> Result<()> {
    let ids = read_ids(list).with_context(|| format!("cannot read the ids in {list:?}"))?;
    with_node(home, async |node| pull(node, PullIds(request, ids), output).await).await
}

async fn pull(node: &mut Connection, request: PullIds, output: Output) -> Result<()> {
    let (is_dry, listed) = (request.0.dry_run, request.1.len() as u64);
    let pulled = node.call_with_percent(request, "Pulling").await?;
    let PullReport { lacking, fetched, bytes, missing, refused, quota_reached, .. } = pulled.report;
    let mut lines = vec![format!("This node lacked {lacking} of {}.", counted(listed, "id"))];
    if !is_dry {
        lines.push(format!("Fetched {} ({}).", counted(fetched, "article"), ByteSize(bytes)));
    }
    if missing > 0 {
        lines.push(format!("The server did not give {}.", counted(missing, "article")));
    }
    if refused > 0 {
        lines.push(format!("Refused {} for group, date, size, form or policy.", counted(refused, "article")));
    }
    if quota_reached {
        lines.push("The quota is used up: run this again for more.".into());
    }
    output.show_as(&pulled, lines.join("\n"))
}

fn read_ids(path: &Path) -> Result<Vec<MessageId>> {
    let input: Box<dyn Read> =
        if is_standard_stream(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let text = io::read_to_string(input.take(MAX_FILE_BYTES))?;
    ensure!((text.len() as u64) < MAX_FILE_BYTES, "it is over {}: split it", ByteSize(MAX_FILE_BYTES));
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let listed = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    listed.map(|(line, number)| parse_id(line).with_context(|| format!("line {number} is no Message-ID"))).collect()
}

/// The angle brackets may be left out.
fn parse_id(line: &str) -> Option<MessageId> {
    let whole = if line.contains('@') && !line.contains('<') { format!("<{line}>") } else { line.into() };
    whole.parse().ok()
}
