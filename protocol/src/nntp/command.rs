//! Command lines.

use std::ops::RangeInclusive;

use jiff::civil;

use crate::{ArticleNumber, Edition, MessageId, PathName, Scope, Time, Wildmat};

/// The longest command, its line end included.
pub const MAX_COMMAND_BYTES: usize = 512;

/// Article numbers from one to another. It may be empty.
pub type NumberRange = RangeInclusive<ArticleNumber>;

/// One article.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Pick {
    /// The current one.
    Current,
    /// In the selected group.
    Number(ArticleNumber),
    /// In any group.
    Id(MessageId),
}

/// One article or several.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Span {
    /// The current one.
    Current,
    /// In the selected group.
    Range(NumberRange),
    /// In any group.
    Id(MessageId),
}

/// How much of an article is asked for. The value is the code of a good response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// `ARTICLE`
    Whole = 220,
    /// `HEAD`
    Head = 221,
    /// `BODY`
    Body = 222,
    /// `STAT`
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
    /// `DISTRIB.PATS`, `DISTRIBUTIONS` and `MODERATORS`, of which a node has none.
    Unkept,
}

/// A command, named as its keyword. `legacy` marks the `X` forms of RFC 2980.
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

/// Why a line is no command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommandError {
    /// The keyword is not known.
    Unknown,
    /// The arguments are wrong.
    Syntax,
    /// A `TAKETHIS` with wrong arguments. Its article follows all the same.
    TakeThisSyntax,
}

const ALL_NUMBERS: NumberRange = ArticleNumber(1)..=ArticleNumber::MAX;

impl<'a> Command<'a> {
    /// Reads one line. `now` settles the century of a two-digit year.
    pub fn parse(line: &'a [u8], now: Time) -> Result<Self, CommandError> {
        if let Some(password) = password(line) {
            return Ok(Self::AuthPass(password));
        }
        let line = line.trim_ascii();
        let (keyword, arguments) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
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
        let bare = |command| arguments.is_empty().then_some(command);
        let one_id = || only(arguments)?.parse().ok();
        let legacy = keyword.starts_with(b"X");
        let command = match keyword {
            b"ARTICLE" => pick(arguments).map(|pick| Self::Article(Part::Whole, pick)),
            b"HEAD" => pick(arguments).map(|pick| Self::Article(Part::Head, pick)),
            b"BODY" => pick(arguments).map(|pick| Self::Article(Part::Body, pick)),
            b"STAT" => pick(arguments).map(|pick| Self::Article(Part::Nothing, pick)),
            b"AUTHINFO" => match (arguments.first().map(|word| word.to_ascii_uppercase()).as_deref(), arguments) {
                (Some("USER"), [_, name]) => Some(Self::AuthUser(name)),
                (Some("SASL"), [_, mechanism] | [_, mechanism, _]) => {
                    Some(Self::AuthSasl { mechanism, response: arguments.get(2).copied() })
                }
                _ => None,
            },
            b"COMPRESS" => only(arguments).map(Self::Compress),
            b"STARTTLS" => bare(Self::StartTls),
            b"XPAT" => match arguments {
                [header, articles, words @ ..] if !words.is_empty() => {
                    span(&[articles]).map(|span| Self::Pat { header, span, pattern: words.join(" ") })
                }
                _ => None,
            },
            b"X-RETRANSFER-TO" => retransfer(arguments),
            b"CAPABILITIES" => (arguments.len() <= 1).then_some(Self::Capabilities),
            b"CHECK" => one_id().map(Self::Check),
            b"DATE" => bare(Self::Date),
            b"GROUP" => only(arguments).map(Self::Group),
            b"HDR" | b"XHDR" => {
                arguments.split_first().and_then(|(header, rest)| Some(Self::Hdr { header, span: span(rest)?, legacy }))
            }
            b"HELP" => bare(Self::Help),
            b"IHAVE" => one_id().map(Self::Ihave),
            b"LAST" => bare(Self::Last),
            b"LIST" => list(arguments).map(Self::List),
            b"LISTGROUP" => match arguments {
                [] | [_] => Some(Self::ListGroup(only(arguments), ALL_NUMBERS)),
                [group, numbers] => range(numbers).map(|numbers| Self::ListGroup(Some(group), numbers)),
                _ => None,
            },
            b"MODE" => match only(arguments).map(str::to_ascii_uppercase).as_deref() {
                Some("READER") => Some(Self::ModeReader),
                Some("STREAM") => Some(Self::ModeStream),
                _ => None,
            },
            b"NEWGROUPS" => moment(arguments, now).map(Self::NewGroups),
            b"NEWNEWS" => arguments
                .split_first()
                .and_then(|(groups, rest)| Some(Self::NewNews(groups.parse().ok()?, moment(rest, now)?))),
            b"NEXT" => bare(Self::Next),
            b"OVER" | b"XOVER" => span(arguments).map(|span| Self::Over { span, legacy }),
            b"POST" => bare(Self::Post),
            b"QUIT" => bare(Self::Quit),
            b"TAKETHIS" => one_id().map(Self::TakeThis),
            _ => return Err(CommandError::Unknown),
        };
        command.ok_or(CommandError::Syntax)
    }
}

/// A password is all the rest of its line, spaces included (RFC 4643 section 2.3.2).
fn password(line: &[u8]) -> Option<&[u8]> {
    let after = |text: &'_ [u8], word: &[u8]| {
        text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
            && text.get(word.len()).is_some_and(|byte| b" \t".contains(byte))
    };
    let rest = after(line, b"AUTHINFO").then(|| line[8..].trim_ascii_start()).filter(|rest| after(rest, b"PASS"))?;
    let password = rest[5..].strip_suffix(b"\n").unwrap_or(&rest[5..]);
    Some(password.strip_suffix(b"\r").unwrap_or(password)).filter(|_| line.len() <= MAX_COMMAND_BYTES)
}

/// `host [group [dateBegin [dateEnd]]]`
fn retransfer<'a>(arguments: &[&str]) -> Option<Command<'a>> {
    let day = |index: usize| arguments.get(index).map(|text| text.parse()).transpose().ok();
    let groups: Wildmat = arguments.get(1).unwrap_or(&"*").parse().ok()?;
    let scope = Scope { since: day(2)?, until: day(3)?, ..Scope::of(Edition::Raw) }.in_groups(&groups);
    let is_sound = arguments.len() <= 4 && !scope.day_codes().is_empty();
    is_sound.then_some(Command::RetransferTo(arguments.first()?.parse().ok()?, scope))
}

fn only<'a>(arguments: &[&'a str]) -> Option<&'a str> {
    if let [single] = arguments { Some(single) } else { None }
}

fn digits(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| text.len() <= 16 && !text.starts_with('+'))
}

/// The grammar allows 16 digits. Any number beyond the highest is as absent as another.
fn number(text: &str) -> Option<ArticleNumber> {
    digits(text).map(|number| ArticleNumber(number.try_into().unwrap_or(u32::MAX)))
}

fn range(text: &str) -> Option<NumberRange> {
    match text.split_once('-').unwrap_or((text, text)) {
        (first, "") => Some(number(first)?..=ArticleNumber::MAX),
        (first, last) => Some(number(first)?..=number(last)?),
    }
}

fn pick(arguments: &[&str]) -> Option<Pick> {
    match arguments {
        [] => Some(Pick::Current),
        [text] => number(text).map(Pick::Number).or_else(|| text.parse().ok().map(Pick::Id)),
        _ => None,
    }
}

fn span(arguments: &[&str]) -> Option<Span> {
    match arguments {
        [] => Some(Span::Current),
        [text] => range(text).map(Span::Range).or_else(|| text.parse().ok().map(Span::Id)),
        _ => None,
    }
}

fn list(arguments: &[&str]) -> Option<List> {
    let (keyword, rest) = arguments.split_first().unwrap_or((&"ACTIVE", &[]));
    let groups = || if rest.is_empty() { Some(Wildmat::default()) } else { only(rest)?.parse().ok() };
    match (keyword.to_ascii_uppercase().as_str(), rest) {
        ("ACTIVE", _) => groups().map(List::Active),
        ("ACTIVE.TIMES", _) => groups().map(List::ActiveTimes),
        ("COUNTS", _) => groups().map(List::Counts),
        ("NEWSGROUPS", _) => groups().map(List::Newsgroups),
        ("HEADERS", []) => Some(List::Headers),
        ("HEADERS", [form]) => {
            ["MSGID", "RANGE"].contains(&form.to_ascii_uppercase().as_str()).then_some(List::Headers)
        }
        ("OVERVIEW.FMT", []) => Some(List::OverviewFmt),
        ("SUBSCRIPTIONS", _) => groups().map(List::Subscriptions),
        ("DISTRIB.PATS" | "DISTRIBUTIONS" | "MODERATORS", []) => Some(List::Unkept),
        ("MOTD", []) => Some(List::Motd),
        _ => None,
    }
}

/// `[yy]yymmdd hhmmss [GMT]`. A node's local time is UTC.
fn moment(arguments: &[&str], now: Time) -> Option<Time> {
    let (date, clock) = match arguments {
        [date, clock] => (date, clock),
        [date, clock, zone] if zone.eq_ignore_ascii_case("GMT") => (date, clock),
        _ => return None,
    };
    let (ymd, hms) = (digits(date)?, digits(clock).filter(|_| clock.len() == 6)?);
    let this_year = u64::from(now.day().code() >> 9);
    let year = match date.len() {
        8 => ymd / 10_000,
        6 => this_year - (this_year - ymd / 10_000) % 100,
        _ => return None,
    };
    let pair = |number: u64| (number % 100) as i8;
    let moment = civil::DateTime::new(
        year as i16,
        pair(ymd / 100),
        pair(ymd),
        pair(hms / 10_000),
        pair(hms / 100),
        pair(hms).min(59),
        0,
    );
    Time::from_utc(moment.ok()?)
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
