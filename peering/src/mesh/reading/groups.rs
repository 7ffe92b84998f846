//! Opens a group: makes its outlines here agree with what the members keep of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use compeer_protocol::{
    Edition, GroupName, Scope, ShortKey, Wildmat,
    keeping::{Band, Fingerprint, MonthEntries, Outline, Question, Shard, Year},
    mesh::NodeId,
    pyramid::Period,
};
use futures::future::join_all;
use parking_lot::Mutex;

use super::{outline_cache::OutlineCache, sources::Sources};
use crate::{
    base::host::block_in_place,
    mesh::{
        error::Result,
        keeping::{
            calling::Caller,
            knowledge::{holders::Holder, shared::Knowledge},
        },
    },
};

const MEMO: &str = "opened";
const TOO_LARGE: &str = "the group's oldest articles, for which this node's cache is too small";

/// The scope that has only one group of another.
pub(super) fn only_group(scope: &Scope, group: &GroupName) -> Scope {
    scope
        .clone()
        .in_groups(&group.as_str().parse::<Wildmat>().expect("a group's name is a pattern for just that group"))
}

/// The state of a year when its outlines last agreed with the members.
#[derive(Clone, Default)]
struct YearState {
    /// This covers what the sources have of the shard.
    theirs: Fingerprint,
    /// This covers what this node has of it. The months are known only while it is the same.
    ours: Fingerprint,
    months: Vec<(Period, Fingerprint)>,
}

#[derive(Default)]
struct GroupState {
    years: BTreeMap<Year, YearState>,
    upheavals: u64,
    is_cut_short: bool,
}

/// What the members have listed of the years that have changed.
#[derive(Default)]
struct Listed {
    years: BTreeMap<Year, YearState>,
    /// The years of which some holder is out of reach, so that an outline may be right though nobody lists it.
    incomplete: BTreeSet<Year>,
    unchanged_months: BTreeSet<Period>,
    /// Each article's month, key and edition, and a member that has it.
    entries: Vec<(Period, ShortKey, Edition, NodeId)>,
    is_cut_short: bool,
}

pub(super) struct Groups {
    caller: Arc<Caller>,
    cache: Arc<OutlineCache>,
    states: Mutex<BTreeMap<GroupName, Arc<tokio::sync::Mutex<GroupState>>>>,
    /// The groups that readers have opened, and that are therefore kept up to date. Views lock this.
    opened: Mutex<BTreeMap<GroupName, u64>>,
}

impl Groups {
    pub(super) fn new(caller: Arc<Caller>, cache: Arc<OutlineCache>) -> Self {
        let names: Vec<GroupName> = caller.knowledge.site.store().memo(MEMO).ok().flatten().unwrap_or_default();
        Self {
            caller,
            cache,
            states: Mutex::default(),
            opened: Mutex::new(names.into_iter().map(|name| (name, 0)).collect()),
        }
    }

    fn knowledge(&self) -> &Knowledge {
        &self.caller.knowledge
    }

    pub(super) fn is_open(&self, group: &GroupName) -> bool {
        let upheavals = self.opened.lock().get(group).copied();
        upheavals.is_some_and(|upheavals| upheavals == self.cache.upheavals(group))
    }

    /// Opens a group for a reader. Gives a line for each part of it that could not be reached.
    pub(super) async fn open(&self, group: &GroupName, scope: &Scope) -> Result<Vec<String>> {
        let store = self.knowledge().site.store();
        let mut sources = Sources::for_questions(&self.caller)?;
        let mut is_cut_short = false;
        if store.view(Scope::of(Edition::Raw)).group(group.as_str()).is_some() {
            self.cache.note_use(group);
            is_cut_short = self.update(group, &mut sources).await?;
            let upheavals = self.cache.upheavals(group);
            let is_new = self.opened.lock().insert(group.clone(), upheavals).is_none();
            if is_new {
                block_in_place(|| self.save_opened())?;
            }
        }
        let mut unreached = sources.unreached(sources.atlas.in_band(Band::of(group)), &only_group(scope, group));
        if is_cut_short {
            unreached.push(TOO_LARGE.into());
        }
        Ok(unreached)
    }

    /// Fetches what is new in the opened groups, so that `LIST` shows it. A group that has had to make way is closed.
    pub(super) async fn refresh_opened(&self) -> Result<()> {
        let names: Vec<_> = self.opened.lock().keys().cloned().collect();
        for group in names {
            if self.is_open(&group) && self.knowledge().readable().has_group(&group) {
                self.update(&group, &mut Sources::for_questions(&self.caller)?).await?;
            } else {
                self.opened.lock().remove(&group);
                block_in_place(|| self.save_opened())?;
            }
        }
        Ok(())
    }

    fn save_opened(&self) -> Result<()> {
        let names: Vec<_> = self.opened.lock().keys().cloned().collect();
        Ok(self.knowledge().site.store().set_memo(MEMO, Some(&names))?)
    }

    /// Gives whether the group has more articles than there is room for.
    async fn update(&self, group: &GroupName, sources: &mut Sources<'_>) -> Result<bool> {
        let state = self.states.lock().entry(group.clone()).or_default().clone();
        let state = &mut *state.lock().await;
        let upheavals = self.cache.upheavals(group);
        if state.upheavals != upheavals {
            *state = GroupState { upheavals, ..GroupState::default() };
        }
        // Each new try is without a member that has failed.
        loop {
            let Some(mut listed) = self.list(group, state, sources).await? else { continue };
            if listed.years.is_empty() {
                return Ok(state.is_cut_short);
            }
            let lacking = block_in_place(|| self.compare(group, &mut listed))?;
            if self.fetch_outlines(&lacking, sources).await? {
                state.is_cut_short = listed.is_cut_short || (state.is_cut_short && !state.years.is_empty());
                state.years.extend(listed.years);
                state.upheavals = self.cache.upheavals(group);
                return Ok(state.is_cut_short);
            }
        }
    }

    /// Asks for the entries of the years that have changed. Gives `None` if a member has failed.
    async fn list(&self, group: &GroupName, state: &GroupState, sources: &mut Sources<'_>) -> Result<Option<Listed>> {
        let atlas = sources.atlas.clone();
        let mut listed = Listed::default();
        let mut questions = BTreeMap::<NodeId, (Vec<Year>, Vec<(Period, Fingerprint)>)>::new();
        for (Shard { year, .. }, holders) in atlas.in_band(Band::of(group)) {
            let chosen = sources.of(holders, &questions.keys().copied().collect());
            let ours = Holder::fingerprint(&Vec::from_iter(holders.of(atlas.own)));
            let theirs = Holder::fingerprint(&chosen);
            let old = state.years.get(&year).filter(|old| old.ours == ours);
            if old.is_some_and(|old| old.theirs == theirs) {
                continue;
            }
            listed.years.insert(year, YearState { theirs, ours, months: Vec::new() });
            if sources.lacks_some_of(holders) || !atlas.unheard.is_empty() {
                listed.incomplete.insert(year);
            }
            for holder in chosen.iter().filter(|holder| holder.node != atlas.own) {
                let (years, known) = questions.entry(holder.node).or_default();
                years.push(year);
                known.extend(old.filter(|_| chosen.len() == 1).into_iter().flat_map(|old| old.months.clone()));
            }
        }
        if questions.is_empty() {
            return Ok(Some(listed));
        }

        let readable = self.knowledge().readable();
        let limit = (self.cache.capacity() + 1).min(Question::MAX_ENTRIES.into()) as u32;
        let ask = async |(node, (years, known))| {
            let question = Question::Entries { group: group.clone(), years, known, limit };
            (node, sources.ask::<Vec<MonthEntries>>(node, &readable, &question).await)
        };
        let answers = join_all(questions.into_iter().map(ask)).await;
        let mut has_failed = false;
        for (node, answer) in answers {
            match sources.take(node, answer)? {
                Some(months) => listed.add(node, months, limit as usize),
                None => has_failed = true,
            }
        }
        Ok(if has_failed { None } else { Some(listed) })
    }

    /// Forgets the outlines that nobody lists, and moves those whose editions have changed. Gives the newest of the
    /// articles that lack one, as many as there is room for, oldest first.
    fn compare(&self, group: &GroupName, listed: &mut Listed) -> Result<Vec<(NodeId, ShortKey)>> {
        let store = self.knowledge().site.store();
        let bans = self.cache.rules.bans()?;
        let mut keys = BTreeSet::new();
        let mut lacking = Vec::new();
        let mut moves = Vec::new();
        listed.entries.sort_by_key(|&(month, ..)| month);
        for &(_, key, theirs, node) in &listed.entries {
            if !keys.insert(key) {
                continue;
            }
            match store.outline_edition(key)? {
                None if !store.knows(key)? => lacking.push((node, key)),
                Some(ours) if ours != theirs => {
                    moves.extend(store.outline(key)?.map(|outline| (key, bans.edition_of(&outline.from, theirs))));
                }
                _ => {}
            }
        }
        self.cache.move_each(&moves)?;

        for year in listed.years.keys().filter(|year| !listed.is_cut_short && !listed.incomplete.contains(year)) {
            let outlines = store.outlines_in(group, year.period())?.into_iter();
            let unlisted =
                outlines.filter(|(key, month)| !keys.contains(key) && !listed.unchanged_months.contains(month));
            self.cache.forget(&Vec::from_iter(unlisted.map(|(key, _)| key)))?;
        }

        let fitting = self.cache.make_room(lacking.len(), Some(group))?;
        listed.is_cut_short |= fitting < lacking.len();
        Ok(lacking.split_off(lacking.len() - fitting))
    }

    /// Gives false if a member has failed.
    async fn fetch_outlines(&self, lacking: &[(NodeId, ShortKey)], sources: &mut Sources<'_>) -> Result<bool> {
        let readable = self.knowledge().readable();
        for batch in lacking.chunk_by(|a, b| a.0 == b.0).flat_map(|run| run.chunks(Question::MAX_KEYS)) {
            let node = batch[0].0;
            let keys: Vec<_> = batch.iter().map(|&(_, key)| key).collect();
            let asked = BTreeSet::from_iter(keys.iter().copied());
            let answer = sources.ask::<Vec<Outline>>(node, &readable, &Question::Outlines(keys)).await;
            let Some(mut outlines) = sources.take(node, answer)? else { return Ok(false) };
            outlines.retain(|outline| outline.id().is_some_and(|id| asked.contains(&id.key().short())));
            block_in_place(|| self.cache.add(node, outlines))?;
        }
        Ok(true)
    }
}

impl Listed {
    fn add(&mut self, node: NodeId, months: Vec<MonthEntries>, limit: usize) {
        let mut count = 0;
        for MonthEntries { month, fingerprint, entries } in months {
            let Some(state) = Year::of_period(month).and_then(|year| self.years.get_mut(&year)) else { continue };
            if state.months.len() < 12 {
                state.months.push((month, fingerprint));
            }
            let Some(entries) = entries else {
                self.unchanged_months.insert(month);
                continue;
            };
            count += entries.len();
            self.entries.extend(entries.into_iter().map(|(key, edition)| (month, key, edition, node)));
        }
        self.is_cut_short |= count >= limit;
    }
}
