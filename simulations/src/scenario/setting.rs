//! Values that the command line gives for a scenario's keys, such as `network.latency=10ms`.

use std::{fmt, str::FromStr};

use toml_edit::{Array, DocumentMut, Item, Value};

/// One value for one key.
#[derive(Debug, Clone)]
pub struct Setting {
    key: String,
    value: Value,
}

/// Several values for one key, each of which is to be tried.
#[derive(Debug, Clone)]
pub struct Variation(Vec<Setting>);

fn split_at_key(text: &str) -> Result<(&str, &str), String> {
    let (key, values) = text.split_once('=').unwrap_or_default();
    let (key, values) = (key.trim(), values.trim());
    if key.split('.').any(str::is_empty) || values.is_empty() {
        return Err("give a key and a value, such as network.latency=10ms".into());
    }
    if key == "seed" {
        return Err("seeds have flags of their own".into());
    }
    Ok((key, values))
}

/// Reads a value as TOML does, except that a string needs no quotes.
fn value_of(text: &str) -> Value {
    text.trim().parse().unwrap_or_else(|_| text.trim().into())
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        split_at_key(text).map(|(key, value)| Self::new(key, value_of(value)))
    }
}

impl FromStr for Variation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, values) = split_at_key(text)?;
        let values: Vec<_> = match format!("[{values}]").parse() {
            Ok(Value::Array(array)) => array.into_iter().collect(),
            _ => values.split(',').map(value_of).collect(),
        };
        let settings: Vec<_> = values.into_iter().map(|value| Setting::new(key, value)).collect();
        if settings.is_empty() { Err("give one or more values".into()) } else { Ok(Self(settings)) }
    }
}

impl Variation {
    /// Returns a setting for each value, in the order given.
    pub fn settings(&self) -> &[Setting] {
        &self.0
    }
}

impl Setting {
    fn new(key: &str, mut value: Value) -> Self {
        value.decor_mut().clear();
        // A scenario writes its days as strings.
        let value = if value.is_datetime() { value.to_string().into() } else { value };
        Self { key: key.to_owned(), value }
    }

    /// Returns the key, with dots between its sections.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Returns the value as a table shows it.
    pub fn shown_value(&self) -> String {
        self.value.as_str().map_or_else(|| self.value.to_string(), str::to_owned)
    }

    pub(super) fn apply_to(&self, document: &mut DocumentMut) -> Result<(), String> {
        let mut item = document.as_item_mut();
        let mut parts = self.key.split('.').peekable();
        while let Some(part) = parts.next() {
            item = item.get_mut(part).ok_or_else(|| format!("{}: that is no key of a scenario", self.key))?;
            let Some(next) = parts.peek() else { break };
            let number = next.parse::<usize>().ok();
            let sections = item.as_array_of_tables().map_or(0, |sections| sections.len());
            if number.is_some() {
                parts.next();
            } else if sections == 0 {
                continue;
            }
            let position = number.or((sections == 1).then_some(1)).filter(|number| (1..=sections).contains(number));
            let Some(position) = position else { return Err(self.no_such_section(part, sections)) };
            item = &mut item[position - 1];
        }
        let is_one_strategy = self.key == "strategies" && self.value.is_str();
        let value = self.value.clone();
        *item = Item::Value(if is_one_strategy { Array::from_iter([value]).into() } else { value });
        Ok(())
    }

    fn no_such_section(&self, name: &str, sections: usize) -> String {
        match sections {
            0 => format!("{}: the scenario has no [[{name}]] section", self.key),
            _ => format!("{}: say which [[{name}]] section, from `{name}.1` to `{name}.{sections}`", self.key),
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.shown_value();
        let needs_quotes = self.value.is_str() && (shown.is_empty() || value_of(&shown).as_str() != Some(&shown));
        write!(f, "{}={}", self.key, if needs_quotes { self.value.to_string() } else { shown })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, seq::IndexedRandom};

    use super::*;
    use crate::{Scenario, Strategy, random::random_for};

    const TWO_KINDS: &str = "[[kind]]\ncount = 1\n[[kind]]\ncount = 2\n[[crash]]\nat = '1m'\nlasts = '1m'\nshare = 1";

    fn with(setting: &str) -> Result<Scenario, String> {
        Scenario::parse_with(TWO_KINDS, &[setting.parse()?])
    }

    #[test]
    fn any_key_can_be_set() {
        assert_eq!(with("nodes=7").unwrap().nodes.0, 7);
        assert_eq!(with("network.latency = 10ms").unwrap().network.latency.0.as_millis(), 10);
        assert_eq!(with("network.bandwidth=2 MB").unwrap().network.bandwidth.0.as_u64(), 2_000_000);
        assert_eq!(with("crash.share=0.5").unwrap().crash[0].get_ref().share.unwrap().0, 0.5);
        assert_eq!(with("strategies=ids").unwrap().strategies, [Strategy::Ids]);
        let kinds = with("kind.2.since=1995-01-01").unwrap().kind;
        assert_eq!([0, 1].map(|n| kinds[n].get_ref().since), [None, "1995-01-01".parse().ok()]);
    }

    #[test]
    fn a_wrong_setting_is_named() {
        for (setting, expected) in [
            ("network.latncy=1s", "with network.latncy=1s: unknown field `latncy`: did you mean `latency`?"),
            ("network.loss=5", "with network.loss=5: 5 is no share"),
            ("kind.count=1", "kind.count: say which [[kind]] section, from `kind.1` to `kind.2`"),
            ("kind.3.count=1", "kind.3.count: say which"),
            ("flood.1.articles=1", "flood.1.articles: the scenario has no [[flood]] section"),
            ("crash.share.x=1", "crash.share.x: that is no key"),
            ("nodes", "give a key and a value"),
        ] {
            let mistake = with(setting).unwrap_err();
            assert!(mistake.starts_with(expected), "{mistake}");
        }
    }

    #[test]
    fn values_are_split_at_commas_outside_quotes_and_brackets() {
        for (text, expected) in [
            ("a=10ms, 40ms", &["10ms", "40ms"][..]),
            ("a=1,2.5", &["1", "2.5"]),
            ("a='x.*,y.*','z'", &["x.*,y.*", "z"]),
            ("a=[1,2],[3]", &["[1,2]", "[3]"]),
        ] {
            let variation: Variation = text.parse().unwrap();
            assert_eq!(Vec::from_iter(variation.settings().iter().map(Setting::shown_value)), expected);
        }
    }

    #[test]
    fn a_setting_reads_back_as_it_is_printed_and_never_panics() {
        let random = &mut random_for("settings", 1);
        let keys = ["kind", "crash", "network", "nodes", "share", "about", "0", "1", "2", "a b"];
        let pieces = ["1", "ms", "'", "\"", "[", "]", ",", " ", "true", "1995-01-01", "=", "#", "{", "}", "\n"];
        for _ in 0..3000 {
            let key: Vec<_> = (0..random.random_range(1..4)).map(|_| *keys.choose(random).unwrap()).collect();
            let values: String = (0..random.random_range(1..5)).map(|_| *pieces.choose(random).unwrap()).collect();
            let Ok(variation) = format!("{}={values}", key.join(".")).parse::<Variation>() else { continue };
            for setting in variation.settings() {
                let again: Setting = setting.to_string().parse().unwrap();
                assert_eq!(again.shown_value(), setting.shown_value(), "{values:?}");
                Scenario::parse_with(TWO_KINDS, &[again]).ok();
            }
        }
    }
}
