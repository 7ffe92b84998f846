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
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::host::now_ms;

/// Past these, further ones are counted as "other". Peers choose the names.
const MAX_FLOWS: usize = 2000;
const MAX_PATHS: usize = 500;
const MAX_PATH_BYTES: usize = 200;
/// When a data product was posted, more finely than `Injection-Date` can say.
pub const POSTED_MS: &str = "X-Posted-Ms";

/// It counts nothing until it is [started](Self::start).
#[derive(Default)]
pub struct Traffic {
    counts: OnceLock<Mutex<Counts>>,
    connections: Mutex<Vec<(PathName, Weak<AtomicUsize>)>>,
}

/// The counts so far. A peer is written as a [`Source`].
#[derive(Debug, Clone, Default)]
pub struct Counts {
    /// By peer and hierarchy.
    pub flows: BTreeMap<(String, String), Flow>,
    /// News, by peer and by the servers in its `Path`, nearest first.
    pub paths: BTreeMap<(String, String), u64>,
}

/// With one peer, in one hierarchy.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Flow {
    /// Articles that were new here.
    pub received: u64,
    /// Their size.
    pub received_bytes: u64,
    /// Articles that it took.
    pub sent: u64,
    /// Their size.
    pub sent_bytes: u64,
    /// Of those that came as news.
    pub latency: Latency,
}

/// From injection until durable here.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Latency {
    /// How many were measured.
    pub count: u64,
    /// In all.
    pub sum_ms: u64,
    /// The longest.
    pub max_ms: u64,
    /// How many took no longer than each of [`BOUNDS_MS`](Self::BOUNDS_MS).
    pub within: [u64; 10],
}

impl Latency {
    /// Of the histogram.
    pub const BOUNDS_MS: [u64; 10] = [50, 250, 1000, 2500, 5000, 15_000, 60_000, 300_000, 3_600_000, 86_400_000];

    fn add(&mut self, ms: u64) {
        (self.count, self.sum_ms, self.max_ms) = (self.count + 1, self.sum_ms.saturating_add(ms), self.max_ms.max(ms));
        self.within.iter_mut().zip(Self::BOUNDS_MS).for_each(|(count, bound)| *count += u64::from(ms <= bound));
    }
}

/// What is kept of an arrival until it is known to be new.
pub(crate) struct Sample {
    peer: String,
    hierarchy: String,
    bytes: u64,
    /// Of news: when it was injected, and its path.
    news: Option<(Option<u64>, String)>,
}

fn hierarchy(head: &Head<'_>) -> String {
    let first = head.get("Newsgroups").unwrap_or_default().iter().take_while(|byte| byte.is_ascii_alphanumeric());
    first.take(32).map(|&byte| char::from(byte)).collect()
}

fn injected_ms(head: &Head<'_>) -> Option<u64> {
    let dated = || u64::try_from(head.get("Injection-Date").and_then(Time::from_header).or(head.time())?.0 * 1000).ok();
    head.get(POSTED_MS).and_then(|value| str::from_utf8(value).ok()?.parse().ok()).or_else(dated)
}

fn path(head: &Head<'_>) -> String {
    let entries = head.get("Path").unwrap_or_default().split(|&byte| byte == b'!').map(<[u8]>::trim_ascii);
    let servers = entries.take_while(|entry| !entry.starts_with(b".POSTED") && entry != b"not-for-mail");
    let servers: Vec<_> = servers.filter(|entry| entry.first().is_some_and(u8::is_ascii_alphanumeric)).collect();
    servers.join(&b'!').into_iter().filter(u8::is_ascii_graphic).take(MAX_PATH_BYTES).map(char::from).collect()
}

fn entry<T: Default>(map: &mut BTreeMap<(String, String), T>, key: (String, String), limit: usize) -> &mut T {
    let has_room = map.len() < limit || map.contains_key(&key);
    map.entry(if has_room { key } else { (key.0, "other".into()) }).or_default()
}

impl Traffic {
    /// For a serving node.
    pub fn start(&self) {
        self.counts.get_or_init(Mutex::default);
    }

    /// So far.
    pub fn counts(&self) -> Counts {
        self.counts.get().map(|counts| counts.lock().clone()).unwrap_or_default()
    }

    pub(crate) fn samples(&self, arrivals: &[Arrival]) -> Vec<Sample> {
        let sample = |arrival: &Arrival| {
            let (head, source) = (arrival.article().head(), &arrival.origin().source);
            // Files and accounts are no peers, and their names are nobody's business.
            let peer = if matches!(source.route(), Route::Import | Route::Post) {
                Source::new(source.route(), "")
            } else {
                source.clone()
            };
            Sample {
                peer: peer.to_string(),
                hierarchy: hierarchy(&head),
                bytes: arrival.article().bytes().len() as u64,
                news: arrival.origin().live.then(|| (injected_ms(&head), path(&head))),
            }
        };
        self.counts.get().map(|_| arrivals.iter().map(sample).collect()).unwrap_or_default()
    }

    pub(crate) fn note_received(&self, samples: Vec<Sample>, outcomes: &[Outcome]) {
        let Some(mut counts) = self.counts.get().map(Mutex::lock) else { return };
        for (Sample { peer, hierarchy, bytes, news }, _) in
            samples.into_iter().zip(outcomes).filter(|(_, outcome)| **outcome == Outcome::Stored)
        {
            let flow = entry(&mut counts.flows, (peer.clone(), hierarchy), MAX_FLOWS);
            (flow.received, flow.received_bytes) = (flow.received + 1, flow.received_bytes + bytes);
            if let Some((injected, path)) = news {
                injected.into_iter().for_each(|injected| flow.latency.add(now_ms().saturating_sub(injected)));
                *entry(&mut counts.paths, (peer, path), MAX_PATHS) += 1;
            }
        }
    }

    pub(crate) fn note_sent(&self, peer: &Source, article: &[u8]) {
        let Some(mut counts) = self.counts.get().map(Mutex::lock) else { return };
        let flow = entry(&mut counts.flows, (peer.to_string(), hierarchy(&Head::parse(article))), MAX_FLOWS);
        (flow.sent, flow.sent_bytes) = (flow.sent + 1, flow.sent_bytes + article.len() as u64);
    }

    /// A number of connections with an NNTP peer, at first one. It counts for as long as it is kept.
    pub fn connections(&self, peer: &PathName) -> Arc<AtomicUsize> {
        let (count, mut all) = (Arc::new(AtomicUsize::new(1)), self.connections.lock());
        all.retain(|(_, count)| count.strong_count() > 0);
        all.push((peer.clone(), Arc::downgrade(&count)));
        count
    }

    /// All of those with one peer.
    pub fn connections_with(&self, peer: &PathName) -> usize {
        let all = self.connections.lock();
        all.iter()
            .filter(|(name, _)| name == peer)
            .filter_map(|(_, count)| count.upgrade())
            .map(|count| count.load(Ordering::Relaxed))
            .sum()
    }
}
