//! Connects a [`Puller`] to a stream and to the store.

use std::{
    collections::{BTreeSet, HashSet, VecDeque},
    io,
    ops::AddAssign,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use compeer_protocol::{
    Article, Edition, Grade, Route, Scope, ShortKey, Source,
    article::SizeLimits,
    mesh::{Address, Batch, Hello, NodeId, Purpose, Request, Response, Size, Terms},
    pyramid::{Cell, Item, Tally},
    reconcile::{Holdings, Memory, Puller, Salt, Step, Tuning, Want},
};
use compeer_store::{Arrival, Origin, Outcome, PeerMemory, View};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{
    Mesh,
    error::{MeshError, OUT_OF_TURN, Result},
    meter::{Account, Usage},
    shares::{Next, Pace, ShareId},
    sync::{Progress, Watcher},
    wire::{Wire, pause},
};
use crate::base::host::{block_in_place, now, random};

/// Exchanges in a row, should a busy peer keep changing under them, or the connection be replaced by a better one.
const MAX_PASSES: usize = 3;
/// How often an exchange that waits for others looks whether they have been too slow.
const TICK: Duration = Duration::from_millis(250);

/// What pulling cost and brought.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Report {
    /// Articles that were new here.
    pub fetched: u64,
    /// Articles that came though they were held by then.
    pub duplicates: u64,
    /// Bytes sent and received to find them, without the handshake.
    pub reconcile_bytes: u64,
    /// Bytes that carried articles, compressed.
    pub article_bytes: u64,
    /// Requests answered.
    pub round_trips: u64,
    /// Articles that were too large, or not what was asked for.
    pub refused: u64,
    /// Articles that members fetched from here meanwhile.
    pub sent: u64,
    /// Whether nothing that was on offer is still lacking.
    pub level: bool,
}

impl AddAssign for Report {
    fn add_assign(&mut self, other: Self) {
        self.fetched += other.fetched;
        self.duplicates += other.duplicates;
        self.reconcile_bytes += other.reconcile_bytes;
        self.article_bytes += other.article_bytes;
        self.round_trips += other.round_trips;
        self.refused += other.refused;
        self.sent += other.sent;
        self.level &= other.level;
    }
}

/// What a pull is for.
pub(super) enum Aim {
    /// All that this node wants.
    Wanted,
    /// Only these of it.
    Keys(Vec<ShortKey>),
    /// The same, beside any other exchange.
    Large(Vec<ShortKey>),
    /// These, which it has lost, whatever it wants.
    Damaged(Vec<ShortKey>),
    /// This, whatever else it wants.
    Part(Scope),
    /// The same, from a node at these addresses that lets anyone read.
    AsGuest(Scope, Vec<Address>),
}

/// This side of one exchange.
struct Local {
    view: View,
    memory: PeerMemory,
    source: Source,
    best_grade: Grade,
    scope: Arc<Scope>,
    sizes: SizeLimits,
}

struct Exchange<'a> {
    mesh: &'a Mesh,
    node: NodeId,
    local: Local,
    terms: Terms,
    aim: &'a Aim,
    /// Opened when it is first needed.
    wire: Option<Wire>,
    pace: Pace,
    report: &'a mut Report,
    watcher: Option<Watcher<'a>>,
}

/// Gives a share back when dropped.
struct Held<'a>(&'a Mesh, ShareId);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.shares.lock().finish(self.1);
        self.0.share_returned.raise();
    }
}

impl Mesh {
    pub(super) async fn pull_until_level(
        &self,
        node: NodeId,
        aim: &Aim,
        report: &mut Report,
        watcher: Option<Watcher<'_>>,
    ) -> Result<()> {
        for _ in 1..MAX_PASSES {
            match self.pull(node, aim, report, watcher).await {
                Ok(()) if !report.level => {}
                Err(MeshError::Link(_) | MeshError::Outrun) => {}
                ended => return ended,
            }
        }
        self.pull(node, aim, report, watcher).await
    }

    /// One exchange. What it costs and brings is added to `report`, also if it fails.
    pub(super) async fn pull(
        &self,
        node: NodeId,
        aim: &Aim,
        report: &mut Report,
        watcher: Option<Watcher<'_>>,
    ) -> Result<()> {
        report.level = false;
        let link = self.link(node);
        let _turn = if matches!(aim, Aim::Large(_)) { None } else { Some(link.turn.lock().await) };
        let local = block_in_place(|| self.prepare(node, aim))?;
        let terms = Terms {
            scope: local.view.scope().clone(),
            salt: Salt(random()),
            max_article_bytes: local.sizes.largest() as u32,
            wants_size: watcher.is_some(),
        };
        let carried = report.article_bytes;
        let mut exchange =
            Exchange { mesh: self, node, local, terms, aim, wire: None, pace: Pace::default(), report, watcher };
        let is_level = match aim {
            Aim::Keys(keys) | Aim::Large(keys) | Aim::Damaged(keys) => {
                let keys = BTreeSet::from_iter(keys).into_iter().map(|&key| (Want::Key(key), key));
                exchange.fetch(keys.collect()).await.map(|unresolved| unresolved.is_empty())
            }
            _ => exchange.reconcile().await,
        };
        let Exchange { wire, report, .. } = exchange;
        let spent = wire.as_ref().map_or(0, |wire| wire.bytes) - (report.article_bytes - carried);
        report.reconcile_bytes += spent;
        self.totals.lock().reconcile_bytes += spent;
        report.level = is_level?;
        // Having a part says nothing of the whole.
        if report.level && matches!(aim, Aim::Wanted | Aim::AsGuest(..)) {
            self.note_level(node);
        }
        if let Some(wire) = wire {
            wire.close().await;
        }
        Ok(())
    }

    fn prepare(&self, node: NodeId, aim: &Aim) -> Result<Local> {
        let (store, settings) = (self.site.store(), self.site.settings());
        let scope = match aim {
            Aim::Wanted | Aim::Keys(_) | Aim::Large(_) => self.federation.wanted(),
            Aim::Damaged(_) => self.federation.roster().own().scope(),
            Aim::Part(scope) => scope.intersect(&self.federation.roster().own().scope()),
            Aim::AsGuest(scope, _) => scope.clone(),
        };
        let sizes = settings.limits.sizes();
        let terms = (&scope, sizes.text_bytes, sizes.data_bytes, &sizes.data_groups, settings.policy.x_no_archive);
        let memory = PeerMemory::open(store.clone(), node, &terms)?;
        memory.reopen_cancelled(now())?;
        Ok(Local {
            view: store.view(scope.clone()),
            memory,
            source: Source::new(Route::Mesh, &node.to_string()[..32]),
            best_grade: self.federation.roster().chain_of(node).map_or(Grade::Good, |chain| settings.best_grade(chain)),
            scope: Arc::new(scope),
            sizes,
        })
    }
}

impl Exchange<'_> {
    async fn wire(&mut self) -> Result<&mut Wire> {
        let (mesh, terms) = (self.mesh, self.terms.clone());
        let (wire, theirs) = match (self.wire.take(), self.aim) {
            (Some(wire), _) => return Ok(self.wire.insert(wire)),
            (None, Aim::AsGuest(_, addresses)) => {
                mesh.open_by(self.node, addresses, &Hello::Guest(terms)).await.map(|(wire, _, size)| (wire, size))?
            }
            (None, _) => mesh.open(self.node, Purpose::Pull(terms)).await?,
        };
        if let Some(watcher) = self.watcher {
            let (ours, free_bytes): (Size, _) =
                block_in_place(|| Result::Ok((self.local.view.size()?, mesh.site.store().free_bytes()?)))?;
            watcher(Progress::Started { theirs, ours, free_bytes });
        }
        Ok(self.wire.insert(wire))
    }

    /// Gives whether it ends level.
    async fn reconcile(&mut self) -> Result<bool> {
        let mut puller = Puller::new(self.terms.salt, Tuning::default());
        loop {
            let step = block_in_place(|| {
                let step = puller.poll(&self.local)?;
                self.local.memory.settle(&puller.take_settled())?;
                Result::Ok(step)
            })?;
            match step {
                Step::Done { level } => return Ok(level),
                Step::Ask(asks) => {
                    let wire = self.wire().await?;
                    wire.send(&Request::Ask(asks)).await?;
                    let Response::Answers(answers) = wire.receive().await? else { return Err(OUT_OF_TURN) };
                    block_in_place(|| puller.handle_answers(&self.local, answers))?;
                    self.report.round_trips += 1;
                }
                Step::Fetch { wants, keys } => {
                    puller.handle_fetched(&self.fetch(wants.into_iter().zip(keys).collect()).await?)
                }
            }
        }
    }

    /// Returns once each article has come, from this member or another, but for those that it gives: this one would not send them.
    async fn fetch(&mut self, mut lacking: VecDeque<(Want, ShortKey)>) -> Result<HashSet<ShortKey>> {
        let (mesh, mut unresolved) = (self.mesh, HashSet::new());
        loop {
            let mut returned = mesh.share_returned.listen();
            let knows = |key| match self.aim {
                // A member whose copy differed may have another by now.
                Aim::Damaged(_) => Ok(mesh.site.store().knows(key)?),
                _ => self.local.knows(key),
            };
            let next = block_in_place(|| mesh.shares.lock().take(&mut lacking, &self.pace, knows, mesh.clock()));
            match next.map_err(MeshError::Local)? {
                Next::Done => return Ok(unresolved),
                Next::Wait => _ = timeout(TICK, returned.changed()).await,
                Next::Fetch(share, wants) => unresolved.extend(self.fetch_share(Held(mesh, share), wants).await?),
            }
        }
    }

    async fn fetch_share(&mut self, share: Held<'_>, wants: Vec<(Want, ShortKey)>) -> Result<HashSet<ShortKey>> {
        let (mesh, account) = (self.mesh, Account::Member(self.node));
        let (wants, keys): (_, Vec<_>) = wants.into_iter().unzip();
        mesh.site.check_space()?;
        mesh.check_quota(account, |usage| usage.received)?;
        let set_waiting = |is_waiting| mesh.shares.lock().set_waiting(share.1, is_waiting, mesh.clock());
        let (asked, mut returned) = (mesh.clock(), mesh.share_returned.listen());
        set_waiting(true);
        self.wire().await?.send(&Request::Fetch(wants)).await?;
        set_waiting(false);
        while mesh.shares.lock().is_behind(share.1, mesh.clock()) {
            timeout(TICK, returned.changed()).await.ok();
        }
        let (started, mut awaited) = (mesh.clock(), keys.iter().copied().collect::<HashSet<_>>());
        loop {
            set_waiting(true);
            let (response, bytes) = self.receive(share.1, &awaited).await?;
            set_waiting(false);
            let batch = match response {
                Response::Batch(batch) => batch,
                Response::End => break,
                Response::QuotaSpent => return Err(MeshError::QuotaSpent),
                _ => return Err(OUT_OF_TURN),
            };
            let taken = Report { article_bytes: bytes, ..block_in_place(|| self.take(&batch, &keys, &mut awaited))? };
            *self.report += taken;
            *mesh.totals.lock() += taken;
            mesh.has_fetched.raise();
            mesh.link(self.node).status.lock().fetched += taken.fetched;
            mesh.charge(account, Usage { received: bytes, ..Usage::default() })?;
            let delay = mesh.federation.line.receive(bytes as usize, &mesh.site.settings().mesh);
            pause(delay).await;
        }
        self.pace.note(keys.len(), mesh.clock() - started, mesh.clock() - asked);
        self.report.round_trips += 1;
        Ok(awaited)
    }

    /// The next response, with its size. It gives up once others have brought all that is awaited.
    async fn receive(&mut self, share: ShareId, awaited: &HashSet<ShortKey>) -> Result<(Response, u64)> {
        let (mesh, wire) = (self.mesh, self.wire().await?);
        let mut receiving = pin!(async {
            let before = wire.bytes;
            Ok((wire.receive().await?, wire.bytes - before))
        });
        loop {
            let has_come = |&key: &ShortKey| mesh.site.store().knows(key).unwrap_or(false);
            if let Ok(received) = timeout(TICK, &mut receiving).await {
                return received;
            } else if mesh.shares.lock().has_lapsed(share) && block_in_place(|| awaited.iter().all(has_come)) {
                return Err(MeshError::Outrun);
            }
        }
    }

    /// Commits a batch. Only what was asked for, once, and is what it was said to be, gets in.
    fn take(&self, batch: &Batch, keys: &[ShortKey], awaited: &mut HashSet<ShortKey>) -> Result<Report> {
        let (site, local) = (&self.mesh.site, &self.local);
        site.check_space()?;
        let parcels = batch.unpack(local.sizes.largest())?;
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
                    let origin =
                        Origin { source: local.source.clone(), live: parcel.live, grade: grade.min(local.best_grade) };
                    arrivals.push(Arrival::new(article, origin, local.scope.clone()));
                }
                _ => refused.push(key),
            }
        }
        let articles = arrivals.iter().map(Arrival::article);
        let keys: Vec<_> = articles.map(|article| (article.key().short(), article.day())).collect();
        let mut report = Report::default();
        for ((key, day), outcome) in keys.into_iter().zip(site.admit(arrivals)?) {
            match outcome {
                Outcome::Stored => report.fetched += 1,
                // It is not the text that was lost.
                Outcome::Duplicate | Outcome::Variant if !site.store().knows(key)? => refused.push(key),
                Outcome::Duplicate | Outcome::Variant | Outcome::Preferred => report.duplicates += 1,
                Outcome::NoRoom | Outcome::Declined => refused.push(key),
                // Only this text is cancelled, and the member may come to have another.
                Outcome::Removed if !site.store().knows(key)? => local.memory.put_off(key, day, now())?,
                Outcome::Removed => {}
            }
        }
        refused.iter().try_for_each(|&key| local.memory.refuse(key))?;
        Ok(Report { refused: refused.len() as u64, ..report })
    }
}

impl Local {
    fn wants(&self, article: &Article) -> bool {
        article.bytes().len() <= self.sizes.in_groups(article.groups())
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
