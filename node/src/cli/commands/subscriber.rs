use std::{fmt, path::PathBuf};

use anyhow::{Context, Result, ensure};
use compeer_peering::{CursorStatus, subscriber::Subscriber};
use compeer_protocol::{Edition, PathName, Wildmat};
use serde::{Deserialize, Serialize};

use crate::{
    cli::terminal::Output,
    control::{Control, request::Request},
    service::{config::sections::set_section, node::Node},
};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Add one, or replace one and keep its place
    Add(Box<Add>),
    /// Show them, with what waits for each
    List,
    /// Pass over the article that holds one up
    Skip { name: PathName },
    /// Remove one, and forget its place
    Remove { name: PathName },
}

#[derive(clap::Args, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("action").required(true))]
pub(crate) struct Add {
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
    write: Option<PathBuf>,
    /// Give each file to a program on its standard input; it comes last, with its arguments
    #[arg(long, value_name = "PROGRAM", group = "action", num_args = 1.., allow_hyphen_values = true)]
    pipe: Option<Vec<String>>,
    /// The same, with the file's path as a last argument
    #[arg(long, value_name = "PROGRAM", group = "action", num_args = 1.., allow_hyphen_values = true)]
    run: Option<Vec<String>>,
    /// Mail each article to this address
    #[arg(long, value_name = "ADDRESS", group = "action")]
    mail: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SubscriberStatus {
    pub(crate) name: PathName,
    #[serde(rename = "settings")]
    subscriber: Subscriber,
    #[serde(flatten)]
    pub(crate) status: CursorStatus,
}

pub(super) async fn run(node: &mut Control, mut command: Command, output: Output) -> Result<()> {
    // The node does not run where this command does.
    if let Command::Add(add) = &mut command {
        add.write = add.write.as_ref().map(std::path::absolute).transpose()?;
        for program in add
            .pipe
            .iter_mut()
            .chain(&mut add.run)
            .filter_map(|words| words.first_mut())
            .filter(|program| program.contains('/'))
        {
            *program = std::path::absolute(&*program)?.to_string_lossy().into();
        }
    }
    let all: Vec<SubscriberStatus> = node.call(Request::Subscriber(command)).await?;
    output.show_list(&all, SubscriberStatus::to_string, "There are no subscribers.")
}

pub(crate) fn carry_out(node: &Node, command: Command) -> Result<Vec<SubscriberStatus>> {
    let save = |name: &PathName, subscriber| {
        node.edit_config(|document| set_section(document, "subscribers", name.as_str(), subscriber))
    };
    let known = |name: &PathName| {
        let subscriber = node.config().subscribers.get(name).cloned();
        subscriber.with_context(|| format!("there is no subscriber {name}: see `compeer subscriber list`"))
    };
    match command {
        Command::List => {}
        Command::Add(add) => {
            ensure!(!node.store().is_read_only(), compeer_store::Error::ReadOnly);
            let Add { name, groups, edition, history, timeout, write, pipe, run, mail } = *add;
            save(&name, Some(&Subscriber { groups, edition, history, timeout_s: timeout, write, pipe, run, mail }))?;
        }
        Command::Skip { name } => {
            ensure!(node.site.skip_for_subscriber(&name, &known(&name)?)?, "nothing waits for {name}")
        }
        Command::Remove { name } => known(&name).and_then(|_| save(&name, None))?,
    }
    list(node)
}

pub(crate) fn list(node: &Node) -> Result<Vec<SubscriberStatus>> {
    let status = |(name, subscriber)| {
        Ok(SubscriberStatus { status: node.site.subscriber_status(&name, &subscriber)?, name, subscriber })
    };
    node.config().subscribers.clone().into_iter().map(status).collect()
}

impl fmt::Display for SubscriberStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (
            Subscriber { groups, edition, write, pipe, run, mail, .. },
            CursorStatus { backlog, delivered, refused, error },
        ) = (&self.subscriber, &self.status);
        let program = pipe.as_ref().or(run.as_ref()).map(|words| words.join(" "));
        let target =
            write.as_ref().map(|folder| folder.display().to_string()).or(program).or(mail.clone()).unwrap_or_default();
        write!(
            f,
            "{}: {groups} in {edition}, to {target}\n    {backlog} waiting; {delivered} delivered, {refused} passed over",
            self.name
        )?;
        error.iter().try_for_each(|error| write!(f, "\n    {error}"))
    }
}
