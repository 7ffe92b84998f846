//! `compeer library`: finds an article in an LFF export, without a node.

use std::path::PathBuf;

use anyhow::{Context, Result};
use compeer_store::export::{self, Sought};
use serde_json::json;

use crate::{
    cli::terminal::{Output, print_bytes, remark},
    service::operations::named_article::NamedArticle,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print an article, found by the library's bitmaps alone
    Find {
        /// What `compeer export --format lff` wrote
        dir: PathBuf,
        #[command(flatten)]
        article: NamedArticle,
    },
}

pub(crate) fn run(Command::Find { dir, article }: Command, output: Output) -> Result<()> {
    let id = article.id()?;
    let Sought { zips, entry, text, partitions_read } = export::find(&dir, &id)?;
    let text = text.with_context(|| format!("{id} is not in {dir:?}: check the Message-ID"))?;
    let zips: Vec<_> = zips.iter().map(|zip| zip.to_string_lossy()).collect();
    if output.is_json {
        let text = String::from_utf8_lossy(&text);
        let found =
            json!({ "message_id": id, "zips": zips, "entry": entry, "partitions_read": partitions_read, "text": text });
        return output.show_as(&found, "");
    }
    remark(format_args!("In {}", zips.join(", ")));
    print_bytes(&text[..])
}
