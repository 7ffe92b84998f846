//! Stores the articles of an import, which the command has read and sorted, one batch at a time.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use compeer_peering::{IntakeError, now};
use compeer_protocol::{Article, ContentPrefix, Edition, Grade, Scope, ShortKey, Source, Wildmat};
use compeer_store::{Arrival, Error, Fate, Origin, Outcome};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::{task::block_in_place, time::sleep};

use super::{
    operation::{BlockingOperation, Operation},
    prefer::share_those_served,
};
use crate::service::{node::Node, progress::Watcher};

/// A batch is submitted in parts of this many articles, so that one part is committed while the next is parsed.
const ARTICLES_IN_PART: usize = 512;
const LONGEST_WAIT_FOR_ROOM: Duration = Duration::from_secs(120);
const ROOM_POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
pub(crate) struct ImportBatch {
    /// The groups that these articles may add to the list of groups.
    pub(crate) groups: Wildmat,
    pub(crate) grade: Grade,
    pub(crate) keep_numbers: bool,
    pub(crate) prefer: bool,
    pub(crate) articles: Vec<(Source, ByteBuf)>,
}

/// What became of the articles of an import, or of one of its batches.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ImportCounts {
    pub(crate) read: u64,
    pub(crate) stored: u64,
    pub(crate) duplicates: u64,
    /// How many of the duplicates had been cancelled, taken down or expired here.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) removed: u64,
    /// How many of the duplicates differ from all held copies, and were dropped because their articles have enough variants.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) past_variant_limit: u64,
    pub(crate) variants: u64,
    /// How many of the variants are now served in place of the earlier copy.
    pub(crate) preferred: u64,
    pub(crate) quarantined: u64,
    pub(crate) undated: u64,
    pub(crate) skipped: u64,
    /// How many articles were refused because the node is at its limit of group names or article numbers.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) no_room: u64,
    /// How many of the quarantined pieces are mail, which names no group.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) without_groups: u64,
    /// How many files were not read, and the names of the first.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) passed_over: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) passed_over_files: Vec<String>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl ImportCounts {
    pub(crate) fn add_batch(&mut self, batch: &Self) {
        self.stored += batch.stored;
        self.duplicates += batch.duplicates;
        self.removed += batch.removed;
        self.past_variant_limit += batch.past_variant_limit;
        self.no_room += batch.no_room;
        self.variants += batch.variants;
        self.preferred += batch.preferred;
        self.skipped += batch.skipped;
        // An article that is skipped does not count as read.
        self.read -= batch.skipped;
    }
}

impl ImportBatch {
    fn arrivals_of(&self, part: Vec<(Source, ByteBuf)>, may_list: &Arc<Scope>) -> Result<Vec<Arrival>> {
        let mut arrivals = Vec::new();
        for (source, bytes) in part {
            let origin = Origin { source, live: false, grade: self.grade };
            let mut arrival = Arrival::new(Article::parse(bytes.into_vec())?, origin, may_list.clone());
            if self.prefer {
                arrival = arrival.preferred();
            }
            if self.keep_numbers {
                arrival = arrival.keeping_numbers();
            }
            arrivals.push(arrival);
        }
        Ok(arrivals)
    }
}

/// Stores articles, and waits a while for room within the pledge, which comes free as the members take articles over.
async fn store_when_room_is_free(node: &Node, arrivals: Vec<Arrival>) -> Result<Vec<Outcome>> {
    let started = Instant::now();
    loop {
        match node.site.submit(arrivals.clone()).outcomes().await {
            Err(IntakeError::Store(error))
                if matches!(*error, Error::PledgeFull(_)) && started.elapsed() < LONGEST_WAIT_FOR_ROOM =>
            {
                sleep(ROOM_POLL_INTERVAL).await
            }
            outcomes => return Ok(outcomes?),
        }
    }
}

impl Operation for ImportBatch {
    type Response = ImportCounts;

    async fn perform(mut self, node: &Arc<Node>, _: Watcher<'_>) -> Result<ImportCounts> {
        let may_list = Arc::new(Scope::of(Edition::Raw).in_groups(&self.groups));
        let can_shed = node.is_serving() && node.federation.pledge().is_some() && !node.federation.members().is_empty();
        let mut articles = std::mem::take(&mut self.articles).into_iter();
        let mut submissions = Vec::new();
        let mut copies = Vec::new();
        let mut outcomes = Vec::new();
        while articles.len() > 0 {
            let part: Vec<_> = articles.by_ref().take(ARTICLES_IN_PART).collect();
            let arrivals = block_in_place(|| self.arrivals_of(part, &may_list))?;
            copies.extend(arrivals.iter().map(given_copy));
            if can_shed {
                outcomes.extend(store_when_room_is_free(node, arrivals).await?);
            } else {
                submissions.push(node.site.submit(arrivals));
            }
        }
        for mut submission in submissions {
            outcomes.extend(submission.outcomes().await?);
        }
        if self.prefer {
            block_in_place(|| {
                share_those_served(node, copies.iter().map(|&(key, content, _)| (key, content)).collect())
            })?;
        }
        // A copy that is preferred may have been a variant already.
        let may_have_been_held = |outcome: &Outcome| matches!(outcome, Outcome::Duplicate | Outcome::Preferred);
        let held = copies.into_iter().zip(&outcomes).filter(|(_, outcome)| may_have_been_held(outcome));
        let held: Vec<_> = held.map(|(copy, _)| copy).collect();
        let past_variant_limit = block_in_place(|| count_dropped_variants(node, &held))?;
        block_in_place(|| node.store().note_givers(held, now()))?;
        let count = |wanted| outcomes.iter().filter(|&&outcome| outcome == wanted).count() as u64;
        Ok(ImportCounts {
            stored: count(Outcome::Stored),
            duplicates: count(Outcome::Duplicate) + count(Outcome::Removed),
            removed: count(Outcome::Removed),
            past_variant_limit,
            no_room: count(Outcome::NoRoom),
            variants: count(Outcome::Variant) + count(Outcome::Preferred),
            preferred: count(Outcome::Preferred),
            skipped: count(Outcome::Declined),
            ..ImportCounts::default()
        })
    }
}

fn count_dropped_variants(node: &Node, duplicates: &[(ShortKey, ContentPrefix, Source)]) -> Result<u64> {
    let view = node.store().view(Scope::of(Edition::Raw));
    let mut dropped = 0;
    for (key, content, _) in duplicates {
        let held = view.contents(*key)?;
        dropped += u64::from(held.len() > 1 && !held.contains(content));
    }
    Ok(dropped)
}

fn given_copy(arrival: &Arrival) -> (ShortKey, ContentPrefix, Source) {
    (arrival.article().key().short(), arrival.content(), arrival.origin().source.clone())
}

/// Counts what would become of these copies, each of which is named by its article's key and its content.
#[derive(Serialize, Deserialize)]
pub(crate) struct PreviewImport(pub(crate) Vec<(ShortKey, ContentPrefix)>);

impl BlockingOperation for PreviewImport {
    type Response = ImportCounts;

    fn run(self, node: &Node) -> Result<ImportCounts> {
        let view = node.store().view(Scope::of(Edition::Raw));
        let mut counts = ImportCounts::default();
        let mut coming = HashSet::new();
        for (key, content) in self.0 {
            let held = view.contents(key)?;
            let is_first = coming.insert(key);
            let is_removed = matches!(node.store().fate(key)?, Fate::Removed | Fate::Expired);
            if is_removed || held.contains(&content) {
                counts.duplicates += 1;
                counts.removed += u64::from(is_removed);
            } else if held.is_empty() && is_first {
                counts.stored += 1;
            } else {
                counts.variants += 1;
            }
        }
        Ok(counts)
    }
}

/// Ends an import or a join: brings all editions up to date, and compresses the open pack without waiting until it is full.
#[derive(Serialize, Deserialize)]
pub(crate) struct Seal;

impl BlockingOperation for Seal {
    type Response = ();

    fn run(self, node: &Node) -> Result<()> {
        node.site.end_reprieves()?;
        Ok(node.store().seal()?)
    }
}
