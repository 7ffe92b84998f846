//! The passage that shows why an article was found.

use std::{cmp::Reverse, collections::BTreeSet, ops::Range};

use compeer_protocol::article::text::{is_encoded, quoted};
use serde::{Deserialize, Serialize};

use super::query::Query;
use crate::index::search::words::each_word;

const SNIPPET_BYTES: usize = 240;
/// This much text is shown before the first match.
const LEAD_BYTES: usize = 70;
/// A long body is examined in stretches of this size, until one has a match.
const STRETCH_BYTES: usize = 64 << 10;
/// The search index has no more of a body than this many stretches.
const MAX_STRETCHES: usize = 17;
const MAX_MATCHES: usize = 200;

/// A stretch of a snippet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    /// The text, without line ends.
    pub text: String,
    /// Whether this text is what was looked for.
    #[serde(rename = "match")]
    pub is_match: bool,
}

impl Query {
    /// Cuts a passage from a body to show the matches.
    /// It is from the author's own words, unless only a quotation matches.
    pub fn snippet(&self, body: &str) -> Vec<Piece> {
        let has_match = |pieces: &Vec<Piece>| pieces.iter().any(|piece| piece.is_match);
        let mut snippets = stretches(body).take(MAX_STRETCHES).map(|stretch| self.snippet_of_stretch(stretch));
        let first = snippets.next().unwrap_or_default();
        let has_words = self.phrases().chain(self.prefixes()).next().is_some();
        if has_match(&first) || !has_words { first } else { snippets.find(has_match).unwrap_or(first) }
    }

    fn snippet_of_stretch(&self, stretch: &str) -> Vec<Piece> {
        let lines = || stretch.lines().filter(|line| !is_encoded(line));
        let own = one_line(lines().filter(|line| quoted(line).is_none()));
        let matches = self.matches_in(&own);
        if matches.is_empty() {
            let quotation = one_line(lines().filter_map(quoted));
            let matches = self.matches_in(&quotation);
            if !matches.is_empty() || own.is_empty() {
                return cut(&quotation, &matches);
            }
        }
        cut(&own, &matches)
    }

    /// Finds the query's phrases in a text. Gives the range of each match, with the number of its phrase.
    /// No two overlap.
    fn matches_in(&self, text: &str) -> Vec<(Range<usize>, usize)> {
        let phrases: Vec<_> = self.phrases().chain(self.prefixes()).collect();
        let whole_words: Vec<_> = self.phrases().flatten().collect();
        let prefixes: Vec<_> = self.prefixes().flatten().collect();
        // To spare copying, each word of the text is kept as the query's word that fits it, or as `None`.
        let mut words = Vec::new();
        each_word(text, |word, range| {
            let equal = whole_words.iter().find(|wanted| **wanted == word);
            let fitting = equal.or_else(|| prefixes.iter().find(|prefix| word.starts_with(prefix.as_str())));
            words.push((fitting.copied(), range));
        });
        let mut matches = Vec::new();
        let mut next = 0;
        while next < words.len() && matches.len() < MAX_MATCHES {
            let ahead = &words[next..];
            let starts_here =
                |phrase: &[String]| ahead.iter().map(|(word, _)| *word).take(phrase.len()).eq(phrase.iter().map(Some));
            let Some((number, phrase)) = phrases.iter().enumerate().find(|(_, phrase)| starts_here(phrase)) else {
                next += 1;
                continue;
            };
            let (_, first) = &ahead[0];
            let (_, last) = &ahead[phrase.len() - 1];
            matches.push((first.start..last.end, number));
            next += phrase.len();
        }
        matches
    }
}

/// Cuts a body into stretches, between words where it can.
fn stretches(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut end = rest.floor_char_boundary(STRETCH_BYTES);
        if end < rest.len() {
            end = rest[..end].rfind(char::is_whitespace).filter(|&space| space > 0).unwrap_or(end);
        }
        let (stretch, after) = rest.split_at(end);
        rest = after;
        if stretch.is_empty() { None } else { Some(stretch) }
    })
}

fn one_line<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

/// Cuts a snippet from a text, and divides it into the matches and the text between them.
fn cut(text: &str, matches: &[(Range<usize>, usize)]) -> Vec<Piece> {
    let shown = passage_around(text, best_match(matches));
    let mut pieces = Vec::new();
    let mut plain = String::from(if shown.start > 0 { "… " } else { "" });
    let mut position = shown.start;
    for (range, _) in matches.iter().filter(|(range, _)| range.start >= shown.start && range.end <= shown.end) {
        plain += &text[position..range.start];
        pieces.push(Piece { text: plain, is_match: false });
        pieces.push(Piece { text: text[range.clone()].into(), is_match: true });
        plain = String::new();
        position = range.end;
    }
    plain += &text[position..shown.end];
    if shown.end < text.len() {
        plain += " …";
    }
    pieces.push(Piece { text: plain, is_match: false });
    pieces.retain(|piece| !piece.text.is_empty());
    pieces
}

/// The first of the matches that have the most different phrases close behind them.
fn best_match(matches: &[(Range<usize>, usize)]) -> Range<usize> {
    let phrases_near = |first: usize| {
        let reach = matches[first].0.start + SNIPPET_BYTES - LEAD_BYTES;
        let near = matches[first..].iter().take_while(|(range, _)| range.end < reach);
        near.map(|(_, phrase)| phrase).collect::<BTreeSet<_>>().len()
    };
    match (0..matches.len()).min_by_key(|&first| Reverse(phrases_near(first))) {
        Some(best) => matches[best].0.clone(),
        None => 0..0,
    }
}

/// The part of a text to show around `focus`. It starts and ends at a space where it can.
fn passage_around(text: &str, focus: Range<usize>) -> Range<usize> {
    let mut start = text.floor_char_boundary(focus.start.saturating_sub(LEAD_BYTES));
    if start > 0
        && let Some(space) = text[start..focus.start].find(' ')
    {
        start += space + 1;
    }
    let mut end = text.floor_char_boundary(focus.end.max(start + SNIPPET_BYTES));
    if end < text.len()
        && let Some(space) = text[focus.end..end].rfind(' ')
    {
        end = focus.end + space;
    }
    start..end
}
