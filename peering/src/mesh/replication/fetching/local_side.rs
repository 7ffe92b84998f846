//! The store's side of one exchange: what this node holds for comparison, and committing the articles that come.

use std::{
    collections::HashSet,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use compeer_protocol::{
    Article, Day, Edition, Grade, Scope, ShortKey, Source,
    article::SizeLimits,
    mesh::NodeId,
    pyramid::{Cell, Item, Tally},
    reconcile::{Holdings, Memory},
};
use compeer_store::{Arrival, Origin, Outcome, PeerMemory, View};
use parking_lot::Mutex;

use super::unloading::Delivery;
use crate::{
    base::host::{block_in_place, now},
    intake::{pipeline::Submission, site::Site},
    mesh::{
        error::Result,
        membership::{members::Members, sources::source_of_member},
        replication::report::Report,
    },
};

pub(super) struct LocalSide {
    site: Arc<Site>,
    pub(super) view: View,
    memory: Recall,
    source: Source,
    best_grade: Grade,
    scope: Arc<Scope>,
    sizes: SizeLimits,
}

/// What is remembered of the other node.
enum Recall {
    /// What earlier exchanges with the node have settled or refused.
    Lasting(PeerMemory),
    /// Only what this exchange has refused. The ledger remembers one scope for each node, which shares would displace.
    Passing { refused: Mutex<HashSet<ShortKey>>, has_put_off: AtomicBool },
}

/// The articles of one frame, while they are on their way to the disk.
pub(super) struct Committing {
    submission: Submission,
    submitted: Vec<Submitted>,
    refused: Vec<ShortKey>,
}

struct Submitted {
    key: ShortKey,
    day: Day,
    is_from_chunk: bool,
}

/// What has become of the articles of one frame.
pub(super) struct Settled {
    pub(super) report: Report,
    /// How many of the new articles came in whole chunks.
    pub(super) passed_through: u64,
}

impl LocalSide {
    pub(super) fn open(site: &Arc<Site>, members: &Members, node: NodeId, scope: Scope) -> Result<Self> {
        let store = site.store();
        let settings = site.settings();
        let sizes = settings.limits.sizes();
        // What is remembered of the other node is void if any of these has changed.
        let terms = (&scope, sizes.text_bytes, sizes.data_bytes, &sizes.data_groups, settings.policy.x_no_archive);
        let memory = PeerMemory::open(store.clone(), node, &terms)?;
        memory.reopen_cancelled(now())?;
        Ok(Self { memory: Recall::Lasting(memory), ..Self::without_memory(site, members, node, scope) })
    }

    pub(super) fn without_memory(site: &Arc<Site>, members: &Members, node: NodeId, scope: Scope) -> Self {
        let settings = site.settings();
        Self {
            site: site.clone(),
            view: site.store().view(scope.clone()),
            memory: Recall::Passing { refused: Mutex::default(), has_put_off: false.into() },
            source: source_of_member(node),
            best_grade: members.roster().chain_of(node).map_or(Grade::Good, |chain| settings.best_grade(chain)),
            scope: Arc::new(scope),
            sizes: settings.limits.sizes(),
        }
    }

    pub(super) fn note_settled(&self, cells: &[(Cell, Tally)]) -> Result<()> {
        if let Recall::Lasting(memory) = &self.memory {
            memory.settle(cells)?;
        }
        Ok(())
    }

    /// Whether the node has sent a cancelled text, and nothing but the caller remembers to ask for that id again.
    pub(super) fn must_ask_again(&self) -> bool {
        matches!(&self.memory, Recall::Passing { has_put_off, .. } if has_put_off.load(Ordering::Relaxed))
    }

    fn refuse(&self, key: ShortKey) -> Result<()> {
        match &self.memory {
            Recall::Lasting(memory) => memory.refuse(key)?,
            Recall::Passing { refused, .. } => {
                refused.lock().insert(key);
            }
        }
        Ok(())
    }

    fn put_off(&self, key: ShortKey, day: Day) -> Result<()> {
        match &self.memory {
            Recall::Lasting(memory) => Ok(memory.put_off(key, day, now())?),
            Recall::Passing { has_put_off, .. } => {
                has_put_off.store(true, Ordering::Relaxed);
                self.refuse(key)
            }
        }
    }

    pub(super) fn max_article_bytes(&self) -> usize {
        self.sizes.largest()
    }

    /// Sends the wanted articles on their way to the disk.
    pub(super) fn submit(&self, deliveries: Vec<Delivery>) -> Result<Committing> {
        self.site.check_space()?;
        let mut arrivals = Vec::with_capacity(deliveries.len());
        let mut submitted = Vec::with_capacity(deliveries.len());
        let mut refused = Vec::new();
        for Delivery { key, article, edition, live } in deliveries {
            let Some(article) = article.filter(|article| self.wants(article)) else {
                refused.push(key);
                continue;
            };
            // The sender's edition sets the grade, since the evidence that put the article into Cur may never come here.
            let grade = if edition == Edition::Cur { Grade::Good } else { Grade::Mixed };
            let origin = Origin { source: self.source.clone(), live, grade: grade.min(self.best_grade) };
            submitted.push(Submitted { key, day: article.day(), is_from_chunk: article.seat().is_some() });
            arrivals.push(Arrival::new(article, origin, self.scope.clone()));
        }
        Ok(Committing { submission: self.site.submit(arrivals), submitted, refused })
    }

    fn wants(&self, article: &Article) -> bool {
        article.bytes().len() <= self.sizes.in_groups(article.groups())
            && self.scope.has_day(article.day())
            && article.groups().iter().any(|group| self.scope.has_group(group))
    }

    /// Waits until the articles are durable, and says what became of them.
    pub(super) async fn settle(
        &self,
        Committing { mut submission, submitted, refused }: Committing,
    ) -> Result<Settled> {
        let outcomes = submission.outcomes().await?;
        block_in_place(|| self.record(submitted, outcomes, refused))
    }

    /// The articles that intake has refused, like those in `refused`, are not asked of the same node again.
    fn record(&self, submitted: Vec<Submitted>, outcomes: Vec<Outcome>, mut refused: Vec<ShortKey>) -> Result<Settled> {
        let store = self.site.store();
        let mut report = Report::default();
        let mut passed_through = 0;
        for (Submitted { key, day, is_from_chunk }, outcome) in submitted.into_iter().zip(outcomes) {
            match outcome {
                Outcome::Stored => {
                    report.fetched += 1;
                    passed_through += u64::from(is_from_chunk);
                }
                // The article is damaged here, and the member's copy is not the text that was lost.
                Outcome::Duplicate | Outcome::Variant if !store.knows(key)? => refused.push(key),
                Outcome::Duplicate | Outcome::Variant | Outcome::Preferred => report.duplicates += 1,
                Outcome::NoRoom | Outcome::Declined => refused.push(key),
                // Only this text is cancelled, and the member may come to have another under the same key.
                Outcome::Removed if !store.knows(key)? => self.put_off(key, day)?,
                Outcome::Removed => {}
            }
        }
        for &key in &refused {
            self.refuse(key)?;
        }
        Ok(Settled { report: Report { refused: refused.len() as u64, ..report }, passed_through })
    }
}

impl Holdings for LocalSide {
    fn tally(&self, cell: Cell) -> io::Result<Tally> {
        self.view.tally(cell)
    }

    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        self.view.children(cell)
    }

    fn items(&self, cell: Cell) -> io::Result<Vec<Item>> {
        self.view.items(cell)
    }

    fn has(&self, cell: Cell, item: Item) -> io::Result<bool> {
        self.view.has(cell, item)
    }
}

impl Memory for LocalSide {
    fn knows(&self, key: ShortKey) -> io::Result<bool> {
        match &self.memory {
            Recall::Lasting(memory) => memory.knows(key),
            Recall::Passing { refused, .. } => Ok(self.site.store().knows(key)? || refused.lock().contains(&key)),
        }
    }

    fn settled(&self, cell: Cell) -> io::Result<Option<Tally>> {
        match &self.memory {
            Recall::Lasting(memory) => memory.settled(cell),
            Recall::Passing { .. } => Ok(None),
        }
    }
}
