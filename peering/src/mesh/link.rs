//! Keeps a serving node level with one member.

use std::{sync::Arc, time::Duration};

use compeer_protocol::{
    Time,
    mesh::{NodeId, Purpose, Refusal, Response},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Notify, OwnedMutexGuard},
    time::{sleep, timeout},
};

use super::{
    Mesh, MeshError, Report,
    error::{OUT_OF_TURN, Result},
};
use crate::now;

/// A pull without news repairs anything that was missed.
const ROUTINE_PULL: Duration = Duration::from_secs(300);
/// Lets the articles of a busy feed gather between pulls.
const REST: Duration = Duration::from_millis(50);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(60);

/// How things stand with one member, since this process started.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LinkStatus {
    /// Whether this node would hear of its news.
    pub connected: bool,
    /// When this node last had all that it offered.
    pub level_at: Option<Time>,
    /// Articles fetched from it.
    pub fetched: u64,
    /// What went wrong, unless something has gone right since.
    pub error: Option<String>,
}

#[derive(Default)]
pub(super) struct Link {
    pulling: Arc<tokio::sync::Mutex<()>>,
    /// The member has opened a stream, so there is a connection to use.
    pub(super) has_called: Notify,
    status: Mutex<LinkStatus>,
}

/// The right to pull from one member.
pub(super) struct Turn {
    pub(super) node: NodeId,
    link: Arc<Link>,
    _guard: OwnedMutexGuard<()>,
}

impl Turn {
    pub(super) fn count_fetched(&self, articles: u64) {
        self.link.status.lock().fetched += articles;
    }

    pub(super) fn note_level(&self) {
        let mut status = self.link.status.lock();
        (status.level_at, status.error) = (Some(now()), None);
    }
}

impl Link {
    /// Logs a failure only when it is new, since it may repeat for weeks.
    fn note_failure(&self, node: NodeId, error: &MeshError) {
        let text = error.to_string();
        if self.status.lock().error.replace(text.clone()).as_ref() != Some(&text) {
            tracing::info!("member {}: {text}", node.brief());
        }
    }
}

impl Mesh {
    /// How things stand with a member.
    pub fn status(&self, node: NodeId) -> LinkStatus {
        self.links.lock().get(&node).map(|link| link.status.lock().clone()).unwrap_or_default()
    }

    pub(super) fn link(self: &Arc<Self>, node: NodeId) -> Arc<Link> {
        let start = || {
            let link = Arc::<Link>::default();
            if self.role.is_serving {
                self.spawn(self.clone().keep_level(node, link.clone()));
            }
            link
        };
        self.links.lock().entry(node).or_insert_with(start).clone()
    }

    pub(super) async fn take_turn(self: &Arc<Self>, node: NodeId) -> Turn {
        let link = self.link(node);
        Turn { node, _guard: link.pulling.clone().lock_owned().await, link }
    }

    async fn keep_level(self: Arc<Self>, node: NodeId, link: Arc<Link>) {
        let mut retry = FIRST_RETRY;
        loop {
            let Err(error) = self.follow(node, &link).await;
            // A member that runs only now and then, or only dials, is in order.
            if !matches!(error, MeshError::NoAddress | MeshError::Refused(Refusal::NotServing)) {
                link.note_failure(node, &error);
            }
            let was_connected = std::mem::take(&mut link.status.lock().connected);
            retry = if was_connected { FIRST_RETRY } else { (retry * 2).min(LAST_RETRY) };
            sleep(REST).await;
            timeout(retry.mul_f64(rand::random_range(0.5..1.0)), link.has_called.notified()).await.ok();
        }
    }

    /// Pulls whenever the member has news, for as long as the connection lasts.
    async fn follow(self: &Arc<Self>, node: NodeId, link: &Link) -> Result<std::convert::Infallible> {
        let (mut wire, _) = self.open(node, Purpose::Watch).await?;
        // QUIC itself notices when the other side is gone.
        wire.patience = Duration::MAX;
        link.status.lock().connected = true;
        let has_news = Notify::new();
        let listen = async {
            while let Response::News = wire.receive().await? {
                has_news.notify_one();
            }
            Err(OUT_OF_TURN)
        };
        let pull = async {
            let mut retry = FIRST_RETRY;
            loop {
                let mut report = Report::default();
                if let Err(error) = self.pull(&self.take_turn(node).await, &mut report, &|_| ()).await {
                    link.note_failure(node, &error);
                }
                if report.level {
                    retry = FIRST_RETRY;
                    sleep(REST).await;
                    timeout(ROUTINE_PULL, has_news.notified()).await.ok();
                } else {
                    sleep(retry).await;
                    retry = (retry * 2).min(LAST_RETRY);
                }
            }
        };
        tokio::select! { ended = listen => ended, ended = pull => ended }
    }
}
