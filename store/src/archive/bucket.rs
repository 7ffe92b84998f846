//! An S3-compatible store, for callers that block.

use std::{
    env, fs,
    path::Path,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use futures::TryStreamExt;
use object_store::{
    ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    path::Path as ObjectPath,
    prefix::PrefixStore,
};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::runtime::{self, Runtime};

use super::{
    names::{PackName, Snapshot},
    packs::ByLength,
};
use crate::{Error, Result, disk};

pub(super) const STATE: &str = "state.json";
/// In `archive/`.
pub(super) const LINK: &str = "bucket.json";
pub(super) const VERSION: u32 = 1;
/// An object cannot grow, so a pack that does is kept in parts.
pub(super) const PART_BYTES: u64 = 1 << 20;
const BLOCK_BYTES: u64 = 256 << 10;
const MIN_CACHE: ByteSize = ByteSize::mib(4);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
/// After a failure, reads fail at once for this long, so that readers do not pile up.
const REST: Duration = Duration::from_secs(1);

/// `[bucket]` in `compeer.toml`.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BucketSettings {
    /// `s3://BUCKET` or `s3://BUCKET/PREFIX`
    pub url: String,
    /// Without one, Amazon's.
    pub(super) endpoint: Option<String>,
    region: Option<String>,
    access_key_id: Option<String>,
    secret_access_key: Option<String>,
    /// Whether this node serves what another writes there.
    #[serde(default)]
    pub read_only: bool,
    /// Whether sealed packs stay on the local disk too.
    #[serde(default)]
    pub(super) keep_local: bool,
    #[serde(default = "default_cache")]
    cache: ByteSize,
}

fn default_cache() -> ByteSize {
    ByteSize::mib(64)
}

/// What a bucket holds. It is written last.
#[derive(Serialize, Deserialize)]
pub(super) struct State {
    pub(super) version: u32,
    /// Drawn once, by the first node to write there.
    pub(super) archive: String,
    /// Drawn at each writing.
    pub(super) token: String,
    #[serde(flatten)]
    pub(super) snapshot: Snapshot,
}

/// What an archive knows of its bucket.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) version: u32,
    pub(super) archive: Option<String>,
    /// It follows on from a state that has one of these.
    pub(super) tokens: Vec<String>,
    /// A hash of what was last written there in full.
    pub(super) published: Option<String>,
}

impl Link {
    pub(super) fn load(archive: &Path) -> Result<Self> {
        let path = archive.join(LINK);
        let bytes = disk::or_absent(fs::read(&path).map(Some), &path)?;
        bytes.map_or(Ok(Self { version: VERSION, ..Self::default() }), |bytes| versioned(&bytes, &path))
    }

    pub(super) fn save(&self, archive: &Path) -> Result<()> {
        disk::write_whole(&archive.join(LINK), &json(self))
    }
}

pub(super) fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it has only text for keys")
}

/// Reads JSON that has a `version`.
pub(super) fn versioned<T: DeserializeOwned>(json: &[u8], path: &Path) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    if serde_json::from_slice(json).is_ok_and(|Versioned { version }| version > VERSION) {
        return Err(Error::Newer(path.to_owned()));
    }
    serde_json::from_slice(json).map_err(|_| Error::DamagedFile(path.to_owned()))
}

pub(super) fn part_path(name: PackName, part: u64) -> String {
    format!("{}.{part:03}", name.path("gz"))
}

pub(super) struct Bucket {
    pub(super) settings: BucketSettings,
    objects: Arc<PrefixStore<AmazonS3>>,
    /// Its own, since callers may be on any thread. Empty only while it is dropped.
    runtime: Option<Runtime>,
    blocks: Cache<(String, u64), Arc<Vec<u8>>, ByLength>,
    failure: Mutex<Option<(Instant, String)>>,
}

impl Bucket {
    /// Contacts nobody yet.
    pub(super) fn open(settings: &BucketSettings) -> Result<Arc<Self>> {
        let mistake = |mistake: &str| Error::Refused(format!("[bucket] in compeer.toml: {mistake}"));
        let place = settings.url.strip_prefix("s3://").map(|place| place.split_once('/').unwrap_or((place, "")));
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._/".contains(&byte));
        let place = place.filter(|&(name, prefix)| !name.is_empty() && is_plain(name) && is_plain(prefix));
        let (name, prefix) =
            place.ok_or_else(|| mistake("url must be like s3://bucket/prefix, in letters, digits and -._"))?;
        if settings.cache < MIN_CACHE {
            return Err(mistake("cache must be at least \"4 MiB\""));
        }
        let client = ClientOptions::new().with_allow_http(true).with_connect_timeout(CONNECT_TIMEOUT);
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(name)
            .with_region(settings.region.as_deref().unwrap_or("us-east-1"))
            .with_client_options(client.with_timeout_disabled().with_read_timeout(SILENCE_TIMEOUT))
            .with_retry(RetryConfig { max_retries: 2, retry_timeout: CONNECT_TIMEOUT, ..RetryConfig::default() });
        if let Some(endpoint) = &settings.endpoint {
            let is_sound = endpoint.parse::<url::Url>().is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
            if !is_sound || !endpoint.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(mistake("endpoint must be like https://s3.example.org"));
            }
            builder = builder.with_endpoint(endpoint.trim_end_matches('/'));
        }
        let key = |setting: &Option<String>, variable| {
            setting.clone().or_else(|| env::var(variable).ok()).map(|key| key.trim().to_owned())
        };
        let id = key(&settings.access_key_id, "AWS_ACCESS_KEY_ID");
        builder = match (id, key(&settings.secret_access_key, "AWS_SECRET_ACCESS_KEY")) {
            (Some(id), Some(secret)) if is_plain(&id) => builder.with_access_key_id(id).with_secret_access_key(secret),
            // Otherwise the library would ask the machine's cloud for keys, which nobody has named.
            (None, None) => builder.with_skip_signature(true),
            _ => return Err(mistake("give both access_key_id and secret_access_key, as they were issued")),
        };
        let objects = builder.build().map_err(|error| mistake(&error.to_string()))?;
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Arc::new(Self {
            settings: settings.clone(),
            objects: Arc::new(PrefixStore::new(objects, prefix)),
            runtime: Some(runtime.map_err(|error| Error::Bucket(error.to_string()))?),
            blocks: Cache::with_weighter(64, settings.cache.as_u64(), ByLength),
            failure: Mutex::default(),
        }))
    }

    /// Gives `None` if there is no such object.
    fn call<T: Send + 'static, F>(
        &self,
        name: &str,
        request: impl FnOnce(Arc<PrefixStore<AmazonS3>>, ObjectPath) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let ((sender, answer), request) = (mpsc::sync_channel(1), request(self.objects.clone(), name.into()));
        self.runtime.as_ref().map(|runtime| runtime.spawn(async move { sender.send(request.await).ok() }));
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

    pub(super) fn find(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.call(name, async |objects, path| Ok(objects.get(&path).await?.bytes().await?.into()))
    }

    pub(super) fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.find(name)?.ok_or_else(|| self.absent(name))
    }

    pub(super) fn length(&self, name: &str) -> Result<Option<u64>> {
        self.call(name, async |objects, path| Ok(objects.head(&path).await?.size))
    }

    pub(super) fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let put = self.call(name, async move |objects, path| objects.put(&path, bytes.into()).await)?;
        put.map(drop).ok_or_else(|| self.absent("room"))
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

    pub(super) fn state(&self) -> Result<Option<State>> {
        self.find(STATE)?.map(|json| versioned(&json, &Path::new(&self.settings.url).join(STATE))).transpose()
    }

    /// Reads part of an object that never changes, through the cache. Past its end, `out` is left as it is.
    pub(super) fn read_at(&self, name: &str, mut out: &mut [u8], mut offset: u64) -> Result<()> {
        while !out.is_empty() {
            let start = offset - offset % BLOCK_BYTES;
            let block = self.blocks.get_or_insert_with(&(name.to_owned(), start), || {
                if let Some((_, cause)) = self.failure.lock().as_ref().filter(|(time, _)| time.elapsed() < REST) {
                    return Err(Error::Bucket(cause.clone()));
                }
                let block = self
                    .call(name, async move |objects, path| objects.get_range(&path, start..start + BLOCK_BYTES).await);
                Ok(Arc::new(block?.ok_or_else(|| self.absent(name))?.to_vec()))
            })?;
            let known = block.get((offset - start) as usize..).unwrap_or_default();
            let (filled, rest) = out.split_at_mut(known.len().min(out.len()));
            filled.copy_from_slice(&known[..filled.len()]);
            if (block.len() as u64) < BLOCK_BYTES {
                break;
            }
            (offset, out) = (offset + filled.len() as u64, rest);
        }
        Ok(())
    }
}

/// The library's own messages repeat the whole request.
fn first_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let first = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    first.to_string().split_whitespace().collect::<Vec<_>>().join(" ").chars().take(300).collect()
}

impl Drop for Bucket {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
