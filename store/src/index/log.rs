//! The log: the order in which articles came, changed and went.

use compeer_protocol::{ShortKey, Time};

use super::{
    articles::Index,
    tables::{ARTICLES, CHANGES, TIMES},
};
use crate::base::{
    error::Result,
    position::{Mark, Seq},
};

impl Index {
    /// Reads up to `limit` entries of the log after a mark. The arrival of an article that has since gone is left out.
    pub(crate) fn marks_after(&self, after: Mark, limit: usize) -> Result<Vec<(Mark, ShortKey)>> {
        if after >= self.progress.mark() {
            return Ok(Vec::new());
        }
        let changes =
            CHANGES.scan(&self.kv, after..=Mark::END).filter(|row| !matches!(row, Ok((mark, _)) if *mark == after));
        let mut entries = changes.take(limit).collect::<Result<Vec<_>>>()?;
        // Without this end, each page would pass again over the deleted rows of all articles that have expired since.
        let end = match entries.last() {
            Some((last_change, _)) if entries.len() == limit => last_change.seq,
            _ => Seq(u64::MAX),
        };
        if after.seq < end {
            for row in ARTICLES.scan(&self.kv, after.seq.next()..=end).take(limit) {
                let (arrival, article) = row?;
                entries.push((Mark::from(arrival), article.key));
            }
        }
        entries.sort_by_key(|&(mark, _)| mark);
        entries.truncate(limit);
        Ok(entries)
    }

    /// The article that arrived with a record or was replaced by it, if that article is still held.
    pub(super) fn key_of_record(&self, seq: Seq) -> Result<Option<ShortKey>> {
        match ARTICLES.get(&self.kv, seq)? {
            Some(article) => Ok(Some(article.key)),
            None => CHANGES.get(&self.kv, seq.into()),
        }
    }

    /// The first mark at or after a time, if anything has happened since.
    pub(crate) fn first_mark_from(&self, time: Time) -> Result<Option<Mark>> {
        let first = TIMES.scan(&self.kv, time..=Time(i64::MAX)).next().transpose()?;
        Ok(first.map(|(_, mark)| mark))
    }

    /// Notes that something has become of an article, at the mark that the index has reached.
    pub(super) fn log_change(&mut self, key: ShortKey, time: Time) {
        self.note_time(time);
        CHANGES.put(&mut self.kv, self.progress.mark(), &key);
    }

    /// Notes the time of the mark that the index has reached.
    /// A time that is earlier than one before it, as an older archive may have, counts as that one.
    pub(super) fn note_time(&mut self, time: Time) {
        if Some(time) > self.progress.latest {
            self.progress.latest = Some(time);
            TIMES.put(&mut self.kv, time, &self.progress.mark());
        }
    }
}
