//! What every format's reader cuts its input into.

/// A stretch of a file that should be one article.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub(super) offset: u64,
    pub(super) bytes: Vec<u8>,
    /// What the format's reader already knows to be wrong with the piece.
    pub(super) fault: Option<String>,
}

pub(super) fn too_large(max_bytes: usize) -> String {
    format!("it is over the limit of {max_bytes} bytes, which max_article or max_data_article in compeer.toml sets")
}
