//! Keeps a delivery running for each peer that is fed, and for each job.

use std::{
    panic::{AssertUnwindSafe, resume_unwind},
    sync::Arc,
    time::Duration,
};

use compeer_protocol::{MessageId, PathName, Scope};
use compeer_store::Error;
use futures::FutureExt;
use parking_lot::Mutex;

use super::{
    delivery::{Delivery, DeliveryStatus},
    enrolment,
    own_posts::{self, PostFate, RefusedPost},
    plan::FeedPlan,
};
use crate::{
    base::{
        host::{block_in_place, now},
        tasks::retry,
    },
    feeds::client::dialer::{Dialer, Tcp},
    intake::{
        jobs::{Job, JobError, Tallies},
        site::Site,
    },
};

/// The pause before a delivery is tried again that this node's own disk has stopped.
const PAUSE_AFTER_STORE_ERROR: Duration = Duration::from_secs(30);

/// Everything that this node sends to NNTP peers.
pub struct Outfeeds {
    site: Arc<Site>,
    dialer: Arc<dyn Dialer>,
    enrolling: Mutex<()>,
}

impl Outfeeds {
    /// Prepares the feeds that the settings have. Nothing is sent until [`run`](Self::run) is called.
    pub fn new(site: Arc<Site>) -> Result<Arc<Self>, Error> {
        Self::with_dialer(site, Arc::new(Tcp))
    }

    /// Does what [`new`](Self::new) does, but reaches the peers through `dialer`, as a simulation needs.
    pub fn with_dialer(site: Arc<Site>, dialer: Arc<dyn Dialer>) -> Result<Arc<Self>, Error> {
        let outfeeds = Self { site, dialer, enrolling: Mutex::default() };
        outfeeds.follow_settings()?;
        Ok(Arc::new(outfeeds))
    }

    /// Call this when the peers have changed. A new feed starts from now, or with `history` from the beginning.
    pub fn follow_settings(&self) -> Result<(), Error> {
        let _enrolling = self.enrolling.lock();
        enrolment::enrol(self.site.store(), &self.site.settings())?;
        self.site.jobs.changed.raise();
        Ok(())
    }

    /// Says how the standing feed to a peer stands, if the peer has one.
    pub fn status(&self, name: &PathName) -> Result<Option<DeliveryStatus>, Error> {
        let Some(plan) = enrolment::plan(self.site.store(), &self.site.settings(), name)? else { return Ok(None) };
        Delivery::new(self.site.clone(), plan).status().map(Some)
    }

    /// This node's posts that a peer has refused in the last 14 days, and has not taken since. The oldest comes first.
    pub fn refused_posts(&self, peer: &PathName) -> Result<Vec<RefusedPost>, Error> {
        own_posts::refused_posts(self.site.store(), peer)
    }

    /// Says how a post that has just been made stands with a peer.
    pub fn fate_of_post(&self, peer: &PathName, id: &MessageId) -> Result<PostFate, Error> {
        // The feed notes an answer before it moves on, so reading the feed first misses no answer.
        let feed = self.status(peer)?;
        if let Some(answer) = own_posts::answer_to(self.site.store(), peer, id)? {
            return Ok(answer);
        }
        Ok(match feed {
            Some(feed) if feed.backlog > 0 => PostFate::Waiting { error: feed.tallies.error },
            _ => PostFate::Withheld,
        })
    }

    /// Orders a job for a peer that is fed. The articles go only to the address that the settings have for it.
    pub fn order(&self, peer: &PathName, scope: Scope) -> Result<Job, JobError> {
        if self.site.settings().peers.get(peer).is_none_or(|peer| peer.to.is_none()) {
            return Err(JobError::UnknownPeer(peer.clone()));
        }
        self.site.jobs.order(peer, None, scope)
    }

    /// Ends a job, however far it has come.
    pub fn cancel(&self, id: u64) -> Result<(), JobError> {
        let tallies = self.job_tallies(&self.site.job(id)?)?;
        Ok(self.site.jobs.finish(id, Tallies { error: Some("cancelled".into()), ..tallies })?)
    }

    /// What the peer has made of a job so far. Unlike [`job_status`](Self::job_status), this counts no backlog.
    pub fn job_tallies(&self, job: &Job) -> Result<Tallies, Error> {
        if let Some(delivery) = self.delivery_of(job) {
            return delivery.tallies();
        }
        Ok(match &job.result {
            Some(result) => result.clone(),
            None if job.member.is_some() => Tallies::default(),
            None => Tallies { error: Some(format!("{} is no longer fed", job.peer)), ..Tallies::default() },
        })
    }

    /// Says how a job stands.
    pub fn job_status(&self, job: &Job) -> Result<DeliveryStatus, Error> {
        let Some(delivery) = self.delivery_of(job) else {
            return Ok(DeliveryStatus { backlog: 0, lag_s: 0, tallies: self.job_tallies(job)? });
        };
        let mut status = delivery.status()?;
        // A job's articles may have come years ago, but they have waited only since it was ordered.
        status.lag_s = status.lag_s.min((now().0 - job.ordered.0).max(0) as u64);
        Ok(status)
    }

    fn delivery_of(&self, job: &Job) -> Option<Delivery> {
        FeedPlan::of_job(&self.site.settings(), job).map(|plan| Delivery::new(self.site.clone(), plan))
    }

    /// Carries out the jobs and, if asked, the standing feeds. It never returns, and must run only once.
    pub async fn run(self: Arc<Self>, with_feeds: bool) {
        let outfeeds = self.clone();
        let start = move |plan| outfeeds.clone().deliver(plan);
        let listen = || self.site.jobs.changed.listen();
        self.site
            .tasks()
            .supervise_each("the starting of feeds and jobs", listen, || self.plans(with_feeds), start)
            .await;
    }

    /// The plans of all deliveries that should be running.
    fn plans(&self, with_feeds: bool) -> Result<Vec<FeedPlan>, Error> {
        let settings = self.site.settings();
        let mut plans: Vec<_> = self.site.jobs()?.iter().filter_map(|job| FeedPlan::of_job(&settings, job)).collect();
        if with_feeds {
            for name in settings.peers.keys() {
                plans.extend(enrolment::plan(self.site.store(), &settings, name)?);
            }
        }
        Ok(plans)
    }

    /// Returns when a job is done. Whatever stops the delivery meanwhile shows in its status.
    async fn deliver(self: Arc<Self>, plan: FeedPlan) {
        let name = plan.to_string();
        let job_id = plan.job.as_ref().map(|job| job.id);
        let delivery = Arc::new(Delivery::new(self.site.clone(), plan));
        let attempt = || async {
            match AssertUnwindSafe(self.deliver_and_finish(&delivery, job_id)).catch_unwind().await {
                Ok(Ok(())) => Ok(()),
                Ok(Err(error)) => {
                    delivery.note_pause(&error.to_string());
                    Err(error)
                }
                Err(panic) => {
                    delivery.note_pause("it has met a fault in Compeer: see `compeer doctor`");
                    resume_unwind(panic)
                }
            }
        };
        retry(&name, PAUSE_AFTER_STORE_ERROR, attempt).await;
    }

    async fn deliver_and_finish(&self, delivery: &Arc<Delivery>, job_id: Option<u64>) -> Result<(), Error> {
        let tallies = delivery.clone().run(self.dialer.clone()).await?;
        if let Some(id) = job_id {
            block_in_place(|| self.site.jobs.finish(id, tallies))?;
        }
        Ok(())
    }
}
