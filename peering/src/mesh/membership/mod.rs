//! Who is a member, what each may have, and the tickets and hosts of this node. It opens no stream and reads no notice.

pub(crate) mod access;
pub(crate) mod fair_share;
pub(crate) mod guest_hosts;
pub(crate) mod likeness;
pub(crate) mod members;
pub(crate) mod roster;
pub(crate) mod roster_writer;
pub(crate) mod sources;
pub(crate) mod tickets;
