//! Compares an article's own words with those that a group's conversations use.

use compeer_protocol::article::Decoded;
use foldhash::{HashMap, HashSet};

use super::{
    author::{Id, Subject},
    rows::Wording,
};

const READ_BYTES: usize = 8 << 10;
const MIN_LETTERS: usize = 3;
/// Words that start with the same letters count as one, which spares a list of endings for each language.
const STEM_LETTERS: usize = 6;

/// With fewer answers than this, or fewer authors of them, a group's words are not known well enough.
pub(super) const MIN_ANSWERS: usize = 100;
const MIN_AUTHORS: usize = 10;
/// A shorter text says nothing about how far the group's answers stray, and is foreign only if all its words are new.
const MIN_WORDS: usize = 8;
const MIN_WORDS_IF_ALL_NEW: usize = 4;
pub(super) const FOREIGN_PERCENT: usize = 50;
pub(super) const FAMILIAR_MIN_WORDS: usize = 20;
pub(super) const FAMILIAR_PERCENT: usize = 10;
/// A text is like the banned ones if it has this many of their words that are new to the group.
pub(super) const BANNED_MIN_WORDS: usize = 5;
/// Those must also be this share of its new words.
pub(super) const BANNED_PERCENT: usize = 20;

/// A hash of the first letters of a word, in lower case.
type Stem = u64;

/// The different words that an author has put in an article's subject and text, outside quotations and the signature.
pub(super) struct Words {
    author: Id,
    stems: Vec<Stem>,
}

impl Words {
    pub(super) fn of(article: &[u8]) -> Self {
        let decoded = Decoded::of(article);
        let subject = decoded.header("Subject").unwrap_or_default();
        let text = decoded.text();
        let lines = text[..text.floor_char_boundary(READ_BYTES)].lines().map(str::trim);
        let own_lines = lines.take_while(|&line| line != "--").filter(|line| !line.starts_with(['>', '|']));
        let mut stems = Vec::with_capacity(256);
        for line in own_lines.chain([&subject[..subject.floor_char_boundary(READ_BYTES)]]) {
            let may_have_address = memchr::memchr2(b'@', b'/', line.as_bytes()).is_some();
            if may_have_address {
                for piece in line.split_whitespace().filter(|piece| !is_address(piece)) {
                    add_stems(piece, &mut stems);
                }
            } else {
                add_stems(line, &mut stems);
            }
        }
        stems.sort_unstable();
        stems.dedup();
        let [author, _] = Subject::of_sender(decoded.head().get("From").unwrap_or_default());
        Self { author: author.id(), stems }
    }
}

fn is_address(piece: &str) -> bool {
    piece.contains('@') || piece.contains("://")
}

fn add_stems(text: &str, stems: &mut Vec<Stem>) {
    let mut stem = 0;
    let mut letters = 0;
    for character in text.chars() {
        if character.is_alphabetic() {
            if letters < STEM_LETTERS {
                stem = with_letter(stem, character);
            }
            letters += 1;
        } else {
            if letters >= MIN_LETTERS {
                stems.push(stem);
            }
            stem = 0;
            letters = 0;
        }
    }
    if letters >= MIN_LETTERS {
        stems.push(stem);
    }
}

fn with_letter(stem: Stem, letter: char) -> Stem {
    // An odd number near 2^64 divided by the golden ratio, which spreads the letters over all bits.
    const SPREAD: Stem = 0x9e37_79b9_7f4a_7c15;
    let mix = |stem: Stem, lower: char| stem.wrapping_mul(SPREAD).wrapping_add(lower.into());
    if letter.is_ascii() { mix(stem, letter.to_ascii_lowercase()) } else { letter.to_lowercase().fold(stem, mix) }
}

#[derive(PartialEq)]
enum Users {
    One(Id),
    Several,
}

/// The words of one group.
pub(super) struct Vocabulary {
    users: HashMap<Stem, Users>,
    banned: HashSet<Stem>,
    /// Three in four of the group's answers have at most this percentage of words that nobody else uses.
    usual_percent: usize,
    /// The same holds for all but one in a hundred. It is high where words are many, or have no spaces between them.
    utmost_percent: usize,
}

impl Vocabulary {
    /// Gives `None` if the answers are too few to judge by.
    pub(super) fn of(answers: &[&Words], banned: &[&Words]) -> Option<Self> {
        let telling: Vec<_> = answers.iter().filter(|words| words.stems.len() >= MIN_WORDS).collect();
        let authors: HashSet<_> = telling.iter().map(|words| words.author).collect();
        if telling.len() < MIN_ANSWERS || authors.len() < MIN_AUTHORS {
            return None;
        }
        let mut users = HashMap::default();
        for Words { author, stems } in answers {
            for &stem in stems {
                let known = users.entry(stem).or_insert(Users::One(*author));
                if *known != Users::One(*author) {
                    *known = Users::Several;
                }
            }
        }
        let banned = banned.iter().flat_map(|words| words.stems.iter().copied()).collect();
        let mut vocabulary = Self { users, banned, usual_percent: 0, utmost_percent: 0 };
        let mut percents: Vec<_> =
            telling.iter().map(|words| vocabulary.new_stems(words).count() * 100 / words.stems.len()).collect();
        percents.sort_unstable();
        vocabulary.usual_percent = percents[percents.len() * 3 / 4];
        vocabulary.utmost_percent = percents[percents.len() * 99 / 100];
        Some(vocabulary)
    }

    /// The words of a text that nobody else in the group's conversations uses.
    fn new_stems<'a>(&'a self, words: &'a Words) -> impl Iterator<Item = &'a Stem> {
        words.stems.iter().filter(|stem| match self.users.get(stem) {
            Some(Users::One(user)) => *user == words.author,
            Some(Users::Several) => false,
            None => true,
        })
    }

    pub(super) fn judge(&self, words: &Words) -> Wording {
        let all = words.stems.len();
        let new = self.new_stems(words).count();
        if all < MIN_WORDS {
            let is_foreign = new == all && all >= MIN_WORDS_IF_ALL_NEW && self.utmost_percent <= FOREIGN_PERCENT;
            return if is_foreign { Wording::Foreign } else { Wording::Ordinary };
        }
        let like_banned = self.new_stems(words).filter(|stem| self.banned.contains(stem)).count();
        let percent = new * 100 / all;
        if percent > FOREIGN_PERCENT.max(self.utmost_percent) {
            Wording::Foreign
        } else if percent > self.usual_percent
            && like_banned >= BANNED_MIN_WORDS
            && like_banned * 100 >= new * BANNED_PERCENT
        {
            Wording::LikeBanned
        } else if all >= FAMILIAR_MIN_WORDS && percent <= FAMILIAR_PERCENT.min(self.usual_percent) {
            Wording::Familiar
        } else {
            Wording::Ordinary
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stems(body: &str) -> Vec<Stem> {
        Words::of(format!("Subject: \r\n\r\n{body}").as_bytes()).stems
    }

    #[test]
    fn only_the_starts_of_own_words_count() {
        let plain = stems("garden мостов and");
        assert_eq!(plain.len(), 3);
        for body in [
            "Gardening, GARDENS: МОСТОВАЯ and/or a 42",
            "garden ines@made-up.example мостов http://made-up.example/page and",
            "> quoted words\r\ngarden\r\nмостов and\r\n-- \r\nsignature",
        ] {
            assert_eq!(stems(body), plain, "{body}");
        }
    }
}
