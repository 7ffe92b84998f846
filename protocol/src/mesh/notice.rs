//! What one member tells all the others.

use serde::{Deserialize, Serialize};

use super::{Identity, NodeId, Place, encode};
use crate::Time;

/// With its envelope, a notice of this size fits in a gossip message.
pub const MAX_NOTICE_BYTES: usize = 60 << 10;
/// Keeps a signature on a notice from being one on anything else.
const CONTEXT: &[u8] = b"compeer notice 1\n";

/// One sender's unbroken run of notices. A later run has a greater epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Thread {
    /// Whose.
    pub sender: NodeId,
    /// Which.
    pub epoch: u64,
}

/// Orders all of one sender's notices, by its own word.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// Of its thread.
    pub epoch: u64,
    /// Of its place there.
    pub id: u64,
}

/// A signed message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    /// Whom it is from.
    pub thread: Thread,
    /// Where it stands there.
    pub place: Place,
    /// By the sender's clock.
    pub issued: Time,
    /// What it says. It is kept and passed on also where it is not understood.
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
    #[serde(with = "serde_bytes")]
    signature: [u8; 64],
}

impl Notice {
    /// Signs a body.
    pub fn new(sender: &Identity, epoch: u64, place: Place, issued: Time, body: Vec<u8>) -> Self {
        let unsigned = Self { thread: Thread { sender: sender.id(), epoch }, place, issued, body, signature: [0; 64] };
        Self { signature: sender.sign(&unsigned.signed_bytes()), ..unsigned }
    }

    /// Where it stands among all of its sender's.
    pub fn position(&self) -> Position {
        Position { epoch: self.thread.epoch, id: self.place.id }
    }

    /// Whether it is within the limit, and is from whom it says.
    pub fn is_genuine(&self) -> bool {
        self.body.len() <= MAX_NOTICE_BYTES && self.thread.sender.signed(&self.signed_bytes(), &self.signature)
    }

    fn signed_bytes(&self) -> Vec<u8> {
        [CONTEXT, &encode(&(self.thread, self.place, self.issued, &self.body))].concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::mesh::{Outbox, decode};

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn no_changed_bit_goes_unnoticed(at: prop::sample::Index, bit in 0..8) {
            let place = Outbox::default().next_set(&[true])[0];
            let notice = Notice::new(&Identity::from_seed([1; 32]), 7, place, Time(9), b"text".to_vec());
            let mut bytes = encode(&notice);
            *at.get_mut(&mut bytes) ^= 1u8 << bit;
            prop_assert!(notice.is_genuine() && !decode(&bytes).is_ok_and(|changed: Notice| changed.is_genuine()));
        }
    }
}
