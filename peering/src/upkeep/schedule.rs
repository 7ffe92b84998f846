//! What a node does for its archive unasked: scrubbing, repair, expiry, and keeping level with its bucket.

use std::{path::Path, sync::Arc, time::Duration};

use compeer_protocol::Time;
use compeer_store::{Advance, Error, Findings, Result, Seq};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    base::{
        host::{block_in_place, now, spawn},
        settings::values::Age,
    },
    intake::site::{IntakeError, Site},
    mesh::Mesh,
};

const COPIES_AT_ONCE: usize = 256;
const TICK: Duration = Duration::from_secs(2);
const HOUR: Duration = Duration::from_secs(3600);
/// A note in the ledger: the next record to be scrubbed, and when.
const SCRUB: &str = "scrub";

/// `[scrub]` in `compeer.toml`.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scrub {
    enabled: bool,
    /// How long one round of the archive takes.
    every: Age,
}

impl Default for Scrub {
    fn default() -> Self {
        Self { enabled: true, every: Age(HOUR * 24 * 30) }
    }
}

/// Looks after one site.
pub struct Upkeep {
    site: Arc<Site>,
    bucket_error: Mutex<Option<String>>,
    stopping: CancellationToken,
}

impl Site {
    /// Reads every byte of the archive, and withholds what is damaged.
    pub fn verify(&self, advance: Advance<'_>) -> Result<Findings> {
        self.store().verify(now(), advance).inspect(|_| self.note_damage())
    }

    /// Takes sound copies of what is damaged from a backup, or another data directory.
    pub fn repair_from(&self, folder: &Path) -> std::result::Result<(), IntakeError> {
        let (mut copies, mut admitted) = (Vec::new(), Ok(()));
        self.store().find_copies(folder, |copy| {
            copies.push(copy);
            if copies.len() == COPIES_AT_ONCE {
                admitted = admitted.clone().and(self.admit(std::mem::take(&mut copies)).map(drop));
            }
        })?;
        admitted.and(self.admit(copies).map(drop))
    }

    fn note_damage(&self) {
        if self.store().totals().damaged > 0 {
            self.lifted.raise();
        }
    }
}

impl Upkeep {
    /// It does nothing until it is told to.
    pub fn new(site: Arc<Site>) -> Arc<Self> {
        Arc::new(Self { site, bucket_error: Mutex::default(), stopping: CancellationToken::new() })
    }

    /// For a serving node.
    pub fn start(self: &Arc<Self>, mesh: Option<Arc<Mesh>>, scrub: Scrub) {
        self.spawn("the exchange with the bucket", Self::keep_level);
        if self.site.store().is_read_only() {
            return;
        }
        self.spawn("the scrub", move |upkeep| upkeep.keep_sound(scrub));
        self.spawn("expiry", Self::keep_expiring);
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

    /// Whatever is under way ends after its next step.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// Why the last exchange with the bucket failed, if it did.
    pub fn bucket_error(&self) -> Option<String> {
        self.bucket_error.lock().clone()
    }

    /// Takes a step towards being level with the bucket, and gives whether more are due. A failure is logged once.
    pub fn exchange(&self) -> bool {
        let (store, before) = (self.site.store(), self.site.store().last_mark());
        let exchanged = store.exchange().and_then(|is_more_due| {
            if store.is_read_only() && store.last_mark() != before {
                *self.site.curator.lock() = None;
                self.site.news.raise();
            } else if is_more_due {
                // The next start must not depend on packs that have left the disk.
                self.site.curator.lock().as_mut().map(|curator| curator.flush()).transpose()?;
            }
            Ok(is_more_due)
        });
        let error = exchanged.as_ref().err().map(Error::to_string);
        if let (None, Some(error)) = (std::mem::replace(&mut *self.bucket_error.lock(), error.clone()), error) {
            tracing::warn!("not level with the bucket: {error}");
        }
        exchanged.unwrap_or(false)
    }

    async fn keep_level(self: Arc<Self>) {
        loop {
            let is_more_due = block_in_place(|| self.exchange());
            sleep(if is_more_due { Duration::from_millis(1) } else { TICK }).await;
        }
    }

    async fn keep_sound(self: Arc<Self>, scrub: Scrub) {
        loop {
            sleep(TICK).await;
            block_in_place(|| self.scrub(scrub)).unwrap_or_else(|error| tracing::warn!("cannot verify: {error}"));
        }
    }

    /// Verifies a pack that a reader has stumbled on, or else the next of the round if that is due.
    fn scrub(&self, Scrub { enabled, every: Age(round) }: Scrub) -> Result<()> {
        let (store, mut findings) = (self.site.store(), Findings::default());
        let (before, pause) = (store.totals().damaged, |time: Duration| now().plus(time.as_secs() as i64));
        match (store.take_suspect(), store.note::<(Seq, Time)>(SCRUB)?) {
            (Some(seq), _) => _ = store.verify_pack(seq, now(), &mut findings)?,
            _ if !enabled => {}
            (None, Some((seq, due))) if due > pause(round) => store.set_note(SCRUB, &(seq, pause(round)))?,
            (None, Some((_, due))) if due > now() => {}
            (None, Some((seq, _))) => {
                let (next, last) = (store.pack_after(seq)?, store.last_seq());
                let share = next.unwrap_or(last.next()).0.saturating_sub(seq.0).max(1) as f64 / last.0.max(1) as f64;
                // First, so that a pack which cannot be read does not hold up the rest.
                store.set_note(SCRUB, &(next.unwrap_or(Seq(1)), pause(round.mul_f64(share.min(1.0)))))?;
                store.verify_pack(seq, now(), &mut findings)?;
                next.is_none().then(|| store.verify_journal(&mut findings)).transpose()?;
            }
            (None, None) => store.set_note(SCRUB, &(Seq(1), pause(round.min(HOUR))))?,
        }
        findings.mended.iter().for_each(|file| tracing::warn!("{file} was damaged, and has been written anew"));
        if store.totals().damaged > before {
            tracing::warn!("{} damaged articles are withheld: `compeer verify` names them", store.totals().damaged);
            self.site.note_damage();
        }
        Ok(())
    }

    async fn keep_repairing(self: Arc<Self>, mesh: Arc<Mesh>) {
        let (mut left, mut tried) = (0, Instant::now());
        loop {
            sleep(TICK).await;
            let damaged = || self.site.store().totals().damaged;
            if damaged() > left || damaged() > 0 && tried.elapsed() > HOUR {
                mesh.repair().await.map(drop).unwrap_or_else(|error| tracing::warn!("cannot repair: {error}"));
                tried = Instant::now();
            }
            left = damaged();
        }
    }

    async fn keep_expiring(self: Arc<Self>) {
        let mut last: Option<Instant> = None;
        loop {
            sleep(TICK).await;
            match block_in_place(|| self.site.watch_clock()) {
                Ok(Some(leap)) => tracing::warn!("{leap}"),
                Ok(None) => {}
                // The leap is still seen, and is written down once that is possible.
                Err(error) => tracing::debug!("cannot write down the time: {error}"),
            }
            let rules = block_in_place(|| self.site.retention()).unwrap_or_default();
            let pause = rules.iter().filter_map(|rule| rule.max_age).fold(HOUR, |pause, age| pause.min(age.0 / 4));
            if last.is_none_or(|last| last.elapsed() >= pause) {
                match block_in_place(|| self.site.expire(&|_, _| !self.stopping.is_cancelled())) {
                    Ok(expiry) if expiry.articles > 0 => tracing::info!("{} articles have expired", expiry.articles),
                    Ok(_) | Err(Error::Interrupted) => {}
                    Err(error) => tracing::warn!("cannot expire: {error}"),
                }
                last = Some(Instant::now());
            }
        }
    }
}
