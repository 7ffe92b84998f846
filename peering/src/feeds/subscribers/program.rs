//! Runs a subscriber's program. No shell is involved, and no argument comes from the article but the path of its file.

use std::{
    fs::{self, File},
    io,
    process::{ExitStatus, Stdio},
};

use compeer_protocol::{
    MessageId,
    article::{Decoded, Product},
};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

use super::settings::Subscriber;
use crate::{base::host::block_in_place, feeds::worker::Setback};

/// With this exit code, `EX_DATAERR`, a program says that it will never take the file.
const BAD_DATA: i32 = 65;
const MAX_VALUE_CHARS: usize = 1000;

/// Kills a program's process group when dropped, which happens if the delivery times out or the node stops.
struct KillOnDrop {
    group: Option<Pid>,
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(group) = self.group {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}

pub(super) async fn run(
    subscriber: &Subscriber,
    id: &MessageId,
    article: &Decoded<'_>,
    file: &Product<'_>,
) -> Result<(), Setback> {
    let words = subscriber.pipe.as_ref().or(subscriber.run.as_ref());
    let Some((program, arguments)) = words.and_then(|words| words.split_first()) else { return Ok(()) };
    let mut command = Command::new(program);
    command.args(arguments).stdout(Stdio::null()).process_group(0).env_remove("NOTIFY_SOCKET");
    command.env("COMPEER_MESSAGE_ID", id.as_str()).env("COMPEER_NAME", file.safe_name());
    for (variable, header) in
        [("COMPEER_GROUPS", "Newsgroups"), ("COMPEER_SUBJECT", "Subject"), ("COMPEER_FROM", "From")]
    {
        let value = article.header(header).unwrap_or_default();
        command.env(variable, value.chars().filter(|c| !c.is_control()).take(MAX_VALUE_CHARS).collect::<String>());
    }
    match run_with_file(command, file, subscriber.pipe.is_some()).await {
        Ok(status) if status.success() => Ok(()),
        Ok(status) if status.code() == Some(BAD_DATA) => Err(Setback::Lasting(format!("{program:?} refused {id}"))),
        Ok(status) => Err(Setback::Passing(format!("{program:?} ended with {status}"))),
        Err(error) => Err(Setback::Passing(format!("cannot run {program:?}: {error}"))),
    }
}

/// The program gets the file on standard input, or else its path as a last argument.
async fn run_with_file(mut command: Command, file: &Product<'_>, on_standard_input: bool) -> io::Result<ExitStatus> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join(file.safe_name());
    block_in_place(|| fs::write(&path, file.bytes))?;
    if on_standard_input {
        command.stdin(File::open(&path)?);
    } else {
        command.stdin(Stdio::null()).arg(&path);
    }
    let mut child = command.spawn()?;
    let mut guard = KillOnDrop { group: child.id().and_then(|id| Pid::from_raw(id as i32)) };
    let status = child.wait().await?;
    guard.group = None;
    Ok(status)
}
