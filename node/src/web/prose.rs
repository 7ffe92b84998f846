//! Sets an article's text for reading: prose flows, layout is kept, and long quotations fold.

use compeer_protocol::article::text::quoted;
use maud::{Markup, html};

const MAX_QUOTE_DEPTH: usize = 4;
/// A quotation with more lines than this is folded.
const OPEN_LINES: usize = 5;
/// A shorter line within a paragraph was broken on purpose.
const FULL_LINE_CHARS: usize = 48;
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
            @if is_quoted(run[0]) { (quotation(run, depth)) } @else {
                @for block in run.split(|line| line.is_empty()).filter(|block| !block.is_empty()) { (paragraph(block)) }
            }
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

fn paragraph(lines: &[&str]) -> Markup {
    let text = lines.join("\n");
    let is_laid_out = |line: &str| line.contains("    ") || line.contains('\t');
    let is_plain = |c: &char| c.is_alphanumeric() || " \n.,'\"?!-@<>:".contains(*c);
    let has_layout =
        is_laid_out(lines[0].trim_start()) || lines[1..].iter().any(|line| is_laid_out(line) || line.starts_with("  "));
    let is_wordy = text.chars().filter(is_plain).count() * 100 >= text.chars().count() * 94;
    let is_wrapped = lines[..lines.len() - 1].iter().all(|line| line.chars().count() >= FULL_LINE_CHARS);
    html! {
        @if has_layout || !is_wordy { pre { (linked(&text)) } }
        @else { p.lines[!is_wrapped] dir="auto" { (linked(&text)) } }
    }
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
