//! Recognises an article in bytes that are too broken to be parsed.

use std::collections::BTreeSet;

use compeer_protocol::{MessageId, ShortKey};

/// How much of a header's value is examined. This leaves room for the longest id, after a comment or a fold.
const MAX_VALUE_BYTES: usize = 1024;

/// Whether a `Message-ID` header, or the first line of a record, gives one of these articles' ids.
/// A reply, which only names one of the articles in `References`, does not count.
pub(crate) fn has_article(bytes: &[u8], keys: &BTreeSet<ShortKey>) -> bool {
    let header_colons = memchr::memchr_iter(b':', bytes).filter(|&colon| ends_in_header_name(&bytes[..colon]));
    let equals_signs = memchr::memmem::find_iter(bytes, b" id=<").map(|start| start + " id".len());
    let mut ids = header_colons.chain(equals_signs).filter_map(|separator| id_at(&bytes[separator + 1..]));
    ids.any(|id| keys.contains(&id.key().short()))
}

fn ends_in_header_name(bytes: &[u8]) -> bool {
    let Some((before, name)) = bytes.split_last_chunk::<10>() else { return false };
    name.eq_ignore_ascii_case(b"Message-ID") && before.last().is_none_or(|byte| b"\r\n".contains(byte))
}

fn id_at(value: &[u8]) -> Option<MessageId> {
    let value = value[..value.len().min(MAX_VALUE_BYTES)].trim_ascii_start();
    let line = value.split(|byte| b"\r\n".contains(byte)).next()?.trim_ascii_end();
    match MessageId::all_in(line).next() {
        Some(id) => id.parse().ok(),
        None => MessageId::from_bytes(&[b"<", line, b">"].concat()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tests::{key, seeded};

    #[test]
    fn an_article_is_known_by_its_own_id_alone() {
        for (text, is_it) in [
            ("Message-ID: <1@made-up.example>", true),
            ("Subject: Old\rmessage-id:<1@made-up.example>\r", true),
            ("Message-Id:\r\n\t<1@made-up.example>\r\n", true),
            ("Message-ID: 1@made-up.example \nReferences: <2@made-up.example>\n", true),
            ("\0#! article 9 seq=7 id=<1@made-up.example> arr", true),
            ("Message-ID: <2@made-up.example>\nReferences: <1@made-up.example>\n", false),
            ("Resent-Message-ID: <1@made-up.example>\n", false),
            ("Message-ID: <11@made-up.example>\n", false),
        ] {
            assert_eq!(has_article(text.as_bytes(), &[key(1).short()].into()), is_it, "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded(300))]
        #[test]
        fn it_is_found_among_any_bytes(before: Vec<u8>, after in "(Message-ID:| id=<|<|>|\n| |é){0,9}") {
            let bytes = [&before[..], b"\nMessage-ID: <1@made-up.example>", after.as_bytes()].concat();
            prop_assert!(has_article(&bytes, &[key(1).short()].into()));
            prop_assert!(!has_article(&bytes, &[key(2).short()].into()));
        }
    }
}
