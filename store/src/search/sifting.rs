//! Tells from the search index which bodies cannot contain a piece of text, so that they need not be read.

use compeer_protocol::{GroupName, ShortKey};
use rustc_hash::FxHashSet;

use super::{
    matching::Matcher,
    query::{Condition, Letters, Query},
};
use crate::{
    base::{error::Result, position::Seq},
    index::search::{columns::Match, schema::FIELDS},
    view::scoped::{Handle, View},
};

/// Shorter runs of letters are in nearly every article.
const MIN_LETTERS: usize = 3;
/// The index keeps only the start of a long word, so only the start of a long run can be looked up.
const MAX_LETTERS: usize = 32;
/// Reading one article takes about as long as going through this many words of the index's dictionary.
const WORDS_PER_ARTICLE: u64 = 500;

/// The articles of one group whose bodies are known to lack a piece of text. The default knows of none.
#[derive(Default)]
pub struct Lacking {
    keys: FxHashSet<ShortKey>,
    /// The search index knows nothing of later records, such as another text under the same id.
    last_indexed: Seq,
}

impl Lacking {
    /// Whether this article is known to lack the text. If it is not, only reading it can tell.
    pub fn includes(&self, key: ShortKey, handle: Handle) -> bool {
        handle.seq() <= self.last_indexed && self.keys.contains(&key)
    }
}

impl View {
    /// Finds articles whose decoded bodies do not contain `text`, in any case and even within a word.
    pub fn bodies_lacking(&self, group: &GroupName, text: &str) -> Result<Lacking> {
        // The index has no bodies of the articles that other members keep.
        let Some(letters) = most_telling_letters(text).filter(|_| self.elsewhere().is_none()) else {
            return Ok(Lacking::default());
        };
        let matcher = Matcher::of(self)?;
        let articles = self.group(group.as_str()).map_or(0, |group| u64::from(group.count));
        if !letters.starts_a_word && matcher.dictionary_words()? > articles * WORDS_PER_ARTICLE {
            return Ok(Lacking::default());
        }
        let query = Query::default().in_group(group.clone()).without(Condition::MayContain(letters));
        let plan = matcher.plan(&query, false)?;
        let mut keys = FxHashSet::default();
        for segment in matcher.segments() {
            matcher.each_window(&plan, segment, |docs, _| {
                let found = docs.iter().map(|&doc| Match { columns: segment.columns, doc });
                // An article that has changed since it was indexed may have another text now.
                let unchanged = found.filter(|found| !matcher.snapshot.stale.contains_key(&found.key_high()));
                keys.extend(unchanged.map(Match::key));
            })?;
        }
        Ok(Lacking { keys, last_indexed: matcher.snapshot.indexed.seq })
    }
}

impl Matcher<'_> {
    fn dictionary_words(&self) -> Result<u64> {
        let mut words = 0;
        for segment in self.segments() {
            for field in [FIELDS.own, FIELDS.quoted] {
                words += segment.reader.inverted_index(field)?.terms().num_terms() as u64;
            }
        }
        Ok(words)
    }
}

/// The longest run of ASCII letters and digits. One after a space is preferred, since it is quicker to look up.
fn most_telling_letters(text: &str) -> Option<Letters> {
    let mut runs = Vec::new();
    for (position, word) in text.split(' ').enumerate() {
        for (index, run) in word.split(|c: char| !c.is_ascii_alphanumeric()).enumerate() {
            let text = run[..run.len().min(MAX_LETTERS)].to_ascii_lowercase();
            runs.push(Letters { text, starts_a_word: position > 0 && index == 0 });
        }
    }
    runs.retain(|run| run.text.len() >= MIN_LETTERS);
    runs.into_iter().max_by_key(|run| (run.starts_a_word, run.text.len()))
}
