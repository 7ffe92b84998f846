//! Limits the memory that unread replies take, over all protocols and connections together.
//!
//! A connection holds one piece by itself. The rest of a reply lies in a [`Pool`], which may discard it. A long reply
//! is then made again when its client reads on. Any other reply is lost, and its connection ends.

use std::{io, sync::Arc};

use tokio::{sync::Semaphore, task::block_in_place};

use super::pool::{Kept, Pool};

/// Replies are sent in pieces of this size, and a connection may hold one piece outside the pools.
pub(crate) const PIECE_BYTES: usize = 32 << 10;
/// The size of the pool for replies that can be made again.
const REPEATABLE_BYTES: usize = 48 << 20;
/// The size of the pool for replies that are lost when they are discarded.
const UNREPEATABLE_BYTES: usize = 16 << 20;
/// Only this much is kept of a reply that is made again, so that several large replies do not keep displacing each other.
const WINDOW_BYTES: usize = 2 << 20;
/// While hardly any client lags, a session makes this much output before it sends.
const PART_BYTES: usize = 256 << 10;
/// A larger article is never put in a part, so that it can be made again if it is discarded.
pub(crate) const MAX_ARTICLE_BYTES_IN_PART: usize = 128 << 10;
const LONG_REPLIES_AT_ONCE: usize = 4;

pub(crate) struct Replies {
    repeatable: Arc<Pool>,
    unrepeatable: Arc<Pool>,
    making_permits: Semaphore,
}

/// A reply that is sent piece by piece, and can be made again.
pub(crate) struct LongReply {
    pool: Arc<Pool>,
    kept: Kept,
    /// The offset in the reply of the first byte that is kept.
    kept_from: usize,
    sent_bytes: usize,
    total_bytes: usize,
    hash: blake3::Hash,
}

/// The result of asking a [`LongReply`] for its next piece.
pub(crate) enum Piece {
    Bytes(Vec<u8>),
    /// The pool no longer has the piece. Make the reply again, and [`restore`](LongReply::restore) it.
    Discarded,
    End,
}

impl Replies {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            repeatable: Pool::new(REPEATABLE_BYTES),
            unrepeatable: Pool::new(UNREPEATABLE_BYTES),
            making_permits: Semaphore::new(LONG_REPLIES_AT_ONCE),
        })
    }

    /// How much output a session should make before it sends. The more clients lag, the smaller the parts get. In
    /// the end they need no room in a pool, and so cannot be lost.
    pub(crate) fn part_bytes(&self) -> usize {
        match self.unrepeatable.used_bytes() {
            used if used > UNREPEATABLE_BYTES / 2 => PIECE_BYTES / 2,
            used if used > UNREPEATABLE_BYTES / 16 => PART_BYTES / 2,
            _ => PART_BYTES,
        }
    }

    /// Runs `make` when few other long replies are being made. `make` must never wait for a client.
    pub(super) async fn in_turn<T>(&self, make: impl FnOnce() -> T) -> T {
        let _turn = self.making_permits.acquire().await;
        block_in_place(make)
    }

    pub(crate) fn keep_repeatable(&self, bytes: Vec<u8>) -> LongReply {
        LongReply {
            pool: self.repeatable.clone(),
            kept_from: 0,
            sent_bytes: 0,
            total_bytes: bytes.len(),
            hash: blake3::hash(&bytes),
            kept: self.repeatable.keep(bytes),
        }
    }

    pub(super) fn keep_unrepeatable(&self, bytes: Vec<u8>) -> Kept {
        self.unrepeatable.keep(bytes)
    }
}

impl LongReply {
    pub(crate) fn next_piece(&mut self) -> Piece {
        if self.sent_bytes == self.total_bytes {
            return Piece::End;
        }
        let start = self.sent_bytes - self.kept_from;
        let Some(bytes) = self.kept.read(start..start + PIECE_BYTES) else { return Piece::Discarded };
        self.sent_bytes += bytes.len();
        Piece::Bytes(bytes)
    }

    /// Goes on with a reply that has been made again. It fails if the reply has changed, since the client already has
    /// the start of the old one.
    pub(crate) fn restore(&mut self, whole: &[u8]) -> io::Result<()> {
        if blake3::hash(whole) != self.hash {
            return Err(lost_reply());
        }
        let end = self.total_bytes.min(self.sent_bytes + WINDOW_BYTES);
        self.kept = self.pool.keep(whole[self.sent_bytes..end].to_vec());
        self.kept_from = self.sent_bytes;
        Ok(())
    }
}

/// The error for a reply that was cut short. It ends the connection, since the client would take any further output
/// for the rest of the reply.
pub(crate) fn lost_reply() -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionAborted, "the rest of a reply could be neither kept nor made again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discarded_reply_goes_on_only_if_it_is_made_the_same() {
        let replies = Replies::new();
        let mut reply = replies.keep_repeatable(b"first".into());
        let _other = replies.keep_repeatable(vec![0; REPEATABLE_BYTES]);
        assert!(matches!(reply.next_piece(), Piece::Discarded));
        assert!(reply.restore(b"other").is_err());
        reply.restore(b"first").unwrap();
        assert!(matches!(reply.next_piece(), Piece::Bytes(bytes) if bytes == b"first"));
        assert!(matches!(reply.next_piece(), Piece::End));
    }
}
