//! `SELECT`, `EXAMINE` and `STATUS`, which open a mailbox or describe it.

use imap_codec::imap_types::{mailbox::Mailbox as MailboxName, status::StatusDataItemName};

use crate::imap::{
    flags::{MailboxFlags, flag_list},
    mailbox::{Mailbox, group_name, name_bytes},
    reply::{Output, Refusal, Result},
    session::Session,
};
use crate::service::reading::flags::Flag;

/// Selects a mailbox, and returns the code for the tagged OK response. If it fails, no mailbox is selected.
pub(super) fn select(
    session: &mut Session,
    name: &MailboxName<'_>,
    keeps_flags: bool,
    out: &mut Vec<u8>,
) -> Result<&'static str> {
    session.selected = None;
    if let Some(opened) = session.reader.view.open_group(&group_name(name_bytes(name)))?
        && !opened.unreached.is_empty()
    {
        out.line("* OK [ALERT] A part of this group is out of reach just now, and may be missing");
    }
    let mailbox = Mailbox::open(&session.reader.view, session.group(name)?, keeps_flags)?;
    let permanent_flags = flag_list(if keeps_flags { &Flag::ALL } else { &[] });
    out.line(format_args!("* FLAGS {}", flag_list(&Flag::ALL)));
    out.line(format_args!("* OK [PERMANENTFLAGS {permanent_flags}] Kept for this account"));
    out.line(format_args!("* {} EXISTS\r\n* 0 RECENT", mailbox.uids.len()));
    if let Some(position) = unseen_positions(session, &mailbox)?.first() {
        out.line(format_args!("* OK [UNSEEN {}] The first unseen", position + 1));
    }
    out.line(format_args!("* OK [UIDVALIDITY {}] UIDs are article numbers", mailbox.uid_validity));
    out.line(format_args!("* OK [UIDNEXT {}] The next number", mailbox.next_uid()));
    session.selected = Some(mailbox);
    Ok(if keeps_flags { "[READ-WRITE] " } else { "[READ-ONLY] " })
}

pub(super) fn status(
    session: &Session,
    name: &MailboxName<'_>,
    items: &[StatusDataItemName],
    out: &mut Vec<u8>,
) -> Result {
    let view = &session.reader.view;
    let group = session.group(name)?;
    let mailbox = Mailbox::without_messages(view, group.clone(), false);
    let mut values = Vec::new();
    for item in items {
        values.push(match item {
            StatusDataItemName::Messages => ("MESSAGES", group.as_ref().map_or(0, |group| group.count)),
            StatusDataItemName::Recent => ("RECENT", 0),
            StatusDataItemName::UidNext => ("UIDNEXT", mailbox.next_uid()),
            StatusDataItemName::UidValidity => ("UIDVALIDITY", mailbox.uid_validity),
            StatusDataItemName::Unseen => {
                let with_messages = Mailbox::open(view, group.clone(), false)?;
                // A group that other members keep has no numbers for its messages until it is first selected.
                let unnumbered =
                    group.as_ref().map_or(0, |group| group.count).saturating_sub(with_messages.uids.len() as u32);
                ("UNSEEN", unnumbered + unseen_positions(session, &with_messages)?.len() as u32)
            }
            _ => return Err(Refusal("BAD That item is not offered")),
        });
    }
    out.put("* STATUS ");
    out.string(name_bytes(name));
    out.put(" ");
    out.list(values, |out, (name, value)| out.put(format_args!("{name} {value}")));
    out.line("");
    Ok(())
}

fn unseen_positions(session: &Session, mailbox: &Mailbox) -> Result<Vec<usize>> {
    let flags = MailboxFlags::new(&session.account, mailbox);
    let mut unseen = Vec::new();
    for (position, &uid) in mailbox.uids.iter().enumerate() {
        if !flags.has(Flag::Seen, uid)? {
            unseen.push(position);
        }
    }
    Ok(unseen)
}
