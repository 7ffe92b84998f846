//! Which articles expire. With no rule in force, none ever does.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
};

use bytesize::ByteSize;
use compeer_protocol::{Day, Edition, Scope, ShortKey, Time, Wildmat};
use compeer_store::{Advance, Change, Error, Found, Mark, Result, View};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        host::now,
        leaps::{Ages, Leap, ORDINARY_PAUSE_S, Timeline},
        settings::values::{Age, exact_size},
    },
    curation::curator::title,
    intake::site::Site,
};

const IN_FORCE: (&str, &str) = ("retention", "rules");
const MAX_RULES: usize = 64;
/// Anything less is more likely a size without its unit.
const MIN_SIZE: ByteSize = ByteSize::mb(1);
const AT_ONCE: usize = 4096;
const EXAMPLES: usize = 5;

/// `[[retention]]` in `compeer.toml`. An article expires if any rule says so.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionRule {
    /// It is for articles that are in no other group.
    groups: Wildmat,
    /// And only for those that this edition lacks.
    not_in: Option<Edition>,
    pub(crate) max_age: Option<Age>,
    /// Of the text of all that it is for.
    #[serde(serialize_with = "exact_size")]
    max_size: Option<ByteSize>,
}

/// What rules remove, or would.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Expiry {
    /// How many.
    pub articles: u64,
    /// Of their text.
    pub bytes: u64,
    /// The Message-ID and subject of a few.
    pub examples: Vec<String>,
    /// Whether what has expired before may come again.
    pub widened: bool,
}

impl RetentionRule {
    /// Names a mistake in a list of them.
    pub fn check_all(rules: &[Self]) -> std::result::Result<(), String> {
        let mistake = |(rule, number): (&Self, usize)| {
            let mistake = match rule {
                _ if number > MAX_RULES => "there may be 64 rules",
                Self { max_age: None, max_size: None, .. } => "give it a max_age or a max_size",
                Self { max_size: Some(size), .. } if *size < MIN_SIZE => "max_size must be at least \"1 MB\"",
                Self { not_in: Some(Edition::Raw), .. } => "Raw has every article: not_in must be \"pur\" or \"cur\"",
                Self { groups, .. } if groups.has_poison() => "groups cannot have a pattern with @: use ! instead",
                _ => return None,
            };
            Some(format!("retention rule {number}: {mistake}"))
        };
        rules.iter().zip(1..).find_map(mistake).map_or(Ok(()), Err)
    }

    /// Unless none of the rules has a `max_age`.
    fn ages(rules: &[Self]) -> Option<Ages> {
        let seconds = || rules.iter().filter_map(|rule| rule.max_age).map(|age| age.0.as_secs() as i64);
        Some(Ages { shortest_s: seconds().min()?, longest_s: seconds().max()? })
    }

    /// Whether it plainly expires all that `other` does.
    fn covers(&self, other: &Self) -> bool {
        fn is_as_tight<T: Ord>(own: Option<T>, other: Option<T>) -> bool {
            other.is_none() || own.is_some() && own <= other
        }
        (&self.groups, self.not_in) == (&other.groups, other.not_in)
            && is_as_tight(self.max_age, other.max_age)
            && is_as_tight(self.max_size, other.max_size)
    }
}

impl fmt::Display for RetentionRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.groups)?;
        self.not_in.map_or(Ok(()), |edition| write!(f, ", if not in {edition}"))?;
        self.max_age.map_or(Ok(()), |age| write!(f, ", for {age}"))?;
        self.max_size.map_or(Ok(()), |size| write!(f, ", up to {}", size.display().si()))
    }
}

/// The order in which articles make room. Those without a believable date go first.
type Seniority = (Option<Day>, Mark);

/// Where `max_age` draws the line.
#[derive(Clone, Copy)]
struct Cutoff {
    /// What was written before this day is too old.
    written: Day,
    /// So is what had come by this mark, unless its own date shows that it cannot have come so long ago.
    arrived: Mark,
    /// The day of that mark, by the clock.
    arrived_day: Day,
}

impl Cutoff {
    /// Gives none if that age reaches back before all dates.
    fn new(view: &View, timeline: &Timeline, Age(age): Age) -> Result<Option<Self>> {
        let written = timeline.cautious_now().plus(-(age.as_secs() as i64)).day();
        let arrived = timeline.ago(age.as_secs() as i64);
        if written == Day::UNDATED || arrived.day() == Day::UNDATED {
            return Ok(None);
        }
        Ok(Some(Self { written, arrived: view.mark_at(arrived)?, arrived_day: arrived.day() }))
    }
}

/// One rule, at one moment.
struct Sieve<'a> {
    rule: &'a RetentionRule,
    view: View,
    advance: Advance<'a>,
    /// A later date is not believed.
    tomorrow: Day,
    cutoff: Option<Cutoff>,
    /// The youngest that must make room.
    crowded_out: Option<Seniority>,
}

impl<'a> Sieve<'a> {
    fn new(site: &Site, rule: &'a RetentionRule, timeline: &Timeline, advance: Advance<'a>) -> Result<Self> {
        let view = site.store().view(Scope::of(Edition::Raw).in_groups(&rule.groups));
        let cutoff = match rule.max_age {
            Some(age) => Cutoff::new(&view, timeline, age)?,
            None => None,
        };
        // By a clock that is behind, the newest articles would seem to be from the future, and go first.
        let latest = view.last_change()?.map_or(now(), |last| last.max(now()));
        let sieve = Self { rule, cutoff, view, advance, tomorrow: latest.plus(Time::DAY_S).day(), crowded_out: None };
        Ok(Self { crowded_out: rule.max_size.map(|size| sieve.make_room(size)).transpose()?.flatten(), ..sieve })
    }

    fn each(&self, mut visit: impl FnMut(Vec<Found>) -> Result<()>) -> Result<()> {
        let mut after = None;
        while let (mut found, Some(last)) = self.view.wholly_within(after, AT_ONCE)? {
            (self.advance)(last.as_bytes()[0].into(), 256).then_some(()).ok_or(Error::Interrupted)?;
            found.retain(|article| self.rule.not_in.is_none_or(|edition| !edition.holds(article.edition)));
            visit(found)?;
            after = Some(last);
        }
        Ok(())
    }

    fn seniority(&self, article: &Found) -> Seniority {
        (Some(article.day).filter(|&day| day <= self.tomorrow), article.arrival)
    }

    fn is_due(&self, article: &Found) -> bool {
        self.is_too_old(article) || Some(self.seniority(article)) <= self.crowded_out
    }

    fn is_too_old(&self, article: &Found) -> bool {
        let Some(cutoff) = self.cutoff else { return false };
        let is_dated_later = article.day > cutoff.arrived_day && article.day <= self.tomorrow;
        article.day < cutoff.written || article.arrival <= cutoff.arrived && !is_dated_later
    }

    /// Finds the day first, and then the article in it, so as not to sort them all.
    fn make_room(&self, size: ByteSize) -> Result<Option<Seniority>> {
        let mut room = size.as_u64();
        let mut overflow = |class: &dyn Fn(Seniority) -> Option<Seniority>| {
            let mut sizes = BTreeMap::<_, u64>::new();
            self.each(|found| {
                for article in found.iter().filter(|article| !self.is_due(article)) {
                    class(self.seniority(article))
                        .inspect(|&class| *sizes.entry(class).or_default() += article.bytes as u64);
                }
                Ok(())
            })?;
            let mut youngest_first = sizes.into_iter().rev();
            Result::Ok(youngest_first.find(|&(_, bytes)| room.checked_sub(bytes).map(|left| room = left).is_none()))
        };
        let Some(((day, _), _)) = overflow(&|(day, _)| Some((day, Mark::default())))? else { return Ok(None) };
        Ok(overflow(&|seniority| Some(seniority).filter(|seniority| seniority.0 == day))?.map(|(last, _)| last))
    }
}

impl Site {
    /// The rules that were last applied.
    pub fn retention(&self) -> Result<Vec<RetentionRule>> {
        Ok(self.store().fact(IN_FORCE.0, IN_FORCE.1)?.unwrap_or_default())
    }

    /// The longest leap of the clock that expiry by age does not count, if there is one.
    pub fn clock_leap(&self) -> Result<Option<Leap>> {
        Ok(self.timeline()?.longest_leap())
    }

    /// The same among those that applying the rules does not vouch for.
    pub fn long_clock_leap(&self) -> Result<Option<Leap>> {
        Ok(self.clock_leap()?.filter(|leap| leap.seconds() > ORDINARY_PAUSE_S))
    }

    /// Takes the operator's word that the clock is right, so that the time of its leaps counts.
    pub fn trust_clock(&self) -> Result<()> {
        self.clock.lock().save(self.store(), Timeline::starting(now()))
    }

    /// The clock is watched only while a rule in force depends on it.
    fn timeline(&self) -> Result<Timeline> {
        Ok(match RetentionRule::ages(&self.retention()?) {
            Some(ages) => self.clock.lock().timeline(ages),
            None => Timeline::starting(now()),
        })
    }

    /// A serving node calls this every few seconds. Gives a leap that it has not given before.
    pub(crate) fn watch_clock(&self) -> Result<Option<Leap>> {
        match RetentionRule::ages(&self.retention()?) {
            Some(ages) => self.clock.lock().look(self.store(), ages),
            None => Ok(None),
        }
    }

    /// What these rules would expire now. With `apply`, puts them in force, expires that, and gives the room back.
    pub fn try_retention(&self, rules: &[RetentionRule], apply: bool, advance: Advance<'_>) -> Result<Expiry> {
        let (_alone, old) = (self.upkeep.lock(), self.retention()?);
        let widened = !old.iter().all(|old| rules.iter().any(|new| new.covers(old)));
        let mut timeline = self.timeline()?;
        timeline.trust_leaps(ORDINARY_PAUSE_S);
        if apply && RetentionRule::ages(rules).is_some() {
            self.clock.lock().save(self.store(), timeline.clone())?;
        }
        if apply && old != rules {
            let changes = [Change::fact(IN_FORCE.0, IN_FORCE.1, Some(&rules))].into_iter();
            self.store().change(changes.chain(widened.then_some(Change::Lapse)).collect(), now())?;
            if widened {
                self.lifted.raise();
            }
        }
        let expiry = self.sift(rules, &timeline, apply, advance)?;
        apply.then(|| self.store().reclaim(true, advance)).transpose()?;
        Ok(Expiry { widened, ..expiry })
    }

    /// Applies the rules in force again, and gives room back where that is worth the work.
    pub(crate) fn expire(&self, advance: Advance<'_>) -> Result<Expiry> {
        let _alone = self.upkeep.lock();
        let expiry = self.sift(&self.retention()?, &self.timeline()?, true, advance)?;
        self.store().reclaim(false, advance).map(|()| expiry)
    }

    /// Every rule is weighed before any article goes, so that a preview is what happens.
    fn sift(&self, rules: &[RetentionRule], timeline: &Timeline, apply: bool, advance: Advance<'_>) -> Result<Expiry> {
        let sieves = rules.iter().map(|rule| Sieve::new(self, rule, timeline, advance)).collect::<Result<Vec<_>>>()?;
        let (mut expiry, mut counted) = (Expiry::default(), HashSet::<ShortKey>::new());
        for sieve in &sieves {
            sieve.each(|mut due| {
                due.retain(|article| {
                    sieve.is_due(article) && (apply || sieves.len() == 1 || counted.insert(article.key))
                });
                for article in &due {
                    (expiry.articles, expiry.bytes) = (expiry.articles + 1, expiry.bytes + article.bytes as u64);
                    let example = (expiry.examples.len() < EXAMPLES).then(|| title(&sieve.view, article.key));
                    expiry.examples.extend(example.transpose()?.flatten());
                }
                if apply && !due.is_empty() {
                    let change = Change::Expire(due.iter().map(|article| article.key).collect());
                    self.curate(|curator| self.store().change(vec![change], now()).and_then(|()| curator.update()))?;
                }
                Ok(())
            })?;
        }
        Ok(expiry)
    }
}
