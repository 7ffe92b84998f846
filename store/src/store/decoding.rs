//! Decodes articles with the character sets that the operator has named.

use compeer_protocol::article::{Charsets, Decoded};

use super::state::Store;

impl Store {
    /// Sets the character sets for text that declares none. If they are new, search indexes all articles again.
    pub fn set_charsets(&self, charsets: Charsets) {
        self.charsets.store(charsets.into());
    }

    /// Decodes an article for people to read.
    pub fn decode<'a>(&self, article: &'a [u8]) -> Decoded<'a> {
        Decoded::with_charsets(article, &self.charsets.load())
    }
}
