//! IMAP4rev1 (RFC 3501): each group is a mailbox that cannot be changed, and an article's number is its UID.

mod connection;
mod criteria;
mod fetch;
mod folders;
mod mailbox;
mod marks;
mod message;
mod ordering;
mod quoting;
mod reply;
mod session;
mod structure;

use std::{collections::HashMap, io, sync::Arc};

use marks::Allowance;
use parking_lot::Mutex;

use crate::listener::{Caller, Link, Protocol};

#[derive(Default)]
pub(crate) struct Imap {
    /// By account. It is held while marks are changed, since an account may have several connections.
    allowances: Mutex<HashMap<String, Allowance>>,
}

impl Protocol for Imap {
    const NAME: &str = "IMAP";
    const BUSY: &str = "* BYE Too many connections; try again later\r\n";

    fn converse(self: Arc<Self>, caller: Caller, link: Link) -> impl Future<Output = io::Result<()>> + Send {
        connection::converse(self, caller, link)
    }
}
