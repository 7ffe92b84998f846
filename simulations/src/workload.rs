//! Generates made-up articles that look like ordinary discussion.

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
const NOUNS: [&str; 10] = [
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
/// The date of a workload's first article: 1990-01-01.
const START: Time = Time(631_152_000);
const SPAN_S: i64 = 30 * 365 * Time::DAY_S;
/// How many of the latest articles can get a reply.
const OPEN_THREADS: usize = 12;

/// An iterator over threaded articles by made-up people, dated over thirty years, oldest first. The same seed always
/// gives the same articles, and two seeds share no Message-ID.
pub struct Workload {
    random: Xoshiro256PlusPlus,
    seed: u64,
    written: u64,
    count: u64,
    groups: Vec<String>,
    /// The share of articles whose author writes no other article.
    stranger_share: f64,
    threads: VecDeque<Thread>,
}

/// A branch of a discussion, as a reply to its latest article needs to know it.
#[derive(Clone)]
struct Thread {
    groups: String,
    topic: String,
    /// The Message-IDs for a reply's `References` header.
    ids: Vec<String>,
    /// The line that a reply quotes.
    last_words: String,
}

impl Workload {
    /// Makes a workload of `count` articles, which have LF line ends.
    pub fn new(seed: u64, count: u64) -> Self {
        Self {
            random: SeedableRng::seed_from_u64(seed),
            seed,
            written: 0,
            count,
            groups: GROUPS.map(String::from).into(),
            stranger_share: 0.0,
            threads: VecDeque::new(),
        }
    }

    /// Spreads the articles over this many groups, and has a tenth of them written by authors who write nothing else.
    pub(crate) fn varied(self, groups: usize) -> Self {
        let name = |n: usize| match (GROUPS[n % GROUPS.len()], n / GROUPS.len()) {
            (name, 0) => name.into(),
            (name, part) => format!("{name}.{part}"),
        };
        Self { groups: (0..groups).map(name).collect(), stranger_share: 0.1, ..self }
    }

    /// Has the articles from here on go to one group.
    pub(crate) fn move_to(&mut self, group: String) {
        self.groups = vec![group];
        self.threads.clear();
    }

    fn pick_group(&mut self) -> String {
        self.groups.choose(&mut self.random).cloned().unwrap_or_default()
    }

    fn pick(&mut self, words: &[&'static str]) -> &'static str {
        words.choose(&mut self.random).copied().unwrap_or_default()
    }

    fn sentence(&mut self) -> String {
        format!("I find that {} {} {}{}", self.pick(&NOUNS), self.pick(&VERBS), self.pick(&NOUNS), self.pick(&ENDINGS))
    }

    /// Picks a recent thread to reply to, or starts a new one.
    fn pick_thread(&mut self) -> Thread {
        if !self.threads.is_empty() && self.random.random_bool(0.7) {
            return self.threads[self.random.random_range(..self.threads.len())].clone();
        }
        let mut groups = self.pick_group();
        let other = self.pick_group();
        let is_cross_posted = other != groups && self.random.random_bool(0.1);
        if is_cross_posted {
            groups = format!("{groups},{other}");
        }
        let topic = format!("About {} and {}", self.pick(&NOUNS), self.pick(&NOUNS));
        Thread { groups, topic, ids: Vec::new(), last_words: String::new() }
    }

    /// Writes the next article, and dates it with `time`.
    pub(crate) fn write(&mut self, time: Time) -> String {
        let date = time.to_header();
        let id = format!("<{}.{}@made-up.example>", self.seed, self.written);
        let given = self.pick(&GIVEN_NAMES);
        let family = self.pick(&FAMILY_NAMES);
        let mut thread = self.pick_thread();
        let is_stranger = self.stranger_share > 0.0 && self.random.random_bool(self.stranger_share);
        let mailbox = if is_stranger { format!("{given}{}", self.written) } else { given.into() };
        let mut subject = thread.topic.clone();
        let mut references = String::new();
        let mut quote = String::new();
        if !thread.ids.is_empty() {
            subject = format!("Re: {subject}");
            references = format!("References: {}\n", thread.ids.join(" "));
            quote = format!("> {}\n\n", thread.last_words);
        }
        let mut lines = Vec::new();
        for _ in 0..self.random.random_range(2..12) {
            lines.push(self.sentence());
        }
        let article = format!(
            "Path: made-up.example!not-for-mail\nFrom: {given} {family} <{mailbox}@{family}.example>\nNewsgroups: {}\n\
             Subject: {subject}\n{references}Date: {date}\nMessage-ID: {id}\n\n{quote}{}\n\n-- \n{given}\n",
            thread.groups,
            lines.join("\n"),
        );
        // As a newsreader does, keep the list of references short by dropping the oldest one after the root.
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
        if self.written >= self.count {
            return None;
        }
        let interval_s = SPAN_S / self.count as i64;
        Some(self.write(START.plus(interval_s * self.written as i64)))
    }
}
