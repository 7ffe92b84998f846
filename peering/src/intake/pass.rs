//! A connection's place at the gate.

use std::{net::IpAddr, sync::Arc, time::Instant};

use super::{gate::Class, site::Site};

impl Site {
    /// Asks the gate about a new connection. `standing` is gold, roll or fold, as the settings have its address.
    pub fn enter(self: &Arc<Self>, address: IpAddr, standing: Class) -> Pass {
        let class = self.gate.lock().enter(&self.settings().gate, address, standing, Instant::now());
        Pass { site: self.clone(), address, class }
    }
}

/// The gate's answer to one connection. It holds the connection's place until dropped.
pub struct Pass {
    site: Arc<Site>,
    address: IpAddr,
    class: Class,
}

impl Pass {
    /// The answer.
    pub fn class(&self) -> Class {
        self.class
    }

    /// When this address may next try a password.
    pub fn login_turn(&self) -> Instant {
        self.site.gate.lock().login_turn(self.address, Instant::now())
    }

    /// How that went.
    pub fn note_login(&self, is_good: bool) {
        self.site.gate.lock().note_login(self.address, is_good, Instant::now());
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        if self.class <= Class::Hold {
            self.site.gate.lock().leave(self.address, self.class, Instant::now());
        }
    }
}
