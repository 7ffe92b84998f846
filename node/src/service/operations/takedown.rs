//! Stops serving an article for good, tells the members, and erases its text if asked.

use anyhow::{Context, Result, ensure};
use compeer_store::{Fate, Purged};
use serde::{Deserialize, Serialize};

use super::{named_article::NamedArticle, operation::BlockingOperation};
use crate::service::node::Node;

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Takedown {
    #[command(flatten)]
    article: NamedArticle,
    /// Also erase it from the packs, the indexes, quarantine/ and archive/damaged/
    #[arg(long)]
    purge: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TakenDown {
    pub(crate) message_id: String,
    /// Whether this node holds the article, or once did.
    pub(crate) known: bool,
    /// Whether any of the article's text was erased.
    pub(crate) purged: bool,
    /// How many files were deleted from `quarantine/` and `archive/damaged/`.
    #[serde(default)]
    pub(crate) files_deleted: u64,
    /// Whether the bucket keeps old versions of its objects, in which the erased text may remain.
    #[serde(default)]
    pub(crate) bucket_keeps_versions: bool,
}

impl BlockingOperation for Takedown {
    type Response = TakenDown;

    fn run(self, node: &Node) -> Result<TakenDown> {
        let id = self.article.id()?;
        let was_known = node.store().fate(id.key().short())? != Fate::Unknown;
        // A takedown cannot be undone, so what looks like a typing mistake is refused.
        ensure!(was_known || id.to_string().contains('@'), "{id} is not held here, and has no @: check the Message-ID");
        if self.purge {
            node.site.begin_purge(id.key())?;
        } else {
            node.site.take_down(id.key(), false)?;
        }
        // The members are told before the text is erased, since erasing may take long, or fail.
        node.federation.share_takedown(id.key())?;
        let erased = if self.purge {
            let unfinished = || format!("{id} is no longer served, but is not erased yet, so run this again");
            node.site.finish_purges().with_context(unfinished)?
        } else {
            Purged::default()
        };
        let known = was_known || erased.records > 0;
        Ok(TakenDown {
            message_id: id.to_string(),
            known,
            purged: self.purge && (known || erased.files > 0),
            files_deleted: erased.files,
            bucket_keeps_versions: known && erased.bucket_keeps_versions,
        })
    }
}
