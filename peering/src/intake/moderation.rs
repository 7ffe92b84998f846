//! What the operator can ask of curation, and do about it.

use std::collections::BTreeSet;

use compeer_protocol::{Grade, Key, ShortKey};
use compeer_store::{Change, Purged, Removal, Result};

use super::site::Site;
use crate::{
    base::{host::now, settings::curation::Policy},
    curation::{
        author::Subject,
        author_report::AuthorReport,
        curator::{Curator, Shifts},
        explain::Explanation,
        verdict::{Ruling, Verdict},
    },
};

impl Site {
    /// Runs `work` while nothing else changes articles, then announces whatever it has changed.
    pub(crate) fn curate<T>(&self, work: impl FnOnce(&mut Curator) -> Result<T>) -> Result<T> {
        self.curate_in(&mut self.curator.lock(), work)
    }

    pub(crate) fn curate_in<T>(
        &self,
        slot: &mut Option<Curator>,
        work: impl FnOnce(&mut Curator) -> Result<T>,
    ) -> Result<T> {
        let before = self.store().last_mark();
        let curator = match slot {
            Some(curator) => curator,
            None => slot.insert(Curator::open(self.store(), &self.settings().curation)?),
        };
        let result = work(curator);
        if self.store().last_mark() != before {
            self.news.raise();
        }
        result
    }

    /// Why an article is in its edition, if it is held.
    pub fn explain(&self, key: Key) -> Result<Option<Explanation>> {
        self.curate(|curator| curator.explain(key.short()))
    }

    /// The author, address and site of an article, if it is held.
    pub fn subjects(&self, key: Key) -> Result<Option<[Subject; 3]>> {
        self.curate(|curator| curator.subjects(key.short()))
    }

    /// How an author stands, if any article of theirs is held.
    pub fn author(&self, subject: &Subject) -> Result<Option<AuthorReport>> {
        self.curate(|curator| curator.report(subject))
    }

    /// The unknown authors with the most articles that are in Pur but not in Cur.
    pub fn purgatory(&self, limit: usize) -> Result<Vec<AuthorReport>> {
        self.curate(|curator| curator.purgatory(limit))
    }

    /// The verdicts in force.
    pub fn verdicts(&self) -> Result<Vec<Ruling>> {
        self.curate(|curator| Ok(curator.verdicts()))
    }

    /// Sets or clears a verdict, and moves the articles that it bears on.
    pub fn rule(&self, subject: Subject, verdict: Option<Verdict>) -> Result<()> {
        self.curate(|curator| curator.rule(subject, verdict))
    }

    /// Notes that a source of that grade has offered articles which were held already.
    pub(crate) fn note_offers(&self, offers: &[(ShortKey, Grade)]) -> Result<()> {
        self.curate(|curator| curator.regrade(offers))
    }

    /// The policy that was last applied.
    pub fn policy(&self) -> Policy {
        self.applied_policy.lock().clone()
    }

    /// What a policy would move. With `apply`, moves it. Intake waits only for the moving.
    pub fn try_policy(&self, policy: &Policy, apply: bool) -> Result<Shifts> {
        let _alone = self.upkeep.lock();
        if *policy == self.policy() {
            return Ok(Shifts::new());
        }
        let mut candidate = Curator::gather(self.store(), policy.clone())?;
        let shifts = candidate.shifts()?;
        if apply {
            let mut slot = self.curator.lock();
            candidate.enact()?;
            drop(slot.replace(candidate));
            self.applied_policy.lock().clone_from(policy);
            self.curate_in(&mut slot, Curator::take_over)?;
        }
        Ok(shifts)
    }

    /// Stops serving an article by every route, and refuses it from now on. With `purge`, also erases it.
    pub fn take_down(&self, key: Key, purge: bool) -> Result<()> {
        if purge {
            self.begin_purge(key)?;
            return self.finish_purges().map(drop);
        }
        self.curate(|curator| {
            self.store().change(vec![Change::Remove(key, Removal::Takedown)], now())?;
            curator.update()
        })
    }

    /// Takes an article down, and in the same write notes that it is to be erased, so that no crash can part the two.
    pub fn begin_purge(&self, key: Key) -> Result<()> {
        self.curate(|curator| {
            self.store().begin_purge(key, now())?;
            curator.update()
        })
    }

    /// Erases the articles whose purges have been begun. Intake goes on meanwhile.
    pub fn finish_purges(&self) -> Result<Purged> {
        let _alone = self.upkeep.lock();
        self.store().finish_purges(now())
    }

    /// Makes these the verdicts and takedowns of trusted members, and undoes any others of theirs.
    pub(crate) fn obey(&self, rulings: Vec<Ruling>, takedowns: &BTreeSet<Key>) -> Result<()> {
        let store = self.store();
        if store.is_read_only() {
            return Ok(());
        }
        self.curate(|curator| {
            let mut changes = Vec::new();
            let lapsed: Vec<_> = store.withheld()?.into_iter().filter(|key| !takedowns.contains(key)).collect();
            for &key in &lapsed {
                store.withheld_copy(key)?.map(|copy| curator.commit(vec![copy])).transpose()?;
                changes.push(Change::Lift(key));
            }
            for &key in takedowns {
                changes.extend((!store.is_taken_down(key.short())?).then_some(Change::Remove(key, Removal::Notice)));
            }
            store.change(changes, now())?;
            if !lapsed.is_empty() {
                self.lifted.raise();
            }
            curator.trust(rulings)?;
            curator.update()
        })
    }

    /// Rebuilds the index and the evidence from the archive.
    pub fn reindex(&self) -> Result<()> {
        let (_alone, mut slot) = (self.upkeep.lock(), self.curator.lock());
        *slot = None;
        self.store().reindex(now())?;
        self.curate_in(&mut slot, |_| Ok(()))
    }
}
