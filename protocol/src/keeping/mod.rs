//! How a federation divides its archive among its members, and what members ask each other about that.

pub(crate) mod inventory;
pub(crate) mod outline;
pub(crate) mod placement;
pub(crate) mod pledge;
pub(crate) mod question;
pub(crate) mod search;
pub(crate) mod shard;

pub use inventory::{Fingerprint, GroupCounts, Holding, Inventory, InventoryUpdate};
pub use outline::Outline;
pub use placement::{Assignment, Demand, Keeper, Portion, place};
pub use pledge::{Pledge, disk_cost};
pub use question::{GroupListing, GroupYear, KnownAuthor, MonthEntries, Nonce, Proof, Question};
pub use search::{Caption, HitOrder, RankedHit, SearchAnswer, SearchPart, SearchTerms, ThreadCount};
pub use shard::{Band, Shard, Year};

pub use crate::keeping_rules::KeepingRules;
