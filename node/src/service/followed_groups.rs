//! Fetches the groups that accounts follow and that this node would otherwise not get, if the operator allows that.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;
use compeer_peering::nntp::{Pull, PullOptions, ServerAddress};
use compeer_protocol::{Edition, GroupName, Scope, Wildmat};
use tokio::{
    task::block_in_place,
    time::{sleep, timeout},
};

use super::{
    node::Node,
    reading::{
        account::{self, Account},
        fetches::{Fetch, MAX_FETCHED_PER_ACCOUNT},
        lists::FOLLOWED_GROUPS,
    },
};

const ROUND_INTERVAL: Duration = Duration::from_secs(300);
/// However often accounts follow groups, servers and members are not asked more often than this.
const MIN_PAUSE: Duration = Duration::from_secs(2);
/// This many of the longest names fit in one wildmat.
const GROUPS_AT_ONCE: usize = 25;

impl Node {
    /// Whether following this group would make the node fetch it.
    pub(crate) fn would_fetch(&self, group: &GroupName) -> bool {
        let config = self.config();
        let is_allowed = config.readers.fetch_followed.as_ref().is_some_and(|allowed| allowed.matches(group));
        let has_members = !self.federation.members().is_empty();
        let is_subscribed = config.subscriptions.values().any(|options| options.groups.matches(group));
        let is_from_members = has_members && self.federation.wanted().has_group(group);
        let has_source = has_members || !config.subscriptions.is_empty();
        // A group that the members are asked for may be at none of them, and a server is then asked as well.
        let comes_anyway = is_subscribed || (is_from_members && config.subscriptions.is_empty());
        is_allowed && has_source && !comes_anyway && !self.store().is_read_only()
    }

    pub(crate) fn follow(&self, account: &Account, group: &GroupName) -> account::Result {
        FOLLOWED_GROUPS.add(account, group)?;
        self.fetches.wanted.notify_one();
        Ok(())
    }

    /// Those of an account's followed groups that are fetched for it.
    pub(crate) fn fetched_for(&self, account: &Account) -> account::Result<Vec<GroupName>> {
        let followed = FOLLOWED_GROUPS.of(account)?.into_iter();
        Ok(followed.filter(|group| self.would_fetch(group)).take(MAX_FETCHED_PER_ACCOUNT).collect())
    }
}

pub(crate) async fn keep_followed_groups(node: Arc<Node>) {
    loop {
        if let Err(error) = fetch_all(&node).await {
            tracing::warn!("cannot fetch the followed groups: {error:#}");
        }
        sleep(MIN_PAUSE).await;
        // The wait ends in the same way whether a group is followed or the time is up.
        _ = timeout(ROUND_INTERVAL, node.fetches.wanted.notified()).await;
    }
}

async fn fetch_all(node: &Node) -> Result<()> {
    let groups = block_in_place(|| wanted_groups(node))?;
    let (known, new): (Vec<_>, Vec<_>) = {
        let mut states = node.fetches.by_group.lock();
        states.retain(|group, _| groups.contains(group));
        groups.into_iter().partition(|group| states.contains_key(group))
    };
    for some in new.chunks(GROUPS_AT_ONCE).chain(known.chunks(GROUPS_AT_ONCE)) {
        let outcome = fetch(node, some).await?;
        node.fetches.by_group.lock().extend(some.iter().map(|group| (group.clone(), outcome)));
    }
    block_in_place(|| list_what_others_keep(node))
}

fn wanted_groups(node: &Node) -> Result<BTreeSet<GroupName>> {
    let mut groups = BTreeSet::new();
    for name in node.accounts().users.keys() {
        groups.extend(node.fetched_for(&node.account(name))?);
    }
    Ok(groups)
}

async fn fetch(node: &Node, groups: &[GroupName]) -> Result<Fetch> {
    let wildmat: Wildmat = Vec::from_iter(groups.iter().map(GroupName::as_str)).join(",").parse()?;
    let mut failures = Vec::new();
    // A node that reads through shows the members' groups without holding them.
    if let Some(mesh) =
        node.mesh.get().filter(|_| !node.federation.members().is_empty() && !node.federation.reads_through())
    {
        match mesh.fetch(Scope::of(Edition::Raw).in_groups(&wildmat), &|_| {}).await {
            Ok(synced) => failures.extend(synced.unreached),
            Err(error) => failures.push(error.to_string()),
        }
    }
    for (server, options) in &node.config().subscriptions {
        if let Err(error) = pull(node, server, options, &wildmat).await {
            failures.push(format!("{server}: {error}"));
        }
    }
    if failures.is_empty() {
        return Ok(Fetch::Done);
    }
    tracing::info!("the followed groups {wildmat} may be incomplete: {}", failures.join("; "));
    Ok(Fetch::Failed)
}

/// The pull has the subscription's login, dates and limits. It takes one connection, since providers allow few.
async fn pull(node: &Node, server: &ServerAddress, subscription: &PullOptions, groups: &Wildmat) -> Result<()> {
    let options = PullOptions { groups: groups.clone(), connections: 1, ..subscription.clone() };
    Pull::start(&node.site, server, &options, &|_| {}).await?.of_subscription().run().await?;
    Ok(())
}

/// On a node that reads through, a group's new articles get their numbers only when the group is opened.
fn list_what_others_keep(node: &Node) -> Result<()> {
    if !node.federation.reads_through() {
        return Ok(());
    }
    for (name, settings) in &node.accounts().users {
        let view = node.reader_view(Scope::of(settings.edition));
        for group in FOLLOWED_GROUPS.of(&node.account(name))?.iter().take(MAX_FETCHED_PER_ACCOUNT) {
            if let Err(error) = view.open_group(group.as_str()) {
                tracing::debug!("cannot list {group}: {error}");
            }
        }
    }
    Ok(())
}
