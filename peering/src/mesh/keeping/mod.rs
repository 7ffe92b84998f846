//! Keeps the archive in the agreed number of copies, among members of whom none need have room for it all.
//!
//! `knowledge` is what this node knows of who holds what, and needs no network. The other files ask and answer the
//! members, fetch this node's share, and shed the rest.

pub(crate) mod answering;
pub(crate) mod asking;
pub(crate) mod auditing;
pub(crate) mod call_plan;
pub(crate) mod calling;
pub(crate) mod cataloguing;
pub(crate) mod comparing;
pub(crate) mod coverage;
pub(crate) mod fill_plan;
pub(crate) mod filling;
pub(crate) mod keeper;
pub(crate) mod knowledge;
pub(crate) mod leaving_articles;
pub(crate) mod proving;
pub(crate) mod rebounds;
pub(crate) mod room;
pub(crate) mod shedding;
pub(crate) mod standings;
pub(crate) mod steering;
