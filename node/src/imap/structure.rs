//! A message's envelope, the tree of its parts, and its sections (RFC 3501 sections 6.4.5 and 7.4.2).

use std::{borrow::Cow, num::NonZeroU32};

use compeer_protocol::article::{Head, Overview, parse_mime};
use data_encoding::BASE64;
use imap_codec::imap_types::fetch::Section;
use mail_parser::{ContentType, Message, MessagePart, MimeHeaders, PartType, parsers::MessageStream};

use super::reply::Output;

/// A part, with the message that it belongs to.
#[derive(Clone, Copy)]
struct Entity<'a> {
    message: &'a Message<'a>,
    part: &'a MessagePart<'a>,
    /// Its headers and body.
    bytes: &'a [u8],
}

impl<'a> Entity<'a> {
    fn root(message: &'a Message<'a>, bytes: &'a [u8]) -> Option<Self> {
        Some(Self { message, part: message.parts.first()?, bytes })
    }

    fn children(self) -> Vec<Self> {
        let child = |&id: &u32| {
            let part = self.message.parts.get(id as usize)?;
            let bytes = self.message.raw_message.get(part.offset_header as usize..part.offset_end as usize)?;
            Some(Self { part, bytes, ..self })
        };
        self.part.sub_parts().unwrap_or_default().iter().filter_map(child).collect()
    }

    fn enclosed(self) -> Option<Self> {
        let PartType::Message(inner) = &self.part.body else { return None };
        Self::root(inner, Head::parse(self.bytes).body())
    }

    /// A message that is not multipart has its body as part 1.
    fn descend(self, path: &[NonZeroU32]) -> Option<Self> {
        let (mut entity, mut is_message) = (self, true);
        for number in path {
            if let Some(inner) = entity.enclosed().filter(|_| !is_message) {
                (entity, is_message) = (inner, true);
            }
            let children = Some(entity.children()).filter(|children| !children.is_empty());
            entity = *children.or(is_message.then(|| vec![entity]))?.get(number.get() as usize - 1)?;
            is_message = false;
        }
        Some(entity)
    }
}

pub(super) fn path_of<'a>(section: &'a Section<'_>) -> &'a [NonZeroU32] {
    match section {
        Section::Part(part) | Section::Mime(part) => part.0.as_ref(),
        Section::Header(part)
        | Section::Text(part)
        | Section::HeaderFields(part, _)
        | Section::HeaderFieldsNot(part, _) => part.as_ref().map_or(&[], |part| part.0.as_ref()),
    }
}

/// None if there is no such part.
pub(super) fn section<'a>(message: &'a [u8], section: Option<&Section<'_>>) -> Option<Cow<'a, [u8]>> {
    let Some(section) = section else { return Some(message.into()) };
    if path_of(section).is_empty() {
        return Some(piece_of(message, section));
    }
    let parsed = parse_mime(message);
    let entity = Entity::root(&parsed, message)?.descend(path_of(section))?;
    let entity = if matches!(section, Section::Part(_) | Section::Mime(_)) { entity } else { entity.enclosed()? };
    Some(piece_of(entity.bytes, section).into_owned().into())
}

fn piece_of<'a>(entity: &'a [u8], section: &Section<'_>) -> Cow<'a, [u8]> {
    let head = Head::parse(entity);
    match section {
        Section::Part(_) | Section::Text(_) => head.body().into(),
        Section::Mime(_) | Section::Header(_) => entity[..entity.len() - head.body().len()].into(),
        Section::HeaderFields(_, names) | Section::HeaderFieldsNot(_, names) => {
            let is_named = |name: &[u8]| names.as_ref().iter().any(|named| named.as_ref().eq_ignore_ascii_case(name));
            let wanted = head
                .fields()
                .iter()
                .filter(|field| is_named(field.name()) == matches!(section, Section::HeaderFields(..)));
            wanted.flat_map(|field| field.lines()).chain(b"\r\n").copied().collect()
        }
    }
}

fn unfolded(head: &Head<'_>, name: &str) -> Option<Vec<u8>> {
    let mut value = Vec::new();
    Overview::write_unfolded(head.get(name)?, &mut value);
    Some(value)
}

pub(super) fn write_envelope(message: &[u8], out: &mut Vec<u8>) {
    let head = Head::parse(message);
    let names = ["Date", "Subject", "From", "Sender", "Reply-To", "To", "Cc", "Bcc", "In-Reply-To", "Message-ID"];
    out.list(names, |out, name| match name {
        "From" | "To" | "Cc" | "Bcc" => write_addresses(unfolded(&head, name), out),
        "Sender" | "Reply-To" => write_addresses(unfolded(&head, name).or_else(|| unfolded(&head, "From")), out),
        _ => out.nstring(unfolded(&head, name)),
    });
}

fn write_addresses(value: Option<Vec<u8>>, out: &mut Vec<u8>) {
    let line = [value.unwrap_or_default(), b"\n".into()].concat();
    let parsed = MessageStream::new(&line).parse_address();
    let Some(addresses) = parsed.as_address().filter(|addresses| addresses.first().is_some()) else {
        return out.put("NIL");
    };
    out.put("(");
    for address in addresses.iter() {
        let whole = address.address().unwrap_or_default();
        let (mailbox, host) = whole.rsplit_once('@').unwrap_or((whole, ""));
        let name = address.name().map(encoded);
        out.list([name.as_deref(), None, Some(mailbox), Some(host)], Vec::nstring);
    }
    out.put(")");
}

/// The parser has decoded what clients expect to decode themselves.
fn encoded(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { format!("=?UTF-8?B?{}?=", BASE64.encode(text.as_bytes())).into() }
}

pub(super) fn write_structure(message: &[u8], is_extended: bool, out: &mut Vec<u8>) {
    let (parsed, bare) = (parse_mime(message), MessagePart::default());
    write_entity(
        Entity { message: &parsed, part: parsed.parts.first().unwrap_or(&bare), bytes: message },
        is_extended,
        out,
    );
}

fn write_entity(entity: Entity<'_>, is_extended: bool, out: &mut Vec<u8>) {
    let (head, children, declared) = (Head::parse(entity.bytes), entity.children(), entity.part.content_type());
    out.put("(");
    if children.is_empty() {
        write_leaf(entity, &head, is_extended, out);
    } else {
        children.iter().for_each(|&child| write_entity(child, is_extended, out));
        out.put(" ");
        out.string(declared.and_then(ContentType::subtype).unwrap_or("mixed").to_ascii_uppercase());
    }
    if is_extended {
        out.put(" ");
        if children.is_empty() {
            out.nstring(unfolded(&head, "Content-MD5"))
        } else {
            write_parameters(declared, out)
        }
        out.put(" ");
        match entity.part.content_disposition() {
            Some(disposition) => out.list([true, false], |out, is_first| {
                if is_first { out.string(disposition.ctype()) } else { write_parameters(Some(disposition), out) }
            }),
            None => out.put("NIL"),
        }
    }
    out.put(")");
}

fn write_leaf(entity: Entity<'_>, head: &Head<'_>, is_extended: bool, out: &mut Vec<u8>) {
    let declared = entity.part.content_type();
    // A type that promises parts which are not there would mislead the client's parser.
    let (kind, subtype) = match (entity.enclosed(), declared.and_then(|kind| Some((kind.ctype(), kind.subtype()?)))) {
        (Some(_), _) => ("message", "rfc822"),
        (None, None | Some(("multipart", _) | ("message", "rfc822"))) => ("text", "plain"),
        (None, Some(declared)) => declared,
    };
    for name in [kind, subtype] {
        out.string(name.to_ascii_uppercase());
        out.put(" ");
    }
    if declared.is_some() {
        write_parameters(declared, out)
    } else {
        out.put("(\"CHARSET\" \"US-ASCII\")")
    }
    let encoding = unfolded(head, "Content-Transfer-Encoding").unwrap_or(b"7bit".into()).to_ascii_uppercase();
    for value in [unfolded(head, "Content-ID"), unfolded(head, "Content-Description"), Some(encoding)] {
        out.put(" ");
        out.nstring(value);
    }
    out.put(format_args!(" {}", head.body().len()));
    if let Some(inner) = entity.enclosed() {
        out.put(" ");
        write_envelope(inner.bytes, out);
        out.put(" ");
        write_entity(inner, is_extended, out);
    }
    if kind == "text" || entity.enclosed().is_some() {
        out.put(format_args!(" {}", head.body().split_inclusive(|&byte| byte == b'\n').count()));
    }
}

fn write_parameters(kind: Option<&ContentType<'_>>, out: &mut Vec<u8>) {
    let Some(parameters) = kind.and_then(ContentType::attributes).filter(|all| !all.is_empty()) else {
        return out.put("NIL");
    };
    out.list(
        parameters.iter().flat_map(|parameter| [parameter.name.to_ascii_uppercase(), encoded(&parameter.value).into()]),
        Vec::string,
    );
}
