//! Recognises the conventions of plain text on Usenet: quotations, encoded files and `Re:`.

/// The most letters that may come before the `>` in a quotation such as `Ansa> Yes.`
const MAX_INITIALS: usize = 10;

/// If the line is a quotation, returns the quoted text with one level of quotation marks removed.
pub fn quoted(line: &str) -> Option<&str> {
    let line = line.trim_start_matches([' ', '\t']);
    let initials = line.bytes().take(MAX_INITIALS).take_while(u8::is_ascii_alphabetic).count();
    let rest = match line.as_bytes()[initials..] {
        [b'>' | b'|', ..] | [b':'] | [b':', b' ' | b'>', ..] if initials == 0 => &line[1..],
        [b'>'] | [b'>', b' ', ..] => &line[initials + 1..],
        _ => return None,
    };
    // Some newsreaders quoted with `|>`.
    let rest = if line.starts_with("|>") { &rest[1..] } else { rest };
    Some(rest.strip_prefix(' ').unwrap_or(rest))
}

/// Returns whether a line looks like uuencode or base64.
pub fn is_encoded(line: &str) -> bool {
    let line = line.as_bytes();
    let is_uuencode = || line[0] == b'M' && line.len() <= 62 && line.iter().all(|byte| (b' '..=b'`').contains(byte));
    let is_base64 = || {
        line.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte))
            && line.iter().any(u8::is_ascii_digit)
    };
    line.len() >= 60 && (is_uuencode() || is_base64())
}

/// Returns a subject without any `Re:` that replies have put before it.
pub fn topic(subject: &str) -> &str {
    let mut rest = subject.trim();
    while rest.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("re:")) {
        rest = rest[3..].trim_start();
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotations_are_known_by_their_marks() {
        for (line, expected) in [
            ("> a", Some("a")),
            (">> a", Some("> a")),
            ("  Ansa> a", Some("a")),
            ("|> a", Some("a")),
            (": a", Some("a")),
            (">", Some("")),
            (":-) a", None),
            ("a>b", None),
            ("Note: a", None),
            ("é", None),
        ] {
            assert_eq!(quoted(line), expected, "{line}");
        }
    }
}
