//! The settings of a running node, which can be replaced while others read them.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::in_force::Settings;
use crate::base::signal::{Listener, Signal};

pub(crate) struct LiveSettings {
    current: ArcSwap<Settings>,
    replaced: Signal,
}

impl LiveSettings {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { current: ArcSwap::from_pointee(settings), replaced: Signal::default() }
    }

    pub(crate) fn get(&self) -> Arc<Settings> {
        self.current.load_full()
    }

    pub(crate) fn replace(&self, settings: Settings) {
        self.current.store(Arc::new(settings));
        self.replaced.raise();
    }

    pub(crate) fn changes(&self) -> Listener {
        self.replaced.listen()
    }
}
