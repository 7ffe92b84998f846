//! `compeer subscriber`: prints the subscribers, with what waits for each.

use std::{fmt, io, path};

use anyhow::Result;
use compeer_peering::{CursorStatus, subscriber::Subscriber};

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::operations::subscriber::{AddSubscriber, SubscriberRequest, SubscriberStatus},
};

pub(crate) async fn run(node: &mut Connection, mut request: SubscriberRequest, output: Output) -> Result<()> {
    if let SubscriberRequest::Add(add) = &mut request {
        make_paths_absolute(add)?;
    }
    let subscribers = node.call(request).await?;
    output.show_list(&subscribers, SubscriberStatus::to_string, "There are no subscribers.")
}

/// Resolves the folder and the program here, since the node may run in another working directory.
fn make_paths_absolute(add: &mut AddSubscriber) -> io::Result<()> {
    if let Some(folder) = &mut add.write {
        *folder = path::absolute(&*folder)?;
    }
    for words in [&mut add.pipe, &mut add.run].into_iter().flatten() {
        // A program's name without a slash is left to be looked up in PATH.
        if let Some(program) = words.first_mut()
            && program.contains('/')
        {
            *program = path::absolute(&*program)?.to_string_lossy().into();
        }
    }
    Ok(())
}

/// Names the folder, program or mail address to which a subscriber delivers.
fn destination(subscriber: &Subscriber) -> String {
    if let Some(folder) = &subscriber.write {
        folder.display().to_string()
    } else if let Some(words) = subscriber.pipe.as_ref().or(subscriber.run.as_ref()) {
        words.join(" ")
    } else {
        subscriber.mail.clone().unwrap_or_default()
    }
}

impl fmt::Display for SubscriberStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Subscriber { groups, edition, .. } = &self.settings;
        let CursorStatus { backlog, delivered, refused, error } = &self.status;
        writeln!(f, "{}: {groups} in {edition}, to {}", self.name, destination(&self.settings))?;
        write!(f, "    {backlog} waiting; {delivered} delivered, {refused} passed over")?;
        if let Some(error) = error {
            write!(f, "\n    {error}")?;
        }
        Ok(())
    }
}
