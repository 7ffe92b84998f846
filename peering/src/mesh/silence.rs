//! Tells a member that has frozen from one that is only slow, so that a command need not wait out every timeout.

use std::{sync::atomic::Ordering, time::Duration};

use compeer_protocol::mesh::{NodeId, Purpose};
use tokio::{
    sync::SetOnce,
    time::{sleep, timeout},
};

use super::{
    Mesh,
    error::{MeshError, Result},
};

/// After this long without a byte from a member, it is greeted on a new stream.
const QUIET: Duration = Duration::from_secs(2);
/// How long that greeting may take. It leaves time for a dial that fails, and for a lookup after it.
const GREETING: Duration = Duration::from_secs(6);

impl Mesh {
    /// Does work with a member, but gives up if that member falls silent while another is known to answer.
    pub(super) async fn unless_silent<T>(
        &self,
        node: NodeId,
        another_answers: &SetOnce<()>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            done = work => done,
            () = self.await_silence(node, another_answers) => Err(MeshError::Silent),
        }
    }

    async fn await_silence(&self, node: NodeId, another_answers: &SetOnce<()>) {
        let heard = self.link(node).heard.clone();
        loop {
            let before = heard.load(Ordering::Relaxed);
            let is_quiet = || heard.load(Ordering::Relaxed) == before;
            sleep(QUIET).await;
            // Any greeting will do, even a refusal. This purpose costs the member least.
            if !is_quiet() || timeout(GREETING, self.open(node, Purpose::Notices([0; 16]))).await.is_ok() {
                continue;
            }
            while is_quiet() {
                if timeout(QUIET, another_answers.wait()).await.is_ok() && is_quiet() {
                    return;
                }
            }
        }
    }
}
