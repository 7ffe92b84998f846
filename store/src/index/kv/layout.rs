//! How the rows of one kind are kept, which depends on how they are read.
//!
//! A file does not say how its blocks are packed, or what its filters hold. So a map whose layouts have changed needs a new version.

use std::sync::Arc;

use super::packing::{Packing, TextFinder};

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
}

impl Layout {
    /// For rows that are looked up all the time, and seldom scanned.
    pub(crate) const LOOKED_UP: Self =
        Self { block_bytes: 448, packing: Packing::Plain, is_filtered: true, list_name_bytes: None };
    /// For rows that are both looked up and scanned.
    pub(crate) const MIXED: Self = Self { block_bytes: 1024, ..Self::LOOKED_UP };
    /// For small rows that are mostly scanned, and that are much like their neighbours.
    pub(crate) const SCANNED: Self =
        Self { block_bytes: 4096, packing: Packing::Compressed, is_filtered: false, list_name_bytes: None };
    /// For rows that are looked up, but mostly while they are new, and so still in memory.
    pub(crate) const NUMBERED: Self = Self { block_bytes: 2048, is_filtered: true, ..Self::SCANNED };

    /// For rows that are mostly text.
    pub(crate) fn text(find_text: TextFinder) -> Self {
        Self { block_bytes: 32_768, packing: Packing::TextApart(find_text), ..Self::NUMBERED }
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
}

impl Layouts {
    /// The kinds that are not listed are [`Layout::MIXED`].
    pub(crate) fn new(listed: impl IntoIterator<Item = (u8, Layout)>) -> Self {
        let mut layouts = [Layout::MIXED; 256];
        for (kind, layout) in listed {
            layouts[usize::from(kind)] = layout;
        }
        Self { by_kind: Arc::new(layouts), file_bytes: 32 << 20 }
    }

    pub(super) fn of(&self, kind: u8) -> Layout {
        self.by_kind[usize::from(kind)]
    }
}

pub(super) fn kind_of(key: &[u8]) -> u8 {
    key.first().copied().unwrap_or_default()
}
