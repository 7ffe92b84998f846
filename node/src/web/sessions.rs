//! Who has logged in. A restart forgets them.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use blake3::Hash;
use parking_lot::Mutex;

pub(super) const LIFETIME: Duration = Duration::from_secs(14 * 86_400);
/// A further login ends that account's oldest.
const MAX_PER_ACCOUNT: usize = 32;

/// A name, and the hash that its password matched.
type Login = (String, String);

pub(super) struct Sessions {
    secret: [u8; 32],
    /// By the hash of what a client shows: a cookie, or its address and `Authorization` header joined by a `;`, which no cookie has.
    open: Mutex<HashMap<Hash, (Login, Instant)>>,
}

impl Sessions {
    pub(super) fn new() -> Self {
        Self { secret: rand::random(), open: Mutex::default() }
    }

    /// Forms carry it too, to prove that they come from a page of this session.
    pub(super) fn id_of(&self, credential: &str) -> Hash {
        blake3::keyed_hash(&self.secret, credential.as_bytes())
    }

    pub(super) fn login(&self, id: Hash) -> Option<Login> {
        self.open.lock().get(&id).filter(|(_, since)| since.elapsed() < LIFETIME).map(|(login, _)| login.clone())
    }

    pub(super) fn begin(&self, id: Hash, login: Login) {
        let mut open = self.open.lock();
        open.retain(|_, (_, since)| since.elapsed() < LIFETIME);
        let own: Vec<_> =
            open.iter().filter(|(_, (other, _))| other.0 == login.0).map(|(&id, &(_, since))| (since, id)).collect();
        if let Some((_, oldest)) = own.iter().min_by_key(|(since, _)| since).filter(|_| own.len() >= MAX_PER_ACCOUNT) {
            open.remove(oldest);
        }
        open.insert(id, (login, Instant::now()));
    }

    pub(super) fn end(&self, id: Hash) {
        self.open.lock().remove(&id);
    }
}
