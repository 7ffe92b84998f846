use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    Error, Holdings, MAX_ASKS, MAX_ITEMS, MAX_PROBED_WEIGHT, MAX_WANTS, Memory, OFFERS_REMEMBERED,
    bitmap::Bitmap,
    messages::{Answer, Ask, Question, Reply, Salt, Summary, Want},
    plan::{Evidence, Plan, Tuning},
};
use crate::{
    ShortKey,
    pyramid::{Cell, Item, Tally},
};

/// Questions about one cell before it is left for another exchange.
const MAX_TRIES: u8 = 16;
/// Questions in one exchange: twenty for every day that there can be.
const MAX_QUESTIONS: u64 = 2_200_000;
/// Questions in a row that neither settle a day nor lead to an article.
const MAX_FRUITLESS: u64 = 131_072;

/// So that the peer answers in good time, though it serves others between its turns.
const MAX_SLICED_ITEMS: u64 = 16 * MAX_ITEMS;

/// What the puller needs done next.
#[derive(Debug)]
pub enum Step {
    /// Send these to the responder, then call [`Puller::handle_answers`].
    Ask(Vec<Ask>),
    /// Request these articles, then call [`Puller::handle_fetched`]. Earlier days come in earlier steps.
    Fetch {
        /// As the responder understands them.
        wants: Vec<Want>,
        /// The key of each.
        keys: Vec<ShortKey>,
    },
    /// The exchange is over.
    Done {
        /// Whether everything that the peer held when it began is now known here.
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
    /// Cells that differ, and are still being asked about.
    open: BTreeMap<Cell, Open>,
    /// Cells whose contents at the peer are known, with articles still to fetch.
    found: BTreeMap<Cell, Found>,
    /// Cells that wait for their children.
    split: HashMap<Cell, Split>,
    asked: Vec<Cell>,
    fetching: Vec<(Cell, Found)>,
    settled: Vec<(Cell, Tally)>,
    offer_count: u64,
    question_count: u64,
    fruitless_count: u64,
    level: bool,
}

#[derive(Debug)]
struct Open {
    plan: Plan,
    evidence: Evidence,
    /// Once bitmaps are in use: our items and the offers, less what the peer was shown to lack.
    believed: Option<Vec<Item>>,
    offers: Vec<Offer>,
    tries: u8,
}

#[derive(Debug, Clone, Copy)]
struct Offer {
    key: ShortKey,
    number: u64,
}

#[derive(Debug)]
struct Found {
    theirs: Tally,
    offers: Vec<Offer>,
}

#[derive(Debug)]
struct Split {
    waiting: usize,
    /// The sum over the finished children; none once one of them could not be verified.
    theirs: Option<Tally>,
}

impl Open {
    fn new(plan: Plan, evidence: Evidence) -> Self {
        Self { plan, evidence, believed: None, offers: Vec::new(), tries: 0 }
    }
}

impl Puller {
    /// Starts at the root. The salt must be random, and be sent to the responder.
    pub fn new(salt: Salt, tuning: Tuning) -> Self {
        Self {
            salt,
            tuning,
            open: BTreeMap::from([(Cell::ROOT, Open::new(Plan::Summary, Evidence::default()))]),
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

    /// The next step.
    pub fn poll(&mut self, local: &(impl Holdings + Memory)) -> Result<Step, Error> {
        while self.take_ready_cells() {
            let mut seen = HashSet::new();
            let (mut wants, mut keys) = (Vec::new(), Vec::new());
            for offer in self.fetching.iter().flat_map(|(_, found)| &found.offers) {
                if seen.insert(offer.key) && !local.knows(offer.key)? {
                    let later = self.offer_count - 1 - offer.number;
                    let is_remembered = later < OFFERS_REMEMBERED as u64;
                    wants.push(if is_remembered { Want::Offer(later as u32) } else { Want::Key(offer.key) });
                    keys.push(offer.key);
                }
            }
            if !keys.is_empty() {
                self.fruitless_count = 0;
                return Ok(Step::Fetch { wants, keys });
            }
            self.handle_fetched(&HashSet::new());
        }
        if self.open.is_empty() { Ok(Step::Done { level: self.level }) } else { self.next_asks(local).map(Step::Ask) }
    }

    /// Takes the answers to the last [`Step::Ask`].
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

    /// Ends a [`Step::Fetch`]. Every key not in `unresolved` must be durably held, removed or refused for good.
    pub fn handle_fetched(&mut self, unresolved: &HashSet<ShortKey>) {
        for (cell, found) in std::mem::take(&mut self.fetching) {
            let is_whole = !found.offers.iter().any(|offer| unresolved.contains(&offer.key));
            self.finish(cell, is_whole.then_some(found.theirs));
        }
    }

    /// Cells that have settled since the last call, with the peer's tally of each.
    pub fn take_settled(&mut self) -> Vec<(Cell, Tally)> {
        std::mem::take(&mut self.settled)
    }

    /// Moves the found cells that no open cell precedes into `fetching`, so that fetching goes oldest first.
    fn take_ready_cells(&mut self) -> bool {
        let first_open = self.open.keys().next();
        let mut offers = 0;
        while let Some(next) = self.found.first_entry() {
            offers += next.get().offers.len();
            if first_open.is_some_and(|open| open < next.key()) || offers > MAX_WANTS && !self.fetching.is_empty() {
                break;
            }
            self.fetching.push(next.remove_entry());
        }
        !self.fetching.is_empty()
    }

    fn next_asks(&mut self, local: &impl Holdings) -> Result<Vec<Ask>, Error> {
        let mut load: u64 = self.found.values().map(|found| found.offers.len() as u64).sum();
        let mut items = 0;
        // What the peer must at least go through to add up slices.
        let mut sliced_items: u64 = 0;
        let mut asks = Vec::new();
        for (&cell, open) in self.open.iter_mut().take(MAX_ASKS) {
            load += open.offers.len() as u64;
            if matches!(open.plan, Plan::Sift | Plan::List) {
                items += open.evidence.their_count.max(open.evidence.ours.count.min(self.tuning.largest_cell));
            }
            if open.plan == Plan::Children && cell.has_slices() {
                sliced_items += open.evidence.their_count.min(self.tuning.largest_cell);
            }
            if (load + items > self.tuning.window || sliced_items > MAX_SLICED_ITEMS) && !asks.is_empty() {
                break;
            }
            let question = match open.plan {
                Plan::Summary => Question::Summary,
                Plan::Children => Question::Children,
                Plan::Probe(base) => Question::Probe(base),
                Plan::List => Question::List,
                Plan::Sift => {
                    let believed = open.believed.take().map_or_else(|| local.items(cell), Ok)?;
                    let bitmap = Bitmap::of(&believed, self.tuning.bitmap_bits_per_item, self.salt, open.tries)?;
                    open.believed = Some(believed);
                    // With as many as the peer, yet not the same, we surely have some that it lacks.
                    Question::Sift { bitmap, send_yours: open.evidence.ours.count >= open.evidence.their_count }
                }
            };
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
        mut open: Open,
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
                let Some(theirs) = self.explain(summary, &believed) else {
                    open.evidence.ours = believed.iter().copied().sum();
                    open.evidence.sifts += 1;
                    open.believed = Some(believed);
                    self.reopen(cell, open, summary);
                    return Ok(());
                };
                theirs
            }
            (Plan::Summary, Reply::Summary(summary)) => {
                match self.compare(local, cell, local.tally(cell)?, summary)? {
                    Ok(_) => self.level = true,
                    Err(open) => self.reopen(cell, open, summary),
                }
                return Ok(());
            }
            (Plan::Probe(_) | Plan::Sift | Plan::List, Reply::Summary(summary)) => {
                open.evidence.probed = true;
                self.reopen(cell, open, summary);
                return Ok(());
            }
            _ => return Err(Error::PeerMisbehaved("an answer to another question")),
        };
        self.found.insert(cell, Found { theirs, offers: open.offers });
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
        let (mut verified, mut differing) = (Tally::default(), Vec::new());
        for &(index, summary) in children {
            let child = cell.child(index).ok_or(Error::PeerMisbehaved("an impossible cell"))?;
            match self.compare(local, child, ours.get(&child).copied().unwrap_or_default(), summary)? {
                Ok(theirs) => verified = verified + theirs,
                Err(open) => differing.push((child, open, summary)),
            }
        }
        if differing.is_empty() {
            self.finish(cell, Some(verified));
        } else {
            self.split.insert(cell, Split { waiting: differing.len(), theirs: Some(verified) });
            differing.into_iter().for_each(|(child, open, summary)| self.reopen(child, open, summary));
        }
        Ok(())
    }

    /// The peer's tally, if the cell is seen to hold nothing new without asking; else what is known of it.
    fn compare(
        &mut self,
        local: &(impl Holdings + Memory),
        cell: Cell,
        ours: Tally,
        summary: Summary,
    ) -> Result<Result<Tally, Open>, Error> {
        if let Some(same) = [ours, Tally::default()].into_iter().find(|&tally| summary.describes(tally, self.salt)) {
            return Ok(Ok(same));
        }
        let settled = if cell.is_slice() { None } else { local.settled(cell)? };
        if let Some(settled) = settled.filter(|&tally| summary.describes(tally, self.salt)) {
            return Ok(Ok(settled));
        }
        if ours.count <= self.tuning.largest_cell
            && (1..=MAX_PROBED_WEIGHT).contains(&ours.count.wrapping_sub(summary.count))
            && let Some(theirs) = self.explain(summary, &local.items(cell)?)
        {
            self.settle(cell, theirs);
            return Ok(Ok(theirs));
        }
        Ok(Err(Open::new(Plan::Summary, Evidence { ours, settled, ..Evidence::default() })))
    }

    /// The peer's tally, if the summary is of these items, or of all but one of them.
    fn explain(&self, summary: Summary, items: &[Item]) -> Option<Tally> {
        let all: Tally = items.iter().copied().sum();
        let less_one = items.iter().map(|&item| all - item.into());
        [all].into_iter().chain(less_one).find(|&tally| summary.describes(tally, self.salt))
    }

    fn reopen(&mut self, cell: Cell, mut open: Open, summary: Summary) {
        if open.tries >= MAX_TRIES {
            return self.finish(cell, None);
        }
        open.evidence.their_count = summary.count;
        open.plan = self.tuning.plan(cell, &open.evidence);
        self.open.insert(cell, open);
    }

    /// A slice is left out, because its day soon stands for it.
    fn settle(&mut self, cell: Cell, theirs: Tally) {
        if !cell.is_slice() {
            self.settled.push((cell, theirs));
            self.fruitless_count = 0;
        }
    }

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
