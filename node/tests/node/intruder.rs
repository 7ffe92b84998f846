//! A member that speaks the mesh protocol by hand, to say what no node would.

use std::time::Duration;

use compeer_protocol::{
    Article, Edition, MessageId, Scope, ShortKey, Time,
    mesh::{
        Chain, Grant, Greeting, Hello, Identity, Notice, Outbox, PROTOCOL, Purpose, Refusal, Request, Response, Size,
        Terms, Ticket, Trade, Version, WholeChunk, decode, decode_with_trailer, encode,
    },
    reconcile::{Salt, Want},
};
use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use libp2p::{
    Multiaddr, PeerId, StreamProtocol, SwarmBuilder, gossipsub, identify,
    identity::Keypair,
    swarm::{NetworkBehaviour, SwarmEvent},
};
use libp2p_stream::{Control, IncomingStreams};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::mpsc, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::harness::{Node, PATIENCE, body_of, id_of};

pub(crate) struct Wire(libp2p::Stream);

impl Wire {
    /// Sends a message, and returns whether the other side is still listening.
    pub(crate) async fn send(&mut self, message: &impl Serialize) -> bool {
        let bytes = encode(message);
        let frame = [&(bytes.len() as u32).to_be_bytes()[..], &bytes].concat();
        self.0.write_all(&frame).await.is_ok() && self.0.flush().await.is_ok()
    }

    /// Receives a message, or `None` if the other side has hung up.
    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        Some(decode(&self.receive_frame().await?).unwrap())
    }

    async fn receive_frame(&mut self) -> Option<Vec<u8>> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length).await.ok()?;
        let mut bytes = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut bytes).await.ok()?;
        Some(bytes)
    }

    /// Asks for articles by their keys. Returns the text of all that comes, and how many of those were in whole chunks.
    async fn fetch(&mut self, articles: &[String], version: Version) -> (Vec<String>, usize) {
        let wants = articles.iter().map(|article| Want::Key(key_of(article))).collect();
        self.send(&(Request::Fetch(wants), version)).await;
        let mut texts = Vec::new();
        let mut in_chunks = 0;
        while let (Response::Batch(batch), trailer) = decode_with_trailer(&self.receive_frame().await.unwrap()).unwrap()
        {
            let parcels = batch.unpack(9999).unwrap().into_iter();
            texts.extend(parcels.map(|parcel| parcel.article).filter(|text| !text.is_empty()));
            let chunks: Vec<WholeChunk> = if trailer.is_empty() { Vec::new() } else { decode(trailer).unwrap() };
            for unpacked in chunks.into_iter().flat_map(|chunk| chunk.content.unpack(9999).unwrap()) {
                texts.push(Article::parse_unpacked(unpacked).unwrap().into_bytes());
                in_chunks += 1;
            }
        }
        (texts.into_iter().map(|text| String::from_utf8(text).unwrap().replace('\r', "")).collect(), in_chunks)
    }
}

#[derive(NetworkBehaviour)]
struct Behaviour {
    streams: libp2p_stream::Behaviour,
    gossip: gossipsub::Behaviour,
    identify: identify::Behaviour,
}

pub(crate) struct Intruder {
    pub(crate) identity: Identity,
    pub(crate) chain: Chain,
    peer: PeerId,
    control: Control,
    incoming: IncomingStreams,
    /// The intruder gossips whatever is sent on this channel.
    pub(crate) say: mpsc::Sender<Vec<u8>>,
    pub(crate) heard: mpsc::Receiver<Vec<u8>>,
    _swarm: AbortOnDropHandle<()>,
}

impl Intruder {
    /// Joins the node's federation, with a ticket that `compeer invite` makes with these flags.
    pub(crate) async fn join(node: &Node, flags: &[&str]) -> Self {
        let ticket: Ticket = node.invite(flags).parse().unwrap();
        let identity = Identity::from_seed(rand::random());
        let stranger = Self::connect(node, identity.clone(), ticket.inviter).await;
        assert_eq!(stranger.refusal().await, Some(Refusal::Stranger));
        let (Greeting::Admitted(chain), _) = stranger.greet(&Hello::Join(ticket.secret.unwrap())).await else {
            panic!("not admitted")
        };
        Self::connect(node, identity, chain).await
    }

    pub(crate) async fn connect(node: &Node, identity: Identity, chain: Chain) -> Self {
        let config = gossipsub::ConfigBuilder::default()
            .validation_mode(gossipsub::ValidationMode::Anonymous)
            .message_id_fn(|_| rand::random::<[u8; 8]>().into())
            .build();
        let gossip = gossipsub::Behaviour::new(gossipsub::MessageAuthenticity::Anonymous, config.unwrap()).unwrap();
        let builder = SwarmBuilder::with_existing_identity(Keypair::ed25519_from_bytes(identity.seed()).unwrap());
        // A node tells runs of a program apart by their agent names, so each intruder gets its own.
        let agent = format!("intruder (run {})", rand::random::<u64>());
        let builder = builder.with_tokio().with_quic().with_behaviour(|key| {
            let config = identify::Config::new(PROTOCOL.into(), key.public())
                .with_agent_version(agent)
                .with_hide_listen_addrs(true);
            Behaviour { streams: Default::default(), gossip, identify: identify::Behaviour::new(config) }
        });
        let mut swarm =
            builder.unwrap().with_swarm_config(|config| config.with_idle_connection_timeout(PATIENCE)).build();
        let topic = gossipsub::IdentTopic::new(format!("compeer/1/{}", chain.federation()));
        swarm.behaviour_mut().gossip.subscribe(&topic).unwrap();
        let mut control = swarm.behaviour().streams.new_control();
        let incoming = control.accept(StreamProtocol::new(PROTOCOL)).unwrap();
        let address = |port| format!("/ip4/127.0.0.1/udp/{port}/quic-v1").parse::<Multiaddr>().unwrap();
        swarm.listen_on(address(0)).unwrap();
        swarm.dial(address(node.address("mesh").port())).unwrap();
        let peer = loop {
            if let SwarmEvent::ConnectionEstablished { peer_id, .. } = swarm.select_next_some().await {
                break peer_id;
            }
        };
        let (say, mut said) = mpsc::channel::<Vec<u8>>(64);
        let (hear, heard) = mpsc::channel(64);
        let drive = async move {
            loop {
                let is_joined = swarm.behaviour().gossip.all_peers().any(|(_, topics)| !topics.is_empty());
                tokio::select! {
                    Some(bytes) = said.recv(), if is_joined => {
                        swarm.behaviour_mut().gossip.publish(topic.clone(), bytes).unwrap();
                    }
                    event = swarm.select_next_some() => {
                        if let SwarmEvent::Behaviour(BehaviourEvent::Gossip(gossipsub::Event::Message { message, .. })) = event {
                            hear.try_send(message.data).ok();
                        }
                    }
                }
            }
        };
        Self {
            identity,
            chain,
            peer,
            control,
            incoming,
            say,
            heard,
            _swarm: AbortOnDropHandle::new(tokio::spawn(drive)),
        }
    }

    pub(crate) async fn greet(&self, hello: &Hello) -> (Greeting, Wire) {
        loop {
            if let Ok(stream) = self.control.clone().open_stream(self.peer, StreamProtocol::new(PROTOCOL)).await {
                let mut wire = Wire(stream);
                wire.send(hello).await;
                match wire.receive().await {
                    None | Some(Greeting::Refused(Refusal::Reconnect)) => {}
                    Some(greeting) => return (greeting, wire),
                }
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    pub(crate) async fn open(&self, purpose: Purpose) -> Wire {
        let (greeting, wire) = self.greet(&Hello::Member(self.chain.clone(), purpose)).await;
        assert!(matches!(greeting, Greeting::Welcome { .. }), "{greeting:?}");
        wire
    }

    /// Hands notices to the node in a trade, and returns whether the node went on with the trade.
    pub(crate) async fn trade(&self, sender: &Chain, notices: &[Notice]) -> bool {
        let mut wire = self.open(Purpose::Notices([1; 16])).await;
        assert!(matches!(wire.receive().await, Some(Trade::Heads(_))));
        for some in notices.chunks(32) {
            wire.send(&Trade::Notices(sender.clone(), some.to_vec())).await;
        }
        wire.send(&Trade::End).await;
        wire.send(&Trade::Heads(Vec::new())).await;
        wire.receive::<Trade>().await.is_some()
    }

    /// Asks to pull from the node, and returns the refusal if there is one.
    pub(crate) async fn refusal(&self) -> Option<Refusal> {
        let greeting = self.greet(&Hello::Member(self.chain.clone(), pull())).await.0;
        if let Greeting::Refused(refusal) = greeting { Some(refusal) } else { None }
    }

    /// Welcomes the node's next stream whose purpose `is_due`, and turns the others away.
    pub(crate) async fn accept(&mut self, is_due: impl Fn(&Purpose) -> bool) -> (Purpose, Wire) {
        loop {
            let mut wire = Wire(self.incoming.next().await.unwrap().1);
            match wire.receive().await {
                Some(Hello::Member(_, purpose)) if is_due(&purpose) => {
                    wire.send(&Greeting::Welcome { chain: self.chain.clone(), size: Size::default() }).await;
                    return (purpose, wire);
                }
                _ => _ = wire.send(&Greeting::Refused(Refusal::NotServing)).await,
            }
        }
    }
}

/// A new key, with the chain by which `inviter` admits it to everything.
pub(crate) fn admit(inviter: &Identity, chain: &Chain) -> (Identity, Chain) {
    let identity = Identity::from_seed(rand::random());
    let grant = Grant { edition: Edition::Raw, groups: Default::default() };
    let chain = chain.admit(inviter, identity.id(), grant, Time(0)).unwrap();
    (identity, chain)
}

/// Signs the bodies as one whole epoch of notices, each of the kind that must arrive.
pub(crate) fn notices(sender: &Identity, epoch: u64, bodies: impl IntoIterator<Item = Vec<u8>>) -> Vec<Notice> {
    let mut outbox = Outbox::default();
    bodies.into_iter().map(|body| Notice::new(sender, epoch, outbox.next_set(&[true])[0], Time(0), body)).collect()
}

/// The purpose of a stream that pulls all of Raw.
pub(crate) fn pull() -> Purpose {
    Purpose::Pull(Terms {
        scope: Scope::of(Edition::Raw),
        salt: Salt([0; 8]),
        max_article_bytes: 9999,
        wants_size: false,
    })
}

pub(crate) fn key_of(article: &str) -> ShortKey {
    id_of(article).parse::<MessageId>().unwrap().key().short()
}

/// Runs the asynchronous part of a test, and fails if it takes longer than [`PATIENCE`].
pub(crate) fn intrude(work: impl Future<Output = ()>) {
    tokio::runtime::Runtime::new().unwrap().block_on(async { tokio::time::timeout(PATIENCE, work).await }).unwrap();
}

/// Checks that a member invited to Cur gets only `allowed`, though it asks for all of Raw and for each article by its key.
pub(crate) fn assert_fetches_only(node: &Node, articles: &[String], allowed: &str) {
    intrude(async {
        // Once sealed, the articles share a chunk, which a member who may have all of them gets whole.
        node.import(&[]);
        let trusted = Intruder::join(node, &[]).await;
        let mut wire = trusted.open(pull()).await;
        assert_eq!(wire.fetch(articles, Version::WHOLE_CHUNKS).await.1, articles.len());

        let intruder = Intruder::join(node, &["--edition", "cur"]).await;
        let mut wire = intruder.open(pull()).await;
        for version in [Version::FIRST, Version::WHOLE_CHUNKS] {
            let (fetched, _) = wire.fetch(articles, version).await;
            assert_eq!(fetched.iter().map(|article| body_of(article)).collect::<Vec<_>>(), [body_of(allowed)]);
        }

        let mut wire = intruder.open(Purpose::Coverage(Scope::of(Edition::Raw))).await;
        let Some(Response::Cells(cells)) = wire.receive().await else { panic!("no cells") };
        assert_eq!(cells.iter().map(|(.., tally)| tally.count).sum::<u64>(), 1);
        let (group, year, _) = cells[0].clone();
        let mut wire = intruder.open(Purpose::Keys(Scope::of(Edition::Raw), group, year)).await;
        assert!(matches!(wire.receive().await, Some(Response::Keys(keys)) if keys == [key_of(allowed)]));
    });
}
