//! What keeps a cancelled text out, while another text under the same Message-ID may still come.
//!
//! Anybody can send a text under any id, with a lock of their own.
//! So a cancel bars only the texts that bear a lock which it opens.

use compeer_protocol::{
    ContentPrefix, Route, ShortKey,
    article::{Head, Lock, Withdrawal},
};

use super::{
    articles::Index,
    bar_id::BarId,
    rows::{Bar, Held},
    tables::{BARS, VACANCIES},
};
use crate::{
    archive::{event::Removal, record::Origin},
    base::error::Result,
};

/// A cancel or `Supersedes` that this node obeys.
#[derive(Debug, Clone)]
pub(crate) struct CancelRequest {
    pub(crate) withdrawal: Withdrawal,
    pub(crate) reason: Removal,
    /// There is one bar for each lock that the request opens, in the same order.
    pub(crate) bars: Vec<BarId>,
}

impl CancelRequest {
    /// Reads the request that an article makes, if any.
    /// One that came as history, as from an import or a backfill, is not obeyed.
    pub(crate) fn of(article: ShortKey, head: &Head<'_>, origin: &Origin) -> Option<Self> {
        if !origin.live && origin.source.route() != Route::Pull {
            return None;
        }
        let withdrawal = Withdrawal::asked_by(head)?;
        let target = withdrawal.target.key().short();
        if target == article {
            return None;
        }
        let reason = if withdrawal.supersedes { Removal::Supersede } else { Removal::Cancel };
        Some(Self { bars: BarId::of_locks(target, &withdrawal.opens), withdrawal, reason })
    }
}

impl Index {
    pub(crate) fn bar(&self, id: BarId) -> Result<Option<Bar>> {
        BARS.get(&self.kv, id)
    }

    /// Whether a text with these locks has been cancelled.
    pub(crate) fn is_cancelled(&self, article: ShortKey, content: ContentPrefix, locks: &[Lock]) -> Result<bool> {
        for id in BarId::of_locks(article, locks).into_iter().chain([BarId::of_text(article, content)]) {
            if self.bar(id)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Ends the search for a copy to serve in a cancelled text's place.
    pub(crate) fn close_vacancy(&mut self, article: ShortKey) -> Result<()> {
        if VACANCIES.has(&self.kv, article)? {
            VACANCIES.delete(&mut self.kv, article);
        }
        Ok(())
    }

    pub(super) fn bar_for_good(&mut self, id: BarId, reason: Removal) {
        BARS.put(&mut self.kv, id, &Bar { reason, requests: 0, is_lasting: true });
    }

    /// Raises the bars that an arriving article asks for.
    pub(super) fn add_request(&mut self, request: &CancelRequest) -> Result<()> {
        for &id in &request.bars {
            let mut bar = self.bar(id)?.unwrap_or(Bar { reason: request.reason, requests: 0, is_lasting: false });
            bar.requests = bar.requests.saturating_add(1);
            BARS.put(&mut self.kv, id, &bar);
        }
        Ok(())
    }

    /// Lowers the bars that a departing article asked for, unless something else keeps them up.
    pub(super) fn drop_request(&mut self, held: &Held) -> Result<()> {
        for &id in &held.requested_bars {
            let Some(mut bar) = self.bar(id)? else { continue };
            bar.requests = bar.requests.saturating_sub(1);
            if bar.requests > 0 || bar.is_lasting {
                BARS.put(&mut self.kv, id, &bar);
            } else {
                BARS.delete(&mut self.kv, id);
            }
        }
        Ok(())
    }
}
