//! What this node knows of who holds which shards, and what follows from that. It opens no stream.

pub(crate) mod atlas;
pub(crate) mod catalogue;
pub(crate) mod census;
pub(crate) mod dealer;
pub(crate) mod gaps;
pub(crate) mod holders;
pub(crate) mod own_inventory;
pub(crate) mod shared;
pub(crate) mod status;
