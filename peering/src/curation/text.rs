//! Searches an article's decoded text for links, encoded data and its main script.
//!
//! This file decides nothing. `rules.rs` and `fingerprint.rs` use what it finds.

use std::{collections::HashMap, sync::LazyLock};

use compeer_protocol::article::text::is_encoded;
use memchr::memmem;
use unicode_script::{Script, UnicodeScript};

const MAX_LINKS: usize = 8;
const MAX_LINK_BYTES: usize = 300;
/// A signature that lacks the usual `-- ` line is recognised only if it starts within this many lines of the end.
const CLOSING_LINES: usize = 5;
/// A line that starts with the author's first name begins a signature only if it has at most this many words.
const MAX_NAME_LINE_WORDS: usize = 4;
const SCRIPT_SAMPLE_CHARS: usize = 2000;

/// Returns the first few links that are outside quotations and the signature, without their schemes and fragments.
/// The author's `first_name` helps to find where the signature starts.
pub(super) fn own_links(text: &str, first_name: &str) -> Vec<String> {
    let mut links = Vec::new();
    if !may_have_links(text) {
        return links;
    }
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    for line in &lines[..signature_start(&lines, first_name)] {
        let is_quotation = line.starts_with(['>', '|']);
        if is_quotation {
            continue;
        }
        for word in
            line.split(|c: char| c.is_whitespace() || matches!(c, '<' | '>' | '"' | '\'' | '(' | ')' | '[' | ']'))
        {
            if let Some(link) = link_in(word)
                && !links.contains(&link)
            {
                links.push(link);
            }
            if links.len() == MAX_LINKS {
                return links;
            }
        }
    }
    links
}

/// This quick test spares most articles the slow search for links, word by word.
fn may_have_links(text: &str) -> bool {
    static SIGNS: LazyLock<[memmem::Finder<'static>; 3]> =
        LazyLock::new(|| ["://", "www.", "WWW."].map(memmem::Finder::new));
    SIGNS.iter().any(|sign| sign.find(text.as_bytes()).is_some())
}

/// Returns the index of the line that starts the signature, or the number of lines if there is no signature.
fn signature_start(lines: &[&str], first_name: &str) -> usize {
    // The first line is skipped, so that an article cannot hide its links by being all signature.
    for (index, &line) in lines.iter().enumerate().skip(1) {
        let is_near_end = lines.len() - index <= CLOSING_LINES;
        if line == "--" || is_near_end && (is_divider(line) || is_name_line(line, first_name)) {
            return index;
        }
    }
    lines.len()
}

fn is_divider(line: &str) -> bool {
    line.len() >= 3 && line.bytes().all(|byte| b"-_=*~".contains(&byte))
}

fn is_name_line(line: &str, first_name: &str) -> bool {
    let first_word = line.split([' ', ',']).next().unwrap_or_default();
    first_name.len() >= 3
        && first_word.eq_ignore_ascii_case(first_name)
        && line.split(' ').count() <= MAX_NAME_LINE_WORDS
}

/// If a word is a link, returns it in lower case, without its scheme, `www.`, fragment and closing punctuation.
fn link_in(word: &str) -> Option<String> {
    let word = word[..word.floor_char_boundary(MAX_LINK_BYTES)].to_ascii_lowercase();
    let without_scheme = match word.split_once("://") {
        Some((_, rest)) => rest,
        None if word.starts_with("www.") => &word,
        None => return None,
    };
    let without_fragment = without_scheme.trim_start_matches("www.").split('#').next().unwrap_or_default();
    let link = without_fragment.trim_end_matches(['.', ',', ';', '!', '?', '/']);
    if link.contains('.') { Some(link.to_owned()) } else { None }
}

/// Estimates how many bytes of data are pasted into the text as uuencode, base64 or yEnc.
pub(super) fn encoded_bytes(text: &str) -> usize {
    let starts_line = |at: usize| at == 0 || text.as_bytes()[at - 1] == b'\n';
    let has_yenc = memmem::find_iter(text.as_bytes(), b"=ybegin ").any(starts_line);
    if has_yenc {
        return text.len();
    }
    // Both uuencode and base64 write three bytes as four characters.
    text.lines().filter(|line| is_encoded(line)).map(|line| line.len() * 3 / 4).sum()
}

/// Returns the Unicode script, such as Latin or Cyrillic, to which most letters at the start of the text belong.
pub(super) fn main_script(text: impl Iterator<Item = char>) -> Option<Script> {
    let mut counts = HashMap::new();
    for letter in text.filter(|c| c.is_alphabetic()).take(SCRIPT_SAMPLE_CHARS) {
        *counts.entry(letter.script()).or_insert(0) += 1;
    }
    // A tie is broken by name, so that the result does not depend on the hash map's order.
    let (script, _) = counts.into_iter().max_by_key(|&(script, count)| (count, script.full_name()))?;
    Some(script)
}
