//! The archive formats of other programs, which Compeer imports and exports.

pub(crate) mod expansion;
pub mod export;
pub mod import;
pub(crate) mod signatures;
