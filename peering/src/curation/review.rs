//! Judges unknown authors' articles by their words, one year of one group at a time.
//!
//! This needs many articles to be read, so it comes after the commit, and holds the curator only for short steps.

use std::{panic, thread};

use compeer_protocol::{Edition, GroupName, Scope, ShortKey, keeping::Year};
use compeer_store::{Error, Handle, Result, View};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::{
    backlog::SLICE,
    curator::Curator,
    rows::{AuthorNumber, Group, GroupId, KeptPost, Node, Quality, Rank, Wording},
    verdict::Verdict,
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

/// An article's key, and its author.
type Authored = (ShortKey, AuthorNumber);

/// The articles of a volume, by the part that they have in a review.
#[derive(Default)]
struct Cast {
    articles: usize,
    answers: Vec<Authored>,
    banned: Vec<Authored>,
    strangers: Vec<Authored>,
    /// These were judged before, but are no longer by strangers.
    released: Vec<ShortKey>,
}

/// Reviews volumes, which must be in order, and gives how many articles it has gone through. Two groups are reviewed at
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
    let (Group { name, has_wordings, .. }, years) = curator.step(|curator| curator.begin_review(volumes))?;
    let mut articles = 0;
    if let Some(name) = name {
        let mut reader = GroupReader { curator, view, group, name, last_cast: None, sampled: HashMap::default() };
        for &year in &years {
            if has_wordings || reader.may_have_vocabulary(year)? {
                articles += reader.review(year)?;
            }
        }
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

/// Goes through the years of one group. It keeps what it has read of each year for the next, which needs it too.
struct GroupReader<'a, S> {
    curator: &'a S,
    view: &'a View,
    group: GroupId,
    name: GroupName,
    last_cast: Option<(Year, Cast)>,
    /// The words of the articles from which the last vocabulary was learnt.
    sampled: HashMap<ShortKey, Words>,
}

impl<S: Steps> GroupReader<'_, S> {
    fn may_have_vocabulary(&self, year: Year) -> Result<bool> {
        let mut articles = self.view.count_in(&self.name, year)?;
        if let Ok(year_before) = Year::try_from(year.number() - 1) {
            articles += self.view.count_in(&self.name, year_before)?;
        }
        Ok(articles >= MIN_ANSWERS as u64)
    }

    /// Gives how many articles the year has.
    fn review(&mut self, year: Year) -> Result<usize> {
        let cast = self.cast_of(year)?;
        let vocabulary = if cast.strangers.is_empty() { None } else { self.vocabulary_for(year, &cast)? };
        for strangers in cast.strangers.chunks(SLICE) {
            let mut wordings: HashMap<_, _> = strangers.iter().map(|&(key, _)| (key, Wording::Ordinary)).collect();
            if let Some(vocabulary) = &vocabulary {
                wordings.extend(self.read_words(strangers)?.iter().map(|(key, words)| (*key, vocabulary.judge(words))));
            }
            self.curator.step(|curator| curator.set_wordings(self.group, wordings))?;
        }
        for released in cast.released.chunks(SLICE) {
            let wordings = released.iter().map(|&key| (key, Wording::Ordinary));
            self.curator.step(|curator| curator.set_wordings(self.group, wordings))?;
        }
        let articles = cast.articles;
        self.last_cast = Some((year, cast));
        Ok(articles)
    }

    fn cast_of(&self, year: Year) -> Result<Cast> {
        let keys = self.view.keys_in(&self.name, year.period())?;
        let mut cast = Cast { articles: keys.len(), ..Cast::default() };
        for some in keys.chunks(SLICE) {
            self.curator.step(|curator| curator.add_to_cast(self.group, some, &mut cast))?;
        }
        cast.answers.sort_unstable();
        cast.banned.sort_unstable();
        Ok(cast)
    }

    fn cast_before(&mut self, year: Year) -> Result<Cast> {
        let Ok(year_before) = Year::try_from(year.number() - 1) else { return Ok(Cast::default()) };
        match self.last_cast.take() {
            Some((last_year, cast)) if last_year == year_before => Ok(cast),
            _ => self.cast_of(year_before),
        }
    }

    /// Learns from the year's own articles, and where those are few, from those of the year before.
    fn vocabulary_for(&mut self, year: Year, cast: &Cast) -> Result<Option<Vocabulary>> {
        let earlier = self.cast_before(year)?;
        let answers: Vec<_> = cast.answers.iter().chain(&earlier.answers).take(SAMPLED_ANSWERS).copied().collect();
        let banned: Vec<_> = cast.banned.iter().chain(&earlier.banned).take(SAMPLED_BANNED).copied().collect();
        if answers.len() < MIN_ANSWERS {
            return Ok(None);
        }
        let mut sampled_before = std::mem::take(&mut self.sampled);
        let mut unread = Vec::new();
        for &(key, author) in answers.iter().chain(&banned) {
            if let Some(words) = sampled_before.remove(&key) {
                self.sampled.insert(key, words);
            } else {
                unread.push((key, author));
            }
        }
        self.sampled.extend(self.read_words(&unread)?);
        let words_of =
            |articles: &[Authored]| Vec::from_iter(articles.iter().filter_map(|(key, _)| self.sampled.get(key)));
        Ok(Vocabulary::of(&words_of(&answers), &words_of(&banned)))
    }

    /// Leaves out the articles that have gone, or are damaged.
    fn read_words(&self, articles: &[Authored]) -> Result<Vec<(ShortKey, Words)>> {
        let mut held: Vec<(Handle, ShortKey, AuthorNumber)> = Vec::new();
        for &(key, author) in articles {
            held.extend(self.view.find(key)?.map(|found| (found.handle, key, author)));
        }
        // Neighbours in the archive are unpacked together.
        held.sort_unstable();
        let mut words = Vec::new();
        for (handle, key, author) in held {
            match self.view.read(handle) {
                Err(Error::Damaged(_)) => {}
                stored => words.push((key, Words::of(author, &stored?.bytes))),
            }
        }
        Ok(words)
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

    /// Takes volumes of one group. Gives the group's row, and the years that are still due.
    fn begin_review(&mut self, volumes: &[Volume]) -> Result<(Group, Vec<Year>)> {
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
        Ok((self.graph.tables.group(group)?.clone(), years))
    }

    fn add_to_cast(&mut self, group: GroupId, keys: &[ShortKey], cast: &mut Cast) -> Result<()> {
        let tables = &mut self.graph.tables;
        tables.trim_caches();
        for &key in keys {
            let Some(id) = tables.find(key)? else { continue };
            let Node { quality, is_linked, wording, post: Some(ref post), .. } = *tables.node(id)? else { continue };
            let is_first_group = post.groups[0] == group;
            let KeptPost { author, poster, .. } = *post;
            let is_stranger = quality == Quality::Clean && !is_linked && tables.author(author)?.rank == Rank::Non;
            if is_linked {
                cast.answers.push((key, author));
            } else if quality == Quality::Excluded
                && self.graph.verdicts.on(&tables.subjects(poster)?) == Some(&Verdict::Ban)
            {
                cast.banned.push((key, author));
            }
            if is_first_group && is_stranger {
                cast.strangers.push((key, author));
            } else if is_first_group && wording != Wording::Ordinary {
                cast.released.push(key);
            }
        }
        Ok(())
    }

    fn set_wordings(&mut self, group: GroupId, wordings: impl IntoIterator<Item = (ShortKey, Wording)>) -> Result<()> {
        for (key, wording) in wordings {
            if let Some(id) = self.graph.tables.find(key)?
                && self.graph.tables.node(id)?.wording != wording
            {
                let tables = &mut self.graph.tables;
                tables.node_mut(id)?.wording = wording;
                tables.groups.edit(&tables.disk, group)?.has_wordings = true;
                self.graph.touched.insert(id);
                self.has_unsaved_wordings = true;
            }
        }
        Ok(())
    }

    /// Saves what reviews have changed. Otherwise a crash would bring hidden articles back until their next review.
    pub(crate) fn save_wordings(&mut self) -> Result<()> {
        if self.has_unsaved_wordings { self.flush_in_background() } else { Ok(()) }
    }
}
