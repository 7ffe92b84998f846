use std::{
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use compeer_protocol::{Article, Edition, Grade, Scope, Source, Wildmat};
use compeer_store::{
    Arrival, Origin, Outcome,
    import::{Import, Options, Sorted, Summary},
};
use indicatif::HumanCount;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_bytes::ByteBuf;
use tokio::{sync::mpsc, task::block_in_place};

use super::{group, policy, status::Status};
use crate::{
    cli::terminal::{self, ARTICLE_FIGURES, Output, progress_bar},
    control::{Control, request::Request},
    service::{config::home::Home, node::Node, text::counted},
};

/// Enough to make an `fsync` a small part of the work.
const BATCH_BYTES: usize = 2 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Take only articles in these groups, such as 'comp.*,!comp.os.*'
    #[arg(long, value_name = "W", default_value = "*")]
    groups: Wildmat,
    /// How free of spam the articles are: good, mixed or bad
    #[arg(long, default_value = "mixed")]
    grade: Grade,
    /// Turn ">From " back into "From ", for an mbox that was written with that escape
    #[arg(long)]
    unescape_from: bool,
    /// Keep the numbers in Xref headers, when this node is to replace the server that gave them
    #[arg(long)]
    keep_numbers: bool,
    /// Serve these copies in place of held ones that differ, which are kept
    #[arg(long)]
    prefer: bool,
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Batch {
    pub(super) groups: Wildmat,
    pub(super) grade: Grade,
    pub(super) keep_numbers: bool,
    pub(super) prefer: bool,
    pub(super) articles: Vec<(Source, ByteBuf)>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Counts {
    read: u64,
    stored: u64,
    duplicates: u64,
    /// Of those: cancelled, taken down or expired here.
    #[serde(default, skip_serializing_if = "is_zero")]
    removed: u64,
    variants: u64,
    /// Of those.
    preferred: u64,
    quarantined: u64,
    undated: u64,
    skipped: u64,
    /// Refused for want of group names or numbers.
    #[serde(default, skip_serializing_if = "is_zero")]
    no_room: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

pub(super) async fn run(home: &Home, args: Args, output: Output) -> Result<()> {
    let options = Options {
        groups: args.groups.clone(),
        sizes: home.config()?.limits.sizes(),
        unescape_from: args.unescape_from,
        keep_numbers: args.keep_numbers,
    };
    let (summary, sorted) = block_in_place(|| read(Import::new(home.path(), options), &args.paths))?;
    let Summary { articles, undated, skipped, quarantined, rejections, highest } = summary;
    let mut counts = Counts { read: articles + quarantined, quarantined, undated, skipped, ..Counts::default() };
    super::with_node(home, async |node| {
        if node.call::<Status>(Request::Status).await?.policy_pending {
            policy::warn_of_pending();
        }
        // Or promotions would draw the numbers of articles that are still to come.
        node.call::<IgnoredAny>(Request::Group(group::Order::Reserve(highest))).await?;
        store(node, sorted, articles, &args, &mut counts).await
    })
    .await?;
    if articles == 0 && skipped == 0 && !output.is_json {
        let cause = rejections.first().map_or("the input is empty".into(), ToString::to_string);
        ensure!(quarantined == 0, "no article was found: {cause}");
    }
    rejections.iter().for_each(|rejection| terminal::remark(format_args!("Quarantined {rejection}")));
    if quarantined > 0 {
        terminal::remark(format_args!("All that was quarantined is in {:?}.", home.path().join("quarantine")));
    }
    ensure!(
        counts.no_room == 0,
        "{} could not be stored, past the limit of new groups or of numbers ({} others were): see `compeer group prune`, \
         or narrow the import with --groups",
        counted(counts.no_room, "article"),
        HumanCount(counts.stored)
    );
    output.show(&counts)
}

pub(super) fn read(mut import: Import, paths: &[PathBuf]) -> Result<(Summary, Sorted)> {
    let is_stdin = |path: &Path| path.as_os_str() == "-";
    let bar = progress_bar("Reading", "{bytes}/{total_bytes}, {eta} left");
    // This also finds a mistyped name before any work is done.
    let mut total_bytes = 0;
    for file in paths.iter().filter(|path| !is_stdin(path)).flat_map(|path| import.files(path)) {
        total_bytes += file?.metadata()?.len();
        bar.set_length(total_bytes);
    }
    for path in paths {
        if is_stdin(path) {
            import.read_stream("stdin", &mut io::stdin().lock(), &|bytes| bar.inc(bytes))?;
        } else {
            import.files(path).try_for_each(|file| import.read_file(&file?, &|bytes| bar.inc(bytes)))?;
        }
    }
    Ok(import.finish()?)
}

async fn store(node: &mut Control, mut sorted: Sorted, total: u64, args: &Args, counts: &mut Counts) -> Result<()> {
    let (sender, mut batches) = mpsc::channel(1);
    tokio::task::spawn_blocking(move || {
        while let Some(batch) = next_batch(&mut sorted).transpose() {
            if sender.blocking_send(batch).is_err() {
                break;
            }
        }
    });
    let bar = progress_bar("Storing", ARTICLE_FIGURES);
    bar.set_length(total);
    while let Some(articles) = batches.recv().await.transpose()? {
        bar.inc(articles.len() as u64);
        let more: Counts = node
            .call(Request::Import(Batch {
                groups: args.groups.clone(),
                grade: args.grade,
                keep_numbers: args.keep_numbers,
                prefer: args.prefer,
                articles,
            }))
            .await?;
        counts.stored += more.stored;
        counts.duplicates += more.duplicates;
        counts.removed += more.removed;
        counts.no_room += more.no_room;
        counts.variants += more.variants;
        counts.preferred += more.preferred;
        counts.skipped += more.skipped;
        counts.read -= more.skipped;
    }
    bar.set_message("Sealing");
    node.call(Request::Seal).await
}

fn next_batch(sorted: &mut Sorted) -> Result<Option<Vec<(Source, ByteBuf)>>> {
    let (mut articles, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES {
        let Some(article) = sorted.next().transpose()? else { break };
        bytes += article.bytes.len();
        articles.push((article.source, ByteBuf::from(article.bytes)));
    }
    Ok(Some(articles).filter(|articles| !articles.is_empty()))
}

pub(crate) fn commit(node: &Node, batch: Batch) -> Result<Counts> {
    let may_list = Arc::new(Scope::of(Edition::Raw).in_groups(&batch.groups));
    let arrivals = batch.articles.into_iter().map(|(source, bytes)| {
        let origin = Origin { source, live: false, grade: batch.grade };
        let arrival = Arrival::new(Article::parse(bytes.into_vec())?, origin, may_list.clone());
        let arrival = if batch.prefer { arrival.preferred() } else { arrival };
        Ok(if batch.keep_numbers { arrival.keeping_numbers() } else { arrival })
    });
    let outcomes = node.site.admit(arrivals.collect::<Result<_>>()?)?;
    let count = |outcome| outcomes.iter().filter(|&&other| other == outcome).count() as u64;
    let duplicates = count(Outcome::Duplicate) + count(Outcome::Removed);
    Ok(Counts {
        stored: count(Outcome::Stored),
        duplicates,
        removed: count(Outcome::Removed),
        no_room: count(Outcome::NoRoom),
        variants: count(Outcome::Variant) + count(Outcome::Preferred),
        preferred: count(Outcome::Preferred),
        skipped: count(Outcome::Declined),
        ..Counts::default()
    })
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Read {}: {} stored", counted(self.read, "article"), HumanCount(self.stored))?;
        let rest = [
            (self.duplicates - self.removed, "already held"),
            (self.removed, "refused as taken down, cancelled or expired"),
            (self.variants - self.preferred, "kept as differing copies"),
            (self.preferred, "now served in place of differing copies"),
            (self.quarantined, "quarantined"),
            (self.undated, "without a readable date"),
            (self.skipped, "more skipped for their groups, by policy, or as marked removed"),
        ];
        rest.iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, fate)| write!(f, ", {} {fate}", HumanCount(*count)))?;
        f.write_str(".")
    }
}
