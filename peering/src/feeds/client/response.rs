//! The status line with which a server answers a command.

use std::fmt;

use super::error::{ClientError, speaks_of_crowding};

/// A response line.
#[derive(Debug)]
pub(crate) struct Response {
    pub(crate) code: u16,
    /// After the code: printable, and cut short.
    pub(crate) text: String,
}

impl Response {
    pub(crate) fn word(&self, index: usize) -> &str {
        self.text.split(' ').nth(index).unwrap_or_default()
    }

    pub(crate) fn is_crowded(&self) -> bool {
        speaks_of_crowding(&self.to_string())
    }

    /// Whether it says no to the one thing that was asked for. Other failures call for a new connection.
    pub(crate) fn is_refusal(&self) -> bool {
        // The server is closing, or has forgotten the mode, the group or the login. 503 is also sent for a timeout.
        let is_about_session = matches!(self.code, 400 | 401 | 412 | 480..=483 | 503) || self.is_crowded();
        (400..600).contains(&self.code) && !is_about_session
    }

    pub(crate) fn unexpected(self, command: &'static str) -> ClientError {
        ClientError::Answered(command, self.to_string())
    }
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.code, self.text)
    }
}
