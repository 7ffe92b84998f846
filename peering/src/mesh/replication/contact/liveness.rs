//! Tells a member that has frozen from one that is only slow, so that a command need not wait out every timeout.

use std::{sync::atomic::Ordering, time::Duration};

use compeer_protocol::mesh::{NodeId, Purpose, Refusal};
use tokio::{
    sync::SetOnce,
    time::{sleep, timeout},
};

use super::opener::StreamOpener;
use crate::mesh::error::{MeshError, Result};

/// After this long without a byte from a member, it is greeted on a new stream as a test.
const QUIET_TIME: Duration = Duration::from_secs(2);
/// How long the test greeting may take. It leaves time for a dial that fails, and for a lookup after it.
const GREETING_TIMEOUT: Duration = Duration::from_secs(6);
const TRIES_WHILE_BUSY: u32 = 40;
const PAUSE_WHILE_BUSY: Duration = Duration::from_millis(50);

/// Does work with a member, but gives up if that member falls silent once `another_answers` is set.
pub(crate) async fn unless_silent<T>(
    opener: &StreamOpener,
    node: NodeId,
    another_answers: &SetOnce<()>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        done = work => done,
        () = wait_for_silence(opener, node, another_answers) => Err(MeshError::Silent),
    }
}

async fn wait_for_silence(opener: &StreamOpener, node: NodeId, another_answers: &SetOnce<()>) {
    let parts_received = opener.contacts.get(node).parts_received.clone();
    loop {
        let before = parts_received.load(Ordering::Relaxed);
        let is_quiet = || parts_received.load(Ordering::Relaxed) == before;
        sleep(QUIET_TIME).await;
        if !is_quiet() {
            continue;
        }
        // Any greeting shows that the member is alive, even a refusal. This purpose costs the member least.
        let greeted = timeout(GREETING_TIMEOUT, opener.open(node, Purpose::Notices([0; 16]))).await.is_ok();
        if greeted {
            continue;
        }
        while is_quiet() {
            if timeout(QUIET_TIME, another_answers.wait()).await.is_ok() && is_quiet() {
                return;
            }
        }
    }
}

/// Opens a stream, but takes a member that has not greeted after `patience` for silent. A busy one is tried again.
pub(crate) async fn open_within<T, Opening>(patience: Duration, open: impl Fn() -> Opening) -> Result<T>
where
    Opening: Future<Output = Result<T>>,
{
    for _ in 1..TRIES_WHILE_BUSY {
        match timeout(patience, open()).await.unwrap_or(Err(MeshError::Silent)) {
            Err(MeshError::Refused(Refusal::Busy)) => sleep(PAUSE_WHILE_BUSY).await,
            opened => return opened,
        }
    }
    timeout(patience, open()).await.unwrap_or(Err(MeshError::Silent))
}
