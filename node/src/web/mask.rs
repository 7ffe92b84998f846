//! Masks mail addresses, so that spammers cannot harvest them from the web reader.

use compeer_protocol::article::{Decoded, Field, Head};

/// These headers hold Message-IDs, which look like addresses. They are not masked, since threads and links need them.
const ID_HEADERS: [&str; 3] = ["Message-ID", "References", "Supersedes"];

/// Masks each address in `text`, so that `ansa.k@made-up.example` becomes `ans...@made-up.example`.
pub(super) fn bytes(text: &[u8]) -> Vec<u8> {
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

pub(super) fn text(text: &str) -> String {
    String::from_utf8_lossy(&bytes(text.as_bytes())).into_owned()
}

pub(super) fn is_id_header(name: &str) -> bool {
    ID_HEADERS.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// Masks an attachment. A binary one stays as it is, since masking would only damage it.
pub(super) fn file(contents: &[u8]) -> Vec<u8> {
    if contents.contains(&0) { contents.to_vec() } else { bytes(contents) }
}

/// Masks a whole article as it is stored, including the addresses inside its encoded parts.
pub(super) fn article(article: &[u8]) -> Vec<u8> {
    let article = Decoded::recode(article, |sent, contents| {
        // A part that is not encoded is masked below, with the rest of the body.
        if sent == contents {
            return None;
        }
        let masked = file(contents);
        if masked == contents { None } else { Some(masked) }
    });
    let head = Head::parse(&article);
    let mut masked: Vec<_> = head.fields().iter().flat_map(header).collect();
    masked.extend_from_slice(b"\r\n");
    masked.extend(bytes(head.body()));
    masked
}

fn header(field: &Field<'_>) -> Vec<u8> {
    if ID_HEADERS.iter().any(|name| field.is(name)) {
        return field.lines().to_vec();
    }
    let at_signs = |text: &[u8]| text.iter().filter(|&&byte| byte == b'@').count();
    match Decoded::lone_value(field.value()) {
        // If encoded words (RFC 2047) hide an address, the header is given decoded, so that the address can be masked.
        Some(decoded) if at_signs(decoded.as_bytes()) > at_signs(field.value()) => {
            bytes(&[field.name(), b": ", decoded.as_bytes(), b"\r\n"].concat())
        }
        _ => bytes(field.lines()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn an_address_is_cut_and_the_rest_stays(before in "([a-zé@.]{0,9}[ <(é])?", local in "[a-z0-9]{1,12}", after in "[ >é@a-z]{0,9}") {
            let address = format!("{local}@made-up.example");
            let masked = text(&format!("{before}{address} {after}"));
            prop_assert!(!masked.contains(&address) && masked.contains("...@made-up.example ") && !masked.contains(char::REPLACEMENT_CHARACTER));
        }
    }
}
