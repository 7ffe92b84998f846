//! Counts how many articles share each body or link, and detects those that are repeated too often.
//!
//! `fingerprint.rs` says what is counted, and [`Fingerprint::limits`] how many copies are too many.
//! `assessment.rs` and `grounds.rs` decide the edition from the result.
//! `repetition_reason` in `explain.rs` explains it.

use std::collections::BTreeSet;

use compeer_store::Result;

use super::{
    fingerprint::{Fingerprint, TextHash, TextHashStart},
    rows::{ArticleId, AuthorNumber, Counted, KeptPost, Month, Step, Uses},
    tables::{REPEATERS, Tables, USES},
};
use crate::base::settings::curation::Policy;

/// How heavily a body or link is repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RepeatLevel {
    /// It is so common that only established authors may repeat it.
    Common,
    /// It is so common that nobody may repeat it, since a flood can bear any name.
    Flood,
}

/// The articles among which a fingerprint is counted: all of them, one month's, or one author's in one month.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Span {
    Ever,
    Month,
    AuthorMonth,
}

impl Span {
    pub(super) const ALL: [Self; 3] = [Self::Month, Self::AuthorMonth, Self::Ever];
    pub(super) const WITHIN_MONTH: [Self; 2] = [Self::Month, Self::AuthorMonth];
}

/// A fingerprint that has reached a limit.
#[derive(Debug, Clone, Copy)]
pub(super) struct Repetition {
    pub(super) level: RepeatLevel,
    pub(super) fingerprint: Fingerprint,
    pub(super) span: Span,
    pub(super) count: u32,
}

/// The counts from which a fingerprint has each [`RepeatLevel`].
struct Limits {
    common: u32,
    flood: u32,
}

/// One article's use of a fingerprint.
#[derive(Clone, Copy)]
struct Use {
    article: ArticleId,
    author: AuthorNumber,
    month: Month,
}

impl Fingerprint {
    fn hash(self) -> TextHash {
        let (Self::Body(hash) | Self::Link(hash) | Self::Host(hash)) = self;
        hash
    }

    /// No limit is below two, so a fingerprint that one article has alone reaches none.
    fn limits(self, span: Span, policy: &Policy) -> Limits {
        const NEVER: u32 = u32::MAX;
        let bodies = policy.body_copies;
        let links = policy.link_copies;
        match (self, span) {
            (Self::Body(_), Span::AuthorMonth) => Limits { common: NEVER, flood: bodies },
            (Self::Body(_), Span::Month) => Limits { common: bodies, flood: 5 * bodies },
            (Self::Body(_), Span::Ever) => Limits { common: 10 * bodies, flood: 100 * bodies },
            (Self::Link(_), Span::AuthorMonth) => Limits { common: NEVER, flood: 2 * links },
            (Self::Link(_), Span::Month) => Limits { common: links, flood: 5 * links },
            (Self::Link(_), Span::Ever) => Limits { common: 10 * links, flood: 200 * links },
            (Self::Host(_), Span::Month) => Limits { common: 15 * links, flood: 100 * links },
            (Self::Host(_), _) => Limits { common: NEVER, flood: NEVER },
        }
    }

    /// Whether this many uses are enough for any limit, if they were all in one span.
    fn may_reach_a_limit(self, uses: u32, policy: &Policy) -> bool {
        Span::ALL.into_iter().any(|span| self.limits(span, policy).level_at(uses).is_some())
    }
}

impl Limits {
    fn level_at(&self, count: u32) -> Option<RepeatLevel> {
        if count >= self.flood {
            Some(RepeatLevel::Flood)
        } else if count >= self.common {
            Some(RepeatLevel::Common)
        } else {
            None
        }
    }
}

impl Use {
    fn of(article: ArticleId, post: &KeptPost) -> Self {
        Self { article, author: post.author, month: post.month() }
    }
}

/// Records those of a new post's fingerprints that no other article has. Gives the repeated ones, and the starts of the others.
pub(super) fn record_unrepeated(
    tables: &mut Tables,
    article: ArticleId,
    fingerprints: Vec<Fingerprint>,
) -> Result<(Vec<Fingerprint>, Vec<TextHashStart>)> {
    let mut repeated = Vec::new();
    let mut unrepeated = Vec::new();
    for fingerprint in fingerprints {
        let hash = fingerprint.hash();
        if USES.get(&tables.disk, hash)? == Uses::Unused {
            USES.set(&mut tables.disk, hash, &Uses::Only(article));
            unrepeated.push(hash.start());
        } else {
            repeated.push(fingerprint);
        }
    }
    Ok((repeated, unrepeated))
}

/// A post keeps only the start of each such hash. Of the rows that start so, its own are those that name it.
pub(super) fn forget_unrepeated(tables: &mut Tables, article: ArticleId, post: &KeptPost) -> Result<()> {
    for &start in &post.unrepeated {
        for (hash, uses) in USES.starting_with(&tables.disk, start)? {
            if uses == Uses::Only(article) {
                USES.set(&mut tables.disk, hash, &Uses::Unused);
            }
        }
    }
    Ok(())
}

/// Adds an article's repeated fingerprints to the counts, or takes them out.
/// Articles whose level of repetition may have changed are added to `affected`.
pub(super) fn count(
    tables: &mut Tables,
    policy: &Policy,
    article: ArticleId,
    post: &KeptPost,
    step: Step,
    affected: &mut BTreeSet<ArticleId>,
) -> Result<()> {
    let used = Use::of(article, post);
    for &fingerprint in &post.fingerprints {
        let hash = fingerprint.hash();
        let old = USES.get(&tables.disk, hash)?;
        let mut count = old.count();
        let ever = step.apply_to(&mut count);
        let new = match old {
            _ if count == 0 => Uses::Unused,
            _ if old.are_counted() || fingerprint.may_reach_a_limit(count, policy) => Uses::Counted(count),
            _ => Uses::Listed(count),
        };
        USES.set(&mut tables.disk, hash, &new);
        extend_record(tables, fingerprint, old, new)?;
        list(tables, hash, used, step);
        if !old.are_counted() && !new.are_counted() {
            continue;
        }
        let [in_month, by_author] = count_in_month(tables, hash, used, step)?;
        for (span, counted) in [(Span::Ever, ever), (Span::Month, in_month), (Span::AuthorMonth, by_author)] {
            let limits = fingerprint.limits(span, policy);
            if counted.crosses(limits.common) || counted.crosses(limits.flood) {
                affected.extend(articles_in_span(tables, hash, span, used)?);
            }
        }
    }
    Ok(())
}

/// Gives a fingerprint's earlier uses the rows that the form `new` needs, and the form `old` did not.
/// On its second use, the fingerprint also moves to the repeated ones of the first article's post.
fn extend_record(tables: &mut Tables, fingerprint: Fingerprint, old: Uses, new: Uses) -> Result<()> {
    let hash = fingerprint.hash();
    if let Uses::Only(first) = old
        && let Some(first_post) = &mut tables.node_mut(first)?.post
    {
        if let Some(place) = first_post.unrepeated.iter().position(|&start| start == hash.start()) {
            first_post.unrepeated.remove(place);
        }
        first_post.fingerprints.push(fingerprint);
        first_post.fingerprints.sort_unstable();
        let first_use = Use::of(first, first_post);
        list(tables, hash, first_use, Step::In);
    }
    if new.are_counted() && !old.are_counted() {
        for ((month, (author, article)), ()) in REPEATERS.of(&tables.disk, hash)? {
            count_in_month(tables, hash, Use { article, author, month }, Step::In)?;
        }
    }
    Ok(())
}

fn list(tables: &mut Tables, fingerprint: TextHash, used: Use, step: Step) {
    REPEATERS.set(&mut tables.disk, fingerprint, (used.month, (used.author, used.article)), step.listing());
}

/// Gives the steps of the count for the use's month, and of the count for its author in that month.
fn count_in_month(tables: &mut Tables, fingerprint: TextHash, used: Use, step: Step) -> Result<[Counted; 2]> {
    let in_month = step.apply_to(tables.uses_in_month.edit(&tables.disk, (fingerprint, used.month))?);
    let by_author = step.apply_to(tables.uses_by_author.edit(&tables.disk, ((fingerprint, used.month), used.author))?);
    Ok([in_month, by_author])
}

/// The articles with a fingerprint that are in the same span as `used`.
fn articles_in_span(tables: &Tables, fingerprint: TextHash, span: Span, used: Use) -> Result<Vec<ArticleId>> {
    let uses = if span == Span::Ever {
        REPEATERS.of(&tables.disk, fingerprint)?.into_iter().map(|((_, one_use), ())| one_use).collect()
    } else {
        REPEATERS.part_of(&tables.disk, fingerprint, used.month)?
    };
    let in_span = uses.into_iter().filter(|&(author, _)| span != Span::AuthorMonth || author == used.author);
    Ok(in_span.map(|(_, article)| article).collect())
}

/// Finds the fingerprint of an article that is repeated most heavily, if any has reached a limit in these spans.
pub(super) fn worst_repetition(
    tables: &mut Tables,
    policy: &Policy,
    post: &KeptPost,
    spans: &[Span],
) -> Result<Option<Repetition>> {
    let mut worst: Option<Repetition> = None;
    for &fingerprint in &post.fingerprints {
        let ever = USES.get(&tables.disk, fingerprint.hash())?.count();
        for &span in spans {
            let limits = fingerprint.limits(span, policy);
            // No span has more uses than all time, so most fingerprints need no further row.
            if limits.level_at(ever).is_none() {
                continue;
            }
            let in_month = (fingerprint.hash(), post.month());
            let count = match span {
                Span::Ever => ever,
                Span::Month => *tables.uses_in_month.get(&tables.disk, in_month)?,
                Span::AuthorMonth => *tables.uses_by_author.get(&tables.disk, (in_month, post.author))?,
            };
            if let Some(level) = limits.level_at(count)
                && worst.is_none_or(|worst| level > worst.level)
            {
                worst = Some(Repetition { level, fingerprint, span, count });
            }
        }
    }
    Ok(worst)
}
