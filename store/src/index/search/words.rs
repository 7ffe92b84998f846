//! Says what counts as a word, for the search index and for queries alike.

use std::ops::Range;

use tantivy::tokenizer::{AsciiFoldingFilter, LowerCaser, TextAnalyzer, Token, TokenStream, Tokenizer};

/// A longer word is known by its start.
const MAX_WORD_BYTES: usize = 60;

/// Cuts text into words, without case and accents.
pub(crate) fn analyzer() -> TextAnalyzer {
    TextAnalyzer::builder(Words::default()).filter(LowerCaser).filter(AsciiFoldingFilter).build()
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

/// In scripts without spaces each character is a word, so that any run of them can be found as a phrase.
fn stands_alone(c: char) -> bool {
    matches!(c as u32, 0xe00..=0xeff | 0x2e80..=0x9fff | 0xac00..=0xd7af | 0xf900..=0xfaff | 0xff66..=0xff9f | 0x20000..)
}

#[derive(Clone, Default)]
struct Words(Token);

struct Stream<'a> {
    text: &'a str,
    token: &'a mut Token,
}

impl Tokenizer for Words {
    type TokenStream<'a> = Stream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Stream<'a> {
        self.0.reset();
        Stream { text, token: &mut self.0 }
    }
}

impl TokenStream for Stream<'_> {
    fn advance(&mut self) -> bool {
        let rest = &self.text[self.token.offset_to..];
        let Some((skipped, first)) = rest.char_indices().find(|(_, c)| c.is_alphanumeric()) else { return false };
        let rest = &rest[skipped..];
        let mut length = match stands_alone(first) {
            true => first.len_utf8(),
            false => rest.find(|c: char| !c.is_alphanumeric() || stands_alone(c)).unwrap_or(rest.len()),
        };
        // C++ and C# are not C.
        if length == 1 && first.is_alphabetic() {
            length += ["++", "#"].iter().find(|sign| rest[1..].starts_with(**sign)).map_or(0, |sign| sign.len());
        }
        self.token.offset_from = self.token.offset_to + skipped;
        self.token.offset_to = self.token.offset_from + length;
        self.token.position = self.token.position.wrapping_add(1);
        self.token.text.clear();
        self.token.text.push_str(&rest[..rest.floor_char_boundary(length.min(MAX_WORD_BYTES))]);
        true
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}
