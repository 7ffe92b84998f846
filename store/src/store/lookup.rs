//! Questions about a whole store, which no view limits: what it knows of an article, its facts and its totals.

use compeer_protocol::{Grade, GroupName, ShortKey};
use serde::de::DeserializeOwned;

use super::state::Store;
use crate::{
    base::{
        error::{Error, Result},
        position::{Mark, Seq},
    },
    index::{
        articles::MAX_FACT_NAME_BYTES,
        groups::Status,
        kv::order::Order,
        rows::{Known, Totals},
        tables::fact_key,
    },
};

/// What has become of an article here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// Nothing is known of the article, so it would be taken.
    Unknown,
    /// The article is held and served.
    Held,
    /// The article was cancelled, superseded or taken down. Only a takedown also keeps other texts from its id.
    Removed,
    /// The article has expired, and is refused until retention is widened.
    Expired,
    /// The article's record is damaged, so it is withheld until a sound copy comes.
    Damaged,
}

impl Store {
    /// Whether the article is held, or its id has a tombstone. After a cancel it is wanted again, since what was
    /// cancelled may have been a forgery.
    pub fn knows(&self, key: ShortKey) -> Result<bool> {
        self.index.read().knows(key)
    }

    /// Whether every text is refused under that id, as after a takedown.
    pub fn is_taken_down(&self, key: ShortKey) -> Result<bool> {
        Ok(matches!(self.index.read().known(key)?, Some(Known::Removed)))
    }

    /// The grade of an article that is held.
    pub fn grade(&self, key: ShortKey) -> Result<Option<Grade>> {
        self.index.read().grade(key)
    }

    /// What has become of an article. This tells more than [`knows`](Self::knows).
    pub fn fate(&self, key: ShortKey) -> Result<Fate> {
        let index = self.index.read();
        Ok(match index.known(key)? {
            Some(Known::Held(_)) => Fate::Held,
            Some(Known::Removed | Known::Cancelled) => Fate::Removed,
            Some(Known::Expired) => Fate::Expired,
            None if index.loss(key)?.is_some() => Fate::Damaged,
            None => Fate::Unknown,
        })
    }

    /// Whether this is a read-only node, which serves what another node keeps in a bucket.
    pub fn is_read_only(&self) -> bool {
        self.archive.is_read_only()
    }

    /// One value kept by [`Change::fact`](super::change::Change::fact).
    pub fn fact<T: DeserializeOwned>(&self, topic: &str, name: impl ToString) -> Result<Option<T>> {
        let name = name.to_string();
        if name.len() > MAX_FACT_NAME_BYTES {
            return Ok(None);
        }
        let json = self.index.read().kv.get(&fact_key(topic, name.as_bytes()))?;
        json.map(|json| parse_fact(&json)).transpose()
    }

    /// Every name and value under a topic, by name.
    pub fn facts<T: DeserializeOwned>(&self, topic: &str) -> Result<Vec<(String, T)>> {
        self.facts_starting_with(topic, "")
    }

    /// Every value under a topic whose name starts with `prefix`, with the rest of its name, by name.
    pub fn facts_starting_with<T: DeserializeOwned>(&self, topic: &str, prefix: &str) -> Result<Vec<(String, T)>> {
        let index = self.index.read();
        let first = fact_key(topic, prefix.as_bytes());
        let last = fact_key(topic, &[prefix.as_bytes(), b"\xff"].concat());
        let read = |key: &[u8], json: &[u8]| {
            Ok((String::from_utf8_lossy(&key[first.len()..]).into_owned(), parse_fact(json)?))
        };
        index.kv.read_range(&first, &last, Order::Up, read).collect()
    }

    /// How much the store holds.
    pub fn totals(&self) -> Totals {
        self.index.read().progress.totals
    }

    /// The last record committed.
    pub fn last_seq(&self) -> Seq {
        self.index.read().progress.seq
    }

    /// The end of the log.
    pub fn last_mark(&self) -> Mark {
        self.index.read().progress.mark()
    }

    /// The keys of up to `limit` articles that came, changed or went after a mark, and the last one's mark.
    pub fn changes_after(&self, after: Mark, limit: usize) -> Result<(Vec<ShortKey>, Mark)> {
        let changes = self.index.read().marks_after(after, limit)?;
        Ok((changes.iter().map(|&(_, key)| key).collect(), changes.last().map_or(after, |&(mark, _)| mark)))
    }

    /// A random number that changes whenever the index is rebuilt. Show it to nobody, since callers use it as a secret.
    pub fn epoch(&self) -> u64 {
        self.index.read().progress.epoch
    }

    /// Whether a group has been neither listed nor withdrawn.
    pub fn is_unlisted(&self, group: &GroupName) -> bool {
        self.index.read().groups.named(group.as_str()).is_none_or(|(_, state)| state.status == Status::Unlisted)
    }

    /// Room left on the archive's disk.
    pub fn free_bytes(&self) -> Result<u64> {
        self.archive.free_bytes()
    }
}

fn parse_fact<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|_| Error::Newer("archive".into()))
}
