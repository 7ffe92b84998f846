//! Connects a [`Puller`] to a stream and to the store.

use std::{collections::HashSet, io, ops::AddAssign, sync::Arc};

use compeer_protocol::{
    Article, Edition, Grade, Route, Scope, ShortKey, Source,
    mesh::{Batch, Purpose, Request, Response, Size},
    pyramid::{Cell, Item, Tally},
    reconcile::{Holdings, Memory, Puller, Salt, Step, Tuning},
};
use compeer_store::{Arrival, Origin, Outcome, PeerMemory, View};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{
    Mesh, MeshError,
    error::{OUT_OF_TURN, Result},
    link::Turn,
};

/// What pulling cost and brought.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Report {
    /// Articles that were new here.
    pub fetched: u64,
    /// Bytes sent and received to find them, without the handshake.
    pub reconcile_bytes: u64,
    /// Bytes that carried articles, compressed.
    pub article_bytes: u64,
    /// Requests answered.
    pub round_trips: u64,
    /// Articles that were too large, or not what was asked for.
    pub refused: u64,
    /// Articles that the other side then fetched from here.
    pub sent: u64,
    /// Whether nothing that was on offer is still lacking.
    pub level: bool,
}

impl AddAssign for Report {
    fn add_assign(&mut self, other: Self) {
        self.fetched += other.fetched;
        self.reconcile_bytes += other.reconcile_bytes;
        self.article_bytes += other.article_bytes;
        self.round_trips += other.round_trips;
        self.refused += other.refused;
        self.sent += other.sent;
        self.level &= other.level;
    }
}

/// How a sync is going.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Progress {
    /// An exchange has begun.
    Started {
        /// What the other side has in scope.
        theirs: Size,
        /// What this side has.
        ours: Size,
        /// Room on this side's disk.
        free_bytes: u64,
    },
    /// Articles fetched so far.
    Fetched(u64),
    /// Articles that the other side has fetched so far.
    Sent(u64),
}

/// Is told of [`Progress`].
pub type Watcher<'a> = &'a (dyn Fn(Progress) + Send + Sync);

/// This side of one exchange.
struct Local {
    view: View,
    memory: PeerMemory,
    source: Source,
    scope: Arc<Scope>,
    max_article_bytes: usize,
}

impl Mesh {
    /// One exchange. What it costs and brings is added to `report`, also if it fails.
    pub(super) async fn pull(&self, turn: &Turn, report: &mut Report, watcher: Watcher<'_>) -> Result<()> {
        report.level = false;
        let local = block_in_place(|| self.prepare(turn))?;
        let (salt, max_article_bytes) = (Salt(rand::random()), local.max_article_bytes as u32);
        let purpose = Purpose::Pull { scope: local.view.scope().clone(), salt, max_article_bytes };
        let (mut wire, theirs) = self.open(turn.node, purpose).await?;
        let (ours, free_bytes) = block_in_place(|| Result::Ok((local.view.size()?, self.site.store().free_bytes()?)))?;
        watcher(Progress::Started { theirs, ours, free_bytes });

        let (mut puller, mut article_bytes) = (Puller::new(salt, Tuning::default()), 0);
        report.level = loop {
            let step = block_in_place(|| {
                let step = puller.poll(&local)?;
                local.memory.settle(&puller.take_settled())?;
                Result::Ok(step)
            })?;
            match step {
                Step::Done { level } => break level,
                Step::Ask(asks) => {
                    wire.send(&Request::Ask(asks)).await?;
                    let Response::Answers(answers) = wire.receive().await? else { return Err(OUT_OF_TURN) };
                    block_in_place(|| puller.handle_answers(&local, answers))?;
                }
                Step::Fetch { wants, keys } => {
                    self.site.check_space()?;
                    wire.send(&Request::Fetch(wants)).await?;
                    let mut awaited: HashSet<_> = keys.iter().copied().collect();
                    loop {
                        let before = wire.bytes;
                        let batch = match wire.receive().await? {
                            Response::Batch(batch) => batch,
                            Response::End => break,
                            _ => return Err(OUT_OF_TURN),
                        };
                        article_bytes += wire.bytes - before;
                        let taken = block_in_place(|| self.take(&local, &batch, &keys, &mut awaited))?;
                        turn.count_fetched(taken.fetched);
                        *report += taken;
                        watcher(Progress::Fetched(report.fetched));
                    }
                    puller.handle_fetched(&awaited);
                }
            }
            report.round_trips += 1;
        };
        report.article_bytes += article_bytes;
        report.reconcile_bytes += wire.bytes - article_bytes;
        if report.level {
            turn.note_level();
        }
        wire.close().await;
        Ok(())
    }

    fn prepare(&self, turn: &Turn) -> Result<Local> {
        let (store, scope) = (self.site.store(), self.federation.wanted()?);
        let max_article_bytes = self.site.settings().limits.max_article_bytes();
        Ok(Local {
            view: store.view(scope.clone()),
            memory: PeerMemory::open(
                store.clone(),
                turn.node,
                &(&scope, max_article_bytes, self.site.settings().policy.x_no_archive),
            )?,
            source: Source::new(Route::Mesh, &turn.node.to_string()[..32]),
            scope: Arc::new(scope),
            max_article_bytes,
        })
    }

    /// Commits a batch. Only what was asked for, once, and is what it was said to be, gets in.
    fn take(&self, local: &Local, batch: &Batch, keys: &[ShortKey], awaited: &mut HashSet<ShortKey>) -> Result<Report> {
        self.site.check_space()?;
        let parcels = batch.unpack(local.max_article_bytes)?;
        if parcels.is_empty() {
            return Err(MeshError::PeerMisbehaved("an empty batch"));
        }
        let (mut arrivals, mut refused) = (Vec::new(), Vec::new());
        for parcel in parcels {
            let key = keys.get(parcel.want as usize).filter(|key| awaited.remove(key));
            let &key = key.ok_or(MeshError::PeerMisbehaved("an article that was not asked for"))?;
            match Article::parse(parcel.article) {
                Ok(article) if article.key().short() == key && local.wants(&article) => {
                    // The evidence that put it into the sender's Cur may never come here.
                    let grade = if parcel.edition == Edition::Cur { Grade::Good } else { Grade::Mixed };
                    let origin = Origin { source: local.source.clone(), live: parcel.live, grade };
                    arrivals.push(Arrival::new(article, origin, local.scope.clone()));
                }
                _ => refused.push(key),
            }
        }
        let keys: Vec<_> = arrivals.iter().map(|arrival| arrival.article().key().short()).collect();
        let outcomes = self.site.admit(arrivals)?;
        refused.extend(
            keys.iter()
                .zip(&outcomes)
                .filter(|(_, outcome)| matches!(outcome, Outcome::NoRoom | Outcome::Declined))
                .map(|(key, _)| key),
        );
        refused.iter().try_for_each(|&key| local.memory.refuse(key))?;
        let fetched = outcomes.iter().filter(|&&outcome| outcome == Outcome::Stored).count() as u64;
        Ok(Report { fetched, refused: refused.len() as u64, ..Report::default() })
    }
}

impl Local {
    fn wants(&self, article: &Article) -> bool {
        article.bytes().len() <= self.max_article_bytes
            && self.scope.has_day(article.day())
            && article.groups().iter().any(|group| self.scope.has_group(group))
    }
}

impl Holdings for Local {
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

impl Memory for Local {
    fn knows(&self, key: ShortKey) -> io::Result<bool> {
        self.memory.knows(key)
    }

    fn settled(&self, cell: Cell) -> io::Result<Option<Tally>> {
        self.memory.settled(cell)
    }
}
