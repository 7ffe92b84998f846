//! Shows and changes the list of groups.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use compeer_peering::now;
use compeer_protocol::{ArticleNumber, Edition, GroupName, Scope, Wildmat};
use compeer_store::{Change, Listing, Overgrowth, Posting};
use serde::{Deserialize, Serialize};

use super::operation::BlockingOperation;
use crate::service::node::Node;

const MAX_PRUNED_EXAMPLES: usize = 5;

#[derive(Serialize, Deserialize)]
pub(crate) enum GroupRequest {
    List(Wildmat),
    Set(Vec<(GroupName, GroupUpdate)>),
    Remove(GroupName),
    /// Keeps each group's numbers up to the given one from being drawn for new articles.
    Reserve(BTreeMap<GroupName, ArticleNumber>),
    Prune {
        apply: bool,
    },
}

/// A change to how a group is listed. A field that is `None` stays as it is.
#[derive(Serialize, Deserialize)]
pub(crate) struct GroupUpdate {
    pub(crate) posting: Option<Posting>,
    pub(crate) description: Option<String>,
    pub(crate) reserved: Option<ArticleNumber>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum GroupResponse {
    /// The groups that `List` asked for. A request that changes groups gets an empty list.
    Groups(Vec<ListedGroup>),
    Pruned(Pruned),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListedGroup {
    pub(crate) name: GroupName,
    pub(crate) articles: u32,
    #[serde(flatten)]
    pub(crate) listing: Listing,
}

/// What pruning has removed, or would remove if it were applied.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pruned {
    pub(crate) applied: bool,
    pub(crate) articles: u64,
    pub(crate) groups: u64,
    pub(crate) examples: Vec<GroupName>,
}

impl BlockingOperation for GroupRequest {
    type Response = GroupResponse;

    fn run(self, node: &Node) -> Result<GroupResponse> {
        let changes = match self {
            Self::List(wildmat) => return Ok(GroupResponse::Groups(list(node, &wildmat))),
            Self::Prune { apply } => return Ok(GroupResponse::Pruned(prune(node, apply)?)),
            Self::Set(updates) => changes_for(node, updates),
            Self::Reserve(numbers) => numbers.into_iter().map(|(name, number)| Change::Reserve(name, number)).collect(),
            Self::Remove(name) => {
                ensure!(listing_of(node, &name).is_some(), "there is no group {name}: see `compeer group list`");
                vec![Change::Group(name, None)]
            }
        };
        node.store().change(changes, now())?;
        Ok(GroupResponse::Groups(Vec::new()))
    }
}

fn list(node: &Node, wildmat: &Wildmat) -> Vec<ListedGroup> {
    let groups = node.store().view(Scope::of(Edition::Raw)).groups();
    let matching = groups.into_iter().filter(|group| wildmat.matches(&group.name));
    matching.map(|group| ListedGroup { name: group.name, articles: group.count, listing: group.listing }).collect()
}

fn listing_of(node: &Node, name: &GroupName) -> Option<Listing> {
    node.store().view(Scope::of(Edition::Raw)).group(name.as_str()).map(|group| group.listing)
}

fn prune(node: &Node, apply: bool) -> Result<Pruned> {
    let Overgrowth { articles, groups } = node.site.prune_groups(apply)?;
    Ok(Pruned {
        applied: apply,
        articles: articles.len() as u64,
        groups: groups.len() as u64,
        examples: groups.into_iter().take(MAX_PRUNED_EXAMPLES).collect(),
    })
}

fn changes_for(node: &Node, updates: Vec<(GroupName, GroupUpdate)>) -> Vec<Change> {
    let mut changes = Vec::new();
    for (name, update) in updates {
        if let Some(number) = update.reserved {
            changes.push(Change::Reserve(name.clone(), number));
        }
        let old = listing_of(node, &name);
        let base = old.clone().unwrap_or(Listing { posting: Posting::default(), description: String::new() });
        let new = Some(Listing {
            posting: update.posting.unwrap_or(base.posting),
            description: update.description.unwrap_or(base.description),
        });
        if new != old {
            changes.push(Change::Group(name, new));
        }
    }
    changes
}
