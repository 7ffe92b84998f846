//! Tells a decompression bomb from an honest archive.

/// Text compresses to a tenth at best, and a tar of tiny files to a hundredth.
pub(super) const MAX_EXPANSION: u64 = 500;
/// Any input may expand to this size, however small it is.
const FREE_EXPANSION_BYTES: u64 = 256 << 20;

pub(crate) fn is_plausible_expansion(packed_bytes: u64, expanded_bytes: u64) -> bool {
    expanded_bytes.saturating_sub(FREE_EXPANSION_BYTES) / MAX_EXPANSION <= packed_bytes
}
