//! Notices are the signed statements that members make to all the others. This folder makes them, keeps them and puts
//! them into force. It opens no stream. To add a kind of notice, start at `kinds.rs`.

pub(crate) mod admissions;
pub(crate) mod effects;
pub(crate) mod kinds;
pub(crate) mod motions;
pub(crate) mod retention;
pub(crate) mod shared;
pub(crate) mod stewardship;
pub(crate) mod table;
pub(crate) mod writer;
