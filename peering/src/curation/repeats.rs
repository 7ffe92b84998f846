//! Counts the bodies and links that articles have in common.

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

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Heat {
    Cold,
    /// Only established authors may repeat it.
    Warm,
    /// Nobody may, since a flood can bear any name.
    Hot,
}

/// Over what a thing is counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Span {
    Ever,
    Month,
    AuthorMonth,
}

/// A thing, and its count over a span.
pub(super) type Cause = (Fingerprint, Span, u32);

/// One article's use of a thing.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Use {
    key: ShortKey,
    author: Id,
    month: Month,
}

#[derive(Default, Serialize, Deserialize)]
struct Ever {
    count: u32,
    /// Nearly every body occurs once, and then this is its only row.
    only: Option<Use>,
}

impl Fingerprint {
    fn id(self) -> Id {
        let (Self::Body(id) | Self::Link(id) | Self::Host(id)) = self;
        id
    }

    /// The counts from which it is warm, and hot.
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

    /// The start of the rows, each ending in an article's key, of the uses that a counter counts.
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

/// Counts an article's things in (1) or out (-1). Articles whose heat may have changed are added to `affected`.
pub(super) fn count(
    table: &mut Derived,
    policy: &Policy,
    key: ShortKey,
    post: &Post,
    change: i32,
    affected: &mut BTreeSet<ShortKey>,
) -> Result<()> {
    let used = Use::of(key, post);
    for &thing in &post.things {
        let ever: Ever = table.get(&thing.counter(Span::Ever, used))?.unwrap_or_default();
        let count = ever.count.saturating_add_signed(change);
        let only = (ever.count == 0).then_some(used);
        table.set(&thing.counter(Span::Ever, used), Some(&Ever { count, only }).filter(|_| count > 0));
        if only.is_some() || ever.only.is_some() && count == 0 {
            continue;
        }
        let mut changes = vec![(Span::Ever, [ever.count, count])];
        for used in ever.only.into_iter().chain([used]) {
            table.set(
                &[&thing.uses(Span::AuthorMonth, used)[..], used.key.as_bytes()].concat(),
                (change > 0).then_some(&()),
            );
            for span in [Span::Month, Span::AuthorMonth] {
                changes.push((span, bump(table, &thing.counter(span, used), change)?));
            }
        }
        for (span, _) in
            changes.into_iter().filter(|&(span, [old, new])| thing.limits(span, policy).contains(&old.max(new)))
        {
            for row in table.scan::<()>(&thing.uses(span, used), b"") {
                affected.extend(key_ending(&row?.0));
            }
        }
    }
    Ok(())
}

/// The hottest of an article's things, with what made it so.
pub(super) fn heat(table: &Derived, policy: &Policy, key: ShortKey, post: &Post) -> Result<(Heat, Option<Cause>)> {
    let (used, mut hottest) = (Use::of(key, post), (Heat::Cold, None));
    for &thing in &post.things {
        let ever = table.get::<Ever>(&thing.counter(Span::Ever, used))?.unwrap_or_default().count;
        for span in [Span::Month, Span::AuthorMonth, Span::Ever] {
            let [warm, hot] = thing.limits(span, policy);
            if ever >= warm.min(hot) {
                let count = if span == Span::Ever { ever } else { table.get(&thing.counter(span, used))?.unwrap_or(0) };
                let heat = if count >= hot {
                    Heat::Hot
                } else if count >= warm {
                    Heat::Warm
                } else {
                    Heat::Cold
                };
                hottest = if heat > hottest.0 { (heat, Some((thing, span, count))) } else { hottest };
            }
        }
    }
    Ok(hottest)
}
