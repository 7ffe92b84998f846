//! Decides who may connect, in AATU's terms. Every listener asks the same gate.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    time::{Duration, Instant},
};

use crate::base::settings::{gate::GateRules, values::Network};

/// Beyond `max_connections`, for gold alone.
const GOLD_RESERVE: usize = 256;
const GOLD_PER_ADDRESS: usize = 128;
const FOLD_PER_ADDRESS: usize = 8;
/// New addresses together get this share of the connections.
const FOLD_ONE_IN: usize = 4;
const MAX_HELD: usize = 64;
const STRIKES_TO_HOLD: u32 = 10;
/// After this long without a visit, an address is new again.
const MEMORY: Duration = Duration::from_secs(3600);
const FORGIVENESS: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 65_536;

/// What becomes of a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// A known peer. It has room when others do not.
    Gold,
    /// The usual.
    Roll,
    /// New: it has tighter limits until it logs in.
    Fold,
    /// Kept waiting, then dropped.
    Hold,
    /// Told that the node is busy.
    Shed,
    /// Dropped without a word.
    Cold,
}

#[derive(Debug)]
struct Record {
    connections: usize,
    has_logged_in: bool,
    strikes: u32,
    /// Also the time of the last strike.
    next_login: Instant,
    last_seen: Instant,
}

/// Counts connections and failed logins by address.
#[derive(Debug, Default)]
pub(crate) struct Gate {
    addresses: HashMap<IpAddr, Record>,
    /// By class, up to hold.
    open: [usize; 4],
    next_sweep: Option<Instant>,
}

/// One customer commonly has a whole IPv6 /64.
fn owner(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) if !address.is_loopback() => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl Gate {
    /// `standing` is gold, roll or fold, as the settings have the address. Unless the answer is shed or
    /// cold, call [`leave`](Self::leave) with it later.
    pub(crate) fn enter(&mut self, rules: &GateRules, address: IpAddr, standing: Class, now: Instant) -> Class {
        self.sweep(now);
        let is_in = |networks: &[Network]| networks.iter().any(|network| network.has(address));
        let is_local = address.to_canonical().is_loopback();
        let record = self.addresses.get(&owner(address));
        let class =
            if record.is_some_and(|record| record.has_logged_in) { standing.min(Class::Roll) } else { standing };
        let is_guessing =
            record.is_some_and(|record| record.strikes >= STRIKES_TO_HOLD && now < record.next_login + FORGIVENESS);
        let (own, served) = (record.map_or(0, |record| record.connections), self.open[..3].iter().sum::<usize>());
        let has_room = match class {
            Class::Gold => served < rules.max_connections + GOLD_RESERVE && (is_local || own < GOLD_PER_ADDRESS),
            Class::Roll => served < rules.max_connections && (is_local || own < rules.max_per_address),
            _ => {
                let is_remembered = record.is_some() || self.addresses.len() < MAX_REMEMBERED;
                let is_few = own < FOLD_PER_ADDRESS.min(rules.max_per_address) && is_remembered;
                is_few
                    && served < rules.max_connections
                    && self.open[Class::Fold as usize] * FOLD_ONE_IN < rules.max_connections
            }
        };
        let class = if is_in(&rules.cold) {
            return Class::Cold;
        } else if is_in(&rules.hold) || is_guessing && class != Class::Gold && !is_local {
            if self.open[Class::Hold as usize] >= MAX_HELD {
                return Class::Cold;
            }
            Class::Hold
        } else if has_room {
            class
        } else {
            return Class::Shed;
        };
        self.open[class as usize] += 1;
        self.record(address, now).connections += 1;
        class
    }

    /// A connection has closed.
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
        // Or those who ask and hang up could push the turns of a shared address, such as a proxy's, days ahead.
        if turn <= now + GateRules::LONGEST_LOGIN_QUEUE {
            record.next_login = turn + Duration::from_secs(record.strikes.min(STRIKES_TO_HOLD).into());
        }
        turn
    }

    /// How a turn went. A success forgives nothing, or one account would allow guessing at the others.
    pub(crate) fn note_login(&mut self, address: IpAddr, is_good: bool, now: Instant) {
        let record = self.record(address, now);
        if is_good { record.has_logged_in = true } else { record.strikes += 1 }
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
                    open.pop().inspect(|&(n, class)| gate.leave(address(n), class, now));
                } else {
                    let class = gate.enter(&rules, address(n), if is_known { Roll } else { Fold }, now);
                    open.extend((class != Shed).then_some((n, class)));
                }
                prop_assert!(open.len() <= 12 && open.iter().filter(|held| held.0 == n).count() <= 5);
                prop_assert!(open.iter().filter(|held| held.1 == Fold).count() <= 3);
            }
            prop_assert_eq!(gate.enter(&rules, address(99), Gold, now), Gold);
        }
    }
}
