//! Decoding, for display, search and curation. What is stored and relayed is never decoded.

mod recode;

use mail_parser::{
    Encoding, HeaderName, Message, MessageParser, MessagePart, MimeHeaders, PartType,
    decoders::{
        base64::base64_decode,
        charsets::{DecoderFnc, map::charset_decoder},
        quoted_printable::quoted_printable_decode,
    },
    parsers::MessageStream,
};

use super::{Head, Overview};

/// Past any of these, an article is read as plain text: the parser would need too much time, stack or memory.
const MAX_TYPED_PARTS: usize = 200;
const MAX_TYPE_BYTES: usize = 2048;
/// Pairs of dashes, each of which may start a part.
const MAX_DASHES: usize = 20_000;
const ESCAPE: u8 = 0x1b;

/// Takes an article apart. Of its headers, only `Subject` and those of MIME get values.
pub fn parse_mime(article: &[u8]) -> Message<'_> {
    let parser =
        if is_tame(article) { outliner().header_raw(HeaderName::ContentTransferEncoding) } else { plain_parser() };
    parser.parse(article).unwrap_or_default()
}

fn plain_parser() -> MessageParser {
    MessageParser::new().header_text(HeaderName::Subject).default_header_ignore()
}

/// Finds the parts, and decodes none.
fn outliner() -> MessageParser {
    plain_parser().header_content_type(HeaderName::ContentType).header_content_type(HeaderName::ContentDisposition)
}

fn is_tame(article: &[u8]) -> bool {
    let colons_after = |name: &'static str| {
        memchr::memchr_iter(b':', article).filter(move |&colon| {
            // The parser allows white space anywhere in a name.
            let before = article[..colon].iter().rev().filter(|byte| !byte.is_ascii_whitespace());
            before.map(u8::to_ascii_lowercase).take(name.len()).eq(name.bytes().rev())
        })
    };
    let is_short = |colon: usize| {
        let rest = &article[colon..article.len().min(colon + MAX_TYPE_BYTES)];
        rest.len() < MAX_TYPE_BYTES || rest.windows(2).any(|pair| pair[0] == b'\n' && !b" \t".contains(&pair[1]))
    };
    let is_text = |root: Message<'_>| root.content_type().is_none_or(|kind| kind.ctype() == "text");
    let has_few_parts = || {
        colons_after("content-type").count() <= MAX_TYPED_PARTS
            && memchr::memmem::find_iter(article, b"--").count() <= MAX_DASHES
            && outliner().parse(article).is_none_or(|whole| !hides_message(&whole, article))
    };
    colons_after("content-type").chain(colons_after("content-disposition")).all(is_short)
        && (outliner().parse_headers(article).is_none_or(is_text) || has_few_parts())
}

/// Whether it encloses a message in an encoding, which RFC 2046 forbids, and under which parts cannot be counted.
fn hides_message(message: &Message<'_>, article: &[u8]) -> bool {
    let has_digest = message.parts.iter().any(|part| part.is_content_type("multipart", "digest"));
    message.parts.iter().any(|part| {
        let head = article
            .get(part.offset_header as usize..part.offset_body as usize)
            .unwrap_or_default()
            .to_ascii_lowercase();
        let is_encoded =
            [&b"base64"[..], b"quoted-printable"].iter().any(|name| memchr::memmem::find(&head, name).is_some());
        let is_message = part.content_type().map_or(has_digest, |kind| kind.ctype() == "message");
        is_message && is_encoded && part.headers.iter().any(|header| header.name == HeaderName::ContentTransferEncoding)
            || matches!(&part.body, PartType::Message(inner) if hides_message(inner, article))
    })
}

/// An article as people read it.
pub struct Decoded<'a> {
    head: Head<'a>,
    message: Message<'a>,
    /// For the first character set that it declares.
    decoder: Option<DecoderFnc>,
    /// For each attachment that is text, which the parser has put into UTF-8.
    originals: Vec<Option<Vec<u8>>>,
}

/// A part of an article that is not in its [`text`](Decoded::text).
pub struct Attachment<'a> {
    /// As its sender gave it.
    pub name: Option<&'a str>,
    /// Such as `image/png`.
    pub kind: String,
    /// Without the transfer encoding, and otherwise as they were sent.
    pub bytes: &'a [u8],
}

impl<'a> Decoded<'a> {
    /// By the character sets and encodings that the article declares. Text without a declaration is UTF-8.
    pub fn of(article: &'a [u8]) -> Self {
        let message = parse_mime(article);
        let charset = message.parts.iter().find_map(|part| part.content_type()?.attribute("charset"));
        let decoder = charset.and_then(|name| charset_decoder(name.as_bytes()));
        let originals = message.attachments().map(|part| original_text(part, article)).collect();
        Self { head: Head::parse(article), decoder, originals, message }
    }

    /// The undecoded headers.
    pub fn head(&self) -> &Head<'a> {
        &self.head
    }

    /// The text of a header's value, if that does not depend on the rest of the article.
    pub fn lone_value(value: &[u8]) -> Option<String> {
        (str::from_utf8(value).is_ok() && !value.contains(&ESCAPE)).then(|| unstructured(value))
    }

    /// The text of a header's value, on one line. Before RFC 2047 took hold, headers were in the character set of the body.
    pub fn value(&self, value: &[u8]) -> String {
        Self::lone_value(value).unwrap_or_else(|| {
            self.decoder.map_or_else(|| unstructured(value), |decode| unstructured(decode(value).as_bytes()))
        })
    }

    /// The text of the first header of that name.
    pub fn header(&self, name: &str) -> Option<String> {
        self.head.get(name).map(|value| self.value(value))
    }

    /// The body. HTML is reduced to its words.
    pub fn text(&self) -> String {
        let parts: Vec<_> =
            (0..self.message.text_body.len()).filter_map(|index| self.message.body_text(index)).collect();
        parts.join("\n")
    }

    /// The other parts.
    pub fn attachments(&self) -> impl Iterator<Item = Attachment<'_>> {
        self.message.attachments().zip(&self.originals).map(|(part, original)| Attachment {
            name: part.attachment_name(),
            kind: kind_of(part),
            bytes: original.as_deref().unwrap_or(part.contents()),
        })
    }
}

fn original_text(part: &MessagePart<'_>, article: &[u8]) -> Option<Vec<u8>> {
    let sent = article.get(part.offset_body as usize..part.offset_end as usize).filter(|_| part.is_text())?;
    match part.encoding {
        Encoding::None => Some(sent.to_vec()),
        Encoding::QuotedPrintable => quoted_printable_decode(sent),
        Encoding::Base64 => base64_decode(sent),
    }
}

fn kind_of(part: &MessagePart<'_>) -> String {
    part.content_type()
        .map_or("text/plain".into(), |kind| format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()))
}

fn unstructured(value: &[u8]) -> String {
    let mut line = Vec::with_capacity(value.len() + 1);
    Overview::write_unfolded(value, &mut line);
    line.push(b'\n');
    MessageStream::new(&line).parse_unstructured().into_text().unwrap_or_default().replace(['\r', '\n', '\t'], " ")
}

#[cfg(test)]
mod tests {
    use data_encoding::BASE64_MIME;

    use super::*;

    #[test]
    fn headers_are_read_in_the_declared_character_set() {
        let article =
            b"Subject: \xf0\xd2\xc9\r\n \xd7\xc5\xd4\r\nFrom: =?ISO-8859-1?Q?Ren=E9?= <r@made-up.example>\r\n\
                        Content-Type: text/plain; charset=koi8-r\r\n\r\n\xcd\xc9\xd2\r\n";
        let decoded = Decoded::of(article);
        assert_eq!(decoded.header("Subject").unwrap(), "При вет");
        assert_eq!(decoded.header("From").unwrap(), "René <r@made-up.example>");
        assert_eq!(decoded.text(), "мир\r\n");
    }

    #[test]
    fn what_would_exhaust_the_parser_is_read_as_plain_text() {
        let nest = "Content-Type: message/rfc822\r\n\r\n".repeat(100_000) + "Subject: core\r\n\r\nText.\r\n";
        let encoded = format!("Content-Transfer-Encoding: base64\r\n\r\n{}", BASE64_MIME.encode(nest.as_bytes()));
        let digest = format!("Content-Type: multipart/digest; boundary=b\r\n\r\n--b\r\n{encoded}--b--\r\n");
        let (parts, names) =
            ("--b\r\n\r\nx\r\n".repeat(400_000), (0..9999).map(|n| format!("; a{n}*0=x")).collect::<String>());
        let crowded = format!("Content-Type: multipart/mixed; boundary=b\r\n\r\n{parts}");
        let wordy = format!("Content-Type: image/png{names}\r\n\r\n{parts}");
        // The library's reading of this date would swallow the line after it.
        let masked = format!(
            "Content-Type: message/rfc822\r\nDate: 1 Jan 1993 00:00:00 Z\r\nContent-Type: text/plain\r\n\r\n{nest}"
        );
        for article in [format!("Content-Type: message/rfc822\r\n{encoded}"), digest, crowded, wordy, masked, nest] {
            let decoded = Decoded::of(article.as_bytes());
            assert!(decoded.text().len() > 3_000_000 && decoded.attachments().count() == 0);
        }
    }

    #[test]
    fn an_enclosed_message_may_have_encoded_parts() {
        let article = "Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nSee this.\r\n--b\r\n\
                       Content-Type: message/rfc822\r\n\r\nContent-Transfer-Encoding: base64\r\n\r\nSGku\r\n--b--\r\n";
        let decoded = Decoded::of(article.as_bytes());
        assert_eq!(decoded.text(), "See this.");
        assert_eq!(decoded.attachments().map(|part| part.kind).collect::<Vec<_>>(), ["message/rfc822"]);
    }
}
