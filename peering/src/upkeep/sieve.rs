//! Finds the articles that one retention rule expires at one moment.

use std::{collections::BTreeMap, sync::Arc};

use compeer_protocol::{Day, Edition, Scope, ShortKey, Time};
use compeer_store::{Advance, Error, Found, Mark, Result, Store, View, follow::Follower};

use super::retention_rule::RetentionRule;
use crate::base::{host::now, leaps::Timeline, settings::values::Age};

/// Articles expire in batches of at most this many, each of which keeps readers and feeders waiting for a moment.
const READ_AT_ONCE: usize = 1024;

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

/// Where a rule of age alone drew its line, when it last expired all that was due.
#[derive(Clone, Copy)]
pub(super) struct Sifted {
    cutoff: Cutoff,
    /// The end of the log, before that began.
    mark: Mark,
}

pub(super) struct Sieve<'a> {
    store: &'a Arc<Store>,
    started_at: Mark,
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
        store: &'a Arc<Store>,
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
        let mut sieve =
            Self { store, started_at: store.last_mark(), rule, view, advance, tomorrow, cutoff, crowded_out: None };
        if let Some(size) = rule.max_size {
            sieve.crowded_out = sieve.youngest_without_room(size.as_u64())?;
        }
        Ok(sieve)
    }

    /// What the next sieve for this rule may take as done, once all that this one finds has expired.
    pub(super) fn sifted(&self) -> Option<Sifted> {
        let cutoff = self.cutoff.filter(|_| self.rule.max_size.is_none())?;
        Some(Sifted { cutoff, mark: self.started_at })
    }

    /// Gives `visit` the articles that expire, a batch at a time. After an `earlier` sifting, few need be looked at.
    pub(super) fn for_each_due(
        &self,
        earlier: Option<Sifted>,
        mut visit: impl FnMut(Vec<Found>) -> Result<()>,
    ) -> Result<()> {
        let visit_due = |mut articles: Vec<Found>| {
            articles.retain(|article| self.is_due(article));
            visit(articles)
        };
        match (earlier, self.sifted()) {
            (Some(earlier), Some(present)) => self.for_each_batch_between(earlier, present, visit_due),
            _ => self.for_each_batch(visit_due),
        }
    }

    /// Gives `visit` the articles that have changed between two siftings, and those that the line has passed since.
    fn for_each_batch_between(
        &self,
        earlier: Sifted,
        present: Sifted,
        mut visit: impl FnMut(Vec<Found>) -> Result<()>,
    ) -> Result<()> {
        let mut visit_keys = |keys: &[ShortKey]| {
            if !(self.advance)(0, 1) {
                return Err(Error::Interrupted);
            }
            let mut articles = self.view.those_wholly_within(keys)?;
            articles.retain(|article| self.is_for(article));
            visit(articles)
        };
        for (after, end) in [(earlier.mark, present.mark), (earlier.cutoff.arrived, present.cutoff.arrived)] {
            let mut follower = Follower::after(after).up_to(end);
            while let Some(changes) = follower.next_changes(self.store, READ_AT_ONCE)? {
                visit_keys(&changes.into_iter().map(|(_, key)| key).collect::<Vec<_>>())?;
            }
        }
        let written = (earlier.cutoff.written, present.cutoff.written);
        for (first, last) in [written, (earlier.cutoff.arrived_day, present.cutoff.arrived_day)] {
            if first >= last {
                continue;
            }
            let days = self.store.view(Scope { since: Some(first), until: Some(last), ..self.view.scope().clone() });
            for keys in days.keys_by_day()? {
                keys?.chunks(READ_AT_ONCE).try_for_each(&mut visit_keys)?;
            }
        }
        Ok(())
    }

    fn is_for(&self, article: &Found) -> bool {
        self.rule.not_in.is_none_or(|edition| !edition.holds(article.edition))
    }

    /// Gives `visit` all articles that the rule is for, a batch at a time.
    fn for_each_batch(&self, mut visit: impl FnMut(Vec<Found>) -> Result<()>) -> Result<()> {
        let mut after = None;
        while let (mut articles, Some(last)) = self.view.wholly_within(after, READ_AT_ONCE)? {
            // Keys are hashes, and come in order, so the first byte of one tells how far the scan is.
            if !(self.advance)(last.as_bytes()[0].into(), 256) {
                return Err(Error::Interrupted);
            }
            articles.retain(|article| self.is_for(article));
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use compeer_protocol::{Article, Grade, Route, Source};
    use compeer_store::{Arrival, Change, Origin};
    use proptest::{collection::vec, prelude::*};

    use super::*;

    const START: Time = Time(1_000_000_000);
    const AGE_S: i64 = 3 * Time::DAY_S;

    /// An article whose date is so many days from the time of its arrival.
    fn arrival(number: usize, arrives: Time, days_off: i64, groups: &str) -> Arrival {
        let date = arrives.plus(days_off * Time::DAY_S).to_header();
        let text = format!("Newsgroups: {groups}\nDate: {date}\nMessage-ID: <{number}@made-up.example>\n\nWords.\n");
        let origin = Origin { source: Source::new(Route::Feed, "test"), live: true, grade: Grade::Mixed };
        Arrival::new(Article::parse(text.into_bytes()).unwrap(), origin, Arc::new(Scope::of(Edition::Raw)))
    }

    fn sieve_at<'a>(store: &'a Arc<Store>, rule: &'a RetentionRule, time: Time) -> Sieve<'a> {
        let view = store.view(Scope::of(Edition::Raw).in_groups(&rule.groups));
        let line = time.plus(-AGE_S);
        let cutoff = Cutoff { written: line.day(), arrived: view.mark_at(line).unwrap(), arrived_day: line.day() };
        let tomorrow = time.plus(Time::DAY_S).day();
        let started_at = store.last_mark();
        Sieve {
            store,
            started_at,
            rule,
            view,
            advance: &|_, _| true,
            tomorrow,
            cutoff: Some(cutoff),
            crowded_out: None,
        }
    }

    fn due(sieve: &Sieve<'_>, earlier: Option<Sifted>) -> BTreeSet<ShortKey> {
        let mut keys = BTreeSet::new();
        let note = |articles: Vec<Found>| {
            keys.extend(articles.iter().map(|article| article.key));
            Ok(())
        };
        sieve.for_each_due(earlier, note).unwrap();
        keys
    }

    proptest! {
        #![proptest_config(crate::seeded(40))]

        #[test]
        fn going_on_from_the_last_run_finds_what_a_look_at_every_article_does(
            steps in vec((0..40i64, -5..9i64, prop::sample::select(vec!["a.b", "a.b,a.c", "a.b,x.y"]), 0..60usize), 60),
        ) {
            let store = Store::in_memory(&Arc::default(), START).unwrap();
            let rule = RetentionRule { groups: "a.*".parse().unwrap(), not_in: Some(Edition::Cur), ..Default::default() };
            let mut time = START;
            let mut keys = Vec::new();
            let mut earlier = None;
            let mut expired = 0;
            for (number, (hours, days_off, groups, moved)) in steps.into_iter().enumerate() {
                time = time.plus(hours * 3600);
                let mut article = arrival(number, time, days_off, groups);
                article.edition = if number % 3 == 0 { Edition::Cur } else { Edition::Pur };
                keys.push(article.article().key().short());
                store.commit(&[article], time).unwrap();
                store.change(vec![Change::Move(keys[moved % keys.len()], Edition::Pur)], time).unwrap();

                let sieve = sieve_at(&store, &rule, time);
                let found = due(&sieve, earlier);
                prop_assert_eq!(&found, &due(&sieve, None));
                expired += found.len();
                store.change(vec![Change::Expire(found.into_iter().collect())], time).unwrap();
                earlier = sieve.sifted();
            }
            prop_assert!(expired > 10);
        }
    }
}
