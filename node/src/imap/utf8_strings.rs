//! Rewrites commands that have UTF-8 in quoted strings, so that the parser accepts them.
//!
//! Mail programs send such strings, but RFC 3501 allows only ASCII there.

use std::borrow::Cow;

use super::reply::Output;

/// Returns the command with a literal in place of each quoted string that is not ASCII.
pub(super) fn with_literals(command: &[u8]) -> Cow<'_, [u8]> {
    if command.is_ascii() {
        return command.into();
    }
    let mut rewritten = Vec::with_capacity(command.len());
    let mut rest = command;
    while !rest.is_empty() {
        if let Some((text, length)) = quoted_string(rest) {
            if text.is_ascii() {
                rewritten.extend_from_slice(&rest[..length]);
            } else {
                rewritten.line(format_args!("{{{}+}}", text.len()));
                rewritten.extend(text);
            }
            rest = &rest[length..];
        } else {
            // After a quotation mark that nothing closes, the command is wrong whatever follows.
            let length = if rest[0] == b'"' { rest.len() } else { literal_length(rest).unwrap_or(1) };
            rewritten.extend_from_slice(&rest[..length]);
            rest = &rest[length..];
        }
    }
    rewritten.into()
}

/// The text of the quoted string that starts `input`, and its length as it is written.
fn quoted_string(input: &[u8]) -> Option<(Vec<u8>, usize)> {
    let mut text = Vec::new();
    let mut rest = input.strip_prefix(b"\"")?;
    loop {
        match rest {
            [b'"', after @ ..] => return Some((text, input.len() - after.len())),
            [] | [b'\r' | b'\n', ..] => return None,
            [b'\\', byte @ (b'"' | b'\\'), after @ ..] | [byte, after @ ..] => {
                text.push(*byte);
                rest = after;
            }
        }
    }
}

/// The length of the literal that starts `input`, including its opening `{N}` line.
fn literal_length(input: &[u8]) -> Option<usize> {
    let rest = input.strip_prefix(b"{")?;
    let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let contents = rest.strip_prefix(b"}\r\n").or_else(|| rest.strip_prefix(b"+}\r\n"))?;
    let after = contents.get(str::from_utf8(digits).ok()?.parse::<usize>().ok()?..)?;
    Some(input.len() - after.len())
}

#[cfg(test)]
mod tests {
    use imap_codec::{CommandCodec, decode::Decoder, imap_types::command::CommandBody};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn strings_reach_the_parser_as_they_were_meant(name in "[aö\"\\\\{}1 \r\n]{1,8}", password in "[aö\"\\\\{}1 ]{0,8}") {
            let quoted = password.replace('\\', "\\\\").replace('"', "\\\"");
            let command = format!("tag LOGIN {{{}}}\r\n{name} \"{quoted}\"\r\n", name.len());
            let rewritten = with_literals(command.as_bytes());
            let (_, parsed) = CommandCodec::default().decode(&rewritten).unwrap();
            let CommandBody::Login { username, password: secret } = parsed.body else { panic!("it is no login") };
            prop_assert_eq!(username.as_ref(), name.as_bytes());
            prop_assert_eq!(secret.declassify().as_ref(), password.as_bytes());
        }
    }
}
