//! Shows or changes which groups, dates and edition this node fetches from the members.

use anyhow::{Result, ensure};
use compeer_protocol::{Day, Edition, Scope, Wildmat};
use serde::{Deserialize, Serialize};

use super::{operation::BlockingOperation, part::check_mesh_groups};
use crate::service::node::Node;

/// A change to what the node asks the members for. A flag that is not given keeps its earlier value.
#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct ChangeScope {
    /// These groups, such as 'comp.*,!comp.os.*'
    #[arg(long, value_name = "W")]
    groups: Option<Wildmat>,
    /// Articles of this day or later
    #[arg(long, value_name = "YYYY-MM-DD")]
    since: Option<Day>,
    /// Articles of this day or earlier
    #[arg(long, value_name = "YYYY-MM-DD")]
    until: Option<Day>,
    /// What members have in this edition: cur, pur or raw
    #[arg(long, value_name = "E")]
    edition: Option<Edition>,
    /// Everything, but for the other flags given
    #[arg(long)]
    all: bool,
    /// Nothing but this node's share; it must have pledged
    #[arg(long, conflicts_with_all = ["groups", "since", "until", "edition", "all"])]
    share_only: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ScopeStatus {
    pub(crate) asked: Scope,
    /// The part of `asked` that this node's invitation allows.
    pub(crate) wants: Scope,
    /// Whether the node now asks for anything that it did not ask for before.
    pub(crate) widened: bool,
    pub(crate) serving: bool,
    /// Whether the node has any member to fetch from.
    pub(crate) members: bool,
    /// Whether the node keeps a share besides.
    pub(crate) pledged: bool,
}

impl BlockingOperation for ChangeScope {
    type Response = ScopeStatus;

    fn run(self, node: &Node) -> Result<ScopeStatus> {
        let old = node.federation.asked();
        ensure!(!self.share_only || node.federation.pledge().is_some(), "this node has no share: see `compeer keep`");
        let has_choice =
            self.groups.is_some() || self.since.is_some() || self.until.is_some() || self.edition.is_some();
        let mut asked = if self.share_only {
            Scope::nothing()
        } else if self.all || (has_choice && old.is_nothing()) {
            Scope::of(Edition::Raw)
        } else {
            old.clone()
        };
        if let Some(groups) = &self.groups {
            check_mesh_groups(groups)?;
            asked.groups = Scope::of(Edition::Raw).in_groups(groups).groups;
        }
        asked.edition = self.edition.unwrap_or(asked.edition);
        asked.since = self.since.or(asked.since);
        asked.until = self.until.or(asked.until);
        if let (Some(since), Some(until)) = (asked.since, asked.until) {
            ensure!(since <= until, "that would end before it begins: give both --since and --until, or add --all");
        }
        if asked != old {
            node.federation.ask_for(&asked)?;
        }
        Ok(ScopeStatus {
            widened: !old.covers(&asked),
            asked,
            wants: node.federation.wanted(),
            serving: node.is_serving(),
            members: !node.federation.members().is_empty(),
            pledged: node.federation.pledge().is_some(),
        })
    }
}
