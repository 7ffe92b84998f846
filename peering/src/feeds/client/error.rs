//! Why talking to another server failed.

use std::io;

use serde::{Deserialize, Serialize};

use super::packed_answer::Garbled;
use crate::intake::pipeline::IntakeError;

pub(crate) type Result<T> = std::result::Result<T, ClientError>;

/// Why talking to a server failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// No connection to the server could be made.
    #[error("cannot connect ({0})")]
    Connect(io::Error),
    /// The connection timed out, was closed, or carried something other than NNTP. A new one may work.
    #[error("the connection broke ({0})")]
    Broken(io::Error),
    /// The TLS handshake failed.
    #[error("TLS failed ({0}): for a port without TLS use nntp://; for a self-signed certificate give --certificate")]
    Tls(io::Error),
    /// The connection has to be encrypted, but the server refused `STARTTLS`.
    #[error("the server does not offer STARTTLS: use nntps://, or allow plain text with --starttls=false")]
    NoTls,
    /// The server gave an unexpected response. The fields are the command and the server's response line.
    #[error("the server answered {0} with \"{1}\"")]
    Answered(&'static str, String),
    /// A pull could not read some of its groups. The field names the first of them.
    #[error("could not read {} ({})", .0.name, .0.cause)]
    UnreadGroup(Shortfall),
    /// The password file is not set or cannot be read, or the user name is not valid.
    #[error("cannot read the password: {0}")]
    Password(String),
    /// This node could not read or write its own store.
    #[error(transparent)]
    Intake(#[from] IntakeError),
    /// A list came compressed in a form that this node does not understand.
    #[error("the server sent a compressed list that cannot be read")]
    GarbledList,
}

/// A group or an article that could not be got from a server.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Shortfall {
    /// The group's name or the article's Message-ID. An article whose id is unknown is named as `group:number`.
    pub name: String,
    /// What the server did when it was asked for the group or article.
    pub cause: String,
}

impl From<compeer_store::Error> for ClientError {
    fn from(error: compeer_store::Error) -> Self {
        Self::Intake(error.into())
    }
}

impl From<Garbled> for ClientError {
    fn from(_: Garbled) -> Self {
        Self::GarbledList
    }
}

impl ClientError {
    /// Whether trying again soon may help.
    pub(crate) fn is_temporary(&self) -> bool {
        match self {
            Self::Connect(_) | Self::Broken(_) => true,
            // The codes 400 to 409 say that the service is unavailable for now.
            Self::Answered(_, response) => response.starts_with("40"),
            _ => false,
        }
    }

    /// Whether the server has said that there are too many connections.
    pub(crate) fn is_too_many_connections(&self) -> bool {
        matches!(self, Self::Answered(_, response) if says_too_many_connections(response))
    }
}

/// Whether a response line says that there are too many connections.
/// Servers use the same codes for a wrong password, so the words after the code must decide.
pub(super) fn says_too_many_connections(response: &str) -> bool {
    let response = response.to_ascii_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| response.contains(word));
    ["400 ", "481 ", "482 ", "502 "].iter().any(|code| response.starts_with(code))
        && has_any(&["connection", "session", "simultaneous", "concurrent", "users"])
        && has_any(&["many", "limit", "exceed", "max"])
}

/// Makes the error for a server that has misbehaved so that its connection cannot be used any more.
pub(crate) fn broken(why: &'static str) -> ClientError {
    ClientError::Broken(io::Error::other(why))
}
