//! The `View`, through which every reader and peer gets articles, limited to an edition, groups and dates.

pub(crate) mod chunks;
pub(crate) mod citations;
mod copies;
pub(crate) mod elsewhere;
pub(crate) mod entries;
pub(crate) mod givers;
pub(crate) mod group_arrivals;
pub(crate) mod group_pages;
pub(crate) mod heading;
pub(crate) mod holdings;
pub(crate) mod lineage;
pub(crate) mod opening;
pub(crate) mod scoped;
pub(crate) mod shards;
mod tallies;
pub(crate) mod variants;
