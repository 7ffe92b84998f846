//! Remembers what each member has said that it holds, and whether it answers. All of it is first-hand.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use compeer_protocol::{
    keeping::{Fingerprint, Holding, Inventory, InventoryUpdate, Shard, Year},
    mesh::NodeId,
};
use compeer_store::Store;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{
    base::signal::Signal,
    mesh::error::{MeshError, Result},
};

const MEMO_PREFIX: &str = "member-";
/// The most holdings and names that are remembered of all members together. A billion articles need a tenth of it.
const MAX_ENTRIES: usize = 2_000_000;
/// A changed inventory is saved again only after this long for each of its holdings.
const SAVING_PAUSE_PER_HOLDING: Duration = Duration::from_millis(2);

/// Whether a member's copies can be counted on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Presence {
    /// The member answered when it was last called.
    Here,
    /// The member does not answer, and the grace period has not run out.
    Away,
    /// The member has been away for the grace period, or is no longer a member.
    Gone,
    /// The member answers, but has failed its last audit.
    Failed,
}

/// All that is remembered of one member.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// This is `None` until the member has answered.
    pub(crate) inventory: Option<Inventory>,
    /// Holdings that the member has given up, until others are known to have their articles.
    pub(crate) vanished: BTreeMap<Shard, Holding>,
    /// While the member is absent, these are its shards of which the others have been seen to have as much.
    pub(crate) covered: BTreeSet<Shard>,
    /// For how long the member had not answered, as of the last call. Only time while this node ran counts.
    pub(crate) away: Option<Duration>,
    pub(crate) has_failed_audit: bool,
    /// Whether the member has no address, because it only ever dials.
    pub(crate) is_dial_only: bool,
    /// Whether the member runs a release that answers no questions.
    pub(crate) is_old: bool,
    #[serde(skip)]
    last_failure: Option<Instant>,
    #[serde(skip)]
    last_saved: Option<Instant>,
    #[serde(skip)]
    is_unsaved: bool,
    #[serde(skip)]
    entries: usize,
}

impl Record {
    pub(crate) fn presence(&self, grace: Duration) -> Presence {
        match self.away {
            Some(away) if away >= grace => Presence::Gone,
            _ if self.has_failed_audit => Presence::Failed,
            Some(_) => Presence::Away,
            None => Presence::Here,
        }
    }

    fn count_entries(&mut self) {
        let listed = self.inventory.as_ref().map_or(0, |inventory| inventory.holdings.len() + inventory.names());
        self.entries = listed + self.vanished.values().map(|holding| 1 + holding.groups.len()).sum::<usize>();
    }

    /// Drops a holding. The member must then send its whole inventory if it answers again.
    fn forget_holding(&mut self, shard: Shard) {
        self.covered.remove(&shard);
        if let Some(inventory) = &mut self.inventory {
            inventory.holdings.remove(&shard);
            inventory.head.years.clear();
            inventory.head.fingerprint = Fingerprint::default();
        }
    }
}

/// A remembered holding that is of no more concern.
pub(crate) struct Settlement {
    pub(crate) node: NodeId,
    pub(crate) shard: Shard,
    pub(crate) presence: Presence,
    pub(crate) has_vanished: bool,
}

/// What has changed in the census.
#[derive(Default)]
pub(crate) struct CensusChanges {
    /// The shards of which some member's holding has changed.
    pub(crate) shards: BTreeSet<Shard>,
    /// Whether a member's presence or room has changed, which can move any shard.
    pub(crate) is_about_members: bool,
}

pub(crate) struct Census {
    store: Arc<Store>,
    records: Mutex<BTreeMap<NodeId, Record>>,
    changes: Mutex<CensusChanges>,
    pub(crate) changed: Signal,
}

impl Census {
    pub(crate) fn open(store: Arc<Store>) -> Result<Self> {
        let mut records = BTreeMap::new();
        for name in store.memo_names()? {
            if let Some(Ok(node)) = name.strip_prefix(MEMO_PREFIX).map(str::parse)
                && let Some(mut record) = store.memo::<Record>(&name)?
            {
                record.count_entries();
                records.insert(node, record);
            }
        }
        Ok(Self { store, records: Mutex::new(records), changes: Mutex::default(), changed: Signal::default() })
    }

    /// Gives what has changed since the last call.
    pub(crate) fn take_changes(&self) -> CensusChanges {
        std::mem::take(&mut self.changes.lock())
    }

    fn signal_change_of_members(&self) {
        self.changes.lock().is_about_members = true;
        self.changed.raise();
    }

    /// Locks the records. Nothing can be noted while the result is held.
    pub(crate) fn records(&self) -> MutexGuard<'_, BTreeMap<NodeId, Record>> {
        self.records.lock()
    }

    /// Looks at a member's record, which is an empty one if nothing is known.
    pub(crate) fn read<T>(&self, node: NodeId, look: impl FnOnce(&Record) -> T) -> T {
        match self.records().get(&node) {
            Some(record) => look(record),
            None => look(&Record::default()),
        }
    }

    /// The years of a member's inventory that need not be sent again.
    pub(crate) fn known_years(&self, node: NodeId) -> Vec<(Year, Fingerprint)> {
        self.read(node, |record| record.inventory.as_ref().map(|known| known.head.years.clone()).unwrap_or_default())
    }

    /// Takes a member's answer to a question that named the years `known`. Gives false if the question is out of date,
    /// and must be asked again.
    pub(crate) fn note_answer(
        &self,
        node: NodeId,
        known: &[(Year, Fingerprint)],
        update: InventoryUpdate,
        is_old: bool,
    ) -> Result<bool> {
        let mut records = self.records();
        let new_entries: usize = update.holdings.iter().map(|(_, holding)| 1 + holding.groups.len()).sum();
        if new_entries > 0 && new_entries + records.values().map(|record| record.entries).sum::<usize>() > MAX_ENTRIES {
            return Err(MeshError::PeerMisbehaved("more holdings than this node can remember"));
        }
        let record = records.entry(node).or_default();
        let head = record.inventory.as_ref().map(|inventory| &inventory.head);
        if head.map_or(&[][..], |head| &head.years) != known {
            return Ok(false);
        }
        if record.away.is_none() && head == Some(&update) {
            return Ok(true);
        }
        let has_new_room = head.is_some_and(|head| (head.room, head.is_full) != (update.room, update.is_full));
        let mut changes = self.changes.lock();
        changes.is_about_members |= has_new_room || record.away.is_some();
        let inventory = record.inventory.get_or_insert_default();
        let changed = update.holdings.iter().filter(|(shard, holding)| inventory.holdings.get(shard) != Some(holding));
        changes.shards.extend(changed.map(|&(shard, _)| shard));
        for (shard, holding) in inventory.apply(update)? {
            changes.shards.insert(shard);
            if record.vanished.get(&shard).is_none_or(|earlier| earlier.tally.count < holding.tally.count) {
                record.vanished.insert(shard, holding);
            }
        }
        if record.away.take().is_some() {
            record.last_saved = None;
        }
        record.covered.clear();
        record.last_failure = None;
        record.is_dial_only = false;
        record.is_old = is_old;
        record.is_unsaved = true;
        record.count_entries();
        self.changed.raise();
        Ok(true)
    }

    /// Notes that a member has not answered, and gives for how long it has been away.
    pub(crate) fn note_silence(&self, node: NodeId, error: &MeshError, grace: Duration) -> Duration {
        let mut records = self.records();
        let record = records.entry(node).or_default();
        let before = record.away;
        let since_last = record.last_failure.replace(Instant::now()).map(|last| last.elapsed());
        let away = before.unwrap_or_default() + since_last.unwrap_or_default();
        record.away = Some(away);
        record.is_dial_only = matches!(error, MeshError::NoAddress);
        record.is_unsaved |= before.is_none_or(|before| before < grace);
        if before.is_none_or(|before| before < grace && away >= grace) {
            record.last_saved = None;
            self.signal_change_of_members();
        }
        away
    }

    /// Notes the result of an audit, and gives whether it differs from the last.
    pub(crate) fn note_audit(&self, node: NodeId, has_failed: bool) -> bool {
        let mut records = self.records();
        let record = records.entry(node).or_default();
        if record.has_failed_audit == has_failed {
            return false;
        }
        record.has_failed_audit = has_failed;
        record.covered.clear();
        record.is_unsaved = true;
        record.last_saved = None;
        self.signal_change_of_members();
        true
    }

    /// Keeps these holdings from counting as losses. Those of members that are gone are forgotten.
    pub(crate) fn settle(&self, settlements: &[Settlement]) {
        let mut records = self.records();
        for &Settlement { node, shard, presence, has_vanished } in settlements {
            let Some(record) = records.get_mut(&node) else { continue };
            if has_vanished {
                record.vanished.remove(&shard);
            } else if presence == Presence::Gone {
                record.forget_holding(shard);
            } else {
                record.covered.insert(shard);
            }
            record.is_unsaved = true;
        }
        for node in BTreeSet::from_iter(settlements.iter().map(|settlement| settlement.node)) {
            records.entry(node).and_modify(Record::count_entries);
        }
        if !settlements.is_empty() {
            self.changed.raise();
        }
    }

    /// Forgets the nodes for which `is_forgotten` holds, given whether anything of theirs is remembered.
    pub(crate) fn forget(&self, is_forgotten: impl Fn(NodeId, bool) -> bool) -> Result<()> {
        let forgotten: Vec<_> =
            self.records().extract_if(.., |&node, record| is_forgotten(node, record.entries > 0)).collect();
        for (node, _) in forgotten {
            self.store.set_memo(&format!("{MEMO_PREFIX}{node}"), None::<&()>)?;
            self.changed.raise();
        }
        Ok(())
    }

    /// Saves a member's record if it has changed, unless it is large and was saved just now.
    pub(crate) fn save_if_due(&self, node: NodeId) {
        self.save(node, false);
    }

    pub(crate) fn save_all(&self) {
        let nodes: Vec<_> = self.records().keys().copied().collect();
        for node in nodes {
            self.save(node, true);
        }
    }

    /// A failure is only logged, since the member can be asked again.
    fn save(&self, node: NodeId, is_forced: bool) {
        let mut records = self.records();
        let Some(record) = records.get_mut(&node).filter(|record| record.is_unsaved) else { return };
        let pause = SAVING_PAUSE_PER_HOLDING * record.entries as u32;
        if !is_forced && record.last_saved.is_some_and(|last| last.elapsed() < pause) {
            return;
        }
        record.is_unsaved = false;
        record.last_saved = Some(Instant::now());
        if let Err(error) = self.store.set_memo(&format!("{MEMO_PREFIX}{node}"), Some(&*record)) {
            tracing::warn!("cannot save what member {} holds: {error}", node.brief());
        }
    }
}
