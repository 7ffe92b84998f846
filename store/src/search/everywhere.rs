//! The results of a search of all that the members keep, in the form of this node's own results.

use compeer_protocol::keeping::{SearchAnswer, SearchTerms};

use super::{
    results::{MAX_COUNTED, Results},
    snippet::Piece,
    threads::Conversation,
};
use crate::view::heading::Heading;

/// What the members have found together. The headings' handles cannot be read, so find an article by its id first.
#[derive(Debug)]
pub struct WideResults {
    /// The counts, and the first hits.
    pub results: Results,
    /// A snippet for each of the hits.
    pub snippets: Vec<Vec<Piece>>,
    /// The longest threads.
    pub threads: Vec<Conversation>,
    /// A line for each part of the archive that could not be searched.
    pub unsearched: Vec<String>,
}

impl WideResults {
    /// Cuts the sum of the members' answers down to what the terms ask for.
    pub fn new(sum: SearchAnswer, terms: &SearchTerms, unsearched: Vec<String>) -> Self {
        let mut hits = Vec::new();
        let mut snippets = Vec::new();
        for hit in sum.hits.into_iter().take(terms.hits as usize) {
            hits.push(Heading::from(hit.caption));
            snippets.push(hit.snippet.into_iter().map(|(text, is_match)| Piece { text, is_match }).collect());
        }
        let threads = sum.threads.into_iter().take(terms.threads as usize);
        let threads = threads.map(|thread| Conversation {
            first: thread.first.into(),
            articles: thread.articles,
            latest: thread.latest,
        });
        let results = Results {
            total: sum.months.iter().map(|(_, count)| count).sum(),
            hits,
            months: sum.months.into_iter().collect(),
            groups: sum.groups.into_iter().take(MAX_COUNTED).collect(),
            authors: sum
                .authors
                .into_iter()
                .take(MAX_COUNTED)
                .map(|(caption, count)| (caption.into(), count))
                .collect(),
        };
        Self { results, snippets, threads: threads.collect(), unsearched }
    }
}
