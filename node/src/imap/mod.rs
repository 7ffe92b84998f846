//! The IMAP4rev1 server (RFC 3501). Each group is a mailbox that cannot be changed, and an article's number is its UID.
//!
//! [`connection`] reads commands and handles TLS, logins and `IDLE`. Any other new command goes into [`commands`].

pub(crate) mod body_structure;
pub(crate) mod commands;
pub(crate) mod connection;
pub(crate) mod flags;
pub(crate) mod mailbox;
pub(crate) mod message;
pub(crate) mod mime_parts;
pub(crate) mod reply;
pub(crate) mod session;
pub(crate) mod utf8_strings;

use std::{io, sync::Arc};

use crate::service::listener::{Caller, Protocol, link::Link};

/// The IMAP server, as a listener sees it.
pub(crate) struct Imap;

impl Protocol for Imap {
    const NAME: &str = "IMAP";
    const BUSY: &str = "* BYE Too many connections; try again later\r\n";

    fn converse(self: Arc<Self>, caller: Caller, link: Link) -> impl Future<Output = io::Result<()>> + Send {
        connection::converse(caller, link)
    }
}
