//! Works out standings from a group's overview alone, for articles that this node does not hold.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use compeer_protocol::{Day, MessageId, ShortKey, keeping::KnownAuthor};
use foldhash::HashMap;

use super::{
    author::{Id, Subject},
    rows::{Author, Rank},
};
use crate::base::settings::curation::Policy;

/// What a line of an overview tells about who answers whom.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Line {
    key: ShortKey,
    parent: Option<ShortKey>,
    author: Id,
    day: Day,
}

impl Line {
    pub(crate) fn of(id: &MessageId, from: &[u8], references: &[u8], day: Day) -> Self {
        let parent = MessageId::all_in(references).next_back().and_then(|parent| parent.parse::<MessageId>().ok());
        let [author, _] = Subject::of_sender(from);
        Self { key: id.key().short(), parent: parent.map(|parent| parent.key().short()), author: author.id(), day }
    }
}

/// The last lines of one group's overview, oldest first.
#[derive(Default)]
pub(crate) struct Overheard(VecDeque<Line>);

impl Overheard {
    pub(crate) const MAX_LINES: usize = 100_000;

    pub(crate) fn push(&mut self, line: Line) {
        if self.0.len() == Self::MAX_LINES {
            self.0.pop_front();
        }
        self.0.push_back(line);
    }

    /// The authors who would be known to a node with these articles. Those who have posted last come first.
    pub(crate) fn known_authors(&self, policy: &Policy) -> Vec<KnownAuthor> {
        let (mut authors, partners) = self.counts();
        // Each rank depends only on those above it.
        for rank in Rank::BY_HOPS {
            for author in authors.values_mut() {
                if author.rank == Rank::Non && author.rank_by_conversation(policy) == rank {
                    author.rank = rank;
                }
            }
            for (one, partner) in &partners {
                if authors[partner].rank == rank {
                    authors.entry(*one).or_default().partners[rank as usize] += 1;
                }
            }
        }
        let mut known = Vec::new();
        for line in self.0.iter().rev() {
            if let Some(hops) = authors.remove(&line.author).and_then(|author| author.rank.hops()) {
                known.push(KnownAuthor { author: line.author.0, hops });
            }
        }
        known.truncate(KnownAuthor::MAX_IN_GROUP);
        known
    }

    /// Gives each author's counts, and each pair of partners in both orders.
    fn counts(&self) -> (BTreeMap<Id, Author>, BTreeSet<(Id, Id)>) {
        let by_key: HashMap<_, _> = self.0.iter().map(|line| (line.key, line)).collect();
        let mut conversing = BTreeSet::new();
        let mut answered = BTreeSet::new();
        for line in &self.0 {
            if let Some(parent) =
                line.parent.and_then(|key| by_key.get(&key)).filter(|parent| parent.author != line.author)
            {
                conversing.extend([line.key, parent.key]);
                answered.insert((line.author, parent.author));
            }
        }
        let mut authors = BTreeMap::<Id, Author>::new();
        let mut days = BTreeSet::new();
        for line in &self.0 {
            let author = authors.entry(line.author).or_default();
            author.posts += 1;
            if conversing.contains(&line.key) {
                author.conversing += 1;
                author.days += u32::from(days.insert((line.author, line.day)));
            }
        }
        for &(author, other) in &answered {
            authors.entry(author).or_default().has_answered += 1;
            authors.entry(other).or_default().answered_by += 1;
        }
        (authors, answered.into_iter().flat_map(|(author, other)| [(author, other), (other, author)]).collect())
    }
}

impl Rank {
    const BY_HOPS: [Self; 3] = [Self::Old, Self::OneHop, Self::TwoHops];

    fn hops(self) -> Option<u8> {
        Self::BY_HOPS.iter().position(|&rank| rank == self).map(|hops| hops as u8)
    }

    pub(super) fn of_hops(hops: u8) -> Self {
        Self::BY_HOPS.get(usize::from(hops)).copied().unwrap_or_default()
    }
}
