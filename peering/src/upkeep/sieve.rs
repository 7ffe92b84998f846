//! Finds the articles that one retention rule expires at one moment.

use std::{collections::BTreeMap, sync::Arc};

use compeer_protocol::{Day, Edition, Scope, Time};
use compeer_store::{Advance, Error, Found, Mark, Result, Store, View};

use super::retention_rule::RetentionRule;
use crate::base::{host::now, leaps::Timeline, settings::values::Age};

const READ_AT_ONCE: usize = 4096;

/// An article's place in the order in which `max_size` expires articles: by date, and within a day by arrival.
/// An article without a believable date comes before all others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Seniority {
    day: Option<Day>,
    arrival: Mark,
}

/// Where `max_age` draws the line.
#[derive(Clone, Copy)]
struct Cutoff {
    /// An article that was written before this day is too old.
    written: Day,
    /// An article that had come by this mark is too old, unless its own date shows that it cannot have come so long ago.
    arrived: Mark,
    /// The day on which the log reached `arrived`, by this node's clock.
    arrived_day: Day,
}

impl Cutoff {
    /// Gives `None` if the age reaches back before all dates, so that nothing is too old.
    fn new(view: &View, timeline: &Timeline, Age(age): Age) -> Result<Option<Self>> {
        let written = timeline.cautious_now().plus(-(age.as_secs() as i64)).day();
        let arrived = timeline.ago(age.as_secs() as i64);
        if written == Day::UNDATED || arrived.day() == Day::UNDATED {
            return Ok(None);
        }
        Ok(Some(Self { written, arrived: view.mark_at(arrived)?, arrived_day: arrived.day() }))
    }
}

pub(super) struct Sieve<'a> {
    rule: &'a RetentionRule,
    pub(super) view: View,
    advance: Advance<'a>,
    /// An article's date is not believed if it is later than this.
    tomorrow: Day,
    cutoff: Option<Cutoff>,
    /// The youngest article that `max_size` has no room for. All older ones expire with it.
    crowded_out: Option<Seniority>,
}

impl<'a> Sieve<'a> {
    pub(super) fn new(
        store: &Arc<Store>,
        rule: &'a RetentionRule,
        timeline: &Timeline,
        advance: Advance<'a>,
    ) -> Result<Self> {
        let view = store.view(Scope::of(Edition::Raw).in_groups(&rule.groups));
        let cutoff = match rule.max_age {
            Some(age) => Cutoff::new(&view, timeline, age)?,
            None => None,
        };
        // By a clock that is behind, the newest articles would seem to be from the future, and expire first.
        let latest = view.last_change()?.map_or(now(), |last| last.max(now()));
        let tomorrow = latest.plus(Time::DAY_S).day();
        let mut sieve = Self { rule, view, advance, tomorrow, cutoff, crowded_out: None };
        if let Some(size) = rule.max_size {
            sieve.crowded_out = sieve.youngest_without_room(size.as_u64())?;
        }
        Ok(sieve)
    }

    /// Gives `visit` the articles that expire, a batch at a time.
    pub(super) fn for_each_due(&self, mut visit: impl FnMut(Vec<Found>) -> Result<()>) -> Result<()> {
        self.for_each_batch(|mut articles| {
            articles.retain(|article| self.is_due(article));
            visit(articles)
        })
    }

    /// Gives `visit` all articles that the rule is for, a batch at a time.
    fn for_each_batch(&self, mut visit: impl FnMut(Vec<Found>) -> Result<()>) -> Result<()> {
        let mut after = None;
        while let (mut articles, Some(last)) = self.view.wholly_within(after, READ_AT_ONCE)? {
            // Keys are hashes, and come in order, so the first byte of one tells how far the scan is.
            if !(self.advance)(last.as_bytes()[0].into(), 256) {
                return Err(Error::Interrupted);
            }
            articles.retain(|article| self.rule.not_in.is_none_or(|edition| !edition.holds(article.edition)));
            visit(articles)?;
            after = Some(last);
        }
        Ok(())
    }

    fn seniority(&self, article: &Found) -> Seniority {
        Seniority { day: Some(article.day).filter(|&day| day <= self.tomorrow), arrival: article.arrival }
    }

    fn is_due(&self, article: &Found) -> bool {
        self.is_too_old(article) || self.crowded_out.is_some_and(|youngest| self.seniority(article) <= youngest)
    }

    fn is_too_old(&self, article: &Found) -> bool {
        let Some(cutoff) = self.cutoff else { return false };
        let is_dated_later = article.day > cutoff.arrived_day && article.day <= self.tomorrow;
        article.day < cutoff.written || (article.arrival <= cutoff.arrived && !is_dated_later)
    }

    /// Finds the day on which the room runs out, and then the article in that day, so as not to sort all articles.
    fn youngest_without_room(&self, room: u64) -> Result<Option<Seniority>> {
        let by_day = self.sizes_by(|seniority| Some(seniority.day))?;
        let Some((day, room_for_that_day)) = last_that_overflows(by_day, room) else { return Ok(None) };
        let by_article = self.sizes_by(|seniority| (seniority.day == day).then_some(seniority))?;
        Ok(last_that_overflows(by_article, room_for_that_day).map(|(seniority, _)| seniority))
    }

    /// Adds up the sizes of the articles that are not too old, for each class that `class_of` puts any in.
    fn sizes_by<Class: Ord>(&self, class_of: impl Fn(Seniority) -> Option<Class>) -> Result<BTreeMap<Class, u64>> {
        let mut sizes = BTreeMap::new();
        self.for_each_batch(|articles| {
            for article in articles.iter().filter(|article| !self.is_too_old(article)) {
                if let Some(class) = class_of(self.seniority(article)) {
                    *sizes.entry(class).or_default() += article.bytes as u64;
                }
            }
            Ok(())
        })?;
        Ok(sizes)
    }
}

/// Fills the room from the last class backwards. Gives the class that does not fit, and the room that was left for it.
fn last_that_overflows<Class>(sizes: BTreeMap<Class, u64>, mut room: u64) -> Option<(Class, u64)> {
    for (class, bytes) in sizes.into_iter().rev() {
        if bytes > room {
            return Some((class, room));
        }
        room -= bytes;
    }
    None
}
