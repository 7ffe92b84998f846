//! Runs what a serving node does for its archive unasked: scrubbing, repair, expiry, demotions that have waited,
//! reviews of words, converting old packs, and the exchange with its bucket.

use std::{sync::Arc, time::Duration};

use compeer_store::{Error, Result, Seq};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    burst,
    indexer::Indexer,
    repair, retention,
    scrub::{self, Scrub},
};
use crate::{
    base::host::{block_in_place, spawn},
    intake::site::Site,
    mesh::handle::Mesh,
};

/// How often each task looks whether it has work.
const TICK: Duration = Duration::from_secs(2);
const AFTER_FAILURE: Duration = Duration::from_secs(60);
/// A review rests this long for each article that it has gone through, so that it leaves the processor to intake.
const REST_PER_REVIEWED: Duration = Duration::from_micros(250);
/// Expiry runs this often, or four times in the shortest `max_age` if that is more often.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);

/// How long a serving node that is told to stop waits for its bucket.
const BUCKET_GRACE: Duration = Duration::from_secs(20);

/// The background work on one site's archive.
pub struct Upkeep {
    site: Arc<Site>,
    bucket_error: Mutex<Option<String>>,
    indexer: Indexer,
    stopping: CancellationToken,
}

impl Upkeep {
    /// Makes the upkeep of a site. No work is done until it is started or asked for.
    pub fn new(site: Arc<Site>) -> Arc<Self> {
        Arc::new(Self {
            site,
            bucket_error: Mutex::default(),
            indexer: Indexer::default(),
            stopping: CancellationToken::new(),
        })
    }

    /// Starts the tasks of a serving node. With a mesh, damaged articles are fetched again from the members.
    pub fn start(self: &Arc<Self>, mesh: Option<Arc<Mesh>>, scrub: Scrub) {
        self.spawn("the exchange with the bucket", Self::keep_exchanging);
        if self.site.store().is_read_only() {
            return;
        }
        self.spawn("the scrub", move |upkeep| upkeep.keep_scrubbing(scrub));
        self.spawn("expiry", Self::keep_expiring);
        self.spawn("demotion", Self::keep_demoting);
        self.spawn("the review of words", Self::keep_reviewing);
        self.spawn("the conversion of old packs", Self::convert_packs);
        if let Some(mesh) = mesh {
            self.spawn("repair", move |upkeep| upkeep.keep_repairing(mesh.clone()));
        }
    }

    fn spawn<Task>(self: &Arc<Self>, name: &str, start: impl Fn(Arc<Self>) -> Task + Send + 'static)
    where
        Task: Future<Output = ()> + Send + 'static,
    {
        let upkeep = self.clone();
        let supervised = self.site.tasks().supervise(name.into(), move || start(upkeep.clone()));
        spawn(self.stopping.clone().run_until_cancelled_owned(supervised));
    }

    /// Stops the tasks. Work that is under way ends after its next step.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// Keeps the search index up to date from now on. Without this, a search first brings it up to date.
    pub fn start_indexing(&self) {
        self.indexer.start(self.site.clone());
    }

    /// Stops the tasks, sends the bucket what it lacks, and saves the ledger. Call it last, before the process ends.
    ///
    /// A serving node must not be kept from stopping, so it takes one step for its bucket, and sends the rest at its next start.
    pub async fn finish(&self, is_serving: bool) {
        let store = self.site.store();
        self.stop();
        if is_serving {
            store.wind_down(BUCKET_GRACE);
        }
        self.indexer.stop().await;
        // A serving node must stop quickly, so its reprieves end at its next start.
        if !is_serving && let Err(error) = block_in_place(|| self.site.end_reprieves()) {
            tracing::warn!("editions are not up to date: {error}");
        }
        let mut is_more_due = !store.is_read_only();
        while is_more_due {
            is_more_due = block_in_place(|| self.exchange()) && !is_serving;
        }
        if let Err(error) = store.flush_notes() {
            tracing::warn!("{error}");
        }
    }

    /// Why the last exchange with the bucket failed, if it did.
    pub fn bucket_error(&self) -> Option<String> {
        self.bucket_error.lock().clone()
    }

    /// Takes a step towards being level with the bucket, and gives whether more are due. A failure is logged once.
    pub fn exchange(&self) -> bool {
        let exchanged = self.try_exchange();
        let mut last_error = self.bucket_error.lock();
        if let Err(error) = &exchanged
            && last_error.is_none()
        {
            tracing::warn!("not level with the bucket: {error}");
        }
        *last_error = exchanged.as_ref().err().map(Error::to_string);
        exchanged.unwrap_or(false)
    }

    fn try_exchange(&self) -> Result<bool> {
        let store = self.site.store();
        let editor = &self.site.editor;
        let before = store.last_mark();
        let is_more_due = store.exchange()?;
        if store.is_read_only() && store.last_mark() != before {
            // The curator has not seen what came from the bucket, and catches up when it is next opened.
            editor.take_turn().close_curator();
            editor.news.raise();
        } else if is_more_due && let Some(curator) = editor.take_turn().curator_if_open() {
            // Curation is saved, so that the next start need not read packs that have left the disk for the bucket.
            curator.flush()?;
        }
        Ok(is_more_due)
    }

    async fn keep_exchanging(self: Arc<Self>) {
        loop {
            let is_more_due = block_in_place(|| self.exchange());
            sleep(if is_more_due { Duration::from_millis(1) } else { TICK }).await;
        }
    }

    async fn keep_scrubbing(self: Arc<Self>, settings: Scrub) {
        loop {
            sleep(TICK).await;
            if let Err(error) = block_in_place(|| scrub::step(&self.site, settings)) {
                tracing::warn!("cannot verify: {error}");
            }
        }
    }

    /// Rewrites the packs of an older format, with a rest after each. Only today's can be passed on compressed.
    async fn convert_packs(self: Arc<Self>) {
        let mut from = Seq::default();
        loop {
            sleep(TICK).await;
            let convert = || self.site.check_space().and_then(|()| Ok(self.site.store().convert_next_pack(from)?));
            match block_in_place(convert) {
                Ok(Some(next)) => {
                    tracing::info!("converted a pack to version 2 of the storage format");
                    from = next;
                }
                Ok(None) => return,
                Err(error) => {
                    tracing::debug!("old packs are not converted just now: {error}");
                    sleep(AFTER_FAILURE).await;
                }
            }
        }
    }

    async fn keep_demoting(self: Arc<Self>) {
        loop {
            sleep(TICK).await;
            if let Err(error) = block_in_place(|| self.site.editor.end_reprieves(Some(Instant::now()))) {
                tracing::warn!("editions are not up to date: {error}");
                sleep(AFTER_FAILURE).await;
            }
        }
    }

    async fn keep_reviewing(self: Arc<Self>) {
        loop {
            let mut before = self.site.store().last_seq();
            sleep(TICK).await;
            for volume in block_in_place(|| self.site.editor.unreviewed()) {
                burst::give_way(&self.site, before).await;
                before = self.site.store().last_seq();
                match block_in_place(|| self.site.editor.review(&[volume])) {
                    Ok(articles) => sleep(REST_PER_REVIEWED * articles as u32).await,
                    Err(error) => {
                        tracing::warn!("editions are not up to date: {error}");
                        sleep(AFTER_FAILURE).await;
                    }
                }
            }
        }
    }

    async fn keep_repairing(self: Arc<Self>, mesh: Arc<Mesh>) {
        repair::keep_asking_members(&self.site, &mesh).await;
    }

    async fn keep_expiring(self: Arc<Self>) {
        let mut last_run = retention::LastRun::default();
        let mut last_run_at: Option<Instant> = None;
        loop {
            sleep(TICK).await;
            match block_in_place(|| retention::watch_clock(&self.site)) {
                Ok(Some(leap)) => tracing::warn!("{leap}"),
                Ok(None) => {}
                // A leap that cannot be written down still holds expiry back, and is written once that is possible.
                Err(error) => tracing::debug!("cannot write down the time: {error}"),
            }
            let rules = block_in_place(|| retention::rules_in_force(self.site.store())).unwrap_or_default();
            let quarter_ages = rules.iter().filter_map(|rule| rule.max_age).map(|age| age.0 / 4);
            let interval = quarter_ages.fold(EXPIRY_INTERVAL, Duration::min);
            if last_run_at.is_none_or(|last| last.elapsed() >= interval) {
                let advance = |_, _| !self.stopping.is_cancelled();
                match block_in_place(|| retention::expire(&self.site, &mut last_run, &advance)) {
                    Ok(expiry) if expiry.articles > 0 => tracing::info!("{} articles have expired", expiry.articles),
                    Ok(_) | Err(Error::Interrupted) => {}
                    Err(error) => tracing::warn!("cannot expire: {error}"),
                }
                last_run_at = Some(Instant::now());
            }
        }
    }
}
