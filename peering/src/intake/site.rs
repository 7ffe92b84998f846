//! The handle that every link and listener holds. It has no logic of its own, and passes each call to one of its parts.
//!
//! The layers above add their calls in `feeds/site.rs` and `upkeep/site.rs`.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use bytesize::ByteSize;
use compeer_protocol::{Day, Grade, Key, MessageId, ShortKey, Source, Wildmat, mesh::Identity};
use compeer_store::{Advance, Arrival, Change, Error, Outcome, Purged, Removal, Store};

use super::{
    cancels,
    choosing::{self, Rivals},
    claims::Claims,
    editor::{Editor, SharedPreferences},
    gate::Class,
    jobs::{Job, JobError, Jobs},
    long_work::LongWork,
    moderation,
    pass::{Pass, SharedGate},
    pipeline::{Batch, IntakeError, Pipeline, Submission},
    posting::{self, PostError, Poster},
    rivals::ChoiceReason,
    traffic::Traffic,
    undoing::{self, SourceCounts, Undone},
};
use crate::{
    base::{
        host::now,
        leaps::ClockWatch,
        settings::{curation::Policy, in_force::Settings, live::LiveSettings},
        signal::Listener,
        tasks::Tasks,
    },
    curation::{
        author::Subject,
        author_report::AuthorReport,
        explain::Explanation,
        moves::Shifts,
        verdict::{Ruling, Verdict},
    },
};

/// A store together with the operator's settings, through which articles enter and are curated.
pub struct Site {
    settings: Arc<LiveSettings>,
    pipeline: Arc<Pipeline>,
    gate: SharedGate,
    traffic: Arc<Traffic>,
    tasks: Tasks,
    pub(crate) editor: Arc<Editor>,
    pub(crate) claims: Claims,
    pub(crate) jobs: Jobs,
    pub(crate) long_work: LongWork,
    pub(crate) clock: ClockWatch,
}

impl Site {
    /// Makes a site of an open store. Curation first catches up with whatever it has not seen.
    pub fn new(store: Arc<Store>, settings: Settings) -> Result<Arc<Self>, Error> {
        let settings = Arc::new(LiveSettings::new(settings));
        let editor = Arc::new(Editor::open(store.clone(), settings.clone())?);
        let clock = ClockWatch::open(store.clone())?;
        if let Some(curator) = editor.take_turn().curator_if_open() {
            cancels::serve_successors(&editor, curator, &[]);
        }
        let has_backlog = editor.take_turn().has_backlog();
        if has_backlog && let Err(error) = editor.see_to_backlog() {
            tracing::warn!("editions are not up to date: {error}");
        }
        let traffic = Arc::new(Traffic::default());
        let tasks = Tasks::default();
        Ok(Arc::new(Self {
            pipeline: Arc::new(Pipeline::new(editor.clone(), settings.clone(), traffic.clone(), tasks.clone())),
            settings,
            gate: SharedGate::default(),
            traffic,
            tasks,
            editor,
            claims: Claims::default(),
            jobs: Jobs::new(store),
            long_work: LongWork::default(),
            clock,
        }))
    }

    /// The store, for reading. Articles go in by [`admit`](Self::admit).
    pub fn store(&self) -> &Arc<Store> {
        self.editor.store()
    }

    /// The counts of articles that have come and gone.
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// The supervisor of everything that runs for as long as the node does.
    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    /// The settings in force.
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.get()
    }

    /// Puts new settings into force, also on open connections.
    pub fn configure(&self, settings: Settings) {
        self.settings.replace(settings);
    }

    /// A listener that hears whenever the settings change.
    pub fn settings_changes(&self) -> Listener {
        self.settings.changes()
    }

    /// A listener that hears whenever there is something new to pass on.
    pub fn news(&self) -> Listener {
        self.editor.news.listen()
    }

    /// Asks the gate about a new connection. `standing` is what the settings make of the address: gold, roll or fold.
    pub fn enter(self: &Arc<Self>, address: IpAddr, standing: Class) -> Pass {
        self.gate.enter(&self.settings().gate, address, standing)
    }

    /// Fails if the disk has less room than backfills must leave, or the data directory is as large as was pledged.
    pub fn check_space(&self) -> Result<(), IntakeError> {
        let free = ByteSize(self.store().free_bytes()?);
        let floor = self.settings().limits.min_free;
        if free < floor { Err(IntakeError::LowSpace { free, floor }) } else { Ok(self.store().check_room(0)?) }
    }

    /// Curates articles, commits them and announces them. It blocks until they are durable.
    pub fn admit(&self, arrivals: Vec<Arrival>) -> Result<Vec<Outcome>, IntakeError> {
        self.admit_batch(arrivals.into())
    }

    pub(crate) fn admit_batch(&self, batch: Batch) -> Result<Vec<Outcome>, IntakeError> {
        self.pipeline.admit(batch)
    }

    /// Does what [`admit`](Self::admit) does, but leaves the commit to a thread of the tokio runtime. Submissions are
    /// committed in order. They wait in memory, so a sender should have only a few at a time.
    pub fn submit(&self, arrivals: Vec<Arrival>) -> Submission {
        self.submit_batch(arrivals.into())
    }

    pub(crate) fn submit_batch(&self, batch: Batch) -> Submission {
        self.pipeline.submit(batch)
    }

    /// Whether so many batches wait that no sender should read ahead.
    pub(crate) fn is_intake_crowded(&self) -> bool {
        self.pipeline.is_crowded()
    }

    /// Does at once what otherwise waits a while: demotes the articles of authors who have lately lost their standing,
    /// and judges unknown authors' articles by their words.
    pub fn end_reprieves(&self) -> Result<(), Error> {
        self.editor.end_reprieves(None)?;
        self.editor.review(&self.editor.unreviewed()).map(drop)
    }

    /// Raises the grade of held articles that a better source has now offered.
    pub(crate) fn note_offers(&self, offers: &[(ShortKey, Grade)]) -> Result<(), Error> {
        self.editor.take_turn().curate(|curator| curator.regrade(offers))?;
        self.editor.see_to_backlog()
    }

    /// Injects a post, and returns once it is durable.
    pub fn post(&self, text: Vec<u8>, poster: Poster<'_>, identity: &Identity) -> Result<MessageId, PostError> {
        posting::post(&self.pipeline, self.store(), &self.settings(), text, poster, identity)
    }

    /// All jobs that are remembered, oldest first.
    pub fn jobs(&self) -> Result<Vec<Job>, Error> {
        self.jobs.all()
    }

    /// The job with that number.
    pub fn job(&self, id: u64) -> Result<Job, JobError> {
        self.jobs.get(id)
    }

    /// Says why an article is in its edition, if it is held.
    pub fn explain(&self, key: Key) -> Result<Option<Explanation>, Error> {
        self.editor.consult(|curator| curator.explain(key.short()))
    }

    /// The author, address and site of an article, if it is held.
    pub fn subjects(&self, key: Key) -> Result<Option<[Subject; 3]>, Error> {
        self.editor.consult(|curator| curator.subjects(key.short()))
    }

    /// Says how an author stands, if any article of theirs is held.
    pub fn author(&self, subject: &Subject) -> Result<Option<AuthorReport>, Error> {
        self.editor.consult(|curator| curator.report(subject))
    }

    /// The unknown authors with the most articles that are in Pur but not in Cur.
    pub fn purgatory(&self, limit: usize) -> Result<Vec<AuthorReport>, Error> {
        self.editor.consult(|curator| curator.purgatory(limit))
    }

    /// The verdicts in force.
    pub fn verdicts(&self) -> Result<Vec<Ruling>, Error> {
        self.editor.consult(|curator| Ok(curator.verdicts()))
    }

    /// Sets or clears a verdict, and moves the articles that it bears on.
    pub fn rule(&self, subject: Subject, verdict: Option<Verdict>) -> Result<(), Error> {
        moderation::rule(&self.editor, |curator| curator.rule(subject, verdict))
    }

    /// Finds an author off-topic, and takes their articles in those groups, up to that day, out of Cur.
    pub fn hide_off_topic(&self, subject: Subject, groups: Wildmat, until: Day) -> Result<(), Error> {
        moderation::rule(&self.editor, |curator| curator.hide_off_topic(subject, groups, until))
    }

    /// Whether the operator's verdict on an author was given by [`hide_off_topic`](Self::hide_off_topic).
    pub fn hides_off_topic(&self, subject: &Subject) -> Result<bool, Error> {
        self.editor.consult(|curator| Ok(curator.is_hidden(subject)))
    }

    /// Makes these the verdicts and takedowns of trusted members, and undoes any earlier ones that are not among them.
    pub(crate) fn obey(&self, rulings: Vec<Ruling>, takedowns: &BTreeSet<Key>) -> Result<(), Error> {
        let obeyed = moderation::obey_trusted(&self.editor, rulings, takedowns);
        self.editor.verdicts_changed.raise();
        obeyed
    }

    /// Makes these the copies that trusted members prefer, and undoes any earlier preferences that are not among them.
    pub(crate) fn follow_preferences(&self, preferences: SharedPreferences) -> Result<(), Error> {
        if self.store().is_read_only() { Ok(()) } else { choosing::follow_preferences(&self.editor, preferences) }
    }

    /// Says why the served copy of an article is served, if the rule for rival copies names that copy.
    pub fn why_served(&self, key: ShortKey) -> Result<Option<ChoiceReason>, Error> {
        let Some(rivals) = Rivals::of(&self.editor, key)? else { return Ok(None) };
        let (position, reason) = rivals.choice();
        Ok(if rivals.copies[position].1.is_served { Some(reason) } else { None })
    }

    /// The curation policy that was last applied.
    pub fn policy(&self) -> Policy {
        Policy::clone(&self.editor.applied_policy())
    }

    /// Works out which articles a policy would move, and with `apply` moves them. Intake goes on meanwhile.
    pub fn try_policy(&self, policy: &Policy, apply: bool) -> Result<Shifts, Error> {
        let _alone = self.long_work.begin();
        moderation::try_policy(&self.editor, policy, apply)
    }

    /// Stops serving an article by every route, and refuses it from now on. With `purge`, also erases it.
    pub fn take_down(&self, key: Key, purge: bool) -> Result<(), Error> {
        if purge {
            self.begin_purge(key)?;
            self.finish_purges().map(drop)
        } else {
            self.editor.change(vec![Change::Remove(key, Removal::Takedown)])
        }
    }

    /// Takes an article down, and in the same write notes that it is to be erased, so that no crash can part the two.
    pub fn begin_purge(&self, key: Key) -> Result<(), Error> {
        moderation::begin_purge(&self.editor, key)
    }

    /// Erases the articles whose purges have been begun. Intake goes on meanwhile.
    pub fn finish_purges(&self) -> Result<Purged, Error> {
        let _alone = self.long_work.begin();
        self.store().finish_purges(now())
    }

    /// Counts what each source has given. This reads the whole archive.
    pub fn count_sources(&self, advance: Advance<'_>) -> Result<BTreeMap<Source, SourceCounts>, Error> {
        undoing::count_sources(self.store(), advance)
    }

    /// Takes back the copies that only this source has given, or without `apply` only counts them. Nothing is barred.
    pub fn undo_source(&self, source: &Source, apply: bool, advance: Advance<'_>) -> Result<Undone, Error> {
        let _alone = self.long_work.begin();
        undoing::undo(&self.editor, &source.whole(), apply, advance)
    }

    /// Rebuilds the index and curation's evidence from the archive. Intake goes on meanwhile.
    pub fn reindex(&self) -> Result<(), Error> {
        let _alone = self.long_work.begin();
        moderation::reindex(&self.editor)
    }
}
