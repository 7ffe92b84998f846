//! The bytes that it takes to find what is missing among a million articles, beside the `negentropy` crate.
//!
//! The puller and the responder are the node's own. Their frames are counted whole, with the request for the articles.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    error::Error,
    io,
};

use compeer_protocol::{
    Day, Key, ShortKey, Time,
    mesh::{Request, Response, encode},
    pyramid::{Cell, Item, Tally},
    reconcile::{Holdings, Memory, Puller, Responder, Salt, Step, Tuning},
};
use negentropy::{Id, Negentropy, NegentropyStorageVector};
use rand::{RngExt, SeedableRng, rngs::StdRng};

const COUNT: usize = 1_000_000;
const START: Time = Time(788_918_400);
const YEAR_S: i64 = 365 * Time::DAY_S;
const FRAME_LENGTH_BYTES: usize = 4;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Copy)]
struct Post {
    time: Time,
    key: Key,
    group_count: u16,
    /// From 0 to 1, to pick articles by.
    lot: f64,
}

/// Says whether a side lacks an article.
type Lacks<'a> = &'a dyn Fn(&Post) -> bool;

#[derive(Default)]
struct Node {
    days: BTreeMap<u32, (Day, Vec<Item>)>,
    keys: HashSet<ShortKey>,
    settled: HashMap<Cell, Tally>,
}

impl Node {
    fn holding(posts: &[Post]) -> Self {
        let mut node = Self::default();
        posts.iter().for_each(|post| node.add(post));
        node
    }

    fn add(&mut self, post: &Post) {
        let (day, key) = (post.time.day(), post.key.short());
        self.days.entry(day.code()).or_insert((day, Vec::new())).1.push(Item { key, weight: post.group_count });
        self.keys.insert(key);
    }

    fn within(&self, cell: Cell) -> impl Iterator<Item = (Day, Item)> {
        let days = self.days.range(cell.period().codes()).map(|(_, day)| day);
        let items = days.flat_map(|(day, items)| items.iter().map(|item| (*day, *item)));
        items.filter(move |(day, item)| cell.holds(*day, item.key))
    }
}

impl Holdings for Node {
    fn tally(&self, cell: Cell) -> io::Result<Tally> {
        Ok(self.items(cell)?.into_iter().sum())
    }

    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        let mut children = BTreeMap::<Cell, Vec<Item>>::new();
        for (day, item) in self.within(cell) {
            cell.child_holding(day, item.key)
                .into_iter()
                .for_each(|child| children.entry(child).or_default().push(item));
        }
        Ok(children.into_iter().map(|(child, items)| (child, items.into_iter().sum())).collect())
    }

    fn items(&self, cell: Cell) -> io::Result<Vec<Item>> {
        Ok(self.within(cell).map(|(_, item)| item).collect())
    }

    fn has(&self, cell: Cell, item: Item) -> io::Result<bool> {
        Ok(self.keys.contains(&item.key) && self.within(cell).any(|(_, held)| held == item))
    }
}

impl Memory for Node {
    fn knows(&self, key: ShortKey) -> io::Result<bool> {
        Ok(self.keys.contains(&key))
    }

    fn settled(&self, cell: Cell) -> io::Result<Option<Tally>> {
        Ok(self.settled.get(&cell).copied())
    }
}

/// Gives the articles found, and the bytes spent.
fn pyramid(ours: &[Post], theirs: &[Post]) -> Result<(usize, usize)> {
    let on_offer: HashMap<_, _> = theirs.iter().map(|post| (post.key.short(), post)).collect();
    let (mut ours, theirs, salt) = (Node::holding(ours), Node::holding(theirs), Salt(*b"any salt"));
    let (mut puller, mut responder) = (Puller::new(salt, Tuning::default()), Responder::new(salt, Tuning::default()));
    let (mut found, mut bytes) = (0, 0);
    loop {
        let step = puller.poll(&ours)?;
        ours.settled.extend(puller.take_settled());
        let (request, response) = match step {
            Step::Done { .. } => return Ok((found, bytes)),
            Step::Ask(asks) => {
                let answers = responder.answer(&theirs, &asks)?;
                puller.handle_answers(&ours, answers.clone())?;
                (Request::Ask(asks), Response::Answers(answers))
            }
            Step::Fetch { wants, keys } => {
                keys.iter().for_each(|key| ours.add(on_offer[key]));
                found += keys.len();
                puller.handle_fetched(&HashSet::new());
                (Request::Fetch(wants), Response::End)
            }
        };
        bytes += encode(&request).len() + encode(&response).len() + 2 * FRAME_LENGTH_BYTES;
    }
}

/// The same.
fn negentropy(ours: &[Post], theirs: &[Post]) -> Result<(usize, usize)> {
    let side = |posts: &[Post]| {
        let mut storage = NegentropyStorageVector::new();
        posts
            .iter()
            .try_for_each(|post| storage.insert(post.time.0 as u64, Id::from_byte_array(*post.key.as_bytes())))?;
        storage.seal()?;
        Negentropy::owned(storage, 0)
    };
    let (mut ours, mut theirs) = (side(ours)?, side(theirs)?);
    let (mut next, mut lacking, mut bytes) = (Some(ours.initiate()?), Vec::new(), 0);
    while let Some(question) = next {
        let answer = theirs.reconcile(&question)?;
        bytes += question.len() + answer.len();
        next = ours.reconcile_with_ids(&answer, &mut Vec::new(), &mut lacking)?;
    }
    Ok((lacking.len(), bytes))
}

fn main() -> Result<()> {
    let mut rng = StdRng::seed_from_u64(1);
    let post = |_| Post {
        time: START.plus(rng.random_range(0..30 * YEAR_S)),
        key: rng.random::<[u8; 32]>().into(),
        group_count: if rng.random_bool(0.1) { 2 } else { 1 },
        lot: rng.random(),
    };
    let posts: Vec<_> = (0..COUNT).map(post).collect();
    let week = START.plus(20 * YEAR_S)..START.plus(20 * YEAR_S + 7 * Time::DAY_S);
    let nothing: Lacks<'_> = &|_| false;
    let cases: [(&str, Lacks<'_>, Lacks<'_>); 7] = [
        ("None", nothing, nothing),
        ("One", &|post| post.key == posts[0].key, nothing),
        ("0.1%, scattered", &|post| post.lot < 0.001, nothing),
        ("0.1%, scattered, on each side", &|post| post.lot < 0.001, &|post| post.lot > 0.999),
        ("10%, scattered", &|post| post.lot < 0.1, nothing),
        ("One week", &|post| week.contains(&post.time), nothing),
        ("The oldest ten years", &|post| post.time < START.plus(10 * YEAR_S), nothing),
    ];
    println!("| Missing | Articles | Compeer | Negentropy | Ratio |\n|---|---|---|---|---|");
    for (name, we_lack, they_lack) in cases {
        let [ours, theirs] =
            [we_lack, they_lack].map(|lacks| posts.iter().copied().filter(|post| !lacks(post)).collect::<Vec<_>>());
        let (missing, own, other) = (COUNT - ours.len(), pyramid(&ours, &theirs)?, negentropy(&ours, &theirs)?);
        assert_eq!((own.0, other.0), (missing, missing), "both must find all that is missing");
        println!("| {name} | {missing} | {} | {} | {:.2} |", own.1, other.1, own.1 as f64 / other.1 as f64);
    }
    Ok(())
}
