//! Counts what comes and goes, by peer and hierarchy, since the node started.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicUsize, Ordering},
    },
};

use compeer_protocol::{PathName, Route, Source, Time, article::Head};
use compeer_store::{Arrival, Outcome};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::host::now_ms;

/// Senders choose hierarchies and paths, so only this many of each are counted by name. The rest count as "other".
const MAX_FLOWS: usize = 2000;
const MAX_PATHS: usize = 500;
const MAX_PATH_BYTES: usize = 200;
/// The header that says when a file was posted, in milliseconds. `Injection-Date` has only seconds.
pub const POSTED_MS: &str = "X-Posted-Ms";

/// The node's counts of articles and connections. No article is counted until [`start`](Self::start) is called.
#[derive(Default)]
pub struct Traffic {
    counts: OnceLock<Mutex<Tallies>>,
    connections: Mutex<Vec<(PathName, Weak<AtomicUsize>)>>,
}

/// The counts of articles since the node started. A peer or member is named by the text of its [`Source`].
#[derive(Debug, Clone, Default)]
pub struct Counts {
    /// What has come and gone, for each pair of a peer and a hierarchy.
    pub flows: BTreeMap<(String, String), Flow>,
    /// How many articles came as news, for each pair of a peer and a `Path`. A path names the nearest server first.
    pub paths: BTreeMap<(String, String), u64>,
}

/// The [`Counts`] as they are kept, in maps that are quicker to update than ordered ones.
#[derive(Default)]
struct Tallies {
    flows: HashMap<(String, String), Flow>,
    paths: HashMap<(String, String), u64>,
}

/// The articles of one hierarchy that were exchanged with one peer.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Flow {
    /// How many articles came from the peer that were new here.
    pub received: u64,
    /// The total size of the articles received.
    pub received_bytes: u64,
    /// How many articles the peer took.
    pub sent: u64,
    /// The total size of the articles sent.
    pub sent_bytes: u64,
    /// How long the articles that came as news took to get here.
    pub latency: Latency,
}

/// A histogram of the time from an article's injection until it is durable here.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Latency {
    /// How many articles were measured.
    pub count: u64,
    /// The sum of their times.
    pub sum_ms: u64,
    /// The longest of their times.
    pub max_ms: u64,
    /// How many articles took no longer than each of [`BOUNDS_MS`](Self::BOUNDS_MS).
    pub within: [u64; 10],
}

impl Latency {
    /// The upper bounds of the histogram's buckets.
    pub const BOUNDS_MS: [u64; 10] = [50, 250, 1000, 2500, 5000, 15_000, 60_000, 300_000, 3_600_000, 86_400_000];

    fn add(&mut self, ms: u64) {
        self.count += 1;
        self.sum_ms = self.sum_ms.saturating_add(ms);
        self.max_ms = self.max_ms.max(ms);
        for (count, bound) in self.within.iter_mut().zip(Self::BOUNDS_MS) {
            if ms <= bound {
                *count += 1;
            }
        }
    }
}

/// What is needed to count an arrival. It is taken before the commit, and counted if the article turns out to be new.
pub(crate) struct Sample {
    peer: String,
    hierarchy: String,
    bytes: u64,
    /// Only an article that came as news has a journey. One from an import or a backfill has none.
    journey: Option<Journey>,
}

struct Journey {
    injected_ms: Option<u64>,
    path: String,
}

impl Sample {
    fn of(arrival: &Arrival) -> Self {
        let head = arrival.article().head();
        let origin = arrival.origin();
        // The names of imported files and of accounts are private, so only their route is counted.
        let peer = match origin.source.route() {
            route @ (Route::Import | Route::Post) => Source::new(route, "").to_string(),
            _ => origin.source.to_string(),
        };
        Self {
            peer,
            hierarchy: hierarchy(head.get("Newsgroups").unwrap_or_default()),
            bytes: arrival.article().bytes().len() as u64,
            journey: origin
                .live
                .then(|| Journey { injected_ms: injected_ms(&head, arrival.article().time()), path: path(&head) }),
        }
    }
}

/// The first part of the name of an article's first group, such as "comp".
fn hierarchy(groups: &[u8]) -> String {
    let first = groups.iter().take_while(|byte| byte.is_ascii_alphanumeric());
    first.take(32).map(|&byte| char::from(byte)).collect()
}

fn injected_ms(head: &Head<'_>, written: Option<Time>) -> Option<u64> {
    if let Some(exact) = head.get(POSTED_MS).and_then(|value| str::from_utf8(value).ok()?.parse().ok()) {
        return Some(exact);
    }
    let Time(seconds) = head.get("Injection-Date").and_then(Time::from_header).or(written)?;
    u64::try_from(seconds * 1000).ok()
}

/// The servers in an article's `Path`, without the diagnostics and the tail that follows the injecting server.
fn path(head: &Head<'_>) -> String {
    let entries = head.get("Path").unwrap_or_default().split(|&byte| byte == b'!').map(<[u8]>::trim_ascii);
    let servers = entries.take_while(|entry| !entry.starts_with(b".POSTED") && entry != b"not-for-mail");
    let mut path = Vec::with_capacity(MAX_PATH_BYTES);
    for server in servers.filter(|entry| entry.first().is_some_and(u8::is_ascii_alphanumeric)) {
        if !path.is_empty() {
            path.push(b'!');
        }
        path.extend_from_slice(server);
    }
    path.retain(u8::is_ascii_graphic);
    path.truncate(MAX_PATH_BYTES);
    String::from_utf8(path).expect("it is ASCII")
}

/// The entry for a key. Once the map has `limit` entries, a new key gets the peer's entry for "other".
fn entry<T: Default>(map: &mut HashMap<(String, String), T>, key: (String, String), limit: usize) -> &mut T {
    let has_room = map.len() < limit || map.contains_key(&key);
    map.entry(if has_room { key } else { (key.0, "other".into()) }).or_default()
}

impl Traffic {
    /// Starts counting articles. Only a serving node needs the counts.
    pub fn start(&self) {
        self.counts.get_or_init(Mutex::default);
    }

    /// A copy of the counts so far.
    pub fn counts(&self) -> Counts {
        let Some(counts) = self.counts.get() else { return Counts::default() };
        let Tallies { flows, paths } = &*counts.lock();
        Counts { flows: BTreeMap::from_iter(flows.clone()), paths: BTreeMap::from_iter(paths.clone()) }
    }

    /// Gives `None` unless articles are being counted.
    pub(crate) fn sample(&self, arrival: &Arrival) -> Option<Sample> {
        self.counts.get().map(|_| Sample::of(arrival))
    }

    pub(crate) fn note_received(&self, samples: Vec<Option<Sample>>, outcomes: &[Outcome]) {
        let Some(counts) = self.counts.get() else { return };
        let now_ms = now_ms();
        let mut counts = counts.lock();
        for (sample, outcome) in samples.into_iter().zip(outcomes) {
            let (Some(sample), Outcome::Stored) = (sample, outcome) else { continue };
            let flow = entry(&mut counts.flows, (sample.peer.clone(), sample.hierarchy), MAX_FLOWS);
            flow.received += 1;
            flow.received_bytes += sample.bytes;
            let Some(journey) = sample.journey else { continue };
            if let Some(injected_ms) = journey.injected_ms {
                flow.latency.add(now_ms.saturating_sub(injected_ms));
            }
            *entry(&mut counts.paths, (sample.peer, journey.path), MAX_PATHS) += 1;
        }
    }

    pub(crate) fn note_sent(&self, peer: &Source, article: &[u8]) {
        if self.counts.get().is_some() {
            self.note_sent_in(peer, Head::parse(article).get("Newsgroups").unwrap_or_default(), article.len());
        }
    }

    /// Counts an article that has been sent unread. `groups` need have only its first group.
    pub(crate) fn note_sent_in(&self, peer: &Source, groups: &[u8], article_bytes: usize) {
        let Some(counts) = self.counts.get() else { return };
        let mut counts = counts.lock();
        let flow = entry(&mut counts.flows, (peer.to_string(), hierarchy(groups)), MAX_FLOWS);
        flow.sent += 1;
        flow.sent_bytes += article_bytes as u64;
    }

    /// Gives a counter of connections with an NNTP peer, which starts at one. It is part of the peer's total until it
    /// is dropped.
    pub fn connections(&self, peer: &PathName) -> Arc<AtomicUsize> {
        let counter = Arc::new(AtomicUsize::new(1));
        let mut counters = self.connections.lock();
        counters.retain(|(_, counter)| counter.strong_count() > 0);
        counters.push((peer.clone(), Arc::downgrade(&counter)));
        counter
    }

    /// The total of all connections with one peer, in both directions.
    pub fn connections_with(&self, peer: &PathName) -> usize {
        let counters = self.connections.lock();
        counters
            .iter()
            .filter(|(name, _)| name == peer)
            .filter_map(|(_, counter)| counter.upgrade())
            .map(|counter| counter.load(Ordering::Relaxed))
            .sum()
    }
}
