//! Has copies served as the operator's choice, and tells the members of that.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use compeer_peering::mesh::source_of_member;
use compeer_protocol::{Article, ContentPrefix, Edition, Route, Scope, ShortKey, Source};
use compeer_store::{Advance, Arrival, Origin, Outcome, Variant};
use serde::{Deserialize, Serialize};

use super::{
    naming::find,
    operation::{Operation, run_with_progress},
    telling::tell_members,
};
use crate::service::{node::Node, progress::Watcher};

/// This many articles are looked at, and their copies preferred, at a time.
const ARTICLES_AT_ONCE: usize = 256;

/// Has these copies served from now on, by passing them through intake again, and publishes the choice.
pub(super) fn prefer(node: &Node, copies: Vec<Variant>) -> Result<Vec<Outcome>> {
    let may_list = Arc::new(Scope::of(Edition::Raw));
    let mut arrivals = Vec::new();
    let mut names = Vec::new();
    for Variant { stored, content, .. } in copies {
        names.push((stored.id.key().short(), content));
        let origin = Origin { live: false, ..stored.origin };
        arrivals.push(Arrival::new(Article::parse(stored.bytes)?, origin, may_list.clone()).preferred());
    }
    let outcomes = node.site.admit(arrivals)?;
    share_those_served(node, names)?;
    Ok(outcomes)
}

/// Publishes the operator's preference for those of these copies that are served, and have rivals.
pub(super) fn share_those_served(node: &Node, copies: Vec<(ShortKey, ContentPrefix)>) -> Result<()> {
    let view = node.store().view(Scope::of(Edition::Raw));
    let mut served = Vec::new();
    for (key, content) in copies {
        if matches!(view.contents(key)?[..], [first, _, ..] if first == content) {
            served.push((key, content));
        }
    }
    Ok(node.federation.share_preferences(&served)?)
}

/// Prefers every copy with rivals that has come from one source.
#[derive(Serialize, Deserialize)]
pub(crate) struct PreferSource(pub(crate) String);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Preferred {
    /// How many of the source's copies are now the operator's choice.
    pub(crate) preferred: u64,
    /// How many of those were not served before.
    pub(crate) changed: u64,
    /// How many could not be preferred.
    pub(crate) refused: u64,
}

impl Operation for PreferSource {
    type Response = Preferred;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Preferred> {
        let source = match self.0.parse::<Source>() {
            Ok(source) => source,
            Err(_) => source_of_member(find(node, &self.0).context("that is no source in `compeer variant sources`")?),
        };
        let counts =
            run_with_progress(node, watcher, move |node, advance| prefer_all_from(node, &source, advance)).await?;
        ensure!(
            counts.preferred + counts.refused > 0,
            "no copy that has rivals has come from {}: see `compeer variant sources`",
            self.0
        );
        tell_members(node).await?;
        Ok(counts)
    }
}

/// The name of an import stands for all its files. A member's does not stand for the copies that it only passed on.
fn is_from(named: &Source, source: &Source) -> bool {
    source == named || (source.route() == Route::Import && source.whole() == *named)
}

fn prefer_all_from(node: &Node, source: &Source, advance: Advance<'_>) -> Result<Preferred> {
    let total = node.store().totals().variants;
    let mut counts = Preferred::default();
    let mut done = 0;
    let mut after = None;
    loop {
        let keys = node.store().with_variants_after(after, ARTICLES_AT_ONCE)?;
        let Some(&last) = keys.last() else { return Ok(counts) };
        after = Some(last);
        done += keys.len() as u64;
        let mut copies = Vec::new();
        for key in keys {
            let mut given = node.store().given_copies(key)?.into_iter();
            if let Some(given) = given.find(|copy| copy.sources.iter().any(|giver| is_from(source, giver))) {
                copies.extend(node.store().variants(key)?.into_iter().find(|copy| copy.content == given.content));
            }
        }
        let were_served: Vec<_> = copies.iter().map(|copy| copy.is_served).collect();
        for (was_served, outcome) in were_served.into_iter().zip(prefer(node, copies)?) {
            let is_served = was_served || matches!(outcome, Outcome::Preferred | Outcome::Stored);
            counts.preferred += u64::from(is_served);
            counts.changed += u64::from(is_served && !was_served);
            counts.refused += u64::from(!is_served);
        }
        ensure!(advance(done.min(total), total), compeer_store::Error::Interrupted);
    }
}
