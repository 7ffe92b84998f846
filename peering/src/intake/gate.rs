//! Decides who may connect, in AATU's terms. Every listener asks the same gate.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    time::{Duration, Instant},
};

use crate::base::settings::{gate::GateRules, values::Network};

/// Known peers may open this many connections beyond `max_connections`.
const GOLD_RESERVE: usize = 256;
const GOLD_PER_ADDRESS: usize = 128;
const FOLD_PER_ADDRESS: usize = 8;
/// New addresses together get one in this many of the connections.
const FOLD_ONE_IN: usize = 4;
const MAX_HELD: usize = 64;
/// After this many wrong passwords, the connections of an address are kept waiting.
const STRIKES_TO_HOLD: u32 = 10;
/// After this long without a visit, an address is new again.
const MEMORY: Duration = Duration::from_secs(3600);
/// After this long without a try, the wrong passwords of an address are forgotten.
const FORGIVENESS: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 65_536;

/// What becomes of a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// The client is a known peer. It is let in even when the node has no room for others.
    Gold,
    /// The client is let in, with the usual limits.
    Roll,
    /// The client's address is new. It has tighter limits until it logs in.
    Fold,
    /// The client is kept waiting, and then dropped.
    Hold,
    /// The client is told that the node is busy.
    Shed,
    /// The client is dropped without a word.
    Cold,
}

/// What is remembered about one address.
#[derive(Debug)]
struct Record {
    connections: usize,
    has_logged_in: bool,
    /// The number of wrong passwords that have not been forgiven.
    strikes: u32,
    /// The earliest time at which the address may try a password. Forgiveness is counted from here.
    next_login: Instant,
    last_seen: Instant,
}

/// Counts connections and failed logins by address.
#[derive(Debug, Default)]
pub(crate) struct Gate {
    addresses: HashMap<IpAddr, Record>,
    /// The number of open connections in each [`Class`] from gold to hold.
    open: [usize; 4],
    next_sweep: Option<Instant>,
}

/// The address under which a client is counted. One customer commonly has a whole IPv6 /64, so that counts as one.
fn owner(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) if !address.is_loopback() => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl Gate {
    /// Decides on a new connection. `standing` is what the settings make of the address: gold, roll or fold.
    /// Unless the answer is shed or cold, call [`leave`](Self::leave) with it when the connection closes.
    pub(crate) fn enter(&mut self, rules: &GateRules, address: IpAddr, standing: Class, now: Instant) -> Class {
        self.sweep(now);
        let class = self.classify(rules, address, standing, now);
        if class <= Class::Hold {
            self.open[class as usize] += 1;
            self.record(address, now).connections += 1;
        }
        class
    }

    fn classify(&self, rules: &GateRules, address: IpAddr, standing: Class, now: Instant) -> Class {
        let is_in = |networks: &[Network]| networks.iter().any(|network| network.has(address));
        if is_in(&rules.cold) {
            return Class::Cold;
        }
        let record = self.addresses.get(&owner(address));
        let has_logged_in = record.is_some_and(|record| record.has_logged_in);
        let class = if has_logged_in { standing.min(Class::Roll) } else { standing };
        let is_guessing =
            record.is_some_and(|record| record.strikes >= STRIKES_TO_HOLD && now < record.next_login + FORGIVENESS);
        let is_exempt = class == Class::Gold || address.to_canonical().is_loopback();
        if is_in(&rules.hold) || (is_guessing && !is_exempt) {
            return if self.open[Class::Hold as usize] < MAX_HELD { Class::Hold } else { Class::Cold };
        }
        if self.has_room(rules, address, class) { class } else { Class::Shed }
    }

    fn has_room(&self, rules: &GateRules, address: IpAddr, class: Class) -> bool {
        let is_local = address.to_canonical().is_loopback();
        let record = self.addresses.get(&owner(address));
        let own = record.map_or(0, |record| record.connections);
        let served: usize = self.open[..Class::Hold as usize].iter().sum();
        match class {
            Class::Gold => served < rules.max_connections + GOLD_RESERVE && (is_local || own < GOLD_PER_ADDRESS),
            Class::Roll => served < rules.max_connections && (is_local || own < rules.max_per_address),
            _ => {
                let can_be_counted = record.is_some() || self.addresses.len() < MAX_REMEMBERED;
                can_be_counted
                    && own < FOLD_PER_ADDRESS.min(rules.max_per_address)
                    && served < rules.max_connections
                    && self.open[Class::Fold as usize] * FOLD_ONE_IN < rules.max_connections
            }
        }
    }

    /// Frees the place of a connection that has closed.
    pub(crate) fn leave(&mut self, address: IpAddr, class: Class, now: Instant) {
        self.open[class as usize] -= 1;
        self.record(address, now).connections -= 1;
    }

    /// Takes a turn to try a password. Turns come more slowly with each failure, over all connections.
    pub(crate) fn login_turn(&mut self, address: IpAddr, now: Instant) -> Instant {
        let record = self.record(address, now);
        if now > record.next_login + FORGIVENESS {
            record.strikes = 0;
        }
        let turn = record.next_login.max(now);
        // Without this bound, clients that ask and hang up could push the turns of a shared address days ahead.
        if turn <= now + GateRules::LONGEST_LOGIN_QUEUE {
            record.next_login = turn + Duration::from_secs(record.strikes.min(STRIKES_TO_HOLD).into());
        }
        turn
    }

    /// Notes whether a password was right. A right one forgives no wrong ones, or the owner of one account could go on
    /// guessing at the others.
    pub(crate) fn note_login(&mut self, address: IpAddr, is_good: bool, now: Instant) {
        let record = self.record(address, now);
        if is_good {
            record.has_logged_in = true;
        } else {
            record.strikes += 1;
        }
    }

    fn record(&mut self, address: IpAddr, now: Instant) -> &mut Record {
        let new = Record { connections: 0, has_logged_in: false, strikes: 0, next_login: now, last_seen: now };
        let record = self.addresses.entry(owner(address)).or_insert(new);
        record.last_seen = now;
        record
    }

    fn sweep(&mut self, now: Instant) {
        if self.next_sweep.is_none_or(|sweep| sweep <= now) {
            // Whoever fills the table with wrong passwords must not keep all new addresses out.
            let keeps_strikes = self.addresses.len() < MAX_REMEMBERED;
            let is_notable = |record: &Record| {
                (record.has_logged_in || record.strikes > 0 && keeps_strikes) && now < record.last_seen + MEMORY
            };
            self.addresses.retain(|_, record| record.connections > 0 || is_notable(record));
            self.next_sweep = Some(now + Duration::from_secs(10));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Class::*, *};

    fn address(n: u8) -> IpAddr {
        [192, 0, 2, n].into()
    }

    #[test]
    fn a_new_address_has_tighter_limits_until_it_logs_in() {
        let (mut gate, rules, now) = (Gate::default(), GateRules::default(), Instant::now());
        let from = |n: usize| format!("2001:db8::{n}").parse().unwrap();
        let classes: Vec<_> = (0..9).map(|n| gate.enter(&rules, from(n), Fold, now)).collect();
        assert_eq!(classes, [[Fold; 8].as_slice(), &[Shed]].concat());
        gate.note_login(from(0), true, now);
        assert_eq!(gate.enter(&rules, from(9), Fold, now), Roll);
    }

    #[test]
    fn guessing_is_slowed_then_held_then_forgiven() {
        let (mut gate, rules, start) = (Gate::default(), GateRules::default(), Instant::now());
        let mut turn = start;
        for _ in 0..10 {
            turn = gate.login_turn(address(1), start);
            gate.note_login(address(1), false, turn);
        }
        assert_eq!(turn - start, Duration::from_secs(36));
        let classes: Vec<_> = (0..65).map(|_| gate.enter(&rules, address(1), Fold, turn)).collect();
        assert_eq!(classes, [[Hold; 64].as_slice(), &[Cold]].concat());
        (0..64).for_each(|_| gate.leave(address(1), Hold, turn));
        assert_eq!(gate.enter(&rules, address(1), Fold, turn + 2 * FORGIVENESS), Fold);
    }

    #[test]
    fn abandoned_turns_delay_a_login_only_so_far() {
        let mut gate = Gate::default();
        let now = Instant::now();
        gate.note_login(address(1), false, now);
        let last_turn = (0..10_000).map(|_| gate.login_turn(address(1), now)).max().unwrap();
        assert_eq!(last_turn - now, GateRules::LONGEST_LOGIN_QUEUE + Duration::from_secs(1));
    }

    #[test]
    fn guessers_that_fill_the_table_keep_no_new_address_out() {
        let mut gate = Gate::default();
        let now = Instant::now();
        for n in 0..u16::MAX {
            gate.note_login([0x2001, 0xdb8, 0, n, 0, 0, 0, 1].into(), false, now);
        }
        gate.note_login(address(1), false, now);
        assert_eq!(gate.enter(&GateRules::default(), address(2), Fold, now), Fold);
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]
        #[test]
        fn others_never_take_the_room_of_gold(moves in prop::collection::vec((1..6u8, any::<bool>(), 0..4u8), 0..200)) {
            let rules = GateRules { max_connections: 12, max_per_address: 5, ..GateRules::default() };
            let (mut gate, now, mut open) = (Gate::default(), Instant::now(), Vec::new());
            for (n, is_known, action) in moves {
                if action == 0 {
                    if let Some((n, class)) = open.pop() {
                        gate.leave(address(n), class, now);
                    }
                } else {
                    let class = gate.enter(&rules, address(n), if is_known { Roll } else { Fold }, now);
                    if class != Shed {
                        open.push((n, class));
                    }
                }
                prop_assert!(open.len() <= 12 && open.iter().filter(|held| held.0 == n).count() <= 5);
                prop_assert!(open.iter().filter(|held| held.1 == Fold).count() <= 3);
            }
            prop_assert_eq!(gate.enter(&rules, address(99), Gold, now), Gold);
        }
    }
}
