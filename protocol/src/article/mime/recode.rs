//! Replaces the contents of an article's parts, for a copy that leaves the news: a mail, or a masked download.

use data_encoding::BASE64_MIME;
use mail_parser::decoders::{base64::base64_decode, quoted_printable::quoted_printable_decode};

use super::{decoded::Decoded, parser::parse_mime};
use crate::article::head::Head;

/// How many levels of enclosed messages are recoded. Messages that are enclosed more deeply stay as they are.
const MAX_DEPTH: usize = 4;
const ENCODING: &str = "Content-Transfer-Encoding";

/// The function that [`Decoded::recode`] calls for each part.
type Replace<'a> = &'a dyn Fn(&[u8], &[u8]) -> Option<Vec<u8>>;

impl Decoded<'_> {
    /// Returns a copy of an article, whose lines must end in CRLF, with the bodies of some of its parts replaced.
    ///
    /// `replace` is called for each part that has no parts of its own. It gets the part's body twice: as it was sent,
    /// and with the transfer encoding undone. If it returns bytes, they become the part's body, in base64. Everything
    /// else stays as it is.
    pub fn recode(article: &[u8], replace: impl Fn(&[u8], &[u8]) -> Option<Vec<u8>>) -> Vec<u8> {
        let mut out = Vec::with_capacity(article.len());
        write_message(article, 0, &replace, &mut out);
        out
    }
}

fn write_message(message: &[u8], depth: usize, replace: Replace<'_>, out: &mut Vec<u8>) {
    let parsed = parse_mime(message);
    if parsed.parts.len() <= 1 {
        write_part(message, true, depth, replace, out);
        return;
    }
    let mut copied = 0;
    for part in parsed.parts.iter().skip(1).filter(|part| part.sub_parts().is_none()) {
        let place = part.offset_header as usize..part.offset_end as usize;
        if let (Some(before), Some(bytes)) = (message.get(copied..place.start), message.get(place.clone())) {
            out.extend_from_slice(before);
            write_part(bytes, false, depth, replace, out);
            copied = place.end;
        }
    }
    out.extend_from_slice(&message[copied..]);
}

fn write_part(part: &[u8], is_whole_message: bool, depth: usize, replace: Replace<'_>, out: &mut Vec<u8>) {
    let head = Head::parse(part);
    let kind = head.get("Content-Type").unwrap_or_default().to_ascii_lowercase();
    if kind.starts_with(b"message/rfc822") && depth < MAX_DEPTH {
        out.extend_from_slice(&part[..part.len() - head.body().len()]);
        write_message(head.body(), depth + 1, replace, out);
        return;
    }
    // RFC 2045 section 6.4 forbids base64 for multipart and message parts, so their bodies cannot be replaced.
    let is_composite = kind.starts_with(b"multipart/") || kind.starts_with(b"message/");
    let contents = if is_composite { None } else { decoded_body(&head) };
    let Some(replacement) = contents.and_then(|contents| replace(head.body(), &contents)) else {
        out.extend_from_slice(part);
        return;
    };
    for field in head.fields().iter().filter(|field| !field.is(ENCODING)) {
        out.extend_from_slice(field.lines());
    }
    if is_whole_message && head.get("MIME-Version").is_none() {
        out.extend_from_slice(b"MIME-Version: 1.0\r\n");
    }
    out.extend_from_slice(format!("{ENCODING}: base64\r\n\r\n").as_bytes());
    out.extend_from_slice(BASE64_MIME.encode(&replacement).as_bytes());
}

/// Returns a part's body with its transfer encoding undone, or `None` if that encoding is broken.
fn decoded_body(head: &Head<'_>) -> Option<Vec<u8>> {
    let encoding = head.get(ENCODING).unwrap_or_default().to_ascii_lowercase();
    if encoding.starts_with(b"base64") {
        base64_decode(head.body())
    } else if encoding.starts_with(b"quoted-printable") {
        quoted_printable_decode(head.body())
    } else {
        Some(head.body().to_vec())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn what_is_not_replaced_stays(
            article in "(Content-Type: (multipart/mixed; boundary=b|message/rfc822|text/plain)\r\n|Content-Transfer-Encoding: base64\r\n|--b\r\n|--b--\r\n|\r\n|SGku\r\n|x){0,16}"
        ) {
            prop_assert_eq!(Decoded::recode(article.as_bytes(), |_, _| None), article.as_bytes());
        }

        #[test]
        fn each_part_is_replaced_and_can_be_read(first in "[a-z]{1,90}", second in "[a-z]{1,90}") {
            let article = format!(
                "Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\n{first}\r\n--b\r\nContent-Type: message/rfc822\r\n\r\n\
                 Content-Transfer-Encoding: quoted-printable\r\n\r\n=61{second}\r\n--b--\r\n"
            );
            let recoded = Decoded::recode(article.as_bytes(), |_, contents| Some(contents.to_ascii_uppercase()));
            let decoded = Decoded::of(&recoded);
            prop_assert_eq!(decoded.text(), first.to_uppercase());
            let enclosed = decoded.attachments().next().unwrap();
            prop_assert_eq!(Decoded::of(enclosed.bytes).text(), format!("A{}", second.to_uppercase()));
        }
    }
}
