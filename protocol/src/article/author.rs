use serde::Serialize;

use crate::AuthorId;

const MAX_FROM_BYTES: usize = 400;

/// Who an article says that it is from. Either part may be empty.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Author {
    /// Without quotes and brackets.
    pub name: String,
    /// An Internet address, or a UUCP path.
    pub address: String,
}

impl Author {
    /// `Name <address>` and `address (Name)` are one author.
    pub fn split(from: &str) -> Self {
        let bracketed = from.rsplit_once('<').map(|(_, rest)| rest.split('>').next().unwrap_or(rest));
        let address =
            bracketed.or_else(|| from.split_whitespace().find(|word| word.contains(['@', '!']))).unwrap_or_default();
        let rest = from.replace(address, "");
        let words: Vec<_> =
            rest.split(|c: char| c.is_whitespace() || "<>()\"\\".contains(c)).filter(|word| !word.is_empty()).collect();
        Self { name: words.join(" "), address: address.trim().into() }
    }

    /// The form by which authors are told apart: undecoded, and in lower case.
    pub fn canonical(from: &[u8]) -> Self {
        Self::split(&String::from_utf8_lossy(&from[..from.len().min(MAX_FROM_BYTES)]).to_lowercase())
    }
}

impl AuthorId {
    /// Of the author in a `From` header. Links have it, so its definition must not change.
    pub fn of(from: &[u8]) -> Self {
        let Author { name, address } = Author::canonical(from);
        blake3::hash(format!("{name} <{address}>").as_bytes()).as_bytes().as_chunks().0[0].into()
    }
}
