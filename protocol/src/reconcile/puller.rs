//! The side of an exchange that asks questions, in order to find the articles that it lacks.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    bitmap::Bitmap,
    error::Error,
    holdings::{Holdings, Memory},
    limits::{MAX_ASKS, MAX_ITEMS, MAX_PROBED_WEIGHT, MAX_WANTS, OFFERS_REMEMBERED},
    messages::{Answer, Ask, Question, Reply, Summary, Want},
    plan::{Evidence, Plan, Tuning},
    salt::Salt,
};
use crate::{
    key::ShortKey,
    pyramid::{Cell, Item, Tally},
};

/// How many questions are asked about one cell before it is left for another exchange.
const MAX_TRIES: u8 = 16;
/// The most questions in one exchange. This allows twenty for every day from 1900 to 2199.
const MAX_QUESTIONS: u64 = 2_200_000;
/// The most questions in a row that may neither settle a period nor lead to an article.
const MAX_FRUITLESS: u64 = 131_072;

/// The most items that one message may make the responder add up into slices. The limit lets the responder answer in
/// good time, although it serves others between its turns.
const MAX_SLICED_ITEMS: u64 = 16 * MAX_ITEMS;

/// What the puller needs done next.
#[derive(Debug)]
pub enum Step {
    /// Send these questions to the responder, then call [`Puller::handle_answers`].
    Ask(Vec<Ask>),
    /// Request these articles, then call [`Puller::handle_fetched`]. Earlier days come in earlier steps.
    Fetch {
        /// The articles, named as they are to be sent to the responder.
        wants: Vec<Want>,
        /// The key of each article in `wants`, in the same order.
        keys: Vec<ShortKey>,
    },
    /// The exchange is over.
    Done {
        /// Whether this node now knows every article that the responder held when the exchange began.
        level: bool,
    },
}

/// The side of an exchange that finds what it lacks.
///
/// Call [`poll`](Self::poll), do what the [`Step`] says, and repeat. After each step, record what
/// [`take_settled`](Self::take_settled) gives. An exchange can be dropped at any point: the next one
/// skips what this one finished.
#[derive(Debug)]
pub struct Puller {
    salt: Salt,
    tuning: Tuning,
    /// The cells that differ, and are still being asked about.
    open: BTreeMap<Cell, OpenCell>,
    /// The cells whose contents at the responder are known, but whose articles have still to be fetched.
    found: BTreeMap<Cell, FoundCell>,
    /// The cells that cannot finish until their children have.
    split: HashMap<Cell, SplitCell>,
    /// The cells of the last questions, in their order.
    asked: Vec<Cell>,
    /// The cells whose articles the last `Step::Fetch` asked for.
    fetching: Vec<(Cell, FoundCell)>,
    /// The cells that have settled since `take_settled` was last called.
    settled: Vec<(Cell, Tally)>,
    offer_count: u64,
    question_count: u64,
    fruitless_count: u64,
    level: bool,
}

#[derive(Debug)]
struct OpenCell {
    plan: Plan,
    evidence: Evidence,
    /// The items that the responder is believed to hold, once bitmaps are in use. These are the puller's own items and
    /// the offers, less those that the responder's bitmaps showed it to lack.
    believed: Option<Vec<Item>>,
    offers: Vec<Offer>,
    tries: u8,
}

#[derive(Debug, Clone, Copy)]
struct Offer {
    key: ShortKey,
    /// The position of this offer among all the offers of the exchange, from 0.
    number: u64,
}

#[derive(Debug)]
struct FoundCell {
    theirs: Tally,
    offers: Vec<Offer>,
}

#[derive(Debug)]
struct SplitCell {
    /// How many of the cell's children have not finished yet.
    waiting: usize,
    /// The sum of the responder's tallies for the children that have finished. It is `None` once a child has finished
    /// without settling.
    theirs: Option<Tally>,
}

/// The result of comparing the responder's summary of a cell with what the puller has.
enum Comparison {
    /// The responder has nothing new in the cell, and this is its tally.
    NothingNew(Tally),
    /// The cell has to be asked about.
    Differs(Evidence),
}

impl OpenCell {
    fn new(evidence: Evidence) -> Self {
        Self { plan: Plan::Summary, evidence, believed: None, offers: Vec::new(), tries: 0 }
    }

    /// Makes the question that the cell's plan calls for.
    fn question(&mut self, local: &impl Holdings, cell: Cell, tuning: Tuning, salt: Salt) -> Result<Question, Error> {
        Ok(match self.plan {
            Plan::Summary => Question::Summary,
            Plan::Children => Question::Children,
            Plan::Probe(base) => Question::Probe(base),
            Plan::List => Question::List,
            Plan::Sift => {
                let believed = match self.believed.take() {
                    Some(believed) => believed,
                    None => local.items(cell)?,
                };
                let bitmap = Bitmap::of(&believed, tuning.bitmap_bits_per_item, salt, self.tries)?;
                self.believed = Some(believed);
                // If the cells differ although the puller has at least as many items, it has some that the responder
                // lacks. The responder's bitmap will show which.
                Question::Sift { bitmap, send_yours: self.evidence.ours.count >= self.evidence.their_count }
            }
        })
    }
}

impl Puller {
    /// Starts an exchange at the root of the pyramid. The salt must be random, and must be sent to the responder.
    pub fn new(salt: Salt, tuning: Tuning) -> Self {
        Self {
            salt,
            tuning,
            open: BTreeMap::from([(Cell::ROOT, OpenCell::new(Evidence::default()))]),
            found: BTreeMap::new(),
            split: HashMap::new(),
            asked: Vec::new(),
            fetching: Vec::new(),
            settled: Vec::new(),
            offer_count: 0,
            question_count: 0,
            fruitless_count: 0,
            level: false,
        }
    }

    /// Returns the next step that the caller must take.
    pub fn poll(&mut self, local: &(impl Holdings + Memory)) -> Result<Step, Error> {
        loop {
            self.move_ready_cells_to_fetching();
            if self.fetching.is_empty() {
                break;
            }
            let (wants, keys) = self.unknown_offers(local)?;
            if !keys.is_empty() {
                self.fruitless_count = 0;
                return Ok(Step::Fetch { wants, keys });
            }
            self.handle_fetched(&HashSet::new());
        }
        if self.open.is_empty() { Ok(Step::Done { level: self.level }) } else { self.next_asks(local).map(Step::Ask) }
    }

    /// Returns the questions that would follow the current [`Step::Fetch`], if questions are next. They can then be
    /// sent straight after the step's last request, so that the responder need not wait for them.
    ///
    /// The answers renumber the offers, so do not send a [`Want::Offer`] of the current step after the questions.
    /// Call [`handle_answers`](Self::handle_answers) before the next [`poll`](Self::poll).
    pub fn ask_ahead(&mut self, local: &impl Holdings) -> Result<Option<Vec<Ask>>, Error> {
        let Some(first_open) = self.open.keys().next() else { return Ok(None) };
        let is_fetch_next = self.found.keys().next().is_some_and(|found| found < first_open);
        if is_fetch_next { Ok(None) } else { self.next_asks(local).map(Some) }
    }

    /// Takes the answers to the last questions.
    pub fn handle_answers(&mut self, local: &(impl Holdings + Memory), answers: Vec<Answer>) -> Result<(), Error> {
        let offers: usize = answers.iter().map(|answer| answer.0.offers().len()).sum();
        // Twice the responder's limit, since articles arrive while it lists them.
        if answers.len() != self.asked.len() || offers as u64 > 2 * MAX_ITEMS {
            return Err(Error::PeerMisbehaved("more or less than was asked"));
        }
        for (cell, Answer(reply)) in std::mem::take(&mut self.asked).into_iter().zip(answers) {
            if let Some(open) = self.open.remove(&cell) {
                self.handle_reply(local, cell, open, reply)?;
            }
        }
        Ok(())
    }

    /// Ends a [`Step::Fetch`]. Each of the step's articles that is not in `unresolved` must by now be durably stored,
    /// removed or refused for good.
    pub fn handle_fetched(&mut self, unresolved: &HashSet<ShortKey>) {
        for (cell, found) in std::mem::take(&mut self.fetching) {
            let is_whole = !found.offers.iter().any(|offer| unresolved.contains(&offer.key));
            self.finish(cell, if is_whole { Some(found.theirs) } else { None });
        }
    }

    /// Returns the cells that have settled since the last call, each with the responder's tally. The caller records
    /// them for [`Memory::settled`].
    pub fn take_settled(&mut self) -> Vec<(Cell, Tally)> {
        std::mem::take(&mut self.settled)
    }

    /// Moves the found cells that come before every open cell into `fetching`. Later ones wait, so that articles are
    /// fetched oldest first.
    fn move_ready_cells_to_fetching(&mut self) {
        let first_open = self.open.keys().next();
        let mut offers = 0;
        while let Some(next) = self.found.first_entry() {
            offers += next.get().offers.len();
            let is_after_open_cell = first_open.is_some_and(|open| open < next.key());
            let is_request_full = offers > MAX_WANTS && !self.fetching.is_empty();
            if is_after_open_cell || is_request_full {
                break;
            }
            self.fetching.push(next.remove_entry());
        }
    }

    /// Returns the offers in `fetching` that this node does not know yet, each once: as wants, and as keys.
    fn unknown_offers(&self, local: &impl Memory) -> Result<(Vec<Want>, Vec<ShortKey>), Error> {
        let mut seen = HashSet::new();
        let mut wants = Vec::new();
        let mut keys = Vec::new();
        for offer in self.fetching.iter().flat_map(|(_, found)| &found.offers) {
            let is_first = seen.insert(offer.key);
            if is_first && !local.knows(offer.key)? {
                let later_offers = self.offer_count - 1 - offer.number;
                let is_remembered = later_offers < OFFERS_REMEMBERED as u64;
                wants.push(if is_remembered { Want::Offer(later_offers as u32) } else { Want::Key(offer.key) });
                keys.push(offer.key);
            }
        }
        Ok((wants, keys))
    }

    /// Makes the questions for the next message, about as many of the oldest open cells as the limits allow.
    fn next_asks(&mut self, local: &impl Holdings) -> Result<Vec<Ask>, Error> {
        let mut unfetched_offers: u64 = self.found.values().map(|found| found.offers.len() as u64).sum();
        let mut expected_offers = 0;
        // The responder has to go through at least this many items to add up the slices that are asked for.
        let mut sliced_items: u64 = 0;
        let mut asks = Vec::new();
        for (&cell, open) in self.open.iter_mut().take(MAX_ASKS) {
            unfetched_offers += open.offers.len() as u64;
            if matches!(open.plan, Plan::Sift | Plan::List) {
                expected_offers +=
                    open.evidence.their_count.max(open.evidence.ours.count.min(self.tuning.largest_cell));
            }
            if open.plan == Plan::Children && cell.has_slices() {
                sliced_items += open.evidence.their_count.min(self.tuning.largest_cell);
            }
            let is_over_limit =
                unfetched_offers + expected_offers > self.tuning.window || sliced_items > MAX_SLICED_ITEMS;
            if is_over_limit && !asks.is_empty() {
                break;
            }
            let question = open.question(local, cell, self.tuning, self.salt)?;
            open.tries += 1;
            asks.push(Ask { cell, question });
        }
        self.asked = asks.iter().map(|ask| ask.cell).collect();
        self.question_count += asks.len() as u64;
        self.fruitless_count += asks.len() as u64;
        if self.question_count > MAX_QUESTIONS || self.fruitless_count > MAX_FRUITLESS {
            return Err(Error::PeerMisbehaved("endless cells"));
        }
        Ok(asks)
    }

    fn handle_reply(
        &mut self,
        local: &(impl Holdings + Memory),
        cell: Cell,
        mut open: OpenCell,
        reply: Reply,
    ) -> Result<(), Error> {
        for item in reply.offers() {
            open.offers.push(Offer { key: item.key, number: self.offer_count });
            self.offer_count += 1;
        }
        if open.offers.len() as u64 > MAX_ITEMS {
            return Err(Error::PeerMisbehaved("endless offers"));
        }
        let theirs = match (open.plan, reply) {
            (Plan::Children, Reply::Children(children)) => return self.handle_children(local, cell, &children),
            (Plan::Probe(base), Reply::Probed(item)) => base + item.into(),
            (Plan::List, Reply::Listed(items)) => items.into_iter().sum(),
            (Plan::Sift, Reply::Sifted { offers, summary, bitmap }) => {
                let mut believed = open.believed.take().unwrap_or_default();
                if let Some(bitmap) = bitmap {
                    believed.retain(bitmap.filter(self.salt)?);
                }
                believed.extend(offers);
                let Some(theirs) = self.matching_tally(summary, &believed) else {
                    open.evidence.ours = believed.iter().copied().sum();
                    open.evidence.sifts += 1;
                    open.believed = Some(believed);
                    self.ask_again(cell, open, summary);
                    return Ok(());
                };
                theirs
            }
            (Plan::Summary, Reply::Summary(summary)) => {
                match self.compare(local, cell, local.tally(cell)?, summary)? {
                    Comparison::NothingNew(_) => self.level = true,
                    Comparison::Differs(evidence) => self.ask_again(cell, OpenCell::new(evidence), summary),
                }
                return Ok(());
            }
            (Plan::Probe(_) | Plan::Sift | Plan::List, Reply::Summary(summary)) => {
                open.evidence.probed = true;
                self.ask_again(cell, open, summary);
                return Ok(());
            }
            _ => return Err(Error::PeerMisbehaved("an answer to another question")),
        };
        self.found.insert(cell, FoundCell { theirs, offers: open.offers });
        Ok(())
    }

    fn handle_children(
        &mut self,
        local: &(impl Holdings + Memory),
        cell: Cell,
        children: &[(u16, Summary)],
    ) -> Result<(), Error> {
        if !children.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(Error::PeerMisbehaved("children out of order"));
        }
        let ours: HashMap<_, _> = local.children(cell)?.into_iter().collect();
        let mut verified = Tally::default();
        let mut differing = Vec::new();
        for &(index, summary) in children {
            let child = cell.child(index).ok_or(Error::PeerMisbehaved("an impossible cell"))?;
            match self.compare(local, child, ours.get(&child).copied().unwrap_or_default(), summary)? {
                Comparison::NothingNew(theirs) => verified = verified + theirs,
                Comparison::Differs(evidence) => differing.push((child, evidence, summary)),
            }
        }
        if differing.is_empty() {
            self.finish(cell, Some(verified));
        } else {
            self.split.insert(cell, SplitCell { waiting: differing.len(), theirs: Some(verified) });
            for (child, evidence, summary) in differing {
                self.ask_again(child, OpenCell::new(evidence), summary);
            }
        }
        Ok(())
    }

    /// Tries to tell from the responder's summary alone that a cell holds nothing new. That is so if the responder's
    /// cell is the same as the puller's, is empty, has not changed since it settled, or lacks just one of the puller's
    /// articles.
    fn compare(
        &mut self,
        local: &(impl Holdings + Memory),
        cell: Cell,
        ours: Tally,
        summary: Summary,
    ) -> Result<Comparison, Error> {
        for tally in [ours, Tally::default()] {
            if summary.describes(tally, self.salt) {
                return Ok(Comparison::NothingNew(tally));
            }
        }
        let settled = if cell.is_slice() { None } else { local.settled(cell)? };
        if let Some(settled) = settled
            && summary.describes(settled, self.salt)
        {
            return Ok(Comparison::NothingNew(settled));
        }
        let may_have_one_more = (1..=MAX_PROBED_WEIGHT).contains(&ours.count.wrapping_sub(summary.count));
        if may_have_one_more
            && ours.count <= self.tuning.largest_cell
            && let Some(theirs) = self.matching_tally(summary, &local.items(cell)?)
        {
            self.settle(cell, theirs);
            return Ok(Comparison::NothingNew(theirs));
        }
        Ok(Comparison::Differs(Evidence { ours, settled, ..Evidence::default() }))
    }

    /// Returns the responder's tally, if its summary describes exactly these items, or all but one of them.
    fn matching_tally(&self, summary: Summary, items: &[Item]) -> Option<Tally> {
        let all: Tally = items.iter().copied().sum();
        let less_one = items.iter().map(|&item| all - item.into());
        [all].into_iter().chain(less_one).find(|&tally| summary.describes(tally, self.salt))
    }

    /// Plans the next question about a cell, given the responder's latest summary. After `MAX_TRIES` questions it gives
    /// the cell up.
    fn ask_again(&mut self, cell: Cell, mut open: OpenCell, summary: Summary) {
        if open.tries >= MAX_TRIES {
            self.finish(cell, None);
            return;
        }
        open.evidence.their_count = summary.count;
        open.plan = self.tuning.plan(cell, &open.evidence);
        self.open.insert(cell, open);
    }

    /// Records that this node knows every key that the responder has in a cell. A slice is not recorded, because its
    /// whole day soon will be.
    fn settle(&mut self, cell: Cell, theirs: Tally) {
        if !cell.is_slice() {
            self.settled.push((cell, theirs));
            self.fruitless_count = 0;
        }
    }

    /// Ends the work on a cell, and on each ancestor that waited only for it. `theirs` is the responder's tally if the
    /// cell has settled, and `None` if it has not.
    fn finish(&mut self, cell: Cell, theirs: Option<Tally>) {
        if let Some(theirs) = theirs {
            self.settle(cell, theirs);
        }
        let Some((parent, _)) = cell.parent() else {
            self.level = theirs.is_some();
            return;
        };
        if let Some(mut split) = self.split.remove(&parent) {
            split.theirs = split.theirs.zip(theirs).map(|(so_far, child)| so_far + child);
            split.waiting -= 1;
            if split.waiting == 0 {
                self.finish(parent, split.theirs);
            } else {
                self.split.insert(parent, split);
            }
        }
    }
}
