//! The results of checking an archive's files for damage.

use std::{collections::BTreeSet, ops::Range};

use serde::{Deserialize, Serialize};

use crate::base::position::Seq;

/// What a check for damage has found. Files are named by their paths within `archive/`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// How many records are sound.
    pub checked: u64,
    /// Files that were damaged, and have been written anew from what was sound.
    pub mended: Vec<String>,
    /// Parts of the journal that have lost the same entries in both copies.
    pub unmended: Vec<String>,
}

/// The sequence numbers that one pack is for, and those of them that can be read.
pub(crate) struct CheckedPack {
    pub(crate) all: Range<Seq>,
    pub(crate) sound: BTreeSet<Seq>,
}
