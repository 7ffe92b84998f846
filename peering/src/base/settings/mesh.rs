//! The `[mesh]` and `[members.KEY]` settings.

use std::net::SocketAddr;

use bytesize::ByteSize;
use compeer_protocol::{
    Edition, Grade, Scope, Wildmat,
    mesh::{Address, Grant},
};
use serde::{Deserialize, Serialize};

use super::values::exact_size;

const MAX_LINKS: u8 = 32;
/// The lowest limit on a rate. At a slower one, members would take this node for dead between two batches.
const MIN_RATE: ByteSize = ByteSize::kib(16);

/// The most wildmats in another node's scope. It is far more than the grants of the longest chain of invitations have.
const MAX_WILDMATS: usize = 256;

/// Whether a scope from another node is small enough to accept. Every group is matched against each of its wildmats.
pub(crate) fn is_modest(scope: &Scope) -> bool {
    scope.groups.len() <= MAX_WILDMATS
}

/// The `[mesh]` settings, which hold for all members. A size of zero means no limit.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MeshRules {
    /// Addresses that reach this node besides those that it listens on, as through a router.
    pub public_addresses: Vec<SocketAddr>,
    /// To how many members this node opens links. It accepts three times as many from others.
    pub links: u8,
    /// Whether this node passes on connections to members that cannot be dialled.
    pub relay: bool,
    /// The most bytes of articles and relayed connections that are sent in a second.
    pub upload_rate: ByteSize,
    /// The most bytes that are received in a second.
    pub download_rate: ByteSize,
    /// The most bytes of articles that are sent to one member in a day. As many again may be received from it.
    pub quota: ByteSize,
    /// Whether verdicts and takedowns made here are told to the members.
    pub share_verdicts: bool,
    /// What anyone may read without joining.
    pub guests: Option<Grant>,
}

impl Default for MeshRules {
    fn default() -> Self {
        Self {
            public_addresses: Vec::new(),
            links: 6,
            relay: true,
            upload_rate: ByteSize(0),
            download_rate: ByteSize(0),
            quota: ByteSize(0),
            share_verdicts: true,
            guests: None,
        }
    }
}

impl MeshRules {
    /// Names the first setting that cannot work.
    pub fn check(&self) -> Result<(), String> {
        let is_rate = |rate: ByteSize| rate.as_u64() == 0 || rate >= MIN_RATE;
        if !(1..=MAX_LINKS).contains(&self.links) {
            Err(format!("links must be from 1 to {MAX_LINKS}"))
        } else if !(is_rate(self.upload_rate) && is_rate(self.download_rate)) {
            Err(format!("upload_rate and download_rate must be 0, for no limit, or at least \"{MIN_RATE}\""))
        } else if !self.public_addresses.iter().all(|&address| Address::from(address).is_dialable()) {
            Err("public_addresses must be ones that others can dial, not 0.0.0.0 or port 0".into())
        } else if self.guests.as_ref().is_some_and(|grant| grant.groups.has_poison()) {
            Err("the guests' groups cannot have a pattern with @: use ! instead".into())
        } else {
            Ok(())
        }
    }
}

/// The `[members.KEY]` settings, which hold for one member.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MemberRules {
    /// Whether the member's verdicts and takedowns bind this node.
    pub trusted: bool,
    /// Whether this node has no dealings with the member.
    pub blocked: bool,
    /// The widest edition that the member gets from this node.
    pub edition: Edition,
    /// The groups that the member gets from this node.
    pub groups: Wildmat,
    /// The best grade that the member's articles get here.
    pub grade: Grade,
    /// The member's daily quota, in place of the one under `[mesh]`.
    #[serde(serialize_with = "exact_size")]
    pub quota: Option<ByteSize>,
    /// Whether the block, edition, groups and grade also hold for everyone whom the member invited, directly or not.
    pub with_invited: bool,
}

impl Default for MemberRules {
    fn default() -> Self {
        Self {
            trusted: false,
            blocked: false,
            edition: Edition::Raw,
            groups: Wildmat::default(),
            grade: Grade::Good,
            quota: None,
            with_invited: false,
        }
    }
}
