//! Finds the articles of which a member has another text than this node, and fetches those copies.
//!
//! It is the same exchange as for articles, over a pyramid in which each copy counts by a key of its own.

use std::{collections::HashSet, io, time::Duration};

use compeer_protocol::{
    Article, Scope, ShortKey,
    mesh::{NodeId, Request, Response, Terms, decode, decode_with_trailer},
    pyramid::{Cell, Item, Tally},
    reconcile::{Holdings, Memory, Puller, Salt, Step, Tuning, Want},
};
use compeer_store::{CopyFate, PeerMemory, Store, View};
use parking_lot::Mutex;

use super::{
    fetcher::{Fetcher, Target},
    questions::Questions,
    rivals::{Rival, admit_rivals},
};
use crate::{
    base::host::{block_in_place, random},
    mesh::{
        error::{MeshError, OUT_OF_TURN, Result},
        replication::report::Report,
        transport::{
            quotas::{Account, Usage},
            wire::{Wire, sleep_unless_zero},
        },
    },
};

/// What has been compared is recorded whenever this many cells, or copies of absent articles, have gathered.
const MAX_UNRECORDED: usize = 100_000;
/// Borrowed texts are all in memory together.
const BORROWED_AT_ONCE: usize = 64;
const NOT_ASKED_FOR: MeshError = MeshError::PeerMisbehaved("a copy that was not asked for");

/// This node's side of one comparison.
struct OwnCopies<'a> {
    store: &'a Store,
    view: View,
    memory: Option<PeerMemory>,
    /// The copies on offer whose articles are not held here. The exchange for articles fetches those, if they are wanted.
    of_absent_articles: Mutex<Vec<ShortKey>>,
}

impl Fetcher {
    /// Compares the copies of the articles that this node wants, which it should just have fetched from the member.
    /// Gives how many copies were new here.
    pub(crate) async fn compare_wanted_copies(&self, node: NodeId, report: &mut Report) -> Result<u64> {
        let contact = self.contacts.get(node);
        let _comparing = contact.comparing_copies.lock().await;
        let scope = self.members.wanted();
        if scope.is_nothing() {
            return Ok(0);
        }
        let store = self.site.store();
        let memory = block_in_place(|| {
            let terms = (&scope, self.site.settings().limits.sizes().largest());
            PeerMemory::open_for_copies(store.clone(), node, &terms)
        })?;
        Box::pin(self.compare_copies(node, scope, Some(memory), report)).await
    }

    /// Compares the copies in a part of this node's share. Nothing is remembered of that.
    pub(crate) async fn compare_share_copies(&self, node: NodeId, scope: &Scope) -> Result<u64> {
        Box::pin(self.compare_copies(node, scope.intersect(&self.members.granted()), None, &mut Report::default()))
            .await
    }

    /// Fetches the texts that a member serves for these articles, and keeps those that differ.
    pub(crate) async fn fetch_served_copies(&self, node: NodeId, keys: &[ShortKey], patience: Duration) -> Result<u64> {
        let scope = self.members.granted();
        let mut kept = 0;
        for some in keys.chunks(BORROWED_AT_ONCE) {
            let loan = self.borrow(node, &scope, some, patience).await?;
            let rivals =
                loan.into_iter().map(|borrowed| Rival { article: borrowed.article, is_served: true }).collect();
            kept += self.keep_rivals(node, &scope, rivals)?;
        }
        Ok(kept)
    }

    fn keep_rivals(&self, node: NodeId, scope: &Scope, rivals: Vec<Rival>) -> Result<u64> {
        let kept = block_in_place(|| admit_rivals(&self.site, &self.members, node, scope, rivals))?;
        self.totals.add_variants(kept);
        Ok(kept)
    }

    async fn compare_copies(
        &self,
        node: NodeId,
        scope: Scope,
        memory: Option<PeerMemory>,
        report: &mut Report,
    ) -> Result<u64> {
        let max_article_bytes = self.site.settings().limits.sizes().largest() as u32;
        let terms = Terms { scope: scope.clone(), salt: Salt(random()), max_article_bytes, wants_size: false };
        let mut puller = Puller::new(terms.salt, Tuning::default());
        let Some(mut wire) = self.opener.open_for_copies(node, terms).await? else { return Ok(0) };
        let store = self.site.store();
        let own = OwnCopies {
            store,
            view: store.view(scope).counting_copies(),
            memory,
            of_absent_articles: Mutex::default(),
        };
        let mut settled = Vec::new();
        let mut kept = 0;
        loop {
            let step = block_in_place(|| puller.poll(&own))?;
            settled.extend(puller.take_settled());
            let is_done = matches!(step, Step::Done { .. });
            if is_done || settled.len().max(own.of_absent_articles.lock().len()) >= MAX_UNRECORDED {
                let is_recorded = self.record(node, &own, std::mem::take(&mut settled), report).await?;
                // Later cells would contain those that could not be recorded, so the rest waits for the next comparison.
                if !is_recorded {
                    break;
                }
            }
            match step {
                Step::Done { .. } => break,
                Step::Ask(asks) => {
                    let bytes_before = wire.bytes();
                    let answers = Questions::new(asks).answers(&mut wire).await?;
                    report.reconcile_bytes += wire.bytes() - bytes_before;
                    self.totals.add_reconcile_bytes(wire.bytes() - bytes_before);
                    block_in_place(|| puller.handle_answers(&own, answers))?;
                }
                Step::Fetch { wants, keys } => {
                    kept += self.fetch_copies(node, &mut wire, &own, wants, &keys).await?;
                    puller.handle_fetched(&HashSet::new());
                }
            }
        }
        wire.close().await;
        Ok(kept)
    }

    /// Records the cells that need not be compared again, and gives whether it could.
    ///
    /// An article that was absent may have been on its way here. So that is fetched first, and must still be absent.
    async fn record(
        &self,
        node: NodeId,
        own: &OwnCopies<'_>,
        cells: Vec<(Cell, Tally)>,
        report: &mut Report,
    ) -> Result<bool> {
        let absent = std::mem::take(&mut *own.of_absent_articles.lock());
        let Some(memory) = &own.memory else { return Ok(true) };
        if !absent.is_empty() {
            let mut second_look = Report::default();
            self.pull(node, &Target::Wanted, &mut second_look, None).await?;
            report.reconcile_bytes += second_look.reconcile_bytes;
            if !second_look.level || block_in_place(|| own.lacks_any(&absent))? {
                return Ok(false);
            }
        }
        block_in_place(|| memory.settle(&cells))?;
        Ok(true)
    }

    /// Gives how many of the copies have been kept. None of them is asked of this member again.
    async fn fetch_copies(
        &self,
        node: NodeId,
        wire: &mut Wire,
        own: &OwnCopies<'_>,
        wants: Vec<Want>,
        keys: &[ShortKey],
    ) -> Result<u64> {
        let account = Account::Member(node);
        self.quotas.check(account, |usage| usage.received)?;
        let settings = self.site.settings();
        wire.send(&Request::Fetch(wants)).await?;
        let mut awaited: HashSet<_> = keys.iter().copied().collect();
        let mut kept = 0;
        loop {
            let frame = wire.receive_frame().await?;
            let (batch, are_served): (_, Vec<bool>) = match decode_with_trailer(&frame)? {
                (Response::Batch(batch), trailer) => (batch, decode(trailer)?),
                (Response::End, _) => break,
                (Response::QuotaSpent, _) => return Err(MeshError::QuotaSpent),
                _ => return Err(OUT_OF_TURN),
            };
            let parcels = block_in_place(|| batch.unpack(settings.limits.sizes().largest()))?;
            if parcels.is_empty() || parcels.len() != are_served.len() {
                return Err(NOT_ASKED_FOR);
            }
            let mut rivals = Vec::new();
            for (parcel, is_served) in parcels.into_iter().zip(are_served) {
                let article = Article::parse(parcel.article).or(Err(NOT_ASKED_FOR))?;
                let was_awaited = awaited.remove(&article.key().short().of_copy(article.content_hash().prefix()));
                if !was_awaited {
                    return Err(NOT_ASKED_FOR);
                }
                rivals.push(Rival { article, is_served });
            }
            kept += self.keep_rivals(node, own.view.scope(), rivals)?;
            self.quotas.charge(account, Usage { received: frame.len() as u64, ..Usage::default() })?;
            sleep_unless_zero(self.bandwidth.receive(frame.len(), &settings.mesh)).await;
        }
        block_in_place(|| own.refuse_lacking(keys))?;
        Ok(kept)
    }
}

impl OwnCopies<'_> {
    fn lacks_any(&self, copies: &[ShortKey]) -> Result<bool> {
        for &copy in copies {
            if self.store.fate_of_copy(copy)? == CopyFate::Lacking {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn refuse_lacking(&self, copies: &[ShortKey]) -> Result<()> {
        let Some(memory) = &self.memory else { return Ok(()) };
        for &copy in copies {
            if self.store.fate_of_copy(copy)? == CopyFate::Lacking {
                memory.refuse(copy)?;
            }
        }
        Ok(())
    }
}

impl Holdings for OwnCopies<'_> {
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

impl Memory for OwnCopies<'_> {
    fn knows(&self, copy: ShortKey) -> io::Result<bool> {
        match (self.store.fate_of_copy(copy)?, &self.memory) {
            (CopyFate::Held, _) => Ok(true),
            (CopyFate::Lacking, Some(memory)) => memory.knows(copy),
            (CopyFate::Lacking, None) => Ok(false),
            (CopyFate::WithoutArticle, _) => {
                self.of_absent_articles.lock().push(copy);
                Ok(true)
            }
        }
    }

    fn settled(&self, cell: Cell) -> io::Result<Option<Tally>> {
        match &self.memory {
            Some(memory) => memory.settled(cell),
            None => Ok(None),
        }
    }
}
