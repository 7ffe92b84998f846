//! IMAP4rev1 (RFC 3501): each group is a mailbox that cannot be changed, and an article's number is its UID.

pub(crate) mod connection;
pub(crate) mod criteria;
pub(crate) mod fetch;
pub(crate) mod folders;
pub(crate) mod mailbox;
pub(crate) mod marks;
pub(crate) mod message;
pub(crate) mod ordering;
pub(crate) mod quoting;
pub(crate) mod reply;
pub(crate) mod session;
pub(crate) mod structure;

use std::{collections::HashMap, io, sync::Arc};

use crate::service::listener::{Caller, Protocol, link::Link};
use marks::Allowance;
use parking_lot::Mutex;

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
