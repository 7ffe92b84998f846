//! Measures how many bytes it takes to find the missing ones among a million articles, with Compeer's pyramid and with
//! the `negentropy` crate.
//!
//! The puller and the responder are the ones that a node uses. Their frames are counted whole, including the request
//! for the articles.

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
    /// A random number from 0 to 1, by which a share of the articles can be picked.
    draw: f64,
}

/// A function that says whether one side lacks an article.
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
        for post in posts {
            node.add(post);
        }
        node
    }

    fn add(&mut self, post: &Post) {
        let day = post.time.day();
        let key = post.key.short();
        let (_, items) = self.days.entry(day.code()).or_insert((day, Vec::new()));
        items.push(Item { key, weight: post.group_count });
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
            if let Some(child) = cell.child_holding(day, item.key) {
                children.entry(child).or_default().push(item);
            }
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

/// Reconciles two sides by the pyramid. Returns the number of missing articles found, and the bytes spent.
fn pyramid(ours: &[Post], theirs: &[Post]) -> Result<(usize, usize)> {
    let on_offer: HashMap<_, _> = theirs.iter().map(|post| (post.key.short(), post)).collect();
    let mut ours = Node::holding(ours);
    let theirs = Node::holding(theirs);
    let salt = Salt(*b"any salt");
    let mut puller = Puller::new(salt, Tuning::default());
    let mut responder = Responder::new(salt, Tuning::default());
    let mut found = 0;
    let mut bytes = 0;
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
                for key in &keys {
                    ours.add(on_offer[key]);
                }
                found += keys.len();
                puller.handle_fetched(&HashSet::new());
                (Request::Fetch(wants), Response::End)
            }
        };
        bytes += encode(&request).len() + encode(&response).len() + 2 * FRAME_LENGTH_BYTES;
    }
}

/// Reconciles two sides by Negentropy. Returns the number of missing articles found, and the bytes spent.
fn negentropy(ours: &[Post], theirs: &[Post]) -> Result<(usize, usize)> {
    let side = |posts: &[Post]| {
        let mut storage = NegentropyStorageVector::new();
        for post in posts {
            storage.insert(post.time.0 as u64, Id::from_byte_array(*post.key.as_bytes()))?;
        }
        storage.seal()?;
        Negentropy::owned(storage, 0)
    };
    let mut ours = side(ours)?;
    let mut theirs = side(theirs)?;
    let mut lacking = Vec::new();
    let mut bytes = 0;
    let mut next = Some(ours.initiate()?);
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
        draw: rng.random(),
    };
    let posts: Vec<_> = (0..COUNT).map(post).collect();
    let week = START.plus(20 * YEAR_S)..START.plus(20 * YEAR_S + 7 * Time::DAY_S);
    let nothing: Lacks<'_> = &|_| false;
    let cases: [(&str, Lacks<'_>, Lacks<'_>); 7] = [
        ("None", nothing, nothing),
        ("One", &|post| post.key == posts[0].key, nothing),
        ("0.1%, scattered", &|post| post.draw < 0.001, nothing),
        ("0.1%, scattered, on each side", &|post| post.draw < 0.001, &|post| post.draw > 0.999),
        ("10%, scattered", &|post| post.draw < 0.1, nothing),
        ("One week", &|post| week.contains(&post.time), nothing),
        ("The oldest ten years", &|post| post.time < START.plus(10 * YEAR_S), nothing),
    ];
    println!("| Missing | Articles | Compeer | Negentropy | Ratio |\n|---|---|---|---|---|");
    for (name, we_lack, they_lack) in cases {
        let [ours, theirs] =
            [we_lack, they_lack].map(|lacks| posts.iter().copied().filter(|post| !lacks(post)).collect::<Vec<_>>());
        let missing = COUNT - ours.len();
        let (pyramid_found, pyramid_bytes) = pyramid(&ours, &theirs)?;
        let (negentropy_found, negentropy_bytes) = negentropy(&ours, &theirs)?;
        assert_eq!((pyramid_found, negentropy_found), (missing, missing), "both must find all that is missing");
        let ratio = pyramid_bytes as f64 / negentropy_bytes as f64;
        println!("| {name} | {missing} | {pyramid_bytes} | {negentropy_bytes} | {ratio:.2} |");
    }
    Ok(())
}
