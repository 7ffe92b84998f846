//! The POP3 server (RFC 1939). An account's maildrop is the unread articles of the groups that it follows.

pub(crate) mod command;
pub(crate) mod connection;
pub(crate) mod maildrop;

use std::{io, sync::Arc};

use crate::service::listener::{Caller, Protocol, link::Link};

/// The POP3 server, as a listener sees it.
pub(crate) struct Pop3;

impl Protocol for Pop3 {
    const NAME: &str = "POP3";
    const BUSY: &str = "-ERR [SYS/TEMP] Too many connections; try again later\r\n";

    fn converse(self: Arc<Self>, caller: Caller, link: Link) -> impl Future<Output = io::Result<()>> + Send {
        connection::converse(caller, link)
    }
}
