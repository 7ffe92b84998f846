use anyhow::{Result, ensure};
use compeer_store::Fate;
use serde::{Deserialize, Serialize};

use super::why;
use crate::{
    control::{Control, Request},
    node::Node,
    terminal::Output,
};

#[derive(clap::Args, Serialize, Deserialize)]
#[group(id = "takedown")]
pub(crate) struct Args {
    #[command(flatten)]
    article: why::Args,
    /// Also erase it from the packs and the index
    #[arg(long)]
    purge: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TakenDown {
    message_id: String,
    /// Whether it was held, or had been.
    known: bool,
    purged: bool,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    let done: TakenDown = node.call(Request::Takedown(args)).await?;
    let fate = match done {
        TakenDown { known: false, .. } => "is not held here, and will be refused if it comes",
        TakenDown { purged: false, .. } => "is no longer served, and will not be taken again",
        TakenDown { purged: true, .. } => "is erased, and will not be taken again",
    };
    output.show_as(&done, format!("{} {fate}.", done.message_id))
}

pub(crate) fn carry_out(node: &Node, args: &Args) -> Result<TakenDown> {
    let id = args.article.id()?;
    let known = node.store().fate(id.key().short())? != Fate::Unknown;
    // A takedown is for good, so a slip of the hand must not make one.
    ensure!(known || id.to_string().contains('@'), "{id} is not held here, and has no @: check the Message-ID");
    node.site.take_down(id.key(), args.purge && known)?;
    node.federation.share_takedown(id.key())?;
    Ok(TakenDown { message_id: id.to_string(), known, purged: args.purge && known })
}
