//! `compeer import`: reads and sorts the articles in this process, and then sends them to the node in batches.

use std::{fmt, io, path::PathBuf};

use anyhow::{Result, bail, ensure};
use compeer_protocol::{Grade, Source, Wildmat};
use compeer_store::import::{Import, Options, Sorted, Summary};
use indicatif::HumanCount;
use serde_bytes::ByteBuf;
use tokio::{
    sync::mpsc,
    task::{block_in_place, spawn_blocking},
};

use super::policy;
use crate::{
    cli::{
        connection::{Connection, with_node},
        terminal::{ARTICLE_FIGURES, Output, is_standard_stream, progress_bar, remark},
    },
    service::{
        config::home::Home,
        operations::{
            group::GroupRequest,
            import::{ImportBatch, ImportCounts, Seal},
            status::GetStatus,
        },
        text::counted,
    },
};

/// A batch is large enough that the node seldom waits for the next.
const BATCH_BYTES: usize = 8 << 20;

type Articles = Vec<(Source, ByteBuf)>;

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

pub(crate) async fn run(home: &Home, args: Args, output: Output) -> Result<()> {
    let options = Options {
        groups: args.groups.clone(),
        sizes: home.config()?.limits.sizes(),
        unescape_from: args.unescape_from,
        keep_numbers: args.keep_numbers,
    };
    let (summary, sorted) = block_in_place(|| read(Import::new(home.path(), options), &args.paths))?;
    let counts = with_node(home, async |node| store(node, sorted, &summary, &args).await).await?;

    let has_only_rejections = summary.quarantined > 0 && summary.articles == 0 && summary.skipped == 0;
    if has_only_rejections && !output.is_json {
        let cause = summary.rejections.first().map_or("the input is empty".into(), ToString::to_string);
        bail!("no article was found: {cause}");
    }
    for rejection in &summary.rejections {
        remark(format_args!("Quarantined {rejection}"));
    }
    if summary.quarantined > 0 {
        remark(format_args!("All that was quarantined is in {:?}.", home.path().join("quarantine")));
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

/// Reads files, folders and standard input into `import`, with a progress bar.
pub(super) fn read(mut import: Import, paths: &[PathBuf]) -> Result<(Summary, Sorted)> {
    let bar = progress_bar("Reading", "{bytes}/{total_bytes}, {eta} left");
    // Adding up the sizes first also finds a mistyped name before any work is done.
    let mut total_bytes = 0;
    for path in paths.iter().filter(|path| !is_standard_stream(path)) {
        for file in import.files(path) {
            total_bytes += file?.metadata()?.len();
            bar.set_length(total_bytes);
        }
    }
    let on_read = |bytes| bar.inc(bytes);
    for path in paths {
        if is_standard_stream(path) {
            import.read_stream("stdin", &mut io::stdin().lock(), &on_read)?;
        } else {
            for file in import.files(path) {
                import.read_file(&file?, &on_read)?;
            }
        }
    }
    Ok(import.finish()?)
}

async fn store(node: &mut Connection, sorted: Sorted, summary: &Summary, args: &Args) -> Result<ImportCounts> {
    let &Summary { articles, undated, skipped, quarantined, .. } = summary;
    let mut counts =
        ImportCounts { read: articles + quarantined, quarantined, undated, skipped, ..ImportCounts::default() };
    if node.call(GetStatus).await?.policy_pending {
        policy::warn_of_pending();
    }
    // The kept numbers are reserved first. Otherwise a promoted article could draw the number of one that is still to come.
    node.call(GroupRequest::Reserve(summary.highest.clone())).await?;

    // Another thread reads the next batch from the disk while the node stores this one.
    let (sender, mut batches) = mpsc::channel(1);
    spawn_blocking(move || send_batches(sorted, &sender));
    let bar = progress_bar("Storing", ARTICLE_FIGURES);
    bar.set_length(articles);
    while let Some(articles) = batches.recv().await {
        let batch = ImportBatch {
            groups: args.groups.clone(),
            grade: args.grade,
            keep_numbers: args.keep_numbers,
            prefer: args.prefer,
            articles: articles?,
        };
        bar.inc(batch.articles.len() as u64);
        counts.add_batch(&node.call(batch).await?);
    }
    bar.set_message("Sealing");
    node.call(Seal).await?;
    Ok(counts)
}

fn send_batches(mut sorted: Sorted, sender: &mpsc::Sender<Result<Articles>>) {
    loop {
        let batch = next_batch(&mut sorted);
        if batch.as_ref().is_ok_and(Vec::is_empty) {
            return;
        }
        if sender.blocking_send(batch).is_err() {
            return;
        }
    }
}

fn next_batch(sorted: &mut Sorted) -> Result<Articles> {
    let mut articles = Vec::new();
    let mut bytes = 0;
    for article in sorted {
        let article = article?;
        bytes += article.bytes.len();
        articles.push((article.source, ByteBuf::from(article.bytes)));
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    Ok(articles)
}

impl fmt::Display for ImportCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Read {}: {} stored", counted(self.read, "article"), HumanCount(self.stored))?;
        let other_outcomes = [
            (self.duplicates - self.removed, "already held"),
            (self.removed, "refused as taken down, cancelled or expired"),
            (self.variants - self.preferred, "kept as differing copies"),
            (self.preferred, "now served in place of differing copies"),
            (self.quarantined, "quarantined"),
            (self.undated, "without a readable date"),
            (self.skipped, "more skipped for their groups, by policy, or as marked removed"),
        ];
        for (count, outcome) in other_outcomes {
            if count > 0 {
                write!(f, ", {} {outcome}", HumanCount(count))?;
            }
        }
        f.write_str(".")
    }
}
