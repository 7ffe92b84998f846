//! Quick searches through short texts, such as headers, for bytes that are seldom there.
//!
//! Unlike `any`, these never stop early, and so are compiled to look at many bytes at a time.

pub(crate) fn has_byte(text: &[u8], is_sought: impl Fn(u8) -> bool) -> bool {
    text.iter().fold(false, |found, &byte| found | is_sought(byte))
}

/// Whether any two neighbouring bytes are as sought.
pub(crate) fn has_pair(text: &[u8], are_sought: impl Fn(u8, u8) -> bool) -> bool {
    let pairs = text.iter().zip(text.get(1..).unwrap_or_default());
    pairs.fold(false, |found, (&first, &second)| found | are_sought(first, second))
}

/// Whether a trimmed text has words, and one plain space between each two. Nearly every header's value is like that.
pub(crate) fn is_singly_spaced(text: &[u8]) -> bool {
    !text.is_empty() && !has_pair(text, |first, second| (first < b' ') | (first == b' ') & (second == b' '))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]
        #[test]
        fn a_singly_spaced_text_is_its_words_joined_by_spaces(text in "[ab  \t\r\n\x0c]{0,8}") {
            let text = text.trim_ascii();
            let joined = Vec::from_iter(text.split_ascii_whitespace()).join(" ");
            prop_assert_eq!(is_singly_spaced(text.as_bytes()), !text.is_empty() && text == joined);
        }
    }
}
