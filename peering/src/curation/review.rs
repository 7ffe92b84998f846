//! Judges unknown authors' articles by their words, one year of one group at a time.
//!
//! This needs many articles to be read, so it comes after the commit, and holds the curator only for short steps.

use std::{
    hash::{Hash, Hasher},
    panic, thread,
};

use compeer_protocol::{Edition, GroupName, Scope, keeping::Year};
use compeer_store::{Error, Handle, Result, View};
use foldhash::HashMap;
use parking_lot::Mutex;
use xxhash_rust::xxh3::Xxh3Default;

use super::{
    backlog::SLICE,
    curator::Curator,
    rows::{ArticleId, Group, GroupId, SampleHash, Trial, Wording},
    table::Lists,
    tables::{ANSWERS, BANNED, TRIALS},
    tags::{KeyStart, Tagger},
    vocabulary::{MIN_ANSWERS, Vocabulary, Words},
    volumes::Volume,
};

/// A group's words are learnt from this many answers. Those with the lowest keys are taken, which is a fair sample.
pub(super) const SAMPLED_ANSWERS: usize = 500;
const SAMPLED_BANNED: usize = 100;

/// A way to the curator, for one short step at a time.
pub(crate) trait Steps: Sync {
    fn step<T>(&self, work: impl FnOnce(&mut Curator) -> Result<T>) -> Result<T>;
}

impl Steps for Mutex<&mut Curator> {
    fn step<T>(&self, work: impl FnOnce(&mut Curator) -> Result<T>) -> Result<T> {
        work(&mut self.lock())
    }
}

/// The articles from which a volume's vocabulary is learnt.
#[derive(Hash)]
struct Sample {
    answers: Vec<Handle>,
    banned: Vec<Handle>,
}

impl Sample {
    fn hash_of_all(&self) -> SampleHash {
        let mut hasher = Xxh3Default::new();
        self.hash(&mut hasher);
        SampleHash(hasher.finish().to_le_bytes())
    }
}

/// An article on trial, and the text that is served of it.
struct Case {
    id: ArticleId,
    trial: Trial,
    text: Handle,
}

/// Reviews volumes, which must be in order, and gives how many articles it has looked at. Two groups are reviewed at
/// a time. The articles that are to move are left in the curator's backlog.
pub(crate) fn review(curator: &impl Steps, view: &View, volumes: &[Volume]) -> Result<usize> {
    let groups: Vec<_> = volumes.chunk_by(|one, next| one.0 == next.0).collect();
    let has_several = groups.len() > 1;
    let queue = Mutex::new(groups);
    if !has_several {
        return review_queued(curator, view, &queue);
    }
    thread::scope(|scope| {
        let helper = scope.spawn(|| review_queued(curator, view, &queue));
        let own = review_queued(curator, view, &queue);
        Ok(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause))? + own?)
    })
}

fn review_queued(curator: &impl Steps, view: &View, queue: &Mutex<Vec<&[Volume]>>) -> Result<usize> {
    let mut articles = 0;
    loop {
        let Some(volumes) = queue.lock().pop() else { return Ok(articles) };
        articles += review_group(curator, view, volumes)?;
    }
}

fn review_group(curator: &impl Steps, view: &View, volumes: &[Volume]) -> Result<usize> {
    let (group, _) = volumes[0];
    // All years are marked as begun before any is read. If a year changes after it was read, the year after it is then
    // queued again, and does not keep a result from outdated words.
    let (Group { name, has_wordings, .. }, years, tagger) = curator.step(|curator| curator.begin_review(volumes))?;
    let mut articles = 0;
    if let Some(name) = name {
        let mut reader = GroupReader { curator, view, tagger, group, name, sampled: HashMap::default(), looked_at: 0 };
        for &year in &years {
            if has_wordings || reader.may_have_vocabulary(year)? {
                reader.review(year)?;
            }
        }
        articles = reader.looked_at;
    }
    curator.step(|curator| {
        for &year in &years {
            curator.graph.unreviewed.begun.remove(&(group, year));
        }
        curator.has_unsaved_evidence |= articles >= MIN_ANSWERS;
        Ok(())
    })?;
    Ok(articles)
}

/// Goes through the years of one group. It keeps the words of each year's sample, since the next year may use them too.
struct GroupReader<'a, S> {
    curator: &'a S,
    view: &'a View,
    tagger: Tagger,
    group: GroupId,
    name: GroupName,
    /// The words of the articles from which the last vocabulary was learnt.
    sampled: HashMap<Handle, Words>,
    /// How many articles have been sampled or judged.
    looked_at: usize,
}

impl<S: Steps> GroupReader<'_, S> {
    fn may_have_vocabulary(&self, year: Year) -> Result<bool> {
        let mut articles = self.view.count_in(&self.name, year)?;
        if let Ok(year_before) = Year::try_from(year.number() - 1) {
            articles += self.view.count_in(&self.name, year_before)?;
        }
        Ok(articles >= MIN_ANSWERS as u64)
    }

    fn review(&mut self, year: Year) -> Result<()> {
        let volume = (self.group, year);
        let mut trials = self.trials(volume, None)?;
        if trials.is_empty() {
            return Ok(());
        }
        let sample = self.sample(year)?;
        let judged_by = sample.as_ref().map(Sample::hash_of_all).unwrap_or_default();
        // Reading the sample is the most work, so it waits until there is something to judge.
        let mut is_learnt = false;
        let mut vocabulary = None;
        while let Some(&(last, _)) = trials.last() {
            trials.retain(|(_, trial)| trial.judged_by != judged_by);
            let mut cases = self.cases_of(&trials)?;
            if !is_learnt && !cases.is_empty() {
                vocabulary = self.learn(sample.as_ref())?;
                is_learnt = true;
            }
            for Case { trial, text, .. } in &mut cases {
                trial.wording = self.judge(*text, vocabulary.as_ref())?;
                trial.judged_by = judged_by;
            }
            self.curator.step(|curator| curator.record_judgements(volume, &cases))?;
            trials = self.trials(volume, Some(last))?;
        }
        Ok(())
    }

    fn trials(&self, volume: Volume, after: Option<ArticleId>) -> Result<Vec<(ArticleId, Trial)>> {
        self.curator.step(|curator| TRIALS.page(&curator.graph.tables.disk, volume, after, SLICE))
    }

    /// Leaves out the articles that have gone.
    fn cases_of(&mut self, trials: &[(ArticleId, Trial)]) -> Result<Vec<Case>> {
        let mut cases = Vec::new();
        for &(id, trial) in trials {
            cases.extend(self.tagger.find(self.view, trial.tag)?.map(|found| Case { id, trial, text: found.handle }));
        }
        // Neighbours in the archive are unpacked together.
        cases.sort_unstable_by_key(|case| case.text);
        self.looked_at += cases.len();
        Ok(cases)
    }

    /// Gives `None` if the answers are too few.
    fn sample(&mut self, year: Year) -> Result<Option<Sample>> {
        let answers = self.first_held(&ANSWERS, year, SAMPLED_ANSWERS)?;
        if answers.len() < MIN_ANSWERS {
            return Ok(None);
        }
        Ok(Some(Sample { answers, banned: self.first_held(&BANNED, year, SAMPLED_BANNED)? }))
    }

    /// Takes the first `wanted` held articles from a year's list. If that has too few, it goes on with the year before.
    fn first_held(&mut self, list: &Lists<Volume, KeyStart>, year: Year, wanted: usize) -> Result<Vec<Handle>> {
        let mut held = Vec::new();
        for year in [Some(year), Year::try_from(year.number() - 1).ok()].into_iter().flatten() {
            let volume = (self.group, year);
            let mut after = None;
            while held.len() < wanted {
                let page = self.curator.step(|curator| list.page(&curator.graph.tables.disk, volume, after, wanted))?;
                for &(key_start, ()) in &page {
                    if held.len() < wanted {
                        // If two keys start alike, the article that came first is taken, whatever its group.
                        held.extend(self.view.find_by_start(key_start.0)?.first().map(|found| found.handle));
                    }
                    after = Some(key_start);
                }
                if page.len() < wanted {
                    break;
                }
            }
        }
        self.looked_at += held.len();
        Ok(held)
    }

    fn learn(&mut self, sample: Option<&Sample>) -> Result<Option<Vocabulary>> {
        let Some(Sample { answers, banned }) = sample else { return Ok(None) };
        let mut sampled_before = std::mem::take(&mut self.sampled);
        let mut texts = [&answers[..], banned].concat();
        texts.sort_unstable();
        for text in texts {
            let words = match sampled_before.remove(&text) {
                None => self.read_words(text)?,
                known => known,
            };
            self.sampled.extend(words.map(|words| (text, words)));
        }
        let words_of = |texts: &[Handle]| Vec::from_iter(texts.iter().filter_map(|text| self.sampled.get(text)));
        Ok(Vocabulary::of(&words_of(answers), &words_of(banned)))
    }

    fn judge(&self, text: Handle, vocabulary: Option<&Vocabulary>) -> Result<Wording> {
        let Some(vocabulary) = vocabulary else { return Ok(Wording::Ordinary) };
        Ok(self.read_words(text)?.map_or(Wording::Ordinary, |words| vocabulary.judge(&words)))
    }

    /// Gives `None` if the article is damaged.
    fn read_words(&self, text: Handle) -> Result<Option<Words>> {
        match self.view.read(text) {
            Err(Error::Damaged(_)) => Ok(None),
            stored => Ok(Some(Words::of(&stored?.bytes))),
        }
    }
}

impl Curator {
    pub(crate) fn unreviewed(&self) -> Vec<Volume> {
        self.graph.unreviewed.all()
    }

    /// Reviews all that is due, without a pause.
    pub(super) fn review_all(&mut self) -> Result<()> {
        let view = self.store.view(Scope::of(Edition::Raw));
        let volumes = self.unreviewed();
        review(&Mutex::new(self), &view, &volumes)?;
        Ok(())
    }

    /// Takes volumes of one group. Gives the group's row, the years that are still due, and the tagger of their articles.
    fn begin_review(&mut self, volumes: &[Volume]) -> Result<(Group, Vec<Year>, Tagger)> {
        let unreviewed = &mut self.graph.unreviewed;
        let mut years = Vec::new();
        for volume @ (_, year) in volumes {
            if unreviewed.waiting.remove(volume) {
                unreviewed.begun.insert(*volume);
            }
            if unreviewed.begun.contains(volume) {
                years.push(*year);
            }
        }
        let (group, _) = volumes[0];
        Ok((self.graph.tables.group(group)?.clone(), years, self.graph.tables.tagger))
    }

    /// Passes over a case whose trial has ended, or whose text has been replaced, while it was being judged.
    fn record_judgements(&mut self, volume @ (group, _): Volume, cases: &[Case]) -> Result<()> {
        // Another curator may have taken over meanwhile. It numbers the articles otherwise, and has its own reviews.
        if !self.graph.unreviewed.begun.contains(&volume) {
            return Ok(());
        }
        for &Case { id, trial, text } in cases {
            let tables = &mut self.graph.tables;
            let Some(old) = TRIALS.get(&tables.disk, volume, id)? else { continue };
            if tables.tagger.find(&self.view, trial.tag)?.is_none_or(|found| found.handle != text) {
                continue;
            }
            TRIALS.set(&mut tables.disk, volume, id, Some(trial));
            if trial.wording != old.wording {
                tables.groups.edit(&tables.disk, group)?.has_wordings = true;
                self.graph.touched.insert(id);
                self.has_unsaved_wordings = true;
            }
        }
        self.relieve()
    }

    /// Saves what reviews have changed. Otherwise a crash would bring hidden articles back until their next review.
    pub(crate) fn save_wordings(&mut self) -> Result<()> {
        if self.has_unsaved_wordings { self.flush_in_background() } else { Ok(()) }
    }
}
