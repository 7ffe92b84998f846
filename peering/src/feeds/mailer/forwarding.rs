//! Turns an article into a mail that SMTP can carry, and sends it.

use compeer_protocol::{
    MessageId, PathName,
    article::{Author, Decoded, Field, Head, Stamp, in_ascii, write_served_head},
};

use super::{
    headers::{CROSSED, KEPT_HEADERS},
    smtp::MailSettings,
};
use crate::{base::host::block_in_place, feeds::worker::Setback};

/// The longest line in a mail (RFC 5322 section 2.1.1). An article's body may have longer ones.
const MAX_LINE_BYTES: usize = 998;

impl MailSettings {
    /// Mails an article, unless it has come through a gateway. Gives whether it was mailed.
    pub(crate) async fn forward(
        &self,
        node: &PathName,
        to: &str,
        id: &MessageId,
        article: &Decoded<'_>,
    ) -> Result<bool, Setback> {
        if article.head().get(CROSSED).is_some() {
            return Ok(false);
        }
        let message = block_in_place(|| fit_for_smtp(&self.as_mail(node, to, id, article)));
        self.send(to, &message).await?;
        Ok(true)
    }

    fn as_mail(&self, node: &PathName, to: &str, id: &MessageId, article: &Decoded<'_>) -> Vec<u8> {
        let stored = article.head();
        let mut served = Vec::new();
        write_served_head(stored, id, Stamp { node: node.as_str(), xref: b"" }, &mut served);
        let mut message = format!("To: {to}\r\nSender: {}\r\n{CROSSED}: {node}\r\n", self.from).into_bytes();
        for field in Head::parse(&served).fields() {
            if field.is("Newsgroups") || KEPT_HEADERS.iter().any(|name| field.is(name)) {
                write_field(field, article, &mut message);
            }
        }
        message.extend_from_slice(b"\r\n");
        message.extend_from_slice(stored.body());
        message
    }
}

/// News has had 8-bit text in its headers, which mail servers may refuse (RFC 5322 section 2.2).
fn write_field(field: &Field<'_>, article: &Decoded<'_>, out: &mut Vec<u8>) {
    let is_text = field.is("Subject") || field.is("Organization");
    let is_address = field.is("From") || field.is("Reply-To");
    if field.value().is_ascii() || !(is_text || is_address) {
        out.extend_from_slice(field.lines());
        return;
    }
    let text = article.value(field.value());
    let value = if is_address {
        let Author { name, address } = Author::split(&text);
        format!("{} <{address}>", in_ascii(&name))
    } else {
        in_ascii(&text).into()
    };
    out.extend([field.name(), b": ", value.as_bytes(), b"\r\n"].concat());
}

/// A part that SMTP cannot carry goes in base64, which loses nothing. Any other long line, as of a header, is folded.
fn fit_for_smtp(message: &[u8]) -> Vec<u8> {
    let mut message = Decoded::recode(message, |sent, contents| {
        let is_unfit = sent.contains(&0) || lines(sent).any(|line| without_end(line).len() > MAX_LINE_BYTES);
        is_unfit.then(|| contents.to_vec())
    });
    // A lone CR could end the message early at some servers, and have the rest taken for commands.
    for at in 0..message.len() {
        if message[at] == 0 || message[at] == b'\r' && message.get(at + 1) != Some(&b'\n') {
            message[at] = b' ';
        }
    }
    let mut folded = Vec::with_capacity(message.len());
    for line in lines(&message) {
        write_folded(line, &mut folded);
    }
    folded
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn without_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").unwrap_or(line)
}

/// Breaks a long line before white space. Where there is none, a space is added, which keeps a header one header.
fn write_folded(line: &[u8], out: &mut Vec<u8>) {
    let mut rest = line;
    let mut room = MAX_LINE_BYTES;
    while without_end(rest).len() > room {
        // A line of white space alone could be taken for the end of the headers.
        let indent = rest[..room].iter().take_while(|byte| b" \t".contains(byte)).count();
        let space = rest[..=room].iter().rposition(|byte| b" \t".contains(byte)).filter(|&at| at > indent);
        let (piece, after) = rest.split_at(space.unwrap_or(room));
        out.extend_from_slice(piece);
        out.extend_from_slice(b"\r\n");
        room = MAX_LINE_BYTES;
        if space.is_none() {
            out.push(b' ');
            room -= 1;
        }
        rest = after;
    }
    out.extend_from_slice(rest);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn headers_of_eight_bits_are_encoded() {
        let article = b"From: r@made-up.example (Ren\xe9)\r\nSubject: Caf\xe9\r\n\
                        Content-Type: text/plain; charset=iso-8859-1\r\n\r\n";
        let decoded = Decoded::of(article);
        let mut mail = Vec::new();
        for field in &decoded.head().fields()[..2] {
            write_field(field, &decoded, &mut mail);
        }
        let expected = "From: =?UTF-8?B?UmVuw6k=?= <r@made-up.example>\r\nSubject: =?UTF-8?B?Q2Fmw6k=?=\r\n";
        assert_eq!(String::from_utf8_lossy(&mail), expected);
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn every_line_fits_and_no_word_is_lost(subject in "(x{1,1500} ){0,3}x", body in "([x ]{0,1100}\r\n){1,3}") {
            let message = fit_for_smtp(format!("Subject: {subject}\r\n\r\n{body}").as_bytes());
            prop_assert!(lines(&message).all(|line| without_end(line).len() <= MAX_LINE_BYTES));
            let decoded = Decoded::of(&message);
            prop_assert_eq!(decoded.header("Subject").unwrap().replace(' ', ""), subject.replace(' ', ""));
            prop_assert_eq!(decoded.text(), body);
        }
    }
}
