//! The passage that shows why an article was found.

use std::{cmp::Reverse, collections::BTreeSet, ops::Range};

use compeer_protocol::article::text::{is_encoded, quoted};
use serde::{Deserialize, Serialize};

use super::query::Query;
use crate::index::search::words::each_word;

const BYTES: usize = 240;
/// Shown before the first match.
const LEAD_BYTES: usize = 70;
const MAX_EXAMINED_BYTES: usize = 64 << 10;
const MAX_MATCHES: usize = 200;

/// A stretch of a snippet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    /// On one line.
    pub text: String,
    /// Whether it is what was looked for.
    #[serde(rename = "match")]
    pub is_match: bool,
}

impl Query {
    /// From the author's own words, unless only a quotation matches.
    pub fn snippet(&self, body: &str) -> Vec<Piece> {
        let lines = || body[..body.floor_char_boundary(MAX_EXAMINED_BYTES)].lines().filter(|line| !is_encoded(line));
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

    /// Where each is, and which phrase. They do not overlap.
    fn matches_in(&self, text: &str) -> Vec<(Range<usize>, usize)> {
        let (mut words, mut matches, mut next) = (Vec::new(), Vec::new(), 0);
        each_word(text, |word, range| words.push((self.phrases().flatten().find(|wanted| *wanted == word), range)));
        while next < words.len() && matches.len() < MAX_MATCHES {
            let starts_here = |phrase: &[String]| {
                words[next..].iter().map(|word| word.0).take(phrase.len()).eq(phrase.iter().map(Some))
            };
            let found = self.phrases().enumerate().find(|(_, phrase)| starts_here(phrase));
            matches.extend(
                found.map(|(which, phrase)| (words[next].1.start..words[next + phrase.len() - 1].1.end, which)),
            );
            next += found.map_or(1, |(_, phrase)| phrase.len());
        }
        matches
    }
}

fn one_line<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

/// Around the first place with the most different phrases.
fn cut(text: &str, matches: &[(Range<usize>, usize)]) -> Vec<Piece> {
    let variety = |first: usize| {
        let near =
            matches[first..].iter().take_while(|(range, _)| range.end < matches[first].0.start + BYTES - LEAD_BYTES);
        near.map(|(_, phrase)| phrase).collect::<BTreeSet<_>>().len()
    };
    let focus =
        (0..matches.len()).min_by_key(|&first| Reverse(variety(first))).map_or(0..0, |best| matches[best].0.clone());
    let mut start = text.floor_char_boundary(focus.start.saturating_sub(LEAD_BYTES));
    start += text[start..focus.start].find(' ').filter(|_| start > 0).map_or(0, |space| space + 1);
    let mut end = text.floor_char_boundary(focus.end.max(start + BYTES));
    end = text[focus.end..end].rfind(' ').filter(|_| end < text.len()).map_or(end, |space| focus.end + space);

    let (mut pieces, mut plain) = (Vec::new(), String::from(if start > 0 { "… " } else { "" }));
    for (range, _) in matches.iter().filter(move |(range, _)| range.start >= start && range.end <= end) {
        pieces.push(Piece { text: std::mem::take(&mut plain) + &text[start..range.start], is_match: false });
        pieces.push(Piece { text: text[range.clone()].into(), is_match: true });
        start = range.end;
    }
    pieces
        .push(Piece { text: plain + &text[start..end] + if end < text.len() { " …" } else { "" }, is_match: false });
    pieces.retain(|piece| !piece.text.is_empty());
    pieces
}
