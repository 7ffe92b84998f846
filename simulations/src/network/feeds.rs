//! Carries a node's NNTP feeds over the modelled network, and stands in for the NNTP listener that receives them.

use std::{io, sync::Arc};

use compeer_peering::{
    NntpPeer, Site, Stream,
    nntp::{Dialer, Offer, Transit},
    now,
};
use compeer_protocol::{
    PathName,
    nntp::{Block, BlockReader, Command, LineEnd},
};
use futures::{StreamExt, future::BoxFuture};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::mpsc,
};

use super::{net::Net, pipe::Pipe, tap::Tap};

/// Opens the connections of one node's outgoing feeds.
pub(crate) struct FeedDialer {
    pub(crate) net: Arc<Net>,
    pub(crate) node: usize,
}

impl Dialer for FeedDialer {
    fn dial<'a>(&'a self, host: &'a str, _: u16) -> BoxFuture<'a, io::Result<(Box<dyn Stream>, bool)>> {
        Box::pin(async move {
            let net = &self.net;
            let named = net.profiles[self.node].peers.iter().find(|&&peer| net.profiles[peer].name.as_str() == host);
            let &peer = named.filter(|&&peer| !net.profiles[peer].kind.nat).ok_or(io::ErrorKind::HostUnreachable)?;
            let stream = net.open_stream([self.node, peer]).await.ok_or(io::ErrorKind::TimedOut)?;
            let [near, far] = Pipe::pair(net, stream.id, [Tap::Nntp, Tap::Nntp]);
            // The lock must not be held while sending: a pipe that cannot be sent is dropped, which takes the lock.
            let listener = net.state.lock().interfaces[peer].feed_listener.clone();
            if let Some(listener) = listener {
                listener.try_send((self.node, Box::new(far))).ok();
            }
            Ok((Box::new(near) as _, false))
        })
    }
}

/// Returns a task that accepts the connections of a node's peers, and takes the articles that they feed it.
pub(crate) fn take_feeds(net: Arc<Net>, node: usize, site: Arc<Site>) -> impl Future<Output = ()> {
    let (listener, mut accepted) = mpsc::channel(256);
    net.state.lock().interfaces[node].feed_listener = Some(listener);
    let rules = NntpPeer { groups: net.profiles[node].configured_groups(), ..NntpPeer::default() };
    let connections = futures::stream::poll_fn(move |context| accepted.poll_recv(context));
    connections.for_each_concurrent(None, move |(peer, stream)| {
        let serving = serve_feed(Transit::new(site.clone()), (net.profiles[peer].name.clone(), rules.clone()), stream);
        async {
            // An error only ends this connection, and the peer will dial again.
            serving.await.ok();
        }
    })
}

/// Answers the streaming commands of one peer, until the connection ends or another command comes.
async fn serve_feed(mut transit: Transit, peer: (PathName, NntpPeer), stream: Box<dyn Stream>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut out = b"200 Ready\r\n".to_vec();
    loop {
        // The commands that have arrived together are committed and answered together.
        if stream.buffer().is_empty() {
            let is_stored = transit.commit(&mut out);
            stream.write_all(&std::mem::take(&mut out)).await?;
            stream.flush().await?;
            if !is_stored {
                return Err(io::ErrorKind::StorageFull.into());
            }
        }
        let mut line = Vec::new();
        stream.read_until(b'\n', &mut line).await?;
        match Command::parse(&line, now()) {
            Ok(Command::ModeStream) => out.extend(b"203 Streaming permitted\r\n"),
            Ok(Command::Check(id)) => transit.check(&id, peer.1.grade, &mut out)?,
            Ok(Command::TakeThis(id)) => {
                let Some(block) = read_article(&mut stream).await? else { return Ok(()) };
                transit.take(Some(&peer), Offer::TakeThis, &id, block, &mut out);
            }
            _ => return Ok(()),
        }
    }
}

/// Reads the article that follows a `TAKETHIS`. Returns `None` if the connection ends first.
async fn read_article(stream: &mut BufReader<Box<dyn Stream>>) -> io::Result<Option<Block>> {
    let mut reader = BlockReader::new(usize::MAX, LineEnd::Crlf);
    let mut line = Vec::new();
    loop {
        line.clear();
        if stream.read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        }
        if let Some(block) = reader.read(&mut &line[..]) {
            return Ok(Some(block));
        }
    }
}
