//! The one lock under which articles are added, moved and removed, and the signals that tell of it.

use std::sync::Arc;

use compeer_store::{Change, Error, Result, Store};
use parking_lot::{Mutex, MutexGuard};

use crate::{
    base::{
        host::now,
        settings::{curation::Policy, live::LiveSettings},
        signal::Signal,
    },
    curation::curator::Curator,
};

/// Lets one caller at a time change articles, so that curation always agrees with the store.
pub(crate) struct Editor {
    store: Arc<Store>,
    settings: Arc<LiveSettings>,
    /// While the curator is closed this is `None`, and the next caller opens it.
    curator: Mutex<Option<Curator>>,
    /// A copy of the curator's policy, which can be read without waiting for the curator.
    applied_policy: Mutex<Policy>,
    /// Raised when there is something new to pass on.
    pub(crate) news: Signal,
    /// Raised when articles that were held or refused are wanted again, so that the members are asked for them.
    pub(crate) wanted_again: Signal,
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
        let applied_policy = curator.as_ref().map_or(wanted_policy, |curator| curator.policy().clone());
        Ok(Self {
            store,
            settings,
            curator: Mutex::new(curator),
            applied_policy: Mutex::new(applied_policy),
            news: Signal::default(),
            wanted_again: Signal::default(),
        })
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub(crate) fn applied_policy(&self) -> Policy {
        self.applied_policy.lock().clone()
    }

    /// Waits until nobody else is changing articles.
    pub(crate) fn take_turn(&self) -> Turn<'_> {
        Turn { editor: self, curator: self.curator.lock() }
    }

    /// Runs `work` in a turn of its own.
    pub(crate) fn curate<T>(&self, work: impl FnOnce(&mut Curator) -> Result<T>) -> Result<T> {
        self.take_turn().curate(work)
    }

    /// Makes changes to the store, and moves the articles whose editions they affect.
    pub(crate) fn change(&self, changes: Vec<Change>) -> Result<()> {
        self.curate(|curator| {
            self.store.change(changes, now())?;
            curator.update()
        })
    }
}

impl Turn<'_> {
    /// Runs `work` with the curator, and announces whatever it has changed.
    pub(crate) fn curate<T>(&mut self, work: impl FnOnce(&mut Curator) -> Result<T>) -> Result<T> {
        let Editor { store, settings, news, applied_policy, .. } = self.editor;
        let before = store.last_mark();
        let curator = match &mut *self.curator {
            Some(curator) => curator,
            closed => {
                let opened = Curator::open(store, &settings.get().curation)?;
                applied_policy.lock().clone_from(opened.policy());
                closed.insert(opened)
            }
        };
        let result = work(curator);
        if store.last_mark() != before {
            news.raise();
        }
        result
    }

    /// Opens the curator, which catches up with the store, and announces the moves that this causes.
    pub(crate) fn open_curator(&mut self) -> Result<()> {
        self.curate(|_curator| Ok(()))
    }

    pub(crate) fn curator_if_open(&mut self) -> Option<&mut Curator> {
        self.curator.as_mut()
    }

    /// Puts a curator with another policy in the place of the present one.
    pub(crate) fn replace_curator(&mut self, curator: Curator) {
        self.editor.applied_policy.lock().clone_from(curator.policy());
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
