//! Everything that can be worked out from the archive, arranged for reading.

pub(crate) mod apply;
pub(crate) mod article_row;
pub(crate) mod articles;
pub(crate) mod bar_id;
pub(crate) mod bars;
pub(crate) mod cell_rows;
pub(crate) mod departure;
pub(crate) mod digest;
pub(crate) mod group_cells;
pub(crate) mod groups;
pub(crate) mod keys;
pub(crate) mod kv;
pub(crate) mod log;
pub(crate) mod name_shares;
pub(crate) mod numbering;
pub(crate) mod pyramid;
pub(crate) mod recovery;
mod remains;
pub(crate) mod roots;
pub(crate) mod rows;
pub(crate) mod search;
mod shedding;
pub(crate) mod tables;
mod undoing;
