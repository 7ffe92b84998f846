//! Tells prose, which can be wrapped anew for a narrow screen, from code, tables and drawings, which cannot.

use std::collections::BTreeSet;

/// A line inside a paragraph that is shorter than this was broken on purpose, and not just wrapped.
const FULL_LINE_CHARS: usize = 48;
/// At least this share of prose's pieces between spaces are plain words.
const MIN_WORDS_PERCENT: usize = 80;
/// Justified prose has gaps too, but none this wide.
const COLUMN_GAP: usize = 4;
const TAB_WIDTH: usize = 8;

/// Whether lines depend on their layout. Prose that is merely indented or justified does not.
pub(super) fn has_layout(lines: &[&str]) -> bool {
    let is_indented_unevenly = BTreeSet::from_iter(lines.iter().map(|line| indent_of(line))).len() > 2;
    has_columns(lines)
        || is_program(lines)
        || !is_mostly_words(lines)
        || (is_indented_unevenly && !is_wrapped(lines) && !ends_a_sentence(lines))
}

/// Whether at least half of the lines are full lines of prose, whatever is set off between them.
pub(super) fn is_mostly_prose(lines: &[&str]) -> bool {
    let is_full_prose = |line: &str| indent_of(line) == 0 && is_full(line) && !has_layout(&[line]);
    !has_columns(lines) && lines.iter().filter(|line| is_full_prose(line)).count() * 2 >= lines.len()
}

/// Whether the line break after a line means nothing, because the line is full and no new item of a list follows.
pub(super) fn runs_on(line: &str, next: &str) -> bool {
    let is_set_off = indent_of(next) > 0 && !next.trim_start().starts_with(char::is_lowercase);
    is_full(line) && !starts_an_item(next) && !is_set_off
}

fn is_full(line: &str) -> bool {
    line.chars().count() >= FULL_LINE_CHARS
}

/// Finds programs that are made of plain words, by their brackets and the ends of their statements.
fn is_program(lines: &[&str]) -> bool {
    let is_indented_form = |line: &&str| indent_of(line) > 0 && line.trim_start().starts_with('(');
    let opens_a_form = |pair: &[&str]| {
        let is_open = pair[0].matches('(').count() > pair[0].matches(')').count();
        pair[0].trim_start().starts_with('(') && is_open && indent_of(pair[1]) > indent_of(pair[0])
    };
    let is_like_c = |line: &&str| line.trim_start().starts_with("/*") || line.ends_with("*/") || line.ends_with('{');
    let statements = lines.iter().filter(|line| line.ends_with(';')).count();
    (!lines.is_empty() && lines.iter().all(is_indented_form))
        || lines.windows(2).any(opens_a_form)
        || lines.iter().any(is_like_c)
        || statements * 2 > lines.len()
}

pub(super) fn is_wrapped(lines: &[&str]) -> bool {
    lines.windows(2).all(|pair| runs_on(pair[0], pair[1]))
}

/// Whether a line starts as in `1.`, `(b)` or `-`, with a space after that.
fn starts_an_item(line: &str) -> bool {
    let Some((marker, _)) = line.trim_start().split_once([' ', '\t']) else { return false };
    let label = marker.trim_start_matches(['(', '[']).trim_end_matches([')', ']', '.', ':']);
    let is_number = (1..=2).contains(&label.len()) && label.bytes().all(|byte| byte.is_ascii_digit());
    let is_letter = label.len() == 1 && label.bytes().all(|byte| byte.is_ascii_alphabetic());
    matches!(marker, "-" | "*" | "o" | "+" | "•") || (label.len() < marker.len() && (is_number || is_letter))
}

pub(super) fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn ends_a_sentence(lines: &[&str]) -> bool {
    lines.last().is_some_and(|line| line.ends_with(['.', '?', '!']))
}

/// Whether two lines have a wide gap that ends in the same column.
fn has_columns(lines: &[&str]) -> bool {
    let mut gap_ends = BTreeSet::new();
    for line in lines {
        // What follows the number of an item is not a second column.
        let mut pieces_to_skip = 1 + usize::from(starts_an_item(line));
        let mut column = 0;
        let mut gap = 0;
        let mut is_in_piece = false;
        for c in line.chars() {
            let width = if c == '\t' { TAB_WIDTH - column % TAB_WIDTH } else { 1 };
            if c.is_whitespace() {
                gap += if c == '\t' { COLUMN_GAP } else { 1 };
                is_in_piece = false;
            } else if !is_in_piece {
                let is_aligned = pieces_to_skip == 0 && gap >= COLUMN_GAP && !gap_ends.insert(column);
                if is_aligned {
                    return true;
                }
                pieces_to_skip = pieces_to_skip.saturating_sub(1);
                gap = 0;
                is_in_piece = true;
            }
            column += width;
        }
    }
    false
}

fn is_mostly_words(lines: &[&str]) -> bool {
    let mut pieces = 0;
    let mut words = 0;
    for line in lines {
        // Code starts its lines with signs far more often than prose does.
        let opens_like_code =
            line.trim_start().starts_with(['(', '{', '}', '#', ';', '|', ':', '/']) && !starts_an_item(line);
        pieces += usize::from(opens_like_code);
        for piece in line.split_whitespace().skip(usize::from(starts_an_item(line))) {
            pieces += 1;
            words += usize::from(is_word(piece));
        }
    }
    words * 100 >= pieces * MIN_WORDS_PERCENT
}

/// Whether a piece is a word, a number, a dash or an address, with the punctuation that prose puts around those.
fn is_word(piece: &str) -> bool {
    let is_address = piece.contains("://") || piece.contains('@');
    let bare = piece.trim_start_matches(['"', '\'', '`', '*', '_', '$']);
    let bare = bare.strip_prefix(['(', '[']).unwrap_or(bare).trim_end_matches(|c| ".,:;?!\"'*_%".contains(c));
    let bare = bare.strip_suffix([')', ']']).unwrap_or(bare);
    let is_plain = bare.chars().all(|c| c.is_alphanumeric() || !c.is_ascii() || "-'\"./,!?+".contains(c));
    is_address || matches!(piece, "-" | "--" | "&" | "...") || (is_plain && bare.contains(char::is_alphanumeric))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_and_tables_have_a_layout_and_old_prose_has_none() {
        for (text, expected) in [
            (
                "\tWe run Franz Lisp (opus 38.91) on a VAX-11/780 -- and it\ndumps core.\tHas anybody else seen that?",
                false,
            ),
            (
                "The  compiler   runs    on  every  machine  that\nwe   have,  and   is   free  to   all  who  ask.",
                false,
            ),
            ("1)\tOpen the hatch.\n2)\tPump the bilge.", false),
            ("Thanks,\nAnsa", false),
            ("(defun twice (x)\n  (* 2 x))", true),
            ("(setq a b)", true),
            ("  (show it with name and scope)   ; no scope at all is given here\n  (show it)", true),
            ("(loop for boat in harbour when boat is red\n      collect boat into red boats)", true),
            ("int boats, ropes, anchors, oars, sails, masts, buoys;\nlong tide;", true),
            ("expr = term\n     | expr + term", true),
            (": square dup * ;", true),
            ("Rye        two cups\nWater      one cup", true),
            ("+-----+\n| box |\n+-----+", true),
        ] {
            assert_eq!(has_layout(&Vec::from_iter(text.lines())), expected, "{text}");
        }
    }
}
