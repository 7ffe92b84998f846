//! Carries bytes between nodes, within the operator's rates and quotas. It knows nothing of rosters or notices.

pub(crate) mod bandwidth;
pub(crate) mod network;
pub(crate) mod quic;
pub(crate) mod quotas;
pub(crate) mod wire;
pub(crate) mod work_queue;
