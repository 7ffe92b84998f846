//! What one reader or peer can see. Groups, dates and edition are enforced here, and nowhere else.

use std::{collections::BTreeSet, ops::ControlFlow, sync::Arc};

use compeer_protocol::{
    ArticleNumber, Day, Edition, Grade, GroupName, MessageId, Scope, ShortKey, Time, article::Overview, mesh::Size,
    nntp::NumberRange, pyramid::Period,
};
use parking_lot::{Mutex, MutexGuard, RwLockReadGuard};

use super::elsewhere::Elsewhere;
use crate::{
    archive::{
        event::Listing,
        record::{Kind, Origin, Record},
    },
    base::{
        error::{Error, Result},
        position::{Mark, Seq},
    },
    index::{
        articles::Index,
        cell_rows::Counted,
        groups::{Extent, GroupId, GroupState, Status},
        kv::{order::Order, values::decode},
        rows::{Entry, Held, Numbered, NumberedArticle},
        tables::NUMBERS,
    },
    store::state::Store,
};

/// A store, limited to a scope. It sees each commit as soon as that is durable.
pub struct View {
    pub(crate) store: Arc<Store>,
    scope: Scope,
    matches: Mutex<Matches>,
    /// Only a view that has this shows outlines.
    elsewhere: Option<Arc<dyn Elsewhere>>,
    /// What the view's pyramid adds up.
    pub(super) counted: Counted,
}

/// Remembers which groups are in a view's scope, so that each name is matched only once.
#[derive(Default)]
struct Matches {
    /// The index that this holds for. A rebuilt one may have a group in a place that was empty.
    epoch: u64,
    by_group_id: Vec<bool>,
}

impl Matches {
    fn update(&mut self, index: &Index, scope: &Scope) {
        if self.epoch != index.progress.epoch {
            *self = Self { epoch: index.progress.epoch, by_group_id: Vec::new() };
        }
        let unmatched = (self.by_group_id.len() as u32..index.groups.places()).map(|id| index.groups.get(GroupId(id)));
        self.by_group_id.extend(unmatched.map(|group| scope.has_group(&group.name)));
    }
}

/// A listed group, as one edition has it at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    id: GroupId,
    /// The group's name.
    pub name: GroupName,
    /// The group's posting status and description.
    pub listing: Listing,
    /// When the group was listed here.
    pub since: Time,
    /// How many articles the group has.
    pub count: u32,
    /// The lowest number; one more than `high` if there are no articles.
    pub low: ArticleNumber,
    /// The highest number that the group has had.
    pub high: ArticleNumber,
}

/// Permission to read one article. Only a view gives these out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(pub(super) Seq);

impl Handle {
    pub(crate) fn seq(self) -> Seq {
        self.0
    }
}

/// An article found by its key.
#[derive(Debug, Clone)]
pub struct Found {
    /// The article's key.
    pub key: ShortKey,
    /// Pass this to [`View::read`] to get the text. Handles sort in order of arrival.
    pub handle: Handle,
    /// The day that the article is filed under in the pyramid.
    pub day: Day,
    /// The narrowest edition that holds the article.
    pub edition: Edition,
    /// The grade of the best source that has offered the article.
    pub grade: Grade,
    /// Whether the article came as news, and not as history.
    pub live: bool,
    /// The article's size as stored.
    pub bytes: usize,
    /// Where in the log the article first came.
    pub arrival: Mark,
    /// Whether another copy was served before this one.
    pub is_replaced: bool,
}

type NumbersInGroups = Vec<(GroupName, ArticleNumber)>;

/// An article's line in the overview.
pub struct Row<'a> {
    /// Pass this to [`View::read`] to get the text.
    pub handle: Handle,
    /// The article's number in the group that is scanned, or 0 if it was found by its key.
    pub number: ArticleNumber,
    overview: Overview<'a>,
    numbers: &'a [(GroupId, ArticleNumber)],
    lens: &'a Lens<'a>,
}

/// An article's text.
#[derive(Debug)]
pub struct Stored {
    /// The article's Message-ID, which the text may lack.
    pub id: MessageId,
    /// How the article reached this node.
    pub origin: Origin,
    /// When the article reached this node.
    pub arrived: Time,
    /// The text as it was received, but with CRLF line ends.
    pub bytes: Vec<u8>,
}

impl Found {
    pub(super) fn of(held: &Held) -> Self {
        let &Held { key, seq, day, edition, grade, live, bytes, .. } = held;
        let arrival = held.arrival();
        let is_replaced = held.arrival().seq != seq;
        Self { key, handle: Handle(seq), day, edition, grade, live, bytes: bytes as usize, arrival, is_replaced }
    }
}

impl Row<'_> {
    /// The article's overview fields.
    pub fn overview(&self) -> &Overview<'_> {
        &self.overview
    }

    /// The article's number in each listed group of the view.
    pub fn numbers(&self) -> impl Iterator<Item = (&GroupName, ArticleNumber)> {
        self.lens.listed(self.numbers)
    }
}

/// A read lock on the index, together with the scope that limits what may be read from it.
pub(crate) struct Lens<'a> {
    pub(crate) index: RwLockReadGuard<'a, Index>,
    pub(crate) scope: &'a Scope,
    pub(super) counted: Counted,
    matches: MutexGuard<'a, Matches>,
    elsewhere: Option<&'a dyn Elsewhere>,
}

impl Lens<'_> {
    pub(crate) fn has_group(&self, id: GroupId) -> bool {
        self.scope.groups.is_empty() || self.matches.by_group_id.get(id.0 as usize) == Some(&true)
    }

    /// The id of a group that is in view, whether or not it is listed.
    pub(super) fn id_of(&self, group: &GroupName) -> Option<GroupId> {
        self.index.groups.named(group.as_str()).map(|(id, _)| id).filter(|&id| self.has_group(id))
    }

    pub(crate) fn held(&self, key: ShortKey) -> Result<Option<Held>> {
        Ok(self.index.held(key)?.filter(|held| self.admits(held)))
    }

    fn admits(&self, held: &Held) -> bool {
        self.shows(held.is_outline())
            && self.scope.edition.holds(held.edition)
            && self.scope.has_day(held.day)
            && held.groups().any(|group| self.has_group(group))
    }

    fn shows(&self, is_outline: bool) -> bool {
        !is_outline || self.elsewhere.is_some()
    }

    /// Those of an article's numbers that are in the listed groups of the view.
    fn listed(&self, numbers: &[(GroupId, ArticleNumber)]) -> impl Iterator<Item = (&GroupName, ArticleNumber)> {
        numbers.iter().filter(|(id, _)| self.has_group(*id)).filter_map(|&(id, number)| {
            let group = self.index.groups.get(id);
            matches!(group.status, Status::Listed { .. }).then_some((&group.name, number))
        })
    }

    /// The numbers that an article has in the view's edition, in all its groups.
    fn numbers_of<'h>(&self, held: &'h Held) -> Option<&'h [(GroupId, ArticleNumber)]> {
        let entry = held.entries.iter().find(|entry| entry.editions.contains(self.scope.edition))?;
        Some(&entry.numbers)
    }

    fn is_wholly_within(&self, held: &Held) -> bool {
        !held.is_outline()
            && self.scope.edition.holds(held.edition)
            && self.scope.has_day(held.day)
            && held.groups().all(|group| self.has_group(group))
    }

    fn group(&self, id: GroupId, state: &GroupState) -> Option<Group> {
        let Status::Listed { listing, since } = &state.status else { return None };
        if !self.has_group(id) {
            return None;
        }
        let mut extent = state.extents[self.scope.edition as usize];
        // A newsreader would never open a group that seems to be empty.
        let estimate = self.elsewhere.map_or(0, |elsewhere| elsewhere.unopened_count(&state.name, self.scope.edition));
        if estimate > extent.count {
            extent = Extent { count: estimate, low: ArticleNumber(1), high: extent.high.max(ArticleNumber(estimate)) };
        }
        Some(Group {
            id,
            name: state.name.clone(),
            listing: listing.clone(),
            since: *since,
            count: extent.count,
            low: if extent.count == 0 { extent.high.next() } else { extent.low },
            high: extent.high,
        })
    }

    /// Gives `visit` the article that a row of [`NUMBERS`] stands for, if it is in scope.
    fn numbered_row<T>(
        &self,
        place: (GroupId, ArticleNumber),
        value: &[u8],
        visit: impl FnOnce(&Row<'_>) -> T,
    ) -> Result<Option<T>> {
        let Numbered { editions, article } = decode(value)?;
        if !editions.contains(self.scope.edition) {
            return Ok(None);
        }
        let listed = match article {
            NumberedArticle::Listed(listed) => listed,
            NumberedArticle::Elsewhere(arrival) => {
                return self.row_of(&self.index.arrived_with(arrival)?, Some(place), visit);
            }
        };
        if !self.scope.has_day(listed.day) || !self.shows(listed.is_outline) {
            return Ok(None);
        }
        let numbers = if listed.cross_posted.is_empty() { &[place][..] } else { &listed.cross_posted };
        Ok(Some(visit(&Row {
            handle: Handle(listed.seq),
            number: place.1,
            overview: listed.overview,
            numbers,
            lens: self,
        })))
    }

    /// Gives `visit` a held article's row, if its day is in scope. `place` is the number by which it was found, if any.
    fn row_of<T>(
        &self,
        held: &Held,
        place: Option<(GroupId, ArticleNumber)>,
        visit: impl FnOnce(&Row<'_>) -> T,
    ) -> Result<Option<T>> {
        let is_shown = self.scope.has_day(held.day) && self.shows(held.is_outline());
        let Some(numbers) = self.numbers_of(held).filter(|_| is_shown) else { return Ok(None) };
        let overview = self.index.overview(held, place.map(|(group, _)| group))?;
        let number = place.map_or(ArticleNumber(0), |(_, number)| number);
        Ok(Some(visit(&Row { handle: Handle(held.seq), number, overview: overview.decode()?, numbers, lens: self })))
    }
}

impl Store {
    /// Gives a view that is limited to `scope`. Views are the only way for articles to leave the store.
    pub fn view(self: &Arc<Self>, scope: Scope) -> View {
        View::new(self.clone(), scope)
    }

    /// Reads a record, whatever the scope.
    pub(crate) fn read(&self, seq: Seq) -> Result<Stored> {
        self.read_record(seq).map(Stored::from)
    }

    /// A damaged record is noted, so that its pack gets verified.
    fn read_record(&self, seq: Seq) -> Result<Record> {
        const MAX_SUSPECTS: usize = 4096;
        let record = self.archive.read(seq);
        if let Err(Error::Damaged(_)) = record {
            let mut suspects = self.suspects.lock();
            if suspects.len() < MAX_SUSPECTS {
                suspects.insert(seq);
            }
        }
        record
    }
}

impl From<Record> for Stored {
    fn from(Record { header, article }: Record) -> Self {
        Self { id: header.id, origin: header.origin, arrived: header.arrived, bytes: article }
    }
}

/// Callbacks run while the index is locked: they must be quick, and must not call the view.
impl View {
    pub(crate) fn new(store: Arc<Store>, scope: Scope) -> Self {
        Self { store, scope, matches: Mutex::default(), elsewhere: None, counted: Counted::Articles }
    }

    /// Makes the view show outlines, and fetch their texts, whenever `elsewhere` is on. Give such a view only to readers.
    pub fn reading_through(self, elsewhere: Arc<dyn Elsewhere>) -> Self {
        Self { elsewhere: Some(elsewhere), ..self }
    }

    /// The members that this view reads through to, if it does so just now.
    pub fn elsewhere(&self) -> Option<&dyn Elsewhere> {
        self.elsewhere.as_deref().filter(|elsewhere| elsewhere.is_on())
    }

    pub(crate) fn lens(&self) -> Lens<'_> {
        let mut matches = self.matches.lock();
        let index = self.store.index.read();
        if !self.scope.groups.is_empty() {
            matches.update(&index, &self.scope);
        }
        Lens { index, scope: &self.scope, counted: self.counted, matches, elsewhere: self.elsewhere() }
    }

    /// The edition, groups and dates that the view is limited to.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The listed groups, by name. Their counts take no account of the scope's dates.
    pub fn groups(&self) -> Vec<Group> {
        let lens = self.lens();
        lens.index.groups.by_name().filter_map(|(id, state)| lens.group(id, state)).collect()
    }

    /// The listed group with that name, if it is in view.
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
        let lens = self.lens();
        let (first, last) = numbers.into_inner();
        if first > last || !lens.has_group(group.id) {
            return Ok(None);
        }
        if first == last {
            let place = (group.id, first);
            let Some(value) = NUMBERS.get_encoded(&lens.index.kv, place)? else { return Ok(None) };
            return Ok(lens.numbered_row(place, &value, visit)?.and_then(ControlFlow::break_value));
        }
        let mut rows = NUMBERS.scan_encoded(&lens.index.kv, (group.id, first)..=(group.id, last), order);
        while let Some((place, value)) = rows.next_row()? {
            if let Some(ControlFlow::Break(result)) = lens.numbered_row(place, value, &mut visit)? {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }

    /// Visits the row of the article with that key.
    pub fn row<T>(&self, key: ShortKey, visit: impl FnOnce(&Row<'_>) -> T) -> Result<Option<T>> {
        let lens = self.lens();
        let Some(held) = lens.held(key)? else { return Ok(None) };
        lens.row_of(&held, None, visit)
    }

    /// The article with that key.
    pub fn find(&self, key: ShortKey) -> Result<Option<Found>> {
        Ok(self.lens().held(key)?.as_ref().map(Found::of))
    }

    /// The articles whose keys start with these bytes, in order of arrival. A sender can make a key that starts like another.
    pub fn find_by_start(&self, start: [u8; 6]) -> Result<Vec<Found>> {
        let lens = self.lens();
        Ok(lens.index.held_with_start(&start)?.iter().filter(|held| lens.admits(held)).map(Found::of).collect())
    }

    /// The article with that key, and its number in each listed group of the view. This is quicker than
    /// [`row`](Self::row), which must expand the overview.
    pub fn find_numbered(&self, key: ShortKey) -> Result<Option<(Found, NumbersInGroups)>> {
        let lens = self.lens();
        let Some(held) = lens.held(key)? else { return Ok(None) };
        let Some(numbers) = lens.numbers_of(&held) else { return Ok(None) };
        let named = lens.listed(numbers).map(|(name, number)| (name.clone(), number)).collect();
        Ok(Some((Found::of(&held), named)))
    }

    /// Where in the log the article with that key came into the view's edition.
    pub fn entered(&self, key: ShortKey) -> Result<Option<Mark>> {
        let Some(held) = self.lens().held(key)? else { return Ok(None) };
        Ok(held.entries.iter().find(|entry| entry.editions.contains(self.scope.edition)).map(|entry| entry.mark))
    }

    /// Reads an article from its pack, and checks it. For an outline, this waits for a member to send the text.
    pub fn read(&self, handle: Handle) -> Result<Stored> {
        let mut record = self.store.read_record(handle.0)?;
        if record.header.kind == Kind::Outline {
            let elsewhere = self.elsewhere().ok_or(Error::Withdrawn)?;
            record.article = elsewhere.text(record.header.id.key().short(), &self.scope)?;
        }
        Ok(record.into())
    }

    /// When the last article came, or was moved or removed.
    pub fn last_change(&self) -> Result<Option<Time>> {
        Ok(self.store.index.read().progress.latest)
    }

    /// The mark just before the first arrival at or after `time`.
    pub fn mark_at(&self, time: Time) -> Result<Mark> {
        let index = self.store.index.read();
        Ok(match index.first_mark_from(time)? {
            Some(Mark { seq, step: 0 }) => Mark { seq: Seq(seq.0 - 1), step: u32::MAX },
            Some(Mark { seq, step }) => Mark { seq, step: step - 1 },
            None => index.progress.mark(),
        })
    }

    /// Looks at up to `limit` arrivals after a mark, and gives those that came into view there.
    /// Also gives where to go on from, which is `after` once there are no more.
    pub fn arrivals(&self, after: Mark, limit: usize) -> Result<(Vec<(Mark, Found)>, Mark)> {
        let lens = self.lens();
        let mut found = Vec::new();
        let marks = lens.index.marks_after(after, limit)?;
        for &(mark, key) in &marks {
            let entered_here = |entry: &Entry| entry.mark == mark && entry.editions.contains(self.scope.edition);
            if let Some(held) = lens.held(key)?
                && held.entries.iter().any(entered_here)
            {
                found.push((mark, Found::of(&held)));
            }
        }
        Ok((found, marks.last().map_or(after, |&(mark, _)| mark)))
    }

    /// Looks at up to `limit` keys after one, and gives the articles there that are in no group outside the view.
    /// Also gives the last key looked at, unless there was none.
    pub fn wholly_within(&self, after: Option<ShortKey>, limit: usize) -> Result<(Vec<Found>, Option<ShortKey>)> {
        let lens = self.lens();
        let articles = lens.index.held_after(after, limit)?;
        let within = articles.iter().filter(|held| lens.is_wholly_within(held));
        Ok((within.map(Found::of).collect(), articles.last().map(|held| held.key)))
    }

    /// Gives, once each, those of these articles that are in view and in no group outside it.
    pub fn those_wholly_within(&self, keys: &[ShortKey]) -> Result<Vec<Found>> {
        let lens = self.lens();
        let mut within = Vec::new();
        for &key in BTreeSet::from_iter(keys) {
            within.extend(lens.index.held(key)?.filter(|held| lens.is_wholly_within(held)).as_ref().map(Found::of));
        }
        Ok(within)
    }

    /// About how much is in view. Articles that are cross-posted within a part of the archive count more than once.
    pub fn size(&self) -> Result<Size> {
        let totals = self.store.totals();
        let articles = self.tally_in(Period::ALL)?.count.min(totals.articles(self.scope.edition));
        let bytes = u128::from(totals.bytes) * u128::from(articles) / u128::from(totals.articles(Edition::Raw).max(1));
        Ok(Size { articles, bytes: bytes as u64 })
    }
}
