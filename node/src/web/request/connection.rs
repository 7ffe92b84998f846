//! What a request needs from its connection and from the server.

use std::sync::Arc;

use compeer_peering::curation::Verdict;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::sessions::Sessions;
use crate::service::{listener::Caller, operations::author::VerdictEffect};

const PAGES_AT_ONCE: usize = 8;

pub(in crate::web) struct Connection {
    pub(in crate::web) shared: Arc<Shared>,
    pub(in crate::web) caller: Caller,
}

/// The state that all HTTP connections share.
pub(in crate::web) struct Shared {
    pub(in crate::web) sessions: Sessions,
    /// A request holds one of these permits while its page is being made.
    pub(in crate::web) page_permits: Semaphore,
    /// This is held while a post is made, so that the second of two clicks finds it made.
    pub(in crate::web) posting: Mutex<()>,
    /// What the last verdict from a page has changed. The page that follows it tells that.
    pub(in crate::web) last_verdict: Mutex<Option<LastVerdict>>,
}

/// The last change that the operator has made on the pages for verdicts.
pub(in crate::web) struct LastVerdict {
    pub(in crate::web) effect: VerdictEffect,
    pub(in crate::web) replaced: Option<Verdict>,
}

impl Shared {
    pub(in crate::web) fn new() -> Self {
        Self {
            sessions: Sessions::new(),
            page_permits: Semaphore::new(PAGES_AT_ONCE),
            posting: Mutex::new(()),
            last_verdict: Mutex::new(None),
        }
    }
}
