//! Stores the articles of an import, which the command has read and sorted, one batch at a time.

use compeer_store::Error;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use compeer_peering::IntakeError;
use compeer_protocol::{Article, Edition, Grade, Scope, Source, Wildmat};
use compeer_store::{Arrival, Origin, Outcome};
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
    pub(crate) variants: u64,
    /// How many of the variants are now served in place of the earlier copy.
    pub(crate) preferred: u64,
    pub(crate) quarantined: u64,
    pub(crate) undated: u64,
    pub(crate) skipped: u64,
    /// How many articles were refused because the node is at its limit of group names or article numbers.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) no_room: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl ImportCounts {
    pub(crate) fn add_batch(&mut self, batch: &Self) {
        self.stored += batch.stored;
        self.duplicates += batch.duplicates;
        self.removed += batch.removed;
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

    /// Stores a part, and waits a while for room within the pledge, which comes free as the members take articles over.
    async fn store_when_room_is_free(
        &self,
        node: &Node,
        part: Vec<(Source, ByteBuf)>,
        may_list: &Arc<Scope>,
    ) -> Result<Vec<Outcome>> {
        let started = Instant::now();
        loop {
            let arrivals = block_in_place(|| self.arrivals_of(part.clone(), may_list))?;
            match node.site.submit(arrivals).outcomes().await {
                Err(IntakeError::Store(error))
                    if matches!(*error, Error::PledgeFull(_)) && started.elapsed() < LONGEST_WAIT_FOR_ROOM =>
                {
                    sleep(ROOM_POLL_INTERVAL).await
                }
                outcomes => return Ok(outcomes?),
            }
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
        let mut preferred = Vec::new();
        let mut outcomes = Vec::new();
        while articles.len() > 0 {
            let part: Vec<_> = articles.by_ref().take(ARTICLES_IN_PART).collect();
            if self.prefer {
                let arrivals = block_in_place(|| self.arrivals_of(part.clone(), &may_list))?;
                preferred.extend(arrivals.iter().map(|arrival| (arrival.article().key().short(), arrival.content())));
            }
            if can_shed {
                outcomes.extend(self.store_when_room_is_free(node, part, &may_list).await?);
            } else {
                submissions.push(node.site.submit(block_in_place(|| self.arrivals_of(part, &may_list))?));
            }
        }
        for mut submission in submissions {
            outcomes.extend(submission.outcomes().await?);
        }
        block_in_place(|| share_those_served(node, preferred))?;
        let count = |wanted| outcomes.iter().filter(|&&outcome| outcome == wanted).count() as u64;
        Ok(ImportCounts {
            stored: count(Outcome::Stored),
            duplicates: count(Outcome::Duplicate) + count(Outcome::Removed),
            removed: count(Outcome::Removed),
            no_room: count(Outcome::NoRoom),
            variants: count(Outcome::Variant) + count(Outcome::Preferred),
            preferred: count(Outcome::Preferred),
            skipped: count(Outcome::Declined),
            ..ImportCounts::default()
        })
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
