//! The questions, answers and requests that a puller and a responder send each other.

use serde::{Deserialize, Serialize};

use super::{bitmap::Bitmap, salt::Salt};
use crate::{
    key::ShortKey,
    pyramid::{Cell, Item, Tally},
};

/// A short form of a tally: its count, and a salted hash of its sum.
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

/// A puller's question about one cell.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ask {
    pub(super) cell: Cell,
    pub(super) question: Question,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Question {
    /// Asks for the cell's summary.
    Summary,
    /// Asks for the summary of each of the cell's children that is not empty.
    Children,
    /// Asks for the one article by which the cell exceeds this tally, if a single article is the whole difference.
    Probe(Tally),
    /// Asks for the cell's items that are not in the bitmap. With `send_yours`, it also asks for a bitmap of all the
    /// responder's items in the cell.
    Sift { bitmap: Bitmap, send_yours: bool },
    /// Asks for all the cell's items.
    List,
}

/// The answer to one [`Ask`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer(pub(super) Reply);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Reply {
    /// The cell's summary. This is also the reply to a probe that found nothing, and to a list or sift that would take
    /// the responder through too many items for one message.
    Summary(Summary),
    /// The summary of each child that is not empty, with the child's index.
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
    /// Returns the articles that this reply offers. Both sides number an exchange's offers from 0, in the order in
    /// which they are sent.
    pub(super) fn offers(&self) -> &[Item] {
        match self {
            Self::Probed(item) => std::slice::from_ref(item),
            Self::Sifted { offers, .. } | Self::Listed(offers) => offers,
            Self::Summary(_) | Self::Children(_) => &[],
        }
    }
}

/// How a puller names an article that it wants to be sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Want {
    /// Names the article by its short key.
    Key(ShortKey),
    /// Names an article that the responder has offered, by how many offers it has made since. This is shorter than a
    /// key.
    Offer(u32),
}
