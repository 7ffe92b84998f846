//! Positions in the archive and in the log.

use std::{fmt, hash::Hash};

use serde::{Deserialize, Serialize};

/// A record's place in the order of arrival. The first is 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seq(pub u64);

impl Seq {
    /// The one after this.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A place in the order in which articles came into view. It outlasts a rebuilding of the index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub(crate) seq: Seq,
    /// 0 for that record's own arrival.
    pub(crate) step: u32,
}

impl Mark {
    pub(crate) const END: Self = Self { seq: Seq(u64::MAX), step: u32::MAX };
}

impl From<Seq> for Mark {
    fn from(seq: Seq) -> Self {
        Self { seq, step: 0 }
    }
}
