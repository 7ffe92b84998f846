//! Brings the search index up to date, and runs one query.

use std::{collections::BTreeMap, io::ErrorKind, sync::Arc};

use anyhow::{Result, bail, ensure};
use compeer_protocol::{
    Edition, GroupName, MessageId, Scope, Time,
    keeping::{HitOrder, SearchTerms},
};
use compeer_store::{
    Advance, Error, Heading, View,
    search::{Piece, Query, Ranking, Results, WideResults},
};
use serde::{Deserialize, Serialize};

use super::operation::{Operation, run_with_progress};
use crate::service::{
    blame::{Culprit, culprits},
    node::Node,
    progress::Watcher,
};

#[derive(clap::Args, Serialize, Deserialize)]
#[command(after_help = "Example: compeer search '\"garbage collection\" lisp|scheme -java group:comp.* since:1990'")]
pub(crate) struct Search {
    /// Words, "phrases", starts*, AND, OR, NOT, brackets, from:, subject:, group:, since:, until:, date: and arrived:
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// Joined to the query
    #[arg(hide = true)]
    more: Vec<String>,
    /// How many hits to show
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(..=100_000))]
    limit: u32,
    /// Where to look: cur, pur or raw
    #[arg(long, value_name = "E", default_value = "raw")]
    edition: Edition,
    /// Also search what other members keep
    #[arg(long)]
    federation: bool,
}

/// The best hits of a search, and counts of its matches by year, group and author.
#[derive(Serialize, Deserialize)]
pub(crate) struct SearchResults {
    pub(crate) total: u64,
    pub(crate) hits: Vec<Hit>,
    years: BTreeMap<String, u64>,
    groups: BTreeMap<GroupName, u64>,
    authors: BTreeMap<String, u64>,
    /// A line for each part of the federation's archive that could not be searched.
    pub(crate) unsearched: Vec<String>,
    /// Whether only this node was searched, although it has members.
    pub(crate) local_only: bool,
    /// If a search of this node has found nothing, the parts of the query that are to blame.
    pub(crate) culprits: Vec<Culprit>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Hit {
    pub(crate) message_id: MessageId,
    pub(crate) subject: String,
    pub(crate) from: String,
    /// The article's date in the form of RFC 3339, if it has a readable one.
    pub(crate) date: Option<String>,
    pub(crate) groups: Vec<GroupName>,
    pub(crate) snippet: String,
}

impl Operation for Search {
    type Response = SearchResults;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<SearchResults> {
        if !self.federation {
            return run_with_progress(node, watcher, move |node, advance| self.find(node, advance)).await;
        }
        let query = self.text();
        query.parse::<Query>()?;
        ensure!(
            self.limit <= SearchTerms::MAX_HITS,
            "with --federation, --limit may be up to {}",
            SearchTerms::MAX_HITS
        );
        if node.store().search_lacks_articles()? {
            run_with_progress(node, watcher, update_index).await?;
        }
        let mesh = node.mesh().await?;
        // Only a node that serves, and pledges or reads through, always knows who holds what.
        if !node.is_serving() || !node.federation.reads_through() {
            mesh.take_census().await?;
        }
        let terms = SearchTerms { query, order: HitOrder::Best, hits: self.limit, ..SearchTerms::everything() };
        let (sum, unsearched) = mesh.search(&terms, &Scope::of(self.edition)).await?;
        let WideResults { results, snippets, unsearched, .. } = WideResults::new(sum, &terms, unsearched);
        Ok(SearchResults { unsearched, ..SearchResults::of(results, snippets) })
    }
}

impl Search {
    fn text(&self) -> String {
        format!("{} {}", self.query, self.more.join(" "))
    }

    fn find(&self, node: &Node, advance: Advance<'_>) -> Result<SearchResults> {
        let query: Query = self.text().parse()?;
        update_index(node, advance)?;
        let view = node.store().view(Scope::of(self.edition));
        let results = view.search(&query, Ranking::Best, 0..self.limit as usize)?;
        let body_of = |heading: &Heading| {
            view.read(heading.handle).map(|stored| view.decode(&stored.bytes).text()).unwrap_or_default()
        };
        let snippets = results.hits.iter().map(|heading| query.snippet(&body_of(heading))).collect();
        let culprits = if results.total == 0 { blame(&view, &self.text())? } else { Vec::new() };
        Ok(SearchResults {
            local_only: !node.federation.members().is_empty(),
            culprits,
            ..SearchResults::of(results, snippets)
        })
    }
}

impl SearchResults {
    fn of(results: Results, snippets: Vec<Vec<Piece>>) -> Self {
        Self {
            total: results.total,
            years: results.years().into_iter().map(|(year, count)| (year.to_string(), count)).collect(),
            hits: results.hits.into_iter().zip(snippets).map(|(heading, snippet)| hit_for(heading, snippet)).collect(),
            groups: results.groups.into_iter().collect(),
            authors: results.authors.into_iter().map(|(heading, count)| (heading.from, count)).collect(),
            unsearched: Vec::new(),
            local_only: false,
            culprits: Vec::new(),
        }
    }
}

fn blame(view: &View, text: &str) -> Result<Vec<Culprit>> {
    let parts: Vec<_> = Query::parts_of(text)?.into_iter().map(String::from).collect();
    culprits(&parts, |chosen| {
        let text = Vec::from_iter(chosen.iter().map(|&position| parts[position].as_str())).join(" ");
        let Ok(query) = text.parse() else { return Ok(None) };
        Ok(Some(view.activity(&query)?.values().sum()))
    })
}

fn update_index(node: &Node, advance: Advance<'_>) -> Result<()> {
    let updated = node.store().update_search(advance);
    if let Err(Error::File { path, cause }) = &updated
        && matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
    {
        bail!("there is no space for the search index in {path:?}: make room on that disk, and search again");
    }
    Ok(updated?)
}

fn hit_for(Heading { id, subject, from, time, groups, .. }: Heading, snippet: Vec<Piece>) -> Hit {
    let snippet = snippet.into_iter().map(|piece| piece.text).collect();
    Hit { message_id: id, subject, from, date: time.map(Time::to_rfc3339), groups, snippet }
}
