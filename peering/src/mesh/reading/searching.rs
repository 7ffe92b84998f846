//! Searches the federation. Each shard is searched by one of its holders, so that the answers add up without doubles.

use std::collections::{BTreeMap, BTreeSet};

use compeer_protocol::{
    Scope,
    keeping::{Band, Caption, Question, SearchAnswer, SearchPart, SearchTerms, Shard},
    mesh::NodeId,
};
use futures::{StreamExt, future::join, stream};

use super::{groups::only_group, local_rules::LocalRules, sources::Sources};
use crate::{
    base::host::block_in_place,
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        keeping::{answering, calling::Caller, knowledge::holders::Holders},
        replication::roll_call::CALLS_AT_ONCE,
    },
};

const NOT_INDEXED: &str = "some articles that a member has not indexed yet, or has counted only roughly";

type Answers = Vec<(NodeId, Result<SearchAnswer>)>;

/// One search, within the scope that the members are asked about.
struct Search<'a> {
    site: &'a Site,
    terms: &'a SearchTerms,
    scope: Scope,
}

/// Gives the sum of the answers, and a line for each part of the archive that could not be searched.
pub(super) async fn search(
    caller: &Caller,
    rules: &LocalRules,
    terms: &SearchTerms,
    scope: &Scope,
) -> Result<(SearchAnswer, Vec<String>)> {
    let site = &*caller.knowledge.site;
    let scope = terms.group.as_ref().map_or_else(|| scope.clone(), |group| only_group(scope, group));
    let search = Search { site, terms, scope: caller.knowledge.readable().intersect(&scope) };
    let mut sources = Sources::for_questions(caller)?;
    let atlas = sources.atlas.clone();
    let mut shards: Vec<_> = match &terms.group {
        Some(group) => atlas.in_band(Band::of(group)),
        None => atlas.shards.iter().map(|(&shard, holders)| (shard, holders)).collect(),
    };
    shards.retain(|(shard, _)| shard.year.overlaps(&search.scope));

    // Each new try is without the members that have failed.
    let mut answers = loop {
        let replies = search.ask_all(&sources, divide(&sources, &shards)).await;
        let asked = replies.len();
        let mut answers = Vec::new();
        for (node, reply) in replies {
            answers.extend(sources.take(node, reply)?);
        }
        if answers.len() == asked {
            break answers;
        }
    };
    if !search.scope.covers(&scope) {
        let store = site.store();
        answers.push(block_in_place(|| {
            store.view(scope.clone()).search_outside(terms, &store.view(search.scope.clone()))
        })?);
    }

    let mut sum = SearchAnswer::sum(answers);
    block_in_place(|| search.drop_what_is_barred(&mut sum, rules))?;
    let mut unsearched = sources.unreached(shards, &search.scope);
    if sum.is_incomplete {
        unsearched.push(NOT_INDEXED.into());
    }
    Ok((sum, unsearched))
}

fn divide(sources: &Sources<'_>, shards: &[(Shard, &Holders)]) -> BTreeMap<NodeId, SearchPart> {
    let mut parts = BTreeMap::<NodeId, SearchPart>::new();
    let mut chosen = BTreeSet::new();
    for &(shard, holders) in shards {
        let searchers = sources.of(holders, &chosen);
        for holder in &searchers {
            chosen.insert(holder.node);
            let part = parts.entry(holder.node).or_default();
            if searchers.len() == 1 { part.own.push(shard) } else { part.shared.push(shard) }
        }
    }
    parts
}

impl Search<'_> {
    /// Members that share shards are asked in turn, since each must be told what the others have counted.
    async fn ask_all(&self, sources: &Sources<'_>, parts: BTreeMap<NodeId, SearchPart>) -> Answers {
        let (mut alone, sharing): (Vec<_>, Vec<_>) = parts.into_iter().partition(|(_, part)| part.shared.is_empty());
        // This node's own search holds up the thread, so it comes last.
        alone.sort_by_key(|&(node, _)| node == sources.atlas.own);
        let ask = async |(node, part)| (node, self.ask(sources, node, part).await);
        let at_once = stream::iter(alone).map(ask).buffer_unordered(CALLS_AT_ONCE).collect::<Answers>();
        let in_turn = async {
            let mut counted = Vec::new();
            let mut answers = Answers::new();
            for (node, part) in sharing {
                let answer = self.ask(sources, node, SearchPart { counted: counted.clone(), ..part }).await;
                counted.extend(answer.iter().flat_map(|answer| answer.counted.iter().copied()));
                counted.truncate(SearchPart::MAX_COUNTED);
                answers.push((node, answer));
            }
            answers
        };
        let (mut answers, more) = join(at_once, in_turn).await;
        answers.extend(more);
        answers.sort_by_key(|&(node, _)| node);
        answers
    }

    async fn ask(&self, sources: &Sources<'_>, node: NodeId, part: SearchPart) -> Result<SearchAnswer> {
        if node == sources.atlas.own {
            return block_in_place(|| {
                answering::search(self.site, &self.site.store().view(self.scope.clone()), self.terms, &part)
            });
        }
        let answer: SearchAnswer = sources.ask(node, &self.scope, &Question::Search(self.terms.clone(), part)).await?;
        if answer.is_modest(self.terms) {
            Ok(answer)
        } else {
            Err(MeshError::PeerMisbehaved("a search result past the limits"))
        }
    }

    /// Drops every mention of an article that this node would not show. The counts stay as the members gave them.
    fn drop_what_is_barred(&self, sum: &mut SearchAnswer, rules: &LocalRules) -> Result<()> {
        let bans = rules.bans()?;
        let store = self.site.store();
        let edition = self.scope.edition;
        let is_shown = |caption: &Caption| {
            edition.holds(bans.edition_of(caption.from.as_bytes(), edition))
                && store.is_taken_down(caption.id.key().short()).is_ok_and(|is_taken_down| !is_taken_down)
        };
        sum.hits.retain(|hit| is_shown(&hit.caption));
        sum.threads.retain(|thread| is_shown(&thread.first));
        sum.authors.retain(|(caption, _)| is_shown(caption));
        Ok(())
    }
}
