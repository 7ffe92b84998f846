//! Keeps the subscribers and the control of groups running, as the settings have them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use compeer_peering::{control::Trust, mail::MailSettings, subscriber::Subscriber};
use compeer_protocol::PathName;
use parking_lot::Mutex;
use tokio::{task::block_in_place, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::node::Node;

const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(10);

type Task = AbortOnDropHandle<()>;

#[derive(Default)]
struct Running {
    subscribers: BTreeMap<PathName, (Subscriber, Option<MailSettings>, Task)>,
    control: Option<(Trust, Task)>,
}

/// Fails if they cannot start as they are set now.
pub(crate) fn start(node: Arc<Node>) -> Result<()> {
    let mut running = Running::default();
    block_in_place(|| running.follow_settings(&node))?;
    let running = Mutex::new(running);
    tokio::spawn(async move {
        node.site.tasks().supervise("the keeper of subscribers".into(), || keep_following(&node, &running)).await;
    });
    Ok(())
}

async fn keep_following(node: &Node, running: &Mutex<Running>) {
    let mut changes = node.site.settings_changes();
    loop {
        match block_in_place(|| running.lock().follow_settings(node)) {
            Ok(()) => changes.changed().await,
            Err(error) => {
                tracing::error!("the subscribers and [control] are not yet as the settings have them: {error:#}");
                tokio::select! { () = changes.changed() => {}, () = sleep(PAUSE_AFTER_ERROR) => {} }
            }
        }
    }
}

fn spawn_subscriber(node: &Node, name: PathName, subscriber: Subscriber, mail: Option<MailSettings>) -> Task {
    let site = node.site.clone();
    let label = format!("subscriber {name}");
    let serve = move || site.clone().serve_subscriber(name.clone(), subscriber.clone(), mail.clone());
    Task::new(tokio::spawn(node.site.tasks().supervise(label, serve)))
}

fn spawn_control(node: &Node, trust: Trust) -> Task {
    let site = node.site.clone();
    let obey = move || site.clone().obey_signed(trust.clone());
    Task::new(tokio::spawn(node.site.tasks().supervise("group control".into(), obey)))
}

impl Running {
    fn follow_settings(&mut self, node: &Node) -> Result<()> {
        let (config, site) = (node.config(), &node.site);
        site.enrol(&config.subscribers)?;
        self.subscribers
            .retain(|name, (old, mail, _)| config.subscribers.get(name) == Some(old) && *mail == config.mail);
        for (name, subscriber) in &config.subscribers {
            if !self.subscribers.contains_key(name) {
                let task = spawn_subscriber(node, name.clone(), subscriber.clone(), config.mail.clone());
                self.subscribers.insert(name.clone(), (subscriber.clone(), config.mail.clone(), task));
            }
        }
        let trust = config.control.trust(&node.home)?;
        site.note_trust(trust.is_some())?;
        if self.control.as_ref().map(|(old, _)| old) != trust.as_ref() {
            self.control = trust.map(|trust| (trust.clone(), spawn_control(node, trust)));
        }
        Ok(())
    }
}
