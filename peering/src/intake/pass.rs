//! A connection's place at the gate.

use std::{net::IpAddr, sync::Arc, time::Instant};

use parking_lot::Mutex;

use super::gate::{Class, Gate};
use crate::base::settings::gate::GateRules;

/// The gate that all of a node's listeners share.
#[derive(Clone, Default)]
pub(crate) struct SharedGate(Arc<Mutex<Gate>>);

impl SharedGate {
    pub(crate) fn enter(&self, rules: &GateRules, address: IpAddr, standing: Class) -> Pass {
        let class = self.0.lock().enter(rules, address, standing, Instant::now());
        Pass { gate: self.clone(), address, class }
    }
}

/// The gate's answer to one connection. It holds the connection's place until it is dropped.
pub struct Pass {
    gate: SharedGate,
    address: IpAddr,
    class: Class,
}

impl Pass {
    /// What is to become of the connection.
    pub fn class(&self) -> Class {
        self.class
    }

    /// Reserves the next time at which this address may try a password.
    pub fn login_turn(&self) -> Instant {
        self.gate.0.lock().login_turn(self.address, Instant::now())
    }

    /// Notes whether the password was right. Each wrong one makes later turns come more slowly.
    pub fn note_login(&self, is_good: bool) {
        self.gate.0.lock().note_login(self.address, is_good, Instant::now());
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        if self.class <= Class::Hold {
            self.gate.0.lock().leave(self.address, self.class, Instant::now());
        }
    }
}
