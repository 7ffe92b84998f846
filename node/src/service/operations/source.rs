//! Lists the sources of the held articles, and undoes one.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, bail};
use compeer_peering::{SourceCounts, Undone};
use compeer_protocol::{ShortKey, Source};
use compeer_store::Advance;
use serde::{Deserialize, Serialize};

use super::{
    naming::name_of,
    operation::{Operation, run_with_progress},
    rivalry::sender_of,
};
use crate::service::{node::Node, progress::Watcher};

#[derive(Serialize, Deserialize)]
pub(crate) struct CountSources;

#[derive(Serialize, Deserialize)]
pub(crate) struct ListedSource {
    pub(crate) source: Source,
    /// The name of the import, server or peer, or else the member's.
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) counts: SourceCounts,
}

impl Operation for CountSources {
    type Response = Vec<ListedSource>;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Vec<ListedSource>> {
        run_with_progress(node, watcher, list).await
    }
}

fn list(node: &Node, advance: Advance<'_>) -> Result<Vec<ListedSource>> {
    let listed = |(source, counts)| {
        let name = member_name(node, &source).unwrap_or_else(|| source.name().into());
        ListedSource { source, name, counts }
    };
    Ok(node.site.count_sources(advance)?.into_iter().map(listed).collect())
}

fn member_name(node: &Node, source: &Source) -> Option<String> {
    sender_of(node, source).map(|id| name_of(node, id))
}

/// Every source that has given a copy of an article. Those of the served copy come first.
pub(crate) fn sources_of(node: &Node, key: ShortKey) -> compeer_store::Result<Vec<String>> {
    let mut copies = node.store().given_copies(key)?;
    copies.sort_by_key(|copy| !copy.is_served);
    let mut seen = BTreeSet::new();
    let mut names = Vec::new();
    for source in copies.iter().flat_map(|copy| &copy.sources) {
        let is_new = seen.insert(source);
        if is_new {
            names.push(
                member_name(node, source).map_or_else(|| source.to_string(), |name| format!("{source} ({name})")),
            );
        }
    }
    Ok(names)
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct UndoSource {
    /// A source in `compeer source list`, such as import:old.mbox, or only its name
    name: String,
    /// Only show how much would go
    #[arg(long)]
    pub(crate) dry_run: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct UndoneSource {
    pub(crate) source: Source,
    #[serde(flatten)]
    pub(crate) undone: Undone,
    /// How many of the source's articles stay, since other sources gave them too.
    pub(crate) kept: u64,
    /// Whether this node has members, which may have fetched the articles and may send them back.
    pub(crate) has_members: bool,
}

impl Operation for UndoSource {
    type Response = UndoneSource;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<UndoneSource> {
        run_with_progress(node, watcher, move |node, advance| {
            let ListedSource { source, counts, .. } = self.find_among(list(node, advance)?)?;
            let undone = node.site.undo_source(&source, !self.dry_run, advance)?;
            let has_members = !node.federation.members().is_empty();
            Ok(UndoneSource { source, undone, kept: counts.articles.saturating_sub(undone.removed), has_members })
        })
        .await
    }
}

impl UndoSource {
    fn find_among(&self, mut sources: Vec<ListedSource>) -> Result<ListedSource> {
        let name = &self.name;
        sources.retain(|listed| {
            let own = &listed.source;
            listed.name == *name
                || Source::new(own.route(), name) == *own
                || name.parse().is_ok_and(|given: Source| given == *own)
        });
        match (sources.pop(), sources.pop()) {
            (Some(source), None) => Ok(source),
            (Some(one), Some(other)) => bail!("{name:?} may be {} or {}: give one of those", other.source, one.source),
            _ => bail!("no source is named {name:?}: take its name from `compeer source list`"),
        }
    }
}
