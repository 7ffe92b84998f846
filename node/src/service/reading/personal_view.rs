//! The archive as one account has it: with its flags, and without what it hides.

use std::{
    collections::{BTreeSet, HashSet},
    ops::ControlFlow,
};

use compeer_protocol::{ArticleNumber, AuthorId, Edition, GroupName, MessageId, ShortKey};
use compeer_store::{
    Group, Handle, Order, Row, View,
    search::{ThreadId, Threads},
};

use super::{
    account::{Account, Result},
    flags::{Flag, Flags, Place, block_around},
    lists::{FOLLOWED_GROUPS, HIDDEN_AUTHORS, HIDDEN_THREADS},
};

/// The index is locked for this many rows at a time.
const ROWS_AT_ONCE: usize = 256;
/// Going through a shorter run of read articles is quicker than leaping over it.
const MIN_RUN_TO_SKIP: u32 = 64;

pub(crate) struct PersonalView {
    pub(crate) account: Account,
    /// This has the account's own edition, by whose numbers its flags are kept.
    pub(crate) view: View,
    /// A visitor of the web reader may have chosen a narrower edition than the account's.
    shown_edition: Edition,
}

/// What an account hides.
pub(crate) struct Hidden {
    pub(crate) authors: HashSet<AuthorId>,
    pub(crate) threads: BTreeSet<ThreadId>,
    /// The articles of those threads.
    articles: HashSet<ShortKey>,
}

/// An article as it is found in a group's overview.
pub(crate) struct Entry {
    pub(crate) key: ShortKey,
    pub(crate) handle: Handle,
    pub(crate) number: ArticleNumber,
    pub(crate) places: Vec<Place>,
    from: Vec<u8>,
}

impl Entry {
    fn of(row: &Row<'_>) -> Option<Self> {
        Some(Self {
            key: row.overview().id()?.key().short(),
            handle: row.handle,
            number: row.number,
            places: row.numbers().map(|(group, number)| (group.clone(), number)).collect(),
            from: row.overview().from().into(),
        })
    }
}

impl Hidden {
    pub(crate) fn is_empty(&self) -> bool {
        self.authors.is_empty() && self.threads.is_empty()
    }

    fn has(&self, entry: &Entry) -> bool {
        self.articles.contains(&entry.key)
            || (!self.authors.is_empty() && self.authors.contains(&AuthorId::of(&entry.from)))
    }
}

impl PersonalView {
    pub(crate) fn new(account: Account, view: View, shown_edition: Edition) -> Self {
        Self { account, view, shown_edition }
    }

    pub(crate) fn hidden(&self) -> Result<Hidden> {
        let authors = HIDDEN_AUTHORS.of(&self.account)?.into_iter().collect();
        let mut hidden = Hidden { authors, threads: BTreeSet::new(), articles: HashSet::new() };
        let named = HIDDEN_THREADS.of(&self.account)?;
        if named.is_empty() {
            return Ok(hidden);
        }
        let threads = self.view.threads()?;
        for id in named {
            let thread = threads.id_of(id.key().short())?;
            hidden.threads.insert(thread);
            hidden.articles.extend(threads.members(thread)?);
        }
        Ok(hidden)
    }

    /// The followed groups that this node has.
    pub(crate) fn followed_groups(&self) -> Result<Vec<Group>> {
        Ok(FOLLOWED_GROUPS.of(&self.account)?.iter().filter_map(|name| self.view.group(name.as_str())).collect())
    }

    /// An article's number in each of its groups.
    pub(crate) fn places(&self, key: ShortKey) -> Result<Vec<Place>> {
        Ok(self.view.find_numbered(key)?.map(|(_, places)| places).unwrap_or_default())
    }

    /// Sets or clears a flag of these articles, in all their groups.
    pub(crate) fn set_flag(&self, flag: Flag, keys: impl IntoIterator<Item = ShortKey>, is_set: bool) -> Result {
        let mut places = Vec::new();
        for key in keys {
            places.extend(self.places(key)?);
        }
        self.account.set_flag(flag, places.iter().map(|(group, number)| (group, *number)), is_set)
    }

    fn is_shown(&self, key: ShortKey) -> Result<bool> {
        if self.shown_edition == self.view.scope().edition {
            return Ok(true);
        }
        Ok(self.view.find(key)?.is_some_and(|found| self.shown_edition.holds(found.edition)))
    }

    /// Up to `limit` of a group's unread articles, from the one that arrived last.
    pub(crate) fn unread_in(&self, group: &Group, hidden: &Hidden, limit: usize) -> Result<Vec<Entry>> {
        let seen = self.account.flags(Flag::Seen);
        let mut long_runs = self.account.runs_in(Flag::Seen, &group.name)?;
        long_runs.retain(|(first, last)| last - first >= MIN_RUN_TO_SKIP);
        let mut unread = Vec::new();
        let mut high = group.high;
        while unread.len() < limit && high >= group.low && high.0 > 0 {
            let below = long_runs[..long_runs.partition_point(|&(first, _)| first <= high.0)].last();
            let low = match below {
                Some(&(first, last)) if last >= high.0 => {
                    high = ArticleNumber(first.saturating_sub(1));
                    continue;
                }
                Some(&(_, last)) => ArticleNumber(last + 1),
                None => group.low,
            };
            let (entries, lowest_read) = self.entries(group, low, high)?;
            high = lowest_read.previous();
            for entry in entries {
                if !seen.has_any(&entry.places)? && !hidden.has(&entry) && self.is_shown(entry.key)? {
                    unread.push(entry);
                }
            }
        }
        unread.truncate(limit);
        Ok(unread)
    }

    /// Reads some rows from `high` down towards `low`. Also gives the lowest number that it has got to.
    fn entries(&self, group: &Group, low: ArticleNumber, high: ArticleNumber) -> Result<(Vec<Entry>, ArticleNumber)> {
        let mut entries = Vec::new();
        let stopped_at = self.view.scan(group, low..=high, Order::Down, |row| {
            entries.extend(Entry::of(row));
            if entries.len() < ROWS_AT_ONCE { ControlFlow::Continue(()) } else { ControlFlow::Break(row.number) }
        })?;
        Ok((entries, stopped_at.unwrap_or(low)))
    }

    /// Those of these articles that are unread and not hidden.
    pub(crate) fn unread_among(
        &self,
        keys: impl IntoIterator<Item = ShortKey>,
        seen: &Flags<'_>,
        hidden: &Hidden,
    ) -> Result<Vec<(Handle, ShortKey)>> {
        let mut unread = Vec::new();
        for key in keys {
            let Some((found, places)) = self.view.find_numbered(key)? else { continue };
            // An article in no listed group has no number by which it could be marked.
            if places.is_empty() || !self.shown_edition.holds(found.edition) || seen.has_any(&places)? {
                continue;
            }
            if hidden.is_empty() || self.view.row(key, Entry::of)?.flatten().is_some_and(|entry| !hidden.has(&entry)) {
                unread.push((found.handle, key));
            }
        }
        Ok(unread)
    }

    /// Marks a group's articles as read, up to a number.
    pub(crate) fn catch_up(&self, group: &Group, last: ArticleNumber) -> Result {
        let last = last.min(group.high);
        // Whole blocks are marked, with the numbers that no article has, since one run takes less room than many.
        let mut blocks = Vec::new();
        let mut next = group.low;
        while let Some(first) = self.view.scan(group, next..=last, Order::Up, |row| ControlFlow::Break(row.number))? {
            let end = last.0.min(*block_around(first).end());
            blocks.push(first.0..=end);
            next = ArticleNumber(end).next();
        }
        let places = blocks.into_iter().flatten().map(|number| (&group.name, ArticleNumber(number)));
        self.account.set_flag(Flag::Seen, places, true)
    }

    /// The starred articles, from the one that arrived last.
    pub(crate) fn starred(&self) -> Result<Vec<ShortKey>> {
        let mut starred = BTreeSet::new();
        for (name, runs) in self.account.runs_by_group(Flag::Flagged)? {
            let Some(group) = self.view.group(&name) else { continue };
            for (first, last) in runs {
                self.view.scan(&group, ArticleNumber(first)..=ArticleNumber(last), Order::Up, |row| {
                    starred.extend(row.overview().id().map(|id| (row.handle, id.key().short())));
                    ControlFlow::<()>::Continue(())
                })?;
            }
        }
        let mut shown = Vec::new();
        for (_, key) in starred.into_iter().rev() {
            if self.is_shown(key)? {
                shown.push(key);
            }
        }
        Ok(shown)
    }

    pub(crate) fn follows(&self, group: &GroupName) -> Result<bool> {
        FOLLOWED_GROUPS.has(&self.account, group)
    }
}

/// The ids by which a list names this thread. Two threads of a list become one when an article joins them.
pub(crate) fn names_of_thread(list: Vec<MessageId>, threads: &Threads<'_>, thread: ThreadId) -> Result<Vec<MessageId>> {
    let mut names = Vec::new();
    for id in list {
        if threads.id_of(id.key().short())? == thread {
            names.push(id);
        }
    }
    Ok(names)
}
