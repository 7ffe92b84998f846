//! Search queries, and their syntax.

use std::{ops::RangeInclusive, str::FromStr};

use compeer_protocol::{AuthorId, Day, GroupName, InvalidValue, Wildmat, keeping::SearchTerms, pyramid::Period};

use crate::index::search::words::words_of;

const MAX_BYTES: usize = 1000;
const MAX_WORDS: usize = 64;
/// Curly quotation marks count too, since phones and word processors put them in.
const QUOTES: [char; 4] = ['"', '“', '”', '„'];
const FIELDS: [&str; 6] = ["from", "subject", "group", "since", "until", "date"];

/// Conditions on articles. The default has none.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Query {
    /// An article must meet at least one condition of each list.
    pub(super) wanted: Vec<Vec<Condition>>,
    /// An article must meet none of these conditions.
    pub(super) unwanted: Vec<Condition>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Condition {
    /// These words in a row.
    Words(Zone, Vec<String>),
    Groups(Wildmat),
    Group(GroupName),
    /// A range of days, by their codes.
    Days(RangeInclusive<u32>),
    Author(AuthorId),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Zone {
    /// The subject or the body.
    Text,
    Subject,
    From,
}

/// Why a text is no query.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum BadQuery {
    #[error("there is nothing to look for: give a word, such as lambda, or a condition, such as group:comp.*")]
    Empty,
    #[error("the query only leaves things out: add a word or a condition without -")]
    OnlyUnwanted,
    #[error("a query may have up to {MAX_WORDS} words, in {MAX_BYTES} bytes")]
    TooLong,
    #[error("a quotation mark is not closed: write a phrase \"like this\"")]
    OpenQuote,
    #[error("| needs a choice on each side, as in cat|dog")]
    LoneBar,
    #[error("a choice after | cannot have -: to leave out both, write -cat|dog")]
    UnwantedChoice,
    #[error("{0}: needs a value right after the colon, as in from:ansa, group:comp.* or since:1993-04")]
    NoValue(String),
    #[error(
        "there is no field \"{0}:\": use from:, subject:, group:, since:, until: or date:, or put the text in quotes"
    )]
    UnknownField(String),
    #[error("the dates in {0} are the wrong way round")]
    Backwards(String),
    #[error(transparent)]
    Value(#[from] InvalidValue),
}

impl Query {
    /// Makes the query that the terms of a search stand for.
    pub fn of_terms(terms: &SearchTerms) -> Result<Self, BadQuery> {
        let mut query = if terms.query.is_empty() { Self::default() } else { terms.query.parse()? };
        if let Some(group) = &terms.group {
            query = query.in_group(group.clone());
        }
        if let Some(author) = terms.author {
            query = query.by(author);
        }
        Ok(query.during(terms.period))
    }

    /// Limits the query to articles that are filed in that group.
    pub fn in_group(self, group: GroupName) -> Self {
        self.and(Condition::Group(group))
    }

    /// Limits the query to articles that were written in that period.
    pub fn during(self, period: Period) -> Self {
        if period == Period::ALL { self } else { self.and(Condition::Days(period.codes())) }
    }

    /// Limits the query to articles by that author.
    pub fn by(self, author: AuthorId) -> Self {
        self.and(Condition::Author(author))
    }

    fn and(mut self, condition: Condition) -> Self {
        self.wanted.push(vec![condition]);
        self
    }

    /// The words and phrases that are looked for in the subject or the body.
    pub(super) fn phrases(&self) -> impl Iterator<Item = &[String]> {
        self.wanted.iter().flatten().filter_map(|condition| match condition {
            Condition::Words(Zone::Text, words) => Some(&words[..]),
            _ => None,
        })
    }
}

impl FromStr for Query {
    type Err = BadQuery;

    fn from_str(text: &str) -> Result<Self, BadQuery> {
        if text.len() > MAX_BYTES || words_of(text).len() > MAX_WORDS {
            return Err(BadQuery::TooLong);
        }
        let mut query = Self::default();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let unwanted =
                rest.strip_prefix('-').filter(|after| after.starts_with(|c: char| !c.is_whitespace() && c != '-'));
            rest = unwanted.unwrap_or(rest);
            let choices = take_choices(&mut rest)?;
            if unwanted.is_some() {
                query.unwanted.extend(choices);
            } else if !choices.is_empty() {
                query.wanted.push(choices);
            }
        }
        match (query.wanted.is_empty(), query.unwanted.is_empty()) {
            (true, true) => Err(BadQuery::Empty),
            (true, false) => Err(BadQuery::OnlyUnwanted),
            (false, _) => Ok(query),
        }
    }
}

/// Takes one condition from the front of `rest`, or several that are joined by `|` or `OR`.
/// In `from:a|b`, the field holds for both.
fn take_choices(rest: &mut &str) -> Result<Vec<Condition>, BadQuery> {
    let mut choices = Vec::new();
    let mut field = None;
    loop {
        if rest.is_empty() || rest.starts_with('|') {
            return Err(BadQuery::LoneBar);
        }
        field = take_field(rest)?.or(field);
        choices.extend(condition(field, take_value(rest)?)?);
        if !rest.starts_with('|') {
            field = None;
        }
        *rest = rest.trim_start();
        let Some(after) = rest.strip_prefix('|').or_else(|| rest.strip_prefix("OR ")) else { return Ok(choices) };
        *rest = after.trim_start();
        if rest.starts_with('-') {
            return Err(BadQuery::UnwantedChoice);
        }
    }
}

/// Takes a field's name and its colon from the front of `rest`, if there is one.
fn take_field(rest: &mut &str) -> Result<Option<&'static str>, BadQuery> {
    let is_name = |(name, _): &(&str, &str)| name.len() > 1 && name.bytes().all(|byte| byte.is_ascii_alphabetic());
    let Some((name, value)) = rest.split_once(':').filter(is_name) else { return Ok(None) };
    let has_value = value.starts_with(|c: char| !c.is_whitespace() && c != '|');
    match FIELDS.into_iter().find(|field| field.eq_ignore_ascii_case(name)) {
        Some(field) if has_value => {
            *rest = value;
            Ok(Some(field))
        }
        Some(field) => Err(BadQuery::NoValue(field.into())),
        // `Re:`, `http://host` and `std::vector` are text.
        None if !has_value || value.starts_with(['/', ':']) => Ok(None),
        None => Err(BadQuery::UnknownField(name.into())),
    }
}

/// Takes a word or a quoted phrase from the front of `rest`.
fn take_value<'a>(rest: &mut &'a str) -> Result<&'a str, BadQuery> {
    let (value, after) = match rest.strip_prefix(QUOTES) {
        Some(inside) => inside.split_once(QUOTES).ok_or(BadQuery::OpenQuote)?,
        None => {
            let end = rest.find(|c: char| c.is_whitespace() || c == '|' || QUOTES.contains(&c));
            rest.split_at(end.unwrap_or(rest.len()))
        }
    };
    *rest = after;
    Ok(value)
}

/// Makes a condition of a field and its value. Gives `None` for text that is mere punctuation.
fn condition(field: Option<&str>, value: &str) -> Result<Option<Condition>, BadQuery> {
    let condition = match field {
        None => return Ok(words_in(Zone::Text, value)),
        Some("group") => Condition::Groups(value.parse()?),
        Some("since") => days(value, "", value)?,
        Some("until") => days("", value, value)?,
        Some("date") => {
            let (since, until) = value.split_once("..").unwrap_or((value, value));
            days(since, until, value)?
        }
        Some(name) => {
            let zone = if name == "from" { Zone::From } else { Zone::Subject };
            words_in(zone, value).ok_or_else(|| BadQuery::NoValue(name.into()))?
        }
    };
    Ok(Some(condition))
}

fn words_in(zone: Zone, text: &str) -> Option<Condition> {
    let words = words_of(text);
    if words.is_empty() { None } else { Some(Condition::Words(zone, words)) }
}

/// The days from the start of one period to the end of another. An empty period leaves that end open, but undated
/// articles stay out. `written` is the whole value, for the error message.
fn days(since: &str, until: &str, written: &str) -> Result<Condition, BadQuery> {
    let first = if since.is_empty() { 0 } else { *since.parse::<Period>()?.codes().start() };
    let last = if until.is_empty() {
        let undated_year = Period::holding(Day::UNDATED)[1];
        undated_year.code() - 1
    } else {
        *until.parse::<Period>()?.codes().end()
    };
    if first > last { Err(BadQuery::Backwards(written.into())) } else { Ok(Condition::Days(first..=last)) }
}
