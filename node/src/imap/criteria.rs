//! Which messages meet the criteria of `SEARCH`, `SORT` or `THREAD`.
//!
//! IMAP looks for substrings, which the search index cannot find, so the mailbox is read through.

use compeer_protocol::{Day, article::Decoded};
use imap_codec::imap_types::{
    core::{AString, Charset},
    datetime::NaiveDate,
    search::SearchKey,
};

use super::{
    mailbox::Mailbox,
    marks::Seen,
    message::Message,
    reply::{Refusal, Result},
    session::{NOT_SELECTED, Session},
};

const MAX_KEYS: usize = 256;

type Test<'a> = Box<dyn Fn(&Message<'_>) -> Result<bool> + 'a>;

struct Compiler<'a> {
    mailbox: &'a Mailbox,
    seen: &'a Seen<'a>,
    keys: usize,
}

/// What `pick` takes from each message that meets all of `keys`.
pub(super) fn select<T>(
    session: &Session,
    charset: Option<&Charset<'_>>,
    keys: &[SearchKey<'_>],
    pick: impl Fn(&Message<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    let mailbox = session.selected.as_ref().ok_or(NOT_SELECTED)?;
    if charset.is_some_and(|name| !["UTF-8", "US-ASCII"].iter().any(|known| known.eq_ignore_ascii_case(name.as_ref())))
    {
        return Err(Refusal("NO [BADCHARSET (UTF-8 US-ASCII)] Use one of these"));
    }
    let (seen, mut picked) = (session.marks.seen(mailbox), Vec::new());
    let test = Compiler { mailbox, seen: &seen, keys: 0 }.all(keys)?;
    for place in 0..mailbox.uids.len() {
        if let Some(message) = session.reader.message(mailbox, place)?
            && test(&message)?
        {
            picked.push(pick(&message)?);
        }
    }
    Ok(picked)
}

impl<'a> Compiler<'a> {
    fn all(&mut self, keys: &[SearchKey<'_>]) -> Result<Test<'a>> {
        let tests = keys.iter().map(|key| self.one(key)).collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move |message| tests.iter().try_fold(true, |holds, test| Ok(holds && test(message)?))))
    }

    fn one(&mut self, key: &SearchKey<'_>) -> Result<Test<'a>> {
        use SearchKey::*;
        self.keys += 1;
        if self.keys > MAX_KEYS {
            return Err(Refusal("NO [LIMIT] That is too many criteria"));
        }
        let seen = self.seen;
        Ok(match key {
            And(keys) => self.all(keys.as_ref())?,
            Or(a, b) => {
                let (a, b) = (self.one(a)?, self.one(b)?);
                Box::new(move |message| Ok(a(message)? || b(message)?))
            }
            Not(key) => {
                let test = self.one(key)?;
                Box::new(move |message| Ok(!test(message)?))
            }
            SequenceSet(set) | Uid(set) => {
                let places = self.mailbox.places(set, matches!(key, Uid(_)));
                Box::new(move |message| {
                    let range = places.get(places.partition_point(|range| range.end <= message.place));
                    Ok(range.is_some_and(|range| range.contains(&message.place)))
                })
            }
            All | Old | Unanswered | Undeleted | Undraft | Unflagged | Unkeyword(_) => Box::new(|_| Ok(true)),
            Answered | Deleted | Draft | Flagged | Keyword(_) | New | Recent => Box::new(|_| Ok(false)),
            Seen => Box::new(move |message| seen.has(message.uid)),
            Unseen => Box::new(move |message| Ok(!seen.has(message.uid)?)),
            &Larger(size) => Box::new(move |message| Ok(message.size > size as usize)),
            &Smaller(size) => Box::new(move |message| Ok(message.size < size as usize)),
            Before(date) | SentBefore(date) => dated(date, |day, date| day < date),
            On(date) | SentOn(date) => dated(date, |day, date| day == date),
            Since(date) | SentSince(date) => dated(date, |day, date| day >= date),
            From(text) => in_header("From".into(), text),
            Subject(text) => in_header("Subject".into(), text),
            To(text) => in_header("To".into(), text),
            Cc(text) => in_header("Cc".into(), text),
            Bcc(text) => in_header("Bcc".into(), text),
            Header(name, text) => in_header(folded(name), text),
            Body(text) | Text(text) => {
                let (text, with_headers) = (folded(text), matches!(key, Text(_)));
                Box::new(move |message| {
                    let decoded = Decoded::of(message.bytes()?);
                    let headers = decoded
                        .head()
                        .fields()
                        .iter()
                        .filter(|_| with_headers)
                        .map(|field| decoded.value(field.lines().trim_ascii_end()));
                    Ok(headers.chain([decoded.text()]).any(|part| part.to_lowercase().contains(&text)))
                })
            }
        })
    }
}

fn folded(text: &AString<'_>) -> String {
    String::from_utf8_lossy(text.as_ref()).to_lowercase()
}

fn in_header<'a>(name: String, text: &AString<'_>) -> Test<'a> {
    let text = folded(text);
    Box::new(move |message| Ok(message.values(&name)?.iter().any(|value| value.to_lowercase().contains(&text))))
}

/// Compares dates as `YYYY-MM-DD`, which also serves for those that no [`Day`] can be.
fn dated<'a>(date: &NaiveDate, holds: fn(&str, &str) -> bool) -> Test<'a> {
    let date = date.as_ref().to_string();
    Box::new(move |message| Ok(holds(&Day::to_string(&message.time().day()), &date)))
}
