//! `FETCH`

use std::io;

use imap_codec::imap_types::{
    fetch::{MacroOrMessageDataItemNames as Request, MessageDataItemName as Item, Section},
    sequence::SequenceSet,
};
use tokio::task::block_in_place;

use super::{
    mailbox::Mailbox,
    marks::Seen,
    message::{Message, Unread},
    reply::{Output, Refusal, Result},
    session::{NOT_SELECTED, Session},
    structure,
};
use crate::service::listener::{link::Link, replies::lost_reply};

const MAX_ITEMS: usize = 32;

pub(super) struct Fetch<'a> {
    set: &'a SequenceSet,
    items: Vec<Item<'a>>,
    is_by_uid: bool,
    /// The place to go on from.
    next: usize,
    has_missed: bool,
}

/// What follows a part of the responses.
enum Next<'a> {
    Part,
    Long(LongResponse<'a>),
    End,
}

/// One message's response, which may be too long for a part.
struct LongResponse<'a> {
    message: Unread,
    place: usize,
    items: Vec<Item<'a>>,
    is_seen: bool,
    /// Whether this response is what makes it seen.
    is_first_sight: bool,
}

impl<'a> Fetch<'a> {
    pub(super) fn new(set: &'a SequenceSet, request: &'a Request<'a>, is_by_uid: bool) -> Self {
        let mut items = match request {
            Request::Macro(name) => name.expand(),
            Request::MessageDataItemNames(items) => items.clone(),
        };
        if is_by_uid && !items.contains(&Item::Uid) {
            items.insert(0, Item::Uid);
        }
        Self { set, items, is_by_uid, next: 0, has_missed: false }
    }

    /// Sends the responses, but for the last of them, which stay in `out`.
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

    fn write_part(&mut self, session: &Session, out: &mut Vec<u8>, part_bytes: usize) -> Result<Next<'a>> {
        let mailbox = session.selected.as_ref().ok_or(NOT_SELECTED)?;
        if self.items.len() > MAX_ITEMS {
            return Err(Refusal("NO [LIMIT] That is too many items"));
        }
        let marks_seen = mailbox.keeps_flags && self.items.iter().any(sets_seen) && session.marks.has_allowance();
        let texts_per_message = self.items.iter().filter(|item| needs_text(item)).count();
        let seen = session.marks.seen(mailbox);
        let first = self.next;
        let mut newly_seen = Vec::new();
        let mut next = Next::End;
        let ranges = mailbox.places(self.set, self.is_by_uid);
        for place in ranges.into_iter().flat_map(|range| range.start.max(first)..range.end) {
            if out.len() >= part_bytes {
                next = Next::Part;
                break;
            }
            self.next = place + 1;
            let Some(message) = session.reader.message(mailbox, place)? else {
                self.has_missed = true;
                continue;
            };
            let was_seen = seen.has(message.uid)?;
            let is_seen = was_seen || marks_seen;
            let is_first_sight = marks_seen && !was_seen;
            let flags = (is_first_sight && !self.items.contains(&Item::Flags)).then_some(&Item::Flags);
            let items = self.items.iter().chain(flags);
            if message.size * texts_per_message > part_bytes {
                let items = items.cloned().collect();
                next = Next::Long(LongResponse { message: message.close(), place, items, is_seen, is_first_sight });
                break;
            }
            let start = out.len();
            out.put(format_args!("* {} FETCH (", place + 1));
            if let Err(refusal) = write_items(items, &message, is_seen, out) {
                out.truncate(start);
                return Err(refusal);
            }
            out.line(")");
            if is_first_sight {
                newly_seen.push(place);
            }
        }
        session.marks.set_seen(mailbox, &newly_seen, true)?;
        Ok(next)
    }
}

impl LongResponse<'_> {
    /// The items go in runs, of which each needs the text once at most. So no more than one copy is ever made.
    async fn send(&self, session: &Session, link: &mut Link) -> io::Result<Result> {
        let runs: Vec<_> = self.items.split_inclusive(needs_text).collect();
        for (index, run) in runs.iter().enumerate() {
            let make = || {
                let mut out = Vec::new();
                if index == 0 {
                    out.put(format_args!("* {} FETCH (", self.place + 1));
                } else {
                    out.put(" ");
                }
                write_items(run.iter(), &session.reader.reopen(&self.message), self.is_seen, &mut out)?;
                if index + 1 == runs.len() {
                    out.line(")");
                }
                Ok(out)
            };
            match link.write_long(make).await? {
                Ok(()) => {}
                Err(refusal) if index == 0 => return Ok(Err(refusal)),
                Err(_) => return Err(lost_reply()),
            }
        }
        if self.is_first_sight
            && let Some(mailbox) = &session.selected
        {
            return Ok(block_in_place(|| session.marks.set_seen(mailbox, &[self.place], true)));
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
    is_seen: bool,
    out: &mut Vec<u8>,
) -> Result {
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.put(" ");
        }
        write_item(item, message, is_seen, out)?;
    }
    Ok(())
}

fn flags(is_seen: bool) -> &'static str {
    if is_seen { "FLAGS (\\Seen)" } else { "FLAGS ()" }
}

pub(super) fn write_flags(mailbox: &Mailbox, seen: &Seen<'_>, places: &[usize], out: &mut Vec<u8>) -> Result {
    for &place in places {
        let uid = mailbox.uids[place];
        out.line(format_args!("* {} FETCH (UID {uid} {})", place + 1, flags(seen.has(uid)?)));
    }
    Ok(())
}

fn write_item(item: &Item<'_>, message: &Message<'_>, is_seen: bool, out: &mut Vec<u8>) -> Result {
    match item {
        Item::Uid => out.put(format_args!("UID {}", message.uid)),
        Item::Flags => out.put(flags(is_seen)),
        Item::InternalDate => out.put(format_args!("INTERNALDATE \"{}\"", message.time().to_imap())),
        Item::Rfc822Size => out.put(format_args!("RFC822.SIZE {}", message.size)),
        Item::Envelope => {
            out.put("ENVELOPE ");
            structure::write_envelope(message.bytes()?, out);
        }
        Item::Body | Item::BodyStructure => {
            out.put(if *item == Item::Body { "BODY " } else { "BODYSTRUCTURE " });
            structure::write_structure(message.bytes()?, *item == Item::BodyStructure, out);
        }
        Item::Rfc822 | Item::Rfc822Header | Item::Rfc822Text => {
            let (name, section) = match item {
                Item::Rfc822Header => ("RFC822.HEADER ", Some(Section::Header(None))),
                Item::Rfc822Text => ("RFC822.TEXT ", Some(Section::Text(None))),
                _ => ("RFC822 ", None),
            };
            out.put(name);
            out.literal(&structure::section(message.bytes()?, section.as_ref()).unwrap_or_default());
        }
        Item::BodyExt { section, partial, .. } => {
            let bytes = structure::section(message.bytes()?, section.as_ref()).unwrap_or_default();
            out.put("BODY[");
            section.iter().for_each(|section| write_section_name(section, out));
            out.put(partial.map_or("] ".into(), |(start, _)| format!("]<{start}> ")));
            let (start, length) =
                partial.map_or((0, usize::MAX), |(start, length)| (start as usize, length.get() as usize));
            let rest = bytes.get(start..).unwrap_or_default();
            out.literal(&rest[..length.min(rest.len())]);
        }
        _ => return Err(Refusal("BAD That item is not offered")),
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
    let path = structure::path_of(section).iter().map(ToString::to_string);
    out.put(path.chain(name.map(String::from)).collect::<Vec<_>>().join("."));
    if let Some(fields) = fields {
        // Clients look for the names as they sent them, which is mostly without quotes.
        let is_atom =
            |name: &[u8]| !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-');
        out.list(fields.as_ref().iter().map(AsRef::as_ref), |out, name: &[u8]| {
            if is_atom(name) { out.extend(name) } else { out.string(name) }
        });
    }
}
