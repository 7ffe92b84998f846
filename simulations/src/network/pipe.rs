//! One stream between two nodes.

use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep_until},
};

use super::{Net, State, Tap, pair};

/// Streams on one line take turns in pieces of this size.
const PIECE_BYTES: usize = 16 << 10;
/// How far ahead of its line a sender may be.
const BUFFERED: Duration = Duration::from_millis(50);

/// What lies between a stream's two [`Pipe`]s.
pub(super) struct Duct {
    pub(super) ends: [usize; 2],
    pub(super) relay: Option<usize>,
    /// Towards each end.
    lanes: [Lane; 2],
    /// When the ends will notice that it has been cut.
    fails_at: Option<Instant>,
}

#[derive(Default)]
struct Lane {
    /// Each with when it arrives. An empty one ends the stream.
    pieces: VecDeque<(Instant, Vec<u8>)>,
    reader: Option<Waker>,
    is_abandoned: bool,
}

impl Duct {
    pub(super) fn cut(&mut self, fails_at: Instant) {
        self.fails_at.get_or_insert(fails_at);
        for lane in &mut self.lanes {
            lane.pieces.clear();
            lane.reader.take().into_iter().for_each(Waker::wake);
        }
    }

    fn push(&mut self, end: usize, arrival: Instant, piece: Vec<u8>) {
        if self.fails_at.is_none() {
            self.lanes[end].pieces.push_back((arrival, piece));
            self.lanes[end].reader.take().into_iter().for_each(Waker::wake);
        }
    }
}

/// One end. What is written between two flushes is one message.
pub(super) struct Pipe {
    net: Arc<Net>,
    duct: u64,
    end: usize,
    tap: Tap,
    written: Vec<u8>,
    unsent: VecDeque<u8>,
    send_at: Instant,
    timer: Option<Pin<Box<Sleep>>>,
    is_shut: bool,
}

impl Pipe {
    pub(super) fn pair(
        net: &Arc<Net>,
        state: &mut State,
        ends: [usize; 2],
        relay: Option<usize>,
        taps: [Tap; 2],
    ) -> [Self; 2] {
        state.ducts_made += 1;
        state.ducts.insert(state.ducts_made, Duct { ends, relay, lanes: Default::default(), fails_at: None });
        state.connections.entry(pair(ends[0], ends[1])).and_modify(|connection| connection.streams += 1);
        let pipe = |end, tap| {
            let (written, unsent, timer, is_shut) = Default::default();
            Self {
                net: net.clone(),
                duct: state.ducts_made,
                end,
                tap,
                written,
                unsent,
                send_at: net.start,
                timer,
                is_shut,
            }
        };
        let [first, second] = taps;
        [pipe(0, first), pipe(1, second)]
    }

    fn shut(&mut self, state: &mut State) {
        if let Some(duct) = state.ducts.get_mut(&self.duct).filter(|_| !std::mem::replace(&mut self.is_shut, true)) {
            duct.push(1 - self.end, Instant::now() + self.net.latency(duct.ends, duct.relay), Vec::new());
        }
    }
}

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

fn lost() -> io::Error {
    io::Error::other("connection lost")
}

impl AsyncRead for Pipe {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { net, duct, end, timer, .. } = self.get_mut();
        let state = &mut *net.state.lock();
        let duct = state.ducts.get_mut(duct).ok_or_else(lost)?;
        if let Some(time) = duct.fails_at {
            return poll_until(timer, time, context).map(|()| Err(lost()));
        }
        let lane = &mut duct.lanes[*end];
        let Some((arrival, piece)) = lane.pieces.front_mut() else {
            lane.reader = Some(context.waker().clone());
            return Poll::Pending;
        };
        ready!(poll_until(timer, *arrival, context));
        let length = piece.len().min(out.remaining());
        out.put_slice(piece.drain(..length).as_slice());
        lane.pieces.pop_front_if(|(_, piece)| piece.is_empty() && length > 0);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.get_mut().written.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { net, duct: id, end, tap, written, unsent, send_at, timer, .. } = self.get_mut();
        let state = &mut *net.state.lock();
        let duct = state.ducts.get(id).filter(|duct| duct.fails_at.is_none_or(|time| time > Instant::now()));
        let duct = duct.filter(|duct| !duct.lanes[1 - *end].is_abandoned).ok_or_else(lost)?;
        let (way, relay) = ([duct.ends[*end], duct.ends[1 - *end]], duct.relay);
        if let Some((cargo, message)) = (!written.is_empty()).then(|| tap.pass(std::mem::take(written))).flatten() {
            net.note(state, way, cargo, &message);
            unsent.extend(message);
        }
        while !unsent.is_empty() {
            ready!(poll_until(timer, *send_at, context));
            let piece: Vec<_> = unsent.drain(..unsent.len().min(PIECE_BYTES)).collect();
            let [left, arrival] = net.carry(state, way, relay, piece.len());
            *send_at = left.max(net.start + BUFFERED) - BUFFERED;
            state.ducts.entry(*id).and_modify(|duct| duct.push(1 - *end, arrival, piece));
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
        let Some(duct) = state.ducts.get_mut(&self.duct) else { return };
        duct.lanes[self.end] = Lane { is_abandoned: true, ..Lane::default() };
        if duct.lanes[1 - self.end].is_abandoned {
            // If it was cut, its connection has gone already.
            if let Some(connection) =
                state.connections.get_mut(&pair(duct.ends[0], duct.ends[1])).filter(|_| duct.fails_at.is_none())
            {
                (connection.streams, connection.last_used) = (connection.streams - 1, Instant::now());
            }
            state.ducts.remove(&self.duct);
        }
    }
}
