//! Writes NNTP responses, and says how a command can fail.

use std::{fmt::Display, io::Write, net::IpAddr};

pub(super) const NO_SUCH_ID: &str = "430 No such article";

/// Why a command has failed.
pub(super) enum Failure {
    /// The command is refused with this response line.
    Refused(&'static str),
    /// The archive could not be read or written, which is this node's fault.
    Store(compeer_store::Error),
}

pub(super) type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    /// Writes the response. A fault of this node's is also logged, with the client's address.
    pub(super) fn write(self, client: IpAddr, out: &mut Vec<u8>) {
        match self {
            Self::Refused(response) => out.line(response),
            Self::Store(error @ compeer_store::Error::OutOfReach(_)) => {
                out.line(format_args!("403 {}", brief(&error.to_string())))
            }
            Self::Store(compeer_store::Error::Withdrawn) => out.line(NO_SUCH_ID),
            Self::Store(error) => {
                tracing::warn!("{client}: {error}");
                out.line("403 The archive cannot be used just now");
            }
        }
    }
}

impl From<&'static str> for Failure {
    fn from(response: &'static str) -> Self {
        Self::Refused(response)
    }
}

impl From<compeer_store::Error> for Failure {
    fn from(error: compeer_store::Error) -> Self {
        Self::Store(error)
    }
}

/// Appends the parts of a response to a buffer.
pub(super) trait Output {
    fn text(&mut self, text: impl Display);
    /// Writes `before` and then a number. It is faster than [`text`](Self::text), which matters in long listings.
    fn number(&mut self, before: &str, number: impl itoa::Integer);
    fn line(&mut self, text: impl Display);
    /// Writes the line with a single dot that ends a multi-line response.
    fn end_block(&mut self);
}

impl Output for Vec<u8> {
    fn text(&mut self, text: impl Display) {
        write!(self, "{text}").expect("writing to memory cannot fail");
    }

    fn number(&mut self, before: &str, number: impl itoa::Integer) {
        self.extend_from_slice(before.as_bytes());
        self.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    }

    fn line(&mut self, text: impl Display) {
        self.text(text);
        self.extend_from_slice(b"\r\n");
    }

    fn end_block(&mut self) {
        self.extend_from_slice(b".\r\n");
    }
}

/// Cuts a remark short, so that its response line stays within 512 bytes beside the longest name of a group.
pub(super) fn brief(remark: &str) -> &str {
    const MAX_REMARK_BYTES: usize = 200;
    &remark[..remark.floor_char_boundary(MAX_REMARK_BYTES)]
}
