//! What every format's reader cuts its input into.

use compeer_protocol::Time;

/// A stretch of a file that should be one article.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Piece {
    pub(super) offset: u64,
    pub(super) bytes: Vec<u8>,
    /// What the format's reader already knows to be wrong with the piece.
    pub(super) fault: Option<String>,
    /// The time in the line that precedes the piece in an mbox.
    pub(super) envelope_time: Option<Time>,
}

impl Piece {
    pub(super) fn faulty(offset: u64, fault: String) -> Self {
        Self { offset, fault: Some(fault), ..Self::default() }
    }

    /// Drops the blank line that a mailbox has before each separator.
    pub(super) fn drop_blank_line(&mut self) {
        if self.bytes.ends_with(b"\n\r\n") {
            self.bytes.truncate(self.bytes.len() - 2);
        } else if self.bytes.ends_with(b"\n\n") {
            self.bytes.pop();
        }
    }
}

pub(super) fn too_large(max_bytes: usize) -> String {
    format!("it is over the limit of {max_bytes} bytes, which max_article or max_data_article in compeer.toml sets")
}
