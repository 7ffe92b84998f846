//! The rows that put an article under its numbers.

use compeer_protocol::{ArticleNumber, Edition, Editions, Key, MessageId};

use super::{
    articles::Index,
    groups::GroupId,
    kv::Order,
    rows::{Card, Entry, Held, MAX_REPEATS, Numbered, decode, encode, key},
};
use crate::{
    archive::record::Numbers,
    base::error::{Error, Result},
};

impl Index {
    pub(super) fn number(&mut self, held: &Held, editions: Editions, card: &Card<'_>) {
        if editions.is_empty() {
            return;
        }
        let mut encoded = encode(card);
        if card.numbers.len() > MAX_REPEATS {
            self.kv.set(&key::card(held.seq, editions), Some(&std::mem::take(&mut encoded)));
        }
        let row = encode(&Numbered { seq: held.seq, day: held.day, editions, card: &encoded });
        for &(group, number) in &card.numbers {
            self.kv.set(&key::number(group, number), Some(&row));
            let extents = &mut self.groups.get_mut(group).extents;
            for edition in editions.iter() {
                let extent = &mut extents[edition as usize];
                extent.low = if extent.count == 0 { number } else { extent.low.min(number) };
                (extent.count, extent.high) = (extent.count + 1, extent.high.max(number));
            }
        }
    }

    /// Leaves rows in no edition, which show that the numbers have been used.
    pub(super) fn unnumber(&mut self, held: &Held, entry: &Entry) -> Result<()> {
        if entry.numbers.len() > MAX_REPEATS {
            self.kv.set(&key::card(held.seq, entry.editions), None);
        }
        for &(group, number) in &entry.numbers {
            self.put(
                &key::number(group, number),
                &Numbered { seq: held.seq, day: held.day, editions: Editions::default(), card: &[] },
            );
            for edition in entry.editions.iter() {
                let mut extent = self.groups.get(group).extents[edition as usize];
                extent.count -= 1;
                if extent.low == number && extent.count > 0 {
                    extent.low = self.lowest(group, edition, number, extent.high)?;
                }
                self.groups.get_mut(group).extents[edition as usize] = extent;
            }
        }
        Ok(())
    }

    fn lowest(
        &self,
        group: GroupId,
        edition: Edition,
        from: ArticleNumber,
        to: ArticleNumber,
    ) -> Result<ArticleNumber> {
        for row in self.kv.range(&key::number(group, from), &key::number(group, to), Order::Up) {
            let (key, value) = row?;
            if decode::<Numbered<'_>>(&value)?.editions.contains(edition) {
                return Ok(key::number_in(&key));
            }
        }
        Ok(to)
    }

    /// The index files an article under half of its key, but its overview has the id.
    pub(crate) fn full_key(&self, held: &Held) -> Result<Key> {
        self.id(held).map(|id| id.key())
    }

    pub(crate) fn id(&self, held: &Held) -> Result<MessageId> {
        let id = MessageId::from_bytes(decode::<Card<'_>>(&self.card(&held.entries[0])?)?.overview.field(3));
        id.ok_or_else(|| Error::Index("an overview has no id".into()))
    }

    /// An entry's numbers as the archive has them.
    pub(crate) fn named(&self, entry: &Entry) -> Numbers {
        Numbers(entry.numbers.iter().map(|&(group, number)| (self.groups.get(group).name.clone(), number)).collect())
    }

    /// An entry's [`Card`], encoded.
    pub(super) fn card(&self, entry: &Entry) -> Result<Vec<u8>> {
        let row = entry.numbers.first().map(|&(group, number)| self.kv.get(&key::number(group, number)));
        let row = row.transpose()?.flatten().ok_or_else(|| Error::Index("a number has no row".into()))?;
        let Numbered { seq, editions, card, .. } = decode(&row)?;
        Ok(if card.is_empty() {
            self.kv.get(&key::card(seq, editions))?.unwrap_or_default().to_vec()
        } else {
            card.to_vec()
        })
    }
}
