//! Why talking to another server failed.

use std::io;

use serde::{Deserialize, Serialize};

use crate::intake::site::IntakeError;

pub(crate) type Result<T> = std::result::Result<T, ClientError>;

/// Why talking to a server failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// Nobody answered.
    #[error("cannot connect ({0})")]
    Connect(io::Error),
    /// It may work again.
    #[error("the connection broke ({0})")]
    Broken(io::Error),
    /// The handshake failed.
    #[error("TLS failed ({0}): for a port without TLS use nntp://; for a self-signed certificate give --certificate")]
    Tls(io::Error),
    /// It will not protect the login.
    #[error("the server does not offer STARTTLS: use nntps://, or allow plain text with --starttls=false")]
    NoTls,
    /// To the command named, the response given.
    #[error("the server answered {0} with \"{1}\"")]
    Answered(&'static str, String),
    /// The first of the groups that a pull could not read.
    #[error("could not read {} ({})", .0.name, .0.cause)]
    UnreadGroup(Shortfall),
    /// The password cannot be had.
    #[error("cannot read the password: {0}")]
    Password(String),
    /// This node's disk.
    #[error(transparent)]
    Intake(#[from] IntakeError),
}

/// Something that a pull could not get.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Shortfall {
    /// A group's name, or an article's Message-ID, or else its group and number.
    pub name: String,
    /// What the server did.
    pub cause: String,
}

impl From<compeer_store::Error> for ClientError {
    fn from(error: compeer_store::Error) -> Self {
        Self::Intake(error.into())
    }
}

impl ClientError {
    /// Whether trying again soon may help.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self, Self::Connect(_) | Self::Broken(_))
            || matches!(self, Self::Answered(_, response) if response.starts_with("40"))
    }

    /// Whether the server has said that there are too many connections.
    pub(crate) fn is_crowded(&self) -> bool {
        matches!(self, Self::Answered(_, response) if speaks_of_crowding(response))
    }
}

/// Servers use the same codes for a wrong password, so only the words tell.
pub(super) fn speaks_of_crowding(response: &str) -> bool {
    let response = response.to_ascii_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| response.contains(word));
    ["400 ", "481 ", "482 ", "502 "].iter().any(|code| response.starts_with(code))
        && has_any(&["connection", "session", "simultaneous", "concurrent", "users"])
        && has_any(&["many", "limit", "exceed", "max"])
}

pub(crate) fn broken(why: &'static str) -> ClientError {
    ClientError::Broken(io::Error::other(why))
}
