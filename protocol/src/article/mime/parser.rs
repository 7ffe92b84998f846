//! Runs the MIME parser, and keeps from it the articles on which it would need too much time, stack or memory.

use mail_parser::{HeaderName, Message, MessageParser, MessagePart, MimeHeaders, PartType};

/// The most `Content-Type` headers that an article may have and still be parsed as MIME.
const MAX_TYPED_PARTS: usize = 200;
/// The longest `Content-Type` or `Content-Disposition` header that an article may have and still be parsed as MIME.
const MAX_TYPE_BYTES: usize = 2048;
/// The most pairs of dashes that an article may have and still be parsed as MIME. Each pair may start a part.
const MAX_DASHES: usize = 20_000;

/// Splits an article into its MIME parts. Of its headers, only `Subject` and those of MIME get values.
///
/// An article that is too complex to be parsed safely is read as plain text.
pub fn parse_mime(article: &[u8]) -> Message<'_> {
    let parser = if is_safe_to_parse(article) {
        structure_parser().header_raw(HeaderName::ContentTransferEncoding)
    } else {
        plain_parser()
    };
    parser.parse(article).unwrap_or_default()
}

/// Returns a parser that ignores the MIME headers, and so reads any body as plain text.
fn plain_parser() -> MessageParser {
    MessageParser::new().header_text(HeaderName::Subject).default_header_ignore()
}

/// Returns a parser that finds an article's parts, but does not undo their transfer encodings.
fn structure_parser() -> MessageParser {
    plain_parser().header_content_type(HeaderName::ContentType).header_content_type(HeaderName::ContentDisposition)
}

/// Returns whether an article is within all the limits on what is parsed as MIME.
fn is_safe_to_parse(article: &[u8]) -> bool {
    let types: Vec<_> = colons_after("content-type", article).collect();
    let mut type_headers = types.iter().copied().chain(colons_after("content-disposition", article));
    if !type_headers.all(|colon| is_short_header(&article[colon..])) {
        return false;
    }
    let is_text = |root: Message<'_>| root.content_type().is_none_or(|kind| kind.ctype() == "text");
    if types.is_empty() || structure_parser().parse_headers(article).is_none_or(is_text) {
        return true;
    }
    types.len() <= MAX_TYPED_PARTS
        && memchr::memmem::find_iter(article, b"--").count() <= MAX_DASHES
        && structure_parser().parse(article).is_none_or(|whole| !has_encoded_message(&whole, article))
}

/// Iterates over the offsets of the colons that follow a header name, given in lower case, anywhere in an article.
fn colons_after(name: &'static str, article: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b':', article).filter(move |&colon| {
        // The parser allows white space anywhere in a header's name.
        let backwards = article[..colon].iter().rev().filter(|byte| !byte.is_ascii_whitespace());
        backwards.map(u8::to_ascii_lowercase).take(name.len()).eq(name.bytes().rev())
    })
}

/// Returns whether the header at the start of `text` ends, with its continuation lines, within `MAX_TYPE_BYTES`.
fn is_short_header(text: &[u8]) -> bool {
    let ends_header = |pair: &[u8]| pair[0] == b'\n' && !b" \t".contains(&pair[1]);
    text.len() < MAX_TYPE_BYTES || text[..MAX_TYPE_BYTES].windows(2).any(ends_header)
}

/// Returns whether a message encloses another in base64 or quoted-printable. RFC 2046 forbids that, and the parts
/// inside the encoding cannot be counted before they are parsed.
fn has_encoded_message(message: &Message<'_>, article: &[u8]) -> bool {
    // In a digest, a part without a type is a message.
    let has_digest = message.parts.iter().any(|part| part.is_content_type("multipart", "digest"));
    for part in &message.parts {
        let is_message = part.content_type().map_or(has_digest, |kind| kind.ctype() == "message");
        if is_message && is_encoded(part, article) {
            return true;
        }
        if let PartType::Message(inner) = &part.body
            && has_encoded_message(inner, article)
        {
            return true;
        }
    }
    false
}

/// Returns whether a part has a transfer encoding header, and names base64 or quoted-printable anywhere in its headers.
fn is_encoded(part: &MessagePart<'_>, article: &[u8]) -> bool {
    let headers = article.get(part.offset_header as usize..part.offset_body as usize).unwrap_or_default();
    let headers = headers.to_ascii_lowercase();
    let mentions = |encoding: &[u8]| memchr::memmem::find(&headers, encoding).is_some();
    part.headers.iter().any(|header| header.name == HeaderName::ContentTransferEncoding)
        && (mentions(b"base64") || mentions(b"quoted-printable"))
}
