//! Keeps mail addresses from those who harvest them.

use compeer_protocol::article::{Decoded, Field, Head};

/// These look like addresses, but are what threads and links are made of.
const ID_HEADERS: [&str; 3] = ["Message-ID", "References", "Supersedes"];

/// `ansa.k@made-up.example` becomes `ans...@made-up.example`.
pub(super) fn bytes(text: &[u8]) -> Vec<u8> {
    let is_local = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._%+-!'".contains(byte);
    let mut masked = Vec::with_capacity(text.len());
    for (at, &byte) in text.iter().enumerate() {
        if byte == b'@' && text.get(at + 1).is_some_and(|next| next.is_ascii_alphanumeric() || *next == b'[') {
            let length = text[..at].iter().rev().take_while(is_local).count();
            masked.truncate(masked.len() - length + (length / 2).min(3));
            masked.extend(if length > 0 { &b"..."[..] } else { b"" });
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

/// An attachment. A binary one stays as it is, since masking would only damage it.
pub(super) fn file(contents: &[u8]) -> Vec<u8> {
    if contents.contains(&0) { contents.to_vec() } else { bytes(contents) }
}

/// An article as it is stored, with whatever its encodings hide.
pub(super) fn article(article: &[u8]) -> Vec<u8> {
    let article = Decoded::recode(article, |sent, contents| {
        let is_encoded = sent != contents;
        if is_encoded { Some(file(contents)).filter(|masked| masked != contents) } else { None }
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
        // Encoded words (RFC 2047) hide an address.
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
