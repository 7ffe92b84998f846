//! The one lock under which articles are added, moved and removed, and the signals that tell of it.

use std::{collections::BTreeMap, sync::Arc};

use arc_swap::ArcSwap;
use compeer_protocol::{Edition, Scope, ShortKey};
use compeer_store::{Change, Error, Result, Store};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::rivals::Preference;
use crate::{
    base::{
        host::now,
        settings::{curation::Policy, live::LiveSettings},
        signal::Signal,
    },
    curation::{
        curator::Curator,
        review::{Steps, review},
        volumes::Volume,
    },
};

/// For each article, the preference that counts among those in the notices of this node and of trusted members.
pub(crate) type SharedPreferences = BTreeMap<ShortKey, Preference>;

/// Lets one caller at a time change articles, so that curation always agrees with the store.
///
/// A turn must be short. Work that may be long, such as moving all of an author's articles, goes into the curator's
/// backlog, which is worked off in many turns.
pub(crate) struct Editor {
    store: Arc<Store>,
    settings: Arc<LiveSettings>,
    /// While the curator is closed this is `None`, and the next caller opens it.
    curator: Mutex<Option<Curator>>,
    /// Whoever holds this lock will go on taking turns until the curator's backlog is empty.
    clearing_backlog: Mutex<()>,
    /// Two reviews at once could end in the wrong order.
    reviewing: Mutex<()>,
    /// Two changes of the trusted NoCeM issuers at once could end in the wrong order.
    pub(super) trusting_issuers: Mutex<()>,
    /// The curator's policy, which can be read here without waiting for the curator.
    applied_policy: ArcSwap<Policy>,
    pub(super) shared_preferences: ArcSwap<SharedPreferences>,
    /// Raised when there is something new to pass on.
    pub(crate) news: Signal,
    /// Raised when articles that were held or refused are wanted again, so that the members are asked for them.
    pub(crate) wanted_again: Signal,
    /// Raised when the verdicts in force may have changed.
    pub(crate) verdicts_changed: Signal,
    /// Raised when other copies are preferred than before.
    pub(crate) preferences_changed: Signal,
}

/// One caller's turn at changing articles. It ends when it is dropped.
pub(crate) struct Turn<'a> {
    editor: &'a Editor,
    curator: MutexGuard<'a, Option<Curator>>,
}

impl Editor {
    pub(crate) fn open(store: Arc<Store>, settings: Arc<LiveSettings>) -> Result<Self> {
        let wanted_policy = settings.get().curation.clone();
        let curator = if store.is_read_only() {
            None
        } else {
            match Curator::open(&store, &wanted_policy) {
                // The node must start while its bucket is out of reach.
                Err(Error::Bucket(_)) => None,
                opened => Some(opened?),
            }
        };
        let applied_policy = curator.as_ref().map_or(Arc::new(wanted_policy), |curator| curator.policy().clone());
        Ok(Self {
            store,
            settings,
            curator: Mutex::new(curator),
            clearing_backlog: Mutex::default(),
            reviewing: Mutex::default(),
            trusting_issuers: Mutex::default(),
            applied_policy: ArcSwap::new(applied_policy),
            shared_preferences: ArcSwap::default(),
            news: Signal::default(),
            wanted_again: Signal::default(),
            verdicts_changed: Signal::default(),
            preferences_changed: Signal::default(),
        })
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub(crate) fn applied_policy(&self) -> Arc<Policy> {
        self.applied_policy.load_full()
    }

    /// Waits until nobody else is changing articles.
    pub(crate) fn take_turn(&self) -> Turn<'_> {
        Turn { editor: self, curator: self.curator.lock() }
    }

    /// Runs a question to the curator in a turn of its own.
    pub(crate) fn consult<T>(&self, question: impl FnOnce(&mut Curator) -> Result<T>) -> Result<T> {
        self.take_turn().curate(question)
    }

    /// Runs `work` while nobody else changes articles.
    pub(crate) fn in_turn<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.take_turn().curate(|_curator| work())
    }

    /// Runs `work` in a turn of its own, and returns once the articles whose editions it affects have been moved.
    pub(crate) fn curate<T>(&self, work: impl FnOnce(&mut Curator) -> Result<T>) -> Result<T> {
        let mut turn = self.take_turn();
        let result = turn.curate(work)?;
        self.end_turn_and_clear_backlog(turn)?;
        Ok(result)
    }

    /// Ends a turn, and works off the backlog. The backlog is claimed first, so that the next sender is not left with it.
    pub(crate) fn end_turn_and_clear_backlog(&self, turn: Turn<'_>) -> Result<()> {
        let clearing = self.clearing_backlog.try_lock();
        drop(turn);
        match clearing {
            Some(clearing) => self.clear_backlog(clearing),
            None => self.clear_backlog(self.clearing_backlog.lock()),
        }
    }

    /// Makes changes to the store, and moves the articles whose editions they affect.
    pub(crate) fn change(&self, changes: Vec<Change>) -> Result<()> {
        self.curate(|_curator| self.store.change(changes, now()))
    }

    /// Ends the reprieves that have run out by `now`, or with `None` all of them, and demotes those authors' articles.
    pub(crate) fn end_reprieves(&self, now: Option<Instant>) -> Result<()> {
        let mut turn = self.take_turn();
        let Some(curator) = turn.curator_if_open().filter(|_| !self.store.is_read_only()) else { return Ok(()) };
        curator.end_reprieves(now);
        if curator.has_work() { self.end_turn_and_clear_backlog(turn) } else { Ok(()) }
    }

    /// The volumes whose unknown authors are due to be judged by their words.
    pub(crate) fn unreviewed(&self) -> Vec<Volume> {
        let mut turn = self.take_turn();
        turn.curator_if_open()
            .filter(|_| !self.store.is_read_only())
            .map(|curator| curator.unreviewed())
            .unwrap_or_default()
    }

    /// Reviews these volumes, moves what that calls for, and gives how many articles the review has looked at.
    pub(crate) fn review(&self, volumes: &[Volume]) -> Result<usize> {
        if volumes.is_empty() {
            return Ok(0);
        }
        let view = self.store.view(Scope::of(Edition::Raw));
        let alone = self.reviewing.lock();
        let articles = review(self, &view, volumes)?;
        drop(alone);
        self.curate(Curator::save_wordings)?;
        Ok(articles)
    }

    /// Works off the curator's backlog, unless somebody else is at it.
    pub(crate) fn see_to_backlog(&self) -> Result<()> {
        match self.clearing_backlog.try_lock() {
            Some(clearing) => self.clear_backlog(clearing),
            None => Ok(()),
        }
    }

    fn clear_backlog(&self, clearing: MutexGuard<'_, ()>) -> Result<()> {
        loop {
            let mut turn = self.take_turn();
            turn.curate(Curator::work_some)?;
            if !turn.has_backlog() {
                // This comes before the end of the turn, so that whoever adds work next does not count on this caller.
                drop(clearing);
                return Ok(());
            }
            MutexGuard::unlock_fair(turn.curator);
        }
    }
}

impl Steps for Editor {
    fn step<T>(&self, work: impl FnOnce(&mut Curator) -> Result<T>) -> Result<T> {
        let mut turn = self.take_turn();
        let result = turn.curate(work);
        MutexGuard::unlock_fair(turn.curator);
        result
    }
}

impl Turn<'_> {
    /// Runs `work` with the curator, and announces whatever it has changed.
    pub(crate) fn curate<T>(&mut self, work: impl FnOnce(&mut Curator) -> Result<T>) -> Result<T> {
        if self.curator.as_ref().is_some_and(Curator::is_torn) {
            self.abandon_curator();
        }
        let Editor { store, settings, news, applied_policy, .. } = self.editor;
        let before = store.last_mark();
        let curator = match &mut *self.curator {
            Some(curator) => curator,
            closed => {
                let opened = Curator::open(store, &settings.get().curation)?;
                applied_policy.store(opened.policy().clone());
                closed.insert(opened)
            }
        };
        let result = work(curator);
        if store.last_mark() != before {
            news.raise();
        }
        result
    }

    pub(crate) fn has_backlog(&self) -> bool {
        self.curator.as_ref().is_some_and(Curator::has_work)
    }

    pub(crate) fn curator_if_open(&mut self) -> Option<&mut Curator> {
        self.curator.as_mut()
    }

    /// Puts another curator in the place of the present one, whose evidence is of no more use.
    pub(crate) fn replace_curator(&mut self, curator: Curator) {
        self.abandon_curator();
        self.editor.applied_policy.store(curator.policy().clone());
        *self.curator = Some(curator);
    }

    pub(crate) fn close_curator(&mut self) {
        *self.curator = None;
    }

    /// Closes the curator without saving, since it may be half changed. It is opened again as after a crash.
    pub(crate) fn abandon_curator(&mut self) {
        if let Some(curator) = self.curator.take() {
            curator.abandon();
        }
    }
}

#[cfg(test)]
mod tests {
    use compeer_protocol::Time;

    use super::*;
    use crate::base::settings::in_force::Settings;

    #[test]
    fn a_curator_that_failed_in_mid_change_is_opened_again() {
        let store = Store::in_memory(&Arc::default(), Time(0)).unwrap();
        let editor = Editor::open(store, Arc::new(LiveSettings::new(Settings::made_up()))).unwrap();
        assert!(editor.consult(Curator::fail_in_mid_change).is_err());
        assert_eq!(editor.curate(|curator| curator.read_and_commit(Vec::new())).unwrap(), []);
    }
}
