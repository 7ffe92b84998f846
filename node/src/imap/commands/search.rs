//! `SEARCH`, whose criteria `SORT` and `THREAD` use too.
//!
//! IMAP looks for substrings, and not for words. So the search index only rules messages out, and the rest are read.

use compeer_protocol::Day;
use compeer_store::{View, search::Lacking};
use imap_codec::imap_types::{
    core::{AString, Charset},
    datetime::NaiveDate,
    search::SearchKey,
};

use crate::imap::{
    flags::MailboxFlags,
    mailbox::Mailbox,
    message::Message,
    reply::{Output, Refusal, Result},
    session::Session,
};
use crate::service::reading::flags::Flag;

const MAX_KEYS: usize = 256;
/// The index is asked about this many texts of one search. Each answer takes memory for the whole mailbox.
const MAX_INDEX_LOOKUPS: usize = 4;
const CHARSETS: [&str; 2] = ["UTF-8", "US-ASCII"];

pub(super) fn search(
    session: &Session,
    charset: Option<&Charset<'_>>,
    keys: &[SearchKey<'_>],
    is_by_uid: bool,
    out: &mut Vec<u8>,
) -> Result {
    let numbers = map_matches(session, charset, keys, |message| Ok(message.number(is_by_uid)))?;
    write_numbers("SEARCH", numbers, out);
    Ok(())
}

pub(super) fn write_numbers(verb: &str, numbers: impl IntoIterator<Item = u32>, out: &mut Vec<u8>) {
    out.put(format_args!("* {verb}"));
    for number in numbers {
        out.put(format_args!(" {number}"));
    }
    out.line("");
}

/// Calls `extract` on each message of the selected mailbox that meets all of `keys`, and collects the results.
pub(super) fn map_matches<T>(
    session: &Session,
    charset: Option<&Charset<'_>>,
    keys: &[SearchKey<'_>],
    extract: impl Fn(&Message<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    let mailbox = session.require_mailbox()?;
    if let Some(charset) = charset
        && !CHARSETS.iter().any(|known| known.eq_ignore_ascii_case(charset.as_ref()))
    {
        return Err(Refusal("NO [BADCHARSET (UTF-8 US-ASCII)] Use one of these"));
    }
    let flags = MailboxFlags::new(&session.account, mailbox);
    let is_match = Compiler { view: &session.reader.view, mailbox, flags: &flags, key_count: 0, index_lookups: 0 }
        .compile_all(keys)?;
    let mut results = Vec::new();
    for position in 0..mailbox.uids.len() {
        if let Some(message) = session.reader.message(mailbox, position)?
            && is_match(&message)?
        {
            results.push(extract(&message)?);
        }
    }
    Ok(results)
}

type Predicate<'a> = Box<dyn Fn(&Message<'_>) -> Result<bool> + 'a>;

/// Turns search keys into predicates, so that each key is prepared only once for the whole mailbox.
struct Compiler<'a> {
    mailbox: &'a Mailbox,
    view: &'a View,
    flags: &'a MailboxFlags<'a>,
    index_lookups: usize,
    key_count: usize,
}

impl<'a> Compiler<'a> {
    fn compile_all(&mut self, keys: &[SearchKey<'_>]) -> Result<Predicate<'a>> {
        let mut predicates = Vec::new();
        for key in keys {
            predicates.push(self.compile(key)?);
        }
        Ok(Box::new(move |message| {
            for predicate in &predicates {
                if !predicate(message)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }))
    }

    fn compile(&mut self, key: &SearchKey<'_>) -> Result<Predicate<'a>> {
        use SearchKey::*;
        self.key_count += 1;
        if self.key_count > MAX_KEYS {
            return Err(Refusal("NO [LIMIT] That is too many criteria"));
        }
        Ok(match key {
            And(keys) => self.compile_all(keys.as_ref())?,
            Or(a, b) => {
                let a = self.compile(a)?;
                let b = self.compile(b)?;
                Box::new(move |message| Ok(a(message)? || b(message)?))
            }
            Not(key) => {
                let predicate = self.compile(key)?;
                Box::new(move |message| Ok(!predicate(message)?))
            }
            SequenceSet(set) | Uid(set) => {
                let positions = self.mailbox.positions(set, matches!(key, Uid(_)));
                Box::new(move |message| {
                    // The ranges are in order, so only the first one that ends after the message can contain it.
                    let range = positions.get(positions.partition_point(|range| range.end <= message.position));
                    Ok(range.is_some_and(|range| range.contains(&message.position)))
                })
            }
            All | Old | Undeleted | Undraft | Unkeyword(_) => Box::new(|_| Ok(true)),
            Deleted | Draft | Keyword(_) | New | Recent => Box::new(|_| Ok(false)),
            Seen => self.by_flag(Flag::Seen, true),
            Unseen => self.by_flag(Flag::Seen, false),
            Answered => self.by_flag(Flag::Answered, true),
            Unanswered => self.by_flag(Flag::Answered, false),
            Flagged => self.by_flag(Flag::Flagged, true),
            Unflagged => self.by_flag(Flag::Flagged, false),
            &Larger(size) => Box::new(move |message| Ok(message.size > size as usize)),
            &Smaller(size) => Box::new(move |message| Ok(message.size < size as usize)),
            Before(date) | SentBefore(date) => by_day(date, |day, date| day < date),
            On(date) | SentOn(date) => by_day(date, |day, date| day == date),
            Since(date) | SentSince(date) => by_day(date, |day, date| day >= date),
            From(text) => in_header("From".into(), text),
            Subject(text) => in_header("Subject".into(), text),
            To(text) => in_header("To".into(), text),
            Cc(text) => in_header("Cc".into(), text),
            Bcc(text) => in_header("Bcc".into(), text),
            Header(name, text) => in_header(lowercase(name), text),
            Body(text) => self.in_body(text),
            Text(text) => {
                let in_body = self.in_body(text);
                let text = lowercase(text);
                Box::new(move |message| Ok(is_in_any_header(message, &text)? || in_body(message)?))
            }
        })
    }

    fn by_flag(&self, flag: Flag, is_set: bool) -> Predicate<'a> {
        let flags = self.flags;
        Box::new(move |message| Ok(flags.has(flag, message.uid)? == is_set))
    }

    fn in_body(&mut self, text: &AString<'_>) -> Predicate<'a> {
        let text = lowercase(text);
        let lacking = self.ask_index(&text);
        Box::new(move |message| {
            Ok(!message.is_among(&lacking) && message.decoded()?.text().to_lowercase().contains(&text))
        })
    }

    /// Without the index, a search is slower but gives the same answer.
    fn ask_index(&mut self, text: &str) -> Lacking {
        self.index_lookups += 1;
        match &self.mailbox.group {
            Some(group) if self.index_lookups <= MAX_INDEX_LOOKUPS => {
                self.view.bodies_lacking(&group.name, text).unwrap_or_default()
            }
            _ => Lacking::default(),
        }
    }
}

fn is_in_any_header(message: &Message<'_>, text: &str) -> Result<bool> {
    let decoded = message.decoded()?;
    let mut lines = decoded.head().fields().iter().map(|field| decoded.value(field.lines().trim_ascii_end()));
    Ok(lines.any(|line| line.to_lowercase().contains(text)))
}

fn lowercase(text: &AString<'_>) -> String {
    String::from_utf8_lossy(text.as_ref()).to_lowercase()
}

fn in_header<'a>(name: String, text: &AString<'_>) -> Predicate<'a> {
    let text = lowercase(text);
    Box::new(move |message| Ok(message.header_values(&name)?.iter().any(|value| value.to_lowercase().contains(&text))))
}

/// Compares a message's day with `date`. Both are compared as `YYYY-MM-DD`, since `date` may be outside the range of [`Day`].
fn by_day<'a>(date: &NaiveDate, compare: fn(&str, &str) -> bool) -> Predicate<'a> {
    let date = date.as_ref().to_string();
    Box::new(move |message| Ok(compare(&Day::to_string(&message.time().day()), &date)))
}
