//! Tells the supervisor which subscribers the settings have, and whether signed messages are obeyed.

use std::{fmt, sync::Arc};

use anyhow::Result;
use compeer_peering::{Site, control::Trust, mail::MailSettings, subscriber::Subscriber};
use compeer_protocol::PathName;
use tokio::task::block_in_place;

use super::node::Node;

/// Something that acts on each new article, with the settings that it was started under.
#[derive(Clone, PartialEq)]
enum Duty {
    Subscriber { name: PathName, subscriber: Box<Subscriber>, mail: Option<MailSettings> },
    ObeySigned(Trust),
}

impl fmt::Display for Duty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subscriber { name, .. } => write!(f, "subscriber {name}"),
            Self::ObeySigned(_) => write!(f, "group control"),
        }
    }
}

impl Duty {
    async fn run(self, site: Arc<Site>) {
        match self {
            Self::Subscriber { name, subscriber, mail } => site.serve_subscriber(name, *subscriber, mail).await,
            Self::ObeySigned(trust) => site.obey_signed(trust).await,
        }
    }
}

/// Fails if the subscribers or the `[control]` settings cannot be used as they are now.
pub(crate) fn start(node: Arc<Node>) -> Result<()> {
    block_in_place(|| enrol(&node))?;
    tokio::spawn(async move {
        let site = node.site.clone();
        let start = move |duty: Duty| duty.run(site.clone());
        let listen = || node.site.settings_changes();
        node.site
            .tasks()
            .supervise_each("the starting of subscribers and [control]", listen, || enrol(&node), start)
            .await;
    });
    Ok(())
}

/// Gives each duty in the settings its place in the log, and lists them.
fn enrol(node: &Node) -> Result<Vec<Duty>> {
    let config = node.config();
    node.site.enrol(&config.subscribers)?;
    let trust = config.control.trust(node.home.path())?;
    node.site.note_trust(trust.is_some())?;
    node.site.trust_nocem_issuers(trust.iter().flat_map(|trust| trust.nocem.keys().cloned()))?;

    let subscribers = config.subscribers.iter().map(|(name, subscriber)| Duty::Subscriber {
        name: name.clone(),
        subscriber: Box::new(subscriber.clone()),
        mail: config.mail.clone(),
    });
    Ok(subscribers.chain(trust.map(Duty::ObeySigned)).collect())
}
