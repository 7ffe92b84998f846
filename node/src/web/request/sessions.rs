//! Remembers who has logged in to the web reader. A restart forgets them.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::service::listener::login::VerifiedLogin;

pub(in crate::web) const SESSION_LIFETIME: Duration = Duration::from_secs(14 * 86_400);
/// When an account has this many sessions, a further login ends the oldest one.
const MAX_PER_ACCOUNT: usize = 32;

/// A keyed hash of a client's credential. Forms carry it too, to prove that they come from a page of that session.
pub(in crate::web) type SessionId = blake3::Hash;

pub(in crate::web) struct Sessions {
    hash_key: [u8; 32],
    open: Mutex<HashMap<SessionId, Session>>,
}

struct Session {
    login: VerifiedLogin,
    began: Instant,
}

impl Session {
    fn is_current(&self) -> bool {
        self.began.elapsed() < SESSION_LIFETIME
    }
}

impl Sessions {
    pub(in crate::web) fn new() -> Self {
        Self { hash_key: rand::random(), open: Mutex::default() }
    }

    /// Works out the session id for a credential. That is either a cookie's value, or a client's address and
    /// `Authorization` header joined by `;`. A cookie cannot contain `;`, so it cannot pass for the second kind.
    pub(in crate::web) fn id_of(&self, credential: &str) -> SessionId {
        blake3::keyed_hash(&self.hash_key, credential.as_bytes())
    }

    pub(in crate::web) fn login(&self, id: SessionId) -> Option<VerifiedLogin> {
        self.open.lock().get(&id).filter(|session| session.is_current()).map(|session| session.login.clone())
    }

    pub(in crate::web) fn begin(&self, id: SessionId, login: VerifiedLogin) {
        let mut open = self.open.lock();
        open.retain(|_, session| session.is_current());
        let of_account: Vec<_> = open.iter().filter(|(_, session)| session.login.name == login.name).collect();
        if of_account.len() >= MAX_PER_ACCOUNT
            && let Some(&(&oldest, _)) = of_account.iter().min_by_key(|(_, session)| session.began)
        {
            open.remove(&oldest);
        }
        open.insert(id, Session { login, began: Instant::now() });
    }

    pub(in crate::web) fn end(&self, id: SessionId) {
        self.open.lock().remove(&id);
    }
}
