//! The greeting, `CAPABILITIES` and `HELP`, which tell a client what it may do.

use super::{list, retransfer};
use crate::nntp::{client::Client, reply::Output};

const HELP: &str = include_str!("help.txt");

pub(in crate::nntp) fn write_greeting(client: &Client, out: &mut Vec<u8>) {
    let (code, posting) = match client.access.poster {
        Some(_) => (200, "posting allowed"),
        None if could_post_after_login(client) => (200, "log in to post"),
        None => (201, "no posting"),
    };
    out.line(format_args!("{code} {} Compeer ready, {posting}", client.access.settings.name));
}

pub(super) fn write_capabilities(client: &Client, out: &mut Vec<u8>) {
    out.line(concat!("101 Capabilities\r\nVERSION 2\r\nIMPLEMENTATION Compeer ", env!("CARGO_PKG_VERSION")));
    let may_read = client.reader.is_some();
    if may_read {
        out.line(format_args!("READER\r\nNEWNEWS\r\nHDR\r\nOVER MSGID\r\nXPAT\r\nLIST {}", list::KEYWORDS));
    }
    // A client that may not read has to log in anyway, and is offered POST after that.
    if client.access.poster.is_some() || (may_read && could_post_after_login(client)) {
        out.line("POST");
    }
    if client.is_peer() {
        out.line("IHAVE\r\nSTREAMING");
    }
    if retransfer::is_offered_to(client) {
        out.line("X-RETRANSFER-TO");
    }
    client.security.write_capabilities(out);
    out.end_block();
}

pub(super) fn write_help(out: &mut Vec<u8>) {
    out.line("100 Commands");
    for line in HELP.lines() {
        out.line(line);
    }
    out.end_block();
}

/// Whether posting is offered to a client that has not logged in yet.
///
/// Newsreaders never try to post after a greeting of 201, or capabilities without `POST`. They log in only when a
/// command is refused with 480.
fn could_post_after_login(client: &Client) -> bool {
    client.security.may_log_in() && client.node.accounts().users.values().any(|account| account.post)
}
