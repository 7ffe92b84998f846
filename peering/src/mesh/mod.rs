//! The federation: its members, its notices, and the links that carry articles. `docs/mesh-protocol.md` specifies it.
//!
//! [`Federation`] is a node's membership, and needs no network. [`Mesh`] connects it to the other members.

pub(crate) mod assembly;
pub(crate) mod error;
pub(crate) mod federation;
pub(crate) mod handle;
pub(crate) mod keeping;
pub(crate) mod membership;
pub(crate) mod notices;
pub(crate) mod offline_setup;
pub(crate) mod reading;
pub(crate) mod replication;
pub(crate) mod tasks;
pub(crate) mod transport;

pub use error::MeshError;
pub use federation::Federation;
pub use handle::Mesh;
pub use keeping::{
    auditing::Audit,
    comparing::MemberCopies,
    coverage::{Coverage, CoverageCell},
    knowledge::{
        census::Presence,
        gaps::Gap,
        status::{KeeperStatus, KeepingStatus, ShardStatus},
    },
};
pub use membership::{
    guest_hosts::Host,
    roster::{Member, Profile, Roster},
    sources::{member_behind, source_of_member},
    tickets::{IssuedTicket, Offer, TicketState},
};
pub use notices::{kinds::Body, stewardship::Motion};
pub use offline_setup::{Recruit, convene, hand_notices};
pub use replication::{
    contact::status::LinkStatus,
    report::{Progress, Report, Synced, Watcher},
};
pub use transport::{
    network::{Event, Incoming, Network, Role, Route, Rumour},
    quotas::Usage,
};

pub use crate::base::settings::{
    mesh::{MemberRules, MeshRules},
    reading::ReadThroughRules,
};
