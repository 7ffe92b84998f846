//! Decodes an article's headers, text and attachments from their character sets and transfer encodings.

use std::{borrow::Cow, sync::OnceLock};

use mail_parser::{Encoding, Message, MessagePart, MimeHeaders, decoders::html::html_to_text, parsers::MessageStream};

use super::{
    markup::{rejoined, without_commands, without_controls},
    parser::parse_mime,
    words::decode_words,
};
use crate::{
    article::{
        charset::{Charset, Charsets, as_plain_utf8},
        head::{Field, Head},
        newsgroups::valid_groups,
        overview::Overview,
        parsed::Article,
    },
    group::GroupName,
};

/// An article with its MIME encodings undone, so that people can read it.
pub struct Decoded<'a> {
    head: Head<'a>,
    /// The body as it was sent.
    body: &'a [u8],
    /// An article without MIME headers is not parsed.
    message: Option<Message<'a>>,
    /// For each part that is text, its bytes in the character set in which it was sent. The parser itself keeps only a
    /// conversion to UTF-8.
    originals: Vec<Option<Cow<'a, [u8]>>>,
    /// The character set of whatever declares none. It is guessed only if some such text is not UTF-8.
    undeclared: OnceLock<Charset>,
}

/// A part of an article that MIME does not count as its text.
pub struct Attachment<'a> {
    /// The file name, as the sender gave it.
    pub name: Option<&'a str>,
    /// The media type, such as `image/png`.
    pub kind: String,
    /// The contents with the transfer encoding undone, and otherwise as they were sent.
    pub bytes: &'a [u8],
}

impl<'a> Decoded<'a> {
    /// Decodes an article by the character sets and encodings that it declares. For other text the set is guessed.
    pub fn of(article: &'a [u8]) -> Self {
        Self::with_head(article, Head::parse(article))
    }

    /// Does what [`of`](Self::of) does, for an article that has been parsed.
    pub fn of_parsed(article: &'a Article) -> Self {
        Self::with_head(article.bytes(), article.head())
    }

    fn with_head(article: &'a [u8], head: Head<'a>) -> Self {
        let inner = repeated_head(&head);
        let (content, content_head) = inner.as_ref().map_or((article, &head), |inner| (head.body(), inner));
        let body = content_head.body();
        let message = content_head.fields().iter().any(is_mime_header).then(|| parse_mime(content));
        let parts = message.iter().flat_map(|message| &message.parts);
        let originals = parts.map(|part| original_text(part, content)).collect();
        Self { head, body, message, originals, undeclared: OnceLock::new() }
    }

    /// Does what [`of`](Self::of) does, but guesses nothing if one of the article's hierarchies has a set named.
    pub fn with_charsets(article: &'a [u8], charsets: &Charsets) -> Self {
        let mut decoded = Self::of(article);
        if *charsets != Charsets::default()
            && let Some(charset) = decoded.groups().iter().find_map(|group| charsets.named_for(group))
        {
            decoded.undeclared = charset.into();
        }
        decoded
    }

    /// Returns the undecoded headers.
    pub fn head(&self) -> &Head<'a> {
        &self.head
    }

    /// Returns the MIME parts. An article without MIME headers has none.
    pub fn parts(&self) -> &[MessagePart<'a>] {
        self.message.as_ref().map_or(&[], |message| &message.parts)
    }

    /// Decodes a header's value without the rest of its article. Returns `None` if that cannot be done, because the
    /// value may be in the character set of the body.
    pub fn lone_value(value: &[u8]) -> Option<String> {
        as_plain_utf8(value).map(header_line)
    }

    /// Decodes a header's value into one line of text. A value that is not plain UTF-8 is read in the character set of
    /// the body, as was usual before RFC 2047.
    pub fn value(&self, value: &[u8]) -> String {
        Self::lone_value(value).unwrap_or_else(|| {
            let declared = self.parts().iter().find_map(declared_charset).filter(|set| set.suits_legacy_header());
            header_line(&self.read(value, declared))
        })
    }

    /// Returns the decoded value of the first header that has this name.
    pub fn header(&self, name: &str) -> Option<String> {
        self.head.get(name).map(|value| self.value(value))
    }

    /// Returns the decoded text of the body. HTML and other markup is reduced to its words.
    ///
    /// An article that has nothing but enclosed messages, such as a digest, gives their texts.
    pub fn text(&self) -> String {
        let own = self.own_text();
        if !own.trim().is_empty() {
            return own;
        }
        let enclosed = self.parts().iter().filter(|part| part.is_message());
        own + &Vec::from_iter(enclosed.map(|part| Decoded::of(part.contents()).own_text())).join("\n")
    }

    fn own_text(&self) -> String {
        let Some(message) = &self.message else { return without_controls(self.read(self.body, None).into()) };
        let positions = message.text_body.iter().copied().chain(self.mislabelled_text());
        let texts: Vec<_> = positions.filter_map(|position| self.text_of(position as usize)).collect();
        without_controls(texts.join("\n"))
    }

    /// Iterates over the parts that MIME does not count as the article's text.
    pub fn attachments(&self) -> impl Iterator<Item = Attachment<'_>> {
        self.attached_positions().iter().filter_map(|&position| {
            let part = self.parts().get(position as usize)?;
            let bytes = self.originals[position as usize].as_deref().unwrap_or(part.contents());
            Some(Attachment { name: part.attachment_name(), kind: media_type(part), bytes })
        })
    }

    /// If one of the [`attachments`](Self::attachments) is really the article's text, returns its index among them.
    pub fn attachment_shown_as_text(&self) -> Option<usize> {
        let shown = self.mislabelled_text()?;
        self.attached_positions().iter().position(|&position| position == shown)
    }

    fn attached_positions(&self) -> &[u32] {
        self.message.as_ref().map_or(&[], |message| &message.attachments)
    }

    /// In an article without text, finds a part that is text under a label which MIME does not take for that.
    fn mislabelled_text(&self) -> Option<u32> {
        let message = self.message.as_ref()?;
        let part = |position: &u32| message.parts.get(*position as usize);
        if message.text_body.iter().filter_map(part).any(MessagePart::is_text) {
            return None;
        }
        message.attachments.iter().find(|position| part(position).is_some_and(is_readable)).copied()
    }

    fn text_of(&self, position: usize) -> Option<String> {
        let part = self.parts().get(position).filter(|part| part.is_text() || is_readable(part))?;
        let text = self.read(self.originals[position].as_deref().unwrap_or(part.contents()), declared_charset(part));
        let has = |name, value: &str| parameter(part, name).is_some_and(|given| given.eq_ignore_ascii_case(value));
        let kind = media_type(part);
        Some(if kind.starts_with("text/html") {
            html_to_text(&text)
        } else if kind.starts_with("text/enriched") || kind.starts_with("text/richtext") {
            without_commands(&text)
        } else if has("format", "flowed") && has("delsp", "yes") {
            rejoined(&text)
        } else {
            text.into()
        })
    }

    /// This is where all of an article's bytes become text.
    fn read<'b>(&self, bytes: &'b [u8], declared: Option<Charset>) -> Cow<'b, str> {
        match declared.map(|charset| charset.decode(bytes)).filter(|text| !belies_its_label(text)) {
            Some(text) => text,
            None => as_plain_utf8(bytes).map_or_else(|| self.undeclared().decode(bytes), Cow::Borrowed),
        }
    }

    fn undeclared(&self) -> Charset {
        *self.undeclared.get_or_init(|| {
            let headers = self.head.fields().iter().map(Field::lines);
            let plain_body = if self.message.is_none() { Some(self.body) } else { None };
            let parts = self.originals.iter().flatten().map(AsRef::as_ref);
            Charset::guess(headers.chain(plain_body).chain(parts), self.groups().first())
        })
    }

    fn groups(&self) -> Vec<GroupName> {
        valid_groups(self.head.get("Newsgroups").unwrap_or_default()).unwrap_or_default()
    }
}

/// Whether decoding has met with errors, and has not made sense of anything but ASCII.
fn belies_its_label(text: &str) -> bool {
    text.contains(char::REPLACEMENT_CHARACTER) && text.chars().all(|c| c.is_ascii() || c == char::REPLACEMENT_CHARACTER)
}

/// Scrapers have put an article's whole header at the start of its body again. Returns that second header.
fn repeated_head<'a>(head: &Head<'a>) -> Option<Head<'a>> {
    if Field::new(head.body()).name().is_empty() {
        return None;
    }
    let id = head.message_id()?;
    Some(Head::parse(head.body())).filter(|inner| inner.is_terminated() && inner.message_id() == Some(id))
}

fn is_mime_header(field: &Field<'_>) -> bool {
    field.lines().get(.."Content-".len()).is_some_and(|start| start.eq_ignore_ascii_case(b"Content-"))
}

/// Whether a part is meant to be read in place. A multipart is, if it has come here, since its parts were not found.
fn is_readable(part: &MessagePart<'_>) -> bool {
    let is_file = part.attachment_name().is_some() || part.content_disposition().is_some_and(|how| how.is_attachment());
    let is_text = match part.content_type().map(|kind| (kind.ctype(), kind.subtype())) {
        Some(("text" | "multipart", _) | (_, None) | ("message", Some("partial" | "news"))) => true,
        Some(("application", Some("pgp" | "x-pgp" | "x-pgp-message"))) => true,
        _ => part.is_text(),
    };
    is_text && !is_file
}

fn parameter<'p>(part: &'p MessagePart<'_>, name: &str) -> Option<&'p str> {
    part.content_type()?.attribute(name)
}

fn declared_charset(part: &MessagePart<'_>) -> Option<Charset> {
    Charset::from_label(parameter(part, "charset")?)
}

/// If a part is text, returns it with the transfer encoding undone, but still in its own character set.
fn original_text<'a>(part: &MessagePart<'_>, article: &'a [u8]) -> Option<Cow<'a, [u8]>> {
    if !part.is_text() {
        return None;
    }
    let sent = article.get(part.offset_body as usize..part.offset_end as usize)?;
    let (end, bytes) = match part.encoding {
        Encoding::None => return Some(sent.into()),
        Encoding::QuotedPrintable => MessageStream::new(sent).decode_quoted_printable_mime(b""),
        Encoding::Base64 => MessageStream::new(sent).decode_base64_mime(b""),
    };
    // That is how the library tells of a broken encoding.
    (end != usize::MAX).then_some(bytes)
}

fn media_type(part: &MessagePart<'_>) -> String {
    part.content_type()
        .map_or("text/plain".into(), |kind| format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()))
}

/// Unfolds a header's value into one line, and decodes the encoded words in it.
fn header_line(value: &str) -> String {
    let mut line = Vec::with_capacity(value.len());
    Overview::write_unfolded(value.as_bytes(), &mut line);
    decode_words(String::from_utf8_lossy(&line).trim_ascii()).replace(['\r', '\n', '\t'], " ")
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
    fn text_is_found_under_a_false_label_and_in_a_wrapper() {
        for (article, expected) in [
            (&b"Content-Type: text/plain; charset=utf-8\r\n\r\nSch\xf6ne Gr\xfc\xdfe"[..], "Schöne Grüße"),
            (b"Content-Type: text/plain; charset=utf-8\r\n\r\nGr\xc3\xbc\xc3\x9fe \xc3", "Grüße \u{fffd}"),
            (b"Content-Type: message/partial; number=1\r\n\r\nPart one.", "Part one."),
            (b"Content-Type: message/rfc822\r\n\r\nSubject: Inner\r\n\r\nEnclosed.", "Enclosed."),
            (
                b"Content-Type: multipart/digest; boundary=b\r\n\r\n--b\r\n\r\nSubject: 1\r\n\r\nOne.\r\n--b--\r\n",
                "One.",
            ),
        ] {
            assert_eq!(Decoded::of(article).text().trim(), expected);
        }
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
