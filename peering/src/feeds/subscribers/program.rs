//! Runs a subscriber's program. No shell is involved, and no argument comes from the article but the path of its file.

use std::{io, process::Stdio};

use compeer_protocol::{
    MessageId,
    article::{Decoded, Product},
};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

use super::Subscriber;
use crate::{base::host::block_in_place, feeds::worker::Setback};

/// `EX_DATAERR`: the program will never take this file.
const BAD_DATA: i32 = 65;
const MAX_VALUE_CHARS: usize = 1000;

/// Ends a program that has not ended, with whatever it has started.
struct Running(Option<Pid>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

pub(super) async fn run(
    subscriber: &Subscriber,
    id: &MessageId,
    article: &Decoded<'_>,
    file: &Product<'_>,
) -> Result<(), Setback> {
    let Some((program, arguments)) =
        subscriber.pipe.as_ref().or(subscriber.run.as_ref()).and_then(|words| words.split_first())
    else {
        return Ok(());
    };
    let finished = async {
        let (folder, mut command) = (tempfile::tempdir()?, Command::new(program));
        let path = folder.path().join(file.safe_name());
        block_in_place(|| std::fs::write(&path, file.bytes))?;
        command.args(arguments).stdout(Stdio::null()).process_group(0).env_remove("NOTIFY_SOCKET");
        match subscriber.pipe {
            Some(_) => command.stdin(std::fs::File::open(&path)?),
            None => command.stdin(Stdio::null()).arg(&path),
        };
        command.env("COMPEER_MESSAGE_ID", id.as_str()).env("COMPEER_NAME", file.safe_name());
        for (variable, header) in
            [("COMPEER_GROUPS", "Newsgroups"), ("COMPEER_SUBJECT", "Subject"), ("COMPEER_FROM", "From")]
        {
            let value = article.header(header).unwrap_or_default();
            command.env(variable, value.chars().filter(|c| !c.is_control()).take(MAX_VALUE_CHARS).collect::<String>());
        }
        let mut child = command.spawn()?;
        let mut running = Running(child.id().and_then(|id| Pid::from_raw(id as i32)));
        let status = child.wait().await?;
        running.0.take();
        io::Result::Ok(status)
    };
    match finished.await.map_err(|error| Setback::Passing(format!("cannot run {program:?}: {error}")))? {
        status if status.success() => Ok(()),
        status if status.code() == Some(BAD_DATA) => Err(Setback::Lasting(format!("{program:?} refused {id}"))),
        status => Err(Setback::Passing(format!("{program:?} ended with {status}"))),
    }
}
