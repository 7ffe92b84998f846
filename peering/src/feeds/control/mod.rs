//! Obeys signed control messages and NoCeM notices, as far as the operator's rules and keys allow.

pub(crate) mod gpgv;
pub(crate) mod groups;
pub(crate) mod rules;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use super::{
    outbound::delivery::CHECKPOINT,
    worker::{Cursor, Setback},
};
use crate::{
    base::host::{block_in_place, now},
    intake::site::Site,
};
use compeer_protocol::{
    Edition, Scope, Time,
    article::{
        Head,
        control::{GroupOrder, Nocem, signed_parts},
    },
};
use compeer_store::{Change, Removal, Result, Stored};
pub use gpgv::check_keyring;
use gpgv::{Signer, mentions, verify};
pub use rules::Rules;

const CURSOR: &str = "control";
/// An older signature may be a replay of what this node never saw undone.
const MAX_AGE_S: i64 = 30 * Time::DAY_S;

/// Whom the operator trusts, and for what.
#[derive(Debug, Clone, PartialEq)]
pub struct Trust {
    /// Their public keys, as `gpg --export` writes them.
    pub keyring: PathBuf,
    /// For groups.
    pub rules: Rules,
    /// For each NoCeM issuer, the types of notice, or `*`.
    pub nocem: BTreeMap<String, Vec<String>>,
}

impl Site {
    /// Call it whenever that may have changed. Trust counts for what comes from then on.
    pub fn note_trust(&self, is_given: bool) -> Result<()> {
        let (store, start) = (self.store(), self.store().last_mark());
        let is_change = store.fact::<compeer_store::Mark>(CHECKPOINT, CURSOR)?.is_some() != is_given;
        store.change(
            Vec::from_iter(is_change.then(|| Change::fact(CHECKPOINT, CURSOR, is_given.then_some(&start)))),
            now(),
        )
    }

    /// Follows the news until it is dropped.
    pub async fn obey_signed(self: Arc<Self>, trust: Trust) {
        let cursor = Cursor::new(self.clone(), CURSOR.into(), Scope::of(Edition::Raw), false);
        cursor.follow("group control", |stored| self.examine(&trust, stored)).await;
    }

    async fn examine(
        &self,
        trust: &Trust,
        Stored { id, arrived, bytes, .. }: Stored,
    ) -> std::result::Result<bool, Setback> {
        let head = Head::parse(&bytes);
        // Neither a long wait here nor a clock that was ahead at one of the two times makes a signature old.
        let is_fresh = |signer: &Signer| arrived.min(now()).0 - signer.time.0 <= MAX_AGE_S;
        let changes = if let Some(order) = GroupOrder::of(&head) {
            let Some((text, signature)) = signed_parts(&head) else { return Ok(false) };
            let signer =
                verify(&trust.keyring, &text, Some(&signature)).await?.map(|(signer, _)| signer).filter(is_fresh);
            let from = String::from_utf8_lossy(head.get("From").unwrap_or_default());
            signer
                .map(|signer| block_in_place(|| self.group_changes(&trust.rules, order, &from, &signer)))
                .transpose()?
        } else if !trust.nocem.is_empty() && Nocem::may_be_in(head.body()) {
            let signed = verify(&trust.keyring, head.body(), None).await?.filter(|(signer, _)| is_fresh(signer));
            signed.map(|(signer, text)| block_in_place(|| self.removals(trust, &signer, &text))).transpose()?
        } else {
            return Ok(false);
        };
        match changes {
            None => tracing::info!(
                "{id} is not obeyed: it has no good signature of the last 30 days by a key in the keyring"
            ),
            Some(changes) if changes.is_empty() => {
                tracing::info!("{id} is not obeyed: no rule allows it, or it is out of date")
            }
            Some(changes) => {
                block_in_place(|| {
                    self.curate(|curator| self.store().change(changes, now()).and_then(|()| curator.update()))
                })?;
                tracing::info!("{id} is obeyed");
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn removals(&self, trust: &Trust, signer: &Signer, text: &str) -> Result<Vec<Change>> {
        let is_trusted = |notice: &Nocem| {
            // The name that the operator trusts must be in the key too. Anybody can put it into a notice.
            let issuers = trust.nocem.iter().filter(|(name, _)| mentions(&notice.issuer, name) && signer.goes_by(name));
            issuers.flat_map(|(_, kinds)| kinds).any(|kind| kind == "*" || kind.eq_ignore_ascii_case(&notice.kind))
        };
        let mut changes = Vec::new();
        for target in Nocem::parse(text).filter(is_trusted).into_iter().flat_map(|notice| notice.targets) {
            changes.extend(
                (!self.store().is_taken_down(target.key().short())?)
                    .then(|| Change::Remove(target.key(), Removal::Nocem)),
            );
        }
        Ok(changes)
    }
}
