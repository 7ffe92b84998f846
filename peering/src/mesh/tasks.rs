//! Starts the mesh's tasks under the node's supervisor, and ends them when the mesh stops.

use std::{panic::AssertUnwindSafe, pin::Pin, sync::Arc};

use futures::FutureExt;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::base::{host::spawn, tasks::Tasks};

/// Clones share one signal to stop.
#[derive(Clone)]
pub(crate) struct MeshTasks {
    supervisor: Tasks,
    stopping: CancellationToken,
}

impl MeshTasks {
    pub(crate) fn new(supervisor: Tasks) -> Self {
        Self { supervisor, stopping: CancellationToken::new() }
    }

    pub(crate) fn stop(&self) {
        self.stopping.cancel();
    }

    /// Spawns a task that ends when the mesh stops, if not before.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // Without the box, each wrapper would copy the whole task, and keep room for it twice.
        spawn(self.stopping.clone().run_until_cancelled_owned(Box::pin(task)));
    }

    /// Spawns a standing task of `part`, which is started again after a panic until the mesh stops.
    pub(crate) fn keep_running<Part, Task>(
        &self,
        name: &str,
        part: &Arc<Part>,
        start: impl Fn(Arc<Part>) -> Task + Send + 'static,
    ) where
        Part: Send + Sync + 'static,
        Task: Future<Output = ()> + Send + 'static,
    {
        let part = part.clone();
        self.spawn(self.supervisor.supervise(name.into(), move || start(part.clone())));
    }

    /// Spawns a standing task of `part`, which is started again after a panic until its handle is dropped.
    pub(crate) fn keep_running_while_held<Part, Task>(
        &self,
        name: String,
        part: &Arc<Part>,
        start: impl Fn(Arc<Part>) -> Task + Send + 'static,
    ) -> AbortOnDropHandle<()>
    where
        Part: Send + Sync + 'static,
        Task: Future<Output = ()> + Send + 'static,
    {
        let part = part.clone();
        AbortOnDropHandle::new(spawn(self.supervisor.supervise(name, move || start(part.clone()))))
    }

    /// Does work that cannot be started again, and reports it to the supervisor if it panics.
    pub(crate) async fn report_panic(&self, name: &str, work: Pin<&mut impl Future<Output = ()>>) {
        if AssertUnwindSafe(work).catch_unwind().await.is_err() {
            self.supervisor.note_failure(name, "it panicked, and the log says why");
        }
    }
}
