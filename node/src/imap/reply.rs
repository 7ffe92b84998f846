//! Writes IMAP responses, and says how a command is refused.

use std::{fmt::Display, io::Write};

use crate::service::reading::account::AccountError;

pub(super) type Result<T = ()> = std::result::Result<T, Refusal>;

/// A tagged response other than OK, without its tag.
pub(super) struct Refusal(pub(super) &'static str);

pub(super) const UNCHANGEABLE: Refusal = Refusal("NO [CANNOT] Mailboxes here are newsgroups, and cannot be changed");

impl From<compeer_store::Error> for Refusal {
    fn from(error: compeer_store::Error) -> Self {
        match error {
            compeer_store::Error::OutOfReach(_) => {
                Self("NO [UNAVAILABLE] The members that keep that are out of reach just now")
            }
            compeer_store::Error::Withdrawn => Self("NO [EXPUNGEISSUED] A message has been withdrawn"),
            error => {
                tracing::warn!("an IMAP command failed: {error}");
                Self("NO [UNAVAILABLE] The archive cannot be used just now")
            }
        }
    }
}

impl From<AccountError> for Refusal {
    fn from(error: AccountError) -> Self {
        match error {
            AccountError::OverQuota => Self("NO [LIMIT] This account has changed too many flags; try again in an hour"),
            AccountError::ListFull { .. } => Self("NO [LIMIT] This account has too many subscriptions"),
            AccountError::Store(error) => error.into(),
        }
    }
}

/// Appends the parts of a response to a buffer.
pub(super) trait Output {
    fn put(&mut self, text: impl Display);

    fn line(&mut self, text: impl Display) {
        self.put(format_args!("{text}\r\n"));
    }

    fn literal(&mut self, bytes: &[u8]);

    /// Writes a quoted string if the text allows that, and otherwise a literal.
    fn string(&mut self, text: impl AsRef<[u8]>);

    /// Writes a string, or `NIL` for `None`.
    fn nstring(&mut self, text: Option<impl AsRef<[u8]>>) {
        match text {
            Some(text) => self.string(text),
            None => self.put("NIL"),
        }
    }

    /// Writes the items in parentheses, with spaces between them.
    fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        self.put("(");
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.put(" ");
            }
            write(self, item);
        }
        self.put(")");
    }
}

impl Output for Vec<u8> {
    fn put(&mut self, text: impl Display) {
        write!(self, "{text}").expect("memory can be written");
    }

    /// IMAP cannot carry NUL, so 0x80 takes its place. That keeps the sizes that the client was told true.
    fn literal(&mut self, bytes: &[u8]) {
        self.line(format_args!("{{{}}}", bytes.len()));
        if bytes.contains(&0) {
            self.extend(bytes.iter().map(|&byte| if byte == 0 { 0x80 } else { byte }));
        } else {
            self.extend_from_slice(bytes);
        }
    }

    fn string(&mut self, text: impl AsRef<[u8]>) {
        const MAX_QUOTED_BYTES: usize = 1000;
        let text = text.as_ref();
        if text.len() > MAX_QUOTED_BYTES || !text.iter().all(|byte| (b' '..=b'~').contains(byte)) {
            self.literal(text);
            return;
        }
        self.push(b'"');
        for &byte in text {
            if byte == b'"' || byte == b'\\' {
                self.push(b'\\');
            }
            self.push(byte);
        }
        self.push(b'"');
    }
}
