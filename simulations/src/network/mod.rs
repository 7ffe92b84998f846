//! The modelled network: which nodes can reach each other, and how long bytes take.
//!
//! `net` routes and times the traffic, and keeps its changing `state`. A `pipe` is one end of a stream over it.
//! `feeds` and `mesh` connect a node's real NNTP and mesh code to pipes.

pub(crate) mod feeds;
pub(crate) mod mesh;
pub(crate) mod net;
mod pipe;
mod state;
mod tap;
pub(crate) mod traffic;
