//! What a bucket says that it holds, and what an archive remembers of that.

use std::path::Path;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    bucket::{Bucket, Seen},
    names::Snapshot,
};
use crate::base::{
    disk,
    error::{Error, Result},
};

const STATE: &str = "state.json";
/// The file in `archive/` that holds the [`Link`].
pub(super) const LINK: &str = "bucket.json";
/// The version of the storage format that a bucket or a backup is written in.
pub(super) const VERSION: u32 = 2;
/// The version of the [`Link`], which is the same in both versions of the storage format.
const LINK_VERSION: u32 = 1;

/// The object `state.json`, which says what a bucket holds. It is written after everything that it names.
#[derive(Serialize, Deserialize)]
pub(super) struct State {
    pub(super) version: u32,
    /// A random id of the archive, drawn by the first node that writes to the bucket.
    pub(super) archive: String,
    /// A random id of this state, drawn anew each time that a state is written.
    pub(super) token: String,
    #[serde(flatten)]
    pub(super) snapshot: Snapshot,
    /// What the object was like when this state was read, so that the next write can be made conditional on it.
    #[serde(skip)]
    seen: Seen,
}

impl State {
    pub(super) fn read(bucket: &Bucket) -> Result<Option<Self>> {
        let Some((json, seen)) = bucket.find_and_see(STATE)? else { return Ok(None) };
        let state: Self = versioned(&json, &Path::new(&bucket.settings.url).join(STATE))?;
        Ok(Some(Self { seen, ..state }))
    }

    /// Writes the state that follows `old`, and has the archive remember it. Gives `None` if `old` has been replaced.
    pub(super) fn write(
        bucket: &Bucket,
        archive: &Path,
        old: Option<&Self>,
        snapshot: Snapshot,
    ) -> Result<Option<Self>> {
        let draw = || format!("{:032x}", rand::random::<u128>());
        let mut link = Link::load(archive)?;
        let state = Self {
            version: VERSION,
            archive: link.archive.get_or_insert_with(draw).clone(),
            token: draw(),
            snapshot,
            seen: Seen::Absent,
        };
        // The write may take effect even if it seems to fail, so the archive accepts both the old state and the new.
        link.tokens = old.into_iter().chain([&state]).map(|state| state.token.clone()).collect();
        link.published = None;
        link.save(archive)?;
        let written = bucket.replace(STATE, json(&state), old.map_or(&Seen::Absent, |old| &old.seen))?;
        Ok(written.map(|seen| Self { seen, ..state }))
    }
}

/// What an archive knows of its bucket.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) version: u32,
    pub(super) archive: Option<String>,
    /// The archive may write to the bucket only if the bucket's state has one of these tokens.
    pub(super) tokens: Vec<String>,
    /// A hash of the last snapshot that was published in full.
    pub(super) published: Option<String>,
}

impl Link {
    pub(super) fn load(archive: &Path) -> Result<Self> {
        let path = archive.join(LINK);
        match disk::read_if_present(&path)? {
            Some(bytes) => versioned(&bytes, &path),
            None => Ok(Self { version: LINK_VERSION, ..Self::default() }),
        }
    }

    pub(super) fn save(&self, archive: &Path) -> Result<()> {
        disk::write_whole(&archive.join(LINK), &json(self))
    }
}

pub(super) fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it has only text for keys")
}

/// Reads JSON that has a field `version`, and fails if that is newer than this program.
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
