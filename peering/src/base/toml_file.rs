//! Reads a file that a person wrote.

use serde::de::DeserializeOwned;

/// A mistake is named with its line and, for an unknown word, the likeliest known one.
pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(|error| {
        let line = line_at(text, error.span().unwrap_or_default().start);
        // The library for sizes has only these words for any mistake.
        let message = error.message().replace("expected parsable string", "expected a size such as \"500 kB\"");
        match suggestion(&message) {
            Some((unknown, known)) => format!("line {line}: {unknown}: did you mean `{known}`?"),
            None => format!("line {line}: {message}"),
        }
    })
}

/// The number of the line that has that byte.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// serde says "unknown field `a`, expected one of `b`, `c`".
fn suggestion(message: &str) -> Option<(&str, &str)> {
    let (unknown, expected) = message.rsplit_once(", expected").filter(|_| message.starts_with("unknown "))?;
    let word = unknown.split('`').nth(1)?.to_lowercase();
    let scored = expected.split('`').skip(1).step_by(2).map(|known| (strsim::jaro(&word, known), known));
    scored.filter(|&(score, _)| score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, known)| (unknown, known))
}
