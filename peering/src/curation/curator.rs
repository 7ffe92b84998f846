//! Keeps a [`Graph`] level with the store, and saves how far that has come.
//!
//! The curator's other methods are in `commit.rs` for new articles, `rulings.rs` for verdicts, and `moves.rs` for
//! keeping the store's editions level with the graph.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use compeer_protocol::{Article, Edition, Scope, ShortKey};
use compeer_store::{Change, Derived, Error, Fate, Found, Mark, Result, Store, View, follow::Follower};
use serde::{Deserialize, Serialize};

use super::{
    backlog::{Backlog, MAX_TOUCHED, SLICE},
    graph::Graph,
    post::Post,
    rows::{ArticleId, Coming},
    tables::Tables,
    tags::Tagger,
    verdict::Verdicts,
};
use crate::base::{host::now, settings::curation::Policy};

/// The version of curation's table. Raise it when the rules, the rows or their layout change, to have it built again.
const VERSION: u32 = 15;
const TABLE_PREFIX: &str = "curation-";
const PROGRESS: &[u8] = b"progress";
const TOUCHED: &[u8] = b"touched";
const REPRIEVED: &[u8] = b"reprieved";
const UNREVIEWED: &[u8] = b"unreviewed";
const POLICY: (&str, &str) = ("curation", "policy 2");
/// The first release kept its policy in this fact.
const FIRST_POLICY: (&str, &str) = ("curation", "policy");
/// A long catching up says this often how far it is.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

/// How far the graph has come. An article that is in the wrong edition by this graph has changed after `mark`, is not
/// yet swept, or is among the touched articles or by one of the reprieved authors, which are both saved with this.
#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) mark: Mark,
    /// The edition of any article from this one on may be out of date, so they must all be looked at.
    pub(super) sweep_from: Option<ArticleId>,
}

/// An article's Message-ID and subject, to show as an example.
pub(crate) fn title(view: &View, key: ShortKey) -> Result<Option<String>> {
    Ok(view.heading(key)?.map(|heading| format!("{} {}", heading.id, heading.subject).chars().take(160).collect()))
}

pub(crate) struct Curator {
    pub(super) graph: Graph,
    pub(super) view: View,
    pub(super) store: Arc<Store>,
    pub(super) progress: Progress,
    pub(super) backlog: Backlog,
    /// The saved progress would have the next start go through articles that have been gone through.
    pub(super) has_unsaved_sweep: bool,
    pub(super) has_unsaved_wordings: bool,
    /// The next start would have to go through testimonies or reviews again.
    pub(super) has_unsaved_evidence: bool,
    /// The epoch of the index that the graph was begun with.
    epoch: u64,
    /// The graph was left half changed, and must not be written.
    is_torn: bool,
}

/// Each policy has a table of its own, and so has each rebuild of the index. So a new one can be built beside the old.
fn table_name(policy: &Policy, epoch: u64) -> String {
    format!("{TABLE_PREFIX}{}", &blake3::hash(&compeer_protocol::mesh::encode(&(policy, epoch))).to_hex()[..16])
}

impl Curator {
    /// Opens the curator under the policy that was last applied. A store without articles takes `wanted` at once.
    pub(crate) fn open(store: &Arc<Store>, wanted: &Policy) -> Result<Self> {
        // After an upgrade no article moves until the operator applies the newer rules.
        let first = store.fact(FIRST_POLICY.0, FIRST_POLICY.1)?.map(Policy::without_newer_rules);
        let applied = store.fact(POLICY.0, POLICY.1)?.or(first).filter(|_| store.totals().articles(Edition::Raw) > 0);
        let mut curator = Self::gather(store, applied.unwrap_or_else(|| wanted.clone()))?;
        // With a full disk the node must still open, to be read.
        if !store.is_read_only()
            && let Err(error) = curator.take_over()
        {
            tracing::warn!("editions are not up to date: {error}");
        }
        Ok(curator)
    }

    /// Works out the editions under a policy, and changes none.
    pub(crate) fn gather(store: &Arc<Store>, policy: Policy) -> Result<Self> {
        let epoch = store.epoch();
        let tables =
            Tables::open(store, &table_name(&policy, epoch), &VERSION.to_be_bytes(), Tagger::for_epoch(epoch))?;
        let unbegun = Progress { mark: Mark::default(), sweep_from: Some(ArticleId(0)) };
        let progress = tables.disk.get(PROGRESS)?.unwrap_or(unbegun);
        let demoted = tables.disk.get(REPRIEVED)?.unwrap_or_default();
        let mut graph = Graph::new(tables, Arc::new(policy), Verdicts::default());
        graph.touched = graph.tables.disk.get(TOUCHED)?.unwrap_or_default();
        graph.unreviewed.waiting = graph.tables.disk.get(UNREVIEWED)?.unwrap_or_default();
        let mut curator = Self {
            graph,
            view: store.view(Scope::of(Edition::Raw)),
            store: store.clone(),
            progress,
            backlog: Backlog { demoted, ..Backlog::default() },
            has_unsaved_sweep: false,
            has_unsaved_wordings: false,
            has_unsaved_evidence: false,
            epoch,
            is_torn: false,
        };
        curator.load_verdicts()?;
        while !curator.backlog.unapplied_verdicts.is_empty() {
            curator.retry_some()?;
        }
        curator.load_testimonies()?;
        curator.catch_up()?;
        // A new table knows no wordings, and would bring back every article that is hidden for its words.
        if curator.policy().judge_words && curator.progress.sweep_from == Some(ArticleId(0)) {
            curator.open_all_trials()?;
            curator.review_all()?;
        }
        Ok(curator)
    }

    fn open_all_trials(&mut self) -> Result<()> {
        for number in 0..self.graph.tables.article_count() {
            self.graph.update_trial(ArticleId(number))?;
            if number.is_multiple_of(SLICE as u64) {
                self.relieve()?;
            }
        }
        Ok(())
    }

    /// Whether opening the curator has meant going through every article.
    #[cfg(test)]
    pub(super) fn has_swept(&self) -> bool {
        self.has_unsaved_sweep || self.progress.sweep_from.is_some()
    }

    pub(crate) fn policy(&self) -> &Arc<Policy> {
        &self.graph.policy
    }

    /// Whether the index has been rebuilt since this curator's evidence was begun.
    pub(crate) fn is_older_than_index(&self) -> bool {
        self.epoch != self.store.epoch()
    }

    /// Makes this curator's policy the one in force. The articles are then due to be moved, also after a crash.
    pub(crate) fn enact(&mut self) -> Result<()> {
        // Verdicts may have been given since this curator was gathered, and witnesses heard.
        self.load_verdicts()?;
        self.load_testimonies()?;
        let policy: &Policy = self.policy();
        if self.store.fact(POLICY.0, POLICY.1)?.as_ref() != Some(policy) {
            self.store.change(vec![Change::fact(POLICY.0, POLICY.1, Some(policy))], now())?;
        }
        Ok(())
    }

    /// Puts this curator's policy in force, and moves every article into the edition that it gives.
    pub(super) fn take_over(&mut self) -> Result<()> {
        self.enact()?;
        self.discard_other_tables()?;
        self.update()
    }

    pub(crate) fn discard_other_tables(&self) -> Result<()> {
        Derived::discard_others(&self.store, &table_name(self.policy(), self.epoch), TABLE_PREFIX)
    }

    /// Does all the work that is due, without a pause.
    pub(super) fn update(&mut self) -> Result<()> {
        self.work_some()?;
        while self.has_work() {
            self.work_some()?;
        }
        Ok(())
    }

    /// Follows whatever has become of articles, and then does one slice of the backlog.
    pub(crate) fn work_some(&mut self) -> Result<()> {
        self.catch_up()?;
        if self.backlog.unapplied_verdicts.is_empty() {
            self.move_some()?;
        } else {
            self.retry_some()?;
        }
        if self.has_unsaved_sweep && !self.has_work() { self.flush() } else { self.relieve() }
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.backlog.unapplied_verdicts.is_empty() || self.has_unsifted() || !self.backlog.misplaced.is_empty()
    }

    /// Whether a failure has left the graph half changed, so that the curator must be opened again.
    pub(crate) fn is_torn(&self) -> bool {
        self.is_torn
    }

    #[cfg(test)]
    pub(crate) fn fail_in_mid_change(&mut self) -> Result<()> {
        self.change_graph(|_| Err(Error::Index("a made-up failure".into())))
    }

    fn check_whole(&self) -> Result<()> {
        if self.is_torn { Err(Error::Index("curation missed a change".into())) } else { Ok(()) }
    }

    pub(super) fn change_graph<T>(&mut self, change: impl FnOnce(&mut Graph) -> Result<T>) -> Result<T> {
        self.check_whole()?;
        // The flag is set first, so that it also stays set after a panic.
        self.is_torn = true;
        let result = change(&mut self.graph)?;
        self.is_torn = false;
        Ok(result)
    }

    /// Brings the graph level with the log.
    pub(crate) fn catch_up(&mut self) -> Result<()> {
        let mut follower = Follower::after(self.progress.mark);
        let mut last_report = Instant::now();
        while let Some(changes) = follower.next_changes(&self.store, SLICE)? {
            let keys: BTreeSet<_> = changes.into_iter().map(|(_, key)| key).collect();
            for key in keys {
                self.follow(key)?;
            }
            self.change_graph(Graph::settle)?;
            self.progress.mark = follower.position();
            self.relieve()?;
            if last_report.elapsed() >= REPORT_INTERVAL {
                tracing::warn!(
                    "curation has read {} of {} articles so far",
                    self.progress.mark.record(),
                    self.store.last_seq()
                );
                last_report = Instant::now();
            }
        }
        self.progress.mark = follower.position();
        Ok(())
    }

    /// Makes the graph agree with the store about one article.
    pub(super) fn follow(&mut self, key: ShortKey) -> Result<()> {
        let id = self.graph.tables.find(key)?;
        let kept = match id {
            Some(id) => self.graph.tables.post(id)?.map(|post| (id, post.grade)),
            None => None,
        };
        let Some(found) = self.view.find(key)? else {
            if kept.is_none() {
                return Ok(());
            }
            // An expired or shed article stays as evidence. Otherwise the last copies of a flood would pass for ordinary articles.
            match self.store.fate(key)? {
                Fate::Expired | Fate::Damaged => return Ok(()),
                Fate::Unknown if self.store.was_shed(key)? => return Ok(()),
                _ => {}
            }
            return self.change_graph(|graph| graph.remove(key));
        };
        // Another text may have been preferred, or have come after a cancel.
        let is_same_text = !found.is_replaced && found.arrival <= self.progress.mark;
        match kept.filter(|_| is_same_text) {
            Some((id, grade)) if grade == found.grade => {
                self.graph.touched.insert(id);
                Ok(())
            }
            Some((id, _)) => self.change_graph(|graph| graph.set_grade(id, found.grade)),
            None => self.read_into_graph(&found),
        }
    }

    fn read_into_graph(&mut self, found: &Found) -> Result<()> {
        let stored = match self.view.read(found.handle) {
            Err(Error::Damaged(_)) => return Ok(()),
            stored => stored?,
        };
        let coming = Coming::of(&stored.origin, stored.arrived);
        let Ok(article) = Article::parse(stored.bytes) else {
            return self.change_graph(|graph| graph.remove(found.key));
        };
        let post = Post::of(&article, found.grade, self.policy());
        self.change_graph(|graph| graph.set(found.key, post, coming))?;
        Ok(())
    }

    /// An article as the store has it, if both the store and the graph have it.
    pub(super) fn find_in_store(&mut self, id: ArticleId) -> Result<Option<Found>> {
        if self.graph.tables.post(id)?.is_none() {
            return Ok(None);
        }
        let tag = self.graph.tables.node(id)?.tag;
        self.graph.tables.tagger.find(&self.view, tag)
    }

    /// Keeps the graph's memory within bounds.
    pub(super) fn relieve(&mut self) -> Result<()> {
        if self.graph.touched.len() > MAX_TOUCHED {
            self.progress.sweep_from = Some(ArticleId(0));
            self.graph.touched.clear();
        }
        self.graph.tables.trim_caches();
        if self.graph.tables.disk.is_full() {
            self.flush_in_background()?;
        }
        self.graph.tables.disk.free_flushed()
    }

    pub(super) fn flush_in_background(&mut self) -> Result<()> {
        self.hand_over_state()?;
        self.graph.tables.disk.flush_in_background()?;
        self.has_unsaved_wordings = false;
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.hand_over_state()?;
        self.graph.tables.disk.flush()?;
        self.has_unsaved_sweep = false;
        self.has_unsaved_wordings = false;
        self.has_unsaved_evidence = false;
        Ok(())
    }

    /// Puts all that must outlast this process into the table, for a flush.
    fn hand_over_state(&mut self) -> Result<()> {
        // The graph's queues are not saved, so they must be empty.
        self.change_graph(Graph::settle)?;
        if self.progress.sweep_from == Some(ArticleId(0)) {
            self.graph.touched.clear();
        }
        let Graph { tables, touched, reprieves, unreviewed, .. } = &mut self.graph;
        let misplaced = self.backlog.misplaced.iter().map(|&(_, _, id)| id);
        let touched: Vec<_> = touched.iter().copied().chain(misplaced).collect();
        let reprieved: Vec<_> = reprieves.authors().chain(self.backlog.demoted.iter().copied()).collect();
        tables.write_back();
        tables.disk.set(PROGRESS, Some(&self.progress));
        tables.disk.set(TOUCHED, Some(&touched));
        tables.disk.set(UNREVIEWED, Some(&unreviewed.all()));
        tables.disk.set(REPRIEVED, Some(&reprieved));
        Ok(())
    }

    /// Closes the curator without writing what it has in memory.
    pub(crate) fn abandon(mut self) {
        self.is_torn = true;
    }
}

impl Drop for Curator {
    fn drop(&mut self) {
        self.graph.tables.write_back();
        let has_unsaved_work = self.has_unsaved_sweep || self.has_unsaved_wordings || self.has_unsaved_evidence;
        let is_worth_saving = has_unsaved_work || !self.graph.tables.disk.is_nearly_flushed();
        if self.is_torn || !is_worth_saving {
            return;
        }
        if let Err(error) = self.flush() {
            tracing::warn!("curation will catch up at the next start: {error}");
        }
    }
}
