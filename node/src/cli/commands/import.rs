//! `compeer import`: reads and sorts the articles in this process, and then sends them to the node in batches.

use std::{io, path::PathBuf};

use anyhow::{Result, bail, ensure};
use compeer_protocol::{Grade, GroupName, Source, Wildmat};
use compeer_store::import::{Import, Omissions, Options, Sorted, Summary};
use indicatif::HumanCount;
use serde_bytes::ByteBuf;
use tokio::{
    sync::mpsc,
    task::{block_in_place, spawn_blocking},
};

use super::{import_preview::preview, policy};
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
const MAX_NAME_BYTES: usize = 60;
const PASSED_OVER_SHOWN: usize = 10;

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
    /// File mail under this group, if it has no Newsgroups header
    #[arg(long, value_name = "GROUP")]
    into: Option<GroupName>,
    /// The name of this import in `compeer source list` [default: each input's own name]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// Only count what would be stored
    #[arg(long)]
    dry_run: bool,
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

fn parse_name(name: &str) -> Result<String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'/');
    ensure!(
        is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()),
        "a name has 1 to {MAX_NAME_BYTES} ASCII characters, with no space or slash"
    );
    Ok(name.into())
}

pub(crate) async fn run(home: &Home, args: Args, output: Output) -> Result<()> {
    let options = Options {
        groups: args.groups.clone(),
        sizes: home.config()?.limits.sizes(),
        unescape_from: args.unescape_from,
        keep_numbers: args.keep_numbers,
    };
    let mut import = Import::new(home.path(), options);
    if let Some(group) = &args.into {
        import.file_mail_under(group.clone());
    }
    if let Some(name) = &args.name {
        import.set_name(name);
    }
    if args.dry_run {
        import.skip_quarantine();
    }
    let (summary, omissions, sorted) = block_in_place(|| read(import, &args.paths))?;
    let mut counts = counts_of_reading(&summary, &omissions);
    with_node(home, async |node| match args.dry_run {
        true => preview(node, sorted, &mut counts).await,
        false => store(node, sorted, &summary, &args, &mut counts).await,
    })
    .await?;

    let has_only_rejections = summary.quarantined > 0 && summary.articles == 0 && summary.skipped == 0;
    if has_only_rejections && !output.is_json {
        let cause = advice_on_mail(&omissions).or(summary.rejections.first().map(ToString::to_string));
        bail!("no article was found: {}", cause.unwrap_or_default());
    }
    for rejection in &summary.rejections {
        remark(format_args!("{} {rejection}", if args.dry_run { "Cannot read" } else { "Quarantined" }));
    }
    if !summary.rejections.is_empty() && !args.dry_run {
        remark(format_args!("All that was quarantined is in {:?}.", home.path().join("quarantine")));
    }
    remark_on_omissions(&omissions);
    if counts.read == 0 && counts.skipped == 0 && omissions.passed_over == 0 {
        remark("Warning: the input is empty.");
    }
    ensure!(
        counts.no_room == 0,
        "{} could not be stored, past the limit of new groups or of numbers ({} others were): see `compeer group prune`, \
         or narrow the import with --groups",
        counted(counts.no_room, "article"),
        HumanCount(counts.stored)
    );
    output.show_as(&counts, describe(&counts, args.dry_run))
}

fn counts_of_reading(summary: &Summary, omissions: &Omissions) -> ImportCounts {
    let &Summary { articles, undated, skipped, quarantined, .. } = summary;
    ImportCounts {
        read: articles + quarantined,
        quarantined,
        undated,
        skipped,
        without_groups: omissions.without_groups,
        passed_over: omissions.passed_over,
        passed_over_files: omissions.first_passed_over.iter().map(|(file, _)| file.clone()).collect(),
        ..ImportCounts::default()
    }
}

fn advice_on_mail(omissions: &Omissions) -> Option<String> {
    let file = omissions.first_without_groups.as_ref()?;
    let messages = counted(omissions.without_groups, "message");
    Some(format!(
        "left out {messages} without a Newsgroups header, the first in {file:?}: import mail with --into GROUP"
    ))
}

fn remark_on_omissions(omissions: &Omissions) {
    for (file, reason) in omissions.first_passed_over.iter().take(PASSED_OVER_SHOWN) {
        remark(format_args!("Passed over {file:?}: {reason}."));
    }
    if omissions.passed_over > PASSED_OVER_SHOWN as u64 {
        remark(format_args!("Passed over {} in all.", counted(omissions.passed_over, "file")));
    }
    if let Some(advice) = advice_on_mail(omissions) {
        remark(format_args!("Warning: {advice}."));
    }
}

/// Reads files, folders and standard input into `import`, with a progress bar.
pub(super) fn read(mut import: Import, paths: &[PathBuf]) -> Result<(Summary, Omissions, Sorted)> {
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
            import.read_path(path, &on_read)?;
        }
    }
    Ok(import.finish_and_tell()?)
}

async fn store(
    node: &mut Connection,
    sorted: Sorted,
    summary: &Summary,
    args: &Args,
    counts: &mut ImportCounts,
) -> Result<()> {
    if node.call(GetStatus).await?.policy_pending {
        policy::warn_of_pending();
    }
    // The kept numbers are reserved first. Otherwise a promoted article could draw the number of one that is still to come.
    node.call(GroupRequest::Reserve(summary.highest.clone())).await?;

    // Another thread reads the next batch from the disk while the node stores this one.
    let (sender, mut batches) = mpsc::channel(1);
    spawn_blocking(move || send_batches(sorted, &sender));
    let bar = progress_bar("Storing", ARTICLE_FIGURES);
    bar.set_length(summary.articles);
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
    node.call(Seal).await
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

fn describe(counts: &ImportCounts, is_dry: bool) -> String {
    let stored = if is_dry { "would be stored" } else { "stored" };
    let mut text = format!("Read {}: {} {stored}", counted(counts.read, "article"), HumanCount(counts.stored));
    let other_outcomes = [
        (counts.duplicates - counts.removed - counts.past_variant_limit, "already held"),
        (counts.past_variant_limit, "dropped, past the limit on differing copies"),
        (counts.removed, "refused as taken down, cancelled or expired"),
        (counts.variants - counts.preferred, "kept as differing copies"),
        (counts.preferred, "now served in place of differing copies"),
        (counts.quarantined - counts.without_groups, if is_dry { "unreadable" } else { "quarantined" }),
        (counts.without_groups, "left out for want of a group"),
        (counts.undated, "without a readable date"),
        (counts.skipped, "more skipped for their groups, by policy, or as marked removed"),
    ];
    for (count, outcome) in other_outcomes.into_iter().filter(|&(count, _)| count > 0) {
        text += &format!(", {} {outcome}", HumanCount(count));
    }
    text + if is_dry { ". Nothing was stored, since this is a dry run." } else { "." }
}
