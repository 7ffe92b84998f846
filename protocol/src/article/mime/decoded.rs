//! Decodes an article's headers, text and attachments from their character sets and transfer encodings.

use mail_parser::{
    Encoding, Message, MessagePart, MimeHeaders,
    decoders::{
        base64::base64_decode,
        charsets::{DecoderFnc, map::charset_decoder},
        quoted_printable::quoted_printable_decode,
    },
    parsers::MessageStream,
};

use super::parser::parse_mime;
use crate::article::{head::Head, overview::Overview};

/// The byte with which 7-bit character sets such as ISO-2022-JP switch to other characters than ASCII.
const ESCAPE: u8 = 0x1b;

/// An article with its MIME encodings undone, so that people can read it.
pub struct Decoded<'a> {
    head: Head<'a>,
    message: Message<'a>,
    /// The decoder for the first character set that the article declares.
    decoder: Option<DecoderFnc>,
    /// For each attachment that is text, its bytes in the character set in which it was sent. The parser itself keeps
    /// only a conversion to UTF-8.
    originals: Vec<Option<Vec<u8>>>,
}

/// A part of an article that is not in its [`text`](Decoded::text).
pub struct Attachment<'a> {
    /// The file name, as the sender gave it.
    pub name: Option<&'a str>,
    /// The media type, such as `image/png`.
    pub kind: String,
    /// The contents with the transfer encoding undone, and otherwise as they were sent.
    pub bytes: &'a [u8],
}

impl<'a> Decoded<'a> {
    /// Decodes an article by the character sets and encodings that it declares. Text without a declaration is read as
    /// UTF-8.
    pub fn of(article: &'a [u8]) -> Self {
        let message = parse_mime(article);
        let charset = message.parts.iter().find_map(|part| part.content_type()?.attribute("charset"));
        let decoder = charset.and_then(|name| charset_decoder(name.as_bytes()));
        let originals = message.attachments().map(|part| original_text(part, article)).collect();
        Self { head: Head::parse(article), decoder, originals, message }
    }

    /// Returns the undecoded headers.
    pub fn head(&self) -> &Head<'a> {
        &self.head
    }

    /// Decodes a header's value without the rest of its article. Returns `None` if that cannot be done, because the
    /// value may be in the character set of the body.
    pub fn lone_value(value: &[u8]) -> Option<String> {
        if str::from_utf8(value).is_ok() && !value.contains(&ESCAPE) { Some(decode_words(value)) } else { None }
    }

    /// Decodes a header's value into one line of text. A value that is not plain UTF-8 is read in the character set of
    /// the body, as was usual before RFC 2047.
    pub fn value(&self, value: &[u8]) -> String {
        if let Some(text) = Self::lone_value(value) {
            return text;
        }
        match self.decoder {
            Some(decode) => decode_words(decode(value).as_bytes()),
            None => decode_words(value),
        }
    }

    /// Returns the decoded value of the first header that has this name.
    pub fn header(&self, name: &str) -> Option<String> {
        self.head.get(name).map(|value| self.value(value))
    }

    /// Returns the decoded text of the body. HTML is reduced to its words.
    pub fn text(&self) -> String {
        let parts: Vec<_> =
            (0..self.message.text_body.len()).filter_map(|index| self.message.body_text(index)).collect();
        parts.join("\n")
    }

    /// Iterates over the parts of the article that are not in its [`text`](Self::text).
    pub fn attachments(&self) -> impl Iterator<Item = Attachment<'_>> {
        self.message.attachments().zip(&self.originals).map(|(part, original)| Attachment {
            name: part.attachment_name(),
            kind: media_type(part),
            bytes: original.as_deref().unwrap_or(part.contents()),
        })
    }
}

/// If a part is text, returns it with the transfer encoding undone, but still in its own character set.
fn original_text(part: &MessagePart<'_>, article: &[u8]) -> Option<Vec<u8>> {
    if !part.is_text() {
        return None;
    }
    let sent = article.get(part.offset_body as usize..part.offset_end as usize)?;
    match part.encoding {
        Encoding::None => Some(sent.to_vec()),
        Encoding::QuotedPrintable => quoted_printable_decode(sent),
        Encoding::Base64 => base64_decode(sent),
    }
}

fn media_type(part: &MessagePart<'_>) -> String {
    part.content_type()
        .map_or("text/plain".into(), |kind| format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()))
}

/// Unfolds a header's value into one line, and decodes the encoded words of RFC 2047 in it.
fn decode_words(value: &[u8]) -> String {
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
