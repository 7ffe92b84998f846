//! Changes the roster, first in the journal and then in memory.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compeer_protocol::{
    Scope,
    keeping::Pledge,
    mesh::{Chain, Decision, MAX_HELLO_BYTES, NodeId, Refusal, decode, encode},
};
use compeer_store::Change;
use data_encoding::BASE64;
use tokio::time::Instant;

use super::{
    members::{FEDERATION_TOPIC, Members, PLEDGE_FACT, WANTED_FACT},
    roster::{Member, Roster, ShownBy},
};
use crate::{
    base::host::{now, now_ms},
    intake::site::Site,
    mesh::error::{MeshError, Result},
};

const MEMBER_TOPIC: &str = "member";
const OWN_CHAIN_FACT: &str = "chain";
/// The name of the fact that holds the chain of the key which is to replace this node's.
const SUCCESSOR_FACT: &str = "successor";
/// The facts of this topic hold the stewards' decisions, each named by its position in the line.
const DECISION_TOPIC: &str = "decision";
/// How often in [`REWRITE_PERIOD`] a member's new addresses or chain go to the journal. Further ones stay in memory.
const MAX_REWRITES: u8 = 16;
const REWRITE_PERIOD: Duration = Duration::from_secs(3600);

/// Keeps a member from filling the journal by changing what it says of itself.
#[derive(Default)]
struct RewriteLimit {
    period_start: Option<Instant>,
    counts: BTreeMap<NodeId, u8>,
}

impl RewriteLimit {
    /// Counts one more rewrite of a member's entry, and gives whether it is within the limit.
    fn count(&mut self, node: NodeId) -> bool {
        if self.period_start.is_none_or(|start| start.elapsed() > REWRITE_PERIOD) {
            *self = Self { period_start: Some(Instant::now()), counts: BTreeMap::new() };
        }
        let count = self.counts.entry(node).or_default();
        *count = count.saturating_add(1);
        *count <= MAX_REWRITES
    }
}

/// The only writer of the roster.
///
/// A node that is dropped from the roster loses its notices in the same write to the journal. So the methods that
/// can drop one take `forget_notices`, which drops that node's notices and gives the changes for the journal.
pub(crate) struct RosterWriter {
    site: Arc<Site>,
    members: Arc<Members>,
    rewrites: RewriteLimit,
}

impl RosterWriter {
    pub(crate) fn new(site: Arc<Site>, members: Arc<Members>) -> Self {
        Self { site, members, rewrites: RewriteLimit::default() }
    }

    /// Reads the members from the journal. The result lacks revokes and profiles, which are in the notices.
    pub(crate) fn read_journal(&self) -> Result<Roster> {
        let store = self.site.store();
        let own_id = self.members.own_id();
        let chains = [store.fact(FEDERATION_TOPIC, OWN_CHAIN_FACT)?, store.fact(FEDERATION_TOPIC, SUCCESSOR_FACT)?];
        let own = chains.into_iter().flatten().find(|chain: &Chain| chain.member() == own_id);
        let mut roster = Roster::new(own.unwrap_or_else(|| Chain::founded_by(own_id, 0)));
        let federation = roster.own().federation();
        for (_, member) in store.facts::<Member>(MEMBER_TOPIC)? {
            if member.chain.federation() == federation && member.chain.member() != own_id {
                roster.insert(member);
            }
        }
        // What is left of another line, or of another federation's, does not fit and is passed over.
        let mut council = roster.council().clone();
        for (_, text) in store.facts::<String>(DECISION_TOPIC)? {
            if let Ok(bytes) = BASE64.decode(text.as_bytes())
                && let Ok(decision) = decode(&bytes)
            {
                council.extend(decision);
            }
        }
        roster.set_council(council);
        roster.set_blocked(self.site.settings().blocked());
        Ok(roster)
    }

    /// Locks the roster for a change that needs no write to the journal.
    pub(crate) fn in_memory(&mut self) -> parking_lot::RwLockWriteGuard<'_, Roster> {
        self.members.roster.write()
    }

    /// Takes the line that ends with the last of these decisions, if it is to stand. Gives whether it has.
    pub(crate) fn consider(&mut self, offered: &[Decision]) -> Result<bool> {
        if offered.is_empty() || self.site.store().is_read_only() {
            return Ok(false);
        }
        let old = self.members.roster().council().clone();
        let Some(new) = old.consider(offered, now_ms()) else { return Ok(false) };
        let mut changes = Vec::new();
        for position in 0..old.line().len().max(new.line().len()) {
            let decision = new.line().get(position);
            if decision != old.line().get(position) {
                let text = decision.map(|decision| BASE64.encode(&encode(decision)));
                changes.push(Change::fact(DECISION_TOPIC, format!("{position:04}"), text.as_ref()));
            }
        }
        self.site.store().change(changes, now())?;
        self.in_memory().set_council(new);
        self.members.signal_change();
        Ok(true)
    }

    /// Writes what this node needs in order to open under either its present key or that of `successor`.
    pub(crate) fn write_successor(&mut self, successor: &Chain) -> Result<()> {
        let own = self.members.own_chain();
        let changes = vec![
            Change::fact(FEDERATION_TOPIC, OWN_CHAIN_FACT, Some(&own)),
            Change::fact(FEDERATION_TOPIC, SUCCESSOR_FACT, Some(successor)),
            Change::fact(MEMBER_TOPIC, own.member(), Some(&Member::new(own.clone()))),
        ];
        Ok(self.site.store().change(changes, now())?)
    }

    /// Records what the operator asks for.
    pub(crate) fn set_asked(&mut self, scope: &Scope) -> Result<()> {
        self.site.store().change(vec![Change::fact(FEDERATION_TOPIC, WANTED_FACT, Some(scope))], now())?;
        self.members.asked.write().clone_from(scope);
        Ok(())
    }

    /// Records what the operator pledges, and holds the store to it.
    pub(crate) fn set_pledge(&mut self, pledge: Option<Pledge>) -> Result<()> {
        let store = self.site.store();
        store.change(vec![Change::fact(FEDERATION_TOPIC, PLEDGE_FACT, pledge.as_ref())], now())?;
        store.limit_size(pledge.as_ref().map(|pledge| pledge.space));
        self.members.pledge.store(pledge.map(Arc::new));
        Ok(())
    }

    /// Changes where a member is to be dialled. A node that is not in the roster is ignored.
    pub(crate) fn change_addresses(&mut self, node: NodeId, change: impl FnOnce(&mut Member)) -> Result<()> {
        let Some(old) = self.entry_of(node) else { return Ok(()) };
        let mut member = old.clone();
        change(&mut member);
        if member == old { Ok(()) } else { self.rewrite(member) }
    }

    /// Checks a chain, and records it if it is better than what the roster has for its member.
    pub(crate) fn learn(
        &mut self,
        chain: &Chain,
        shown_by: ShownBy,
        forget_notices: impl FnOnce(NodeId) -> Vec<Change>,
    ) -> Result<()> {
        if !self.is_valid(chain) {
            return Err(MeshError::Refused(Refusal::Stranger));
        }
        if !self.members.roster().prefers(chain, shown_by) {
            return Ok(());
        }
        match self.entry_of(chain.member()) {
            Some(old) => self.rewrite(Member { chain: chain.clone(), ..old })?,
            None => {
                // A member that has replaced its key is still where it was.
                let earlier = chain.keys().nth(1).and_then(|key| self.entry_of(key));
                let member =
                    earlier.map_or_else(|| Member::new(chain.clone()), |old| Member { chain: chain.clone(), ..old });
                self.add(member, forget_notices)?
            }
        }
        self.members.signal_change();
        Ok(())
    }

    /// Writes `chain` to the journal as this node's own, with `inviter` as a first member. Without an inviter, or in
    /// another federation, all earlier members are dropped. The caller must then load the roster again.
    pub(crate) fn write_own_chain(
        &mut self,
        chain: &Chain,
        inviter: Option<&Member>,
        mut forget_notices: impl FnMut(NodeId) -> Vec<Change>,
    ) -> Result<()> {
        let mut changes = Vec::new();
        if inviter.is_none() || chain.federation() != self.members.own_chain().federation() {
            for (node, ..) in self.members.roster().all() {
                changes.push(Change::fact(MEMBER_TOPIC, node, None::<&()>));
                changes.extend(forget_notices(node));
            }
        }
        changes.push(Change::fact(FEDERATION_TOPIC, OWN_CHAIN_FACT, Some(chain)));
        if let Some(inviter) = inviter {
            changes.push(Change::fact(MEMBER_TOPIC, inviter.chain.member(), Some(inviter)));
        }
        Ok(self.site.store().change(changes, now())?)
    }

    fn entry_of(&self, node: NodeId) -> Option<Member> {
        self.members.roster().get(node).map(|(member, _)| member.clone())
    }

    fn is_valid(&self, chain: &Chain) -> bool {
        let roster = self.members.roster();
        if chain.federation() != roster.own().federation() {
            return false;
        }
        let is_known = roster.chain_of(chain.member()) == Some(chain);
        // A member could never show a chain that does not fit into the first frame of a stream.
        is_known || (encode(chain).len() <= MAX_HELLO_BYTES && chain.verify().is_ok())
    }

    /// Replaces the entry of a member that is in the roster.
    fn rewrite(&mut self, member: Member) -> Result<()> {
        let node = member.chain.member();
        let is_journalled = self.rewrites.count(node);
        if is_journalled {
            self.site.store().change(vec![Change::fact(MEMBER_TOPIC, node, Some(&member))], now())?;
        }
        self.in_memory().insert(member);
        Ok(())
    }

    /// Records a newcomer. In a full roster it takes the place of a member of the largest branch.
    fn add(&mut self, member: Member, forget_notices: impl FnOnce(NodeId) -> Vec<Change>) -> Result<()> {
        let mut changes = vec![Change::fact(MEMBER_TOPIC, member.chain.member(), Some(&member))];
        let mut displaced = None;
        if self.members.roster().is_full() {
            let settings = self.site.settings();
            let node = self.members.roster().displaced_by(&member.chain, |node| settings.members.contains_key(&node));
            let node = node.ok_or(MeshError::Refused(Refusal::Busy))?;
            changes.push(Change::fact(MEMBER_TOPIC, node, None::<&()>));
            changes.extend(forget_notices(node));
            displaced = Some(node);
        }
        self.site.store().change(changes, now())?;
        let mut roster = self.in_memory();
        if let Some(node) = displaced {
            roster.remove(node);
        }
        roster.insert(member);
        Ok(())
    }
}
