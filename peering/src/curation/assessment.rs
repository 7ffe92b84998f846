//! Combines an article's exclusion (`rules.rs`), its repeats (`repeats.rs`) and any verdict on it (`verdict.rs`).

use compeer_protocol::Grade;
use compeer_store::Result;

use super::{
    repeats::{RepeatLevel, Span, worst_repetition},
    rows::{KeptPost, Quality},
    tables::Tables,
    verdict::{Verdict, Verdicts},
};
use crate::base::settings::curation::Policy;

/// What speaks against one article. The article's `Node` keeps these values, and says what they mean.
#[derive(Clone, Copy)]
pub(super) struct Assessment {
    pub(super) quality: Quality,
    pub(super) may_teach: bool,
    pub(super) is_banned: bool,
}

impl Assessment {
    /// An excluded article has no links, and no share in its author's counts.
    pub(super) const EXCLUDED: Self = Self { quality: Quality::Excluded, may_teach: false, is_banned: false };

    pub(super) fn of(post: &KeptPost, tables: &mut Tables, policy: &Policy, verdicts: &Verdicts) -> Result<Self> {
        let subjects = tables.subjects(post.poster())?;
        let verdict = verdicts.on(&subjects);
        let is_banned = verdict == Some(&Verdict::Ban);
        if post.exclusion.is_some() || is_banned || verdict == Some(&Verdict::Bot) {
            return Ok(Self { is_banned, ..Self::EXCLUDED });
        }
        let repetition = worst_repetition(tables, policy, post, &Span::ALL)?;
        let quality = match repetition.map(|repetition| repetition.level) {
            Some(RepeatLevel::Flood) => Quality::Flood,
            Some(RepeatLevel::Common) => Quality::Repeated,
            None if post.grade == Grade::Bad => Quality::FromBadSource,
            None => Quality::Clean,
        };
        // Counts over all time would let new articles change the samples of old years. Each of those years would then
        // be reviewed again, so that taking articles in would cost more as the archive grows.
        let is_repeated_in_month =
            repetition.is_some() && worst_repetition(tables, policy, post, &Span::WITHIN_MONTH)?.is_some();
        Ok(Self { quality, may_teach: post.grade != Grade::Bad && !is_repeated_in_month, is_banned })
    }
}
