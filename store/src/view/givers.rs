//! Says which sources have given each copy of an article.

use std::collections::BTreeMap;

use compeer_protocol::{ContentPrefix, ShortKey, Source, Time};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        error::{Error, Result},
        position::Seq,
    },
    index::tables::GIVERS,
    store::{change::Change, state::Store},
};

/// The topic of the journal's facts about sources that have been undone. It is part of the storage format.
const UNDONE: &str = "undone";

/// What a source has given up to this record and this frame no longer counts.
#[derive(Default, Serialize, Deserialize)]
struct Undone {
    seq: Seq,
    frame: u64,
}

/// One copy of a held article.
#[derive(Debug)]
#[non_exhaustive]
pub struct GivenCopy {
    /// The hash that tells this copy from the others.
    pub content: ContentPrefix,
    /// Whether this copy is the one that readers get.
    pub is_served: bool,
    /// The sources that have given the copy, in order. The first is missing if its record is damaged.
    pub sources: Vec<Source>,
}

impl Store {
    /// The copies of an article, oldest first. There are none unless it is held.
    pub fn given_copies(&self, key: ShortKey) -> Result<Vec<GivenCopy>> {
        let (held, records) = {
            let index = self.index.read();
            let Some(held) = index.held(key)?.filter(|held| !held.is_outline()) else { return Ok(Vec::new()) };
            let records = if held.variants.is_empty() { Vec::new() } else { index.copies(key)? };
            (held, records)
        };
        let mut copies = Vec::<GivenCopy>::new();
        for (seq, content) in records.into_iter().chain([(held.seq, held.content)]) {
            if copies.iter().all(|copy| copy.content != content) {
                let sources = self.sources_of(key.of_copy(content), seq)?;
                copies.push(GivenCopy { content, is_served: content == held.content, sources });
            }
        }
        Ok(copies)
    }

    fn sources_of(&self, copy: ShortKey, record: Seq) -> Result<Vec<Source>> {
        let undone = |source: &Source| self.fact::<Undone>(UNDONE, source.whole()).map(Option::unwrap_or_default);
        let mut sources = Vec::new();
        match self.read(record) {
            Ok(stored) if record > undone(&stored.origin.source)?.seq => sources.push(stored.origin.source),
            Ok(_) | Err(Error::Damaged(_)) => {}
            Err(error) => return Err(error),
        }
        let later = GIVERS.get(&self.index.read().kv, copy)?.unwrap_or_default();
        for (source, frame) in later {
            if frame > undone(&source)?.frame && !sources.contains(&source) {
                sources.push(source);
            }
        }
        Ok(sources)
    }

    /// The first source of an article's served copy. That is the one in its record, unless it has been undone.
    pub(crate) fn standing_source(&self, key: ShortKey, recorded: Source) -> Result<Source> {
        if self.fact::<Undone>(UNDONE, recorded.whole())?.is_none() {
            return Ok(recorded);
        }
        let served = self.given_copies(key)?.into_iter().filter(|copy| copy.is_served);
        Ok(served.flat_map(|copy| copy.sources).next().unwrap_or(recorded))
    }

    /// Notes that these sources have given copies which were held already. Each source is noted once for a copy.
    pub fn note_givers(&self, duplicates: Vec<(ShortKey, ContentPrefix, Source)>, now: Time) -> Result<()> {
        let mut given = BTreeMap::<_, Vec<_>>::new();
        for (key, content, source) in duplicates {
            let whole = source.whole();
            let is_new =
                |copy: &GivenCopy| copy.content == content && copy.sources.iter().all(|old| old.whole() != whole);
            if self.given_copies(key)?.iter().any(is_new) {
                given.entry(source).or_default().push(key.of_copy(content));
            }
        }
        self.change(given.into_iter().map(|(source, copies)| Change::Gave(source, copies)).collect(), now)
    }

    /// The change after which nothing that a source has given until now counts as given by it.
    pub fn disowning(&self, source: &Source) -> Change {
        let progress = &self.index.read().progress;
        Change::fact(UNDONE, source.whole(), Some(&Undone { seq: progress.seq, frame: progress.frame }))
    }
}
