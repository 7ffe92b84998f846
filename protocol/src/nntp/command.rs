//! Parses NNTP command lines.

use std::ops::RangeInclusive;

use jiff::civil;

use crate::{
    day::Time,
    edition::Edition,
    group::{ArticleNumber, PathName},
    message_id::MessageId,
    scope::Scope,
    wildmat::Wildmat,
};

/// The greatest length of a command line, including its line end.
pub const MAX_COMMAND_BYTES: usize = 512;

/// A range of article numbers that includes both its ends. It may be empty.
pub type NumberRange = RangeInclusive<ArticleNumber>;

/// How a command names one article.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Pick {
    /// The command has no argument, and so means the current article.
    Current,
    /// The article that has this number in the selected group.
    Number(ArticleNumber),
    /// The article that has this Message-ID, in any group.
    Id(MessageId),
}

/// How a command names one article or several.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Span {
    /// The command has no argument, and so means the current article.
    Current,
    /// The articles that have these numbers in the selected group.
    Range(NumberRange),
    /// The article that has this Message-ID, in any group.
    Id(MessageId),
}

/// How much of an article a command asks for. Each variant's value is the code of a successful response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// `ARTICLE` asks for the headers and the body.
    Whole = 220,
    /// `HEAD` asks for the headers.
    Head = 221,
    /// `BODY` asks for the body.
    Body = 222,
    /// `STAT` asks only whether the article exists.
    Nothing = 223,
}

/// The variants of `LIST` (RFC 3977 section 7.6 and RFC 6048), named as their keywords.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the standards define them")]
pub enum List {
    Active(Wildmat),
    ActiveTimes(Wildmat),
    Counts(Wildmat),
    Newsgroups(Wildmat),
    Headers,
    OverviewFmt,
    Motd,
    Subscriptions(Wildmat),
    /// One of `DISTRIB.PATS`, `DISTRIBUTIONS` and `MODERATORS`. A node keeps none of these lists.
    Unkept,
}

/// An NNTP command. The variants are named after the keywords. `legacy` is true for `XHDR` and `XOVER`, the older forms
/// of RFC 2980.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the standards define them")]
pub enum Command<'a> {
    Article(Part, Pick),
    AuthUser(&'a str),
    AuthPass(&'a [u8]),
    AuthSasl { mechanism: &'a str, response: Option<&'a str> },
    Capabilities,
    Check(MessageId),
    Compress(&'a str),
    Date,
    Group(&'a str),
    Hdr { header: &'a str, span: Span, legacy: bool },
    Help,
    Ihave(MessageId),
    Last,
    List(List),
    ListGroup(Option<&'a str>, NumberRange),
    ModeReader,
    ModeStream,
    NewGroups(Time),
    NewNews(Wildmat, Time),
    Next,
    Over { span: Span, legacy: bool },
    Pat { header: &'a str, span: Span, pattern: String },
    Post,
    Quit,
    RetransferTo(PathName, Scope),
    StartTls,
    TakeThis(MessageId),
}

/// The reason why a line could not be parsed as a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommandError {
    /// The keyword is not known.
    Unknown,
    /// The arguments are wrong.
    Syntax,
    /// The command is a `TAKETHIS` with wrong arguments. The sender does not wait for a reply, so an article follows
    /// and must be read.
    TakeThisSyntax,
}

const ALL_NUMBERS: NumberRange = ArticleNumber(1)..=ArticleNumber::MAX;

impl<'a> Command<'a> {
    /// Parses one command line. `now` decides the century of a two-digit year.
    pub fn parse(line: &'a [u8], now: Time) -> Result<Self, CommandError> {
        if let Some(password) = parse_password(line) {
            return Ok(Self::AuthPass(password));
        }
        let line = line.trim_ascii();
        let keyword_end = line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len());
        let (keyword, arguments) = line.split_at(keyword_end);
        let keyword = keyword.to_ascii_uppercase();
        let parsed = match str::from_utf8(arguments) {
            Ok(text) if line.len() + 2 <= MAX_COMMAND_BYTES => {
                Self::with_arguments(&keyword, &text.split_ascii_whitespace().collect::<Vec<_>>(), now)
            }
            _ => Err(CommandError::Syntax),
        };
        parsed.map_err(|error| if keyword == b"TAKETHIS" { CommandError::TakeThisSyntax } else { error })
    }

    fn with_arguments(keyword: &[u8], arguments: &[&'a str], now: Time) -> Result<Self, CommandError> {
        let without_arguments = |command| if arguments.is_empty() { Some(command) } else { None };
        let one_id = || single_argument(arguments)?.parse().ok();
        let legacy = keyword.starts_with(b"X");
        let command = match keyword {
            b"ARTICLE" => parse_pick(arguments).map(|pick| Self::Article(Part::Whole, pick)),
            b"HEAD" => parse_pick(arguments).map(|pick| Self::Article(Part::Head, pick)),
            b"BODY" => parse_pick(arguments).map(|pick| Self::Article(Part::Body, pick)),
            b"STAT" => parse_pick(arguments).map(|pick| Self::Article(Part::Nothing, pick)),
            b"AUTHINFO" => parse_authinfo(arguments),
            b"COMPRESS" => single_argument(arguments).map(Self::Compress),
            b"STARTTLS" => without_arguments(Self::StartTls),
            b"XPAT" => match arguments {
                [header, articles, words @ ..] if !words.is_empty() => {
                    parse_span(&[articles]).map(|span| Self::Pat { header, span, pattern: words.join(" ") })
                }
                _ => None,
            },
            b"X-RETRANSFER-TO" => parse_retransfer(arguments),
            b"CAPABILITIES" => match arguments {
                [] | [_] => Some(Self::Capabilities),
                _ => None,
            },
            b"CHECK" => one_id().map(Self::Check),
            b"DATE" => without_arguments(Self::Date),
            b"GROUP" => single_argument(arguments).map(Self::Group),
            b"HDR" | b"XHDR" => arguments
                .split_first()
                .and_then(|(header, rest)| Some(Self::Hdr { header, span: parse_span(rest)?, legacy })),
            b"HELP" => without_arguments(Self::Help),
            b"IHAVE" => one_id().map(Self::Ihave),
            b"LAST" => without_arguments(Self::Last),
            b"LIST" => parse_list(arguments).map(Self::List),
            b"LISTGROUP" => match arguments {
                [] | [_] => Some(Self::ListGroup(single_argument(arguments), ALL_NUMBERS)),
                [group, numbers] => parse_range(numbers).map(|numbers| Self::ListGroup(Some(group), numbers)),
                _ => None,
            },
            b"MODE" => match single_argument(arguments).map(str::to_ascii_uppercase).as_deref() {
                Some("READER") => Some(Self::ModeReader),
                Some("STREAM") => Some(Self::ModeStream),
                _ => None,
            },
            b"NEWGROUPS" => parse_moment(arguments, now).map(Self::NewGroups),
            b"NEWNEWS" => arguments
                .split_first()
                .and_then(|(groups, rest)| Some(Self::NewNews(groups.parse().ok()?, parse_moment(rest, now)?))),
            b"NEXT" => without_arguments(Self::Next),
            b"OVER" | b"XOVER" => parse_span(arguments).map(|span| Self::Over { span, legacy }),
            b"POST" => without_arguments(Self::Post),
            b"QUIT" => without_arguments(Self::Quit),
            b"TAKETHIS" => one_id().map(Self::TakeThis),
            _ => return Err(CommandError::Unknown),
        };
        command.ok_or(CommandError::Syntax)
    }
}

/// Returns the password, if the line is an `AUTHINFO PASS` command. The password is all the rest of the line, with any
/// spaces (RFC 4643 section 2.3.2).
fn parse_password(line: &[u8]) -> Option<&[u8]> {
    if line.len() > MAX_COMMAND_BYTES {
        return None;
    }
    let arguments = after_keyword(line, b"AUTHINFO")?.trim_ascii_start();
    let password = after_keyword(arguments, b"PASS")?;
    let password = password.strip_suffix(b"\n").unwrap_or(password);
    Some(password.strip_suffix(b"\r").unwrap_or(password))
}

/// If the text starts with the keyword, in any case, and then a space or tab, returns what follows those.
fn after_keyword<'a>(text: &'a [u8], keyword: &[u8]) -> Option<&'a [u8]> {
    match text.split_at_checked(keyword.len())? {
        (start, [b' ' | b'\t', rest @ ..]) if start.eq_ignore_ascii_case(keyword) => Some(rest),
        _ => None,
    }
}

/// Parses the arguments of `AUTHINFO USER` and `AUTHINFO SASL`.
fn parse_authinfo<'a>(arguments: &[&'a str]) -> Option<Command<'a>> {
    let (subcommand, rest) = arguments.split_first()?;
    match (subcommand.to_ascii_uppercase().as_str(), rest) {
        ("USER", [name]) => Some(Command::AuthUser(name)),
        ("SASL", [mechanism]) => Some(Command::AuthSasl { mechanism, response: None }),
        ("SASL", [mechanism, response]) => Some(Command::AuthSasl { mechanism, response: Some(response) }),
        _ => None,
    }
}

/// Parses the arguments of `X-RETRANSFER-TO`: `host [groups [first day [last day]]]`.
fn parse_retransfer<'a>(arguments: &[&str]) -> Option<Command<'a>> {
    let host = arguments.first()?.parse().ok()?;
    let groups: Wildmat = arguments.get(1).unwrap_or(&"*").parse().ok()?;
    let mut scope = Scope::of(Edition::Raw).in_groups(&groups);
    if let Some(day) = arguments.get(2) {
        scope.since = Some(day.parse().ok()?);
    }
    if let Some(day) = arguments.get(3) {
        scope.until = Some(day.parse().ok()?);
    }
    if arguments.len() > 4 || scope.day_codes().is_empty() {
        return None;
    }
    Some(Command::RetransferTo(host, scope))
}

/// Returns the argument, if there is exactly one.
fn single_argument<'a>(arguments: &[&'a str]) -> Option<&'a str> {
    if let [single] = arguments { Some(single) } else { None }
}

/// Parses a number of up to 16 digits, which is the most that NNTP's grammar allows.
fn parse_digits(text: &str) -> Option<u64> {
    if text.len() > 16 || text.starts_with('+') {
        return None;
    }
    text.parse().ok()
}

/// Parses an article number. One that is too large for 32 bits becomes `u32::MAX`, which no article has either.
fn parse_number(text: &str) -> Option<ArticleNumber> {
    parse_digits(text).map(|number| ArticleNumber(number.try_into().unwrap_or(u32::MAX)))
}

/// Parses a range of article numbers: `5`, `5-` or `5-9`.
fn parse_range(text: &str) -> Option<NumberRange> {
    match text.split_once('-').unwrap_or((text, text)) {
        (first, "") => Some(parse_number(first)?..=ArticleNumber::MAX),
        (first, last) => Some(parse_number(first)?..=parse_number(last)?),
    }
}

fn parse_pick(arguments: &[&str]) -> Option<Pick> {
    match arguments {
        [] => Some(Pick::Current),
        [text] => parse_number(text).map(Pick::Number).or_else(|| text.parse().ok().map(Pick::Id)),
        _ => None,
    }
}

fn parse_span(arguments: &[&str]) -> Option<Span> {
    match arguments {
        [] => Some(Span::Current),
        [text] => parse_range(text).map(Span::Range).or_else(|| text.parse().ok().map(Span::Id)),
        _ => None,
    }
}

fn parse_list(arguments: &[&str]) -> Option<List> {
    let (keyword, rest) = arguments.split_first().unwrap_or((&"ACTIVE", &[]));
    let groups = || if rest.is_empty() { Some(Wildmat::default()) } else { single_argument(rest)?.parse().ok() };
    match (keyword.to_ascii_uppercase().as_str(), rest) {
        ("ACTIVE", _) => groups().map(List::Active),
        ("ACTIVE.TIMES", _) => groups().map(List::ActiveTimes),
        ("COUNTS", _) => groups().map(List::Counts),
        ("NEWSGROUPS", _) => groups().map(List::Newsgroups),
        ("HEADERS", []) => Some(List::Headers),
        ("HEADERS", [form]) if form.eq_ignore_ascii_case("MSGID") || form.eq_ignore_ascii_case("RANGE") => {
            Some(List::Headers)
        }
        ("OVERVIEW.FMT", []) => Some(List::OverviewFmt),
        ("SUBSCRIPTIONS", _) => groups().map(List::Subscriptions),
        ("DISTRIB.PATS" | "DISTRIBUTIONS" | "MODERATORS", []) => Some(List::Unkept),
        ("MOTD", []) => Some(List::Motd),
        _ => None,
    }
}

/// Parses the arguments `[yy]yymmdd hhmmss [GMT]`. A node's local time is UTC, so the `GMT` changes nothing.
fn parse_moment(arguments: &[&str], now: Time) -> Option<Time> {
    let (date, clock) = match arguments {
        [date, clock] => (date, clock),
        [date, clock, zone] if zone.eq_ignore_ascii_case("GMT") => (date, clock),
        _ => return None,
    };
    if clock.len() != 6 {
        return None;
    }
    let ymd = parse_digits(date)?;
    let hms = parse_digits(clock)?;
    let this_year = u64::from(now.day().code() >> 9);
    let year = match date.len() {
        8 => ymd / 10_000,
        // A two-digit year is the latest year with those digits that is not in the future.
        6 => this_year - (this_year - ymd / 10_000) % 100,
        _ => return None,
    };
    let last_two_digits = |number: u64| (number % 100) as i8;
    let [month, day] = [ymd / 100, ymd].map(last_two_digits);
    let [hour, minute, second] = [hms / 10_000, hms / 100, hms].map(last_two_digits);
    Time::from_utc(civil::DateTime::new(year as i16, month, day, hour, minute, second.min(59), 0).ok()?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const IN_2026: Time = Time(1_790_000_000);

    #[test]
    fn lines_are_read_or_refused() {
        let numbers = |first, last| Span::Range(ArticleNumber(first)..=ArticleNumber(last));
        let overlong = format!("GROUP {}", "a".repeat(505));
        for (line, expected) in [
            ("xhdr Message-ID 1-5\r\n", Ok(Command::Hdr { header: "Message-ID", span: numbers(1, 5), legacy: true })),
            ("OVER\t3-", Ok(Command::Over { span: numbers(3, i32::MAX as u32), legacy: false })),
            ("stat <a@b>", Ok(Command::Article(Part::Nothing, Pick::Id("<a@b>".parse().unwrap())))),
            ("NEWGROUPS 700102 000000 GMT", Ok(Command::NewGroups(Time(86_400)))),
            ("NEWGROUPS 010909 014640", Ok(Command::NewGroups(Time(1_000_000_000)))),
            ("NEWGROUPS 20011301 000000", Err(CommandError::Syntax)),
            ("ARTICLE a@b", Err(CommandError::Syntax)),
            ("OVER -5", Err(CommandError::Syntax)),
            ("LIST NONSENSE", Err(CommandError::Syntax)),
            (&overlong, Err(CommandError::Syntax)),
            ("TAKETHIS a@b", Err(CommandError::TakeThisSyntax)),
            ("authinfo pass  two words \r\n", Ok(Command::AuthPass(b" two words "))),
            (
                "XPAT Subject 1-5 *a  b*",
                Ok(Command::Pat { header: "Subject", span: numbers(1, 5), pattern: "*a b*".into() }),
            ),
            ("X-RETRANSFER-TO 192.0.2.1:119", Err(CommandError::Syntax)),
            ("X-RETRANSFER-TO a.example * 2001-01-02 2001-01-01", Err(CommandError::Syntax)),
            ("MAIL", Err(CommandError::Unknown)),
            ("", Err(CommandError::Unknown)),
        ] {
            assert_eq!(Command::parse(line.as_bytes(), IN_2026), expected, "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn case_and_spacing_do_not_matter(
            keyword in "ARTICLE|OVER|HDR|LIST|LISTGROUP|NEWNEWS|NEWGROUPS|TAKETHIS",
            arguments in prop::collection::vec("[0-9]{1,20}|[0-9]{6}|[0-9]*-[0-9]*|<a>|é|[a*!,]{1,4}|GMT", 0..4),
        ) {
            let plain = format!("{keyword} {}", arguments.join(" "));
            let loose = format!("{}\t {} \r\n", keyword.to_lowercase(), arguments.join("  "));
            prop_assert_eq!(Command::parse(plain.as_bytes(), IN_2026), Command::parse(loose.as_bytes(), IN_2026));
        }
    }
}
