//! `SORT` (RFC 5256).

use std::cmp::Ordering;

use compeer_protocol::{Time, article::Author};
use imap_codec::imap_types::{
    core::Charset,
    extensions::sort::{SortCriterion, SortKey},
    search::SearchKey,
};
use mail_parser::parsers::fields::thread::thread_name;

use super::search::{map_matches, write_numbers};
use crate::imap::{
    message::Message,
    reply::{Refusal, Result},
    session::Session,
};

const MAX_SORT_KEYS: usize = 16;

/// The value by which one sort criterion orders a message.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortValue {
    Time(Time),
    Size(usize),
    Text(String),
}

pub(super) fn sort(
    session: &Session,
    criteria: &[SortCriterion],
    charset: &Charset<'_>,
    search_keys: &[SearchKey<'_>],
    is_by_uid: bool,
    out: &mut Vec<u8>,
) -> Result {
    let mut messages = map_matches(session, Some(charset), search_keys, |message| {
        Ok((sort_values(message, criteria)?, message.number(is_by_uid)))
    })?;
    // The sort is stable, so messages that tie keep the order of the mailbox.
    messages.sort_by(|(a, _), (b, _)| compare(a, b, criteria));
    write_numbers("SORT", messages.into_iter().map(|(_, number)| number), out);
    Ok(())
}

/// A subject in upper case, without prefixes such as `Re:`, and with single spaces between its words.
pub(super) fn base_subject(subject: &str) -> String {
    let words: Vec<_> = thread_name(subject).split_whitespace().collect();
    words.join(" ").to_uppercase()
}

fn sort_values(message: &Message<'_>, criteria: &[SortCriterion]) -> Result<Vec<SortValue>> {
    if criteria.len() > MAX_SORT_KEYS {
        return Err(Refusal("NO [LIMIT] That is too many keys"));
    }
    criteria.iter().map(|criterion| sort_value(message, &criterion.key)).collect()
}

fn sort_value(message: &Message<'_>, key: &SortKey) -> Result<SortValue> {
    match key {
        SortKey::Arrival | SortKey::Date => Ok(SortValue::Time(message.time())),
        SortKey::Size => Ok(SortValue::Size(message.size)),
        SortKey::Subject => Ok(SortValue::Text(base_subject(&message.first_header_value("Subject")?))),
        SortKey::From => local_part(message, "From"),
        SortKey::To => local_part(message, "To"),
        SortKey::Cc => local_part(message, "Cc"),
        _ => Err(Refusal("BAD That key is not offered")),
    }
}

/// The part before the `@` of the address in a header, in upper case.
fn local_part(message: &Message<'_>, header: &str) -> Result<SortValue> {
    let Author { address, .. } = Author::split(&message.first_header_value(header)?);
    Ok(SortValue::Text(address.split('@').next().unwrap_or_default().to_ascii_uppercase()))
}

/// Orders two messages by the first criterion in which they differ.
fn compare(a: &[SortValue], b: &[SortValue], criteria: &[SortCriterion]) -> Ordering {
    for ((a, b), criterion) in a.iter().zip(b).zip(criteria) {
        let order = if criterion.reverse { b.cmp(a) } else { a.cmp(b) };
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}
