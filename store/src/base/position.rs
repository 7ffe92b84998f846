//! Positions in the archive and in the log.

use std::{fmt, hash::Hash};

use serde::{Deserialize, Serialize};

/// A record's sequence number, which is its place in the order of arrival. The first is 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seq(pub u64);

impl Seq {
    /// The next sequence number.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A position in the log, which is the order in which articles came, changed and went.
/// A mark stays valid when the index is rebuilt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    /// The last record at or before this position.
    pub(crate) seq: Seq,
    /// Counts the changes to articles since that record. It is 0 for the record's own arrival.
    pub(crate) step: u32,
}

impl Mark {
    pub(crate) const END: Self = Self { seq: Seq(u64::MAX), step: u32::MAX };

    /// The last record at or before this position.
    pub fn record(self) -> Seq {
        self.seq
    }
}

impl From<Seq> for Mark {
    fn from(seq: Seq) -> Self {
        Self { seq, step: 0 }
    }
}
