//! Wildmats: the lists of patterns by which NNTP selects newsgroups.

use std::{
    collections::BTreeMap,
    fmt,
    str::FromStr,
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    group::GroupName,
    value::{InvalidValue, serde_as_text},
};

/// The wildmats parsed lately, by their text. The chains and scopes of a federation's members repeat a few wildmats
/// many times, so this cache lets them share one copy of each.
static RECENT: Mutex<BTreeMap<String, Wildmat>> = Mutex::new(BTreeMap::new());
const MAX_RECENT: usize = 64;

/// A list of patterns for group names, such as `comp.*,!comp.os.*,@*.binaries.*`. The last pattern that matches a name
/// decides whether the group is selected.
///
/// The syntax is that of RFC 3977 section 4, with two additions from INN: `[a-z]` classes, and "poison" patterns, which
/// start with `@`. A poison pattern excludes groups as `!` does, and also keeps out any article that is cross-posted to
/// one of them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wildmat(Arc<[Pattern]>);

#[derive(Debug, PartialEq, Eq)]
struct Pattern {
    effect: Effect,
    glob: Box<str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Effect {
    Include,
    Exclude,
    Poison,
}

impl Wildmat {
    const MAX_BYTES: usize = 8192;

    /// Returns whether the wildmat selects the group.
    pub fn matches(&self, group: &GroupName) -> bool {
        self.effect(group) == Effect::Include
    }

    /// Returns whether the wildmat selects an article posted to these groups. At least one of the groups must be
    /// selected, and none may be excluded by an `@` pattern.
    pub fn admits(&self, groups: &[GroupName]) -> bool {
        groups.iter().any(|group| self.matches(group))
            && groups.iter().all(|group| self.effect(group) != Effect::Poison)
    }

    /// Returns whether any pattern starts with `@`.
    pub fn has_poison(&self) -> bool {
        self.0.iter().any(|pattern| pattern.effect == Effect::Poison)
    }

    /// Returns whether the last pattern is `*`, which selects every group whatever comes before it.
    pub fn matches_everything(&self) -> bool {
        self.0.last().is_some_and(|last| last.effect == Effect::Include && &*last.glob == "*")
    }

    /// Returns the last pattern that matches the group, without its `!` or `@`.
    pub fn deciding_pattern(&self, group: &GroupName) -> Option<&str> {
        self.last_match(group).map(|pattern| &*pattern.glob)
    }

    fn effect(&self, group: &GroupName) -> Effect {
        self.last_match(group).map_or(Effect::Exclude, |pattern| pattern.effect)
    }

    fn last_match(&self, group: &GroupName) -> Option<&Pattern> {
        self.0.iter().rfind(|pattern| glob_matches(pattern.glob.as_bytes(), group.as_str().as_bytes()))
    }
}

impl Default for Wildmat {
    fn default() -> Self {
        Self(Arc::new([Pattern { effect: Effect::Include, glob: "*".into() }]))
    }
}

impl FromStr for Wildmat {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = recent.get(text) {
            return Ok(known.clone());
        }
        if recent.len() >= MAX_RECENT {
            recent.clear();
        }
        let wildmat = Self::parse(text)?;
        recent.insert(text.into(), wildmat.clone());
        Ok(wildmat)
    }
}

impl Wildmat {
    fn parse(text: &str) -> Result<Self, InvalidValue> {
        if text.len() > Self::MAX_BYTES {
            return Err(InvalidValue::new(text, "a wildmat of at most 8192 bytes"));
        }
        let patterns: Option<Arc<[Pattern]>> = text.split(',').map(Pattern::parse).collect();
        let patterns = patterns.ok_or_else(|| InvalidValue::new(text, "a wildmat such as comp.*,!comp.os.*"))?;
        if patterns.iter().all(|pattern| pattern.effect != Effect::Include) {
            return Err(InvalidValue::new(text, "a wildmat that can match: put *, before the exclusions"));
        }
        Ok(Self(patterns))
    }
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (effect, glob) = match text.as_bytes().first() {
            Some(b'!') => (Effect::Exclude, &text[1..]),
            Some(b'@') => (Effect::Poison, &text[1..]),
            _ => (Effect::Include, text),
        };
        let is_valid = !glob.is_empty()
            && !glob.contains(|c: char| c.is_whitespace() || c.is_control() || "!\\\"'".contains(c))
            && glob.matches('[').count() == glob.matches(']').count();
        if is_valid { Some(Self { effect, glob: glob.into() }) } else { None }
    }
}

impl fmt::Display for Wildmat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, pattern) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            let prefix = match pattern.effect {
                Effect::Include => "",
                Effect::Exclude => "!",
                Effect::Poison => "@",
            };
            write!(f, "{separator}{prefix}{}", pattern.glob)?;
        }
        Ok(())
    }
}

serde_as_text!(Wildmat);

/// Returns whether all of `text` matches one pattern, which may use `*`, `?`, `[a-z]` and `\` escapes.
pub fn glob_matches<'a>(mut glob: &'a [u8], mut text: &'a [u8]) -> bool {
    // After a mismatch, it is enough to let the latest `*` match one more character and try again. So one place to
    // go back to is remembered: the pattern after that `*`, and the text that the `*` has not matched yet.
    let mut latest_star = None;
    loop {
        if let [b'*', rest @ ..] = glob {
            if rest.is_empty() {
                return true;
            }
            glob = rest;
            latest_star = Some((glob, text));
        } else if glob.is_empty() && text.is_empty() {
            return true;
        } else if let Some(rest) = match_one(glob, text) {
            (glob, text) = rest;
        } else if let Some((after_star, unmatched @ [_, ..])) = latest_star {
            glob = after_star;
            text = after_character(unmatched);
            latest_star = Some((glob, text));
        } else {
            return false;
        }
    }
}

/// Matches the first element of the pattern against the start of the text, and returns what is left of both.
fn match_one<'a>(glob: &'a [u8], text: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let &byte = text.first()?;
    match glob {
        [b'?', rest @ ..] => Some((rest, after_character(text))),
        [b'[', rest @ ..] if let Some(end) = memchr::memchr(b']', rest) => {
            if class_has(&rest[..end], byte) {
                Some((&rest[end + 1..], after_character(text)))
            } else {
                None
            }
        }
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] if *literal == byte => Some((rest, &text[1..])),
        _ => None,
    }
}

/// Returns whether a byte is in a character class, such as `a-z` or `^abc`, given without its brackets.
fn class_has(class: &[u8], byte: u8) -> bool {
    let negated = class.starts_with(b"^");
    let mut class = if negated { &class[1..] } else { class };
    loop {
        let (range, rest) = match class {
            [low, b'-', high, rest @ ..] => (*low..=*high, rest),
            [single, rest @ ..] => (*single..=*single, rest),
            [] => return negated,
        };
        if range.contains(&byte) {
            return !negated;
        }
        class = rest;
    }
}

/// Returns the text after its first UTF-8 character. The text must not be empty.
fn after_character(text: &[u8]) -> &[u8] {
    let continuation = text[1..].iter().take_while(|&&byte| byte & 0xC0 == 0x80).count();
    &text[1 + continuation..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn groups(names: &str) -> Vec<GroupName> {
        names.split(',').map(|name| name.parse().unwrap()).collect()
    }

    #[test]
    fn the_last_match_decides() {
        for (wildmat, names, admitted) in [
            ("a*,!*b,*c*", "aaa", true),
            ("a*,!*b,*c*", "abb", false),
            ("a*,!*b,*c*", "ccb", true),
            ("a*,!*b,*c*", "xxx", false),
            ("comp.*, sci.[a-m]*", "sci.math", true),
            ("sci.[^a-m]*", "sci.math", false),
            ("*,!alt.*", "alt.x,comp.y", true),
            ("*,@alt.*", "alt.x,comp.y", false),
            ("*,@alt.*,alt.x", "alt.x,comp.y", true),
        ] {
            assert_eq!(wildmat.parse::<Wildmat>().unwrap().admits(&groups(names)), admitted, "{wildmat} {names}");
        }
    }

    #[test]
    fn mistakes_are_refused() {
        for text in ["", "a,,b", "a b", "!alt.*", "a[b", "'comp.*'", "a!b"] {
            assert!(text.parse::<Wildmat>().is_err(), "{text}");
        }
    }

    fn by_definition(glob: &[char], text: &[char]) -> bool {
        match (glob, text) {
            (['*', rest @ ..], _) => (0..=text.len()).any(|taken| by_definition(rest, &text[taken..])),
            ([wanted, glob @ ..], [found, text @ ..]) => {
                (*wanted == '?' || wanted == found) && by_definition(glob, text)
            }
            _ => glob.is_empty() && text.is_empty(),
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn matching_agrees_with_the_definition(glob in "[aé*?]{0,7}", text in "[aéb]{0,7}") {
            let characters = |text: &str| text.chars().collect::<Vec<_>>();
            let expected = by_definition(&characters(&glob), &characters(&text));
            prop_assert_eq!(glob_matches(glob.as_bytes(), text.as_bytes()), expected);
        }
    }
}
