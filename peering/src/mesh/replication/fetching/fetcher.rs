//! Runs an exchange, in which this node fetches from one other: it connects a [`Puller`] to a stream and to the store.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use compeer_protocol::{
    Scope, ShortKey,
    mesh::{NodeId, Purpose, Terms},
    reconcile::{Memory, Puller, Salt, Step, Tuning, Want},
};

use super::{
    in_flight::{InFlight, Lacking},
    local_side::{LocalSide, Settled},
    questions::Questions,
    transfer::{Manner, Transfer},
};
use crate::{
    base::host::{block_in_place, random},
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        membership::{guest_hosts::Host, members::Members},
        replication::{
            contact::{opener::StreamOpener, status::Contacts},
            report::{Progress, Report, Totals, Watcher},
        },
        transport::{
            bandwidth::Bandwidth,
            quotas::{Account, Quotas},
            wire::Wire,
        },
    },
};

/// The most exchanges in a row with a busy node that keeps changing, or whose connection is replaced by a better one.
const MAX_PASSES: usize = 3;

/// The articles that an exchange is to fetch.
pub(crate) enum Target {
    /// All the articles that this node wants.
    Wanted,
    /// The articles with these keys, if this node wants them.
    Keys(Vec<ShortKey>),
    /// Large articles with these keys, if this node wants them. They do not wait for other exchanges with the member.
    Large(Vec<ShortKey>),
    /// The articles with these keys, which are damaged or missing here, even if this node does not otherwise want them.
    Sought(Vec<ShortKey>),
    /// The articles in this scope, even if this node does not otherwise want them.
    Part(Scope),
    /// The articles in this scope, which is assigned to this node. They do not wait for other exchanges with the member.
    Share(Scope),
    /// The articles that this node wants from a host, of which it is a guest.
    AsGuest(Host),
}

pub(crate) struct Fetcher {
    pub(crate) site: Arc<Site>,
    pub(crate) members: Arc<Members>,
    pub(crate) opener: Arc<StreamOpener>,
    pub(crate) contacts: Arc<Contacts>,
    pub(crate) bandwidth: Arc<Bandwidth>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) totals: Arc<Totals>,
    pub(crate) in_flight: InFlight,
}

impl Fetcher {
    /// Runs exchanges with a node until this one has all that it offers, or [`MAX_PASSES`] have been tried.
    pub(crate) async fn pull_until_level(
        &self,
        node: NodeId,
        target: &Target,
        report: &mut Report,
        watcher: Option<Watcher<'_>>,
    ) -> Result<()> {
        for _ in 1..MAX_PASSES {
            match self.pull(node, target, report, watcher).await {
                Ok(()) if !report.level => {}
                Err(MeshError::Link(_) | MeshError::Outrun) => {}
                ended => return ended,
            }
        }
        self.pull(node, target, report, watcher).await
    }

    /// Runs one exchange. What it costs and brings is added to `report`, even if it fails.
    pub(crate) async fn pull(
        &self,
        node: NodeId,
        target: &Target,
        report: &mut Report,
        watcher: Option<Watcher<'_>>,
    ) -> Result<()> {
        report.level = self.scope_of(target).is_nothing();
        if report.level {
            return Ok(());
        }
        let contact = self.contacts.get(node);
        let _exchanging = if matches!(target, Target::Large(_) | Target::Share(_)) {
            None
        } else {
            Some(contact.exchanging.lock().await)
        };
        let scope = self.scope_of(target);
        let local = match target {
            Target::Share(_) => LocalSide::without_memory(&self.site, &self.members, node, scope),
            _ => block_in_place(|| LocalSide::open(&self.site, &self.members, node, scope))?,
        };
        let terms = Terms {
            scope: local.view.scope().clone(),
            salt: Salt(random()),
            max_article_bytes: local.max_article_bytes() as u32,
            wants_size: watcher.is_some(),
        };
        let article_bytes_before = report.article_bytes;
        let manner = Manner::default();
        let mut exchange =
            Exchange { fetcher: self, node, local: &local, terms, target, wire: None, manner, report, watcher };
        let is_level = exchange.run().await;
        let Exchange { wire, report, .. } = exchange;
        let reconcile_bytes = wire.as_ref().map_or(0, Wire::bytes) - (report.article_bytes - article_bytes_before);
        report.reconcile_bytes += reconcile_bytes;
        self.totals.add_reconcile_bytes(reconcile_bytes);
        report.level = is_level? && !local.must_ask_again();
        // The other targets are only a part of what this node wants, and having a part says nothing of the whole.
        if report.level && matches!(target, Target::Wanted | Target::AsGuest(_)) {
            self.contacts.note_level(node);
        }
        if let Some(wire) = wire {
            wire.close().await;
        }
        Ok(())
    }

    fn scope_of(&self, target: &Target) -> Scope {
        match target {
            Target::Wanted | Target::Keys(_) | Target::Large(_) => self.members.wanted(),
            Target::Sought(_) => self.members.granted(),
            Target::Part(scope) | Target::Share(scope) => scope.intersect(&self.members.granted()),
            Target::AsGuest(host) => host.wanted.clone(),
        }
    }

    /// Adds articles that have been committed to an exchange's report, and to the node's own counts.
    fn count(&self, node: NodeId, settled: Settled, report: &mut Report) {
        *report += settled.report;
        self.totals.add_batch(Report { round_trips: 0, ..settled.report }, settled.passed_through);
        self.contacts.get(node).status.lock().fetched += settled.report.fetched;
    }
}

struct Exchange<'a> {
    fetcher: &'a Fetcher,
    node: NodeId,
    local: &'a LocalSide,
    terms: Terms,
    target: &'a Target,
    /// The stream is opened only when it is first needed, since other members may bring all the articles.
    wire: Option<Wire>,
    manner: Manner,
    report: &'a mut Report,
    watcher: Option<Watcher<'a>>,
}

impl Exchange<'_> {
    /// Gives whether this node ends up with all of the target that the other one offers.
    async fn run(&mut self) -> Result<bool> {
        match self.target {
            Target::Keys(keys) | Target::Large(keys) | Target::Sought(keys) => {
                let wants = BTreeSet::from_iter(keys).into_iter().map(|&key| (Want::Key(key), key)).collect();
                Ok(self.fetch(wants, None).await?.is_empty())
            }
            Target::Wanted | Target::Part(_) | Target::Share(_) | Target::AsGuest(_) => self.reconcile().await,
        }
    }

    async fn wire(&mut self) -> Result<&mut Wire> {
        let wire = match self.wire.take() {
            Some(wire) => wire,
            None => self.open_wire().await?,
        };
        Ok(self.wire.insert(wire))
    }

    async fn open_wire(&mut self) -> Result<Wire> {
        let opener = &self.fetcher.opener;
        let terms = self.terms.clone();
        let (wire, theirs) = match self.target {
            Target::AsGuest(host) => opener.open_as_guest(self.node, &host.addresses, terms).await?,
            _ => opener.open(self.node, Purpose::Pull(terms)).await?,
        };
        if let Some(watcher) = self.watcher {
            let ours = block_in_place(|| self.local.view.size())?;
            let free_bytes = block_in_place(|| self.fetcher.site.store().free_bytes())?;
            watcher(Progress::Started { theirs, ours, free_bytes });
        }
        Ok(wire)
    }

    /// Compares the two nodes' holdings and fetches what is lacking here. Gives whether nothing is lacking at the end.
    async fn reconcile(&mut self) -> Result<bool> {
        let mut puller = Puller::new(self.terms.salt, Tuning::default());
        loop {
            let questions = match block_in_place(|| self.next_step(&mut puller))? {
                Step::Done { level } => return Ok(level),
                Step::Ask(asks) => Some(Questions::new(asks)),
                Step::Fetch { wants, keys } => {
                    let mut next = block_in_place(|| puller.ask_ahead(self.local))?.map(Questions::new);
                    let not_sent = self.fetch(wants.into_iter().zip(keys).collect(), next.as_mut()).await?;
                    puller.handle_fetched(&not_sent);
                    // The finished cells are recorded now, in case the link fails before the answers come.
                    block_in_place(|| self.local.note_settled(&puller.take_settled()))?;
                    next
                }
            };
            if let Some(questions) = questions {
                let answers = questions.answers(self.wire().await?).await?;
                block_in_place(|| puller.handle_answers(self.local, answers))?;
                self.report.round_trips += 1;
            }
        }
    }

    fn next_step(&self, puller: &mut Puller) -> Result<Step> {
        let step = puller.poll(self.local)?;
        self.local.note_settled(&puller.take_settled())?;
        Ok(step)
    }

    /// Fetches the articles, or waits while other members bring them. Gives the keys that this member did not send
    /// although it was asked. `next_questions` are sent after the last request, if they can be.
    async fn fetch(
        &mut self,
        mut lacking: Lacking,
        mut next_questions: Option<&mut Questions>,
    ) -> Result<HashSet<ShortKey>> {
        let Self { fetcher, node, local, target, .. } = *self;
        let knows = |key| match target {
            // Earlier refusals are ignored for a repair, since a member whose copy differed may have another by now.
            Target::Sought(_) => Ok(fetcher.site.store().knows(key)?),
            _ => local.knows(key),
        };
        let mut not_sent = HashSet::new();
        while let Some(first) = fetcher.in_flight.next_assignment(&mut lacking, &self.manner.pace, &knows).await? {
            fetcher.site.check_space()?;
            fetcher.quotas.check(Account::Member(node), |usage| usage.received)?;
            first.assignment.set_waiting(true);
            self.wire().await?;
            let Self { wire, manner, report, .. } = self;
            let transfer = Transfer {
                site: &fetcher.site,
                in_flight: &fetcher.in_flight,
                bandwidth: &fetcher.bandwidth,
                quotas: &fetcher.quotas,
                node,
                local,
                knows: &knows,
                wire: wire.as_mut().expect("it has just been opened"),
                manner,
                lacking: &mut lacking,
                next_questions: next_questions.as_deref_mut(),
            };
            not_sent.extend(transfer.run(first, |settled| fetcher.count(node, settled, report)).await?);
        }
        Ok(not_sent)
    }
}
