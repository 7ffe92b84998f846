//! Reads an article's author from its `From` header.

use serde::Serialize;

use crate::key::AuthorId;

const MAX_FROM_BYTES: usize = 400;

/// The author that an article names in its `From` header. The name or the address may be empty.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Author {
    /// The author's name, without quotation marks and brackets.
    pub name: String,
    /// The author's Internet address or UUCP path.
    pub address: String,
}

impl Author {
    /// Splits a `From` header into name and address. `Name <address>` and `address (Name)` give the same result.
    /// So does `user at host.example (Name)`, as list archives write it.
    pub fn split(from: &str) -> Self {
        Self::split_plain(with_at_sign(from).as_deref().unwrap_or(from))
    }

    fn split_plain(from: &str) -> Self {
        let bracketed = from.rsplit_once('<').map(|(_, rest)| rest.split('>').next().unwrap_or(rest));
        let address =
            bracketed.or_else(|| from.split_whitespace().find(|word| word.contains(['@', '!']))).unwrap_or_default();
        let rest = from.replace(address, "");
        let is_separator = |c: char| c.is_whitespace() || matches!(c, '<' | '>' | '(' | ')' | '"' | '\\');
        let words: Vec<_> = rest.split(is_separator).filter(|word| !word.is_empty()).collect();
        Self { name: words.join(" "), address: address.trim().into() }
    }

    /// Returns the form in which authors are compared: in lower case, and with any MIME encoding left undecoded.
    pub fn canonical(from: &[u8]) -> Self {
        Self::split_plain(&String::from_utf8_lossy(&from[..from.len().min(MAX_FROM_BYTES)]).to_lowercase())
    }
}

/// Puts the `@` back where an archive has written a word for it, in English or in the language of its list.
fn with_at_sign(from: &str) -> Option<String> {
    let (address, name) = from.split_at(from.find('(').unwrap_or(from.len()));
    let [user, word, host] = Vec::from_iter(address.split_whitespace())[..] else { return None };
    let (_, domain) = host.rsplit_once('.')?;
    let is_host = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)) && domain.len() > 1;
    let is_at = word == "at" || (!name.is_empty() && word.chars().all(char::is_lowercase));
    (is_host && is_at && !from.contains(['@', '<'])).then(|| format!("{user}@{host} {name}"))
}

impl AuthorId {
    /// Returns the id of the author in a `From` header. Links to authors contain this id, so its definition must not
    /// change.
    pub fn of(from: &[u8]) -> Self {
        let Author { name, address } = Author::canonical(from);
        let hash = blake3::hash(format!("{name} <{address}>").as_bytes());
        let first_bytes: [u8; 8] = hash.as_bytes().as_chunks().0[0];
        first_bytes.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_in_place_of_the_at_sign_is_understood() {
        for (from, name, address) in [
            ("ansa at lake.example (Ansa Q)", "Ansa Q", "ansa@lake.example"),
            ("ansa bei lake.example (Ansa)", "Ansa", "ansa@lake.example"),
            ("ansa at lake.example", "", "ansa@lake.example"),
            ("Ansa van St.Lake", "Ansa van St.Lake", ""),
            ("Ansa at home (really)", "Ansa at home really", ""),
        ] {
            assert_eq!(Author::split(from), Author { name: name.into(), address: address.into() });
        }
    }
}
