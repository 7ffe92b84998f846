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
    /// Writes a row under each of an article's numbers, and counts the article in its groups.
    pub(super) fn number(&mut self, held: &Held, editions: Editions, card: &Card<'_>) {
        if editions.is_empty() {
            return;
        }
        let mut encoded = encode(card);
        if card.numbers.len() > MAX_REPEATS {
            // The card gets a row of its own, and the rows under the numbers get an empty one.
            self.kv.set(&key::card(held.seq, editions), Some(&encoded));
            encoded.clear();
        }
        let row = encode(&Numbered { seq: held.seq, day: held.day, editions, card: &encoded });
        for &(group, number) in &card.numbers {
            self.kv.set(&key::number(group, number), Some(&row));
            let extents = &mut self.groups.get_mut(group).extents;
            for edition in editions.iter() {
                let extent = &mut extents[edition as usize];
                extent.low = if extent.count == 0 { number } else { extent.low.min(number) };
                extent.count += 1;
                extent.high = extent.high.max(number);
            }
        }
    }

    /// Takes an article from the numbers of one entry.
    /// Its rows stay, in no edition, to show that the numbers have been used.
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

    /// Finds the lowest number in a range that has an article in the edition.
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

    /// Works out an article's whole key from the id in its overview,
    /// since the index files it under only half of the key.
    pub(crate) fn full_key(&self, held: &Held) -> Result<Key> {
        self.id(held).map(|id| id.key())
    }

    pub(crate) fn id(&self, held: &Held) -> Result<MessageId> {
        let encoded = self.card(&held.entries[0])?;
        let card: Card<'_> = decode(&encoded)?;
        let id = MessageId::from_bytes(card.overview.field(3));
        id.ok_or_else(|| Error::Index("an overview has no id".into()))
    }

    /// An entry's numbers as the archive has them.
    pub(crate) fn named(&self, entry: &Entry) -> Numbers {
        Numbers(entry.numbers.iter().map(|&(group, number)| (self.groups.get(group).name.clone(), number)).collect())
    }

    /// An entry's [`Card`], encoded.
    pub(super) fn card(&self, entry: &Entry) -> Result<Vec<u8>> {
        let no_row = || Error::Index("a number has no row".into());
        let &(group, number) = entry.numbers.first().ok_or_else(no_row)?;
        let row = self.kv.get(&key::number(group, number))?.ok_or_else(no_row)?;
        let Numbered { seq, editions, card, .. } = decode(&row)?;
        if card.is_empty() {
            Ok(self.kv.get(&key::card(seq, editions))?.unwrap_or_default().to_vec())
        } else {
            Ok(card.to_vec())
        }
    }
}
