//! Builds the libp2p swarm from the protocols that are used, and holds their settings.

use std::{sync::Arc, time::Duration};

use compeer_protocol::mesh::{Identity, PROTOCOL};
use libp2p::{
    PeerId, StreamProtocol, Swarm, SwarmBuilder, Transport, connection_limits, dcutr, gossipsub, identify,
    identity::Keypair,
    kad, noise, relay,
    swarm::{NetworkBehaviour, behaviour::toggle::Toggle},
    yamux,
};

use super::{members_only::MembersOnly, relay_limits::build_relay, relay_pacing::PacedConnection, sockets::Sockets};
use crate::{
    base::{host::random, settings::mesh::MeshRules},
    mesh::transport::network::{ConnectionPolicy, Role},
};

const MAX_HANDSHAKES: u32 = 64;
const MAX_CONNECTIONS_PER_NODE: u32 = 8;
const IDLE_CONNECTION: Duration = Duration::from_secs(30);
const IDENTIFY_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(NetworkBehaviour)]
pub(super) struct Behaviour {
    limits: connection_limits::Behaviour,
    pub(super) streams: libp2p_stream::Behaviour,
    /// The relay takes calls from strangers, so that a member behind a router can invite. It reaches only members.
    relay: Toggle<relay::Behaviour>,
    relayed: relay::client::Behaviour,
    pub(super) members: MembersOnly<MemberProtocols>,
}

/// The protocols that are spoken only on connections between members.
#[derive(NetworkBehaviour)]
pub(super) struct MemberProtocols {
    pub(super) gossip: gossipsub::Behaviour<gossipsub::IdentityTransform, Topics>,
    pub(super) lookup: kad::Behaviour<kad::store::MemoryStore>,
    pub(super) identify: identify::Behaviour,
    hole_punch: dcutr::Behaviour,
}

type Topics = gossipsub::MaxCountSubscriptionFilter<gossipsub::AllowAllSubscriptionFilter>;

pub(super) fn build_swarm(
    identity: &Identity,
    role: Role,
    rules: &MeshRules,
    policy: &Arc<dyn ConnectionPolicy>,
) -> Swarm<Behaviour> {
    let key = Keypair::ed25519_from_bytes(identity.seed()).expect("any 32 bytes are a key");
    let limits = connection_limits::ConnectionLimits::default()
        .with_max_pending_incoming(Some(MAX_HANDSHAKES))
        .with_max_established_per_peer(Some(MAX_CONNECTIONS_PER_NODE));
    let behaviour = |key: &Keypair, relayed| {
        let own = key.public().to_peer_id();
        let members = MemberProtocols {
            gossip: gossip(),
            lookup: lookup(own, role),
            identify: identify(key),
            hole_punch: dcutr::Behaviour::new(own),
        };
        let relay = if role.is_serving && rules.relay { Some(build_relay(own, policy.clone())) } else { None };
        Behaviour {
            limits: connection_limits::Behaviour::new(limits),
            streams: Default::default(),
            relay: relay.into(),
            relayed,
            members: MembersOnly::new(members, policy.clone()),
        }
    };
    let transport = |key: &Keypair| {
        let policy = policy.clone();
        Sockets::new(key, role.listen.is_some())
            .map(move |(peer, connection), _| (peer, PacedConnection::new(connection, policy)))
    };
    let Ok(builder) = SwarmBuilder::with_existing_identity(key).with_tokio().with_other_transport(transport);
    let builder = builder.with_relay_client(noise::Config::new, yamux::Config::default).expect("the key can sign");
    let Ok(builder) = builder.with_behaviour(behaviour);
    builder.with_swarm_config(|config| config.with_idle_connection_timeout(IDLE_CONNECTION)).build()
}

/// Gossip is unsigned, since each notice has its own signature so that it can also be kept and traded.
fn gossip() -> gossipsub::Behaviour<gossipsub::IdentityTransform, Topics> {
    let config = gossipsub::ConfigBuilder::default()
        .validation_mode(gossipsub::ValidationMode::Anonymous)
        .validate_messages()
        .message_id_fn(|message| blake3::hash(&message.data).as_bytes()[..16].into())
        .build()
        .expect("these settings agree");
    let topics = Topics { filter: Default::default(), max_subscribed_topics: 4, max_subscriptions_per_request: 8 };
    gossipsub::Behaviour::new_with_subscription_filter(gossipsub::MessageAuthenticity::Anonymous, config, topics)
        .expect("these settings agree")
}

fn lookup(own: PeerId, role: Role) -> kad::Behaviour<kad::store::MemoryStore> {
    let mut config = kad::Config::new(StreamProtocol::new("/compeer/kad/1"));
    config
        .set_kbucket_inserts(kad::BucketInserts::Manual)
        .set_record_filtering(kad::StoreInserts::FilterBoth)
        .set_periodic_bootstrap_interval(None)
        .set_query_timeout(Duration::from_secs(10));
    let mut lookup = kad::Behaviour::with_config(own, kad::store::MemoryStore::new(own), config);
    lookup.set_mode(Some(if role.is_serving { kad::Mode::Server } else { kad::Mode::Client }));
    lookup
}

/// The agent's name differs from one run of the program to the next, which tells members of a restart.
fn identify(key: &Keypair) -> identify::Behaviour {
    let agent = format!("compeer/{} (run {:016x})", env!("CARGO_PKG_VERSION"), random::<u64>());
    let config = identify::Config::new(PROTOCOL.into(), key.public())
        .with_agent_version(agent)
        .with_hide_listen_addrs(true)
        .with_cache_size(0)
        .with_interval(IDENTIFY_INTERVAL);
    identify::Behaviour::new(config)
}
