//! Finds the MIME parts of a message, and the sections that `FETCH` can ask for (RFC 3501 section 6.4.5).

use std::{borrow::Cow, num::NonZeroU32};

use compeer_protocol::article::{Head, parse_mime};
use imap_codec::imap_types::fetch::Section;
use mail_parser::{Message, MessagePart, PartType};

/// A MIME part, with the message that it belongs to.
#[derive(Clone, Copy)]
pub(super) struct Entity<'a> {
    pub(super) message: &'a Message<'a>,
    pub(super) part: &'a MessagePart<'a>,
    /// The part's header and body, undecoded.
    pub(super) bytes: &'a [u8],
}

impl<'a> Entity<'a> {
    fn root(message: &'a Message<'a>, bytes: &'a [u8]) -> Option<Self> {
        Some(Self { message, part: message.parts.first()?, bytes })
    }

    /// The parts of a multipart entity. Any other entity has none.
    pub(super) fn children(self) -> Vec<Self> {
        let child = |&id: &u32| {
            let part = self.message.parts.get(id as usize)?;
            let bytes = self.message.raw_message.get(part.offset_header as usize..part.offset_end as usize)?;
            Some(Self { part, bytes, ..self })
        };
        self.part.sub_parts().unwrap_or_default().iter().filter_map(child).collect()
    }

    /// The message inside a part of type `message/rfc822`.
    pub(super) fn enclosed_message(self) -> Option<Self> {
        let PartType::Message(inner) = &self.part.body else { return None };
        Self::root(inner, Head::parse(self.bytes).body())
    }

    /// Finds the part of this message that a path such as `2.1` names.
    fn descend(self, path: &[NonZeroU32]) -> Option<Self> {
        let mut entity = self;
        let mut is_whole_message = true;
        for number in path {
            if !is_whole_message && let Some(inner) = entity.enclosed_message() {
                entity = inner;
                is_whole_message = true;
            }
            let mut parts = entity.children();
            // A message that is not multipart has its body as part 1.
            if parts.is_empty() && is_whole_message {
                parts.push(entity);
            }
            entity = *parts.get(number.get() as usize - 1)?;
            is_whole_message = false;
        }
        Some(entity)
    }
}

/// The part numbers that begin a section's name. They are empty for a section of the message itself.
pub(super) fn path_of<'a>(section: &'a Section<'_>) -> &'a [NonZeroU32] {
    match section {
        Section::Part(part) | Section::Mime(part) => part.0.as_ref(),
        Section::Header(part)
        | Section::Text(part)
        | Section::HeaderFields(part, _)
        | Section::HeaderFieldsNot(part, _) => part.as_ref().map_or(&[], |part| part.0.as_ref()),
    }
}

/// The bytes of a section, or the whole message if no section is named. Returns `None` if there is no such part.
pub(super) fn section<'a>(message: &'a [u8], section: Option<&Section<'_>>) -> Option<Cow<'a, [u8]>> {
    let Some(section) = section else { return Some(message.into()) };
    if path_of(section).is_empty() {
        return Some(section_of_entity(message, section));
    }
    let parsed = parse_mime(message);
    let part = Entity::root(&parsed, message)?.descend(path_of(section))?;
    // After a part number, HEADER and TEXT refer to the message that the part encloses.
    let entity = if matches!(section, Section::Part(_) | Section::Mime(_)) { part } else { part.enclosed_message()? };
    Some(section_of_entity(entity.bytes, section).into_owned().into())
}

fn section_of_entity<'a>(entity: &'a [u8], section: &Section<'_>) -> Cow<'a, [u8]> {
    let head = Head::parse(entity);
    match section {
        Section::Part(_) | Section::Text(_) => head.body().into(),
        Section::Mime(_) | Section::Header(_) => entity[..entity.len() - head.body().len()].into(),
        Section::HeaderFields(_, names) | Section::HeaderFieldsNot(_, names) => {
            let wants_named = matches!(section, Section::HeaderFields(..));
            let mut lines = Vec::new();
            for field in head.fields() {
                let is_named = names.as_ref().iter().any(|name| name.as_ref().eq_ignore_ascii_case(field.name()));
                if is_named == wants_named {
                    lines.extend_from_slice(field.lines());
                }
            }
            lines.extend_from_slice(b"\r\n");
            lines.into()
        }
    }
}
