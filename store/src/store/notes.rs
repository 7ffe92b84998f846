//! Notes: small values that callers keep in the ledger.

use serde::{Serialize, de::DeserializeOwned};

use super::{ledger::NOTE, state::Store};
use crate::base::error::Result;

impl Store {
    /// What [`set_note`](Self::set_note) kept, if it is still there.
    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.ledger.rows.get(&[NOTE, name.as_bytes()].concat())?.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// Keeps a small value whose loss costs only repeated work. A restore or a new index forgets it.
    pub fn set_note(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(value).expect("a note has only text for keys");
        self.ledger.write([NOTE, name.as_bytes()].concat(), json, self.last_seq()).map(drop)
    }

    /// Writes the notes to disk now, and not within half a second.
    pub fn flush_notes(&self) -> Result<()> {
        self.ledger.rows.flush()
    }
}
