//! Writes a header's text in ASCII, as the encoded words of RFC 2047.

use std::borrow::Cow;

use data_encoding::BASE64;

/// A line with an encoded word may have 76 characters. A word of this many bytes leaves room for a header's name.
const BYTES_IN_WORD: usize = 39;

/// Returns ASCII text as it is, and any other text as encoded words with spaces between them.
pub fn in_ascii(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { encoded_words(text).join(" ").into() }
}

/// Returns any text as encoded words. White space must be put between them.
pub fn encoded_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(BYTES_IN_WORD));
        words.push(format!("=?UTF-8?B?{}?=", BASE64.encode(piece.as_bytes())));
        rest = after;
    }
    words
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::article::Decoded;

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn what_is_encoded_is_decoded(text in "ü[a-zéж橋 ]{0,80}ж") {
            let encoded = in_ascii(&text);
            prop_assert!(encoded.is_ascii() && encoded.split(' ').all(|word| word.len() <= 75));
            prop_assert_eq!(Decoded::lone_value(encoded.as_bytes()), Some(text.clone()));
        }
    }
}
