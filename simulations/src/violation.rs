//! The properties that every run is checked for, and the record of one that did not hold.

use std::fmt;

use serde::Serialize;

/// A property that must hold in every run, whatever its faults.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    /// Every node ends up with all the articles that it wants and may have, and every article with its copies.
    /// The honest members end up serving the real texts, and agreeing on the stewards and on who is a member.
    Convergence,
    /// No article reaches a node whose groups and edition exclude it, or whose pledge is used up.
    Leak,
    /// A takedown reaches every member, and no article that was removed comes back.
    Removal,
    /// No article that a node acknowledged is lost, and a node refuses one for good only if the founder took it down.
    /// A member sheds only what has its copies elsewhere.
    Loss,
    /// Traffic between nodes dies down once nothing new happens.
    Quiet,
}

/// One failure of a [`Check`].
#[derive(Debug, Clone, Serialize)]
pub struct Violation {
    /// The check that failed.
    pub check: Check,
    /// A description of the failure, with its time and its node.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let check = format!("{:?}", self.check).to_lowercase();
        write!(f, "the {check} check failed {}", self.detail)
    }
}
