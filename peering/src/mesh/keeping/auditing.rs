//! Audits a member: it must send articles, chosen at random, of the shards that its inventory claims.
//!
//! Texts are asked for and not proofs, so that a node can audit shards that it does not hold itself.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compeer_protocol::{
    Edition, Scope, ShortKey,
    article::Article,
    keeping::{GroupYear, Shard},
    mesh::NodeId,
};
use futures::{StreamExt, TryStreamExt, stream};
use rand::{
    SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom},
};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::{answering::read_if_sound, asking::PATIENCE, calling::Caller};
use crate::{
    base::host::{block_in_place, random},
    mesh::{
        error::{MeshError, Result},
        notices::{kinds::Body, shared::Notices},
        replication::{contact::hints::Doubt, fetching::fetcher::Fetcher},
    },
};

/// How many shards an audit looks into, when the operator asks for it and otherwise.
const SHARDS_ON_REQUEST: usize = 64;
const SHARDS_IN_ROUTINE: usize = 6;
/// An audit asks for at least this many articles of each shard that it looks into.
const ARTICLES_OF_A_SHARD: usize = 8;
/// An audit of a single shard asks for this many. The number falls quickly as more shards are looked into.
const ARTICLES_OF_AN_AUDIT: usize = 256;
const MEMBERS_AT_ONCE: usize = 4;
/// Some texts may differ from this node's, but not this many in a shard without a single one that agrees.
const TOO_MANY_RIVALS: usize = 8;
/// How many members a node audits by itself in one grace period.
const ROUTINE_AUDITS_IN_GRACE: u32 = 7;
const LEAST_ROUTINE_PAUSE: Duration = Duration::from_secs(600);
/// The pause between two audits of one member doubles from this, for as long as there is a reason for more.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);

/// What the audit of one member has shown.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Audit {
    /// The member.
    pub node: NodeId,
    /// How many articles the member has sent.
    pub articles: u64,
    /// Why the member has not passed, if it has not.
    pub failure: Option<String>,
}

/// What has been found in some shards.
#[derive(Default)]
struct Findings {
    articles: u64,
    faults: BTreeMap<Shard, String>,
}

/// When a member may next be audited without a command, and whether that is called for.
struct Appointment {
    not_before: Instant,
    pause: Duration,
    doubt: Option<Doubt>,
}

pub(crate) struct Auditor {
    pub(crate) caller: Arc<Caller>,
    pub(crate) fetcher: Arc<Fetcher>,
    pub(crate) notices: Arc<Notices>,
}

impl Auditor {
    /// Audits these members for the operator. One that cannot be reached has not passed.
    pub(crate) async fn audit_each(&self, nodes: Vec<NodeId>) -> Result<Vec<Audit>> {
        let audit = |node| async move {
            match self.audit(node, SHARDS_ON_REQUEST, Doubt::OwnExperience).await {
                Err(error) if !error.is_local() => Ok(Audit { node, articles: 0, failure: Some(error.to_string()) }),
                audited => audited,
            }
        };
        stream::iter(nodes).map(audit).buffered(MEMBERS_AT_ONCE).try_collect().await
    }

    /// A standing task that audits the members in doubt, and now and then any member.
    pub(crate) async fn run(self: Arc<Self>) {
        let knowledge = &self.caller.knowledge;
        let routine_pause = || (knowledge.members.rules().grace() / ROUTINE_AUDITS_IN_GRACE).max(LEAST_ROUTINE_PAUSE);
        let mut last_routine = Instant::now();
        let mut appointments = BTreeMap::<NodeId, Appointment>::new();
        loop {
            let in_doubt = appointments.values().filter(|appointment| appointment.doubt.is_some());
            let due =
                in_doubt.map(|appointment| appointment.not_before).fold(last_routine + routine_pause(), Instant::min);
            let mut doubts = timeout_at(due, self.fetcher.contacts.doubts.take()).await.unwrap_or_default();
            if last_routine.elapsed() >= routine_pause() {
                last_routine = Instant::now();
                doubts.extend(self.routine_choice().into_iter().map(|node| (node, Doubt::OwnExperience)));
            }
            if knowledge.members.roster().pledges().next().is_none() && !knowledge.takes_part() {
                appointments.clear();
                continue;
            }

            for (node, doubt) in doubts {
                let appointment = appointments.entry(node).or_insert(Appointment {
                    not_before: Instant::now(),
                    pause: FIRST_PAUSE,
                    doubt: None,
                });
                appointment.doubt = appointment.doubt.max(Some(doubt));
            }
            appointments.retain(|&node, appointment| {
                knowledge.members.is_member(node)
                    && (appointment.doubt.is_some() || appointment.not_before.elapsed() < appointment.pause)
            });
            for (&node, appointment) in
                appointments.iter_mut().filter(|(_, appointment)| appointment.not_before <= Instant::now())
            {
                let Some(doubt) = appointment.doubt.take() else { continue };
                match self.audit(node, SHARDS_IN_ROUTINE, doubt).await {
                    Ok(audit) if audit.failure.is_some() => appointment.doubt = Some(doubt),
                    Ok(_) => {}
                    Err(error) => error.log(node.brief()),
                }
                appointment.not_before = Instant::now() + appointment.pause;
                appointment.pause = LONGEST_PAUSE.min(appointment.pause * 2);
            }
        }
    }

    /// Gives any one member, and those that have failed, so that they can clear their names.
    fn routine_choice(&self) -> Vec<NodeId> {
        let knowledge = &self.caller.knowledge;
        let mut members = knowledge.members.current();
        let chosen = members.choose(&mut StdRng::from_seed(random())).copied();
        members.retain(|&node| Some(node) == chosen || knowledge.census.read(node, |record| record.has_failed_audit));
        members
    }

    async fn audit(&self, node: NodeId, shards: usize, doubt: Doubt) -> Result<Audit> {
        let census = &self.caller.knowledge.census;
        let claims = self.claims(node).await?.into_iter().sample(&mut StdRng::from_seed(random()), shards);
        let first = self.look_into(node, &claims.into_iter().collect()).await?;
        let mut faults = first.faults;
        if !faults.is_empty() {
            // The member may have been shedding. So only what it still claims counts, and only if that fails again.
            let mut claims = self.claims(node).await?;
            claims.retain(|shard, _| faults.contains_key(shard));
            faults = self.look_into(node, &claims).await?.faults;
            let later = self.claims(node).await?;
            faults.retain(|shard, _| later.get(shard) >= claims.get(shard));
        }

        let failure = faults.into_values().next();
        let is_news = census.note_audit(node, failure.is_some());
        block_in_place(|| census.save_if_due(node));
        if is_news && let Some(failure) = &failure {
            tracing::warn!("member {} has failed an audit: {failure}", node.brief());
        }
        // Word of a pass is spread too, since the others then audit the member again and count its copies again.
        if is_news && doubt == Doubt::OwnExperience {
            block_in_place(|| self.notices.publish(Body::Doubt(node)))?;
        }
        Ok(Audit { node, articles: first.articles, failure })
    }

    /// Asks a member afresh how many articles it has in each shard.
    async fn claims(&self, node: NodeId) -> Result<BTreeMap<Shard, u64>> {
        self.caller.call(node, PATIENCE).await?;
        Ok(self.caller.knowledge.census.read(node, |record| {
            let holdings = record.inventory.iter().flat_map(|inventory| &inventory.holdings);
            holdings.map(|(&shard, holding)| (shard, holding.tally.count)).collect()
        }))
    }

    async fn look_into(&self, node: NodeId, claims: &BTreeMap<Shard, u64>) -> Result<Findings> {
        let cells = self.caller.asker.groups_in(node, &claims.keys().copied().collect()).await?;
        let sample_size = ARTICLES_OF_A_SHARD.max(ARTICLES_OF_AN_AUDIT / claims.len().max(1).pow(2));
        let mut findings = Findings::default();
        for (&shard, &claimed) in claims {
            let cells: Vec<_> = cells.iter().filter(|cell| Shard::of(&cell.group, cell.year) == shard).collect();
            let listed = cells.iter().map(|cell| cell.tally.count).fold(0, u64::saturating_add);
            let chosen = cells.choose_weighted(&mut StdRng::from_seed(random()), |cell| cell.tally.count as f64);
            let Some(cell) = chosen.ok().filter(|_| listed >= claimed) else {
                findings.faults.insert(
                    shard,
                    format!("it lists {listed} of the {claimed} articles that it claims in a shard of {}", shard.year),
                );
                continue;
            };
            match self.sample(node, cell, sample_size).await {
                Ok(articles) => findings.articles += articles as u64,
                Err(MeshError::PeerMisbehaved(what)) => {
                    findings.faults.insert(shard, format!("of {} in {}, it sent {what}", cell.group, cell.year));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(findings)
    }

    /// Has a member send some articles of a group and year, and gives how many.
    async fn sample(&self, node: NodeId, cell: &GroupYear, size: usize) -> Result<usize> {
        let granted = self.caller.knowledge.members.granted();
        let mut keys = self.caller.asker.keys(node, &granted, &cell.group, cell.year.period()).await?;
        keys.sort_unstable();
        keys.dedup();
        // An inventory counts whole years, so it can have more than a grant with dates lets this node see.
        let is_all_visible = cell.year.is_within(&granted)
            && self
                .caller
                .knowledge
                .members
                .roster()
                .chain_of(node)
                .is_some_and(|chain| cell.year.is_within(&chain.scope()));
        if is_all_visible && (keys.len() as u64) < cell.tally.count {
            return Err(MeshError::PeerMisbehaved("fewer keys than it claims articles"));
        }
        let keys: Vec<ShortKey> = keys.sample(&mut StdRng::from_seed(random()), size).copied().collect();
        if keys.is_empty() {
            return Ok(0);
        }
        let loan = self.fetcher.borrow(node, &granted, &keys, PATIENCE).await?;
        if loan.len() < keys.len() {
            return Err(MeshError::PeerMisbehaved("fewer articles than it claims"));
        }
        let articles: Vec<_> = loan.into_iter().map(|borrowed| borrowed.article).collect();
        if block_in_place(|| self.are_all_rivals(&articles))? {
            return Err(MeshError::PeerMisbehaved("only texts that differ from this node's"));
        }
        Ok(articles.len())
    }

    fn are_all_rivals(&self, articles: &[Article]) -> Result<bool> {
        let view = self.caller.knowledge.site.store().view(Scope::of(Edition::Raw));
        let mut rivals = 0;
        for article in articles {
            let Some(Ok(own)) = read_if_sound(&view, article.key().short())?.map(Article::parse) else { continue };
            if own.content_hash() == article.content_hash() {
                return Ok(false);
            }
            rivals += 1;
        }
        Ok(rivals >= TOO_MANY_RIVALS)
    }
}
