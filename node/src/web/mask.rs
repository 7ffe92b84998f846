//! Masks mail addresses, so that spammers cannot harvest them from the web reader.

use compeer_protocol::{
    MessageId,
    article::{Decoded, Field, Head},
};

/// These headers hold Message-IDs, which look like addresses. They are not masked, since threads and links need them.
const ID_HEADERS: [&str; 3] = ["Message-ID", "References", "Supersedes"];
/// After one of these words, what stands in angle brackets is a Message-ID.
const WORDS_BEFORE_IDS: [&str; 6] = ["article", "message", "message-id:", "references:", "news:", "artikel"];

/// Tells whether something in angle brackets is known to be a Message-ID, and no mail address.
pub(super) type IdTest<'a> = &'a dyn Fn(&MessageId) -> bool;

/// Masks each address in `text`, so that `ansa.k@made-up.example` becomes `ans...@made-up.example`. Links and
/// Message-IDs stay as they are.
pub(super) fn bytes(text: &[u8], is_id: IdTest<'_>) -> Vec<u8> {
    let mut masked = Vec::with_capacity(text.len());
    let mut word_before: &[u8] = b"";
    for piece in text.split_inclusive(|byte| byte.is_ascii_whitespace() || b"<>\"".contains(byte)) {
        let is_bracketed = masked.ends_with(b"<") && piece.ends_with(b">");
        let is_kept = || is_link(piece) || (is_bracketed && is_message_id(piece, word_before, is_id));
        if !piece.contains(&b'@') || is_kept() {
            masked.extend_from_slice(piece);
        } else {
            masked.extend(without_addresses(piece));
        }
        if piece.iter().any(u8::is_ascii_alphanumeric) {
            word_before = piece[..piece.len() - 1].trim_ascii();
        }
    }
    masked
}

fn is_link(piece: &[u8]) -> bool {
    let from_letter = &piece[piece.iter().take_while(|byte| !byte.is_ascii_alphanumeric()).count()..];
    ["http://", "https://", "ftp://", "news:"].iter().any(|scheme| from_letter.starts_with(scheme.as_bytes()))
}

/// `piece` is what follows a `<`.
fn is_message_id(piece: &[u8], word_before: &[u8], is_id: IdTest<'_>) -> bool {
    let is_announced = WORDS_BEFORE_IDS.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(word_before));
    MessageId::from_bytes(&[b"<", piece].concat()).is_some_and(|id| is_announced || is_id(&id))
}

fn without_addresses(text: &[u8]) -> Vec<u8> {
    let is_local_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._%+-!'".contains(byte);
    let mut masked = Vec::with_capacity(text.len());
    for (at, &byte) in text.iter().enumerate() {
        if byte == b'@' && text.get(at + 1).is_some_and(|next| next.is_ascii_alphanumeric() || *next == b'[') {
            let local_length = text[..at].iter().rev().take_while(is_local_part).count();
            let kept_length = (local_length / 2).min(3);
            masked.truncate(masked.len() - local_length + kept_length);
            if local_length > 0 {
                masked.extend_from_slice(b"...");
            }
        }
        masked.push(byte);
    }
    masked
}

pub(super) fn text(text: &str, is_id: IdTest<'_>) -> String {
    String::from_utf8_lossy(&bytes(text.as_bytes(), is_id)).into_owned()
}

pub(super) fn is_id_header(name: &str) -> bool {
    ID_HEADERS.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// Masks an attachment. A binary one stays as it is, since masking would only damage it.
pub(super) fn file(contents: &[u8], is_id: IdTest<'_>) -> Vec<u8> {
    if contents.contains(&0) { contents.to_vec() } else { bytes(contents, is_id) }
}

/// Masks a whole article as it is stored, including the addresses inside its encoded parts.
pub(super) fn article(article: &[u8], is_id: IdTest<'_>) -> Vec<u8> {
    let article = Decoded::recode(article, |sent, contents| {
        // A part that is not encoded is masked below, with the rest of the body.
        if sent == contents {
            return None;
        }
        let masked = file(contents, is_id);
        if masked == contents { None } else { Some(masked) }
    });
    let head = Head::parse(&article);
    let mut masked: Vec<_> = head.fields().iter().flat_map(|field| header(field, is_id)).collect();
    masked.extend_from_slice(b"\r\n");
    masked.extend(bytes(head.body(), is_id));
    masked
}

fn header(field: &Field<'_>, is_id: IdTest<'_>) -> Vec<u8> {
    if ID_HEADERS.iter().any(|name| field.is(name)) {
        return field.lines().to_vec();
    }
    let at_signs = |text: &[u8]| text.iter().filter(|&&byte| byte == b'@').count();
    match Decoded::lone_value(field.value()) {
        // If encoded words (RFC 2047) hide an address, the header is given decoded, so that the address can be masked.
        Some(decoded) if at_signs(decoded.as_bytes()) > at_signs(field.value()) => {
            bytes(&[field.name(), b": ", decoded.as_bytes(), b"\r\n"].concat(), is_id)
        }
        _ => bytes(field.lines(), is_id),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn links_and_ids_are_not_taken_for_addresses() {
        let is_id = |id: &MessageId| id.as_str() == "<held@a.example>";
        let kept = "In article\n> <123456@a.example>, see (https://a.example/@ansa/x@y), <held@a.example>, news:9876@a.example";
        assert_eq!(text(kept, &is_id), kept);
        assert_eq!(
            text("Ansa <ansa@a.example> mailto:ansa@a.example the article by <ansa@a.example>", &is_id),
            "Ansa <an...@a.example> mailto:an...@a.example the article by <an...@a.example>"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn an_address_is_cut_and_the_rest_stays(before in "([a-zé@.]{0,9}[ <(é])?", local in "[a-z0-9]{1,12}", after in "[ >é@a-z]{0,9}") {
            let address = format!("{local}@made-up.example");
            let masked = text(&format!("{before}{address} {after}"), &|_| false);
            prop_assert!(!masked.contains(&address) && masked.contains("...@made-up.example ") && !masked.contains(char::REPLACEMENT_CHARACTER));
        }
    }
}
