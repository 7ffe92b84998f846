//! Makes a query's conditions from single values, such as a word or a date.

use std::ops::RangeInclusive;

use compeer_protocol::{Day, InvalidValue, MessageId, Time, pyramid::Period};

use super::{
    query::{BadQuery, Condition, Zone},
    tokens::Field,
};
use crate::index::search::words::words_of;

/// With one letter, a `*` is more likely part of a name, as in `A*`.
const MIN_PREFIX_CHARS: usize = 2;

/// Gives `None` for text that is mere punctuation.
pub(super) fn condition(
    field: Option<Field>,
    value: &str,
    is_quoted: bool,
    now: Time,
) -> Result<Option<Condition>, BadQuery> {
    let text_in = |zone| if is_quoted { phrase(zone, value) } else { word(zone, value) };
    let Some(field) = field else { return Ok(text_in(Zone::Text)) };
    let no_value = || BadQuery::NoValue(field.name().into());
    Ok(Some(match field {
        Field::From => text_in(Zone::From).ok_or_else(no_value)?,
        Field::Subject => text_in(Zone::Subject).ok_or_else(no_value)?,
        Field::Group => Condition::Groups(value.to_ascii_lowercase().parse()?),
        Field::Since => Condition::Days(days_between(value, "", now)?),
        Field::Until => Condition::Days(days_between("", value, now)?),
        Field::Date => Condition::Days(days_within(value, now)?),
        Field::Arrived => Condition::Arrived(days_within(value, now)?),
    }))
}

fn phrase(zone: Zone, text: &str) -> Option<Condition> {
    let words = words_of(text);
    if words.is_empty() { None } else { Some(Condition::Words(zone, words)) }
}

fn word(zone: Zone, text: &str) -> Option<Condition> {
    let mut words = words_of(text);
    let last = words.last()?;
    if let Some(id) = message_id(text).filter(|_| zone == Zone::Text) {
        return Some(Condition::IdOrWords(id.key().short(), words));
    }
    // Stars on both sides are emphasis, or a name in Lisp.
    let is_long_enough = words.len() > 1 || last.chars().count() >= MIN_PREFIX_CHARS;
    let is_prefix = text.ends_with('*') && !text.starts_with('*') && is_long_enough;
    if !is_prefix {
        return Some(Condition::Words(zone, words));
    }
    let prefix = words.pop()?;
    Some(if words.is_empty() { Condition::Prefix(zone, prefix) } else { Condition::OpenPhrase(zone, words, prefix) })
}

/// The oldest ids have no `@`, and are known by their brackets.
fn message_id(text: &str) -> Option<MessageId> {
    if text.starts_with('<') {
        text.parse().ok()
    } else if text.contains('@') {
        format!("<{text}>").parse().ok()
    } else {
        None
    }
}

/// Reads one period or a range of periods. A number of days alone, such as `7d`, means from then on.
fn days_within(value: &str, now: Time) -> Result<RangeInclusive<u32>, BadQuery> {
    match value.split_once("..") {
        Some((since, until)) => days_between(since, until, now),
        None if days_ago(value).is_some() => days_between(value, "", now),
        None => days_between(value, value, now),
    }
}

/// The codes of the days from the start of one period to the end of another. An empty period leaves that end open,
/// but undated articles stay out.
fn days_between(since: &str, until: &str, now: Time) -> Result<RangeInclusive<u32>, BadQuery> {
    let first = if since.is_empty() { 0 } else { *period(since, now)?.codes().start() };
    let undated_year = Period::holding(Day::UNDATED)[1];
    let last = if until.is_empty() { undated_year.code() - 1 } else { *period(until, now)?.codes().end() };
    if first > last { Err(BadQuery::Backwards(format!("{since}..{until}"))) } else { Ok(first..=last) }
}

fn period(text: &str, now: Time) -> Result<Period, InvalidValue> {
    let days_back = match &*text.to_ascii_lowercase() {
        "today" => Some(0),
        "yesterday" => Some(1),
        other => days_ago(other),
    };
    match days_back {
        Some(days) => Ok(Period::holding(now.plus(-days * Time::DAY_S).day())[Period::DAY_LEVEL]),
        None => text.parse().map_err(|_| InvalidValue::new(text, "a date such as 1993, 1993-04-05, yesterday or 7d")),
    }
}

fn days_ago(text: &str) -> Option<i64> {
    const MAX_DAYS: u16 = 36_500;
    text.strip_suffix('d')?.parse::<u16>().ok().filter(|&days| days <= MAX_DAYS).map(i64::from)
}
