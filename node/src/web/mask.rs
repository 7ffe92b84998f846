//! Keeps mail addresses from those who harvest them.

use compeer_protocol::article::Head;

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

pub(super) fn article(article: &[u8]) -> Vec<u8> {
    let head = Head::parse(article);
    let fields = head.fields().iter().map(|field| match ID_HEADERS.iter().any(|name| field.is(name)) {
        true => field.lines().to_vec(),
        false => bytes(field.lines()),
    });
    fields.chain([b"\r\n".to_vec(), bytes(head.body())]).flatten().collect()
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
