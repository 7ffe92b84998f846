//! The relay's limits. Each is set here, since libp2p's own suit a public relay that only helps to punch holes.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use libp2p::{Multiaddr, PeerId, relay};

use super::addresses::node_of;
use crate::mesh::transport::network::ConnectionPolicy;

const MAX_RESERVATIONS_PER_NODE: usize = 4;
/// How long a reservation lasts before the member must renew it.
const RESERVATION_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_CIRCUITS: usize = 256;
const MAX_CIRCUITS_PER_NODE: usize = 32;
/// A circuit lasts long enough for a whole backfill, in case no hole can be punched. One cut short resumes on another.
const CIRCUIT_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// Strangers at one address can make this many calls at once, and then one more after each pause.
const STRANGERS_CALLS: NonZeroU32 = NonZeroU32::new(60).expect("it is not zero");
const STRANGERS_PAUSE: Duration = Duration::from_secs(60);

/// Builds a relay through which anyone can call, but only members can be called.
pub(super) fn build_relay(own: PeerId, policy: Arc<dyn ConnectionPolicy>) -> relay::Behaviour {
    let max_reservations = policy.max_members() * MAX_RESERVATIONS_PER_NODE;
    let is_member = move |peer| node_of(peer).is_some_and(|node| policy.is_member(node));
    let may_reserve = {
        let is_member = is_member.clone();
        move |peer, _: &Multiaddr, _| is_member(peer)
    };
    // libp2p makes its limiters only as part of a config.
    let mut for_strangers = relay::Config { circuit_src_rate_limiters: Vec::new(), ..relay::Config::default() }
        .circuit_src_per_ip(STRANGERS_CALLS, STRANGERS_PAUSE)
        .circuit_src_rate_limiters;
    let may_call = move |peer, address: &Multiaddr, time| {
        if is_member(peer) {
            return true;
        }
        for limiter in &mut for_strangers {
            if !limiter.try_next(peer, address, time) {
                return false;
            }
        }
        true
    };
    // libp2p allows one more for each node than it is told to.
    let config = relay::Config {
        max_reservations,
        max_reservations_per_peer: MAX_RESERVATIONS_PER_NODE - 1,
        reservation_duration: RESERVATION_LIFETIME,
        reservation_rate_limiters: vec![Box::new(may_reserve)],
        max_circuits: MAX_CIRCUITS,
        max_circuits_per_peer: MAX_CIRCUITS_PER_NODE - 1,
        max_circuit_duration: CIRCUIT_LIFETIME,
        max_circuit_bytes: 0,
        circuit_src_rate_limiters: vec![Box::new(may_call)],
    };
    relay::Behaviour::new(own, config)
}
