//! Lists, adds and removes the folders, programs and mailboxes that get each new article.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use compeer_peering::{CursorStatus, subscriber::Subscriber};
use compeer_protocol::{Edition, PathName, Wildmat};
use serde::{Deserialize, Serialize};

use super::operation::BlockingOperation;
use crate::service::{
    config::sections::{remove_section, set_section},
    node::Node,
};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum SubscriberRequest {
    /// Add one, or replace one and keep its place
    Add(Box<AddSubscriber>),
    /// Show them, with what waits for each
    List,
    /// Pass over the article that holds one up
    Skip { name: PathName },
    /// Remove one, and forget its place
    Remove { name: PathName },
}

#[derive(clap::Args, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("action").required(true))]
pub(crate) struct AddSubscriber {
    name: PathName,
    /// Such as 'data.radar.N?R,!data.radar.N3R'
    #[arg(long, value_name = "W")]
    groups: Wildmat,
    /// The widest edition: cur, pur or raw
    #[arg(long, value_name = "E", default_value = "pur")]
    edition: Edition,
    /// Start from the beginning, and also deliver what is imported or backfilled
    #[arg(long)]
    history: bool,
    /// Seconds for one delivery
    #[arg(long, value_name = "N", default_value_t = 60)]
    timeout: u32,
    /// Write each file into this folder
    #[arg(long, value_name = "DIR", group = "action")]
    pub(crate) write: Option<PathBuf>,
    /// Give each file to a program on its standard input; it comes last, with its arguments
    #[arg(long, value_name = "PROGRAM", group = "action", num_args = 1.., allow_hyphen_values = true)]
    pub(crate) pipe: Option<Vec<String>>,
    /// The same, with the file's path as a last argument
    #[arg(long, value_name = "PROGRAM", group = "action", num_args = 1.., allow_hyphen_values = true)]
    pub(crate) run: Option<Vec<String>>,
    /// Mail each article to this address
    #[arg(long, value_name = "ADDRESS", group = "action")]
    mail: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SubscriberStatus {
    pub(crate) name: PathName,
    pub(crate) settings: Subscriber,
    #[serde(flatten)]
    pub(crate) status: CursorStatus,
}

impl BlockingOperation for SubscriberRequest {
    /// The response lists all subscribers as they are after the request.
    type Response = Vec<SubscriberStatus>;

    fn run(self, node: &Node) -> Result<Vec<SubscriberStatus>> {
        match self {
            Self::List => {}
            Self::Add(add) => {
                ensure!(!node.store().is_read_only(), compeer_store::Error::ReadOnly);
                let AddSubscriber { name, groups, edition, history, timeout, write, pipe, run, mail } = *add;
                let subscriber = Subscriber { groups, edition, history, timeout_s: timeout, write, pipe, run, mail };
                node.edit_config(|document| set_section(document, "subscribers", name.as_str(), &subscriber))?;
            }
            Self::Skip { name } => {
                let has_skipped = node.site.skip_for_subscriber(&name, &find(node, &name)?)?;
                ensure!(has_skipped, "nothing waits for {name}");
            }
            Self::Remove { name } => {
                find(node, &name)?;
                node.edit_config(|document| remove_section(document, "subscribers", name.as_str()))?;
            }
        }
        list(node)
    }
}

fn find(node: &Node, name: &PathName) -> Result<Subscriber> {
    let subscriber = node.config().subscribers.get(name).cloned();
    subscriber.with_context(|| format!("there is no subscriber {name}: see `compeer subscriber list`"))
}

pub(super) fn list(node: &Node) -> Result<Vec<SubscriberStatus>> {
    let mut statuses = Vec::new();
    for (name, subscriber) in &node.config().subscribers {
        let status = node.site.subscriber_status(name, subscriber)?;
        statuses.push(SubscriberStatus { name: name.clone(), settings: subscriber.clone(), status });
    }
    Ok(statuses)
}
