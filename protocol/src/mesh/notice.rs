//! Notices: signed messages from one member of a federation to all the others.

use serde::{Deserialize, Serialize};

use super::{
    encoding::encode,
    identity::{Identity, NodeId},
    ordering::Place,
};
use crate::day::Time;

/// The largest body that a notice may have. With its other fields, such a notice still fits in a gossip message.
pub const MAX_NOTICE_BYTES: usize = 60 << 10;
/// The prefix of the bytes that are signed, so that a notice's signature is not valid for anything but a notice.
const CONTEXT: &[u8] = b"compeer notice 1\n";

/// One sender's unbroken run of notices. A node begins a new thread each time that it starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Thread {
    /// The node that sends the thread's notices.
    pub sender: NodeId,
    /// Tells the sender's threads apart. A later thread has a greater epoch.
    pub epoch: u64,
}

/// The position of a notice among all the notices of its sender, in any thread. The sender chooses the numbers, so the
/// order is only what the sender claims.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The epoch of the notice's [`Thread`].
    pub epoch: u64,
    /// The notice's id within that thread.
    pub id: u64,
}

/// A signed message from one member to all the others.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    /// The sender, and the run of its notices to which this one belongs.
    pub thread: Thread,
    /// The notice's place in the order of its thread.
    pub place: Place,
    /// The time at which the notice was issued, by the sender's clock.
    pub issued: Time,
    /// The encoded content. A node keeps and passes on a notice even if it cannot decode the body.
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
    #[serde(with = "serde_bytes")]
    signature: [u8; 64],
}

impl Notice {
    /// Makes a notice, and signs it with the sender's key.
    pub fn new(sender: &Identity, epoch: u64, place: Place, issued: Time, body: Vec<u8>) -> Self {
        let unsigned = Self { thread: Thread { sender: sender.id(), epoch }, place, issued, body, signature: [0; 64] };
        Self { signature: sender.sign(&unsigned.signed_bytes()), ..unsigned }
    }

    /// Returns the notice's position among all the notices of its sender.
    pub fn position(&self) -> Position {
        Position { epoch: self.thread.epoch, id: self.place.id }
    }

    /// Returns whether the body is within [`MAX_NOTICE_BYTES`], and the notice is signed by the sender that it names.
    pub fn is_genuine(&self) -> bool {
        self.body.len() <= MAX_NOTICE_BYTES && self.thread.sender.has_signed(&self.signed_bytes(), &self.signature)
    }

    fn signed_bytes(&self) -> Vec<u8> {
        [CONTEXT, &encode(&(self.thread, self.place, self.issued, &self.body))].concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::mesh::{encoding::decode, ordering::Outbox};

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
