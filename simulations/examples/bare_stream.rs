//! Sends bytes over one QUIC stream with libp2p's defaults. `bench/long_link.py` compares a backfill's speed with this.
//!
//! `send IP BYTES` prints its address, and sends that many bytes to whoever opens a stream. `receive ADDRESS` opens a
//! stream to that address, and prints how many bytes came.

use std::{env, error::Error};

use futures::{AsyncReadExt, AsyncWriteExt, StreamExt, io};
use libp2p::{Multiaddr, StreamProtocol, Swarm, SwarmBuilder, swarm::SwarmEvent};

const PROTOCOL: StreamProtocol = StreamProtocol::new("/bare");

type BareSwarm = Swarm<libp2p_stream::Behaviour>;
type Result = std::result::Result<(), Box<dyn Error>>;

#[tokio::main]
async fn main() -> Result {
    let builder = SwarmBuilder::with_new_identity().with_tokio().with_quic();
    let swarm = builder.with_behaviour(|_| libp2p_stream::Behaviour::new())?.build();
    match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [verb, ip, bytes] if verb == "send" => send(swarm, ip, bytes.parse()?).await,
        [verb, address] if verb == "receive" => receive(swarm, address.parse()?).await,
        _ => Err("give `send IP BYTES` or `receive ADDRESS`".into()),
    }
}

async fn send(mut swarm: BareSwarm, ip: &str, bytes: u64) -> Result {
    let mut streams = swarm.behaviour().new_control().accept(PROTOCOL)?;
    swarm.listen_on(format!("/ip4/{ip}/udp/0/quic-v1").parse()?)?;
    let SwarmEvent::NewListenAddr { address, .. } = swarm.select_next_some().await else {
        return Err("cannot listen there".into());
    };
    println!("{address}");
    tokio::spawn(swarm.count());
    while let Some((_, mut stream)) = streams.next().await {
        io::copy(io::repeat(0).take(bytes), &mut stream).await?;
        stream.close().await?;
    }
    Ok(())
}

async fn receive(mut swarm: BareSwarm, address: Multiaddr) -> Result {
    let mut control = swarm.behaviour().new_control();
    swarm.dial(address)?;
    let SwarmEvent::ConnectionEstablished { peer_id, .. } = swarm.select_next_some().await else {
        return Err("nobody answers there".into());
    };
    tokio::spawn(swarm.count());
    let stream = control.open_stream(peer_id, PROTOCOL).await?;
    println!("{}", io::copy(stream, &mut io::sink()).await?);
    Ok(())
}
