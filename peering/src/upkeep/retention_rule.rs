//! The `[[retention]]` settings.

use std::fmt;

use bytesize::ByteSize;
use compeer_protocol::{Edition, Wildmat};
use serde::{Deserialize, Serialize};

use crate::base::{
    leaps::Ages,
    settings::values::{Age, exact_size},
};

const MAX_RULES: usize = 64;
/// The smallest `max_size`. A smaller number is more likely a size whose unit was forgotten.
const MIN_SIZE: ByteSize = ByteSize::mb(1);

/// One rule by which articles expire. An article expires if any rule says so.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionRule {
    /// The rule is for articles whose groups are all among these.
    pub(super) groups: Wildmat,
    /// If this is set, the rule is only for articles that this edition lacks.
    pub(super) not_in: Option<Edition>,
    pub(super) max_age: Option<Age>,
    /// The most text that the rule's articles may have together. The oldest expire first.
    #[serde(serialize_with = "exact_size")]
    pub(super) max_size: Option<ByteSize>,
}

impl RetentionRule {
    /// Names the first mistake in a list of rules, if there is one.
    pub fn check_all(rules: &[Self]) -> Result<(), String> {
        for (number, rule) in (1..).zip(rules) {
            let mistake = if number > MAX_RULES { Some("there may be 64 rules") } else { rule.mistake() };
            if let Some(mistake) = mistake {
                return Err(format!("retention rule {number}: {mistake}"));
            }
        }
        Ok(())
    }

    fn mistake(&self) -> Option<&'static str> {
        match self {
            Self { max_age: None, max_size: None, .. } => Some("give it a max_age or a max_size"),
            Self { max_size: Some(size), .. } if *size < MIN_SIZE => Some("max_size must be at least \"1 MB\""),
            Self { not_in: Some(Edition::Raw), .. } => Some("Raw has every article: not_in must be \"pur\" or \"cur\""),
            Self { groups, .. } if groups.has_poison() => Some("groups cannot have a pattern with @: use ! instead"),
            _ => None,
        }
    }

    /// The shortest and longest `max_age` of the rules, or `None` if no rule has one.
    pub(super) fn ages(rules: &[Self]) -> Option<Ages> {
        let seconds = || rules.iter().filter_map(|rule| rule.max_age).map(|age| age.0.as_secs() as i64);
        Some(Ages { shortest_s: seconds().min()?, longest_s: seconds().max()? })
    }

    /// Whether this rule is for the same articles as `other`, and expires at least all that `other` does.
    pub(super) fn covers(&self, other: &Self) -> bool {
        fn is_as_tight<T: Ord>(own: Option<T>, other: Option<T>) -> bool {
            other.is_none() || (own.is_some() && own <= other)
        }
        self.groups == other.groups
            && self.not_in == other.not_in
            && is_as_tight(self.max_age, other.max_age)
            && is_as_tight(self.max_size, other.max_size)
    }
}

impl fmt::Display for RetentionRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.groups)?;
        if let Some(edition) = self.not_in {
            write!(f, ", if not in {edition}")?;
        }
        if let Some(age) = self.max_age {
            write!(f, ", for {age}")?;
        }
        if let Some(size) = self.max_size {
            write!(f, ", up to {}", size.display().si())?;
        }
        Ok(())
    }
}
