//! Makes sure that a peer is asked again for the id of a cancelled text, under which it may have the real article.
//!
//! Sums tell only which ids a peer has. So what was settled while a forgery was held, or refused because it was the
//! forgery, says nothing of the text that the peer has later.

use std::{collections::BTreeMap, iter};

use compeer_protocol::{Day, ShortKey, Time, pyramid::Cell};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::peer_memory::{PeerMemory, RowKind};
use crate::{
    base::{error::Result, position::Mark},
    index::{kv::values::encode, tables::CANCELLATIONS},
};

/// A peer mostly hears of a cancel within moments, so the first pause is short. Each later one is longer.
const FIRST_PAUSE_S: i64 = 5;
const PAUSE_FACTOR: i64 = 8;
const LONGEST_PAUSE_S: i64 = 30 * Time::DAY_S;
/// At most this many articles are put off for one peer. Further cancelled texts are refused for good.
const MAX_PUT_OFF: usize = 1000;

/// An id under which the peer has sent a cancelled text.
#[derive(Serialize, Deserialize)]
struct PutOff {
    day: Day,
    since: Time,
    pause_s: i64,
    /// Whether the pause is over. The entry stays for a while, so that the next pause is longer.
    is_reopened: bool,
}

impl PeerMemory {
    /// Keeps the peer from being asked for a while for an article whose text has been cancelled here.
    pub fn put_off(&self, key: ShortKey, day: Day, now: Time) -> Result<()> {
        self.refuse(key)?;
        let mut all: BTreeMap<ShortKey, PutOff> = self.own_row(RowKind::PutOff)?.unwrap_or_default();
        let pause_s = all.get(&key).map_or(FIRST_PAUSE_S, |last| LONGEST_PAUSE_S.min(last.pause_s * PAUSE_FACTOR));
        all.insert(key, PutOff { day, since: now, pause_s, is_reopened: false });
        if all.len() <= MAX_PUT_OFF { self.set_own_row(RowKind::PutOff, &all) } else { Ok(()) }
    }

    /// Forgets what is known of the ids that have been cancelled since the last call, and of those whose pause is over.
    /// Call it before each exchange.
    pub fn reopen_cancelled(&self, now: Time) -> Result<()> {
        self.follow_cancels()?;
        let mut all: BTreeMap<ShortKey, PutOff> = self.own_row(RowKind::PutOff)?.unwrap_or_default();
        if all.is_empty() {
            return Ok(());
        }
        // The distance counts either way, so that a clock which is set back does not prolong a pause.
        let waited_s = |entry: &PutOff| (now.0 - entry.since.0).abs();
        all.retain(|_, entry| !entry.is_reopened || waited_s(entry) < entry.pause_s + Time::DAY_S);
        for (&key, entry) in &mut all {
            if !entry.is_reopened && waited_s(entry) >= entry.pause_s {
                self.reopen(key, entry.day)?;
                entry.is_reopened = true;
            }
        }
        self.set_own_row(RowKind::PutOff, &all)
    }

    /// Reopens each id that has been cancelled here since the last call.
    fn follow_cancels(&self) -> Result<()> {
        let Some(followed) = self.own_row::<Mark>(RowKind::Followed)? else {
            // This is the first call, so nothing has been settled that a cancel could reopen.
            return self.set_own_row(RowKind::Followed, &self.store.last_mark());
        };
        let first = Mark { step: followed.step + 1, ..followed };
        let (rows, last_mark) = {
            let index = self.store.index.read();
            let rows = CANCELLATIONS.scan(&index.kv, first..=Mark::END);
            (rows.collect::<Result<Vec<_>>>()?, index.progress.mark())
        };
        for &(_, (key, day)) in &rows {
            self.reopen(key, day)?;
        }
        if rows.is_empty() { Ok(()) } else { self.set_own_row(RowKind::Followed, &last_mark) }
    }

    /// Forgets an article's refusal, and every settled cell that it belongs in.
    fn reopen(&self, key: ShortKey, day: Day) -> Result<()> {
        self.forget(&self.key(RowKind::Refused, &key))?;
        for cell in iter::successors(Some(Cell::ROOT), |cell| cell.child_holding(day, key)) {
            self.forget(&self.key(RowKind::Settled, &cell))?;
        }
        Ok(())
    }

    fn own_row<T: DeserializeOwned>(&self, kind: RowKind) -> Result<Option<T>> {
        Ok(self.rows().get(&self.key(kind, &()))?.and_then(|bytes| postcard::from_bytes(&bytes).ok()))
    }

    fn set_own_row(&self, kind: RowKind, value: &impl Serialize) -> Result<()> {
        self.store.ledger.write(self.key(kind, &()), encode(value), self.store.last_seq()).map(drop)
    }
}
