//! Looks at each message as it is sent, in order to classify it and, if the sender is a lying node, to change it.

use std::sync::{Arc, OnceLock};

use compeer_protocol::{
    keeping::{Nonce, Proof, Question},
    mesh::{Batch, Hello, MAX_ARTICLE_BYTES, NodeId, Purpose, Response, decode, encode},
};
use parking_lot::Mutex;
use serde::Serialize;

use super::traffic::TrafficKind;
use crate::scenario::Lie;

/// The filter through which one end of a stream sends its messages.
pub(super) enum Tap {
    Nntp,
    Mesh(MeshTap),
}

pub(super) struct MeshTap {
    /// The kind of traffic that follows the handshake. The opener's first message sets it for both ends.
    purpose: Arc<OnceLock<TrafficKind>>,
    /// Whether this end has sent its first message, which is its half of the handshake.
    has_greeted: bool,
    is_opener: bool,
    /// How the responder lies, if it does.
    lie: Option<Lie>,
    /// Whether a responder that stalls has begun to do so.
    is_silent: bool,
    /// The nonce and the number of keys of a question for proofs that has not been answered yet.
    proofs_asked: Arc<Mutex<Option<(Nonce, usize)>>>,
}

impl Tap {
    /// Makes the taps of a mesh stream: one for the opener, and one for a responder that may lie.
    pub(super) fn of_mesh(lie: Option<Lie>) -> [Self; 2] {
        let purpose = Arc::new(OnceLock::new());
        let proofs_asked = Arc::new(Mutex::new(None));
        [true, false].map(|is_opener| {
            Self::Mesh(MeshTap {
                purpose: purpose.clone(),
                has_greeted: false,
                is_opener,
                lie,
                is_silent: false,
                proofs_asked: proofs_asked.clone(),
            })
        })
    }

    /// Returns the bytes that are really sent for a message, with their kind. Returns `None` if nothing is sent.
    pub(super) fn pass(&mut self, message: Vec<u8>) -> Option<(TrafficKind, Vec<u8>)> {
        match self {
            Self::Nntp if message.starts_with(b"TAKETHIS") => Some((TrafficKind::Articles, message)),
            Self::Nntp => Some((TrafficKind::Reconcile, message)),
            Self::Mesh(tap) => tap.pass(message),
        }
    }
}

impl MeshTap {
    fn pass(&mut self, message: Vec<u8>) -> Option<(TrafficKind, Vec<u8>)> {
        let body = message.get(size_of::<u32>()..)?;
        let purpose = *self.purpose.get_or_init(|| purpose_of(body));
        if !self.has_greeted {
            self.has_greeted = true;
            return Some((TrafficKind::Handshakes, message));
        }
        if purpose == TrafficKind::Notices && self.lie == Some(Lie::Boasts) {
            return Some((purpose, self.with_made_up_proofs(message)));
        }
        // Otherwise only the responses in a pull can carry articles, or be lies.
        if self.is_opener || purpose != TrafficKind::Reconcile {
            return Some((purpose, message));
        }
        if self.is_silent {
            return None;
        }
        match (decode(body).ok()?, self.lie) {
            (Response::Batch(_), Some(Lie::Withholds | Lie::Boasts)) => None,
            (Response::Batch(_), Some(Lie::Stalls)) => {
                self.is_silent = true;
                None
            }
            (Response::Batch(batch), Some(Lie::Forges)) => Some((TrafficKind::Articles, frame(&forged(&batch)?))),
            (Response::Batch(_), _) => Some((TrafficKind::Articles, message)),
            (Response::Answers(_), Some(Lie::Babbles)) => Some((purpose, garbled(message))),
            _ => Some((purpose, message)),
        }
    }

    /// Notes a question for proofs at the opener's end, and replaces the answer to it at the other.
    fn with_made_up_proofs(&self, message: Vec<u8>) -> Vec<u8> {
        let mut asked = self.proofs_asked.lock();
        if self.is_opener {
            if let Ok(Question::Prove(nonce, keys)) = decode(&message[size_of::<u32>()..]) {
                *asked = Some((nonce, keys.len()));
            }
            return message;
        }
        match asked.take() {
            Some((nonce, count)) => frame(&vec![Some(Proof::of(b"", nonce, NodeId::from([0; 32]))); count]),
            None => message,
        }
    }
}

/// Returns the kind of traffic that a mesh stream will carry, given its opener's first message.
fn purpose_of(hello: &[u8]) -> TrafficKind {
    match decode(hello) {
        Ok(Hello::Member(_, Purpose::Pull(_))) => TrafficKind::Reconcile,
        Ok(Hello::Member(_, Purpose::Notices(_) | Purpose::Coverage(_) | Purpose::Keys(..))) => TrafficKind::Notices,
        _ => TrafficKind::News,
    }
}

fn frame(response: &impl Serialize) -> Vec<u8> {
    let body = encode(response);
    [&(body.len() as u32).to_be_bytes()[..], &body].concat()
}

/// Returns the batch with another Message-ID on each article, so that none is the article that was asked for.
fn forged(batch: &Batch) -> Option<Response> {
    let mut parcels = batch.unpack(MAX_ARTICLE_BYTES).ok()?;
    for parcel in &mut parcels {
        parcel.article.splice(..0, format!("Message-ID: <{}@forger.example>\r\n", parcel.want).into_bytes());
    }
    Batch::pack(&parcels).ok().map(Response::Batch)
}

/// Returns a frame with one bit of its message changed. The length at the front stays right.
fn garbled(mut message: Vec<u8>) -> Vec<u8> {
    let hash = blake3::hash(&message);
    let body = &mut message[size_of::<u32>()..];
    let [high, low, bit, ..] = *hash.as_bytes();
    body[usize::from(u16::from_be_bytes([high, low])) % body.len()] ^= 1 << (bit % 8);
    message
}
