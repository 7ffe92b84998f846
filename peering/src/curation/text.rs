//! What curation looks for in an article's decoded text.

use std::collections::HashMap;

use compeer_protocol::article::text::is_encoded;
use unicode_script::{Script, UnicodeScript};

const MAX_LINKS: usize = 8;
const MAX_LINK_BYTES: usize = 300;
/// Without the usual `-- `, a signature is looked for only this near the end.
const CLOSING_LINES: usize = 5;
const SCRIPT_SAMPLE_CHARS: usize = 2000;

/// The first few links in the author's own words, without scheme and fragment. `name` is the author's first name.
pub(super) fn own_links(text: &str, name: &str) -> Vec<String> {
    let mut links = Vec::new();
    if [&b"://"[..], b"www.", b"WWW."].iter().all(|sign| memchr::memmem::find(text.as_bytes(), sign).is_none()) {
        return links;
    }
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let starts_signature = |(index, line): (usize, &&str)| {
        let is_rule = line.len() >= 3 && line.bytes().all(|byte| b"-_=*~".contains(&byte));
        let is_name =
            name.len() >= 3 && line.split([' ', ',']).next().is_some_and(|word| word.eq_ignore_ascii_case(name));
        index > 0
            && (*line == "--"
                || lines.len() - index <= CLOSING_LINES && (is_rule || is_name && line.split(' ').count() <= 4))
    };
    let end = lines.iter().enumerate().position(starts_signature).unwrap_or(lines.len());
    let own = lines[..end].iter().filter(|line| !line.starts_with(['>', '|']));
    for word in own.flat_map(|line| line.split(|c: char| c.is_whitespace() || "<>\"'()[]".contains(c))) {
        let word = word[..word.floor_char_boundary(MAX_LINK_BYTES)].to_ascii_lowercase();
        let Some(link) = word.split_once("://").map(|(_, link)| link).or(word.starts_with("www.").then_some(&word))
        else {
            continue;
        };
        let link = link
            .trim_start_matches("www.")
            .split('#')
            .next()
            .unwrap_or_default()
            .trim_end_matches(['.', ',', ';', '!', '?', '/']);
        if link.contains('.') && !links.iter().any(|known| known == link) {
            links.push(link.to_owned());
        }
        if links.len() == MAX_LINKS {
            break;
        }
    }
    links
}

/// Bytes of uuencode, base64 or yEnc pasted into the text.
pub(super) fn encoded_bytes(text: &str) -> usize {
    if memchr::memmem::find_iter(text.as_bytes(), b"=ybegin ").any(|at| at == 0 || text.as_bytes()[at - 1] == b'\n') {
        return text.len();
    }
    text.lines().filter(|line| is_encoded(line)).map(|line| line.len() * 3 / 4).sum()
}

/// The script of most letters at the start of the text.
pub(super) fn main_script(text: impl Iterator<Item = char>) -> Option<Script> {
    let mut counts = HashMap::new();
    text.filter(|c| c.is_alphabetic())
        .take(SCRIPT_SAMPLE_CHARS)
        .for_each(|c| *counts.entry(c.script()).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(script, count)| (count, script.full_name())).map(|(script, _)| script)
}
