//! Keeps a node's standing tasks running, and remembers those that failed.

use std::{any::Any, collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use compeer_protocol::Time;
use futures::FutureExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::host::now;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// Failures of further tasks are only logged.
const MAX_REMEMBERED: usize = 256;

/// The supervisor of a node's standing tasks. Clones share one list of failures.
#[derive(Clone, Default)]
pub struct Tasks {
    failures: Arc<Mutex<BTreeMap<String, TaskFailure>>>,
}

/// A task that has panicked since the node started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskFailure {
    /// What the task does, such as "the pull from news.example".
    pub task: String,
    /// How often it has failed.
    pub count: u64,
    /// When it last failed.
    pub last: Time,
    /// The message of the last panic.
    pub cause: String,
}

impl Tasks {
    /// Runs what `start` gives until it ends by itself. After a panic, it is started again, ever more slowly.
    pub fn supervise<Start, Task>(&self, name: String, start: Start) -> impl Future<Output = ()> + use<Start, Task>
    where
        Start: Fn() -> Task,
        Task: Future<Output = ()>,
    {
        let tasks = self.clone();
        async move {
            let mut pause = FIRST_PAUSE;
            loop {
                let Err(panic) = AssertUnwindSafe(start()).catch_unwind().await else { return };
                tasks.note_failure(&name, &message_of(panic));
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    /// Logs and remembers the failure of a task that its owner starts again, or that cannot be started again.
    pub fn note_failure(&self, name: &str, cause: &str) {
        tracing::error!("{name} failed, which is a fault in Compeer: {cause}");
        let mut failures = self.failures.lock();
        if failures.len() < MAX_REMEMBERED || failures.contains_key(name) {
            let count = failures.get(name).map_or(0, |earlier| earlier.count) + 1;
            failures.insert(name.into(), TaskFailure { task: name.into(), count, last: now(), cause: cause.into() });
        }
    }

    /// The tasks that have failed, by name.
    pub fn failures(&self) -> Vec<TaskFailure> {
        self.failures.lock().values().cloned().collect()
    }
}

pub(crate) fn message_of(panic: Box<dyn Any + Send>) -> String {
    match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().unwrap_or(&"it panicked").to_string(),
    }
}
