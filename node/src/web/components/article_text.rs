//! Renders an article's text as HTML. Prose is wrapped anew, code and tables keep their layout, and long quotations fold.

use compeer_protocol::article::text::quoted;
use maud::{Markup, html};

/// Quotations that are nested deeper than this keep their `>` signs.
const MAX_QUOTE_DEPTH: usize = 4;
/// A quotation with more lines than this is folded.
const MAX_UNFOLDED_LINES: usize = 5;
/// A line inside a paragraph that is shorter than this was broken on purpose, and not just wrapped.
const FULL_LINE_CHARS: usize = 48;
/// Text with a larger share of brackets, dashes and similar signs than this is not taken for prose.
const MAX_SIGNS_PERCENT: usize = 8;
/// A folded quotation shows this much of its last line.
const PREVIEW_BYTES: usize = 70;

pub(in crate::web) fn render(text: &str) -> Markup {
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    let signature_start = lines.iter().rposition(|line| *line == "--").unwrap_or(lines.len());
    let (body, signature) = lines.split_at(signature_start);
    html! {
        (passages(body, 0))
        @if signature.len() > 1 { pre.signature { (linked(signature[1..].join("\n").trim_matches('\n'))) } }
    }
}

/// Renders lines that may alternate between quoted and unquoted. `depth` counts the quotations that enclose them.
fn passages(lines: &[&str], depth: usize) -> Markup {
    let is_quoted = |line: &str| depth < MAX_QUOTE_DEPTH && quoted(line).is_some();
    html! {
        @for run in lines.chunk_by(|a, b| is_quoted(a) == is_quoted(b)) {
            @if is_quoted(run[0]) { (quotation(run, depth)) } @else { (paragraphs(run)) }
        }
    }
}

fn quotation(lines: &[&str], depth: usize) -> Markup {
    let lines: Vec<_> = lines.iter().filter_map(|line| quoted(line)).collect();
    let inner = html! { blockquote { (passages(&lines, depth + 1)) } };
    if depth > 0 || lines.len() <= MAX_UNFOLDED_LINES {
        return inner;
    }
    // The preview is the last line, since a reply usually answers the end of what it quotes.
    let last = lines.iter().rev().map(|line| line.trim()).find(|line| !line.is_empty()).unwrap_or_default();
    html! { details.quotation {
        summary { (lines.len()) " quoted lines: " q { "… " (&last[..last.floor_char_boundary(PREVIEW_BYTES)]) } }
        (inner)
    } }
}

/// A run of lines between blank lines.
struct Block {
    text: String,
    has_layout: bool,
    is_wrapped: bool,
}

/// Renders unquoted lines. Adjacent blocks with a layout share one `<pre>`, so that they scroll together on a narrow screen.
fn paragraphs(lines: &[&str]) -> Markup {
    let blocks: Vec<_> = lines
        .split(|line| line.is_empty())
        .filter(|lines| !lines.is_empty())
        .map(|lines| Block { text: lines.join("\n"), has_layout: has_layout(lines), is_wrapped: is_wrapped(lines) })
        .collect();
    html! {
        @for run in blocks.chunk_by(|a, b| a.has_layout && b.has_layout) {
            @if let [prose @ Block { has_layout: false, .. }] = run {
                p.lines[!prose.is_wrapped] dir="auto" { (linked(&prose.text)) }
            } @else {
                @let texts: Vec<_> = run.iter().map(|block| block.text.as_str()).collect();
                pre { (linked(&texts.join("\n\n"))) }
            }
        }
    }
}

/// Whether every line but the last is full, so that the line breaks mean nothing.
fn is_wrapped(block: &[&str]) -> bool {
    block[..block.len() - 1].iter().all(|line| line.chars().count() >= FULL_LINE_CHARS)
}

/// Whether a block looks like code, a table or a drawing. Prose that is merely indented does not count.
fn has_layout(block: &[&str]) -> bool {
    let is_indented = |line: &&str| line.starts_with("  ") || line.starts_with('\t');
    let has_gap = |line: &&str| line.trim_start().contains("    ") || line.trim_start().contains('\t');
    block.iter().any(has_gap) || has_many_signs(block) || (block[1..].iter().any(is_indented) && !is_wrapped(block))
}

/// Whether a block has more signs than prose has. Ordinary punctuation, and web and mail addresses, do not count.
fn has_many_signs(block: &[&str]) -> bool {
    let is_address = |word: &str| word.contains("://") || word.contains('@');
    let is_sign = |c: char| !c.is_alphanumeric() && !" \t.,'\"?!@:’、。".contains(c);
    let words = block.iter().flat_map(|line| line.split(' ')).filter(|word| !is_address(word));
    let sign_count = words.flat_map(str::chars).filter(|&c| is_sign(c)).count();
    let char_count: usize = block.iter().map(|line| line.chars().count()).sum();
    sign_count * 100 > char_count * MAX_SIGNS_PERCENT
}

/// Renders text with its web addresses as links, and with a `_word_` underlined.
fn linked(text: &str) -> Markup {
    html! {
        @for word in text.split_inclusive(|c: char| c.is_whitespace() || "<>\"".contains(c)) {
            @if let Some((before, url, after)) = split_at_link(word) {
                (before) a href=(url) rel="nofollow ugc" { (url) } (after)
            } @else if let Some((underlined, after)) = split_underlined(word) {
                u { (underlined) } (after)
            } @else { (word) }
        }
    }
}

/// Punctuation after an address is not part of the link, but a bracket that closes one within the address is.
fn split_at_link(word: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = word.split_at(["http://", "https://"].iter().filter_map(|scheme| word.find(scheme)).min()?);
    let mut open_brackets = 0;
    let mut end = 0;
    for (at, c) in rest.char_indices() {
        match c {
            '(' => open_brackets += 1,
            ')' if open_brackets == 0 => break,
            ')' => open_brackets -= 1,
            _ => {}
        }
        if c.is_alphanumeric() || "/=_-)".contains(c) {
            end = at + c.len_utf8();
        }
    }
    Some((before, &rest[..end], &rest[end..]))
}

fn split_underlined(word: &str) -> Option<(&str, &str)> {
    let (letters, after) = word.strip_prefix('_')?.split_once('_')?;
    let is_one_word = !letters.is_empty() && !after.contains(|c: char| c.is_alphanumeric() || c == '_');
    is_one_word.then(|| word.split_at(word.len() - after.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn code_keeps_its_layout_and_long_quotations_fold() {
        let page =
            render(&format!("{}Yes, see <http://made-up.example/a>.\n\n(if a\n    b)\n-- \nAnsa", "> q\n".repeat(6))).0;
        for expected in [
            "<details",
            "6 quoted lines",
            "<a href=\"http://made-up.example/a\"",
            "<pre>(if a\n    b)</pre>",
            "\"signature\">Ansa",
        ] {
            assert!(page.contains(expected), "{page}");
        }
    }

    #[test]
    fn a_link_ends_where_its_address_does() {
        for (text, url) in [
            ("See http://a.example/Ferry_(boat).", "http://a.example/Ferry_(boat)"),
            ("(see http://a.example/Ferry_(boat))", "http://a.example/Ferry_(boat)"),
            ("[here](https://a.example/b), or", "https://a.example/b"),
        ] {
            assert!(linked(text).0.contains(&format!("href=\"{url}\"")), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn no_text_becomes_markup(text in "(<x|\"x=|>|\n|-- |http://|é| |\t|&){0,40}") {
            let page = render(&text).0;
            prop_assert!(!page.contains("<x") && !page.contains("\"\"x="));
            // The preview of a folded quotation repeats some of the text.
            let previews = page.split("</q>").filter_map(|part| part.split_once("<q>")).map(|(_, preview)| preview);
            let repeated: usize = previews.map(|preview| preview.matches("&lt;x").count()).sum();
            prop_assert_eq!(page.matches("&lt;x").count(), text.matches("<x").count() + repeated);
        }
    }
}
