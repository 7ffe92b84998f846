//! The `[peers.NAME]` settings.

use bytesize::ByteSize;
use compeer_protocol::{Edition, Grade, Scope, Wildmat};
use serde::{Deserialize, Serialize};

use super::{
    endpoint::{Credentials, ServerAddress},
    values::{Network, exact_size},
};

/// A news server that feeds this node, is fed by it, or both.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NntpPeer {
    /// The addresses from which the peer may feed this node.
    pub from: Vec<Network>,
    /// The peer's server, if this node feeds it.
    pub to: Option<ServerAddress>,
    /// The groups that are exchanged with the peer. Its articles may also create these groups here.
    pub groups: Wildmat,
    /// The widest edition that the peer gets.
    pub edition: Edition,
    /// How free of spam the peer's articles are.
    pub grade: Grade,
    /// The largest article that the peer gets.
    #[serde(serialize_with = "exact_size")]
    pub max_article: Option<ByteSize>,
    /// Whether the peer also gets what was imported or backfilled.
    pub history: bool,
    /// Whether the peer gets only this node's own posts, by `POST`.
    pub post: bool,
    /// The most connections that this node opens to the peer.
    pub connections: u8,
    /// How this node logs in at the peer's server.
    pub credentials: Credentials,
}

impl Default for NntpPeer {
    fn default() -> Self {
        Self {
            from: Vec::new(),
            to: None,
            groups: Wildmat::default(),
            edition: Edition::Cur,
            grade: Grade::default(),
            max_article: None,
            history: false,
            post: false,
            connections: 4,
            credentials: Credentials::default(),
        }
    }
}

impl NntpPeer {
    /// The edition and groups that the peer may have.
    pub fn scope(&self) -> Scope {
        Scope::of(self.edition).in_groups(&self.groups)
    }
}
