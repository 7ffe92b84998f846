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
    /// Where it may feed from.
    pub from: Vec<Network>,
    /// Where it is fed.
    pub to: Option<ServerAddress>,
    /// The groups exchanged with it, which it may also create.
    pub groups: Wildmat,
    /// The widest edition that it gets.
    pub edition: Edition,
    /// How free of spam it is.
    pub grade: Grade,
    /// The largest article that it gets.
    #[serde(serialize_with = "exact_size")]
    pub max_article: Option<ByteSize>,
    /// Whether it also gets what was imported or backfilled.
    pub history: bool,
    /// Whether it gets only this node's own posts, by `POST`.
    pub post: bool,
    /// The most that are opened to it.
    pub connections: u8,
    /// To get in there.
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
    /// What it may have.
    pub fn scope(&self) -> Scope {
        Scope::of(self.edition).in_groups(&self.groups)
    }
}
