//! Connects NNTP feeds to the modelled network.

use std::{io, sync::Arc};

use compeer_peering::{
    NntpPeer, Site, Stream,
    nntp::{Dialer, Offer, Transit},
    now,
};
use compeer_protocol::{
    PathName,
    nntp::{BlockReader, Command, LineEnd},
};
use futures::{StreamExt, future::BoxFuture};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::mpsc,
};

use super::{Net, Pipe, Tap};

pub(crate) struct FeedDialer(pub(crate) Arc<Net>, pub(crate) usize);

impl Dialer for FeedDialer {
    fn dial<'a>(&'a self, host: &'a str, _: u16) -> BoxFuture<'a, io::Result<(Box<dyn Stream>, bool)>> {
        Box::pin(async move {
            let &Self(ref net, node) = self;
            let peer = net.parts[node].peers.iter().find(|&&peer| net.parts[peer].name.as_str() == host);
            let &peer = peer.filter(|&&peer| !net.parts[peer].kind.nat).ok_or(io::ErrorKind::HostUnreachable)?;
            let ([near, far], _) =
                net.open([node, peer], [Tap::Nntp, Tap::Nntp]).await.ok_or(io::ErrorKind::TimedOut)?;
            let door = net.state.lock().lines[peer].feeds.clone();
            door.map(|door| door.try_send((node, far)).ok());
            Ok((Box::new(near) as _, false))
        })
    }
}

/// Takes what a node's peers feed it, for as long as it is polled.
pub(crate) fn take_feeds(net: Arc<Net>, node: usize, site: Arc<Site>) -> impl Future<Output = ()> {
    let (door, mut calls) = mpsc::channel(256);
    net.state.lock().lines[node].feeds = Some(door);
    let rules = NntpPeer { groups: net.parts[node].set_up().1, ..NntpPeer::default() };
    futures::stream::poll_fn(move |context| calls.poll_recv(context)).for_each_concurrent(None, move |(peer, pipe)| {
        let answering = answer(Transit::new(site.clone()), (net.parts[peer].name.clone(), rules.clone()), pipe);
        async { _ = answering.await }
    })
}

async fn answer(mut transit: Transit, peer: (PathName, NntpPeer), pipe: Pipe) -> io::Result<()> {
    let (mut pipe, mut out) = (BufReader::new(pipe), b"200 Ready\r\n".to_vec());
    loop {
        if pipe.buffer().is_empty() {
            let is_stored = transit.commit(&mut out);
            pipe.write_all(&std::mem::take(&mut out)).await?;
            pipe.flush().await?;
            is_stored.then_some(()).ok_or(io::ErrorKind::StorageFull)?;
        }
        let mut line = Vec::new();
        pipe.read_until(b'\n', &mut line).await?;
        match Command::parse(&line, now()) {
            Ok(Command::ModeStream) => out.extend(b"203 Streaming permitted\r\n"),
            Ok(Command::Check(id)) => transit.check(&id, peer.1.grade, &mut out)?,
            Ok(Command::TakeThis(id)) => {
                let mut reader = BlockReader::new(usize::MAX, LineEnd::Crlf);
                let block = loop {
                    line.clear();
                    if pipe.read_until(b'\n', &mut line).await? == 0 {
                        return Ok(());
                    } else if let Some(block) = reader.read(&mut &line[..]) {
                        break block;
                    }
                };
                transit.take(Some(&peer), Offer::TakeThis, &id, block, &mut out);
            }
            _ => return Ok(()),
        }
    }
}
