//! Moves bytes between a [`Link`] and a [`Session`], and does the waiting that the session asks for.

use std::{io, sync::Arc, time::Duration};

use tokio::{
    task::block_in_place,
    time::{Instant, timeout, timeout_at},
};

use super::session::{Next, Session};
use crate::service::listener::{
    Caller, Protocol,
    link::{Link, SMALL_READ_BYTES},
};

/// A connection that is quiet for this long frees its buffers.
const SHRINK_BUFFERS_AFTER: Duration = Duration::from_secs(1);
/// Each byte of an unfinished command or article extends the client's deadline by this much.
const TIME_PER_BYTE: Duration = Duration::from_millis(1);
/// A connection that has more to do goes on for this long before it yields. Yielding after every part of a reply
/// would be slow, since a yield can move the connection to another thread.
const TIME_SLICE: Duration = Duration::from_millis(10);

/// The NNTP server, as a listener sees it.
pub(crate) struct Nntp;

impl Protocol for Nntp {
    const NAME: &str = "NNTP";
    const BUSY: &str = "400 Too many connections; try again later\r\n";

    fn converse(self: Arc<Self>, caller: Caller, link: Link) -> impl Future<Output = io::Result<()>> + Send {
        converse(caller, link)
    }
}

async fn converse(caller: Caller, mut link: Link) -> io::Result<()> {
    let mut session = Session::new(caller.node().clone(), caller.address, caller.is_tls);
    let traffic = caller.node().site.traffic();
    // While this guard lives, the connection is counted in its peer's traffic.
    let mut counted_connection = session.peer_name().map(|name| traffic.connections(name));
    let mut input = Vec::new();
    let mut used_input_bytes = 0;
    let mut output = Vec::new();
    let mut next = session.greet(&mut output);
    let mut deadline = Instant::now();
    let mut last_yield = Instant::now();
    loop {
        if !output.is_empty() {
            link.write(&mut output).await?;
            deadline = Instant::now() + session.command_timeout();
        }
        if must_collect(&session, &next) {
            let is_stored = session.transit.collect(&mut output).await;
            if !is_stored {
                next = Next::Close;
            }
            continue;
        }
        if !matches!(next, Next::Resume | Next::AwaitCommits) {
            input.drain(..used_input_bytes);
            used_input_bytes = 0;
        }
        match next {
            Next::Close => break,
            Next::Resume if last_yield.elapsed() >= TIME_SLICE => {
                tokio::task::yield_now().await;
                last_yield = Instant::now();
            }
            Next::Resume | Next::AwaitCommits => {}
            Next::SendLarge(reply) => {
                if let Err(failure) = link.write_long(|| session.make_large_reply(&reply)).await? {
                    session.write_failure(failure, &mut output);
                }
                deadline = Instant::now() + session.command_timeout();
                next = Next::Resume;
                continue;
            }
            Next::StartTls => {
                link = caller.start_tls(link).await?;
                // Input that followed STARTTLS came in plain text, so an attacker could have inserted it.
                input = Vec::new();
            }
            Next::Compress => link.start_compression(std::mem::take(&mut input)),
            Next::Login(login) => {
                next = session.finish_login(caller.verify(login).await, &mut output);
                continue;
            }
            Next::Read => {
                let max_bytes = session.max_input_bytes();
                let has_submitted = session.transit.has_submitted();
                let mut responses = Vec::new();
                tokio::select! {
                    biased;
                    is_stored = session.transit.collect(&mut responses), if has_submitted => {
                        output = responses;
                        if !is_stored {
                            next = Next::Close;
                        }
                        continue;
                    }
                    outcome = read(&mut link, &mut input, &mut output, max_bytes, &mut deadline) => match outcome? {
                        ReadOutcome::Received => {}
                        ReadOutcome::Closed if !has_submitted => return Ok(()),
                        // A timeout gets no response, since the client would take it for the response to its next
                        // command (RFC 3977 section 3.1).
                        ReadOutcome::Closed | ReadOutcome::TimedOut => {
                            next = Next::Close;
                            continue;
                        }
                    },
                }
            }
        }
        // A client can become a peer by logging in.
        if counted_connection.is_none() {
            counted_connection = session.peer_name().map(|name| traffic.connections(name));
        }
        let mut unused_input = &input[used_input_bytes..];
        let part_bytes = link.part_bytes();
        next = block_in_place(|| session.advance(&mut unused_input, &mut output, part_bytes));
        used_input_bytes = input.len() - unused_input.len();
    }
    drop(session);
    link.close().await;
    Ok(())
}

/// Whether the oldest of the batches that a peer has sent must be answered before the connection goes on.
fn must_collect(session: &Session, next: &Next) -> bool {
    let can_go_on = || matches!(next, Next::Read | Next::Resume) && session.transit.may_read_ahead();
    session.transit.has_submitted() && !can_go_on()
}

enum ReadOutcome {
    Received,
    Closed,
    TimedOut,
}

/// Waits for more input, and extends `deadline` for what comes. If the client is quiet, both buffers are shrunk.
async fn read(
    link: &mut Link,
    input: &mut Vec<u8>,
    output: &mut Vec<u8>,
    max_bytes: usize,
    deadline: &mut Instant,
) -> io::Result<ReadOutcome> {
    let old_length = input.len();
    let mut attempt = timeout(SHRINK_BUFFERS_AFTER, link.read(input, max_bytes)).await;
    if attempt.is_err() {
        input.shrink_to(old_length + SMALL_READ_BYTES);
        output.shrink_to_fit();
        attempt = timeout_at(*deadline, link.read(input, max_bytes)).await;
    }
    *deadline += TIME_PER_BYTE * (input.len() - old_length) as u32;
    match attempt {
        Ok(is_open) if Instant::now() < *deadline => {
            Ok(if is_open? { ReadOutcome::Received } else { ReadOutcome::Closed })
        }
        _ => Ok(ReadOutcome::TimedOut),
    }
}
