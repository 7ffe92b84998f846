//! The three editions of the archive, and sets of them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::value::InvalidValue;

/// A selection of the archive's articles. Raw holds all of Pur, and Pur holds all of Cur. A narrower edition compares
/// as less than a wider one.
///
/// "An article's edition" means the narrowest edition that holds the article.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Edition {
    /// The curated edition, which holds the articles of authors in good standing.
    Cur,
    /// The "purgatory" edition, which holds Cur and also the articles of authors of whom nothing is known.
    Pur,
    /// The edition that holds every article.
    Raw,
}

impl Edition {
    /// All the editions, from the narrowest to the widest.
    pub const ALL: [Self; 3] = [Self::Cur, Self::Pur, Self::Raw];

    /// Returns whether this edition holds an article whose own edition is `article`.
    pub fn holds(self, article: Self) -> bool {
        article <= self
    }
}

impl FromStr for Edition {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let named = |edition: &Self| edition.to_string().eq_ignore_ascii_case(text);
        Self::ALL.into_iter().find(named).ok_or_else(|| InvalidValue::new(text, "an edition: cur, pur or raw"))
    }
}

impl fmt::Display for Edition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["cur", "pur", "raw"][*self as usize])
    }
}

/// A set of editions, such as those in which an article has the same number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Editions(u8);

impl Editions {
    /// Returns the set of all editions that hold an article whose own edition is `article`.
    pub fn holding(article: Edition) -> Self {
        Self(0b111 & (0b111 << article as u8))
    }

    /// Returns whether `edition` is in the set.
    pub fn contains(self, edition: Edition) -> bool {
        self.0 & (1 << edition as u8) != 0
    }

    /// Returns the editions that are in this set and not in `other`.
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Returns whether the set has no edition.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Iterates over the editions in the set, narrowest first.
    pub fn iter(self) -> impl Iterator<Item = Edition> {
        Edition::ALL.into_iter().filter(move |&edition| self.contains(edition))
    }
}
