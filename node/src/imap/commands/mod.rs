//! Answers each IMAP command of a client that has logged in, or passes it to the file that does.
//!
//! To add a command, answer it in [`run_blocking`]. If it is an extension, name it in [`CAPABILITIES`] too.

pub(crate) mod fetch;
pub(crate) mod list;
pub(crate) mod search;
pub(crate) mod select;
pub(crate) mod sort;
pub(crate) mod store;
pub(crate) mod thread;

use std::io;

use compeer_protocol::GroupName;
use imap_codec::imap_types::{command::CommandBody, flag::StoreResponse, mailbox::Mailbox as MailboxName};
use tokio::task::block_in_place;

use super::{
    mailbox::{group_name, name_bytes},
    reply::{Refusal, Result, UNCHANGEABLE},
    session::Session,
};
use crate::service::{listener::link::Link, reading::lists::FOLLOWED_GROUPS};
use fetch::Fetch;

/// The capabilities that every client is offered, before and after its login.
pub(super) const CAPABILITIES: &str =
    "IMAP4rev1 LITERAL+ SASL-IR CHILDREN IDLE SORT THREAD=REFERENCES THREAD=ORDEREDSUBJECT UNSELECT";

/// The code in a tagged OK response, with a space after it, such as `"[READ-ONLY] "`. Most commands leave it empty.
pub(super) type ResponseCode = &'static str;

/// Runs a command, and sends its untagged responses or leaves them in `out`. The outer error ends the connection.
pub(super) async fn run(
    command: &CommandBody<'_>,
    session: &mut Session,
    link: &mut Link,
    out: &mut Vec<u8>,
) -> io::Result<Result<ResponseCode>> {
    if let CommandBody::Fetch { sequence_set, macro_or_item_names, uid, .. } = command {
        let fetched = Fetch::new(sequence_set, macro_or_item_names, *uid).run(session, link, out).await?;
        return Ok(fetched.map(|()| ""));
    }
    let outcome = block_in_place(|| run_blocking(command, session, out));
    if outcome.is_err() || !has_long_response(command) {
        return Ok(outcome);
    }
    link.write(out).await?;
    let sent = link.write_long(|| make_long_response(command, session)).await?;
    Ok(sent.map(|()| ""))
}

/// Does the part of a command that never waits for the client. For most commands, that is all there is to do.
fn run_blocking(command: &CommandBody<'_>, session: &mut Session, out: &mut Vec<u8>) -> Result<ResponseCode> {
    match command {
        CommandBody::Select { mailbox, .. } => {
            let keeps_flags = session.account.can_change();
            return select::select(session, mailbox, keeps_flags, out);
        }
        CommandBody::Examine { mailbox, .. } => return select::select(session, mailbox, false, out),
        CommandBody::Close | CommandBody::Unselect => {
            session.require_mailbox()?;
            session.selected = None;
        }
        CommandBody::Status { mailbox, item_names } => select::status(session, mailbox, item_names, out)?,
        // `make_long_response` does all the work of these two commands.
        CommandBody::List { .. } | CommandBody::Lsub { .. } => {}
        CommandBody::Subscribe { mailbox } => set_subscribed(session, mailbox, true)?,
        CommandBody::Unsubscribe { mailbox } => set_subscribed(session, mailbox, false)?,
        // No message can be flagged as deleted, so there is never one to expunge. But mutt asks whenever it saves.
        CommandBody::Check | CommandBody::Expunge | CommandBody::ExpungeUid { .. } => {
            session.require_mailbox()?;
        }
        CommandBody::Search { charset, criteria, uid } => {
            search::search(session, charset.as_ref(), criteria.as_ref(), *uid, out)?;
        }
        CommandBody::Sort { sort_criteria, charset, search_criteria, uid } => {
            sort::sort(session, sort_criteria.as_ref(), charset, search_criteria.as_ref(), *uid, out)?;
        }
        CommandBody::Thread { algorithm, charset, search_criteria, uid } => {
            thread::thread(session, algorithm, charset, search_criteria.as_ref(), *uid, out)?;
        }
        CommandBody::Store { sequence_set, kind, flags, uid, .. } => {
            store::store(session, sequence_set, *kind, flags, *uid)?;
        }
        CommandBody::Create { .. }
        | CommandBody::Delete { .. }
        | CommandBody::Rename { .. }
        | CommandBody::Append { .. }
        | CommandBody::Copy { .. }
        | CommandBody::Move { .. } => return Err(UNCHANGEABLE),
        _ => return Err(Refusal("BAD That command is not offered now")),
    }
    Ok("")
}

fn set_subscribed(session: &Session, name: &MailboxName<'_>, is_subscribed: bool) -> Result {
    let named: Option<GroupName> = group_name(name_bytes(name)).parse().ok().filter(|_| *name != MailboxName::Inbox);
    let group = match named {
        Some(group) if session.node.would_fetch(&group) || FOLLOWED_GROUPS.has(&session.account, &group)? => {
            Some(group)
        }
        _ => session.group(name)?.map(|group| group.name),
    };
    match group {
        Some(group) if is_subscribed => session.node.follow(&session.account, &group)?,
        Some(group) => FOLLOWED_GROUPS.remove(&session.account, &group)?,
        None => {}
    }
    Ok(())
}

/// Whether a command that has succeeded is answered by [`make_long_response`].
fn has_long_response(command: &CommandBody<'_>) -> bool {
    matches!(
        command,
        CommandBody::List { .. }
            | CommandBody::Lsub { .. }
            | CommandBody::Store { response: StoreResponse::Answer, .. }
    )
}

/// Makes a response with a line for each mailbox or message. This changes nothing, so it can be repeated for a client
/// that reads slowly.
fn make_long_response(command: &CommandBody<'_>, session: &Session) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    match command {
        CommandBody::List { reference, mailbox_wildcard } => {
            list::list(session, reference, mailbox_wildcard, &mut out)?
        }
        CommandBody::Lsub { reference, mailbox_wildcard } => {
            list::lsub(session, reference, mailbox_wildcard, &mut out)?
        }
        CommandBody::Store { sequence_set, uid, .. } => store::write_flags(session, sequence_set, *uid, &mut out)?,
        _ => {}
    }
    Ok(out)
}
