//! `FETCH`, whose responses are made and sent a part at a time.

use std::{io, num::NonZeroU32};

use imap_codec::imap_types::{
    fetch::{MacroOrMessageDataItemNames as RequestedItems, MessageDataItemName as Item, Section},
    sequence::SequenceSet,
};
use tokio::task::block_in_place;

use crate::{
    imap::{
        body_structure,
        flags::{MailboxFlags, flag_list},
        message::{Message, UnloadedMessage},
        mime_parts,
        reply::{Output, Refusal, Result},
        session::Session,
    },
    service::{
        listener::{
            link::Link,
            replies::{MAX_ARTICLE_BYTES_IN_PART, lost_reply},
        },
        reading::flags::Flag,
    },
};

const MAX_ITEMS: usize = 32;

/// A `FETCH` command that is being answered.
pub(super) struct Fetch<'a> {
    set: &'a SequenceSet,
    items: Vec<Item<'a>>,
    is_by_uid: bool,
    /// The next part of the responses begins at this position in the mailbox.
    next_position: usize,
    /// Whether a requested message has been skipped because its article is gone.
    has_missed: bool,
}

/// What must be sent after one part of the responses.
enum Next<'a> {
    Part,
    Long(LongResponse<'a>),
    End,
}

/// One message's response, which may be too long for a part.
struct LongResponse<'a> {
    message: UnloadedMessage,
    position: usize,
    items: Vec<Item<'a>>,
    flags: Vec<Flag>,
    /// Whether sending this response sets the message's seen flag.
    is_newly_seen: bool,
}

impl<'a> Fetch<'a> {
    pub(super) fn new(set: &'a SequenceSet, request: &'a RequestedItems<'a>, is_by_uid: bool) -> Self {
        let mut items = match request {
            RequestedItems::Macro(name) => name.expand(),
            RequestedItems::MessageDataItemNames(items) => items.clone(),
        };
        if is_by_uid && !items.contains(&Item::Uid) {
            items.insert(0, Item::Uid);
        }
        Self { set, items, is_by_uid, next_position: 0, has_missed: false }
    }

    /// Sends the responses, except for the last part, which stays in `out`. The outer error ends the connection.
    pub(super) async fn run(mut self, session: &Session, link: &mut Link, out: &mut Vec<u8>) -> io::Result<Result> {
        loop {
            let part_bytes = link.part_bytes();
            match block_in_place(|| self.write_part(session, out, part_bytes)) {
                Ok(Next::Part) => link.write(out).await?,
                Ok(Next::Long(response)) => {
                    link.write(out).await?;
                    if let Err(refusal) = response.send(session, link).await? {
                        return Ok(Err(refusal));
                    }
                }
                Ok(Next::End) if self.has_missed && !self.is_by_uid => {
                    return Ok(Err(Refusal("NO [EXPUNGEISSUED] Some of those articles are gone")));
                }
                Ok(Next::End) => return Ok(Ok(())),
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
    }

    /// Writes responses until `out` has about `part_bytes`, or until a message is too large to be written with others.
    fn write_part(&mut self, session: &Session, out: &mut Vec<u8>, part_bytes: usize) -> Result<Next<'a>> {
        let mailbox = session.require_mailbox()?;
        if self.items.len() > MAX_ITEMS {
            return Err(Refusal("NO [LIMIT] That is too many items"));
        }
        let sets_seen_flag =
            mailbox.keeps_flags && self.items.iter().any(sets_seen) && session.account.has_quota_left();
        let texts_per_message = self.items.iter().filter(|item| needs_text(item)).count();
        let kept_flags = MailboxFlags::new(&session.account, mailbox);
        let first = self.next_position;
        let mut newly_seen = Vec::new();
        let mut next = Next::End;
        let ranges = mailbox.positions(self.set, self.is_by_uid);
        for position in ranges.into_iter().flat_map(|range| range.start.max(first)..range.end) {
            if out.len() >= part_bytes {
                next = Next::Part;
                break;
            }
            self.next_position = position + 1;
            let Some(message) = session.reader.message(mailbox, position)? else {
                self.has_missed = true;
                continue;
            };
            let mut flags = kept_flags.all_of(message.uid)?;
            let is_newly_seen = sets_seen_flag && !flags.contains(&Flag::Seen);
            if is_newly_seen {
                flags.insert(0, Flag::Seen);
            }
            // The client is told of a flag that changes, even if it did not ask for the flags.
            let extra_item =
                if is_newly_seen && !self.items.contains(&Item::Flags) { Some(&Item::Flags) } else { None };
            let items = self.items.iter().chain(extra_item);
            if message.size * texts_per_message > part_bytes.min(MAX_ARTICLE_BYTES_IN_PART) {
                let items = items.cloned().collect();
                next = Next::Long(LongResponse { message: message.unload(), position, items, flags, is_newly_seen });
                break;
            }
            let start = out.len();
            out.put(format_args!("* {} FETCH (", position + 1));
            if let Err(refusal) = write_items(items, &message, &flags, out) {
                out.truncate(start);
                return Err(refusal);
            }
            out.line(")");
            if is_newly_seen {
                newly_seen.push(position);
            }
        }
        kept_flags.set(Flag::Seen, &newly_seen, true)?;
        Ok(next)
    }
}

impl LongResponse<'_> {
    /// Sends the response in runs of items. At most one item in a run needs the message's text, so that only one copy of
    /// the text is made at a time.
    async fn send(&self, session: &Session, link: &mut Link) -> io::Result<Result> {
        let runs: Vec<_> = self.items.split_inclusive(needs_text).collect();
        for (index, run) in runs.iter().enumerate() {
            let make = || {
                let mut out = Vec::new();
                if index == 0 {
                    out.put(format_args!("* {} FETCH (", self.position + 1));
                } else {
                    out.put(" ");
                }
                write_items(run.iter(), &session.reader.reload(&self.message), &self.flags, &mut out)?;
                if index + 1 == runs.len() {
                    out.line(")");
                }
                Ok(out)
            };
            match link.write_long(make).await? {
                Ok(()) => {}
                Err(refusal) if index == 0 => return Ok(Err(refusal)),
                // The response has been begun, so it is too late to refuse the command.
                Err(_) => return Err(lost_reply()),
            }
        }
        if self.is_newly_seen
            && let Some(mailbox) = &session.selected
        {
            return Ok(block_in_place(|| {
                MailboxFlags::new(&session.account, mailbox).set(Flag::Seen, &[self.position], true)
            }));
        }
        Ok(Ok(()))
    }
}

fn sets_seen(item: &Item<'_>) -> bool {
    matches!(item, Item::Rfc822 | Item::Rfc822Text | Item::BodyExt { peek: false, .. })
}

fn needs_text(item: &Item<'_>) -> bool {
    !matches!(item, Item::Uid | Item::Flags | Item::InternalDate | Item::Rfc822Size)
}

fn write_items<'a, 'b: 'a>(
    items: impl Iterator<Item = &'a Item<'b>>,
    message: &Message<'_>,
    flags: &[Flag],
    out: &mut Vec<u8>,
) -> Result {
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.put(" ");
        }
        write_item(item, message, flags, out)?;
    }
    Ok(())
}

fn write_item(item: &Item<'_>, message: &Message<'_>, flags: &[Flag], out: &mut Vec<u8>) -> Result {
    match item {
        Item::Uid => out.put(format_args!("UID {}", message.uid)),
        Item::Flags => out.put(format_args!("FLAGS {}", flag_list(flags))),
        Item::InternalDate => out.put(format_args!("INTERNALDATE \"{}\"", message.time().to_imap())),
        Item::Rfc822Size => out.put(format_args!("RFC822.SIZE {}", message.size)),
        Item::Envelope => {
            out.put("ENVELOPE ");
            body_structure::write_envelope(&message.decoded()?, out);
        }
        Item::Body | Item::BodyStructure => {
            out.put(if *item == Item::Body { "BODY " } else { "BODYSTRUCTURE " });
            body_structure::write_structure(message.bytes()?, *item == Item::BodyStructure, out);
        }
        Item::Rfc822 | Item::Rfc822Header | Item::Rfc822Text => {
            let (name, section) = match item {
                Item::Rfc822Header => ("RFC822.HEADER ", Some(Section::Header(None))),
                Item::Rfc822Text => ("RFC822.TEXT ", Some(Section::Text(None))),
                _ => ("RFC822 ", None),
            };
            out.put(name);
            out.literal(&mime_parts::section(message.bytes()?, section.as_ref()).unwrap_or_default());
        }
        Item::BodyExt { section, partial, .. } => write_body_section(message, section.as_ref(), *partial, out)?,
        _ => return Err(Refusal("BAD That item is not offered")),
    }
    Ok(())
}

/// Writes a `BODY[section]` item. `partial` is the offset and the length of the bytes that are wanted, if not all are.
fn write_body_section(
    message: &Message<'_>,
    section: Option<&Section<'_>>,
    partial: Option<(u32, NonZeroU32)>,
    out: &mut Vec<u8>,
) -> Result {
    let bytes = mime_parts::section(message.bytes()?, section).unwrap_or_default();
    out.put("BODY[");
    if let Some(section) = section {
        write_section_name(section, out);
    }
    match partial {
        None => {
            out.put("] ");
            out.literal(&bytes);
        }
        Some((offset, length)) => {
            out.put(format_args!("]<{offset}> "));
            let rest = bytes.get(offset as usize..).unwrap_or_default();
            out.literal(&rest[..rest.len().min(length.get() as usize)]);
        }
    }
    Ok(())
}

fn write_section_name(section: &Section<'_>, out: &mut Vec<u8>) {
    let (name, fields) = match section {
        Section::Part(_) => (None, None),
        Section::Header(_) => (Some("HEADER"), None),
        Section::HeaderFields(_, fields) => (Some("HEADER.FIELDS "), Some(fields)),
        Section::HeaderFieldsNot(_, fields) => (Some("HEADER.FIELDS.NOT "), Some(fields)),
        Section::Text(_) => (Some("TEXT"), None),
        Section::Mime(_) => (Some("MIME"), None),
    };
    let mut components: Vec<_> = mime_parts::path_of(section).iter().map(ToString::to_string).collect();
    components.extend(name.map(String::from));
    out.put(components.join("."));
    if let Some(fields) = fields {
        // Clients look for the header names as they sent them, which is mostly without quotes.
        let is_atom =
            |name: &[u8]| !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-');
        out.list(fields.as_ref().iter().map(AsRef::as_ref), |out, name: &[u8]| {
            if is_atom(name) { out.extend(name) } else { out.string(name) }
        });
    }
}
