//! Applies the retention rules. With no rule in force, no article ever expires.

use std::collections::HashSet;

use compeer_protocol::ShortKey;
use compeer_store::{Advance, Change, Result, Store};
use serde::{Deserialize, Serialize};

use super::{
    retention_rule::RetentionRule,
    sieve::{Sieve, Sifted},
};
use crate::{
    base::{
        host::now,
        leaps::{Leap, ORDINARY_PAUSE_S, Timeline},
    },
    curation::curator::title,
    intake::site::Site,
};

/// The rules in force are kept in the journal as a fact with this topic and name.
const TOPIC: &str = "retention";
const NAME: &str = "rules";
const EXAMPLES: usize = 5;

/// What retention rules have removed, or would remove.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Expiry {
    /// The number of articles.
    pub articles: u64,
    /// The total size of their text.
    pub bytes: u64,
    /// The Message-ID and subject of a few of them.
    pub examples: Vec<String>,
    /// Whether the rules are laxer than the last ones, so that articles which have expired may come again.
    pub widened: bool,
}

/// What the last run of expiry has done, so that the next looks only at what may have come due since.
#[derive(Default)]
pub(super) struct LastRun {
    rules: Vec<RetentionRule>,
    /// This has an entry for each of the rules.
    sifted: Vec<Option<Sifted>>,
}

pub(super) fn rules_in_force(store: &Store) -> Result<Vec<RetentionRule>> {
    Ok(store.fact(TOPIC, NAME)?.unwrap_or_default())
}

/// The clock's leaps so far. The clock is watched only while a rule in force depends on it.
pub(super) fn timeline(site: &Site) -> Result<Timeline> {
    Ok(match RetentionRule::ages(&rules_in_force(site.store())?) {
        Some(ages) => site.clock.timeline(ages),
        None => Timeline::starting(now()),
    })
}

/// Gives a leap of the clock, if there has been one since the last call. A serving node calls this every few seconds.
pub(super) fn watch_clock(site: &Site) -> Result<Option<Leap>> {
    match RetentionRule::ages(&rules_in_force(site.store())?) {
        Some(ages) => site.clock.look(ages),
        None => Ok(None),
    }
}

/// How many of these articles the rules would expire now.
pub(super) fn count_due(
    site: &Site,
    rules: &[RetentionRule],
    keys: &HashSet<ShortKey>,
    trusts_clock: bool,
    advance: Advance<'_>,
) -> Result<u64> {
    let _alone = site.long_work.begin();
    let mut timeline = if trusts_clock { Timeline::starting(now()) } else { timeline(site)? };
    timeline.trust_leaps(ORDINARY_PAUSE_S);
    let mut due = HashSet::new();
    for rule in rules {
        Sieve::new(site.store(), rule, &timeline, advance)?.for_each_due(None, |articles| {
            due.extend(articles.iter().map(|article| article.key).filter(|key| keys.contains(key)));
            Ok(())
        })?;
    }
    Ok(due.len() as u64)
}

pub(super) fn try_rules(site: &Site, rules: &[RetentionRule], apply: bool, advance: Advance<'_>) -> Result<Expiry> {
    let _alone = site.long_work.begin();
    let old_rules = rules_in_force(site.store())?;
    let widened = !old_rules.iter().all(|old| rules.iter().any(|new| new.covers(old)));
    let mut timeline = timeline(site)?;
    timeline.trust_leaps(ORDINARY_PAUSE_S);
    if !apply {
        return Ok(Expiry { widened, ..sift(site, rules, &timeline, false, &mut LastRun::default(), advance)? });
    }
    if RetentionRule::ages(rules).is_some() {
        site.clock.save(timeline.clone())?;
    }
    if old_rules != rules {
        put_into_force(site, rules, widened)?;
    }
    let expiry = sift(site, rules, &timeline, true, &mut LastRun::default(), advance)?;
    site.store().reclaim(true, advance)?;
    Ok(Expiry { widened, ..expiry })
}

fn put_into_force(site: &Site, rules: &[RetentionRule], widened: bool) -> Result<()> {
    let mut changes = vec![Change::fact(TOPIC, NAME, Some(&rules))];
    if widened {
        changes.push(Change::Lapse);
    }
    site.store().change(changes, now())?;
    if widened {
        site.editor.wanted_again.raise();
    }
    Ok(())
}

/// Applies the rules in force again, and gives disk space back where that is worth the work.
pub(super) fn expire(site: &Site, last_run: &mut LastRun, advance: Advance<'_>) -> Result<Expiry> {
    let _alone = site.long_work.begin();
    let expiry = sift(site, &rules_in_force(site.store())?, &timeline(site)?, true, last_run, advance)?;
    site.store().reclaim(false, advance)?;
    Ok(expiry)
}

/// Counts the articles that the rules expire, and with `apply` expires them.
fn sift(
    site: &Site,
    rules: &[RetentionRule],
    timeline: &Timeline,
    apply: bool,
    last_run: &mut LastRun,
    advance: Advance<'_>,
) -> Result<Expiry> {
    // Every rule draws its line before any article goes, so that applying does just what the preview showed.
    let sieves =
        rules.iter().map(|rule| Sieve::new(site.store(), rule, timeline, advance)).collect::<Result<Vec<_>>>()?;
    // A preview removes nothing, so a second rule may meet an article that the first has counted.
    let may_meet_twice = !apply && sieves.len() > 1;
    let mut counted = HashSet::new();
    let mut expiry = Expiry::default();
    for (place, sieve) in sieves.iter().enumerate() {
        let earlier = if last_run.rules == rules { last_run.sifted[place] } else { None };
        sieve.for_each_due(earlier, |due| {
            for article in &due {
                if may_meet_twice && !counted.insert(article.key) {
                    continue;
                }
                expiry.articles += 1;
                expiry.bytes += article.bytes as u64;
                if expiry.examples.len() < EXAMPLES {
                    expiry.examples.extend(title(&sieve.view, article.key)?);
                }
            }
            if apply && !due.is_empty() {
                site.editor.change(vec![Change::Expire(due.iter().map(|article| article.key).collect())])?;
            }
            Ok(())
        })?;
    }
    *last_run = LastRun { rules: rules.to_vec(), sifted: sieves.iter().map(Sieve::sifted).collect() };
    Ok(expiry)
}
