//! Looks for damage in the archive, a pack at a time.

use std::time::Duration;

use compeer_protocol::Time;
use compeer_store::{Findings, Result, Seq, Store};
use serde::Deserialize;

use super::repair::ask_for_damaged;
use crate::{
    base::{host::now, settings::values::Age},
    intake::site::Site,
};

/// A new node starts its first round after this time.
const FIRST_PAUSE: Duration = Duration::from_secs(3600);
/// The name of the ledger's note of which record's pack is verified next, and when.
const NOTE: &str = "scrub";

/// The `[scrub]` settings.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scrub {
    enabled: bool,
    /// How long one round through the whole archive takes.
    every: Age,
}

impl Default for Scrub {
    fn default() -> Self {
        Self { enabled: true, every: Age(Duration::from_secs(30 * 86_400)) }
    }
}

/// Verifies a pack in which a reader has met damage, or else the next pack of the round if that is due.
pub(super) fn step(site: &Site, settings: Scrub) -> Result<()> {
    let store = site.store();
    let damaged_before = store.totals().damaged;
    let mut findings = Findings::default();
    if let Some(suspect) = store.take_suspect() {
        store.verify_pack(suspect, now(), &mut findings)?;
    } else if settings.enabled {
        continue_round(store, settings.every.0, &mut findings)?;
    }
    for file in &findings.mended {
        tracing::warn!("{file} was damaged, and has been written anew");
    }
    if store.totals().damaged > damaged_before {
        tracing::warn!("{} damaged articles are withheld: `compeer verify` names them", store.totals().damaged);
        ask_for_damaged(site);
    }
    Ok(())
}

fn continue_round(store: &Store, round: Duration, findings: &mut Findings) -> Result<()> {
    let Some((seq, due)) = store.note::<(Seq, Time)>(NOTE)? else {
        return plan_next(store, Seq(1), round.min(FIRST_PAUSE));
    };
    if due > now().plus(round.as_secs() as i64) {
        // The clock has been set back, or the round has been shortened.
        return plan_next(store, seq, round);
    }
    if due > now() {
        return Ok(());
    }
    let next = store.pack_after(seq)?;
    let last = store.last_seq();
    let records_in_pack = next.unwrap_or(last.next()).0.saturating_sub(seq.0).max(1);
    let share_of_archive = (records_in_pack as f64 / last.0.max(1) as f64).min(1.0);
    // The next step is planned first, so that a pack which cannot be read does not hold up the rest.
    plan_next(store, next.unwrap_or(Seq(1)), round.mul_f64(share_of_archive))?;
    store.verify_pack(seq, now(), findings)?;
    if next.is_none() {
        store.verify_journal(findings)?;
    }
    Ok(())
}

fn plan_next(store: &Store, seq: Seq, pause: Duration) -> Result<()> {
    store.set_note(NOTE, &(seq, now().plus(pause.as_secs() as i64)))
}
