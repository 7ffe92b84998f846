//! A puller and a responder driven against each other, over nodes that are plain maps.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io,
};

use proptest::prelude::*;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IteratorRandom};

use super::{
    error::Error,
    holdings::{Holdings, Memory},
    limits::MAX_ITEMS,
    messages::{Answer, Ask, Question, Reply, Want},
    plan::Tuning,
    puller::{Puller, Step},
    responder::Responder,
    salt::Salt,
};
use crate::{
    day::{Day, Time},
    edition::Edition,
    group::GroupName,
    key::ShortKey,
    pyramid::{Cell, Item, Tally},
    scope::Scope,
};

#[derive(Debug, Clone, PartialEq)]
struct Post {
    day: Day,
    groups: Vec<GroupName>,
    edition: Edition,
}

struct Node {
    scope: Scope,
    posts: BTreeMap<ShortKey, Post>,
    removed: HashSet<ShortKey>,
    settled: HashMap<Cell, Tally>,
}

impl Node {
    fn new(scope: &Scope) -> Self {
        Self { scope: scope.clone(), posts: BTreeMap::new(), removed: HashSet::new(), settled: HashMap::new() }
    }

    fn within(&self, cell: Cell) -> impl Iterator<Item = (Day, Item)> {
        self.posts.iter().filter_map(move |(&key, post)| {
            let wanted =
                cell.holds(post.day, key) && self.scope.has_day(post.day) && self.scope.edition.holds(post.edition);
            let weight = post.groups.iter().filter(|group| wanted && self.scope.has_group(group)).count() as u16;
            (weight > 0).then_some((post.day, Item { key, weight }))
        })
    }

    fn keys_in_scope(&self) -> Vec<ShortKey> {
        self.within(Cell::ROOT).map(|(_, item)| item.key).collect()
    }
}

impl Holdings for Node {
    fn tally(&self, cell: Cell) -> io::Result<Tally> {
        Ok(self.within(cell).map(|(_, item)| item).sum())
    }

    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        let mut children = BTreeMap::<Cell, Tally>::new();
        for (day, item) in self.within(cell) {
            let tally = children.entry(cell.child_holding(day, item.key).unwrap()).or_default();
            *tally = *tally + item.into();
        }
        Ok(children.into_iter().collect())
    }

    fn items(&self, cell: Cell) -> io::Result<Vec<Item>> {
        Ok(self.within(cell).map(|(_, item)| item).collect())
    }

    fn has(&self, cell: Cell, item: Item) -> io::Result<bool> {
        Ok(self.within(cell).any(|held| held.1 == item))
    }
}

impl Memory for Node {
    fn knows(&self, key: ShortKey) -> io::Result<bool> {
        Ok(self.posts.contains_key(&key) || self.removed.contains(&key))
    }

    fn settled(&self, cell: Cell) -> io::Result<Option<Tally>> {
        Ok(self.settled.get(&cell).copied())
    }
}

#[derive(Default)]
struct Outcome {
    level: bool,
    round_trips: usize,
    fetches: Vec<Vec<Day>>,
}

/// Runs one exchange. `meanwhile` may change either node between any two steps. With an odd salt, the puller asks ahead.
fn pull(
    ours: &mut Node,
    theirs: &mut Node,
    salt: u64,
    tuning: Tuning,
    mut meanwhile: impl FnMut(&mut Node, &mut Node),
) -> Outcome {
    let asks_ahead = salt % 2 == 1;
    let salt = Salt(salt.to_be_bytes());
    let (mut puller, mut responder) = (Puller::new(salt, tuning), Responder::new(salt, tuning));
    let mut outcome = Outcome::default();
    loop {
        let step = puller.poll(ours).unwrap();
        ours.settled.extend(puller.take_settled());
        if let Step::Fetch { keys, .. } = &step {
            assert!(keys.iter().all(|&key| !ours.knows(key).unwrap()), "asked for what is known");
        }
        meanwhile(ours, theirs);
        let asks = match step {
            Step::Ask(asks) => Some(asks),
            Step::Fetch { wants, keys } => {
                let next_asks = if asks_ahead { puller.ask_ahead(ours).unwrap() } else { None };
                assert_eq!(responder.resolve(&wants).unwrap(), keys);
                let (sent, gone): (HashSet<_>, HashSet<_>) =
                    keys.iter().partition(|key| theirs.posts.contains_key(key));
                outcome.fetches.push(sent.iter().map(|key| theirs.posts[key].day).collect());
                ours.posts.extend(sent.into_iter().map(|key| (key, theirs.posts[&key].clone())));
                puller.handle_fetched(&gone);
                next_asks
            }
            Step::Done { level } => return Outcome { level, ..outcome },
        };
        if let Some(asks) = asks {
            outcome.round_trips += 1;
            let answers = responder.answer(theirs, &asks).unwrap();
            meanwhile(ours, theirs);
            puller.handle_answers(ours, answers).unwrap();
        }
    }
}

fn random_post(rng: &mut StdRng, days: i64) -> (ShortKey, Post) {
    let day = Time(946_000_000 + rng.random_range(0..days) * 5 * Time::DAY_S).day();
    let group_count = [1, 1, 1, 2, 3, 5][rng.random_range(0..6)];
    let names = ["a.x", "a.y", "a.z", "b.x", "b.y"].into_iter().sample(rng, group_count);
    let post = Post {
        day: if rng.random_ratio(1, 30) { Day::UNDATED } else { day },
        groups: names.into_iter().map(|name| name.parse().unwrap()).collect(),
        edition: Edition::ALL[rng.random_range(0..3)],
    };
    (rng.random::<[u8; 16]>().into(), post)
}

fn scopes() -> impl Strategy<Value = Scope> {
    let day = |text: &'static str| prop::option::weighted(0.25, Just(text.parse::<Day>().unwrap()));
    let groups = prop::sample::select(vec!["*", "*", "a.*", "*,!*.x"]);
    (prop::sample::select(vec![Edition::Raw, Edition::Pur]), groups, day("1999-12-28"), day("2000-03-10")).prop_map(
        |(edition, groups, since, until)| Scope {
            since,
            until,
            ..Scope::of(edition).in_groups(&groups.parse().unwrap())
        },
    )
}

fn tunings() -> impl Strategy<Value = Tuning> {
    let tiny = (1..4usize, 0..30u64, 6..80u64, 1..200u64).prop_map(
        |(bitmap_bits_per_item, small_cell, largest_cell, window)| Tuning {
            bitmap_bits_per_item,
            small_cell,
            largest_cell,
            window,
        },
    );
    prop_oneof![4 => tiny, 1 => Just(Tuning::default())]
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn a_pull_always_ends_exact(
        seed: u64, scope in scopes(), tuning in tunings(), size in 0..250usize,
        days in prop::sample::select(vec![1, 4, 30, 200]),
        lacking in prop::array::uniform2(prop::sample::select(vec![0.0, 0.01, 0.1, 0.6, 1.0])),
        arrivals in prop::sample::select(vec![0, 5, 40]),
    ) {
        let mut rng = StdRng::seed_from_u64(seed);
        let (mut ours, mut theirs) = (Node::new(&scope), Node::new(&scope));
        for _ in 0..size {
            let (key, post) = random_post(&mut rng, days);
            if !rng.random_bool(lacking[0]) {
                // Now and then the puller has removed the article, or holds its id under another date and groups.
                match rng.random_range(0..40) {
                    0 => drop(ours.removed.insert(key)),
                    1 => drop(ours.posts.insert(key, random_post(&mut rng, days).1)),
                    _ => drop(ours.posts.insert(key, post.clone())),
                }
            }
            if !rng.random_bool(lacking[1]) {
                theirs.posts.insert(key, post);
            }
        }
        let (at_start, mut expected) = (theirs.keys_in_scope(), ours.posts.clone());
        let mut arrivals = 0..arrivals;
        let first = pull(&mut ours, &mut theirs, seed, tuning, |ours, theirs| {
            if arrivals.next().is_some() {
                let (key, post) = random_post(&mut rng, days);
                if rng.random() {
                    theirs.posts.insert(key, post.clone());
                }
                if rng.random_ratio(1, 3) {
                    ours.posts.insert(key, post.clone());
                    expected.insert(key, post);
                }
            }
        });
        prop_assert!(first.level);
        prop_assert!(at_start.iter().all(|&key| ours.knows(key).unwrap()));
        prop_assert!(first.fetches.is_sorted_by(|earlier, later| earlier.iter().max() <= later.iter().min()));

        prop_assert!(pull(&mut ours, &mut theirs, !seed, tuning, |_, _| ()).level);
        for key in theirs.keys_in_scope().into_iter().filter(|key| !ours.removed.contains(key)) {
            expected.entry(key).or_insert_with(|| theirs.posts[&key].clone());
        }
        prop_assert_eq!(&ours.posts, &expected);

        let last = pull(&mut ours, &mut theirs, seed ^ 1, tuning, |_, _| {});
        prop_assert_eq!((last.level, last.round_trips, last.fetches.len()), (true, 1, 0));
    }
}

fn pair(size: usize) -> (Node, Node) {
    let (mut rng, scope) = (StdRng::seed_from_u64(7), Scope::of(Edition::Raw));
    let mut theirs = Node::new(&scope);
    theirs.posts.extend((0..size).map(|_| random_post(&mut rng, 200)));
    (Node::new(&scope), theirs)
}

#[test]
fn one_missing_article_is_found_at_the_root() {
    let (mut ours, mut theirs) = pair(400);
    for (key, post) in theirs.posts.clone().into_iter().filter(|(_, post)| post.groups.len() <= 3).take(30) {
        ours.posts = theirs.posts.clone();
        ours.posts.remove(&key);
        ours.settled.clear();
        let outcome = pull(&mut ours, &mut theirs, 1, Tuning::default(), |_, _| {});
        assert_eq!((outcome.round_trips, outcome.fetches), (2, vec![vec![post.day]]));
    }
}

#[test]
fn a_cell_does_not_settle_while_an_article_is_owed() {
    let (mut ours, mut theirs) = pair(20);
    let (mut steps, mut hidden) = (0, None);
    let hide_before_the_fetch = |_: &mut Node, theirs: &mut Node| {
        steps += 1;
        if steps == 5 {
            hidden = theirs.posts.pop_first();
        }
    };
    assert!(!pull(&mut ours, &mut theirs, 1, Tuning::default(), hide_before_the_fetch).level);
    theirs.posts.extend(hidden);
    assert!(pull(&mut ours, &mut theirs, 2, Tuning::default(), |_, _| {}).level);
    assert_eq!(ours.posts, theirs.posts);
}

#[test]
fn offers_that_were_not_asked_for_are_refused() {
    let (ours, theirs) = pair(3);
    let listed = Answer(Reply::Listed(theirs.items(Cell::ROOT).unwrap()));
    for answers in [vec![listed.clone()], vec![listed.clone(), listed], vec![]] {
        let mut puller = Puller::new(Salt([0; 8]), Tuning::default());
        puller.poll(&ours).unwrap();
        assert!(matches!(puller.handle_answers(&ours, answers), Err(Error::PeerMisbehaved(_))));
    }
    assert!(Responder::new(Salt([0; 8]), Tuning::default()).resolve(&[Want::Offer(0)]).is_err());
}

/// Holdings that claim to have this many articles in every cell, but list none.
struct Crowded(u64);

impl Holdings for Crowded {
    fn tally(&self, _: Cell) -> io::Result<Tally> {
        Ok(Tally { count: self.0, sum: 1 })
    }

    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        Ok(vec![(cell.child(1).unwrap(), self.tally(cell)?)])
    }

    fn items(&self, _: Cell) -> io::Result<Vec<Item>> {
        Ok(Vec::new())
    }

    fn has(&self, _: Cell, _: Item) -> io::Result<bool> {
        Ok(false)
    }
}

#[test]
fn every_question_that_goes_through_articles_counts_towards_a_turn() {
    let day = Cell::from(crate::pyramid::Period::holding(Time(0).day())[3]);
    for question in [Question::Children, Question::Summary, Question::Probe(Tally::default()), Question::List] {
        let ask = |digit| Ask { cell: day.child(digit).unwrap(), question: question.clone() };
        let asks: Vec<_> = (0..16).map(ask).collect();
        let mut answers = Vec::new();
        let mut responder = Responder::new(Salt([0; 8]), Tuning::default());
        for turn in 1..=16 {
            responder.answer_more(&Crowded(MAX_ITEMS), &asks, &mut answers).unwrap();
            assert_eq!(answers.len(), turn, "{question:?}");
        }
    }
}
