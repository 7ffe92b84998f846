//! Articles that are on their way from one peer, so that the others are asked to wait.

use std::{collections::HashMap, time::Duration};

use compeer_protocol::ShortKey;
use tokio::time::Instant;

/// A peer that offers an article and never sends it delays it by no more than this.
const LIFETIME: Duration = Duration::from_secs(10);
/// After a claim that came to nothing, the article is taken from anyone for this long. Otherwise one peer could hold it
/// off for ever, by offering it again and again.
const OPEN_FOR: Duration = Duration::from_secs(3600);
/// Past this, offers are accepted without a claim, which risks only a duplicate.
const MAX_CLAIMS: usize = 100_000;

/// Who is sending what. An owner is any number that is unique to a connection.
#[derive(Debug, Default)]
pub(crate) struct Claims {
    /// Each with the time at which it lapses.
    owners: HashMap<ShortKey, (u64, Instant)>,
    next_sweep: Option<Instant>,
}

impl Claims {
    /// Gives whether `owner` may send an article. The first to ask holds off the others.
    pub(crate) fn claim(&mut self, key: ShortKey, owner: u64, now: Instant) -> bool {
        if self.next_sweep.is_none_or(|sweep| sweep <= now) {
            self.owners.retain(|_, (_, expiry)| *expiry + OPEN_FOR > now);
            self.next_sweep = Some(now + LIFETIME);
        }
        if let Some(&(first, expiry)) = self.owners.get(&key) {
            return first == owner || expiry <= now;
        }
        if self.owners.len() < MAX_CLAIMS {
            self.owners.insert(key, (owner, now + LIFETIME));
        }
        true
    }

    /// The article has been stored.
    pub(crate) fn release(&mut self, key: ShortKey) {
        self.owners.remove(&key);
    }

    /// What came was not stored, so another peer's copy is welcome.
    pub(crate) fn lapse(&mut self, key: ShortKey, now: Instant) {
        if let Some((_, expiry)) = self.owners.get_mut(&key) {
            *expiry = now.min(*expiry);
        }
    }

    /// The connection has closed.
    pub(crate) fn lapse_all(&mut self, owner: u64, now: Instant) {
        for (_, expiry) in self.owners.values_mut().filter(|(first, _)| *first == owner) {
            *expiry = now.min(*expiry);
        }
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
        let other = ShortKey::from([2; 16]);
        assert!(claims.claim(other, 1, now));
        claims.lapse_all(1, now);
        assert!(claims.claim(other, 2, now));
    }

    #[test]
    fn offering_again_and_again_does_not_hold_an_article_off() {
        let (mut claims, key, start) = (Claims::default(), ShortKey::from([1; 16]), Instant::now());
        for second in 0..60 {
            let now = start + Duration::from_secs(second);
            assert!(claims.claim(key, 1, now));
            assert_eq!(claims.claim(key, 2, now), now >= start + LIFETIME);
        }
    }
}
