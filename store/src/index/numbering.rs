//! The rows that put an article under its numbers.

use byteview::ByteView;
use compeer_protocol::{ArticleNumber, Edition, Editions, Key, MessageId, article::Overview};

use super::{
    articles::Index,
    groups::GroupId,
    kv::{
        order::Order,
        values::{decode, encode},
    },
    rows::{Entry, Held, Numbered, NumberedArticle, OverviewRow},
    tables::NUMBERS,
};
use crate::{
    archive::record::Numbers,
    base::error::{Error, Result},
};

/// An article in up to this many groups has its overview in each, so that listing a group seldom reads another's rows.
/// An article in more has it in the first alone.
const MAX_OVERVIEW_COPIES: usize = 3;

/// Those of an article's first numbers under which its overview is.
pub(super) fn numbers_with_overview(first: &Entry) -> &[(GroupId, ArticleNumber)] {
    if first.numbers.len() <= MAX_OVERVIEW_COPIES { &first.numbers } else { &first.numbers[..1] }
}

/// A row of [`NUMBERS`] that has an overview.
pub(crate) struct StoredOverview(ByteView);

impl StoredOverview {
    pub(crate) fn decode(&self) -> Result<Overview<'_>> {
        match decode::<Numbered<'_>>(&self.0)?.article {
            NumberedArticle::Listed(row) => Ok(row.overview),
            NumberedArticle::Elsewhere(_) => Err(Error::Index("an article has no overview".into())),
        }
    }
}

impl Index {
    /// Writes the rows under the numbers that an article drew when it first arrived, which have its overview.
    pub(super) fn number_first_entry(&mut self, held: &Held, overview: &Overview<'_>) {
        let entry = &held.entries[0];
        let cross_posted = if entry.numbers.len() > 1 { entry.numbers.clone() } else { Vec::new() };
        let row = OverviewRow {
            seq: held.seq,
            day: held.day,
            is_outline: held.is_outline(),
            cross_posted,
            overview: overview.borrowed(),
        };
        let (with_overview, others) = entry.numbers.split_at(numbers_with_overview(entry).len());
        self.write_numbers(with_overview, entry.editions, NumberedArticle::Listed(row));
        self.write_numbers(others, entry.editions, NumberedArticle::Elsewhere(held.arrival().seq));
    }

    /// Writes the rows under the numbers that an article drew when it entered further editions.
    pub(super) fn number_later_entry(&mut self, held: &Held, entry: &Entry) {
        self.write_numbers(&entry.numbers, entry.editions, NumberedArticle::Elsewhere(held.arrival().seq));
    }

    /// Also counts the article in the groups of these numbers.
    fn write_numbers(
        &mut self,
        numbers: &[(GroupId, ArticleNumber)],
        editions: Editions,
        article: NumberedArticle<'_>,
    ) {
        if numbers.is_empty() {
            return;
        }
        let row = encode(&Numbered { editions, article });
        for &(group, number) in numbers {
            NUMBERS.put_encoded(&mut self.kv, (group, number), &row);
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
        let unused =
            Numbered { editions: Editions::default(), article: NumberedArticle::Elsewhere(held.arrival().seq) };
        let row = encode(&unused);
        for &(group, number) in &entry.numbers {
            NUMBERS.put_encoded(&mut self.kv, (group, number), &row);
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
        let mut rows = NUMBERS.scan_encoded(&self.kv, (group, from)..=(group, to), Order::Up);
        while let Some(((_, number), value)) = rows.next_row()? {
            if decode::<Numbered<'_>>(value)?.editions.contains(edition) {
                return Ok(number);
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
        let id = self.overview(held, None)?.decode()?.id();
        id.ok_or_else(|| Error::Index("an overview has no id".into()))
    }

    /// An entry's numbers as the archive has them.
    pub(crate) fn named(&self, entry: &Entry) -> Numbers {
        Numbers(entry.numbers.iter().map(|&(group, number)| (self.groups.get(group).name.clone(), number)).collect())
    }

    /// Reads an article's overview. The copy in `preferred_group` is used if there is one, since a scan of that group has
    /// just read its block.
    pub(crate) fn overview(&self, held: &Held, preferred_group: Option<GroupId>) -> Result<StoredOverview> {
        let no_row = || Error::Index("a number has no row".into());
        let numbers = numbers_with_overview(&held.entries[0]);
        let preferred = numbers.iter().find(|(group, _)| Some(*group) == preferred_group);
        let &number = preferred.or(numbers.first()).ok_or_else(no_row)?;
        NUMBERS.get_encoded(&self.kv, number)?.map(StoredOverview).ok_or_else(no_row)
    }
}
