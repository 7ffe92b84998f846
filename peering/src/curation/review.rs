//! Judges unknown authors' articles by their words, one year of one group at a time.
//!
//! This needs many articles to be read, so it comes after the commit, and holds the curator only for short steps.

use compeer_protocol::{Edition, GroupName, Scope, ShortKey, keeping::Year};
use compeer_store::{Error, Result, View};
use rayon::prelude::*;

use super::{
    author::Id,
    backlog::SLICE,
    curator::Curator,
    rows::{GroupId, Node, Quality, Rank, Wording},
    verdict::Verdict,
    vocabulary::{MIN_ANSWERS, Vocabulary, Words},
    volumes::Volume,
};

/// A group's words are learnt from this many answers. Those with the lowest keys are taken, which is a fair sample.
pub(super) const SAMPLED_ANSWERS: usize = 500;
const SAMPLED_BANNED: usize = 100;
/// The fewest articles that one core reads in a row.
const READ_TOGETHER: usize = 32;

/// A way to the curator, for one short step at a time.
pub(crate) trait Steps {
    fn step<T>(&mut self, work: impl FnOnce(&mut Curator) -> Result<T>) -> Result<T>;
}

impl Steps for Curator {
    fn step<T>(&mut self, work: impl FnOnce(&mut Curator) -> Result<T>) -> Result<T> {
        work(self)
    }
}

/// The articles of a volume, each with its author, by the part that they have in a review.
#[derive(Default)]
struct Cast {
    answers: Vec<(ShortKey, Id)>,
    banned: Vec<(ShortKey, Id)>,
    strangers: Vec<(ShortKey, Id)>,
    /// These were judged before, but are no longer by strangers.
    released: Vec<ShortKey>,
}

/// Reviews a volume, and gives how many articles it has. Those that are to move are left in the curator's backlog.
pub(crate) fn review(curator: &mut impl Steps, view: &View, volume: Volume) -> Result<usize> {
    let (group, year) = volume;
    let mut articles = 0;
    if let Some(name) = curator.step(|curator| curator.begin_review(volume))? {
        let keys = view.keys_in(&name, year.period())?;
        articles = keys.len();
        let mut cast = cast_of(curator, group, &keys)?;
        if !cast.strangers.is_empty()
            && let Ok(year_before) = Year::try_from(year.number() - 1)
        {
            let earlier = cast_of(curator, group, &view.keys_in(&name, year_before.period())?)?;
            cast.answers.extend(earlier.answers);
            cast.banned.extend(earlier.banned);
        }
        let vocabulary = vocabulary_for(view, &cast)?;
        for strangers in cast.strangers.chunks(SLICE) {
            let mut wordings = Vec::new();
            for &(key, author) in strangers {
                let wording = match &vocabulary {
                    Some(vocabulary) => words_of(view, key, author)?.map(|words| vocabulary.judge(&words)),
                    None => None,
                };
                wordings.push((key, wording.unwrap_or_default()));
            }
            curator.step(|curator| curator.set_wordings(wordings))?;
        }
        for released in cast.released.chunks(SLICE) {
            curator.step(|curator| curator.set_wordings(released.iter().map(|&key| (key, Wording::Ordinary))))?;
        }
    }
    curator.step(|curator| {
        curator.graph.unreviewed.begun.remove(&volume);
        curator.has_unsaved_evidence |= articles >= MIN_ANSWERS;
        Ok(articles)
    })
}

fn cast_of(curator: &mut impl Steps, group: GroupId, keys: &[ShortKey]) -> Result<Cast> {
    let mut cast = Cast::default();
    for some in keys.chunks(SLICE) {
        curator.step(|curator| curator.add_to_cast(group, some, &mut cast))?;
    }
    cast.answers.sort_unstable();
    cast.banned.sort_unstable();
    Ok(cast)
}

fn vocabulary_for(view: &View, cast: &Cast) -> Result<Option<Vocabulary>> {
    if cast.strangers.is_empty() || cast.answers.len() < MIN_ANSWERS {
        return Ok(None);
    }
    let sample = |articles: &[(ShortKey, Id)], size| {
        let mut held = Vec::new();
        for &(key, author) in articles.iter().take(size) {
            held.extend(view.find(key)?.map(|found| (found.handle, key, author)));
        }
        // Neighbours in the archive are unpacked together.
        held.sort_unstable();
        held.into_par_iter()
            .with_min_len(READ_TOGETHER)
            .filter_map(|(_, key, author)| words_of(view, key, author).transpose())
            .collect::<Result<Vec<_>>>()
    };
    Ok(Vocabulary::of(&sample(&cast.answers, SAMPLED_ANSWERS)?, &sample(&cast.banned, SAMPLED_BANNED)?))
}

fn words_of(view: &View, key: ShortKey, author: Id) -> Result<Option<Words>> {
    let Some(found) = view.find(key)? else { return Ok(None) };
    match view.read(found.handle) {
        Err(Error::Damaged(_)) => Ok(None),
        stored => Ok(Some(Words::of(author, &stored?.bytes))),
    }
}

impl Curator {
    pub(crate) fn unreviewed(&self) -> Vec<Volume> {
        self.graph.unreviewed.all()
    }

    /// Reviews all that is due, without a pause.
    pub(super) fn review_all(&mut self) -> Result<()> {
        let view = self.store.view(Scope::of(Edition::Raw));
        for volume in self.unreviewed() {
            review(self, &view, volume)?;
        }
        Ok(())
    }

    /// Gives the group's name, unless there is nothing to review.
    fn begin_review(&mut self, volume: Volume) -> Result<Option<GroupName>> {
        let unreviewed = &mut self.graph.unreviewed;
        if unreviewed.waiting.remove(&volume) {
            unreviewed.begun.insert(volume);
        }
        if !unreviewed.begun.contains(&volume) {
            return Ok(None);
        }
        let group = self.graph.tables.group(volume.0)?;
        Ok(group.name.clone())
    }

    fn add_to_cast(&mut self, group: GroupId, keys: &[ShortKey], cast: &mut Cast) -> Result<()> {
        let tables = &mut self.graph.tables;
        tables.trim_caches();
        for &key in keys {
            let Some(id) = tables.find(key)? else { continue };
            let Node { quality, is_linked, wording, post: Some(ref post), .. } = *tables.node(id)? else { continue };
            let is_first_group = post.groups[0] == group;
            let poster = post.poster;
            let subjects = tables.subjects(poster)?;
            let author = subjects[0];
            let is_stranger = quality == Quality::Clean && !is_linked && tables.author(author)?.rank == Rank::Non;
            if is_linked {
                cast.answers.push((key, author));
            } else if quality == Quality::Excluded && self.graph.verdicts.on(&subjects) == Some(&Verdict::Ban) {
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

    fn set_wordings(&mut self, wordings: impl IntoIterator<Item = (ShortKey, Wording)>) -> Result<()> {
        for (key, wording) in wordings {
            if let Some(id) = self.graph.tables.find(key)?
                && self.graph.tables.node(id)?.wording != wording
            {
                self.graph.tables.node_mut(id)?.wording = wording;
                self.graph.touched.insert(id);
                self.has_unsaved_wordings = true;
            }
        }
        Ok(())
    }

    /// Saves what reviews have changed. Otherwise a crash would bring hidden articles back until their next review.
    pub(crate) fn save_wordings(&mut self) -> Result<()> {
        if self.has_unsaved_wordings { self.flush() } else { Ok(()) }
    }
}
