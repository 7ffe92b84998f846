//! Writes articles in formats that other programs read. `docs/exporting.md` specifies them.

pub(crate) mod batch;
pub(crate) mod bff;
pub(crate) mod format;
pub(crate) mod lff;
pub(crate) mod maildir;
pub(crate) mod names;
pub(crate) mod presence;
pub(crate) mod run;

pub use batch::write_mbox;
pub use format::Format;
pub use lff::{Sought, find};
pub use run::{Export, Exported};

#[cfg(test)]
mod tests;
