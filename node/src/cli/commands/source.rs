//! `compeer source`: shows where the articles came from, and takes back what one source gave.

use anyhow::Result;
use indicatif::HumanCount;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::{
        operations::source::{CountSources, ListedSource, UndoSource, UndoneSource},
        text::counted,
    },
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the imports, pulls, peers and members that the held articles came from
    List,
    /// Take back what only one source gave. The articles can come again, and no member is told to remove them.
    Undo(UndoSource),
}

pub(crate) async fn run(node: &mut Connection, command: Command, output: Output) -> Result<()> {
    match command {
        Command::List => {
            let sources = node.call_with_percent(CountSources, "Reading").await?;
            output.show_list(&sources, line, "This node holds no articles.")
        }
        Command::Undo(request) => {
            let is_dry = request.dry_run;
            let undone = node.call_with_percent(request, "Reading").await?;
            output.show_as(&undone, describe(&undone, is_dry))
        }
    }
}

fn line(ListedSource { source, name, counts }: &ListedSource) -> String {
    let title = if name == source.name() { source.to_string() } else { format!("{source} ({name})") };
    format!("{title:40} {}, {} from it alone", counted(counts.articles, "article"), HumanCount(counts.only))
}

fn describe(UndoneSource { source, undone, kept, has_members }: &UndoneSource, is_dry: bool) -> String {
    let verb = if is_dry { "Would remove" } else { "Removed" };
    let mut lines = vec![format!("{verb} {} that only {source} gave.", counted(undone.removed, "article"))];
    if undone.variants > 0 {
        lines.push(format!("{verb} its differing text of {}.", counted(undone.variants, "further article")));
    }
    if *kept > 0 {
        lines.push(format!("Still held, from other sources: {}.", counted(*kept, "article")));
    }
    if *has_members && undone.removed + undone.variants > 0 {
        lines.push("Members keep whatever they have fetched of it, and may send it here again.".into());
    }
    lines.join("\n")
}
