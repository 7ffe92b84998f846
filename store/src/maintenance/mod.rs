//! Work on a store as a whole: opening, verifying, purging, pruning, backing up and rebuilding it.

pub(crate) mod damage;
pub(crate) mod opening;
pub(crate) mod pruning;
pub(crate) mod purge;
pub(crate) mod reindex;
pub(crate) mod upkeep;
