//! The ends of a stream between two nodes, which real node code reads and writes as it would a socket.

use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep_until},
};

use super::{net::Net, state::State, tap::Tap};

/// The size of the pieces in which a message is sent. The streams of one node take turns piece by piece.
const PIECE_BYTES: usize = 16 << 10;
/// The size of a sender's buffer, as the time that it takes to drain. A sender that is further ahead has to wait.
const BUFFERED: Duration = Duration::from_millis(50);

/// One end of a stream. All that is written between two flushes counts as one message.
pub(super) struct Pipe {
    net: Arc<Net>,
    stream_id: u64,
    /// Which end of the stream this is: 0 at the node that opened it, and 1 at the other.
    end: usize,
    tap: Tap,
    /// The bytes written since the last flush.
    written: Vec<u8>,
    /// The bytes that have been flushed, but still wait for bandwidth.
    unsent: VecDeque<u8>,
    /// The earliest time at which the next piece may be sent.
    send_at: Instant,
    timer: Option<Pin<Box<Sleep>>>,
    is_shut: bool,
}

impl Pipe {
    /// Makes the two ends of a stream that has just been opened, with the opener's end first.
    pub(super) fn pair(net: &Arc<Net>, stream_id: u64, taps: [Tap; 2]) -> [Self; 2] {
        let pipe = |end, tap| Self {
            net: net.clone(),
            stream_id,
            end,
            tap,
            written: Vec::new(),
            unsent: VecDeque::new(),
            send_at: net.start,
            timer: None,
            is_shut: false,
        };
        let [first, second] = taps;
        [pipe(0, first), pipe(1, second)]
    }

    /// Tells the other end that nothing more will be sent.
    fn shut(&mut self, state: &mut State) {
        if !self.is_shut
            && let Some(stream) = state.streams.get_mut(&self.stream_id)
        {
            stream.push(1 - self.end, Instant::now() + self.net.latency(stream.ends, stream.relay), Vec::new());
        }
        self.is_shut = true;
    }
}

/// Is ready once `time` has come. Until then, it sets the timer to wake the task at that time.
fn poll_until(timer: &mut Option<Pin<Box<Sleep>>>, time: Instant, context: &mut Context<'_>) -> Poll<()> {
    if time <= Instant::now() {
        return Poll::Ready(());
    }
    let timer = timer.get_or_insert_with(|| Box::pin(sleep_until(time)));
    if timer.deadline() != time {
        timer.as_mut().reset(time);
    }
    timer.as_mut().poll(context)
}

fn connection_lost() -> io::Error {
    io::Error::other("connection lost")
}

impl AsyncRead for Pipe {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { net, stream_id, end, timer, .. } = self.get_mut();
        let state = &mut *net.state.lock();
        let stream = state.streams.get_mut(stream_id).ok_or_else(connection_lost)?;
        if let Some(time) = stream.fails_at {
            ready!(poll_until(timer, time, context));
            return Poll::Ready(Err(connection_lost()));
        }
        let queue = &mut stream.queues[*end];
        let Some((arrival, piece)) = queue.pieces.front_mut() else {
            queue.reader = Some(context.waker().clone());
            return Poll::Pending;
        };
        ready!(poll_until(timer, *arrival, context));
        let length = piece.len().min(out.remaining());
        out.put_slice(piece.drain(..length).as_slice());
        // The empty piece that ends the stream stays in the queue, so that every later read also sees the end.
        if length > 0 && piece.is_empty() {
            queue.pieces.pop_front();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.get_mut().written.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { net, stream_id, end, tap, written, unsent, send_at, timer, .. } = self.get_mut();
        let other_end = 1 - *end;
        let state = &mut *net.state.lock();
        let stream = state.streams.get(stream_id).ok_or_else(connection_lost)?;
        let has_failed = stream.fails_at.is_some_and(|time| time <= Instant::now());
        if has_failed || stream.queues[other_end].is_abandoned {
            return Poll::Ready(Err(connection_lost()));
        }
        let from_and_to = [stream.ends[*end], stream.ends[other_end]];
        let relay = stream.relay;
        if !written.is_empty() {
            let message = std::mem::take(written);
            if let Some((kind, message)) = tap.pass(message) {
                net.record(state, from_and_to, kind, &message);
                unsent.extend(message);
            }
        }
        while !unsent.is_empty() {
            ready!(poll_until(timer, *send_at, context));
            let piece: Vec<_> = unsent.drain(..unsent.len().min(PIECE_BYTES)).collect();
            let transfer = net.transfer(state, from_and_to, relay, piece.len());
            *send_at = transfer.sent.max(net.start + BUFFERED) - BUFFERED;
            if let Some(stream) = state.streams.get_mut(stream_id) {
                stream.push(other_end, transfer.arrival, piece);
            }
        }
        unsent.shrink_to_fit();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        let net = self.net.clone();
        self.get_mut().shut(&mut net.state.lock());
        Poll::Ready(Ok(()))
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let net = self.net.clone();
        let state = &mut *net.state.lock();
        self.shut(state);
        state.abandon_stream(self.stream_id, self.end);
    }
}
