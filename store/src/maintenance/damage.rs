//! Finding damage, and withholding the articles that it has cost until sound copies come.

use std::{path::Path, sync::Arc};

use compeer_protocol::{Article, ArticleNumber, Edition, GroupName, MessageId, Scope, ShortKey, Time};
use serde::{Deserialize, Serialize};

use crate::{
    archive::{
        backup::scan_copy,
        event::Loss,
        findings::Findings,
        record::{Header, Kind, Origin},
    },
    base::{
        advance::{Advance, report},
        error::Result,
        position::Seq,
    },
    index::tables::{LOSSES, TOMBSTONES},
    store::{arrival::Arrival, lookup::Fate, state::Store},
};

/// An article that is withheld until a sound copy comes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Damaged {
    /// The article's key.
    pub key: ShortKey,
    /// The article's Message-ID, which is unknown if the index was lost too.
    pub message_id: Option<MessageId>,
    /// The article's numbers in Raw.
    pub numbers: Vec<(GroupName, ArticleNumber)>,
}

impl Store {
    /// Reads every byte of the archive. Damaged files are mended, and articles that are lost with them withheld.
    pub fn verify(&self, now: Time, advance: Advance<'_>) -> Result<Findings> {
        let mut findings = Findings::default();
        let mut next = Some(Seq(1));
        let end = self.last_seq();
        while let Some(seq) = next {
            report(advance, seq.0 as usize - 1, end.0 as usize)?;
            next = self.verify_pack(seq, now, &mut findings)?;
        }
        self.verify_journal(&mut findings)?;
        Ok(findings)
    }

    /// Reads both copies of the journal, and mends each from the other.
    pub fn verify_journal(&self, findings: &mut Findings) -> Result<()> {
        self.archive.check_journal(findings)
    }

    /// Does what [`verify`](Self::verify) does for the pack that has record `seq`. Gives the first record of the next
    /// pack, if there is one.
    pub fn verify_pack(&self, seq: Seq, now: Time, findings: &mut Findings) -> Result<Option<Seq>> {
        let checked = self.archive.check_pack(seq, findings)?;
        self.suspects.lock().retain(|seq| !checked.all.contains(seq));
        let writer = &mut *self.writer.lock();
        self.prepare(writer)?;
        let losses = self.index.read().losses(checked.all, |seq, _| Ok(!checked.sound.contains(&seq)))?;
        for events in losses {
            self.journal(writer, events, now)?;
        }
        self.pack_after(seq)
    }

    /// The first record of the pack after this record's, if there is one.
    pub fn pack_after(&self, seq: Seq) -> Result<Option<Seq>> {
        let (pack, is_sealed) = self.archive.pack_of(seq)?;
        Ok(Some(pack.end).filter(|&next| next > seq && (next <= self.archive.last_seq() || is_sealed)))
    }

    /// Takes one of the records that readers have found damaged. Its pack should be verified.
    pub fn take_suspect(&self) -> Option<Seq> {
        self.suspects.lock().pop_first()
    }

    /// All articles that are withheld because of damage, in order of key.
    pub fn damaged(&self) -> Result<Vec<Damaged>> {
        let index = self.index.read();
        LOSSES
            .scan_all(&index.kv)
            .map(|row| {
                let (_, Loss { key, id, entries, .. }) = row?;
                let numbers = entries.into_iter().next().map(|(_, numbers)| numbers.0).unwrap_or_default();
                Ok(Damaged { key, message_id: id, numbers })
            })
            .collect()
    }

    /// Whether a record that a backup has, and this archive no longer, is of an article that should still be here.
    pub(crate) fn misses(&self, header: &Header, article: &[u8]) -> Result<bool> {
        let index = self.index.read();
        let key = header.id.key().short();
        Ok(match (index.held(key)?, index.loss(key)?) {
            (Some(held), _) => held.seq == header.seq,
            (None, Some(loss)) => {
                Article::parse(article.to_vec()).is_ok_and(|one| one.content_hash().prefix() == loss.content)
            }
            // A tombstone that has lapsed still has its row.
            (None, None) => header.kind != Kind::Variant && !TOMBSTONES.has(&index.kv, key)? && !index.was_shed(key)?,
        })
    }

    /// Gives `take` the copies of damaged articles that another data directory has, such as a backup.
    pub fn find_copies(&self, folder: &Path, mut take: impl FnMut(Arrival)) -> Result<()> {
        let may_list = Arc::new(Scope::of(Edition::Raw));
        scan_copy(folder, |header, bytes| {
            if header.kind != Kind::Outline
                && self.fate(header.id.key().short()).is_ok_and(|fate| fate == Fate::Damaged)
                && let Ok(article) = Article::parse(bytes.to_vec())
            {
                take(Arrival::new(article, Origin { live: false, ..header.origin }, may_list.clone()));
            }
        })
    }
}
