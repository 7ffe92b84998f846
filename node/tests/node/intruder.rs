//! A member that speaks the mesh protocol by hand, to ask for what it was never offered.

use compeer_protocol::{
    Edition, MessageId, Scope,
    mesh::{Chain, Greeting, Hello, PROTOCOL, Purpose, Refusal, Request, Response, Ticket, decode, encode},
    reconcile::{Salt, Want},
};
use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use libp2p::{Stream, StreamProtocol, SwarmBuilder, swarm::SwarmEvent};
use serde::{Serialize, de::DeserializeOwned};

use crate::harness::{Node, PATIENCE, body_of, id_of};

async fn send(stream: &mut Stream, message: &impl Serialize) {
    let bytes = encode(message);
    stream.write_all(&[&(bytes.len() as u32).to_be_bytes()[..], &bytes].concat()).await.unwrap();
    stream.flush().await.unwrap();
}

async fn receive<T: DeserializeOwned>(stream: &mut Stream) -> T {
    let mut length = [0; 4];
    stream.read_exact(&mut length).await.unwrap();
    let mut bytes = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut bytes).await.unwrap();
    decode(&bytes).unwrap()
}

/// With a ticket for Cur, asks for all of Raw, and for each of `articles` by its key.
pub(crate) fn assert_fetches_only(node: &Node, articles: &[String], allowed: &str) {
    let ticket: Ticket = node.invite(&["--edition", "cur"]).parse().unwrap();
    let intrude = async {
        let mut swarm = SwarmBuilder::with_new_identity()
            .with_tokio()
            .with_quic()
            .with_behaviour(|_| libp2p_stream::Behaviour::new())
            .unwrap()
            .build();
        let control = swarm.behaviour().new_control();
        swarm.listen_on("/ip4/127.0.0.1/udp/0/quic-v1".parse().unwrap()).unwrap();
        swarm
            .dial(
                format!("/ip4/127.0.0.1/udp/{}/quic-v1", node.address("mesh").port())
                    .parse::<libp2p::Multiaddr>()
                    .unwrap(),
            )
            .unwrap();
        let peer = loop {
            if let SwarmEvent::ConnectionEstablished { peer_id, .. } = swarm.select_next_some().await {
                break peer_id;
            }
        };
        tokio::spawn(swarm.for_each(async |_| ()));
        let greet = async |hello: Hello| {
            let mut stream = control.clone().open_stream(peer, StreamProtocol::new(PROTOCOL)).await.unwrap();
            send(&mut stream, &hello).await;
            (receive::<Greeting>(&mut stream).await, stream)
        };
        let pull = |chain: Chain| {
            let purpose = Purpose::Pull { scope: Scope::of(Edition::Raw), salt: Salt([0; 8]), max_article_bytes: 9999 };
            Hello::Member { chain, addresses: Vec::new(), purpose }
        };
        assert!(matches!(greet(pull(ticket.inviter.clone())).await.0, Greeting::Refused(Refusal::Stranger)));
        let (Greeting::Admitted(chain), _) = greet(Hello::Join(ticket.secret)).await else { panic!("not admitted") };
        let (_, mut stream) = greet(pull(chain)).await;
        let wants =
            articles.iter().map(|article| Want::Key(id_of(article).parse::<MessageId>().unwrap().key().short()));
        send(&mut stream, &Request::Fetch(wants.collect())).await;
        let mut fetched = Vec::new();
        while let Response::Batch(batch) = receive(&mut stream).await {
            fetched.extend(
                batch
                    .unpack(9999)
                    .unwrap()
                    .into_iter()
                    .map(|parcel| String::from_utf8(parcel.article).unwrap().replace('\r', "")),
            );
        }
        assert_eq!(fetched.iter().map(|article| body_of(article)).collect::<Vec<_>>(), [body_of(allowed)]);
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async { tokio::time::timeout(PATIENCE, intrude).await }).unwrap();
}
