//! `compeer variant`: lists the copies of an article, prints one, or shows how it differs from the one that is served.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use compeer_protocol::MessageId;
use serde_json::json;
use similar::TextDiff;

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, print_bytes, remark},
    },
    service::{
        operations::{
            named_article::parse_message_id,
            prefer::{PreferSource, Preferred},
            rivalry::SourceRecord,
            variant::{Copies, ListSources, ListedCopy, NamedCopy, VariantRequest},
        },
        text::counted,
    },
};

const NO_VARIANTS: &str = "No article has copies that differ.";
/// The search for the shortest diff gives up after this time. The diff is then still right, but may be longer.
const DIFF_TIME_LIMIT: Duration = Duration::from_secs(2);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List an article's copies, or those of all articles that have several, and ask the members which they have
    List {
        #[arg(value_name = "MESSAGE-ID", value_parser = parse_message_id)]
        message_id: Option<MessageId>,
        /// Of articles
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100_000))]
        limit: u32,
    },
    /// Count for each file, server and member how many of its texts have won and lost
    Sources,
    /// Print one copy
    Show(NamedCopy),
    /// Show how a copy differs from the one that is served
    Diff(NamedCopy),
    /// Serve a copy from now on, under the same numbers; members that trust this node do so too
    Prefer {
        #[arg(value_name = "MESSAGE-ID", value_parser = parse_message_id, required_unless_present = "source")]
        message_id: Option<MessageId>,
        /// Its number in `compeer variant list` [default: the only one that is not served]
        copy: Option<usize>,
        /// Prefer every copy from this member, or from a source as `compeer variant sources` names it
        #[arg(long, conflicts_with = "message_id")]
        source: Option<String>,
    },
}

pub(crate) async fn run(node: &mut Connection, command: Command, output: Output) -> Result<()> {
    match command {
        Command::List { message_id, limit } => {
            show_copies(node.call(VariantRequest::List { message_id, limit }).await?, output)?;
            for warning in node.call(ListSources).await?.iter().filter_map(SourceRecord::warning) {
                remark(format_args!("Note: {warning}."));
            }
            Ok(())
        }
        Command::Sources => output.show_list(&node.call(ListSources).await?, source_line, NO_VARIANTS),
        Command::Show(named) => {
            let copies = node.call(VariantRequest::Show(named)).await?.copies;
            show_text("text", &copies[0].text()?, output)
        }
        Command::Diff(named) => match &node.call(VariantRequest::Diff(named)).await?.copies[..] {
            [chosen, served] => show_text("diff", diff(served, chosen)?.as_bytes(), output),
            _ => bail!("no copy of it is served, to compare with: use `compeer variant show`"),
        },
        Command::Prefer { message_id: Some(message_id), copy, .. } => {
            show_copies(node.call(VariantRequest::Prefer(NamedCopy { message_id, copy })).await?, output)
        }
        Command::Prefer { source, .. } => {
            let counts = node.call_with_percent(PreferSource(source.unwrap_or_default()), "Choosing").await?;
            output.show_as(&counts, describe(&counts))
        }
    }
}

fn show_copies(Copies { copies, unasked }: Copies, output: Output) -> Result<()> {
    output.show_list(&copies, line, NO_VARIANTS)?;
    for reason in unasked {
        remark(format_args!("Not known what it has: {reason}."));
    }
    Ok(())
}

fn describe(&Preferred { preferred, changed, refused }: &Preferred) -> String {
    let mut text = format!("Preferred {}, of which {changed} had not been served before.", counted(preferred, "text"));
    if refused > 0 {
        text += &format!(" Could not prefer {refused}: `compeer variant prefer MESSAGE-ID` says why.");
    }
    text
}

fn source_line(SourceRecord { source, member, won, lost, often_loses }: &SourceRecord) -> String {
    let aside = if *often_loses { "; its texts often lose" } else { "" };
    format!("{}: {won} served, {lost} not served{aside}", member.as_ref().unwrap_or(source))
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

fn line(copy: &ListedCopy) -> String {
    let ListedCopy { message_id, copy: number, arrived, bytes, .. } = copy;
    let source = copy.member.as_ref().map_or_else(|| copy.source.to_string(), |name| format!("member {name}"));
    let mut text = format!("{message_id} {number}: {bytes} bytes from {source} at {arrived}");
    if copy.served {
        text += ", served";
    }
    if let Some(because) = &copy.because {
        text += &format!("\n    because {because}");
    }
    for (how, members) in [("served", &copy.served_by), ("kept as a variant", &copy.kept_by)] {
        if !members.is_empty() {
            text += &format!("\n    {how} by {}", members.join(", "));
        }
    }
    text
}
