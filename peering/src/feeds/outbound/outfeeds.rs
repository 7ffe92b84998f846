//! Keeps a delivery running for each peer that is fed, and for each job.

use std::{
    panic::{AssertUnwindSafe, resume_unwind},
    sync::Arc,
    time::Duration,
};

use compeer_protocol::{PathName, Scope};
use compeer_store::{Change, Mark, Result};
use futures::FutureExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::delivery::{CHECKPOINT, Course, Delivery, DeliveryStatus};
use crate::{
    base::{
        host::{block_in_place, now, random, spawn},
        settings::endpoint::Endpoint,
    },
    feeds::client::dialer::{Dialer, Tcp},
    intake::site::Site,
};

const FEED: &str = "feed";
/// After this node's own disk has failed a delivery.
const RETRY: Duration = Duration::from_secs(30);

/// A fact for each peer that is fed.
#[derive(Serialize, Deserialize)]
struct Feed {
    /// Names its cursor.
    id: String,
    history: bool,
}

/// Everything that this node sends to NNTP peers.
pub struct Outfeeds {
    pub(super) site: Arc<Site>,
    dialer: Arc<dyn Dialer>,
    changing: Mutex<()>,
}

impl Outfeeds {
    /// Sends nothing until [`run`](Self::run).
    pub fn new(site: Arc<Site>) -> Result<Arc<Self>> {
        Self::with_dialer(site, Arc::new(Tcp))
    }

    /// The same on any network.
    pub fn with_dialer(site: Arc<Site>, dialer: Arc<dyn Dialer>) -> Result<Arc<Self>> {
        let outfeeds = Self { site, dialer, changing: Mutex::default() };
        outfeeds.follow_settings().map(|()| Arc::new(outfeeds))
    }

    /// Call this when the peers have changed. A new feed starts from now, or with `history` from the beginning.
    pub fn follow_settings(&self) -> Result<()> {
        let _changing = self.changing.lock();
        let (store, settings, mut changes) = (self.site.store(), self.site.settings(), Vec::new());
        let mut fed: Vec<_> = settings.peers.iter().filter(|(_, peer)| peer.to.is_some()).collect();
        for (name, mut feed) in store.facts::<Feed>(FEED)? {
            match fed.iter().position(|(peer_name, peer)| peer_name.as_str() == name && (feed.history || !peer.history))
            {
                Some(index)
                    if std::mem::replace(&mut feed.history, fed[index].1.history) != fed.remove(index).1.history =>
                {
                    changes.push(Change::fact(FEED, name, Some(&feed)));
                }
                Some(_) => {}
                None => changes
                    .extend([Change::fact(FEED, name, None::<&()>), Change::fact(CHECKPOINT, feed.id, None::<&()>)]),
            }
        }
        for (name, peer) in fed {
            let feed = Feed { id: format!("feed {:016x}", random::<u64>()), history: peer.history };
            let start = if peer.history { Mark::default() } else { store.last_mark() };
            changes.extend([Change::fact(CHECKPOINT, &feed.id, Some(&start)), Change::fact(FEED, name, Some(&feed))]);
        }
        store.change(changes, now())?;
        self.site.orders.raise();
        Ok(())
    }

    pub(super) fn course(&self, id: String, name: &PathName, job: Option<(Scope, Mark)>) -> Option<Course> {
        let peer = self.site.settings().peers.get(name)?.clone();
        let endpoint = Endpoint { address: peer.to.clone()?, credentials: peer.credentials.clone() };
        Some(Course { id, name: name.clone(), peer, endpoint, job })
    }

    fn feed_course(&self, name: &PathName) -> Result<Option<Course>> {
        Ok(self.site.store().fact::<Feed>(FEED, name)?.and_then(|feed| self.course(feed.id, name, None)))
    }

    /// How the feed to a peer stands, if it has one.
    pub fn status(&self, name: &PathName) -> Result<Option<DeliveryStatus>> {
        self.feed_course(name)?.map(|course| Delivery::new(self.site.clone(), course).status()).transpose()
    }

    /// Each course that should be running, with its job's id.
    fn courses(&self, with_feeds: bool) -> Result<Vec<(Course, Option<u64>)>> {
        let mut courses: Vec<_> =
            self.site.jobs()?.iter().filter_map(|job| Some((self.job_course(job)?, Some(job.id)))).collect();
        for name in self.site.settings().peers.keys().filter(|_| with_feeds) {
            courses.extend(self.feed_course(name)?.map(|course| (course, None)));
        }
        Ok(courses)
    }

    /// Carries out the jobs and, if asked, the standing feeds. It never returns, and must run only once.
    pub async fn run(self: Arc<Self>, with_feeds: bool) {
        let tasks = self.site.tasks().clone();
        tasks.supervise("the starting of feeds and jobs".into(), move || self.clone().keep_courses(with_feeds)).await;
    }

    async fn keep_courses(self: Arc<Self>, with_feeds: bool) {
        let mut running: Vec<(Course, AbortOnDropHandle<()>)> = Vec::new();
        let mut orders = self.site.orders.listen();
        loop {
            let mut due = match block_in_place(|| self.courses(with_feeds)) {
                Ok(due) => due,
                Err(error) => {
                    tracing::error!("cannot start the outfeeds, and will try again: {error}");
                    sleep(RETRY).await;
                    continue;
                }
            };
            running.retain(|(course, _)| due.iter().any(|(other, _)| other == course));
            due.retain(|(course, _)| running.iter().all(|(other, _)| other != course));
            for (course, job) in due {
                running.push((course.clone(), self.clone().start_delivery(course, job)));
            }
            orders.changed().await;
        }
    }

    fn start_delivery(self: Arc<Self>, course: Course, job: Option<u64>) -> AbortOnDropHandle<()> {
        let name = match job {
            Some(id) => format!("job {id} to {}", course.name),
            None => format!("the feed to {}", course.name),
        };
        let delivery = Arc::new(Delivery::new(self.site.clone(), course));
        let tasks = self.site.tasks().clone();
        let task = tasks.supervise(name.clone(), move || self.clone().deliver(name.clone(), delivery.clone(), job));
        AbortOnDropHandle::new(spawn(task))
    }

    /// Returns when a job is done. Whatever stops the delivery meanwhile shows in its status.
    async fn deliver(self: Arc<Self>, name: String, delivery: Arc<Delivery>, job: Option<u64>) {
        let note_pause = |cause: &str| {
            if let Err(error) = block_in_place(|| delivery.note_pause(cause)) {
                tracing::error!("cannot note why {name} pauses: {error}");
            }
        };
        loop {
            match AssertUnwindSafe(self.try_to_deliver(delivery.clone(), job)).catch_unwind().await {
                Ok(Ok(())) => return,
                Ok(Err(error)) => {
                    tracing::error!("{name} pauses: {error}");
                    note_pause(&error.to_string());
                }
                Err(panic) => {
                    note_pause("it has met a fault in Compeer: see `compeer doctor`");
                    resume_unwind(panic);
                }
            }
            sleep(RETRY).await;
        }
    }

    async fn try_to_deliver(&self, delivery: Arc<Delivery>, job: Option<u64>) -> Result<()> {
        let tallies = delivery.run(self.dialer.clone()).await?;
        if let Some(id) = job {
            block_in_place(|| self.site.finish_job(id, tallies))?;
        }
        Ok(())
    }
}
