//! Sets an article's text for reading: prose flows, layout is kept, and long quotations fold.

use compeer_protocol::article::text::quoted;
use maud::{Markup, html};

const MAX_QUOTE_DEPTH: usize = 4;
/// A quotation with more lines than this is folded.
const OPEN_LINES: usize = 5;
/// A shorter line within a paragraph was broken on purpose.
const FULL_LINE_CHARS: usize = 48;
/// Prose has few brackets, dashes and the like.
const MAX_SIGNS_PERCENT: usize = 8;
const PREVIEW_BYTES: usize = 70;

pub(super) fn render(text: &str) -> Markup {
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    let (body, signature) = lines.split_at(lines.iter().rposition(|line| *line == "--").unwrap_or(lines.len()));
    html! {
        (passages(body, 0))
        @if signature.len() > 1 { pre.signature { (linked(signature[1..].join("\n").trim_matches('\n'))) } }
    }
}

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
    if depth > 0 || lines.len() <= OPEN_LINES {
        return inner;
    }
    // Replies answer the end of what they quote.
    let last = lines.iter().rev().map(|line| line.trim()).find(|line| !line.is_empty()).unwrap_or_default();
    html! { details.quotation {
        summary { (lines.len()) " quoted lines: " q { "… " (&last[..last.floor_char_boundary(PREVIEW_BYTES)]) } }
        (inner)
    } }
}

/// Blocks with a layout stay together, so that on a narrow screen they scroll as one.
fn paragraphs(lines: &[&str]) -> Markup {
    let blocks = lines.split(|line| line.is_empty()).filter(|block| !block.is_empty());
    let blocks: Vec<_> = blocks.map(|block| (has_layout(block), is_wrapped(block), block.join("\n"))).collect();
    html! {
        @for run in blocks.chunk_by(|a, b| a.0 && b.0) { @match run {
            [(false, is_wrapped, text)] => p.lines[!is_wrapped] dir="auto" { (linked(text)) },
            _ => pre { (linked(&run.iter().map(|(.., text)| &**text).collect::<Vec<_>>().join("\n\n"))) },
        } }
    }
}

fn is_wrapped(block: &[&str]) -> bool {
    block[..block.len() - 1].iter().all(|line| line.chars().count() >= FULL_LINE_CHARS)
}

/// Code, tables and drawings. Prose that is merely indented has none.
fn has_layout(block: &[&str]) -> bool {
    let is_indented = |line: &&str| line.starts_with("  ") || line.starts_with('\t');
    let has_gap = |line: &&str| line.trim_start().contains("    ") || line.trim_start().contains('\t');
    let chars = || block.iter().flat_map(|line| line.chars());
    let words =
        block.iter().flat_map(|line| line.split(' ')).filter(|word| !word.contains("://") && !word.contains('@'));
    let signs =
        words.flat_map(str::chars).filter(|&c| !c.is_alphanumeric() && !" \t.,'\"?!@:’、。".contains(c)).count();
    block.iter().any(has_gap)
        || signs * 100 > chars().count() * MAX_SIGNS_PERCENT
        || block[1..].iter().any(is_indented) && !is_wrapped(block)
}

fn linked(text: &str) -> Markup {
    html! {
        @for word in text.split_inclusive(|c: char| c.is_whitespace() || "<>\"(".contains(c)) {
            @if word.starts_with("http://") || word.starts_with("https://") {
                @let (url, rest) = word.split_at(word.trim_end_matches(|c: char| !c.is_alphanumeric() && !"/=_-".contains(c)).len());
                a href=(url) rel="nofollow ugc" { (url) } (rest)
            } @else { (word) }
        }
    }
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

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn no_text_becomes_markup(text in "(<x|\"x=|>|\n|-- |http://|é| |\t|&){0,40}") {
            let page = render(&text).0;
            prop_assert!(!page.contains("<x") && !page.contains("\"\"x="));
            prop_assert_eq!(page.matches("&lt;x").count(), text.matches("<x").count() + page.split("</q>").filter_map(|part| part.split_once("<q>")).map(|(_, preview)| preview.matches("&lt;x").count()).sum::<usize>());
        }
    }
}
