//! Counts how many articles share each body or link, and detects those that are repeated too often.
//!
//! `fingerprint.rs` says what is counted, and [`Fingerprint::limits`] how many copies are too many.
//! `Graph::quality` and `Graph::edition` in `graph.rs` decide the edition from the result.
//! `repetition_reason` in `explain.rs` explains it.

use std::collections::BTreeSet;

use compeer_protocol::ShortKey;
use compeer_store::{Derived, Result};
use serde::{Deserialize, Serialize};

use super::{
    author::Id,
    fingerprint::Fingerprint,
    post::{Month, Post},
};
use crate::base::settings::curation::Policy;

/// How heavily a body or link is repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Heat {
    /// The body or link is under every limit.
    Cold,
    /// The body or link is so common that only established authors may repeat it.
    Warm,
    /// The body or link is so common that nobody may repeat it, since a flood can bear any name.
    Hot,
}

/// The articles among which a fingerprint is counted: all of them, one month's, or one author's in one month.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Span {
    Ever,
    Month,
    AuthorMonth,
}

/// A fingerprint that has reached a limit, with the span and the count by which it did.
pub(super) type Cause = (Fingerprint, Span, u32);

/// One article's use of a fingerprint.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Use {
    key: ShortKey,
    author: Id,
    month: Month,
}

#[derive(Default, Serialize, Deserialize)]
struct Ever {
    count: u32,
    /// A fingerprint that has had only one use keeps it here, and needs no other rows. Nearly every body is like that.
    only: Option<Use>,
}

impl Fingerprint {
    fn id(self) -> Id {
        let (Self::Body(id) | Self::Link(id) | Self::Host(id)) = self;
        id
    }

    /// Returns the count from which this fingerprint is warm within a span, and the count from which it is hot.
    fn limits(self, span: Span, policy: &Policy) -> [u32; 2] {
        const NEVER: u32 = u32::MAX;
        let (bodies, links) = (policy.body_copies, policy.link_copies);
        match (self, span) {
            (Self::Body(_), Span::AuthorMonth) => [NEVER, bodies],
            (Self::Body(_), Span::Month) => [bodies, 5 * bodies],
            (Self::Body(_), Span::Ever) => [10 * bodies, 100 * bodies],
            (Self::Link(_), Span::AuthorMonth) => [NEVER, 2 * links],
            (Self::Link(_), Span::Month) => [links, 5 * links],
            (Self::Link(_), Span::Ever) => [10 * links, 200 * links],
            (Self::Host(_), Span::Month) => [15 * links, 100 * links],
            (Self::Host(_), _) => [NEVER; 2],
        }
    }

    fn counter(self, span: Span, used: Use) -> Vec<u8> {
        let (id, month) = (self.id().0, used.month.to_be_bytes());
        match span {
            Span::Ever => [b"e", &id[..]].concat(),
            Span::Month => [b"m", &id[..], &month].concat(),
            Span::AuthorMonth => [b"u", &id[..], &month, &used.author.0].concat(),
        }
    }

    /// Returns the prefix of the rows that list the uses behind a counter. Each such row ends in an article's key.
    fn uses(self, span: Span, used: Use) -> Vec<u8> {
        [b"l", &self.counter(span, used)[1..]].concat()
    }
}

impl Use {
    fn of(key: ShortKey, post: &Post) -> Self {
        Self { key, author: post.author(), month: post.month() }
    }
}

/// Adds to a counter, and gives its old value and its new.
pub(super) fn bump(table: &mut Derived, key: &[u8], change: i32) -> Result<[u32; 2]> {
    let old: u32 = table.get(key)?.unwrap_or(0);
    let new = old.saturating_add_signed(change);
    table.set(key, Some(&new).filter(|_| new > 0));
    Ok([old, new])
}

pub(super) fn key_ending(row: &[u8]) -> Option<ShortKey> {
    row.last_chunk().copied().map(ShortKey::from)
}

/// Adds an article's fingerprints to the counts if `change` is 1, or takes them out if it is -1.
/// Articles whose heat may have changed are added to `affected`.
pub(super) fn count(
    table: &mut Derived,
    policy: &Policy,
    key: ShortKey,
    post: &Post,
    change: i32,
    affected: &mut BTreeSet<ShortKey>,
) -> Result<()> {
    let used = Use::of(key, post);
    for &fingerprint in &post.fingerprints {
        let ever: Ever = table.get(&fingerprint.counter(Span::Ever, used))?.unwrap_or_default();
        let count = ever.count.saturating_add_signed(change);
        let only = (ever.count == 0).then_some(used);
        table.set(&fingerprint.counter(Span::Ever, used), Some(&Ever { count, only }).filter(|_| count > 0));
        if only.is_some() || ever.only.is_some() && count == 0 {
            continue;
        }
        let mut changes = vec![(Span::Ever, [ever.count, count])];
        for used in ever.only.into_iter().chain([used]) {
            table.set(
                &[&fingerprint.uses(Span::AuthorMonth, used)[..], used.key.as_bytes()].concat(),
                (change > 0).then_some(&()),
            );
            for span in [Span::Month, Span::AuthorMonth] {
                changes.push((span, bump(table, &fingerprint.counter(span, used), change)?));
            }
        }
        for (span, _) in
            changes.into_iter().filter(|&(span, [old, new])| fingerprint.limits(span, policy).contains(&old.max(new)))
        {
            for row in table.scan::<()>(&fingerprint.uses(span, used), b"") {
                affected.extend(key_ending(&row?.0));
            }
        }
    }
    Ok(())
}

/// Returns the heat of an article's most heavily repeated fingerprint, and the count that gave it that heat.
pub(super) fn heat(table: &Derived, policy: &Policy, key: ShortKey, post: &Post) -> Result<(Heat, Option<Cause>)> {
    let (used, mut hottest) = (Use::of(key, post), (Heat::Cold, None));
    for &fingerprint in &post.fingerprints {
        let ever = table.get::<Ever>(&fingerprint.counter(Span::Ever, used))?.unwrap_or_default().count;
        for span in [Span::Month, Span::AuthorMonth, Span::Ever] {
            let [warm, hot] = fingerprint.limits(span, policy);
            if ever >= warm.min(hot) {
                let count =
                    if span == Span::Ever { ever } else { table.get(&fingerprint.counter(span, used))?.unwrap_or(0) };
                let heat = if count >= hot {
                    Heat::Hot
                } else if count >= warm {
                    Heat::Warm
                } else {
                    Heat::Cold
                };
                hottest = if heat > hottest.0 { (heat, Some((fingerprint, span, count))) } else { hottest };
            }
        }
    }
    Ok(hottest)
}
