//! Follows the news for signed messages, and carries out those that are trusted.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use compeer_protocol::{
    Edition, MessageId, Scope, Time,
    article::{
        Head,
        control::{GroupOrder, Nocem, signed_parts},
    },
};
use compeer_store::{Change, Error, Store, Stored, follow::Checkpoint};

use super::{
    gpgv::{Signer, mentions, verify},
    groups::group_changes,
    rules::Rules,
};
use crate::{
    base::host::{block_in_place, now},
    feeds::worker::{Setback, Worker},
    intake::{
        nocem::{self, Issuers},
        site::Site,
    },
};

const CHECKPOINT_ID: &str = "control";
/// An older signature is not obeyed. It may be a replay of an order whose undoing this node never saw.
const MAX_AGE_S: i64 = 30 * Time::DAY_S;

/// Whom the operator trusts, and for what.
#[derive(Debug, Clone, PartialEq)]
pub struct Trust {
    /// The file of their public keys, as `gpg --export` writes it.
    pub keyring: PathBuf,
    /// Who may create, change and remove which groups.
    pub rules: Rules,
    /// For each NoCeM issuer, the types of notice that are obeyed, or `*` for all.
    pub nocem: BTreeMap<String, Vec<String>>,
}

/// What a look at one article comes to.
enum Finding {
    NoSignedMessage,
    NoGoodSignature,
    Changes(Vec<Change>),
}

/// Sets the checkpoint to the end of the log when trust is first given, and removes it when trust is withdrawn.
pub(crate) fn note_trust(store: &Arc<Store>, is_given: bool) -> Result<(), Error> {
    let checkpoint = Checkpoint::new(store.clone(), CHECKPOINT_ID);
    let was_given = checkpoint.in_journal()?.is_some();
    let change = match (was_given, is_given) {
        (false, true) => checkpoint.starting_at(store.last_mark()),
        (true, false) => checkpoint.removal(),
        _ => return Ok(()),
    };
    store.change(vec![change], now())
}

/// Runs for ever.
pub(crate) async fn obey(site: &Arc<Site>, trust: &Trust) {
    let checkpoint = Checkpoint::new(site.store().clone(), CHECKPOINT_ID);
    let worker = Worker::new(site.clone(), "group control".into(), checkpoint, Scope::of(Edition::Raw), false);
    worker.run(|stored| obey_if_trusted(site, trust, stored)).await;
}

/// Gives whether the article was obeyed.
async fn obey_if_trusted(site: &Site, trust: &Trust, stored: Stored) -> Result<bool, Setback> {
    let id = &stored.id;
    match examine(site.store(), trust, &stored).await? {
        Finding::NoSignedMessage => {}
        Finding::NoGoodSignature => {
            tracing::info!("{id} is not obeyed: it has no good signature of the last 30 days by a key in the keyring");
        }
        Finding::Changes(changes) if changes.is_empty() => {
            tracing::info!("{id} is not obeyed: no rule allows it, or it is out of date");
        }
        Finding::Changes(changes) => {
            block_in_place(|| site.editor.change(changes))?;
            tracing::info!("{id} is obeyed");
            return Ok(true);
        }
    }
    Ok(false)
}

async fn examine(store: &Arc<Store>, trust: &Trust, stored: &Stored) -> Result<Finding, Setback> {
    let head = Head::parse(&stored.bytes);
    // The earlier of the two times counts, so that neither a long wait nor a clock that was ahead makes a signature old.
    let is_fresh = |(signer, _): &(Signer, String)| stored.arrived.min(now()).0 - signer.time.0 <= MAX_AGE_S;
    if let Some(order) = GroupOrder::of(&head) {
        let Some((text, signature)) = signed_parts(&head) else { return Ok(Finding::NoSignedMessage) };
        let verified = verify(&trust.keyring, &text, Some(&signature)).await?;
        let Some((signer, _)) = verified.filter(is_fresh) else { return Ok(Finding::NoGoodSignature) };
        let from = String::from_utf8_lossy(head.get("From").unwrap_or_default());
        Ok(Finding::Changes(block_in_place(|| group_changes(store, &trust.rules, order, &from, &signer))?))
    } else if !trust.nocem.is_empty() && Nocem::may_be_in(head.body()) {
        let verified = verify(&trust.keyring, head.body(), None).await?;
        let Some((signer, text)) = verified.filter(is_fresh) else { return Ok(Finding::NoGoodSignature) };
        Ok(Finding::Changes(block_in_place(|| nocem_removals(store, trust, &signer, &text))?))
    } else {
        Ok(Finding::NoSignedMessage)
    }
}

fn nocem_removals(store: &Store, trust: &Trust, signer: &Signer, text: &str) -> Result<Vec<Change>, Error> {
    let Some(notice) = Nocem::parse(text) else { return Ok(Vec::new()) };
    // The name that the operator trusts must be in the key too, since anybody can put it into a notice.
    let issuers = trust.nocem.iter().filter(|(name, _)| mentions(&notice.issuer, name) && signer.goes_by(name));
    let is_obeyed = |kind: &String| kind == "*" || kind.eq_ignore_ascii_case(&notice.kind);
    let issuers: Issuers =
        issuers.filter(|(_, kinds)| kinds.iter().any(is_obeyed)).map(|(name, _)| name.clone()).collect();
    if issuers.is_empty() {
        return Ok(Vec::new());
    }
    nocem::removals(store, &issuers, notice.targets.iter().map(MessageId::key).collect())
}
