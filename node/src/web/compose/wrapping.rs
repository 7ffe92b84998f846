//! Wraps and quotes text as Usenet expects it.

use textwrap::{Options, WordSplitter, core::display_width};

/// This leaves room for some levels of quotation within 80 columns.
const WIDTH: usize = 72;
const MAX_QUOTED_WIDTH: usize = 79;
/// A reply begins with no more of its parent than this.
const MAX_QUOTED_BYTES: usize = 32 << 10;

/// Wraps the long lines of what somebody has typed. Indented lines, which may be code, stay as they are.
pub(super) fn wrapped(text: &str) -> String {
    let mut out = String::new();
    for line in text.replace("\r\n", "\n").trim_end().split(['\n', '\r']) {
        let marks = &line[..line.len() - line.trim_start_matches(['>', ' ']).len()];
        let width = if line.starts_with('>') { MAX_QUOTED_WIDTH } else { WIDTH };
        let is_indented = line.starts_with([' ', '\t']) || marks.ends_with("  ");
        if display_width(line) <= width || is_indented || marks.len() > WIDTH / 2 {
            out += line;
        } else {
            // Chinese and Japanese have no spaces to break at. A web address must stay whole.
            let may_break_words = line.chars().any(|c| display_width(&c.to_string()) > 1) && !line.contains("://");
            let options = Options::new(WIDTH).word_splitter(WordSplitter::NoHyphenation).break_words(may_break_words);
            out += &textwrap::fill(&line[marks.len()..], options.initial_indent(marks).subsequent_indent(marks));
        }
        out.push('\n');
    }
    out
}

/// Quotes an article's text without its signature.
pub(super) fn quotation(author: &str, text: &str) -> String {
    let body = text.rsplit_once("\n-- \n").map_or(text, |(body, _)| body).trim_matches('\n');
    let mut out = format!("{author} wrote:\n");
    for line in body[..body.floor_char_boundary(MAX_QUOTED_BYTES)].lines() {
        let mark = if line.is_empty() || line.starts_with('>') { ">" } else { "> " };
        out += &format!("{mark}{line}\n");
    }
    if body.len() > MAX_QUOTED_BYTES {
        out += "> [...]\n";
    }
    wrapped(&out) + "\n"
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn code_and_addresses_stay_whole_and_quotations_keep_their_marks() {
        let kept = format!("    (list {})\nhttp://made-up.example/{}\n-- \nAnsa\n", "a ".repeat(50), "b-c/".repeat(30));
        assert_eq!(wrapped(&kept), kept);
        assert!(wrapped(&"語".repeat(100)).lines().all(|line| line.chars().count() <= 36));
        let quoted = quotation("Bo", &format!("> Old.\n\n{}\n-- \nBo", "word ".repeat(20)));
        assert_eq!(quoted, format!("Bo wrote:\n>> Old.\n>\n>{}\n>{}\n\n", " word".repeat(14), " word".repeat(6)));
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn wrapping_keeps_every_word_and_is_done_once(text in "([a-zé]{1,15}( |  |\\. |\r\n){1}){1,80}") {
            let once = wrapped(&text);
            prop_assert!(once.split_whitespace().eq(text.split_whitespace()));
            prop_assert!(once.lines().all(|line| line.trim_end().chars().count() <= WIDTH));
            prop_assert_eq!(wrapped(&once), once);
        }
    }
}
