//! What a feed has yet to deliver, and when to try. It has no socket and reads no clock.
//!
//! Give it articles with [`Backlog::extend`], send each batch that [`Backlog::poll_batch`] gives on a
//! connection of its own, and report each with [`Backlog::handle_batch`].

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use compeer_protocol::ShortKey;
use compeer_store::Mark;

/// A batch has few enough articles that the peer's responses fit in a socket's buffer.
const BATCH_ARTICLES: usize = 128;
const BATCH_BYTES: usize = 2 << 20;
/// Each further connection needs this many articles waiting.
const ARTICLES_PER_CONNECTION: usize = 4 * BATCH_ARTICLES;
const READ_AHEAD: usize = 16_384;
/// An article that was in this many broken batches goes alone, in case it is the cause.
const SUSPECT_AFTER: u32 = 3;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RECONNECT: Duration = Duration::from_secs(30);
const LONGEST_REOFFER: Duration = Duration::from_secs(600);
/// While a peer refuses less than this share of about the last hundred articles, `CHECK` is not worth its round trip.
const STOP_CHECKING: f64 = 0.05;
/// Once the peer refuses more than this share, each article is offered with `CHECK` again.
const RESUME_CHECKING: f64 = 0.10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) mark: Mark,
    pub(super) key: ShortKey,
    pub(super) bytes: usize,
}

/// What became of one article.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Verdict {
    Accepted,
    AlreadyHeld,
    Rejected(String),
    Later,
    /// The article turned out not to be for this peer, and was not offered.
    Withheld,
}

#[derive(Debug)]
pub(super) struct Batch {
    pub(super) entries: Vec<Entry>,
    /// Whether to ask with `CHECK` before the articles are sent.
    pub(super) is_checked: bool,
}

/// How a batch ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Finished,
    Broken,
    NeverConnected,
}

struct Unsettled {
    /// The mark after which the log must be read again to find this article.
    resume: Mark,
    tries: u32,
}

pub(super) struct Backlog {
    unsettled: BTreeMap<Mark, Unsettled>,
    ready: VecDeque<Entry>,
    deferred: BTreeMap<(Duration, Mark), Entry>,
    scanned: Mark,
    max_connections: usize,
    /// The most connections for now. It is lowered when the peer refuses a further one, until the backlog is gone.
    ceiling: usize,
    in_flight: usize,
    failures: u32,
    paused_until: Duration,
    refused_share: f64,
    is_checked: bool,
}

/// The pause after that many failed tries. It doubles with each, up to `longest`.
fn delay(tries: u32, longest: Duration) -> Duration {
    (FIRST_RETRY * (1 << tries.saturating_sub(1).min(16))).min(longest)
}

impl Backlog {
    pub(super) fn new(settled_up_to: Mark, max_connections: usize) -> Self {
        Self {
            unsettled: BTreeMap::new(),
            ready: VecDeque::new(),
            deferred: BTreeMap::new(),
            scanned: settled_up_to,
            max_connections,
            ceiling: max_connections,
            in_flight: 0,
            failures: 0,
            paused_until: Duration::ZERO,
            refused_share: 1.0,
            is_checked: true,
        }
    }

    /// The mark after which to look for more articles, or `None` if enough are waiting.
    pub(super) fn wants_after(&self) -> Option<Mark> {
        (self.unsettled.len() < READ_AHEAD).then_some(self.scanned)
    }

    /// Takes the next articles for the peer, in the order of the log, which has been read up to `scanned`.
    pub(super) fn extend(&mut self, entries: impl IntoIterator<Item = Entry>, scanned: Mark) {
        for entry in entries {
            self.unsettled.insert(entry.mark, Unsettled { resume: self.scanned, tries: 0 });
            self.scanned = entry.mark;
            self.ready.push_back(entry);
        }
        self.scanned = scanned;
    }

    /// The mark up to which the peer has taken or refused every article.
    pub(super) fn settled_up_to(&self) -> Mark {
        self.unsettled.values().next().map_or(self.scanned, |first| first.resume)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unsettled.is_empty()
    }

    /// How many connections the backlog is worth.
    pub(super) fn connections(&self) -> usize {
        if self.failures > 0 { 1 } else { (1 + self.ready.len() / ARTICLES_PER_CONNECTION).min(self.ceiling) }
    }

    /// The time at which a pause ends or a deferred article is due, so that there may be a batch again.
    pub(super) fn next_try(&self, now: Duration) -> Option<Duration> {
        [Some(self.paused_until), self.deferred.keys().next().map(|&(due, _)| due)]
            .into_iter()
            .flatten()
            .find(|&time| time > now)
    }

    pub(super) fn poll_batch(&mut self, now: Duration) -> Option<Batch> {
        if now < self.paused_until || self.in_flight >= self.connections() {
            return None;
        }
        while let Some(due) = self.deferred.first_entry().filter(|first| first.key().0 <= now) {
            self.ready.push_back(due.remove());
        }
        let is_suspect = |entry: &Entry| self.unsettled[&entry.mark].tries >= SUSPECT_AFTER;
        let mut entries = vec![self.ready.pop_front()?];
        let mut bytes = entries[0].bytes;
        while entries.len() < BATCH_ARTICLES && bytes < BATCH_BYTES && !is_suspect(&entries[0]) {
            let Some(entry) = self.ready.pop_front_if(|entry| !is_suspect(entry)) else { break };
            bytes += entry.bytes;
            entries.push(entry);
        }
        self.in_flight += 1;
        let is_repeat = entries.iter().any(|entry| self.unsettled[&entry.mark].tries > 0);
        Some(Batch { entries, is_checked: self.is_checked || is_repeat })
    }

    /// Takes the results of a batch. An article without a verdict is offered again.
    pub(super) fn handle_batch(&mut self, verdicts: &[(Entry, Option<Verdict>)], ending: Ending, now: Duration) {
        self.in_flight -= 1;
        for (entry, verdict) in verdicts.iter().rev() {
            match (verdict, self.unsettled.get_mut(&entry.mark)) {
                (None, _) if ending == Ending::NeverConnected => self.ready.push_front(*entry),
                (None | Some(Verdict::Later), Some(unsettled)) => {
                    unsettled.tries += 1;
                    self.deferred.insert((now + delay(unsettled.tries, LONGEST_REOFFER), entry.mark), *entry);
                }
                _ => {
                    self.unsettled.remove(&entry.mark);
                }
            }
            if let Some(verdict) = verdict.as_ref().filter(|verdict| **verdict != Verdict::Withheld) {
                self.refused_share += (f64::from(*verdict != Verdict::Accepted) - self.refused_share) / 100.0;
            }
        }
        let threshold = if self.is_checked { STOP_CHECKING } else { RESUME_CHECKING };
        self.is_checked = self.refused_share > threshold;
        match ending {
            Ending::Finished => self.failures = 0,
            Ending::NeverConnected if self.in_flight > 0 => self.ceiling = self.in_flight,
            _ => {
                self.failures += 1;
                self.paused_until = now + delay(self.failures, LONGEST_RECONNECT);
            }
        }
        if self.is_empty() {
            self.ceiling = self.max_connections;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use compeer_store::Seq;
    use proptest::prelude::*;

    use super::*;

    const NO_CONNECTION: u8 = 0;
    const BROKEN_CONNECTION: u8 = 1;
    const TRY_LATER: u8 = 2;
    const RESTART: u8 = 3;

    fn backlog_of(after: Mark, last: u64) -> Backlog {
        let mut backlog = Backlog::new(after, 4);
        let marks = (1..=last).map(|seq| Mark::from(Seq(seq))).filter(|&mark| mark > after);
        backlog.extend(marks.map(|mark| Entry { mark, key: [0; 16].into(), bytes: 100 }), Seq(last).into());
        backlog
    }

    fn answer(backlog: &mut Backlog, batch: &Batch, verdict: Verdict) {
        let verdicts: Vec<_> = batch.entries.iter().map(|&entry| (entry, Some(verdict.clone()))).collect();
        backlog.handle_batch(&verdicts, Ending::Finished, Duration::ZERO);
    }

    #[test]
    fn offers_stop_while_nearly_all_are_taken() {
        let mut backlog = backlog_of(Mark::default(), 1000);
        let mut was_checked = |verdict| {
            let batch = backlog.poll_batch(Duration::ZERO).unwrap();
            answer(&mut backlog, &batch, verdict);
            batch.is_checked
        };
        let verdicts =
            [Verdict::Accepted, Verdict::Accepted, Verdict::Accepted, Verdict::AlreadyHeld, Verdict::Accepted];
        assert_eq!(verdicts.map(&mut was_checked), [true, true, true, false, true]);
    }

    #[test]
    fn connections_follow_the_backlog() {
        let mut backlog = backlog_of(Mark::default(), 5000);
        let batches: Vec<_> = std::iter::from_fn(|| backlog.poll_batch(Duration::ZERO)).collect();
        assert_eq!(batches.len(), 4);
        batches.iter().for_each(|batch| answer(&mut backlog, batch, Verdict::Accepted));
        while let Some(batch) = backlog.poll_batch(Duration::ZERO) {
            answer(&mut backlog, &batch, Verdict::Accepted);
        }
        assert_eq!((backlog.connections(), backlog.settled_up_to()), (1, Seq(5000).into()));
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]
        /// One article breaks every connection that it is sent on.
        #[test]
        fn every_other_article_arrives_whatever_goes_wrong(faults in prop::collection::vec(0..6u8, 0..40), poison in 1..=700u64) {
            let mut backlog = backlog_of(Mark::default(), 700);
            let mut arrived = BTreeSet::new();
            let mut now = Duration::ZERO;
            let mut faults = faults.into_iter();
            let poison = Mark::from(Seq(poison));
            for _ in 0..3000 {
                let Some(batch) = backlog.poll_batch(now) else {
                    now = backlog.next_try(now).unwrap();
                    continue;
                };
                let fault = faults.next();
                let mut ending = match fault {
                    Some(NO_CONNECTION) => Ending::NeverConnected,
                    Some(BROKEN_CONNECTION) => Ending::Broken,
                    _ => Ending::Finished,
                };
                let mut verdicts = Vec::new();
                for &entry in &batch.entries {
                    if entry.mark == poison && ending == Ending::Finished {
                        ending = Ending::Broken;
                    }
                    if ending != Ending::Finished {
                        verdicts.push((entry, None));
                    } else if fault == Some(TRY_LATER) {
                        verdicts.push((entry, Some(Verdict::Later)));
                    } else {
                        verdicts.push((entry, Some(Verdict::Accepted)));
                        arrived.insert(entry.mark);
                    }
                }
                backlog.handle_batch(&verdicts, ending, now);
                prop_assert!(backlog.settled_up_to() < poison);
                if fault == Some(RESTART) {
                    backlog = backlog_of(backlog.settled_up_to(), 700);
                }
            }
            prop_assert_eq!(arrived.len(), 699);
        }
    }
}
