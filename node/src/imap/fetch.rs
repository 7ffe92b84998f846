//! `FETCH`

use imap_codec::imap_types::{
    fetch::{MacroOrMessageDataItemNames as Request, MessageDataItemName as Item, Section},
    sequence::SequenceSet,
};

use super::{
    mailbox::Mailbox,
    marks::Seen,
    message::Message,
    reply::{Output, Refusal, Result},
    session::{NOT_SELECTED, Session},
    structure,
};

const BYTES_AT_ONCE: usize = 256 << 10;
const MAX_ITEMS: usize = 32;

pub(super) struct Fetch<'a> {
    set: &'a SequenceSet,
    items: Vec<Item<'a>>,
    is_by_uid: bool,
    /// The place to go on from.
    next: usize,
    has_missed: bool,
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

    /// Writes some of the responses, and gives whether there are more.
    pub(super) fn advance(&mut self, session: &Session, out: &mut Vec<u8>) -> Result<bool> {
        let mailbox = session.selected.as_ref().ok_or(NOT_SELECTED)?;
        if self.items.len() > MAX_ITEMS {
            return Err(Refusal("NO [LIMIT] That is too many items"));
        }
        let reads =
            |item: &Item<'_>| matches!(item, Item::Rfc822 | Item::Rfc822Text | Item::BodyExt { peek: false, .. });
        let marks_seen = mailbox.keeps_flags && self.items.iter().any(reads);
        let (seen, mut newly_seen, first) = (session.marks.seen(mailbox), Vec::new(), self.next);
        let mut places = mailbox
            .places(self.set, self.is_by_uid)
            .into_iter()
            .flat_map(|range| range.start.max(first)..range.end)
            .peekable();
        while let Some(place) = places.next_if(|_| out.len() < BYTES_AT_ONCE) {
            self.next = place + 1;
            let Some(message) = session.reader.message(mailbox, place)? else {
                self.has_missed = true;
                continue;
            };
            let (was_seen, start) = (seen.has(message.uid)?, out.len());
            let is_first_sight = marks_seen && !was_seen;
            newly_seen.extend(is_first_sight.then_some(place));
            let flags = (is_first_sight && !self.items.contains(&Item::Flags)).then_some(&Item::Flags);
            out.put(format_args!("* {} FETCH (", place + 1));
            for (index, item) in self.items.iter().chain(flags).enumerate() {
                out.put(if index > 0 { " " } else { "" });
                write_item(item, &message, was_seen || marks_seen, out).inspect_err(|_| out.truncate(start))?;
            }
            out.line(")");
        }
        session.marks.set_seen(mailbox, &newly_seen, true)?;
        match places.peek() {
            None if self.has_missed && !self.is_by_uid => {
                Err(Refusal("NO [EXPUNGEISSUED] Some of those articles are gone"))
            }
            more => Ok(more.is_some()),
        }
    }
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
