//! Reduces the kinds of markup that text has had to plain text: terminal codes, flowed lines and enriched text.

use crate::scan::has_byte;

/// RFC 1896 allows no longer name for a command of enriched text.
const MAX_COMMAND_BYTES: usize = 60;

/// Drops a terminal's colour codes and other control characters, and writes what was underlined by overstriking as
/// `_this_`.
pub(super) fn without_controls(text: String) -> String {
    let is_control = |byte: u8| (byte < b' ') & (byte != b'\t') & (byte != b'\n') & (byte != b'\r');
    if !has_byte(text.as_bytes(), is_control) {
        return text;
    }
    let mut plain = String::with_capacity(text.len());
    let mut was_underlined = false;
    let mut rest = text.as_str();
    while let Some((mut character, after)) = split_first(rest) {
        rest = after;
        if character == '\x1b' {
            rest = after_escape(rest);
        }
        if character == '\x0c' && plain.ends_with(|c: char| !c.is_whitespace()) {
            plain.push(' ');
        }
        if u8::try_from(character).is_ok_and(is_control) {
            continue;
        }
        let mut is_underlined = false;
        while let Some((struck, after)) = rest.strip_prefix('\x08').and_then(split_first)
            && !struck.is_control()
            && !character.is_control()
        {
            is_underlined |= (character == '_') != (struck == '_');
            character = if struck == '_' { character } else { struck };
            rest = after;
        }
        if is_underlined != was_underlined {
            plain.push('_');
        }
        was_underlined = is_underlined;
        plain.push(character);
    }
    if was_underlined { plain + "_" } else { plain }
}

fn split_first(text: &str) -> Option<(char, &str)> {
    let mut characters = text.chars();
    Some((characters.next()?, characters.as_str()))
}

/// Skips what follows the escape character in a sequence of ECMA-48 or ISO 2022.
fn after_escape(text: &str) -> &str {
    let rest = match text.strip_prefix('[') {
        Some(parameters) => parameters.trim_start_matches(|c| matches!(c, '0'..='?')),
        None => text.trim_start_matches(|c| matches!(c, '!'..='/')),
    };
    if rest.len() == text.len() { text } else { rest.strip_prefix(|c| matches!(c, '0'..='~')).unwrap_or(rest) }
}

/// Joins the lines that a sender has broken by adding a space, as RFC 3676 has it for `delsp=yes`.
pub(super) fn rejoined(text: &str) -> String {
    let mut joined = String::with_capacity(text.len());
    let mut open_depth = None;
    for line in text.lines() {
        let unquoted = line.trim_start_matches('>');
        let depth = line.len() - unquoted.len();
        let words = unquoted.strip_prefix(' ').unwrap_or(unquoted);
        let is_signature_mark = words == "-- ";
        let goes_on = open_depth == Some(depth) && !is_signature_mark;
        if open_depth.is_some() && !goes_on {
            joined.push_str("\r\n");
        }
        joined.push_str(if goes_on || depth == 0 { words } else { line });
        if words.ends_with(' ') && !is_signature_mark {
            joined.pop();
            open_depth = Some(depth);
        } else {
            joined.push_str("\r\n");
            open_depth = None;
        }
    }
    joined
}

/// Drops the commands of `text/enriched` (RFC 1896), with their parameters.
pub(super) fn without_commands(mut text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut is_in_parameter = false;
    while let Some((before, rest)) = text.split_once('<') {
        if !is_in_parameter {
            plain.push_str(before);
        }
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"/-".contains(byte);
        let (name, after) = rest.split_at(rest.bytes().take(MAX_COMMAND_BYTES).take_while(is_in_name).count());
        match after.strip_prefix('>') {
            Some(after) => {
                // The older `text/richtext` has commands for these two characters.
                plain.extend([("nl", '\n'), ("lt", '<')].into_iter().find(|&(known, _)| known == name).map(|(_, c)| c));
                is_in_parameter = name.eq_ignore_ascii_case("param");
                text = after;
            }
            None => {
                plain.push('<');
                text = rest.strip_prefix('<').unwrap_or(rest);
            }
        }
    }
    plain + text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn markup_leaves_its_words() {
        let struck = "\x0c_\x08f_\x08e r\x08r\x08ry\x08_ \x1b[1;33myellow\x1b[0m\x1b(B\x07\t.";
        assert_eq!(without_controls(struck.into()), "_fe_ r_y_ yellow\t.");
        let flowed = "> one  \r\n> two \r\nwater \r\nproof \r\n-- \r\nAnsa\r\n";
        assert_eq!(rejoined(flowed), "> one two\r\nwaterproof\r\n-- \r\nAnsa\r\n");
        assert_eq!(without_commands("<color><param>red</param>a <<b> < c</color>"), "a <b> < c");
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn no_control_character_and_every_line_end_remains(text in "(\x1b|\\[|\x08|_|1|m|é|\n|\0){0,16}") {
            let plain = without_controls(text.clone());
            prop_assert!(plain.chars().all(|c| c == '\n' || !c.is_control()));
            prop_assert_eq!(plain.matches('\n').count(), text.matches('\n').count());
        }
    }
}
