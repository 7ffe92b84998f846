//! How many new group names each source of articles may bring, so that none can use them all up.

use std::hash::Hash;

use compeer_protocol::{Route, Source};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// The names that all sources may bring together: twenty times what Usenet has.
const POOL: u32 = 1_000_000;
/// An article that brings more new names than this is taken for part of a flood.
pub(crate) const MAX_ORDINARY_NAMES: usize = 12;

/// How many new names one article brought. Each breadth has a share of its own, so that a flood of wide cross-posts
/// leaves the same peer free to bring an ordinary article in a new group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Breadth {
    One,
    Several,
    Wide,
}

/// The share to which a name is charged: that of one source, for one breadth.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Share {
    source: [u8; 8],
    breadth: Breadth,
}

/// The names that are charged to each share.
#[derive(Debug, Clone, Default)]
pub(crate) struct NameShares(HashMap<Share, u32>);

impl Breadth {
    /// A share is full once the names that are still free are only this many times its own size.
    fn leaves_free(self) -> u32 {
        match self {
            Self::One => 2,
            Self::Several => 4,
            Self::Wide => 99,
        }
    }
}

impl Share {
    /// The share that is charged when an article from `source` brings that many new names.
    pub(crate) fn of(source: &Source, names: usize) -> Self {
        let breadth = match names {
            0..=1 => Breadth::One,
            2..=MAX_ORDINARY_NAMES => Breadth::Several,
            _ => Breadth::Wide,
        };
        // An import is named after each of its files, and may have one for each article.
        let name = if source.route() == Route::Import { "import".into() } else { source.to_string() };
        Self { source: blake3::hash(name.as_bytes()).as_bytes().as_chunks().0[0], breadth }
    }
}

impl NameShares {
    pub(crate) fn has_room(&self, share: Share, names: usize) -> bool {
        // An older archive may hold a flood that exceeds any share. It counts only up to the most that a share can be.
        let charged = self.0.iter().map(|(share, &names)| names.min(POOL / (share.breadth.leaves_free() + 1)));
        let free = POOL.saturating_sub(charged.sum());
        let own = self.0.get(&share).copied().unwrap_or_default();
        own as usize + names <= (free / share.breadth.leaves_free()) as usize
    }

    pub(crate) fn charge(&mut self, share: Share, names: usize) {
        *self.0.entry(share).or_default() += names as u32;
    }

    pub(super) fn refund(&mut self, share: Share) {
        if let Some(names) = self.0.get_mut(&share) {
            *names = names.saturating_sub(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(peer: usize, names: usize) -> Share {
        Share::of(&Source::new(Route::Feed, &format!("peer{peer}.example")), names)
    }

    /// Brings names until the share is full, and gives how many that were.
    fn fill(shares: &mut NameShares, peer: usize, at_once: usize) -> usize {
        let mut brought = 0;
        while shares.has_room(share(peer, at_once), at_once) {
            shares.charge(share(peer, at_once), at_once);
            brought += at_once;
        }
        brought
    }

    #[test]
    fn each_breadth_has_its_stated_share() {
        let brought = [1, 10, 500].map(|at_once| fill(&mut NameShares::default(), 0, at_once));
        assert_eq!(brought, [333_333, 200_000, 10_000]);
    }

    #[test]
    fn sources_that_take_all_they_can_leave_room_for_another() {
        let mut shares = NameShares::default();
        for peer in 0..5 {
            for at_once in [500, 12, 1] {
                fill(&mut shares, peer, at_once);
            }
        }
        assert!(fill(&mut shares, 5, 1) > 10_000);
    }

    #[test]
    fn a_flood_from_before_there_were_shares_blocks_only_its_like() {
        let mut shares = NameShares::default();
        shares.charge(share(0, 500), 1_000_000);
        assert!(!shares.has_room(share(0, 500), 500));
        assert!(shares.has_room(share(0, 1), 1) && shares.has_room(share(1, 500), 500));
    }
}
