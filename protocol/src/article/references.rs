//! Finds Message-IDs among the prose, comments and folds that `References` and `In-Reply-To` have had.

use std::borrow::Cow;

use crate::{message_id::MessageId, scan::has_pair};

/// Takes out comments, and the white space that folding has put between an id's brackets.
pub(super) fn tidied(value: &[u8]) -> Cow<'_, [u8]> {
    if has_only_ids(value) {
        return value.into();
    }
    let last_closing = memchr::memrchr(b')', value).unwrap_or(0);
    let mut tidy = Vec::with_capacity(value.len());
    let (mut is_in_id, mut is_in_comment) = (false, false);
    for (position, &byte) in value.iter().enumerate() {
        match byte {
            _ if is_in_comment => is_in_comment = byte != b')',
            b'(' if !is_in_id && position < last_closing => is_in_comment = true,
            _ if is_in_id && byte.is_ascii_whitespace() => {}
            _ => {
                is_in_id = byte == b'<' || (is_in_id && byte != b'>');
                tidy.push(byte);
            }
        }
    }
    tidy.into()
}

/// Whether every word is in angle brackets.
fn has_only_ids(value: &[u8]) -> bool {
    let is_space = |byte: u8| byte.is_ascii_whitespace();
    let starts_badly = |before, byte| is_space(before) & !is_space(byte) & (byte != b'<');
    let ends_badly = |byte, after| is_space(after) & !is_space(byte) & (byte != b'>');
    matches!(value.trim_ascii(), [] | [b'<', .., b'>'])
        && !has_pair(value, |first, second| starts_badly(first, second) | ends_badly(first, second))
}

/// Prose may stand before the id or after it. Whatever is in brackets within the prose is somebody's address.
pub(super) fn id_replied_to(value: &[u8]) -> Option<&str> {
    let value = value.trim_ascii();
    let ids = || MessageId::all_in(value).filter(|id| id.contains(['@', '.']));
    let first = ids().next().filter(|id| value.starts_with(id.as_bytes()) && !has_only_ids(value));
    first.or(ids().next_back().filter(|id| value.strip_suffix(b".").unwrap_or(value).ends_with(id.as_bytes())))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::article::head::Head;

    proptest! {
        #![proptest_config(crate::seeded(2000))]
        #[test]
        fn only_words_in_brackets_are_ids(text in "(<a>|<a>|<|>|b| | |\r\n\t){0,6}") {
            let is_in_brackets = |word: &str| matches!(word.as_bytes(), [b'<', .., b'>']);
            prop_assert_eq!(has_only_ids(text.as_bytes()), text.split_ascii_whitespace().all(is_in_brackets));
        }
    }

    #[test]
    fn ids_are_told_from_addresses() {
        for (header, expected) in [
            ("References: <a@x>\r\n <b@\r\n x>", "<a@x> <b@x>"),
            ("References: <a(1)@x>, <b@x> (Bo <bo@y>)\r\nIn-Reply-To: <c@x>", "<a(1)@x> <b@x>"),
            ("References: :-( <a@x>", "<a@x>"),
            ("References: none\r\nIn-Reply-To: <a@x> <b@x>", "<b@x>"),
            ("In-Reply-To: <a@x> from \"Bo\" <bo@y>", "<a@x>"),
            ("In-Reply-To: Message from Bo <bo@y> of Monday <a@x>.", "<a@x>"),
            ("In-Reply-To: Your message <a@x> (Monday)", "<a@x>"),
            ("In-Reply-To: Bo <bo@y>'s message of Monday", ""),
            ("In-Reply-To: <Bo Birch>", ""),
        ] {
            let references = Head::parse(header.as_bytes()).references();
            assert_eq!(Vec::from_iter(MessageId::all_in(&references)).join(" "), expected, "{header}");
        }
    }
}
