//! Reads and writes objects in an S3-compatible bucket, with calls that block.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    time::Duration,
};

use futures::TryStreamExt;
use object_store::{
    ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload, PutResult, UpdateVersion, path::Path as ObjectPath,
};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::{
    runtime::{self, Runtime},
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use super::{
    bucket_settings::{BucketSettings, Client},
    cache_weight::ByLength,
    names::PackName,
};
use crate::base::error::{Error, Result};

/// An object cannot be appended to, so a pack that is still growing is kept in parts of this size.
pub(super) const PART_BYTES: u64 = 1 << 20;
/// Sealed packs are read from the bucket, and cached, in blocks of this size.
const BLOCK_BYTES: u64 = 256 << 10;
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
/// An upload may take as long as it would at this rate, plus [`SILENCE_TIMEOUT`].
const SLOWEST_UPLOAD_BYTES_PER_S: u64 = 8 << 10;
/// After a failure, reads fail at once for this long, so that readers do not pile up.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// What an object was when it was last looked at.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) enum Seen {
    #[default]
    Absent,
    /// The object existed, with this `ETag`.
    Tagged(String),
    /// The object existed, and the bucket gave no `ETag` for it.
    Untagged,
}

impl Seen {
    fn by_tag(tag: Option<String>) -> Self {
        tag.map_or(Self::Untagged, Self::Tagged)
    }

    /// The condition for an upload that the object is still as it was seen: `If-None-Match`, `If-Match`, or none.
    fn as_condition(&self) -> PutMode {
        match self {
            Self::Absent => PutMode::Create,
            Self::Tagged(tag) => PutMode::Update(UpdateVersion { e_tag: Some(tag.clone()), version: None }),
            Self::Untagged => PutMode::Overwrite,
        }
    }
}

/// The bucket's answer to an upload.
enum Upload {
    Stored(PutResult),
    /// Status 412: the object is not as the condition requires.
    ConditionFailed,
    /// Status 409: another upload of that object was under way.
    Raced,
    /// Status 501: the bucket does not implement conditional uploads.
    ConditionUnknown,
}

pub(super) fn part_path(name: PackName, part: u64) -> String {
    format!("{}.{part:03}", name.path("gz"))
}

pub(super) struct Bucket {
    pub(super) settings: BucketSettings,
    objects: Arc<Client>,
    /// The client for uploads has no limit on silence,
    /// since `object_store` counts the time of sending a body as silence.
    uploads: Arc<Client>,
    /// The bucket has its own runtime, since callers may be on any thread. This is `None` only during `drop`.
    runtime: Option<Runtime>,
    blocks: Cache<(String, u64), Arc<Vec<u8>>, ByLength>,
    /// The time and the cause of the last request that failed.
    failure: Mutex<Option<(Instant, String)>>,
    /// When all requests are given up, once the node is stopping.
    closing_time: watch::Sender<Option<Instant>>,
    /// The bucket is assumed to honour conditional uploads until it shows otherwise.
    takes_conditions: AtomicBool,
    has_given_versions: AtomicBool,
}

impl Bucket {
    /// Makes the clients for a bucket, without contacting it.
    pub(super) fn open(settings: &BucketSettings) -> Result<Arc<Self>> {
        let objects = settings.client(Some(SILENCE_TIMEOUT))?;
        let uploads = settings.client(None)?;
        let cache_bytes = settings.cache_bytes()?;
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Arc::new(Self {
            settings: settings.clone(),
            objects: Arc::new(objects),
            uploads: Arc::new(uploads),
            runtime: Some(runtime.map_err(|error| Error::Bucket(error.to_string()))?),
            blocks: Cache::with_weighter(64, cache_bytes, ByLength),
            failure: Mutex::default(),
            closing_time: watch::Sender::new(None),
            takes_conditions: AtomicBool::new(true),
            has_given_versions: AtomicBool::new(false),
        }))
    }

    /// Whether the bucket keeps old versions of objects. It shows that by naming a version in answer to an upload.
    pub(super) fn keeps_versions(&self) -> bool {
        self.has_given_versions.load(Ordering::Relaxed)
    }

    /// Requests that are under way, and any later ones, fail once `grace` has passed.
    pub(super) fn wind_down(&self, grace: Duration) {
        self.closing_time.send_replace(Some(Instant::now() + grace));
    }

    /// Makes a request about one object, and waits for the answer. Gives `None` if there is no such object.
    fn call<T: Send + 'static, F>(
        &self,
        name: &str,
        request: impl FnOnce(Arc<Client>, ObjectPath) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        self.wait_for(request(self.objects.clone(), name.into()))
    }

    fn wait_for<T: Send + 'static>(
        &self,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Result<Option<T>> {
        let (sender, answer) = mpsc::sync_channel(1);
        let closed = until_closed(self.closing_time.subscribe());
        if let Some(runtime) = &self.runtime {
            runtime.spawn(async move {
                let answer = tokio::select! {
                    answer = request => answer,
                    () = closed => Err(given_up("the node is stopping".into())),
                };
                sender.send(answer).ok();
            });
        }
        let cause = match answer.recv() {
            Ok(Ok(answer)) => return Ok(Some(answer)),
            Ok(Err(object_store::Error::NotFound { .. })) => return Ok(None),
            Ok(Err(error)) => first_cause(&error),
            Err(error) => error.to_string(),
        };
        let cause = format!("{}: {cause}", self.settings.url);
        *self.failure.lock() = Some((Instant::now(), cause.clone()));
        Err(Error::Bucket(cause))
    }

    fn absent(&self, name: &str) -> Error {
        Error::Bucket(format!("{} does not exist, or has no {name}", self.settings.url))
    }

    /// Fetches an object, with the state on which a later upload can be made conditional.
    pub(super) fn find_and_see(&self, name: &str) -> Result<Option<(Vec<u8>, Seen)>> {
        self.call(name, async |objects, path| {
            let object = objects.get(&path).await?;
            let seen = Seen::by_tag(object.meta.e_tag.clone());
            Ok((object.bytes().await?.into(), seen))
        })
    }

    pub(super) fn find(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.find_and_see(name)?.map(|(bytes, _)| bytes))
    }

    pub(super) fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.find(name)?.ok_or_else(|| self.absent(name))
    }

    fn head(&self, name: &str) -> Result<Option<ObjectMeta>> {
        self.call(name, async |objects, path| objects.head(&path).await)
    }

    pub(super) fn length(&self, name: &str) -> Result<Option<u64>> {
        Ok(self.head(name)?.map(|object| object.size))
    }

    /// Looks at an object's state without fetching it.
    pub(super) fn see(&self, name: &str) -> Result<Seen> {
        Ok(self.head(name)?.map_or(Seen::Absent, |object| Seen::by_tag(object.e_tag)))
    }

    /// Writes an object if it is still as it was `seen`, and otherwise gives `None`.
    /// A bucket that takes no conditions just writes it.
    pub(super) fn replace(&self, name: &str, bytes: Vec<u8>, seen: &Seen) -> Result<Option<Seen>> {
        let payload = PutPayload::from(bytes);
        if self.takes_conditions.load(Ordering::Relaxed) {
            match self.upload(name, payload.clone(), seen.as_condition())? {
                Upload::Stored(stored) => return Ok(Some(self.note_stored(stored))),
                Upload::Raced => return Ok(None),
                Upload::ConditionFailed if self.see(name)? != *seen => return Ok(None),
                // A store that fails a condition which holds is no better than one that knows none.
                Upload::ConditionFailed | Upload::ConditionUnknown => {
                    tracing::info!("the bucket takes no conditional writes: stop this node before another takes over");
                    self.takes_conditions.store(false, Ordering::Relaxed);
                }
            }
        }
        match self.upload(name, payload, PutMode::Overwrite)? {
            Upload::Stored(stored) => Ok(Some(self.note_stored(stored))),
            _ => Err(Error::Bucket(format!("{} does not take {name}", self.settings.url))),
        }
    }

    fn upload(&self, name: &str, payload: PutPayload, condition: PutMode) -> Result<Upload> {
        let limit = SILENCE_TIMEOUT + Duration::from_secs(payload.content_length() as u64 / SLOWEST_UPLOAD_BYTES_PER_S);
        let is_conditional = condition != PutMode::Overwrite;
        let uploads = self.uploads.clone();
        let path = ObjectPath::from(name);
        let answer = self.wait_for(async move {
            match timeout(limit, uploads.put_opts(&path, payload, condition.into())).await {
                Ok(Ok(stored)) => Ok(Upload::Stored(stored)),
                Ok(Err(error)) if is_conditional => as_refusal(error),
                Ok(Err(error)) => Err(error),
                Err(_) => Err(given_up(format!("{path} was not taken within {} s", limit.as_secs()))),
            }
        })?;
        answer.ok_or_else(|| Error::Bucket(format!("{} does not exist", self.settings.url)))
    }

    fn note_stored(&self, stored: PutResult) -> Seen {
        // "null" is the version of an object that the next upload overwrites.
        let is_versioned = stored.version.is_some_and(|version| !["", "null"].contains(&version.as_str()));
        if is_versioned && !self.has_given_versions.swap(true, Ordering::Relaxed) {
            tracing::info!("the bucket keeps old versions of objects: give it a lifecycle rule that deletes them");
        }
        Seen::by_tag(stored.e_tag)
    }

    pub(super) fn delete(&self, name: &str) -> Result<()> {
        self.call(name, async |objects, path| objects.delete(&path).await).map(drop)
    }

    pub(super) fn list(&self, folder: &str) -> Result<Vec<String>> {
        let names = self.call(folder, async |objects, path| {
            objects.list(Some(&path)).map_ok(|object| object.location.to_string()).try_collect().await
        });
        Ok(names?.unwrap_or_default())
    }

    /// Reads part of an object that never changes, through the cache. Past its end, `out` is left as it is.
    pub(super) fn read_at(&self, name: &str, mut out: &mut [u8], mut offset: u64) -> Result<()> {
        while !out.is_empty() {
            let start = offset - offset % BLOCK_BYTES;
            let block = self.blocks.get_or_insert_with(&(name.to_owned(), start), || self.fetch_block(name, start))?;
            let available = block.get((offset - start) as usize..).unwrap_or_default();
            let (filled, rest) = out.split_at_mut(available.len().min(out.len()));
            filled.copy_from_slice(&available[..filled.len()]);
            let is_last_block = (block.len() as u64) < BLOCK_BYTES;
            if is_last_block {
                break;
            }
            offset += filled.len() as u64;
            out = rest;
        }
        Ok(())
    }

    fn fetch_block(&self, name: &str, start: u64) -> Result<Arc<Vec<u8>>> {
        if let Some((time, cause)) = &*self.failure.lock()
            && time.elapsed() < PAUSE_AFTER_FAILURE
        {
            return Err(Error::Bucket(cause.clone()));
        }
        let range = start..start + BLOCK_BYTES;
        let block = self.call(name, async move |objects, path| objects.get_range(&path, range).await)?;
        Ok(Arc::new(block.ok_or_else(|| self.absent(name))?.to_vec()))
    }
}

async fn until_closed(mut closing_time: watch::Receiver<Option<Instant>>) {
    let time = closing_time.wait_for(Option::is_some).await.ok().and_then(|time| *time);
    if let Some(time) = time {
        sleep_until(time).await;
    }
}

fn given_up(reason: String) -> object_store::Error {
    object_store::Error::Generic { store: "S3", source: reason.into() }
}

/// Tells an answer to an upload's condition from a failure. The library gives the status only within its message.
fn as_refusal(error: object_store::Error) -> object_store::Result<Upload> {
    let message = first_cause(&error);
    match error {
        _ if message.contains("409 Conflict") => Ok(Upload::Raced),
        _ if message.contains("501 Not Implemented") || message.contains("NotImplemented") => {
            Ok(Upload::ConditionUnknown)
        }
        object_store::Error::Precondition { .. } | object_store::Error::AlreadyExists { .. } => {
            Ok(Upload::ConditionFailed)
        }
        error => Err(error),
    }
}

/// Gives the innermost cause, on one short line. The outer messages of `object_store` repeat the whole request.
fn first_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let first = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    first.to_string().split_whitespace().collect::<Vec<_>>().join(" ").chars().take(300).collect()
}

impl Drop for Bucket {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{net::TcpListener, thread};

    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_that_is_stopping_gives_up_an_upload() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let settings = json!({
            "url": "s3://news",
            "endpoint": format!("http://{}", silent.local_addr().unwrap()),
            "access_key_id": "made-up-id",
            "secret_access_key": "made-up-secret",
        });
        let bucket = Bucket::open(&serde_json::from_value(settings).unwrap()).unwrap();
        thread::scope(|scope| {
            let upload = scope.spawn(|| bucket.replace("object", vec![0; 100], &Seen::Absent));
            let _connection = silent.accept().unwrap();
            bucket.wind_down(Duration::ZERO);
            let error = upload.join().unwrap().unwrap_err().to_string();
            assert!(error.contains("the node is stopping"), "{error}");
        });
    }
}
