//! The status line with which a server answers a command.

use std::fmt;

use super::error::{ClientError, Result, broken, says_too_many_connections};

/// A response line is cut to this length, because it may be shown in a message or a log.
const MAX_KEPT_BYTES: usize = 400;

#[derive(Debug)]
pub(crate) struct Response {
    pub(crate) code: u16,
    /// The rest of the line after the code, with a space in place of each byte that is not printable ASCII.
    pub(crate) text: String,
}

impl Response {
    /// Parses a response line that has no line end.
    pub(super) fn parse(line: &[u8]) -> Result<Self> {
        let printable = |&byte: &u8| if byte.is_ascii_graphic() { char::from(byte) } else { ' ' };
        let line: String = line.iter().take(MAX_KEPT_BYTES).map(printable).collect();
        let (code, text) = line.split_once(' ').unwrap_or((&line, ""));
        let code = code.parse().map_err(|_| broken("the server does not speak NNTP here"))?;
        Ok(Self { code, text: text.trim().into() })
    }

    /// Returns one of the words after the code, counting from 0. A word that is not there is empty.
    pub(crate) fn word(&self, index: usize) -> &str {
        self.text.split(' ').nth(index).unwrap_or_default()
    }

    /// Whether the list that follows is compressed, as it may be after `XFEATURE COMPRESS GZIP`.
    pub(crate) fn has_packed_list(&self) -> bool {
        self.text.contains("[COMPRESS=GZIP]")
    }

    pub(crate) fn is_too_many_connections(&self) -> bool {
        says_too_many_connections(&self.to_string())
    }

    /// Whether the server refuses only the one thing that was asked for. Other failures call for a new connection.
    pub(crate) fn is_refusal(&self) -> bool {
        // These codes mean that the server is closing, or has forgotten the mode, the group or the login.
        // Servers also send 503 when a session has timed out.
        let is_about_session = matches!(self.code, 400 | 401 | 412 | 480..=483 | 503) || self.is_too_many_connections();
        (400..600).contains(&self.code) && !is_about_session
    }

    /// Makes the error which says that the server gave this response to `command`.
    pub(crate) fn unexpected(self, command: &'static str) -> ClientError {
        ClientError::Answered(command, self.to_string())
    }
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.code, self.text)
    }
}
