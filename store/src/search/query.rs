//! What can be asked, and how it is written.

use std::{ops::RangeInclusive, str::FromStr};

use compeer_protocol::{AuthorId, Day, GroupName, InvalidValue, Wildmat, pyramid::Period};

use crate::index::search::words::words_of;

const MAX_BYTES: usize = 1000;
const MAX_WORDS: usize = 64;
/// Phones and word processors put curly ones.
const QUOTES: [char; 4] = ['"', '“', '”', '„'];
const FIELDS: [&str; 6] = ["from", "subject", "group", "since", "until", "date"];

/// Conditions on articles. The default has none.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Query {
    /// Of each list, one must hold.
    pub(super) wanted: Vec<Vec<Condition>>,
    pub(super) unwanted: Vec<Condition>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Condition {
    /// These words in a row.
    Words(Zone, Vec<String>),
    Groups(Wildmat),
    Group(GroupName),
    /// By their codes.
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
    /// Only what is filed in that group.
    pub fn in_group(self, group: GroupName) -> Self {
        self.and(Condition::Group(group))
    }

    /// Only what was written then.
    pub fn during(self, period: Period) -> Self {
        if period == Period::ALL { self } else { self.and(Condition::Days(period.codes())) }
    }

    /// Only what that author wrote.
    pub fn by(self, author: AuthorId) -> Self {
        self.and(Condition::Author(author))
    }

    fn and(mut self, condition: Condition) -> Self {
        self.wanted.push(vec![condition]);
        self
    }

    /// What is looked for in the text.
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
        let (mut query, mut rest) = (Self::default(), text.trim());
        while !rest.is_empty() {
            let unwanted =
                rest.strip_prefix('-').filter(|after| after.starts_with(|c: char| !c.is_whitespace() && c != '-'));
            rest = unwanted.unwrap_or(rest);
            let choices = take_choices(&mut rest)?;
            match unwanted {
                Some(_) => query.unwanted.extend(choices),
                None => query.wanted.extend((!choices.is_empty()).then_some(choices)),
            }
        }
        match (query.wanted.is_empty(), query.unwanted.is_empty()) {
            (true, true) => Err(BadQuery::Empty),
            (true, false) => Err(BadQuery::OnlyUnwanted),
            (false, _) => Ok(query),
        }
    }
}

/// In `from:a|b`, the field holds for both.
fn take_choices(rest: &mut &str) -> Result<Vec<Condition>, BadQuery> {
    let (mut choices, mut field) = (Vec::new(), None);
    loop {
        if rest.is_empty() || rest.starts_with('|') {
            return Err(BadQuery::LoneBar);
        }
        field = take_field(rest)?.or(field);
        choices.extend(condition(field, take_value(rest)?)?);
        field = field.filter(|_| rest.starts_with('|'));
        *rest = rest.trim_start();
        let Some(after) = rest.strip_prefix('|').or_else(|| rest.strip_prefix("OR ")) else { return Ok(choices) };
        *rest = after.trim_start();
        if rest.starts_with('-') {
            return Err(BadQuery::UnwantedChoice);
        }
    }
}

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

fn take_value<'a>(rest: &mut &'a str) -> Result<&'a str, BadQuery> {
    let value;
    (value, *rest) = match rest.strip_prefix(QUOTES) {
        Some(inside) => inside.split_once(QUOTES).ok_or(BadQuery::OpenQuote)?,
        None => rest
            .split_at(rest.find(|c: char| c.is_whitespace() || c == '|' || QUOTES.contains(&c)).unwrap_or(rest.len())),
    };
    Ok(value)
}

/// Gives none for mere punctuation.
fn condition(field: Option<&str>, value: &str) -> Result<Option<Condition>, BadQuery> {
    let words =
        |zone| Some(words_of(value)).filter(|words| !words.is_empty()).map(|words| Condition::Words(zone, words));
    let days = |(since, until): (&str, &str)| {
        let codes = |text: &str| (!text.is_empty()).then(|| text.parse().map(Period::codes)).transpose();
        let first = codes(since)?.map_or(0, |codes| *codes.start());
        let last = codes(until)?.map_or(Period::holding(Day::UNDATED)[1].code() - 1, |codes| *codes.end());
        if first > last { Err(BadQuery::Backwards(value.into())) } else { Ok(Some(Condition::Days(first..=last))) }
    };
    match field {
        None => Ok(words(Zone::Text)),
        Some("group") => Ok(Some(Condition::Groups(value.parse()?))),
        Some("since") => days((value, "")),
        Some("until") => days(("", value)),
        Some("date") => days(value.split_once("..").unwrap_or((value, value))),
        Some(name) => {
            let zone = if name == "from" { Zone::From } else { Zone::Subject };
            words(zone).map(Some).ok_or_else(|| BadQuery::NoValue(name.into()))
        }
    }
}
