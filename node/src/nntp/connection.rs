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

/// A connection that is quiet for this long gives its buffers back.
const LULL: Duration = Duration::from_secs(1);
/// Each byte of an unfinished command or article earns this much more time.
const TIME_PER_BYTE: Duration = Duration::from_millis(1);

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
    let mut counted = session.peer().map(|name| caller.node().site.traffic().connections(name));
    let (mut input, mut taken, mut output) = (Vec::new(), 0, Vec::new());
    let (mut next, mut deadline) = (session.greet(&mut output), Instant::now());
    loop {
        if !output.is_empty() {
            link.write(&mut output).await?;
            deadline = Instant::now() + session.patience();
        }
        if !matches!(next, Next::Resume) {
            input.drain(..std::mem::take(&mut taken));
        }
        match next {
            Next::Close => break,
            Next::Resume => tokio::task::yield_now().await,
            Next::Answer(answer) => {
                if let Err(failure) = link.write_long(|| session.make_long(&answer)).await? {
                    session.write_failure(failure, &mut output);
                }
                deadline = Instant::now() + session.patience();
                next = Next::Resume;
                continue;
            }
            // What came behind the command came in plain text, and could be anybody's.
            Next::StartTls => (link, input) = (caller.secure(link).await?, Vec::new()),
            Next::Compress => link.compress(std::mem::take(&mut input)),
            Next::Login(login) => {
                next = session.finish_login(caller.check(login).await, &mut output);
                continue;
            }
            Next::Read => {
                let (length, max_bytes) = (input.len(), session.input_bytes());
                let mut is_open = timeout(LULL, link.read(&mut input, max_bytes)).await;
                if is_open.is_err() {
                    input.shrink_to(length + SMALL_READ_BYTES);
                    output.shrink_to_fit();
                    is_open = timeout_at(deadline, link.read(&mut input, max_bytes)).await;
                }
                deadline += TIME_PER_BYTE * (input.len() - length) as u32;
                match is_open.ok().filter(|_| Instant::now() < deadline).transpose()? {
                    Some(true) => {}
                    Some(false) => return Ok(()),
                    // RFC 3977 section 3.1: without a response, which the client would take for that to its next command.
                    None => break,
                }
            }
        }
        counted = counted.or_else(|| session.peer().map(|name| caller.node().site.traffic().connections(name)));
        let mut rest = &input[taken..];
        let part_bytes = link.part_bytes();
        next = block_in_place(|| session.advance(&mut rest, &mut output, part_bytes));
        taken = input.len() - rest.len();
    }
    drop(session);
    link.close().await;
    Ok(())
}
