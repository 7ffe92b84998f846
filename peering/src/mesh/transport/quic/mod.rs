//! The real network, which is libp2p over QUIC. No other folder knows libp2p.

pub(crate) mod addresses;
pub(crate) mod behaviour;
pub(crate) mod driver;
pub(crate) mod handle;
pub(crate) mod members_only;
pub(crate) mod receive_buffers;
mod relay_limits;
pub(crate) mod relay_pacing;
pub(crate) mod snapshot;
pub(crate) mod sockets;
pub(crate) mod waking_stream;
