use serde::{Deserialize, Serialize};

use super::bitmap::Bitmap;
use crate::{
    ShortKey,
    pyramid::{Cell, Item, Tally},
};

/// Fresh for each exchange, so that a chance collision of hashes does not happen twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Salt(pub [u8; 8]);

/// A tally in short.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) count: u64,
    hash: [u8; 6],
}

impl Summary {
    pub(super) fn of(tally: Tally, salt: Salt) -> Self {
        let digest = blake3::Hasher::new().update(&salt.0).update(&tally.sum.to_be_bytes()).finalize();
        Self { count: tally.count, hash: std::array::from_fn(|index| digest.as_bytes()[index]) }
    }

    pub(super) fn describes(self, tally: Tally, salt: Salt) -> bool {
        self.count == tally.count && self == Self::of(tally, salt)
    }
}

/// A question about one cell.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ask {
    pub(super) cell: Cell,
    pub(super) question: Question,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Question {
    /// What is its summary?
    Summary,
    /// What are its children's?
    Children,
    /// Is it this tally and one more article?
    Probe(Tally),
    /// What does it hold that is not in this bitmap?
    Sift { bitmap: Bitmap, send_yours: bool },
    /// What does it hold?
    List,
}

/// The answer to one [`Ask`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer(pub(super) Reply);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Reply {
    /// Also the reply to a probe that missed, and where a cell is too large to go through just now.
    Summary(Summary),
    Children(Vec<(u16, Summary)>),
    Probed(Item),
    Sifted {
        offers: Vec<Item>,
        summary: Summary,
        bitmap: Option<Bitmap>,
    },
    Listed(Vec<Item>),
}

impl Reply {
    /// Both sides number these, from 0, in the order that they are sent.
    pub(super) fn offers(&self) -> &[Item] {
        match self {
            Self::Probed(item) => std::slice::from_ref(item),
            Self::Sifted { offers, .. } | Self::Listed(offers) => offers,
            Self::Summary(_) | Self::Children(_) => &[],
        }
    }
}

/// Names an article to be sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Want {
    /// By key.
    Key(ShortKey),
    /// More briefly, by how many offers were made after it.
    Offer(u32),
}
