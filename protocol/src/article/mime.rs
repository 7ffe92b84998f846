//! Decoding, for display, search and curation. What is stored and relayed is never decoded.

use mail_parser::{
    HeaderName, Message, MessageParser, MessagePart, MimeHeaders, PartType, decoders::charsets::map::charset_decoder,
    parsers::MessageStream,
};

use super::{Head, Overview};

/// An article with more is read as plain text.
const MAX_TYPED_PARTS: usize = 200;
const ESCAPE: u8 = 0x1b;

/// Takes an article apart, unless its parts nest so that the parser would exhaust the stack or the memory.
pub fn parse_mime(article: &[u8]) -> Message<'_> {
    let parser = if is_tame(article) {
        MessageParser::new()
    } else {
        MessageParser::new().header_text(HeaderName::Subject).default_header_ignore()
    };
    parser.parse(article).unwrap_or_default()
}

fn is_tame(article: &[u8]) -> bool {
    // The parser allows white space anywhere in a name.
    let ends_type = |&colon: &usize| {
        let name = article[..colon].iter().rev().filter(|byte| !byte.is_ascii_whitespace());
        name.map(u8::to_ascii_lowercase).take("content-type".len()).eq("content-type".bytes().rev())
    };
    let types = memchr::memchr_iter(b':', article).filter(ends_type).count();
    let outline = || MessageParser::new().header_content_type(HeaderName::ContentType).default_header_ignore();
    let is_text = |root: Message<'_>| root.content_type().is_none_or(|kind| kind.ctype() == "text");
    types == 0
        || outline().parse_headers(article).is_none_or(is_text)
        || types <= MAX_TYPED_PARTS && outline().parse(article).is_none_or(|whole| !hides_message(&whole, article))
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
            [&b"base64"[..], b"quoted-printable", b"=?"].iter().any(|name| memchr::memmem::find(&head, name).is_some());
        let is_message = part.content_type().map_or(has_digest, |kind| kind.ctype() == "message");
        is_message && is_encoded && part.headers.iter().any(|header| header.name == HeaderName::ContentTransferEncoding)
            || matches!(&part.body, PartType::Message(inner) if hides_message(inner, article))
    })
}

/// An article as people read it.
pub struct Decoded<'a> {
    head: Head<'a>,
    message: Message<'a>,
}

/// A part of an article that is not in its [`text`](Decoded::text).
pub struct Attachment<'a> {
    /// As its sender gave it.
    pub name: Option<&'a str>,
    /// Such as `image/png`.
    pub kind: String,
    /// Without the transfer encoding.
    pub bytes: &'a [u8],
}

impl<'a> Decoded<'a> {
    /// By the character sets and encodings that the article declares. Text without a declaration is UTF-8.
    pub fn of(article: &'a [u8]) -> Self {
        Self { head: Head::parse(article), message: parse_mime(article) }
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
            let charset = self.message.parts.iter().find_map(|part| part.content_type()?.attribute("charset"));
            match charset.and_then(|name| charset_decoder(name.as_bytes())) {
                Some(decode) => unstructured(decode(value).as_bytes()),
                None => unstructured(value),
            }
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
        self.message.attachments().map(|part| Attachment {
            name: part.attachment_name(),
            kind: kind_of(part),
            bytes: part.contents(),
        })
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
    fn endless_nesting_is_read_as_plain_text() {
        let nest = "Content-Type: message/rfc822\r\n\r\n".repeat(100_000) + "Subject: core\r\n\r\nText.\r\n";
        let encoded = format!("Content-Transfer-Encoding: base64\r\n\r\n{}", BASE64_MIME.encode(nest.as_bytes()));
        let digest = format!("Content-Type: multipart/digest; boundary=b\r\n\r\n--b\r\n{encoded}--b--\r\n");
        for article in [format!("Content-Type: message/rfc822\r\n{encoded}"), digest, nest] {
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
