//! Work on the whole archive that runs beside the node: scrubbing, repair, retention and pruning.

pub(crate) mod pruning;
pub(crate) mod retention;
pub(crate) mod schedule;
