//! What the operator chose about the mesh. Fields are named as in `compeer.toml`.

use std::net::SocketAddr;

use bytesize::ByteSize;
use compeer_protocol::{
    Edition, Grade, Scope, Wildmat,
    mesh::{Address, Grant},
};
use serde::{Deserialize, Serialize};

use super::values::exact_size;

const MAX_LINKS: u8 = 32;
/// Any slower, and members would take this node for dead between two batches.
const MIN_RATE: ByteSize = ByteSize::kib(16);

/// Far more than the grants of the longest chain add up to.
const MAX_WILDMATS: usize = 256;

/// Whether a scope from another node is one to work with. Every group is matched against each of its wildmats.
pub(crate) fn is_modest(scope: &Scope) -> bool {
    scope.groups.len() <= MAX_WILDMATS
}

/// For all members. A size of zero is no limit.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MeshRules {
    /// Addresses that reach this node besides those that it listens on, as through a router.
    pub public_addresses: Vec<SocketAddr>,
    /// How many links it chooses. It accepts three times as many more.
    pub links: u8,
    /// Whether it passes on connections to members that cannot be dialled.
    pub relay: bool,
    /// Bytes of articles, and of relayed connections, sent in a second.
    pub upload_rate: ByteSize,
    /// And received.
    pub download_rate: ByteSize,
    /// Bytes of articles sent to one member in a day, and again received from it.
    pub quota: ByteSize,
    /// Whether verdicts and takedowns made here are told to the members.
    pub share_verdicts: bool,
    /// What anyone may read without joining.
    pub guests: Option<Grant>,
}

impl Default for MeshRules {
    fn default() -> Self {
        let (public_addresses, upload_rate, download_rate, quota, guests) = Default::default();
        Self {
            public_addresses,
            links: 6,
            relay: true,
            upload_rate,
            download_rate,
            quota,
            share_verdicts: true,
            guests,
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

/// For one member.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MemberRules {
    /// Whether its verdicts and takedowns bind this node.
    pub trusted: bool,
    /// Whether this node has no dealings with it.
    pub blocked: bool,
    /// The widest edition that it gets here.
    pub edition: Edition,
    /// The groups that it gets here.
    pub groups: Wildmat,
    /// The best grade that its articles get.
    pub grade: Grade,
    /// In place of the quota for all.
    #[serde(serialize_with = "exact_size")]
    pub quota: Option<ByteSize>,
    /// Whether the block, edition, groups and grade also hold for all who came in through it.
    pub with_invited: bool,
}

impl Default for MemberRules {
    fn default() -> Self {
        let (trusted, blocked, groups, quota, with_invited) = Default::default();
        Self { trusted, blocked, edition: Edition::Raw, groups, grade: Grade::Good, quota, with_invited }
    }
}
