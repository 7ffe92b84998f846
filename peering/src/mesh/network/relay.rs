//! The relay's limits. Each is set here, since libp2p's own suit a public relay that only helps to punch holes.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use libp2p::{Multiaddr, PeerId, relay};

use super::{Doorman, names::node_of};
use crate::mesh::roster::MAX_MEMBERS;

const MAX_RESERVATIONS_PER_NODE: usize = 4;
/// The member renews it.
const RESERVATION: Duration = Duration::from_secs(3600);
const MAX_CIRCUITS: usize = 256;
const MAX_CIRCUITS_PER_NODE: usize = 32;
/// A circuit has room for a whole backfill, for where no hole can be punched. Whatever it cuts short is resumed on another.
const CIRCUIT: Duration = Duration::from_secs(24 * 3600);
/// The calls that strangers at one address can make at once, and how soon they can make another.
const STRANGERS_CALLS: NonZeroU32 = NonZeroU32::new(60).expect("it is not zero");
const STRANGERS_PAUSE: Duration = Duration::from_secs(60);

/// Only members can be called through it, but anyone can call.
pub(super) fn relay(own: PeerId, doorman: Arc<dyn Doorman>) -> relay::Behaviour {
    let is_member = move |peer| node_of(peer).is_some_and(|node| doorman.is_member(node));
    let may_reserve = {
        let is_member = is_member.clone();
        move |peer, _: &Multiaddr, _| is_member(peer)
    };
    // libp2p makes its limiters only as part of a config.
    let mut for_strangers = relay::Config { circuit_src_rate_limiters: Vec::new(), ..relay::Config::default() }
        .circuit_src_per_ip(STRANGERS_CALLS, STRANGERS_PAUSE)
        .circuit_src_rate_limiters;
    let may_call = move |peer, address: &Multiaddr, time| {
        is_member(peer) || for_strangers.iter_mut().all(|limiter| limiter.try_next(peer, address, time))
    };
    // libp2p allows one more for each node than it is told to.
    let config = relay::Config {
        max_reservations: MAX_MEMBERS * MAX_RESERVATIONS_PER_NODE,
        max_reservations_per_peer: MAX_RESERVATIONS_PER_NODE - 1,
        reservation_duration: RESERVATION,
        reservation_rate_limiters: vec![Box::new(may_reserve)],
        max_circuits: MAX_CIRCUITS,
        max_circuits_per_peer: MAX_CIRCUITS_PER_NODE - 1,
        max_circuit_duration: CIRCUIT,
        max_circuit_bytes: 0,
        circuit_src_rate_limiters: vec![Box::new(may_call)],
    };
    relay::Behaviour::new(own, config)
}
