//! A node as the relay between members that speak libp2p by hand.

use std::time::{Duration, Instant};

use compeer_peering::mesh::Body;
use compeer_protocol::mesh::{Identity, encode};
use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use libp2p::{
    Multiaddr, PeerId, StreamProtocol, Swarm, SwarmBuilder,
    identity::{Keypair, PublicKey, ed25519},
    noise, relay,
    swarm::{NetworkBehaviour, SwarmEvent},
    yamux,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    harness::{Node, PATIENCE},
    intruder::{Intruder, admit, intrude, notices},
};

#[derive(NetworkBehaviour)]
struct Behaviour {
    relayed: relay::client::Behaviour,
    streams: libp2p_stream::Behaviour,
}

/// Makes `count` new keys, and has the node accept them as members.
async fn members(node: &Node, count: usize) -> Vec<Identity> {
    let inviter = Intruder::join(node, &[]).await;
    let (keys, chains): (Vec<_>, Vec<_>) = (0..count).map(|_| admit(&inviter.identity, &inviter.chain)).unzip();
    let admits = chains.into_iter().map(|chain| encode(&Body::Admit(chain)));
    assert!(inviter.trade(&inviter.chain, &notices(&inviter.identity, 1, admits)).await);
    keys
}

/// The address of the node's relay.
fn circuit(node: &Node) -> Multiaddr {
    let id: compeer_protocol::mesh::NodeId = serde_json::from_value(node.status("node")).unwrap();
    let peer = PublicKey::from(ed25519::PublicKey::try_from_bytes(id.as_bytes()).unwrap()).to_peer_id();
    format!("/ip4/127.0.0.1/udp/{}/quic-v1/p2p/{peer}/p2p-circuit", node.address("mesh").port()).parse().unwrap()
}

fn swarm(identity: &Identity) -> Swarm<Behaviour> {
    let builder = SwarmBuilder::with_existing_identity(Keypair::ed25519_from_bytes(identity.seed()).unwrap());
    let builder =
        builder.with_tokio().with_quic().with_relay_client(noise::Config::new, yamux::Config::default).unwrap();
    let builder = builder.with_behaviour(|_, relayed| Behaviour { relayed, streams: Default::default() }).unwrap();
    let mut swarm = builder.with_swarm_config(|config| config.with_idle_connection_timeout(PATIENCE)).build();
    swarm.listen_on("/ip4/127.0.0.1/udp/0/quic-v1".parse().unwrap()).unwrap();
    swarm
}

fn drive(swarm: Swarm<Behaviour>) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(swarm.for_each(async |_| ())))
}

async fn reserve(swarm: &mut Swarm<Behaviour>, circuit: &Multiaddr) {
    swarm.listen_on(circuit.clone()).unwrap();
    loop {
        match swarm.select_next_some().await {
            SwarmEvent::Behaviour(BehaviourEvent::Relayed(relay::client::Event::ReservationReqAccepted { .. })) => {
                return;
            }
            SwarmEvent::ListenerClosed { reason, .. } => panic!("no reservation: {reason:?}"),
            _ => {}
        }
    }
}

async fn call(swarm: &mut Swarm<Behaviour>, circuit: &Multiaddr, callee: PeerId) {
    swarm.dial(circuit.clone().with_p2p(callee).unwrap()).unwrap();
    loop {
        match swarm.select_next_some().await {
            SwarmEvent::ConnectionEstablished { peer_id, .. } if peer_id == callee => return,
            SwarmEvent::OutgoingConnectionError { error, .. } => panic!("no circuit: {error}"),
            _ => {}
        }
    }
}

#[test]
fn a_relay_has_room_for_many_members_and_lets_them_call_often() {
    let node = Node::serving(&[]);
    let circuit = circuit(&node);
    intrude(async {
        let keys = members(&node, 131).await;
        let mut callees = Vec::new();
        for key in &keys[1..] {
            let mut callee = swarm(key);
            reserve(&mut callee, &circuit).await;
            callees.push((*callee.local_peer_id(), drive(callee)));
        }
        let mut caller = swarm(&keys[0]);
        for (callee, _) in &callees[..70] {
            call(&mut caller, &circuit, *callee).await;
            caller.disconnect_peer_id(*callee).unwrap();
        }
    });
}

#[test]
fn what_is_relayed_is_held_to_the_upload_rate() {
    const PROTOCOL: StreamProtocol = StreamProtocol::new("/made-up/1");
    let mut node = Node::new();
    node.configure("[mesh]\nupload_rate = \"32 KiB\"\n");
    node.serve(&[]);
    let circuit = circuit(&node);
    intrude(async {
        let keys = members(&node, 2).await;
        let mut caller = swarm(&keys[0]);
        let mut callee = swarm(&keys[1]);
        let mut incoming = callee.behaviour().streams.new_control().accept(PROTOCOL).unwrap();
        let mut control = caller.behaviour().streams.new_control();
        let callee_id = *callee.local_peer_id();
        reserve(&mut callee, &circuit).await;
        let _callee = drive(callee);
        call(&mut caller, &circuit, callee_id).await;
        let _caller = drive(caller);

        let mut near = control.open_stream(callee_id, PROTOCOL).await.unwrap();
        let mut far = incoming.next().await.unwrap().1;
        let mut bytes = vec![7; 80 << 10];
        for _ in 0..2 {
            let start = Instant::now();
            near.write_all(&bytes).await.unwrap();
            near.flush().await.unwrap();
            far.read_exact(&mut bytes).await.unwrap();
            // This is a lower bound on the time, so a slow machine cannot fail it.
            assert!(start.elapsed() > Duration::from_millis(1500), "{:?}", start.elapsed());
            std::mem::swap(&mut near, &mut far);
        }
    });
}
