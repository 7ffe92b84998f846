//! Decides which notices this node keeps, and gives the changes that keep the journal in step with that.

use std::sync::Arc;

use compeer_protocol::mesh::{NodeId, Notice, Thread, decode, encode};
use compeer_store::{Change, Store};
use data_encoding::BASE64;

use super::{
    kinds::is_revoke,
    table::{Inserted, NoticeTable, Revokes, cost},
};
use crate::mesh::{
    error::Result,
    membership::{
        fair_share::{Claim, greediest},
        roster::Roster,
    },
};

const NOTICE_TOPIC: &str = "notice";
/// The room for the revokes made by a member that has itself been revoked. It holds about fifty.
const REVOKED_SENDER_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct KeptNotices {
    pub(super) table: NoticeTable,
    /// These notices were dropped from the table to make room, and are still in the journal.
    evicted: Vec<Arc<Notice>>,
}

fn fact_name(notice: &Notice) -> String {
    let Thread { sender, epoch } = notice.thread;
    format!("{sender} {epoch:016x} {:016x}", notice.place.id)
}

/// The change that writes a notice to the journal.
pub(super) fn journal_addition(notice: &Notice) -> Change {
    Change::fact(NOTICE_TOPIC, fact_name(notice), Some(&BASE64.encode(&encode(notice))))
}

/// The change that takes a notice out of the journal.
pub(super) fn journal_removal(notice: &Notice) -> Change {
    Change::fact(NOTICE_TOPIC, fact_name(notice), None::<&()>)
}

/// Reads from the journal the notices of the senders that are in the roster.
pub(super) fn read_journalled_notices(store: &Store, roster: &Roster) -> Result<Vec<Arc<Notice>>> {
    let mut notices = Vec::new();
    for (_, text) in store.facts::<String>(NOTICE_TOPIC)? {
        if let Ok(bytes) = BASE64.decode(text.as_bytes())
            && let Ok(notice) = decode::<Notice>(&bytes)
            && roster.chain_of(notice.thread.sender).is_some()
        {
            notices.push(Arc::new(notice));
        }
    }
    Ok(notices)
}

impl KeptNotices {
    /// Puts a notice into the table, if need be in place of some from a branch that has more than its share.
    pub(super) fn insert(&mut self, roster: &Roster, notice: Arc<Notice>) -> Inserted {
        if !self.table.wants(&notice) || self.is_backdated(roster, &notice) {
            return Inserted::Stale;
        }
        while notice.place.delivery && self.table.excess_bytes() > 0 {
            let evicted = self.evict_for(roster, &notice);
            if evicted.is_empty() {
                return Inserted::NoRoom;
            }
            self.evicted.extend(evicted);
        }
        self.table.insert(notice)
    }

    /// Gives the notices that have been evicted since the last call. The caller removes them from the journal.
    pub(super) fn take_evicted(&mut self) -> Vec<Arc<Notice>> {
        std::mem::take(&mut self.evicted)
    }

    /// Evicts notices to make room for a new one, and gives them.
    /// This node's own notices are never evicted, since others may have to get them from here.
    fn evict_for(&mut self, roster: &Roster, notice: &Notice) -> Vec<Arc<Notice>> {
        let asking = notice.thread.sender;
        let mut claims = Vec::new();
        for (node, bytes) in self.table.bytes_by_sender().chain([(asking, cost(notice))]) {
            if let Some((member, _)) = roster.get(node) {
                claims.push(Claim::new(&member.chain, bytes));
            }
        }
        match greediest(claims, asking) {
            Some(greedy) if greedy != asking => {
                let evicted = self.table.evict(greedy, Revokes::Spared);
                if evicted.is_empty() { self.table.evict(greedy, Revokes::Evicted) } else { evicted }
            }
            Some(_) if is_revoke(notice) => self.table.evict(asking, Revokes::Spared),
            _ => Vec::new(),
        }
    }

    /// Whether a notice is a revoke that claims to be from before its sender left, though none like it was known then.
    fn is_backdated(&self, roster: &Roster, notice: &Notice) -> bool {
        if !is_revoke(notice) {
            return false;
        }
        let sender = notice.thread.sender;
        let Some(left_at) = roster.next_leave(sender, notice.position()) else { return false };
        !self.table.sent_by(sender).any(|kept| kept.position() < left_at && kept.body == notice.body)
    }

    /// Drops a sender's notices, and gives the changes that take them out of the journal.
    pub(super) fn forget(&mut self, sender: NodeId) -> Vec<Change> {
        self.table.forget(sender).iter().map(|notice| journal_removal(notice)).collect()
    }

    /// Drops a revoked sender's notices, and gives the changes that take them out of the journal. Its first revokes
    /// stay in the journal, since they count again if the operator blocks whoever revoked it.
    pub(super) fn forget_revoked(&mut self, sender: NodeId) -> Vec<Change> {
        let mut spared_bytes = 0;
        let mut changes = Vec::new();
        for notice in self.table.forget(sender) {
            if is_revoke(&notice) && spared_bytes + cost(&notice) <= REVOKED_SENDER_BYTES {
                spared_bytes += cost(&notice);
            } else {
                changes.push(journal_removal(&notice));
            }
        }
        changes
    }
}
