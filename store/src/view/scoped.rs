//! What one reader or peer can see. Groups, dates and edition are enforced here, and nowhere else.

use std::{ops::ControlFlow, sync::Arc};

use compeer_protocol::{
    ArticleNumber, Day, Edition, Grade, GroupName, MessageId, Scope, ShortKey, Time, article::Overview, mesh::Size,
    nntp::NumberRange,
};
use parking_lot::{Mutex, MutexGuard, RwLockReadGuard};

use crate::{
    archive::{
        event::Listing,
        record::{Origin, Record},
    },
    base::{
        error::{Error, Result},
        position::{Mark, Seq},
    },
    index::{
        articles::Index,
        groups::{GroupId, GroupState, Status},
        kv::Order,
        rows::{Card, Entry, Held, Known, Numbered, decode, key},
    },
    store::state::Store,
};

/// A store, limited to a scope. It sees each commit as soon as that is durable.
pub struct View {
    pub(crate) store: Arc<Store>,
    scope: Scope,
    /// By group id, so that each name is matched once.
    has_group: Mutex<Vec<bool>>,
}

/// A listed group, as one edition has it at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    id: GroupId,
    /// Its name.
    pub name: GroupName,
    /// Its status and description.
    pub listing: Listing,
    /// When it was listed here.
    pub since: Time,
    /// Its articles.
    pub count: u32,
    /// The lowest number; one more than `high` if there are no articles.
    pub low: ArticleNumber,
    /// The highest number that it has had.
    pub high: ArticleNumber,
}

/// Leave to read one article. Only a view gives these out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handle(Seq);

/// An article found by its key.
#[derive(Debug, Clone)]
pub struct Found {
    /// Its key.
    pub key: ShortKey,
    /// For [`View::read`]. Handles sort in order of arrival.
    pub handle: Handle,
    /// Its partition.
    pub day: Day,
    /// The narrowest edition that holds it.
    pub edition: Edition,
    /// Of the best source that has offered it.
    pub grade: Grade,
    /// Whether it came as news, and not as history.
    pub live: bool,
    /// Its size as stored.
    pub bytes: usize,
    /// When it first came.
    pub arrival: Mark,
    /// Whether another copy was served before this one.
    pub is_replaced: bool,
}

/// An article's line in the overview.
pub struct Row<'a> {
    /// For [`View::read`].
    pub handle: Handle,
    /// In the group scanned; 0 when found by key.
    pub number: ArticleNumber,
    card: Card<'a>,
    lens: &'a Lens<'a>,
}

/// An article's text.
#[derive(Debug)]
pub struct Stored {
    /// Its id, which the text may lack.
    pub id: MessageId,
    /// How it came.
    pub origin: Origin,
    /// When it came.
    pub arrived: Time,
    /// With CRLF line ends, otherwise as received.
    pub bytes: Vec<u8>,
}

impl Found {
    fn of(key: ShortKey, held: &Held) -> Self {
        let &Held { seq, day, edition, grade, live, bytes, .. } = held;
        let (arrival, is_replaced) = (held.arrival(), held.arrival().seq != seq);
        Self { key, handle: Handle(seq), day, edition, grade, live, bytes: bytes as usize, arrival, is_replaced }
    }
}

impl Row<'_> {
    /// Its overview.
    pub fn overview(&self) -> &Overview<'_> {
        &self.card.overview
    }

    /// Its number in each listed group of the view.
    pub fn numbers(&self) -> impl Iterator<Item = (&GroupName, ArticleNumber)> {
        self.card.numbers.iter().filter(|(id, _)| self.lens.has_group(*id)).filter_map(|&(id, number)| {
            let group = self.lens.index.groups.get(id);
            matches!(group.status, Status::Listed { .. }).then_some((&group.name, number))
        })
    }
}

/// The index, held still, with the scope to read it by.
pub(crate) struct Lens<'a> {
    pub(crate) index: RwLockReadGuard<'a, Index>,
    pub(crate) scope: &'a Scope,
    has_group: MutexGuard<'a, Vec<bool>>,
}

impl Lens<'_> {
    pub(crate) fn has_group(&self, id: GroupId) -> bool {
        self.scope.groups.is_empty() || self.has_group.get(id.0 as usize) == Some(&true)
    }

    pub(crate) fn held(&self, key: ShortKey) -> Result<Option<Held>> {
        let Some(held) = self.index.held(key)? else { return Ok(None) };
        let is_in_scope = self.scope.edition.holds(held.edition)
            && self.scope.has_day(held.day)
            && held.groups().any(|group| self.has_group(group));
        Ok(is_in_scope.then_some(held))
    }

    fn group(&self, id: GroupId, state: &GroupState) -> Option<Group> {
        let Status::Listed { listing, since } = &state.status else { return None };
        let extent = state.extents[self.scope.edition as usize];
        self.has_group(id).then(|| Group {
            id,
            name: state.name.clone(),
            listing: listing.clone(),
            since: *since,
            count: extent.count,
            low: if extent.count == 0 { extent.high.next() } else { extent.low },
            high: extent.high,
        })
    }

    /// Gives `visit` the row in a value of the numbers table, if it is in scope.
    fn row<T>(&self, number: ArticleNumber, value: &[u8], visit: impl FnOnce(&Row<'_>) -> T) -> Result<Option<T>> {
        let Numbered { seq, day, editions, card } = decode(value)?;
        if !editions.contains(self.scope.edition) || !self.scope.has_day(day) {
            return Ok(None);
        }
        let own_row = if card.is_empty() { self.index.kv.get(&key::card(seq, editions))? } else { None };
        let card = decode(own_row.as_deref().unwrap_or(card))?;
        Ok(Some(visit(&Row { handle: Handle(seq), number, card, lens: self })))
    }
}

impl Store {
    /// Gives a view that is limited to `scope`. Views are the only way for articles to leave the store.
    pub fn view(self: &Arc<Self>, scope: Scope) -> View {
        View::new(self.clone(), scope)
    }

    pub(crate) fn read(&self, seq: Seq) -> Result<Stored> {
        const MAX_SUSPECTS: usize = 4096;
        let Record { header, article } = self.archive.read(seq).inspect_err(|error| {
            let mut suspects = self.suspects.lock();
            if matches!(error, Error::Damaged(_)) && suspects.len() < MAX_SUSPECTS {
                suspects.insert(seq);
            }
        })?;
        Ok(Stored { id: header.id, origin: header.origin, arrived: header.arrived, bytes: article })
    }
}

/// Callbacks run while the index is locked: they must be quick, and must not call the view.
impl View {
    pub(crate) fn new(store: Arc<Store>, scope: Scope) -> Self {
        Self { store, scope, has_group: Mutex::default() }
    }

    pub(crate) fn lens(&self) -> Lens<'_> {
        let mut has_group = self.has_group.lock();
        let index = self.store.index.read();
        if !self.scope.groups.is_empty() {
            let unmatched = (has_group.len() as u32..index.groups.places()).map(|id| index.groups.get(GroupId(id)));
            has_group.extend(unmatched.map(|group| self.scope.has_group(&group.name)));
        }
        Lens { index, scope: &self.scope, has_group }
    }

    /// Its limits.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The listed groups, by name. Their counts take no account of the scope's dates.
    pub fn groups(&self) -> Vec<Group> {
        let lens = self.lens();
        lens.index.groups.by_name().filter_map(|(id, state)| lens.group(id, state)).collect()
    }

    /// One of [`groups`](Self::groups).
    pub fn group(&self, name: &str) -> Option<Group> {
        let lens = self.lens();
        lens.index.groups.named(name).and_then(|(id, state)| lens.group(id, state))
    }

    /// Visits a group's articles until `visit` breaks, and gives the value that it broke with.
    pub fn scan<T>(
        &self,
        group: &Group,
        numbers: NumberRange,
        order: Order,
        mut visit: impl FnMut(&Row<'_>) -> ControlFlow<T>,
    ) -> Result<Option<T>> {
        let (lens, (first, last)) = (self.lens(), numbers.into_inner());
        if first > last || !lens.has_group(group.id) {
            return Ok(None);
        }
        if first == last {
            let Some(value) = lens.index.kv.get(&key::number(group.id, first))? else { return Ok(None) };
            return Ok(lens.row(first, &value, visit)?.and_then(ControlFlow::break_value));
        }
        for row in lens.index.kv.range(&key::number(group.id, first), &key::number(group.id, last), order) {
            let (key, value) = row?;
            if let Some(ControlFlow::Break(result)) = lens.row(key::number_in(&key), &value, &mut visit)? {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }

    /// Visits the row of the article with that key.
    pub fn row<T>(&self, key: ShortKey, visit: impl FnOnce(&Row<'_>) -> T) -> Result<Option<T>> {
        let lens = self.lens();
        let entries = lens.held(key)?.into_iter().flat_map(|held| held.entries);
        let mut numbers =
            entries.filter(|entry| entry.editions.contains(self.scope.edition)).flat_map(|entry| entry.numbers);
        let Some((group, number)) = numbers.next() else { return Ok(None) };
        let Some(value) = lens.index.kv.get(&key::number(group, number))? else { return Ok(None) };
        lens.row(ArticleNumber(0), &value, visit)
    }

    /// The article with that key.
    pub fn find(&self, key: ShortKey) -> Result<Option<Found>> {
        Ok(self.lens().held(key)?.map(|held| Found::of(key, &held)))
    }

    /// Reads an article from its pack, and checks it.
    pub fn read(&self, handle: Handle) -> Result<Stored> {
        self.store.read(handle.0)
    }

    /// When the last article came, or was moved or removed.
    pub fn last_change(&self) -> Result<Option<Time>> {
        Ok(self.store.index.read().progress.latest)
    }

    /// The mark just before the first arrival at or after `time`.
    pub fn mark_at(&self, time: Time) -> Result<Mark> {
        let index = self.store.index.read();
        let first = index.kv.range(&key::arrival(time), &key::arrival(Time(i64::MAX)), Order::Up).next().transpose()?;
        Ok(match first.map(|(_, mark)| decode(&mark)).transpose()? {
            Some(Mark { seq, step: 0 }) => Mark { seq: Seq(seq.0 - 1), step: u32::MAX },
            Some(Mark { seq, step }) => Mark { seq, step: step - 1 },
            None => index.progress.mark(),
        })
    }

    /// Looks at up to `limit` arrivals after a mark, and gives those that came into view there.
    /// Also gives where to go on from, which is `after` once there are no more.
    pub fn arrivals(&self, after: Mark, limit: usize) -> Result<(Vec<(Mark, Found)>, Mark)> {
        let (lens, mut found) = (self.lens(), Vec::new());
        let marks = lens.index.marks_after(after, limit)?;
        for &(mark, key) in &marks {
            let entered_here = |entry: &Entry| entry.mark == mark && entry.editions.contains(self.scope.edition);
            found.extend(
                lens.held(key)?
                    .filter(|held| held.entries.iter().any(entered_here))
                    .map(|held| (mark, Found::of(key, &held))),
            );
        }
        Ok((found, marks.last().map_or(after, |&(mark, _)| mark)))
    }

    /// Looks at up to `limit` keys after one, and gives the articles there that are in no group outside the view.
    /// Also gives the last key looked at, unless there was none.
    pub fn wholly_within(&self, after: Option<ShortKey>, limit: usize) -> Result<(Vec<Found>, Option<ShortKey>)> {
        let (lens, mut found, mut last) = (self.lens(), Vec::new(), None);
        let first = after.map_or(key::article([0; 16].into()), |key| [key::article(key), vec![0]].concat());
        let end = [key::article([0xff; 16].into()), vec![0]].concat();
        for row in lens.index.kv.range(&first, &end, Order::Up).take(limit) {
            let (key, known) = row?;
            last = Some(key::short_key_ending(&key));
            if let (Some(key), Known::Held(held)) = (last, decode(&known)?)
                && self.scope.edition.holds(held.edition)
                && self.scope.has_day(held.day)
                && held.groups().all(|group| lens.has_group(group))
            {
                found.push(Found::of(key, &held));
            }
        }
        Ok((found, last))
    }

    /// About how much is in view. Articles that are cross-posted within a part of the archive count more than once.
    pub fn size(&self) -> Result<Size> {
        let totals = self.store.totals();
        let articles = self.root()?.tally().count.min(totals.articles(self.scope.edition));
        let bytes = u128::from(totals.bytes) * u128::from(articles) / u128::from(totals.articles(Edition::Raw).max(1));
        Ok(Size { articles, bytes: bytes as u64 })
    }
}
