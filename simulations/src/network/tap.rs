//! Looks at each message as it is sent: to count it and, at a lying node, to change it.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use compeer_protocol::mesh::{Batch, Hello, MAX_ARTICLE_BYTES, Purpose, Response, decode, encode};

use crate::scenario::Lie;

/// What bytes are spent on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cargo {
    Articles,
    /// Finding out what is missing, by pyramid or by offers.
    Reconcile,
    /// Naming new articles to a link.
    News,
    /// Gossip and trades.
    Notices,
    Handshakes,
}

#[derive(Default)]
pub(crate) struct Traffic {
    /// By [`Cargo`].
    pub(crate) bytes: [u64; 5],
    pub(crate) relayed: u64,
    /// Kept only while it is set.
    pub(crate) by_pair: Option<BTreeMap<[usize; 2], u64>>,
}

impl Traffic {
    pub(super) fn add(&mut self, pair: [usize; 2], cargo: Cargo, bytes: usize) {
        self.bytes[cargo as usize] += bytes as u64;
        if let Some(by_pair) = &mut self.by_pair {
            *by_pair.entry(pair).or_default() += bytes as u64;
        }
    }
}

pub(super) enum Tap {
    Nntp,
    Mesh {
        /// What follows the handshake, as the opener's first message has it.
        purpose: Arc<OnceLock<Cargo>>,
        has_greeted: bool,
        is_opener: bool,
        lie: Option<Lie>,
        is_silent: bool,
    },
}

impl Tap {
    /// For the opener, and for a responder who may lie.
    pub(super) fn of_mesh(lie: Option<Lie>) -> [Self; 2] {
        let purpose = Arc::new(OnceLock::new());
        [true, false].map(|is_opener| Self::Mesh {
            purpose: purpose.clone(),
            has_greeted: false,
            is_opener,
            lie,
            is_silent: false,
        })
    }

    /// Gives what is sent in the message's place.
    pub(super) fn pass(&mut self, message: Vec<u8>) -> Option<(Cargo, Vec<u8>)> {
        let Self::Mesh { purpose, has_greeted, is_opener, lie, is_silent } = self else {
            return Some((if message.starts_with(b"TAKETHIS") { Cargo::Articles } else { Cargo::Reconcile }, message));
        };
        let body = message.get(size_of::<u32>()..)?;
        let purpose = *purpose.get_or_init(|| match decode(body) {
            Ok(Hello::Member(_, Purpose::Pull(_))) => Cargo::Reconcile,
            Ok(Hello::Member(_, Purpose::Notices(_))) => Cargo::Notices,
            _ => Cargo::News,
        });
        if !std::mem::replace(has_greeted, true) {
            return Some((Cargo::Handshakes, message));
        } else if *is_opener || purpose != Cargo::Reconcile {
            return Some((purpose, message));
        }
        match (decode(body).ok().filter(|_| !*is_silent)?, *lie) {
            (Response::Batch(_), Some(Lie::Withholds)) => None,
            (Response::Batch(_), Some(Lie::Stalls)) => {
                *is_silent = true;
                None
            }
            (Response::Batch(batch), Some(Lie::Forges)) => Some((Cargo::Articles, frame(&forged(&batch)?))),
            (Response::Batch(_), _) => Some((Cargo::Articles, message)),
            (Response::Answers(_), Some(Lie::Babbles)) => Some((purpose, garbled(message))),
            _ => Some((purpose, message)),
        }
    }
}

fn frame(response: &Response) -> Vec<u8> {
    let body = encode(response);
    [&(body.len() as u32).to_be_bytes()[..], &body].concat()
}

/// Other articles than were asked for.
fn forged(batch: &Batch) -> Option<Response> {
    let mut parcels = batch.unpack(MAX_ARTICLE_BYTES).ok()?;
    for parcel in &mut parcels {
        parcel.article.splice(..0, format!("Message-ID: <{}@forger.example>\r\n", parcel.want).into_bytes());
    }
    Batch::pack(&parcels).ok().map(Response::Batch)
}

/// With one bit changed, after the length.
fn garbled(mut message: Vec<u8>) -> Vec<u8> {
    let (hash, body) = (blake3::hash(&message), &mut message[size_of::<u32>()..]);
    let [high, low, bit, ..] = *hash.as_bytes();
    body[usize::from(u16::from_be_bytes([high, low])) % body.len()] ^= 1 << (bit % 8);
    message
}
