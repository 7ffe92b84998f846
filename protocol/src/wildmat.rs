use std::{
    collections::BTreeMap,
    fmt,
    str::FromStr,
    sync::{Arc, Mutex, PoisonError},
};

use crate::{GroupName, InvalidValue};

/// Members' chains and wishes repeat a few wildmats many times over, so those parsed lately are shared.
static RECENT: Mutex<BTreeMap<String, Wildmat>> = Mutex::new(BTreeMap::new());
const MAX_RECENT: usize = 64;

/// Patterns for group names, such as `comp.*,!comp.os.*,@*.binaries.*`. The last one that matches decides.
///
/// This is RFC 3977 section 4, with INN's `[a-z]` classes and its poison: `@` is like `!`, and also
/// keeps out whatever is cross-posted to such a group.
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

    /// Whether the group is selected.
    pub fn matches(&self, group: &GroupName) -> bool {
        self.effect(group) == Effect::Include
    }

    /// Whether an article in these groups is selected: one matches, and none is poison.
    pub fn admits(&self, groups: &[GroupName]) -> bool {
        groups.iter().any(|group| self.matches(group))
            && groups.iter().all(|group| self.effect(group) != Effect::Poison)
    }

    /// Whether any pattern starts with `@`.
    pub fn has_poison(&self) -> bool {
        self.0.iter().any(|pattern| pattern.effect == Effect::Poison)
    }

    /// Whether it ends in `*`, which overrules all before it.
    pub fn matches_everything(&self) -> bool {
        self.0.last().is_some_and(|last| last.effect == Effect::Include && &*last.glob == "*")
    }

    /// The last pattern that matches the group, without its `!` or `@`.
    pub fn deciding_pattern(&self, group: &GroupName) -> Option<&str> {
        self.decider(group).map(|pattern| &*pattern.glob)
    }

    fn effect(&self, group: &GroupName) -> Effect {
        self.decider(group).map_or(Effect::Exclude, |pattern| pattern.effect)
    }

    fn decider(&self, group: &GroupName) -> Option<&Pattern> {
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
        } else if recent.len() >= MAX_RECENT {
            recent.clear();
        }
        Self::parse(text).inspect(|wildmat| _ = recent.insert(text.into(), wildmat.clone()))
    }
}

impl Wildmat {
    fn parse(text: &str) -> Result<Self, InvalidValue> {
        if text.len() > Self::MAX_BYTES {
            return Err(InvalidValue::new(text, "a wildmat of at most 8192 bytes"));
        }
        let pattern = |piece: &str| {
            let piece = piece.trim();
            let (effect, glob) = match piece.as_bytes().first() {
                Some(b'!') => (Effect::Exclude, &piece[1..]),
                Some(b'@') => (Effect::Poison, &piece[1..]),
                _ => (Effect::Include, piece),
            };
            let valid = !glob.is_empty()
                && !glob.contains(|c: char| c.is_whitespace() || c.is_control() || "!\\\"'".contains(c))
                && glob.matches('[').count() == glob.matches(']').count();
            valid.then(|| Pattern { effect, glob: glob.into() })
        };
        let patterns: Option<Arc<[Pattern]>> = text.split(',').map(pattern).collect();
        let patterns = patterns.ok_or_else(|| InvalidValue::new(text, "a wildmat such as comp.*,!comp.os.*"))?;
        if patterns.iter().all(|pattern| pattern.effect != Effect::Include) {
            return Err(InvalidValue::new(text, "a wildmat that can match: put *, before the exclusions"));
        }
        Ok(Self(patterns))
    }
}

impl fmt::Display for Wildmat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, pattern) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            write!(f, "{separator}{}{}", ["", "!", "@"][pattern.effect as usize], pattern.glob)?;
        }
        Ok(())
    }
}

serde_as_text!(Wildmat);

/// Whether all of `text` matches one pattern with `*`, `?`, `[a-z]` and `\` escapes.
pub fn glob_matches<'a>(mut glob: &'a [u8], mut text: &'a [u8]) -> bool {
    // Only the latest `*` ever needs to take more, so matching never branches.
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
        } else if let Some((after_star, taken_up_to @ [_, ..])) = latest_star {
            (glob, text) = (after_star, after_character(taken_up_to));
            latest_star = Some((glob, text));
        } else {
            return false;
        }
    }
}

fn match_one<'a>(glob: &'a [u8], text: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let &byte = text.first()?;
    match glob {
        [b'?', rest @ ..] => Some((rest, after_character(text))),
        [b'[', rest @ ..] if let Some(end) = memchr::memchr(b']', rest) => {
            class_has(&rest[..end], byte).then(|| (&rest[end + 1..], after_character(text)))
        }
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte).then(|| (rest, &text[1..])),
        [] => None,
    }
}

fn class_has(class: &[u8], byte: u8) -> bool {
    let (negated, mut class) = class.strip_prefix(b"^").map_or((false, class), |rest| (true, rest));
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
