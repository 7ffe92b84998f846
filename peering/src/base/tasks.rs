//! The one supervisor. It keeps a node's standing tasks running, and remembers those that failed.

use std::{any::Any, collections::BTreeMap, fmt::Display, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use compeer_protocol::Time;
use futures::FutureExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    host::{block_in_place, now, spawn},
    signal::Listener,
};

/// The pause before a task that has panicked is started again. It doubles with each panic, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// The pause before the duties are listed again, if listing them has failed.
const PAUSE_AFTER_LISTING_FAILED: Duration = Duration::from_secs(10);
/// The failures of this many tasks are remembered for `status`. Those of further tasks are only logged.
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
    /// How often the task has failed.
    pub count: u64,
    /// When the task last failed.
    pub last: Time,
    /// The message of the last panic.
    pub cause: String,
}

impl Tasks {
    /// Runs the task that `start` gives until it ends by itself. After a panic the task is started again, after a
    /// pause that grows each time.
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

    /// Keeps one supervised task running for each duty that `list` gives, such as each feed. It never returns.
    ///
    /// The duties are listed again whenever the listener hears of a change. The task of a duty that has gone, or is no
    /// longer equal to what it was, is stopped. A duty's `Display` names its task in the log and in `status`.
    pub async fn supervise_each<Duty, Task, Cause>(
        &self,
        name: &str,
        listen: impl Fn() -> Listener,
        list: impl Fn() -> Result<Vec<Duty>, Cause>,
        start: impl Fn(Duty) -> Task + Clone + Send + 'static,
    ) where
        Duty: Clone + PartialEq + Display + Send + 'static,
        Task: Future<Output = ()> + Send + 'static,
        Cause: Display,
    {
        let follow_the_list = || async {
            let mut changes = listen();
            let mut running = Vec::new();
            loop {
                match block_in_place(&list).map_err(|error| format!("{error:#}")) {
                    Ok(duties) => {
                        self.start_and_stop(&mut running, duties, &start);
                        changes.changed().await;
                    }
                    Err(error) => {
                        tracing::error!("{name} failed, and will be tried again: {error}");
                        timeout(PAUSE_AFTER_LISTING_FAILED, changes.changed()).await.ok();
                    }
                }
            }
        };
        self.supervise(name.into(), follow_the_list).await;
    }

    /// Dropping a task's handle stops the task.
    fn start_and_stop<Duty, Task>(
        &self,
        running: &mut Vec<(Duty, AbortOnDropHandle<()>)>,
        duties: Vec<Duty>,
        start: &(impl Fn(Duty) -> Task + Clone + Send + 'static),
    ) where
        Duty: Clone + PartialEq + Display + Send + 'static,
        Task: Future<Output = ()> + Send + 'static,
    {
        running.retain(|(duty, _)| duties.contains(duty));
        for duty in duties {
            if running.iter().any(|(other, _)| *other == duty) {
                continue;
            }
            let start = start.clone();
            let own_duty = duty.clone();
            let task = self.supervise(duty.to_string(), move || start(own_duty.clone()));
            running.push((duty, AbortOnDropHandle::new(spawn(task))));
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

    /// The tasks that have failed, in the order of their names.
    pub fn failures(&self) -> Vec<TaskFailure> {
        self.failures.lock().values().cloned().collect()
    }
}

/// Repeats work that an error has stopped, such as a full disk, until it ends well. Each error is logged.
pub(crate) async fn retry<Attempt, Cause>(name: &str, pause: Duration, attempt: impl Fn() -> Attempt)
where
    Attempt: Future<Output = Result<(), Cause>>,
    Cause: Display,
{
    loop {
        match attempt().await {
            Ok(()) => return,
            Err(error) => tracing::error!("{name} pauses: {error}"),
        }
        sleep(pause).await;
    }
}

pub(crate) fn message_of(panic: Box<dyn Any + Send>) -> String {
    match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().unwrap_or(&"it panicked").to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{host::Simulated, signal::Signal};

    #[tokio::test(start_paused = true)]
    async fn tasks_follow_the_list_of_duties_and_one_that_panics_is_restarted_and_reported() {
        let _simulated = Simulated::begin(Time(1_000_000_000), 1);
        let tasks = Tasks::default();
        let changed = Signal::default();
        let duties = Mutex::new(Ok(vec!["steady", "shaky"]));
        let starts = Arc::new(Mutex::new(Vec::new()));
        // Each running task holds one clone, so the count tells how many run.
        let token = Arc::new(());
        let start = {
            let starts = starts.clone();
            let token = Arc::downgrade(&token);
            move |duty| {
                starts.lock().push(duty);
                let is_first_start = starts.lock().iter().filter(|&&started| started == duty).count() == 1;
                let held = token.upgrade();
                async move {
                    assert!(!(duty == "shaky" && is_first_start), "it stumbled");
                    std::future::pending::<()>().await;
                    drop(held);
                }
            }
        };
        let change_to = async |new: Result<Vec<&'static str>, &'static str>| {
            *duties.lock() = new;
            changed.raise();
            sleep(Duration::from_secs(60)).await;
            Arc::strong_count(&token) - 1
        };
        let script = async {
            assert_eq!(change_to(Ok(vec!["steady", "shaky"])).await, 2);
            assert_eq!(change_to(Err("the disk is full")).await, 2);
            assert_eq!(change_to(Ok(vec!["shaky", "late"])).await, 2);
            assert_eq!(change_to(Ok(Vec::new())).await, 0);
        };
        tokio::select! {
            () = tasks.supervise_each("the test", || changed.listen(), || duties.lock().clone(), start) => panic!("it ended"),
            () = script => {}
        }
        assert_eq!(*starts.lock(), ["steady", "shaky", "shaky", "late"]);
        let failures: Vec<_> =
            tasks.failures().into_iter().map(|failed| (failed.task, failed.count, failed.cause)).collect();
        assert_eq!(failures, [("shaky".into(), 1, "it stumbled".into())]);
    }
}
