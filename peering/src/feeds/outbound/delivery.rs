//! Drives one [`Backlog`] to one peer: its standing feed, or a job.

use std::{
    collections::BTreeMap,
    panic::resume_unwind,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use compeer_protocol::{
    PathName, Route, Scope, Source, Time,
    article::{Head, Stamp, as_post, valid_groups, write_served_head},
    nntp::write_stuffed,
};
use compeer_store::{Change, Error, Found, Mark, View};
use serde::{Deserialize, Serialize};
use tokio::{
    task::{JoinError, JoinSet},
    time::{Instant, sleep_until},
};

use super::{
    backlog::{Backlog, Batch, Ending, Entry, Verdict},
    offer::{Channel, Outgoing},
};
use crate::{
    base::{
        host::{block_in_place, now, on_this_machine},
        settings::{endpoint::Endpoint, peer::NntpPeer},
    },
    feeds::client::{dialer::Dialer, error::ClientError},
    intake::site::Site,
};

/// Facts of how far each delivery had come, by its id.
pub(crate) const CHECKPOINT: &str = "cursor";
/// Losing the ledger costs no more than this much of repeated offers.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(600);
/// Shorter than servers let a connection idle.
const LINGER: Duration = Duration::from_secs(120);
const SCANNED_AT_ONCE: usize = 2048;
/// A backlog is counted no further.
const MAX_COUNTED: usize = 1_000_000;
const MAX_REASONS: usize = 24;

/// What a peer has made of what it was offered.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Tallies {
    /// Taken.
    pub accepted: u64,
    /// Not taken, by reason.
    pub refused: BTreeMap<String, u64>,
    /// How often it asked for an article later.
    pub deferred: u64,
    /// Why the last try failed, if it did.
    pub error: Option<String>,
}

/// How a delivery stands.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DeliveryStatus {
    /// Articles from the first that is unsettled on. Some may turn out not to be for the peer.
    pub backlog: u64,
    /// How long ago that first one came.
    pub lag_s: u64,
    /// So far.
    #[serde(flatten)]
    pub tallies: Tallies,
}

/// A note in the ledger.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    cursor: Mark,
    tallies: Tallies,
}

/// What is to go where.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Course {
    /// Unique for all time.
    pub(super) id: String,
    pub(super) name: PathName,
    pub(super) peer: NntpPeer,
    pub(super) endpoint: Endpoint,
    /// Of a job: what it asks for, and where the archive ended then.
    pub(super) job: Option<(Scope, Mark)>,
}

pub(super) struct Delivery {
    site: Arc<Site>,
    course: Course,
    view: View,
}

struct Sent {
    verdicts: Vec<(Entry, Option<Verdict>)>,
    result: Result<Option<Channel>, (Ending, ClientError)>,
}

impl Delivery {
    pub(super) fn new(site: Arc<Site>, course: Course) -> Self {
        let scope = course.job.iter().fold(course.peer.scope(), |scope, (asked, _)| scope.intersect(asked));
        Self { view: site.store().view(scope), site, course }
    }

    fn note_name(&self) -> String {
        format!("delivery {}", self.course.id)
    }

    fn progress(&self) -> Result<Progress, Error> {
        let mut progress: Progress = self.site.store().note(&self.note_name())?.unwrap_or_default();
        progress.cursor = progress.cursor.max(self.site.store().fact(CHECKPOINT, &self.course.id)?.unwrap_or_default());
        Ok(progress)
    }

    pub(super) fn tallies(&self) -> Result<Tallies, Error> {
        Ok(self.progress()?.tallies)
    }

    /// Shows in its status why it is not running.
    pub(super) fn note_pause(&self, cause: &str) -> Result<(), Error> {
        let mut progress = self.progress()?;
        progress.tallies.error = Some(cause.into());
        self.site.store().set_note(&self.note_name(), &progress)
    }

    /// Gives the articles that may be for the peer, and where to go on from.
    fn scan(&self, after: Mark) -> Result<(Vec<(Mark, Found)>, Mark), Error> {
        let Course { peer, job, .. } = &self.course;
        let (mut found, scanned) = self.view.arrivals(after, SCANNED_AT_ONCE)?;
        let end = job.as_ref().map_or(scanned, |&(_, end)| end.min(scanned).max(after));
        found.retain(|(mark, article)| {
            let fits = peer.max_article.is_none_or(|limit| article.bytes as u64 <= limit.as_u64());
            *mark <= end && fits && (article.live || peer.history || job.is_some())
        });
        Ok((found, end))
    }

    pub(super) fn status(&self) -> Result<DeliveryStatus, Error> {
        let Progress { mut cursor, tallies } = self.progress()?;
        let (mut backlog, mut oldest) = (0, None);
        for _ in 0..MAX_COUNTED / SCANNED_AT_ONCE {
            let (found, scanned) = self.scan(cursor)?;
            backlog += found.len() as u64;
            oldest = oldest.or(found.first().map(|(_, article)| article.handle));
            if std::mem::replace(&mut cursor, scanned) == scanned {
                break;
            }
        }
        let Time(since) = oldest.and_then(|handle| self.view.read(handle).ok()).map_or(now(), |stored| stored.arrived);
        Ok(DeliveryStatus { backlog, lag_s: (now().0 - since).max(0) as u64, tallies })
    }

    /// Returns when a job is done. A standing feed never is.
    pub(super) async fn run(self: Arc<Self>, dialer: Arc<dyn Dialer>) -> Result<Tallies, Error> {
        let mut progress = block_in_place(|| self.progress())?;
        // If the cause is still there, the first try shows it again.
        progress.tallies.error = None;
        let mut backlog = Backlog::new(progress.cursor, self.course.peer.connections.into());
        let (mut news, mut sending, mut idle) = (self.site.news(), JoinSet::new(), Vec::new());
        let (start, connections) = (Instant::now(), self.site.traffic().connections(&self.course.name));
        let (mut checkpoint, mut last_sent) = ((start, progress.cursor), start);
        loop {
            let mut has_more = false;
            if let Some(after) = backlog.wants_after() {
                let (found, scanned) = block_in_place(|| self.scan(after))?;
                backlog.extend(
                    found.into_iter().map(|(mark, Found { key, bytes, .. })| Entry { mark, key, bytes }),
                    scanned,
                );
                has_more = scanned > after;
            }
            progress.cursor = backlog.cursor();
            block_in_place(|| self.save(&progress, &mut checkpoint))?;
            while let Some(batch) = backlog.poll_batch(start.elapsed()) {
                sending.spawn(on_this_machine(self.clone().send(batch, idle.pop(), dialer.clone())));
            }
            let is_done = self.course.job.is_some() && backlog.is_empty() && !has_more;
            let kept = if is_done || last_sent.elapsed() >= LINGER {
                0
            } else {
                backlog.connections().saturating_sub(sending.len())
            };
            idle.drain(kept.min(idle.len())..).for_each(|channel| drop(tokio::spawn(channel.client.quit())));
            connections.store(sending.len() + idle.len(), Ordering::Relaxed);
            if is_done {
                return Ok(progress.tallies);
            }
            let wake = backlog.next_try(start.elapsed()).map_or(Instant::now() + LINGER, |time| start + time);
            tokio::select! {
                biased;
                Some(sent) = sending.join_next() => {
                    let Sent { verdicts, result } = match sent.map_err(JoinError::try_into_panic) {
                        Ok(sent) => sent,
                        Err(Ok(panic)) => resume_unwind(panic),
                        // The runtime is shutting down.
                        Err(Err(_)) => std::future::pending().await,
                    };
                    let ending = result.as_ref().map_or_else(|(ending, _)| *ending, |_| Ending::Finished);
                    backlog.handle_batch(&verdicts, ending, start.elapsed());
                    verdicts.into_iter().filter_map(|(_, verdict)| verdict).for_each(|verdict| progress.tallies.count(verdict));
                    match result {
                        Ok(channel) => {
                            idle.extend(channel);
                            (progress.tallies.error, last_sent) = (None, Instant::now());
                        }
                        // A peer that takes no further connection is in order.
                        Err((Ending::NeverConnected, _)) if !sending.is_empty() => {}
                        Err((_, error)) => self.note_failure(&mut progress.tallies, &error),
                    }
                }
                () = tokio::task::yield_now(), if has_more => {}
                _ = news.changed() => {}
                () = sleep_until(wake) => {}
            }
        }
    }

    fn note_failure(&self, tallies: &mut Tallies, error: &ClientError) {
        let text = format!("{}: {error}", self.course.endpoint.address);
        if tallies.error.replace(text.clone()).as_ref() != Some(&text) {
            tracing::info!("peer {} at {text}", self.course.name);
        }
    }

    fn save(&self, progress: &Progress, checkpoint: &mut (Instant, Mark)) -> Result<(), Error> {
        if checkpoint.0.elapsed() >= CHECKPOINT_INTERVAL && checkpoint.1 != progress.cursor {
            self.site.store().change(vec![Change::fact(CHECKPOINT, &self.course.id, Some(&progress.cursor))], now())?;
            *checkpoint = (Instant::now(), progress.cursor);
        }
        self.site.store().set_note(&self.note_name(), progress)
    }

    async fn send(self: Arc<Self>, batch: Batch, channel: Option<Channel>, dialer: Arc<dyn Dialer>) -> Sent {
        let mut verdicts: Vec<_> = batch.entries.iter().map(|&entry| (entry, None)).collect();
        let send = async {
            let prepared =
                block_in_place(|| verdicts.iter_mut().map(|(entry, verdict)| self.prepare(entry, verdict)).collect());
            let prepared: Result<Vec<_>, Error> = prepared;
            let mut articles: Vec<_> =
                prepared.map_err(|error| (Ending::Broken, error.into()))?.into_iter().flatten().collect();
            if articles.is_empty() {
                return Ok(channel);
            }
            let mut channel = match channel {
                Some(channel) => channel,
                None => Channel::open(&*dialer, &self.course.endpoint, self.course.peer.post)
                    .await
                    .map_err(|error| (Ending::NeverConnected, error))?,
            };
            let offered = channel.offer(&mut articles, batch.is_checked).await;
            let peer = Source::new(Route::Feed, self.course.name.as_str());
            let accepted = articles.iter().filter(|article| matches!(article.verdict, Some(Verdict::Accepted)));
            accepted.for_each(|article| self.site.traffic().note_sent(&peer, &article.wire));
            block_in_place(|| self.site.note_answers(&self.course.name, &articles))
                .map_err(|error| (Ending::Broken, error.into()))?;
            offered.map_err(|error| (Ending::Broken, error))?;
            Ok(Some(channel))
        };
        Sent { result: send.await, verdicts }
    }

    /// Reads an article, which may have left the view since it was queued.
    fn prepare<'a>(&self, entry: &Entry, verdict: &'a mut Option<Verdict>) -> Result<Option<Outgoing<'a>>, Error> {
        let Course { name, peer, job, .. } = &self.course;
        let stored = match self.view.find(entry.key)?.map(|found| self.view.read(found.handle)).transpose() {
            Err(error @ Error::Damaged(_)) => {
                *verdict = Some(Verdict::Rejected(error.to_string()));
                return Ok(None);
            }
            stored => stored?,
        };
        let outgoing = stored.and_then(|stored| {
            let (head, source) = (Head::parse(&stored.bytes), &stored.origin.source);
            let groups = valid_groups(head.get("Newsgroups")?).ok()?;
            let came_from_it = source.route() == Route::Feed && source.name() == name.as_str() || head.has_passed(name);
            // A job is for a peer that has lost what it once had.
            let is_due = self.view.scope().admits(&groups) && (job.is_some() || !came_from_it);
            let mut text = Vec::with_capacity(stored.bytes.len() + 256);
            if !is_due || peer.post && source.route() != Route::Post {
                return None;
            } else if peer.post {
                text = as_post(&head);
            } else {
                write_served_head(
                    &head,
                    &stored.id,
                    Stamp { node: self.site.settings().name.as_str(), xref: b"" },
                    &mut text,
                );
                text.extend(b"\r\n".iter().chain(head.body()));
            }
            let mut wire = Vec::with_capacity(text.len() + 64);
            write_stuffed(&text, &mut wire);
            wire.extend_from_slice(b".\r\n");
            let poster = (source.route() == Route::Post).then(|| source.name().to_owned());
            Some((stored.id.clone(), wire, poster))
        });
        *verdict = outgoing.is_none().then_some(Verdict::Withheld);
        Ok(outgoing.map(|(id, wire, poster)| Outgoing { id, wire, poster, verdict }))
    }
}

impl Tallies {
    fn count(&mut self, verdict: Verdict) {
        let reason = match verdict {
            Verdict::Accepted => return self.accepted += 1,
            Verdict::Later => return self.deferred += 1,
            Verdict::Withheld => return,
            Verdict::AlreadyHeld => "already held".into(),
            // What a reason quotes differs from article to article.
            Verdict::Rejected(reason) => reason.split(" -- ").next().unwrap_or_default().chars().take(60).collect(),
        };
        let has_room = self.refused.len() < MAX_REASONS || self.refused.contains_key(&reason);
        *self.refused.entry(if has_room { reason } else { "other".into() }).or_default() += 1;
    }
}
