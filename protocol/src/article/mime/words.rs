//! Decodes the encoded words of RFC 2047 in a header's value.

use mail_parser::parsers::MessageStream;

use crate::article::charset::{Charset, as_plain_utf8};

/// The standard allows 75 bytes, but programs have written whole subjects as one word.
const MAX_WORD_BYTES: usize = 2048;

/// An encoded word, with its transfer encoding undone.
struct Word {
    charset: Option<Charset>,
    bytes: Vec<u8>,
}

impl Word {
    /// Reads the word at the start of a text, and returns it with the text after it.
    fn take(text: &str) -> Option<(Self, &str)> {
        let start = &text[..text.floor_char_boundary(MAX_WORD_BYTES)];
        let (label, rest) = start.strip_prefix("=?")?.split_once('?')?;
        let (encoding, rest) = rest.split_once('?')?;
        let decode = match encoding {
            "B" | "b" => MessageStream::decode_base64_word,
            "Q" | "q" => MessageStream::decode_quoted_printable_word,
            _ => return None,
        };
        let (encoded, rest) = rest.split_at(rest.find("?=")? + "?=".len());
        let bytes = decode(&mut MessageStream::new(encoded.as_bytes()))?;
        // RFC 2231 puts a language after a star.
        let charset = label.split('*').next().and_then(Charset::from_label);
        Some((Self { charset, bytes }, &text[start.len() - rest.len()..]))
    }

    fn text(&self) -> String {
        match (self.charset, as_plain_utf8(&self.bytes)) {
            (Some(charset), _) => charset.decode(&self.bytes).into(),
            (None, Some(text)) => text.into(),
            (None, None) => Charset::guess([&self.bytes[..]], None).decode(&self.bytes).into(),
        }
    }
}

/// Neighbouring words of one character set are decoded together, since a character may lie across two of them.
pub(super) fn decode_words(mut line: &str) -> String {
    let mut decoded = String::with_capacity(line.len());
    while let Some(start) = line.find("=?") {
        decoded.push_str(&line[..start]);
        let Some((mut word, mut rest)) = Word::take(&line[start..]) else {
            decoded.push_str("=?");
            line = &line[start + "=?".len()..];
            continue;
        };
        while let Some((next, after)) = Word::take(rest.trim_ascii_start()) {
            if next.charset == word.charset && word.charset.is_none_or(Charset::is_stateless) {
                word.bytes.extend(next.bytes);
            } else {
                decoded.push_str(&word.text());
                word = next;
            }
            rest = after;
        }
        decoded.push_str(&word.text());
        line = rest;
    }
    decoded + line
}

#[cfg(test)]
mod tests {
    use data_encoding::BASE64;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_space_between_two_words_is_dropped() {
        for (line, expected) in [
            ("Re: =?iso-8859-1?Q?F=E4hre?=  =?utf-8*de?q?_f=C3=A4hrt?= ab", "Re: Fähre fährt ab"),
            ("=?iso-2022-jp?B?GyRCRU8bKEI=?= =?iso-2022-jp?B?GyRCQSUbKEI=?=", "渡船"),
            ("=?unknown-8bit?q?Br=FCcke_=FCber?=", "Brücke über"),
            ("a =? b =?utf-8?x?c?= =?utf-8?q?d", "a =? b =?utf-8?x?c?= =?utf-8?q?d"),
        ] {
            assert_eq!(decode_words(line), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_text_may_be_cut_into_words_anywhere(text in "[a-zя船 ]{1,30}", size in 1..9usize) {
            let words = text.as_bytes().chunks(size).map(|bytes| format!("=?UTF-8?B?{}?=", BASE64.encode(bytes)));
            prop_assert_eq!(decode_words(&Vec::from_iter(words).join(" ")), text);
        }

        #[test]
        fn what_has_no_whole_word_stays(line in "(=\\?|\\?q\\?|a|é| ){0,12}") {
            prop_assume!(!line.contains("?="));
            prop_assert_eq!(decode_words(&line), line);
        }
    }
}
