//! Renders an article's text as HTML. Prose is wrapped anew, code and tables keep their layout, and long quotations fold.

use compeer_protocol::article::text::quoted;
use maud::{Markup, html};

use super::prose::{has_layout, indent_of, is_mostly_prose, is_wrapped, runs_on};

/// `style.css` has a class for each depth of quotation up to this one.
const MAX_QUOTE_DEPTH: usize = 4;
/// A quotation with more lines than this is folded.
const MAX_UNFOLDED_LINES: usize = 5;
/// A folded quotation shows this much of its last line.
const PREVIEW_BYTES: usize = 70;

/// A line, with the signs at its start that may mark it as quoted.
#[derive(Clone, Copy)]
struct Line<'a> {
    whole: &'a str,
    /// What follows the marks.
    text: &'a str,
    /// The number of marks.
    depth: usize,
}

impl<'a> Line<'a> {
    fn of(whole: &'a str) -> Self {
        let mut line = Self { whole: whole.trim_end(), text: whole.trim_end(), depth: 0 };
        while let Some(text) = quoted(line.text).filter(|_| line.depth < MAX_QUOTE_DEPTH) {
            line.text = text;
            line.depth += 1;
        }
        line
    }

    fn marks(&self) -> &'a str {
        &self.whole[..self.whole.len() - self.text.len()]
    }

    fn has_only_usual_marks(&self) -> bool {
        self.marks().replace("|>", ">").chars().all(|c| c == '>' || c.is_whitespace())
    }
}

pub(in crate::web) fn render(text: &str) -> Markup {
    let mut lines: Vec<_> = text.lines().map(Line::of).collect();
    for run in lines.chunk_by_mut(|a, b| (a.depth > 0) == (b.depth > 0)) {
        if !is_quotation(run) {
            for line in run {
                *line = Line { whole: line.whole, text: line.whole, depth: 0 };
            }
        }
    }
    let signature_start = lines.iter().rposition(|line| line.whole == "--").unwrap_or(lines.len());
    let (body, signature) = lines.split_at(signature_start);
    html! {
        @for run in body.chunk_by(|a, b| (a.depth > 0) == (b.depth > 0)) {
            @if run[0].depth > 0 { (quotation(run)) } @else { (paragraphs(run)) }
        }
        @if !signature.is_empty() { pre.signature tabindex="0" { (linked(as_written(signature).trim_end())) } }
    }
}

/// `|`, `:` and `NAME>` also start lines of grammars, drawings and programs, so they mark a quotation only before prose.
fn is_quotation(run: &[Line<'_>]) -> bool {
    let starts_with_usual_mark = |line: &Line<'_>| line.whole.trim_start().trim_start_matches('|').starts_with('>');
    let mut paragraphs = run.split(|line| line.text.is_empty()).filter(|lines| !lines.is_empty());
    let has_sentence = |lines: &[Line<'_>]| lines.iter().any(|line| line.text.split_whitespace().count() > 5);
    run.iter().all(starts_with_usual_mark) || paragraphs.any(|lines| has_sentence(lines) && !has_layout(&texts(lines)))
}

fn texts<'a>(lines: &[Line<'a>]) -> Vec<&'a str> {
    lines.iter().map(|line| line.text).collect()
}

fn as_written(lines: &[Line<'_>]) -> String {
    Vec::from_iter(lines.iter().map(|line| line.whole)).join("\n")
}

fn quotation(lines: &[Line<'_>]) -> Markup {
    let inner = html! { @for level in lines.chunk_by(|a, b| a.depth == b.depth) {
        blockquote class={ "q" (level[0].depth) } { (paragraphs(level)) }
    } };
    if lines.len() <= MAX_UNFOLDED_LINES {
        return inner;
    }
    // The preview is the last line, since a reply usually answers the end of what it quotes.
    let last = lines.iter().rev().map(|line| line.text.trim()).find(|text| !text.is_empty()).unwrap_or_default();
    html! { details.quotation {
        summary { (lines.len()) " quoted lines: " q { "… " (&last[..last.floor_char_boundary(PREVIEW_BYTES)]) } }
        (inner)
    } }
}

/// Renders lines of one depth. Adjacent blocks with a layout share one `<pre>`, so that they scroll together.
fn paragraphs(lines: &[Line<'_>]) -> Markup {
    // Each block ends with the empty lines that follow it.
    let blocks = lines.chunk_by(|a, b| !a.text.is_empty() || b.text.is_empty()).flat_map(parts_of);
    let blocks: Vec<_> = blocks.map(|block| (block, has_layout(&texts(without_empty_lines(block))))).collect();
    html! {
        @for run in blocks.chunk_by(|(_, a), (_, b)| *a && *b) {
            @if let [(block, false)] = run { (prose(block)) } @else {
                @let written = Vec::from_iter(run.iter().map(|(block, _)| as_written(block))).join("\n");
                pre tabindex="0" { (linked(written.trim_end())) }
            }
        }
    }
}

/// Parts a paragraph of prose from the indented examples or greetings in it, so that the prose can still be wrapped.
fn parts_of<'a, 'b>(block: &'a [Line<'b>]) -> Vec<&'a [Line<'b>]> {
    let lines = texts(without_empty_lines(block));
    if !has_layout(&lines) || !is_mostly_prose(&lines) {
        return vec![block];
    }
    block.chunk_by(|a, b| b.text.is_empty() || (indent_of(a.text) > 0) == (indent_of(b.text) > 0)).collect()
}

fn without_empty_lines<'a, 'b>(block: &'a [Line<'b>]) -> &'a [Line<'b>] {
    &block[..block.iter().take_while(|line| !line.text.is_empty()).count()]
}

/// Joins the lines that were only wrapped. In a wrapped quotation, the bar at its side shows in place of the `>` signs.
fn prose(block: &[Line<'_>]) -> Markup {
    let lines = without_empty_lines(block);
    let hides_marks = lines.len() > 1 && is_wrapped(&texts(lines)) && lines.iter().all(Line::has_only_usual_marks);
    let keeps_breaks = block[0].depth > 0 && !hides_marks;
    html! {
        @if !lines.is_empty() { p dir="auto" { @for (index, line) in lines.iter().enumerate() {
            @if index > 0 { @if keeps_breaks || !runs_on(lines[index - 1].text, line.text) { br; } "\n" }
            @if line.depth > 0 { span class=(if hides_marks { "barred" } else { "marks" }) { (line.marks()) } }
            (linked(line.text))
        } } }
        @for empty in block[lines.len()..].iter().filter(|line| line.depth > 0) { span.barred { (empty.whole) } }
    }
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
            ">(if a\n    b)</pre>",
            ">--\nAnsa</pre>",
        ] {
            assert!(page.contains(expected), "{page}");
        }
    }

    #[test]
    fn an_authors_own_signs_are_no_quotation_and_lists_keep_their_lines() {
        for own in ["     | expr + term\n", "| box |\n", "TEST> (car x)\n", ": square dup * ;\n"] {
            assert!(render(&own.repeat(8)).0.starts_with("<pre"), "{own}");
        }
        assert!(
            render(&"| This is what somebody else has said about the tides.\n".repeat(8)).0.starts_with("<details")
        );
        let item = "is an item that is long enough to fill its whole line";
        assert_eq!(render(&format!("1. This {item}\nand {item}.\n2. So {item}.")).0.matches("<br>").count(), 1);
    }

    #[test]
    fn prose_is_wrapped_around_what_is_indented_in_it() {
        let line = "This is a line of prose that is long enough to be wrapped anew\n";
        let page = render(&format!("{line}{line}\t\t(tide (high) 1)\n{line}{line}    Thanks,\n      Ansa\n")).0;
        assert!(page.starts_with("<p") && page.contains(">\t\t(tide (high) 1)</pre><p"), "{page}");
        assert_eq!(render(&format!("\t{line}").repeat(3)).0.matches("<br>").count(), 2);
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
        fn no_character_is_dropped(text in "(a|b{50}|\\||:|X>|>|\n|\n\n|--|1\\. |\\(| |\t){0,60}") {
            let page = render(&text).0;
            let outside_previews: String = page.split("<summary>").map(|part| part.rsplit("</summary>").next().unwrap()).collect();
            let outside_tags: String = outside_previews.split('<').map(|part| part.rsplit('>').next().unwrap()).collect();
            let visible = |text: &str| String::from_iter(text.split_whitespace());
            prop_assert_eq!(visible(&outside_tags.replace("&gt;", ">")), visible(&text));
        }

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
