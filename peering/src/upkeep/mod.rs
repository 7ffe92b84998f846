//! Work on the whole archive that runs beside the node: scrubbing, repair, retention and pruning.

mod burst;
pub(crate) mod indexer;
pub(crate) mod pruning;
pub(crate) mod repair;
pub(crate) mod retention;
pub(crate) mod retention_rule;
pub(crate) mod schedule;
pub(crate) mod scrub;
pub(crate) mod sieve;
pub(crate) mod site;
