//! Writes a message's `ENVELOPE` and `BODYSTRUCTURE` (RFC 3501 section 7.4.2).

use compeer_protocol::article::{Decoded, Head, Overview, in_ascii, parse_mime};
use mail_parser::{ContentType, MessagePart, MimeHeaders, parsers::MessageStream};

use super::{mime_parts::Entity, reply::Output};

/// The value of a header, on one line.
fn unfolded(head: &Head<'_>, name: &str) -> Option<Vec<u8>> {
    let mut value = Vec::new();
    Overview::write_unfolded(head.get(name)?, &mut value);
    Some(value)
}

pub(super) fn write_envelope(message: &Decoded<'_>, out: &mut Vec<u8>) {
    let head = message.head();
    let names = ["Date", "Subject", "From", "Sender", "Reply-To", "To", "Cc", "Bcc", "In-Reply-To", "Message-ID"];
    let in_utf8 = |name| {
        let value = unfolded(head, name)?;
        Some(if str::from_utf8(&value).is_ok() { value } else { message.value(&value).into_bytes() })
    };
    out.list(names, |out, name| match name {
        "From" | "To" | "Cc" | "Bcc" => write_addresses(in_utf8(name), out),
        "Sender" | "Reply-To" => write_addresses(in_utf8(name).or_else(|| in_utf8("From")), out),
        _ => out.nstring(unfolded(head, name)),
    });
}

fn write_addresses(value: Option<Vec<u8>>, out: &mut Vec<u8>) {
    let line = [value.unwrap_or_default(), b"\n".into()].concat();
    let parsed = MessageStream::new(&line).parse_address();
    let Some(addresses) = parsed.as_address().filter(|addresses| addresses.first().is_some()) else {
        out.put("NIL");
        return;
    };
    out.put("(");
    for address in addresses.iter() {
        let whole = address.address().unwrap_or_default();
        let (mailbox, host) = whole.rsplit_once('@').unwrap_or((whole, ""));
        // The MIME parser has decoded the name, but clients expect to do that themselves.
        let name = address.name().map(in_ascii);
        out.list([name.as_deref(), None, Some(mailbox), Some(host)], Vec::nstring);
    }
    out.put(")");
}

/// Writes the tree of a message's parts. `is_extended` adds the fields that `BODYSTRUCTURE` has and `BODY` lacks.
pub(super) fn write_structure(message: &[u8], is_extended: bool, out: &mut Vec<u8>) {
    let parsed = parse_mime(message);
    let empty_part = MessagePart::default();
    let root = Entity { message: &parsed, part: parsed.parts.first().unwrap_or(&empty_part), bytes: message };
    write_entity(root, is_extended, out);
}

fn write_entity(entity: Entity<'_>, is_extended: bool, out: &mut Vec<u8>) {
    let head = Head::parse(entity.bytes);
    let children = entity.children();
    let declared = entity.part.content_type();
    out.put("(");
    if children.is_empty() {
        write_leaf(entity, &head, is_extended, out);
    } else {
        for &child in &children {
            write_entity(child, is_extended, out);
        }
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
            Some(disposition) => {
                out.put("(");
                out.string(disposition.ctype());
                out.put(" ");
                write_parameters(Some(disposition), out);
                out.put(")");
            }
            None => out.put("NIL"),
        }
    }
    out.put(")");
}

/// Writes the fields of a part that is not multipart.
fn write_leaf(entity: Entity<'_>, head: &Head<'_>, is_extended: bool, out: &mut Vec<u8>) {
    let declared = entity.part.content_type();
    let declared_names = declared.and_then(|declared| Some((declared.ctype(), declared.subtype()?)));
    // A part whose type promises parts that are not there is shown as text, so as not to mislead the client's parser.
    let (kind, subtype) = match (entity.enclosed_message(), declared_names) {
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
    if let Some(inner) = entity.enclosed_message() {
        out.put(" ");
        write_envelope(&Decoded::of(inner.bytes), out);
        out.put(" ");
        write_entity(inner, is_extended, out);
    }
    if kind == "text" || entity.enclosed_message().is_some() {
        let line_count = head.body().split_inclusive(|&byte| byte == b'\n').count();
        out.put(format_args!(" {line_count}"));
    }
}

fn write_parameters(kind: Option<&ContentType<'_>>, out: &mut Vec<u8>) {
    let Some(parameters) = kind.and_then(ContentType::attributes).filter(|all| !all.is_empty()) else {
        out.put("NIL");
        return;
    };
    let names_and_values = parameters
        .iter()
        .flat_map(|parameter| [parameter.name.to_ascii_uppercase(), in_ascii(&parameter.value).into()]);
    out.list(names_and_values, Vec::string);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_in_an_old_character_set_survives_in_the_envelope() {
        let mut out = Vec::new();
        let message = b"From: Ren\xe9 <r@made-up.example>\r\nContent-Type: text/plain; charset=latin1\r\n\r\n";
        write_envelope(&Decoded::of(message), &mut out);
        assert!(String::from_utf8_lossy(&out).contains("(\"=?UTF-8?B?UmVuw6k=?=\" NIL \"r\" \"made-up.example\")"));
    }
}
