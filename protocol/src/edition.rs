use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::InvalidValue;

/// A selection of the archive. Each holds the one before it, so the lesser edition is the narrower.
///
/// An article's edition is the narrowest that holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Edition {
    /// Curated: authors in good standing.
    Cur,
    /// Purgatory: those, and authors of whom nothing is known.
    Pur,
    /// Everything.
    Raw,
}

impl Edition {
    /// From the narrowest to the widest.
    pub const ALL: [Self; 3] = [Self::Cur, Self::Pur, Self::Raw];

    /// Whether this edition holds an article of edition `article`.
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

/// The editions that share one article number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Editions(u8);

impl Editions {
    /// Every edition that holds an article of edition `article`.
    pub fn holding(article: Edition) -> Self {
        Self(0b111 & (0b111 << article as u8))
    }

    /// Whether `edition` is one of them.
    pub fn contains(self, edition: Edition) -> bool {
        self.0 & (1 << edition as u8) != 0
    }

    /// Those that are not in `other`.
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Each of them, narrowest first.
    pub fn iter(self) -> impl Iterator<Item = Edition> {
        Edition::ALL.into_iter().filter(move |&edition| self.contains(edition))
    }
}
