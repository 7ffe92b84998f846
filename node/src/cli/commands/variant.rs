//! `compeer variant`: lists the copies of an article, prints one, or shows how it differs from the one that is served.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::json;
use similar::TextDiff;

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, print_bytes},
    },
    service::operations::variant::{ListedCopy, VariantRequest},
};

/// The search for the shortest diff gives up after this time. The diff is then still right, but may be longer.
const DIFF_TIME_LIMIT: Duration = Duration::from_secs(2);

pub(crate) async fn run(node: &mut Connection, request: VariantRequest, output: Output) -> Result<()> {
    let copies = node.call(request.clone()).await?;
    match (request, &copies[..]) {
        (VariantRequest::Show(_), [chosen, ..]) => show_text("text", &chosen.text()?, output),
        (VariantRequest::Diff(_), [chosen, served]) => show_text("diff", diff(served, chosen)?.as_bytes(), output),
        (VariantRequest::Diff(_), _) => bail!("no copy of it is served, to compare with: use `compeer variant show`"),
        _ => output.show_list(&copies, line, "No article has copies that differ."),
    }
}

fn show_text(json_field: &str, text: &[u8], output: Output) -> Result<()> {
    if output.is_json {
        output.show_as(&json!({ json_field: String::from_utf8_lossy(text) }), "")
    } else {
        print_bytes(text)
    }
}

fn diff(served: &ListedCopy, chosen: &ListedCopy) -> Result<String> {
    let old = String::from_utf8_lossy(&served.text()?).into_owned();
    let new = String::from_utf8_lossy(&chosen.text()?).into_owned();
    let diff = TextDiff::configure().deadline(Instant::now() + DIFF_TIME_LIMIT).diff_lines(&old, &new);
    Ok(diff.unified_diff().header("served", &format!("copy {}", chosen.copy)).to_string())
}

fn line(ListedCopy { message_id, copy, served, source, arrived, bytes, .. }: &ListedCopy) -> String {
    let served = if *served { ", served" } else { "" };
    format!("{message_id} {copy}: {bytes} bytes from {source} at {arrived}{served}")
}
