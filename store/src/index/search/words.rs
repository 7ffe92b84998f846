//! Says what counts as a word, for the search index and for queries alike.

use std::ops::Range;

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use tantivy::tokenizer::{AsciiFoldingFilter, LowerCaser, RawTokenizer, TextAnalyzer, Token, TokenStream, Tokenizer};

/// A longer word is known by its start.
const MAX_WORD_BYTES: usize = 60;
/// A short word is copied as this many bytes, and then cut. A copy of a fixed length needs no call and no branch.
const COPIED_BYTES: usize = 16;
/// The lowest bit of each of eight bytes.
const LOW_BITS: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = LOW_BITS << 7;

/// Cuts text into words, without case and accents.
pub(crate) fn analyzer() -> TextAnalyzer {
    let folder = TextAnalyzer::builder(RawTokenizer::default()).filter(LowerCaser).filter(AsciiFoldingFilter).build();
    TextAnalyzer::from(Words { token: Token::default(), lowered: String::new(), folder })
}

/// Visits each word of a text, with its range of bytes.
pub(crate) fn each_word(text: &str, mut visit: impl FnMut(&str, Range<usize>)) {
    analyzer().token_stream(text).process(&mut |token| visit(&token.text, token.offset_from..token.offset_to));
}

pub(crate) fn words_of(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    each_word(text, |word, _| words.push(word.to_owned()));
    words
}

/// Whether an indexed word is so long that it may be only the start of the real one.
pub(crate) fn may_be_cut(word: &[u8]) -> bool {
    word.len() + char::MAX.len_utf8() > MAX_WORD_BYTES
}

/// Whether a character is an accent of Latin, Greek or Cyrillic that is written after its letter.
fn is_accent(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}')
}

/// Whether a character voices the Japanese syllable before it.
fn is_voicing_mark(c: char) -> bool {
    matches!(c, '\u{3099}' | '\u{309a}')
}

/// Writes a word in one way, however its accents were encoded, and takes them off.
fn without_accents(word: &str) -> String {
    let mut bare = String::with_capacity(word.len());
    for c in DecomposingNormalizerBorrowed::new_nfd().normalize_iter(word.chars()) {
        // The Cyrillic й is a letter of its own.
        let is_short_i = c == '\u{306}' && bare.ends_with(['и', 'И']);
        if !is_accent(c) || is_short_i {
            bare.push(if c == 'ς' { 'σ' } else { c });
        }
    }
    ComposingNormalizerBorrowed::new_nfc().normalize(&bare).into_owned()
}

/// In scripts without spaces each character is a word, so that any run of them can be found as a phrase.
fn stands_alone(c: char) -> bool {
    matches!(c as u32, 0xe00..=0xeff | 0x2e80..=0x9fff | 0xac00..=0xd7af | 0xf900..=0xfaff | 0xff66..=0xff9f | 0x20000..)
}

/// The range of bytes of the first word at or after `from`, by the rules for all scripts.
fn next_word(text: &str, from: usize) -> Option<Range<usize>> {
    let (skipped, first) = text[from..].char_indices().find(|(_, c)| c.is_alphanumeric())?;
    let start = from + skipped;
    let rest = &text[start..];
    let goes_on = |c| {
        if stands_alone(first) { is_voicing_mark(c) } else { is_accent(c) || (c.is_alphanumeric() && !stands_alone(c)) }
    };
    let mut length = rest.len() - rest[first.len_utf8()..].trim_start_matches(goes_on).len();
    // C++ and C# are not C.
    if length == 1 && first.is_alphabetic() {
        length += ["++", "#"].iter().find(|sign| rest[1..].starts_with(**sign)).map_or(0, |sign| sign.len());
    }
    Some(start..start + length)
}

/// Finds the same word as [`next_word`], but faster. Gives `None` if it meets anything but plain ASCII words.
#[inline(always)]
fn next_plain_word(text: &[u8], from: usize) -> Option<Range<usize>> {
    let mut start = from;
    loop {
        let eight = eight_bytes(text, start)?;
        let skipped = leading_unmarked(letters_and_digits(eight) | eight & HIGH_BITS);
        start += skipped;
        if skipped < 8 {
            break;
        }
    }
    let mut end = start;
    loop {
        let length = leading_unmarked(!letters_and_digits(eight_bytes(text, end)?) & HIGH_BITS);
        end += length;
        if length < 8 {
            break;
        }
    }
    let may_go_on = matches!(text[end], b'+' | b'#' | 0x80..);
    if may_go_on || end - start > MAX_WORD_BYTES { None } else { Some(start..end) }
}

#[inline(always)]
fn eight_bytes(text: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*text.get(at..)?.first_chunk()?))
}

/// Marks those of eight bytes that are ASCII letters or digits, by their high bits.
/// Looking at eight at once spares the branch at the end of each word, which the processor cannot predict.
#[inline(always)]
fn letters_and_digits(eight: u64) -> u64 {
    let at_least = |bytes: u64, lowest: u8| bytes.wrapping_add(LOW_BITS * u64::from(0x80 - lowest));
    let between = |bytes: u64, first: u8, last: u8| at_least(bytes, first) & !at_least(bytes, last + 1);
    let seven_bits = eight & !HIGH_BITS;
    let lower_case = seven_bits | (LOW_BITS * 0x20);
    (between(seven_bits, b'0', b'9') | between(lower_case, b'a', b'z')) & !eight & HIGH_BITS
}

/// How many of eight bytes come before the first that is marked.
#[inline(always)]
fn leading_unmarked(marks: u64) -> usize {
    marks.trailing_zeros() as usize / 8
}

#[derive(Clone)]
struct Words {
    token: Token,
    /// The text with its ASCII letters in lower case.
    lowered: String,
    /// Takes the case and the accents from one word that is not plain ASCII.
    folder: TextAnalyzer,
}

struct Stream<'a> {
    text: &'a str,
    token: &'a mut Token,
    folder: &'a mut TextAnalyzer,
}

impl Tokenizer for Words {
    type TokenStream<'a> = Stream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Stream<'a> {
        self.token.reset();
        self.lowered.clear();
        self.lowered.push_str(text);
        self.lowered.make_ascii_lowercase();
        Stream { text: &self.lowered, token: &mut self.token, folder: &mut self.folder }
    }
}

impl Stream<'_> {
    /// Makes the token's text from a plain word.
    #[inline(always)]
    fn copy(&mut self, word: Range<usize>) {
        let text = &mut self.token.text;
        match self.text.get(word.start..word.start + COPIED_BYTES) {
            Some(word_and_more) if word.len() <= COPIED_BYTES => {
                text.push_str(word_and_more);
                text.truncate(word.len());
            }
            _ => text.push_str(&self.text[word]),
        }
    }

    /// Makes the token's text from a word in any script, whose ASCII letters are in lower case already.
    #[inline(never)]
    fn fold(&mut self, word: &str) {
        let text = &mut self.token.text;
        if word.is_ascii() {
            text.push_str(word);
        } else if let Some(folded) = self.folder.token_stream(&without_accents(word)).next() {
            text.push_str(&folded.text);
        }
        text.truncate(text.floor_char_boundary(MAX_WORD_BYTES));
    }
}

impl TokenStream for Stream<'_> {
    fn advance(&mut self) -> bool {
        let from = self.token.offset_to;
        self.token.text.clear();
        let word = if let Some(word) = next_plain_word(self.text.as_bytes(), from) {
            self.copy(word.clone());
            word
        } else if let Some(word) = next_word(self.text, from) {
            self.fold(&self.text[word.clone()]);
            word
        } else {
            return false;
        };
        self.token.offset_from = word.start;
        self.token.offset_to = word.end;
        self.token.position = self.token.position.wrapping_add(1);
        true
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tests::seeded;

    #[test]
    fn words_lose_their_case_and_accents() {
        let text = "The CAFÉ of Ångström has C++, C# and ПРИВЕТ 日本 in 1993.";
        assert_eq!(words_of(text).join(" "), "the cafe of angstrom has c++ c# and привет 日 本 in 1993");
        assert_eq!(words_of(&format!("{} and so on", "X".repeat(70)))[0], "x".repeat(MAX_WORD_BYTES));
        assert_eq!(words_of("cafe\u{301}s ΛΌΓΟΣ λόγος ёж か\u{3099}"), words_of("cafés λογος λογος еж が"));
        assert_eq!(words_of("мои\u{306} мой мои が"), ["мой", "мой", "мои", "が"]);
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn a_plain_word_is_whole_whatever_follows_it(
            words in prop::collection::vec(("[a-zA-Z0-9]{1,20}", "[ .—]{1,9}"), 0..12),
        ) {
            let text: String = words.iter().map(|(word, gap)| format!("{word}{gap}")).collect();
            let expected: Vec<_> = words.iter().map(|(word, _)| word.to_lowercase()).collect();
            prop_assert_eq!(words_of(&text), expected);
        }

        #[test]
        fn the_fast_way_finds_the_same_words(text in "([\\x00-\\x7f]|[a-zA-Z0-9]{1,12}| {1,12}|é|語|—|C\\+\\+){0,30}") {
            for (from, _) in text.char_indices() {
                if let Some(word) = next_plain_word(text.as_bytes(), from) {
                    prop_assert_eq!(Some(word), next_word(&text, from));
                }
            }
        }
    }
}
