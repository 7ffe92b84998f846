//! Writes articles in formats that other programs read. `docs/exporting.md` specifies them.

pub(crate) mod batch;
pub(crate) mod bff;
pub(crate) mod format;
pub(crate) mod lff;
pub(crate) mod maildir;
pub(crate) mod names;
pub(crate) mod parquet;
pub(crate) mod presence;
pub(crate) mod row;
pub(crate) mod run;
pub(crate) mod table;

pub use batch::write_mbox;
pub use format::Format;
pub use lff::{Sought, find};
pub use run::{Export, Exported};
pub use table::TableFormat;

#[cfg(test)]
mod tests;
