use std::collections::VecDeque;

use compeer_protocol::Time;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};

const GROUPS: [&str; 6] = [
    "demo.comp.compilers",
    "demo.comp.editors",
    "demo.rec.bread",
    "demo.rec.cycling",
    "demo.sci.moths",
    "demo.sci.tides",
];
const GIVEN_NAMES: [&str; 8] = ["Ansa", "Brannoc", "Ciro", "Delphine", "Eskil", "Fenna", "Goran", "Hesper"];
const FAMILY_NAMES: [&str; 6] = ["Quillfeather", "Marlwick", "Oxenby", "Tarnbrook", "Vellacourt", "Wrenhollow"];
const THINGS: [&str; 10] = [
    "the old manual",
    "a second-hand gauge",
    "the spring tide table",
    "my rye starter",
    "the rear derailleur",
    "a one-pass parser",
    "the undo buffer",
    "the lamp trap",
    "last winter's notes",
    "the club's spare kit",
];
const VERBS: [&str; 6] = ["disagrees with", "outlasted", "explains", "is no match for", "reminds me of", "needs"];
const ENDINGS: [&str; 6] = [
    ", as far as I can tell.",
    ". Has anyone else seen this?",
    " on cold mornings.",
    ", oddly enough.",
    ".",
    " after all.",
];
/// 1990-01-01
const START: Time = Time(631_152_000);
const SPAN_S: i64 = 30 * 365 * Time::DAY_S;
const OPEN_THREADS: usize = 12;

/// Threaded articles by made-up people, oldest first over thirty years. A seed always gives the same ones,
/// and two seeds share no Message-ID.
pub struct Workload {
    random: Xoshiro256PlusPlus,
    seed: u64,
    written: u64,
    count: u64,
    groups: Vec<String>,
    /// The share of articles whose author writes no other.
    strangers: f64,
    threads: VecDeque<Thread>,
}

#[derive(Clone)]
struct Thread {
    groups: String,
    topic: String,
    ids: Vec<String>,
    last_words: String,
}

impl Workload {
    /// Of `count` articles, with LF line ends.
    pub fn new(seed: u64, count: u64) -> Self {
        let (random, groups) = (SeedableRng::seed_from_u64(seed), GROUPS.map(String::from).into());
        Self { random, seed, written: 0, count, groups, strangers: 0.0, threads: VecDeque::new() }
    }

    /// In so many groups, and with some authors whom nobody knows.
    pub(crate) fn varied(self, groups: usize) -> Self {
        let name = |n: usize| match (GROUPS[n % GROUPS.len()], n / GROUPS.len()) {
            (name, 0) => name.into(),
            (name, part) => format!("{name}.{part}"),
        };
        Self { groups: (0..groups).map(name).collect(), strangers: 0.1, ..self }
    }

    fn group(&mut self) -> String {
        self.groups.choose(&mut self.random).cloned().unwrap_or_default()
    }

    fn pick(&mut self, words: &[&'static str]) -> &'static str {
        words.choose(&mut self.random).copied().unwrap_or_default()
    }

    fn sentence(&mut self) -> String {
        format!(
            "I find that {} {} {}{}",
            self.pick(&THINGS),
            self.pick(&VERBS),
            self.pick(&THINGS),
            self.pick(&ENDINGS)
        )
    }

    fn thread(&mut self) -> Thread {
        if !self.threads.is_empty() && self.random.random_bool(0.7) {
            return self.threads[self.random.random_range(..self.threads.len())].clone();
        }
        let mut groups = self.group();
        if let Some(other) = Some(self.group()).filter(|other| *other != groups && self.random.random_bool(0.1)) {
            groups = format!("{groups},{other}");
        }
        let topic = format!("About {} and {}", self.pick(&THINGS), self.pick(&THINGS));
        Thread { groups, topic, ids: Vec::new(), last_words: String::new() }
    }
}

impl Workload {
    /// The next article, under that date.
    pub(crate) fn write(&mut self, time: Time) -> String {
        let date = time.to_header();
        let id = format!("<{}.{}@made-up.example>", self.seed, self.written);
        let (given, family, mut thread) = (self.pick(&GIVEN_NAMES), self.pick(&FAMILY_NAMES), self.thread());
        let is_stranger = self.strangers > 0.0 && self.random.random_bool(self.strangers);
        let mailbox = if is_stranger { format!("{given}{}", self.written) } else { given.into() };
        let (subject, quote) = match thread.ids.join(" ") {
            ids if ids.is_empty() => (thread.topic.clone(), String::new()),
            ids => (format!("Re: {}\nReferences: {ids}", thread.topic), format!("> {}\n\n", thread.last_words)),
        };
        let lines: Vec<_> = (0..self.random.random_range(2..12)).map(|_| self.sentence()).collect();
        let article = format!(
            "Path: made-up.example!not-for-mail\nFrom: {given} {family} <{mailbox}@{family}.example>\nNewsgroups: {}\n\
             Subject: {subject}\nDate: {date}\nMessage-ID: {id}\n\n{quote}{}\n\n-- \n{given}\n",
            thread.groups,
            lines.join("\n"),
        );
        if thread.ids.len() == 8 {
            thread.ids.remove(1);
        }
        thread.ids.push(id);
        thread.last_words.clone_from(&lines[0]);
        self.threads.push_front(thread);
        self.threads.truncate(OPEN_THREADS);
        self.written += 1;
        article
    }
}

impl Iterator for Workload {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        (self.written < self.count).then(|| self.write(START.plus(SPAN_S / self.count as i64 * self.written as i64)))
    }
}
