use anyhow::{Context, Result, ensure};
use compeer_store::{Fate, Purged};
use serde::{Deserialize, Serialize};

use super::why;
use crate::{
    cli::terminal::Output,
    control::{Control, request::Request},
    service::{node::Node, text::counted},
};

#[derive(clap::Args, Serialize, Deserialize)]
#[group(id = "takedown")]
pub(crate) struct Args {
    #[command(flatten)]
    article: why::Args,
    /// Also erase it from the packs, the indexes, quarantine/ and archive/damaged/
    #[arg(long)]
    purge: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TakenDown {
    message_id: String,
    /// Whether it was held, or had been.
    known: bool,
    /// Whether any text of it was erased.
    purged: bool,
    /// From `quarantine/` and `archive/damaged/`.
    #[serde(default)]
    files_deleted: u64,
    /// If so, its text may still be in the bucket.
    #[serde(default)]
    bucket_keeps_versions: bool,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    let done: TakenDown = node.call(Request::Takedown(args)).await?;
    let fate = match done {
        TakenDown { known: false, .. } => "is not held here, and will be refused if it comes",
        TakenDown { purged: false, .. } => "is no longer served, and will not be taken again",
        TakenDown { bucket_keeps_versions: false, .. } => "is erased, and will not be taken again",
        TakenDown { bucket_keeps_versions: true, .. } => "is gone from this disk, and will not be taken again",
    };
    let mut lines = vec![format!("{} {fate}.", done.message_id)];
    if done.files_deleted > 0 {
        let files = counted(done.files_deleted, "file");
        lines.push(format!(
            "Deleted {files} that had its text, or may have had it, from quarantine/ and archive/damaged/."
        ));
    }
    if done.bucket_keeps_versions {
        lines.push(
            "The bucket keeps old versions of objects, so its text may still be there: \
             delete the noncurrent versions under packs/."
                .into(),
        );
    }
    output.show_as(&done, lines.join("\n"))
}

pub(crate) fn carry_out(node: &Node, args: &Args) -> Result<TakenDown> {
    let id = args.article.id()?;
    let was_known = node.store().fate(id.key().short())? != Fate::Unknown;
    // A takedown is for good, so a slip of the hand must not make one.
    ensure!(was_known || id.to_string().contains('@'), "{id} is not held here, and has no @: check the Message-ID");
    if args.purge {
        node.site.begin_purge(id.key())?;
    } else {
        node.site.take_down(id.key(), false)?;
    }
    // Members hear of it first, since erasing may take long, or fail.
    node.federation.share_takedown(id.key())?;
    let mut erased = Purged::default();
    if args.purge {
        let unfinished = || format!("{id} is no longer served, but is not erased yet, so run this again");
        erased = node.site.finish_purges().with_context(unfinished)?;
    }
    let known = was_known || erased.records > 0;
    Ok(TakenDown {
        message_id: id.to_string(),
        known,
        purged: args.purge && (known || erased.files > 0),
        files_deleted: erased.files,
        bucket_keeps_versions: known && erased.bucket_keeps_versions,
    })
}
