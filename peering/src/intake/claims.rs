//! Articles that are on their way from one peer, so that the others are asked to wait.

use std::{collections::HashMap, time::Duration};

use compeer_protocol::ShortKey;
use parking_lot::Mutex;
use tokio::time::Instant;

/// How long a claim holds off other peers. A peer that offers an article and never sends it delays it by no more.
const LIFETIME: Duration = Duration::from_secs(10);
/// After a claim that came to nothing, the article is taken from anyone for this long. Otherwise one peer could hold it
/// off for ever, by offering it again and again.
const OPEN_FOR: Duration = Duration::from_secs(3600);
/// While there are this many claims, further offers are accepted without one, which risks only a duplicate.
const MAX_CLAIMS: usize = 100_000;

/// Which connection is sending which article. An owner is any number that is unique to a connection.
#[derive(Default)]
pub(crate) struct Claims(Mutex<Table>);

#[derive(Default)]
struct Table {
    claims: HashMap<ShortKey, Claim>,
    next_sweep: Option<Instant>,
}

struct Claim {
    owner: u64,
    lapses: Instant,
}

impl Claims {
    /// Gives whether `owner` may send an article. The first to ask holds off the others.
    pub(crate) fn claim(&self, key: ShortKey, owner: u64, now: Instant) -> bool {
        let mut table = self.0.lock();
        if table.next_sweep.is_none_or(|sweep| sweep <= now) {
            table.claims.retain(|_, claim| claim.lapses + OPEN_FOR > now);
            table.next_sweep = Some(now + LIFETIME);
        }
        if let Some(claim) = table.claims.get(&key) {
            return claim.owner == owner || claim.lapses <= now;
        }
        if table.claims.len() < MAX_CLAIMS {
            table.claims.insert(key, Claim { owner, lapses: now + LIFETIME });
        }
        true
    }

    /// Forgets the claim on an article that has been stored.
    pub(crate) fn release(&self, key: ShortKey) {
        self.0.lock().claims.remove(&key);
    }

    /// Ends the claim on an article that came but was not stored, so that another peer's copy is welcome.
    pub(crate) fn lapse(&self, key: ShortKey, now: Instant) {
        if let Some(claim) = self.0.lock().claims.get_mut(&key) {
            claim.lapses = claim.lapses.min(now);
        }
    }

    /// Ends all claims of a connection that has closed.
    pub(crate) fn lapse_all(&self, owner: u64, now: Instant) {
        for claim in self.0.lock().claims.values_mut().filter(|claim| claim.owner == owner) {
            claim.lapses = claim.lapses.min(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_holds_off_others_until_it_lapses_or_its_owner_leaves() {
        let claims = Claims::default();
        let key = ShortKey::from([1; 16]);
        let now = Instant::now();
        assert!(claims.claim(key, 1, now) && claims.claim(key, 1, now));
        assert!(!claims.claim(key, 2, now));
        assert!(claims.claim(key, 2, now + LIFETIME));
        let other = ShortKey::from([2; 16]);
        assert!(claims.claim(other, 1, now));
        claims.lapse_all(1, now);
        assert!(claims.claim(other, 2, now));
    }

    #[test]
    fn offering_again_and_again_does_not_hold_an_article_off() {
        let claims = Claims::default();
        let key = ShortKey::from([1; 16]);
        let start = Instant::now();
        for second in 0..60 {
            let now = start + Duration::from_secs(second);
            assert!(claims.claim(key, 1, now));
            assert_eq!(claims.claim(key, 2, now), now >= start + LIFETIME);
        }
    }
}
