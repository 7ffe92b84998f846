//! How the rows of one kind are kept, which depends on how they are read.
//!
//! A file does not say how its blocks are packed, or what its filters hold. So a map whose layouts have changed needs a new version.

use std::sync::Arc;

use super::{
    columns::TextFinder,
    filter::{COARSE_FILTER_BITS, FINE_FILTER_BITS},
    packing::Packing,
};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    /// A lookup reads through one block, so small blocks are quicker. Large ones compress better.
    pub(crate) block_bytes: usize,
    pub(crate) packing: Packing,
    /// Whether each file has a filter, which answers most lookups of keys that the file lacks.
    pub(crate) is_filtered: bool,
    /// Rows whose keys have this many first bytes in common form a list. The filter then also knows which lists a file
    /// has rows of, so that a scan of one list passes over the other files.
    pub(crate) list_name_bytes: Option<usize>,
    /// Whether nearly every lookup is for a row that exists. A filter in the oldest run would then spare no work.
    pub(crate) is_mostly_found: bool,
}

impl Layout {
    /// For rows that are looked up all the time, and seldom scanned.
    pub(crate) const LOOKED_UP: Self = Self {
        block_bytes: 448,
        packing: Packing::Plain,
        is_filtered: true,
        list_name_bytes: None,
        is_mostly_found: false,
    };
    /// For rows that are both looked up and scanned.
    pub(crate) const MIXED: Self = Self { block_bytes: 1024, ..Self::LOOKED_UP };
    /// For small rows that are both looked up and scanned, and that are much like their neighbours.
    pub(crate) const MIXED_AND_ALIKE: Self = Self { packing: Packing::Compressed, ..Self::MIXED };
    /// For small rows that are mostly scanned, and that are much like their neighbours.
    pub(crate) const SCANNED: Self =
        Self { block_bytes: 4096, packing: Packing::Compressed, is_filtered: false, ..Self::LOOKED_UP };
    /// For such rows that are also looked up, but seldom found once they are old.
    pub(crate) const RECENT: Self = Self { is_filtered: true, ..Self::SCANNED };
    /// For rows that other rows name, and that are looked up mostly while they are new.
    pub(crate) const NUMBERED: Self = Self { is_mostly_found: true, ..Self::RECENT };

    /// For rows that have an overview. An import that keeps its numbers looks up many absent rows, so every run but the
    /// oldest has a filter.
    pub(crate) fn overviews(find_text: TextFinder) -> Self {
        Self { block_bytes: 65_536, packing: Packing::InColumns(find_text), ..Self::NUMBERED }
    }

    /// The name of the list that a row is on.
    pub(super) fn list_of(self, key: &[u8]) -> Option<&[u8]> {
        key.get(..self.list_name_bytes?)
    }
}

/// The layout of each kind of row in one map.
#[derive(Clone)]
pub(crate) struct Layouts {
    by_kind: Arc<[Layout; 256]>,
    /// A run's file is ended at this size. That bounds the work of erasing a row, and the memory that a merge needs.
    pub(super) file_bytes: usize,
    pub(super) filter_bits_per_key: usize,
}

impl Layouts {
    /// The kinds that are not listed are [`Layout::MIXED`].
    pub(crate) fn new(listed: impl IntoIterator<Item = (u8, Layout)>) -> Self {
        let mut layouts = [Layout::MIXED; 256];
        for (kind, layout) in listed {
            layouts[usize::from(kind)] = layout;
        }
        Self { by_kind: Arc::new(layouts), file_bytes: 32 << 20, filter_bits_per_key: FINE_FILTER_BITS }
    }

    /// The layouts with which the oldest run is written. Once merges have caught up it has at least half of all rows,
    /// and yet a lookup asks its filter no more often than any other. So smaller filters save the most room there.
    pub(super) fn for_oldest_run(&self) -> Self {
        let unfiltered = |layout| Layout { is_filtered: false, list_name_bytes: None, ..layout };
        let by_kind = self.by_kind.map(|layout| if layout.is_mostly_found { unfiltered(layout) } else { layout });
        Self { by_kind: Arc::new(by_kind), file_bytes: self.file_bytes, filter_bits_per_key: COARSE_FILTER_BITS }
    }

    pub(super) fn of(&self, kind: u8) -> Layout {
        self.by_kind[usize::from(kind)]
    }
}

pub(super) fn kind_of(key: &[u8]) -> u8 {
    key.first().copied().unwrap_or_default()
}
