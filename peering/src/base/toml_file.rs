//! Reads a TOML file that a person wrote, with errors that a person can act on.

use serde::de::DeserializeOwned;

/// Parses TOML. An error names the line, and for an unknown word it suggests the likeliest known one.
pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(|error| {
        let line = line_at(text, error.span().unwrap_or_default().start);
        // The `bytesize` library says only "expected parsable string", whatever is wrong with a size.
        let message = error.message().replace("expected parsable string", "expected a size such as \"500 kB\"");
        match suggestion(&message) {
            Some((unknown, known)) => format!("line {line}: {unknown}: did you mean `{known}`?"),
            None => format!("line {line}: {message}"),
        }
    })
}

/// The number, from 1, of the line that contains the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// Splits serde's "unknown field `a`, expected one of `b`, `c`" into its complaint and the known word nearest to `a`.
fn suggestion(message: &str) -> Option<(&str, &str)> {
    let (unknown, expected) = message.rsplit_once(", expected").filter(|_| message.starts_with("unknown "))?;
    let word = unknown.split('`').nth(1)?.to_lowercase();
    let scored = expected.split('`').skip(1).step_by(2).map(|known| (strsim::jaro(&word, known), known));
    scored.filter(|&(score, _)| score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, known)| (unknown, known))
}
