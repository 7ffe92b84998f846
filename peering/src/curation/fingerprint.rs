//! The hashes by which curation sees that articles repeat a body or a link.

use serde::{Deserialize, Serialize};

use super::author::Id;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Fingerprint {
    Body(Id),
    Link(Id),
    /// A link's host in one group, for floods that vary the rest.
    Host(Id),
}
