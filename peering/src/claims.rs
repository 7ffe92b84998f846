//! Articles that are on their way from one peer, so that the others are asked to wait.

use std::{collections::HashMap, time::Duration};

use compeer_protocol::ShortKey;
use tokio::time::Instant;

/// A peer that offers an article and never sends it delays it by no more than this.
const LIFETIME: Duration = Duration::from_secs(10);
/// Past this, offers are accepted without a claim, which risks only a duplicate.
const MAX_CLAIMS: usize = 100_000;

/// Who is sending what. An owner is any number that is unique to a connection.
#[derive(Debug, Default)]
pub(crate) struct Claims {
    owners: HashMap<ShortKey, (u64, Instant)>,
    next_sweep: Option<Instant>,
}

impl Claims {
    /// Claims an article for `owner`, unless another has it.
    pub(crate) fn claim(&mut self, key: ShortKey, owner: u64, now: Instant) -> bool {
        if self.next_sweep.is_none_or(|sweep| sweep <= now) {
            self.owners.retain(|_, (_, expiry)| *expiry > now);
            self.next_sweep = Some(now + LIFETIME);
        }
        if self.owners.get(&key).is_some_and(|&(other, expiry)| other != owner && expiry > now) {
            return false;
        }
        if self.owners.len() < MAX_CLAIMS {
            self.owners.insert(key, (owner, now + LIFETIME));
        }
        true
    }

    /// The article has come.
    pub(crate) fn release(&mut self, key: ShortKey) {
        self.owners.remove(&key);
    }

    /// The connection has closed.
    pub(crate) fn release_all(&mut self, owner: u64) {
        self.owners.retain(|_, (other, _)| *other != owner);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_holds_off_others_until_it_lapses_or_its_owner_leaves() {
        let (mut claims, key, now) = (Claims::default(), ShortKey::from([1; 16]), Instant::now());
        assert!(claims.claim(key, 1, now) && claims.claim(key, 1, now));
        assert!(!claims.claim(key, 2, now));
        assert!(claims.claim(key, 2, now + LIFETIME));
        claims.release_all(2);
        assert!(claims.claim(key, 3, now + LIFETIME));
    }
}
