//! The ways in which an article leaves the index: removal, cancel, damage and expiry.

use std::{collections::BTreeSet, ops::Range};

use compeer_protocol::{Edition, Key, ShortKey};

use super::{
    articles::Index,
    bar_id::BarId,
    pyramid::Gathered,
    rows::{Held, Known, Tombstone},
    tables::{CANCELLATIONS, CHANGES, COPIES, EXPIRED_RECORDS, LOSSES, TOMBSTONES, VACANCIES, WITHHELD},
};
use crate::{
    archive::{
        event::{Event, Loss, Removal},
        record::{Numbers, OUTLINE_CONTENT},
    },
    base::{
        error::Result,
        position::{Mark, Seq},
    },
};

const LOSSES_IN_A_FRAME: usize = 1024;

impl Index {
    /// Takes an article out of its groups, the pyramid and the log.
    pub(super) fn take_out(&mut self, key: Key, held: &Held, gathered: &mut Gathered) -> Result<()> {
        for entry in &held.entries {
            self.unnumber(held, entry)?;
        }
        if held.seq != held.arrival().seq {
            CHANGES.delete(&mut self.kv, held.seq.into());
        }
        self.count_out(key, held, gathered);
        self.delete_held(held)?;
        self.drop_request(held)
    }

    /// The event that removes an article as it is now.
    pub(crate) fn tombstone(&self, key: Key, reason: Removal, lock: Option<String>) -> Result<Event> {
        let held = self.held(key.short())?;
        let entries = held.iter().flat_map(|held| &held.entries);
        let numbers = Numbers(entries.flat_map(|entry| self.named(entry).0).collect());
        Ok(Event::Remove { key, reason, seq: held.map(|held| held.seq), numbers, lock, text_only: false })
    }

    /// Bars one text of an article, and leaves its id free for another.
    pub(super) fn cancel(
        &mut self,
        key: Key,
        reason: Removal,
        lock: Option<&str>,
        held: Option<Held>,
        gathered: &mut Gathered,
    ) -> Result<()> {
        let short = key.short();
        match (lock, &held) {
            (Some(lock), _) => self.bar_for_good(BarId::of_lock(short, lock), reason),
            (None, Some(held)) => self.bar_for_good(BarId::of_text(short, held.content), reason),
            (None, None) => {}
        }
        self.remember_any_expiry(short)?;
        if let Some(held) = held {
            self.note_remains(&held)?;
            self.take_out(key, &held, gathered)?;
            CANCELLATIONS.put(&mut self.kv, self.progress.mark(), &(short, held.day));
        } else if matches!(self.known(short)?, Some(Known::Removed)) {
            return Ok(());
        }
        if !self.copies(short)?.is_empty() {
            VACANCIES.put(&mut self.kv, short, &());
        }
        TOMBSTONES.put(&mut self.kv, short, &Tombstone::Cancelled);
        self.forget_loss(short)
    }

    /// Refuses every text under an id.
    pub(super) fn remove(
        &mut self,
        key: Key,
        reason: Removal,
        seq: Option<Seq>,
        held: Option<Held>,
        gathered: &mut Gathered,
    ) -> Result<()> {
        if reason != Removal::Notice {
            WITHHELD.delete(&mut self.kv, key.short());
        } else if !matches!(self.known(key.short())?, Some(Known::Removed)) {
            WITHHELD.put(&mut self.kv, key.short(), &(key, seq));
        }
        self.remember_any_expiry(key.short())?;
        if let Some(held) = held {
            self.note_remains(&held)?;
            self.take_out(key, &held, gathered)?;
        }
        TOMBSTONES.put(&mut self.kv, key.short(), &Tombstone::Removed);
        self.forget_loss(key.short())
    }

    /// Undoes a removal by notice.
    pub(super) fn lift(&mut self, key: ShortKey) -> Result<()> {
        if self.is_withheld(key)? {
            TOMBSTONES.delete(&mut self.kv, key);
            self.progress.forgettings += 1;
        }
        WITHHELD.delete(&mut self.kv, key);
        Ok(())
    }

    /// Describes a held article well enough to give it its numbers back, should its record be lost.
    pub(crate) fn loss_of(&self, held: &Held) -> Result<Loss> {
        let id = self.id(held)?;
        Ok(Loss { key: id.key().short(), id: Some(id), content: held.content, entries: self.named_entries(held) })
    }

    /// Each of an article's sets of numbers, with the narrowest edition that has them.
    pub(crate) fn named_entries(&self, held: &Held) -> Vec<(Edition, Numbers)> {
        held.entries.iter().filter_map(|entry| Some((entry.editions.iter().min()?, self.named(entry)))).collect()
    }

    /// Gives a `Lost` event for each held article whose record is in `range` and gone. The events are cut into frames.
    pub(crate) fn losses(
        &self,
        range: Range<Seq>,
        is_gone: impl Fn(Seq, ShortKey) -> Result<bool>,
    ) -> Result<Vec<Vec<Event>>> {
        let mut losses = Vec::new();
        let mut after = Mark { seq: Seq(range.start.0.saturating_sub(1)), step: u32::MAX };
        while after.seq < range.end {
            let entries = self.marks_after(after, LOSSES_IN_A_FRAME)?;
            let Some(&(last, _)) = entries.last() else { break };
            after = last;
            for (Mark { seq, step }, key) in entries {
                let is_a_record = step == 0 && range.contains(&seq);
                if is_a_record
                    && is_gone(seq, key)?
                    && let Some(held) = self.held(key)?.filter(|held| held.seq == seq)
                {
                    losses.push(Event::Lost(self.loss_of(&held)?));
                }
            }
        }
        Ok(losses.chunks(LOSSES_IN_A_FRAME).map(<[_]>::to_vec).collect())
    }

    /// Notes that a record cannot be read, from what its pack's table says of it.
    pub(crate) fn apply_loss(&mut self, loss: &Loss) -> Result<()> {
        // If another text is held so far, the lost record had replaced it,
        // and so the held one must not be served either.
        let Some(held) = self.held(loss.key)?.filter(|held| held.content != loss.content) else {
            return self.note_loss(loss);
        };
        let loss = Loss { content: loss.content, ..self.loss_of(&held)? };
        let mut gathered = Gathered::default();
        self.lose(&loss, Some(held), &mut gathered)?;
        self.update_cells(gathered)
    }

    pub(super) fn lose(&mut self, loss: &Loss, held: Option<Held>, gathered: &mut Gathered) -> Result<()> {
        if let Some(held) = held {
            self.take_out(self.full_key(&held)?, &held, gathered)?;
            // A tombstone from before the article was held must not count again.
            TOMBSTONES.delete(&mut self.kv, loss.key);
            if held.content != loss.content {
                self.note_copy(loss.key, held.seq, held.content, true)?;
            }
        }
        self.note_loss(loss)
    }

    /// Retires a lost article's numbers. The article is then awaited, unless it is known by another record.
    fn note_loss(&mut self, loss: &Loss) -> Result<()> {
        self.lose_trace(loss.key);
        for (_, numbers) in &loss.entries {
            self.retire(numbers);
        }
        // A lost outline is not awaited, since it is fetched again when its group is read.
        if *loss.content.as_bytes() == OUTLINE_CONTENT {
            self.remember_numbers(loss.key, &loss.entries);
            return Ok(());
        }
        if self.known(loss.key)?.is_none() {
            self.progress.totals.damaged += u64::from(self.loss(loss.key)?.is_none());
            self.progress.forgettings += 1;
            LOSSES.put(&mut self.kv, loss.key, loss);
        }
        Ok(())
    }

    pub(super) fn forget_loss(&mut self, key: ShortKey) -> Result<()> {
        if self.loss(key)?.is_some() {
            LOSSES.delete(&mut self.kv, key);
            self.progress.totals.damaged -= 1;
        }
        Ok(())
    }

    /// Forgets an article's copies, and has the records of all of them erased from their packs.
    pub(super) fn give_up_records(&mut self, key: ShortKey, held: Option<&Held>) -> Result<()> {
        let copies = self.copies(key)?;
        let mut variants: BTreeSet<_> = copies.iter().map(|&(_, content)| content).collect();
        if let Some(held) = held {
            variants.remove(&held.content);
        }
        self.progress.totals.variants = self.progress.totals.variants.saturating_sub(variants.len() as u64);
        for seq in copies.iter().map(|copy| copy.0).chain(held.map(|held| held.seq)) {
            COPIES.delete(&mut self.kv, (key, seq));
            EXPIRED_RECORDS.put(&mut self.kv, seq, &());
        }
        Ok(())
    }

    pub(super) fn expire(&mut self, keys: &[ShortKey], numbers: &Numbers, gathered: &mut Gathered) -> Result<()> {
        let mut is_any_erased = false;
        for &key in keys {
            let held = self.held(key)?;
            self.give_up_records(key, held.as_ref())?;
            match held {
                Some(held) => self.take_out(self.full_key(&held)?, &held, gathered)?,
                None => is_any_erased = true,
            }
            TOMBSTONES.put(&mut self.kv, key, &Tombstone::Expired(self.progress.lapses));
            self.forget_loss(key)?;
        }
        if is_any_erased {
            self.retire(numbers);
        }
        Ok(())
    }
}
