//! Keeps the subscribers and the control of groups running, as the settings have them.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use compeer_peering::{control::Trust, mail::MailSettings, subscriber::Subscriber};
use compeer_protocol::PathName;
use tokio::task::block_in_place;
use tokio_util::task::AbortOnDropHandle;

use crate::node::Node;

type Task = AbortOnDropHandle<()>;

#[derive(Default)]
struct Running {
    subscribers: BTreeMap<PathName, (Subscriber, Option<MailSettings>, Task)>,
    control: Option<(Trust, Task)>,
}

/// Fails if they cannot start as they are set now.
pub(crate) fn start(node: Arc<Node>) -> Result<()> {
    let (mut changes, mut running) = (node.site.settings_changes(), Running::default());
    block_in_place(|| running.follow_settings(&node))?;
    tokio::spawn(async move {
        loop {
            changes.changed().await;
            block_in_place(|| running.follow_settings(&node)).unwrap_or_else(|error| tracing::error!("{error:#}"));
        }
    });
    Ok(())
}

impl Running {
    fn follow_settings(&mut self, node: &Node) -> Result<()> {
        let (config, site) = (node.config(), &node.site);
        site.enrol(&config.subscribers)?;
        self.subscribers
            .retain(|name, (old, mail, _)| config.subscribers.get(name) == Some(old) && *mail == config.mail);
        for (name, subscriber) in &config.subscribers {
            let serve = || site.clone().serve_subscriber(name.clone(), subscriber.clone(), config.mail.clone());
            self.subscribers
                .entry(name.clone())
                .or_insert_with(|| (subscriber.clone(), config.mail.clone(), Task::new(tokio::spawn(serve()))));
        }
        let trust = config.control.trust(&node.home)?;
        site.note_trust(trust.is_some())?;
        if self.control.as_ref().map(|(old, _)| old) != trust.as_ref() {
            self.control = trust.map(|trust| (trust.clone(), Task::new(tokio::spawn(site.clone().obey_signed(trust)))));
        }
        Ok(())
    }
}
