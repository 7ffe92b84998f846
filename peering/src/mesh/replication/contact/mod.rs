//! Opens streams to other nodes, and remembers how dealings with each have gone.

pub(crate) mod hints;
pub(crate) mod liveness;
pub(crate) mod opener;
pub(crate) mod status;
