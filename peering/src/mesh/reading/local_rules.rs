//! Applies this node's own bans, takedowns and policy to articles that it does not hold.

use std::sync::Arc;

use compeer_protocol::{Edition, article::Article};
use parking_lot::Mutex;

use crate::{
    base::settings::in_force::NoArchive,
    curation::{author::Subject, verdict::Verdict},
    intake::site::Site,
    mesh::error::Result,
};

/// The authors, addresses and sites that are banned here.
pub(super) struct Bans(Vec<Subject>);

impl Bans {
    /// The edition that an article has here, given its `From` header and its edition at a member.
    pub(super) fn edition_of(&self, from: &[u8], theirs: Edition) -> Edition {
        if !self.0.is_empty() && self.has_any(&Subject::of_sender(from)) { Edition::Raw } else { theirs }
    }

    fn has_any(&self, subjects: &[Subject]) -> bool {
        subjects.iter().any(|subject| self.0.contains(subject))
    }
}

pub(super) struct LocalRules {
    site: Arc<Site>,
    /// The bans, with the count of changes to the verdicts when they were read.
    bans: Mutex<Option<(u64, Arc<Bans>)>>,
}

impl LocalRules {
    pub(super) fn new(site: Arc<Site>) -> Self {
        Self { site, bans: Mutex::default() }
    }

    pub(super) fn bans(&self) -> Result<Arc<Bans>> {
        let version = self.site.editor.verdicts_changed.times_raised();
        let mut latest = self.bans.lock();
        if let Some((_, bans)) = latest.as_ref().filter(|(old, _)| *old == version) {
            return Ok(bans.clone());
        }
        let banned = self.site.verdicts()?.into_iter().filter(|ruling| ruling.verdict == Verdict::Ban);
        Ok(latest.insert((version, Arc::new(Bans(banned.map(|ruling| ruling.subject).collect())))).1.clone())
    }

    /// The edition that a member's article has here, or `None` if this node does not serve it at all.
    pub(super) fn edition_of(&self, article: &Article, theirs: Edition) -> Result<Option<Edition>> {
        let head = article.head();
        let is_refused = self.site.settings().policy.x_no_archive == NoArchive::Refuse && head.asks_no_archive();
        if is_refused || self.site.store().bars(article)? {
            return Ok(None);
        }
        Ok(Some(if self.bans()?.has_any(&Subject::all_of(&head)) { Edition::Raw } else { theirs }))
    }
}
