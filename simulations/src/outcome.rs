//! Measures a finished run, and formats the figures.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use compeer_protocol::Edition;
use serde::Serialize;

use crate::{
    checks::Audit,
    keeping::KeepingOutcome,
    network::traffic::TrafficKind,
    node_outcome::{NodeOutcome, delay_ms},
    scenario::Strategy,
    script::ArticleKind,
    violation::Violation,
    witness::{CopyState, Witness},
    world::World,
};

/// The number of steps in the curve of convergence.
const POINTS: usize = 240;

/// The measurements of one run of a scenario with one strategy. `docs/simulating.md` explains their JSON form.
#[derive(Debug, Serialize)]
pub struct Outcome {
    pub(crate) strategy: Strategy,
    pub(crate) seed: u64,
    pub(crate) nodes: usize,
    pub(crate) articles: usize,
    pub(crate) converged: bool,
    pub(crate) missing: u64,
    /// The copies that nodes want and lack, but could not get from any honest node that they can reach.
    pub(crate) unreachable: u64,
    /// The copies at all living nodes together.
    pub(crate) held: u64,
    pub(crate) trace_hash: String,
    /// The checks that failed, with the first few failures of each.
    pub violations: Vec<Violation>,
    simulated_s: u64,
    last_arrival_s: f64,
    pub(crate) delay_ms: Option<Delays>,
    pub(crate) bytes: Bytes,
    relayed_bytes: u64,
    /// How many articles have each number of copies.
    pub(crate) copies: BTreeMap<usize, u64>,
    pub(crate) spam: Spam,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) keeping: Option<KeepingOutcome>,
    /// The curve of convergence. Each point is a time in seconds, and the share of the copies due by then that had
    /// arrived.
    pub(crate) convergence: Vec<(f64, f64)>,
    pub(crate) per_node: Vec<NodeOutcome>,
}

/// Statistics of the time from a post's first acknowledgement to its arrival at each other node.
#[derive(Debug, Serialize)]
pub(crate) struct Delays {
    median: u64,
    p90: u64,
    p99: u64,
    max: u64,
    /// Every percentile, from the 0th to the 100th, of the time that an article took to reach a node, in milliseconds.
    pub(crate) percentiles: Vec<u64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Bytes {
    pub(crate) articles: u64,
    pub(crate) reconcile: u64,
    pub(crate) news: u64,
    pub(crate) notices: u64,
    pub(crate) handshakes: u64,
}

/// How many spams were posted, and how many each edition holds at the average node.
#[derive(Debug, Serialize)]
pub(crate) struct Spam {
    pub(crate) posted: usize,
    pub(crate) at_end: BTreeMap<Edition, f64>,
    pub(crate) ever: BTreeMap<Edition, f64>,
}

/// The times of all the copies that nodes are due, in milliseconds from the start of the run. Each list is sorted.
#[derive(Default)]
struct CopyTimes {
    /// When each copy became due: once the article had been written and the node had started.
    due: Vec<u64>,
    /// When each copy arrived, for those that did.
    arrived: Vec<u64>,
    /// How long each copy of a post took to arrive, at the nodes that had started before it was written.
    delays: Vec<u64>,
}

impl CopyTimes {
    fn of(world: &World, witness: &Witness) -> Self {
        let mut times = Self::default();
        Audit { world, witness }.each_due(|node, article| times.add(world, witness, node, article));
        times.due.sort_unstable();
        times.arrived.sort_unstable();
        times.delays.sort_unstable();
        times
    }

    fn add(&mut self, world: &World, witness: &Witness, node: usize, article: usize) {
        let (written, _) = witness.first_stored[article].unwrap_or_default();
        let written_ms = written.as_millis() as u64;
        let started_ms = world.profiles[node].kind.joins.unwrap_or_default().0.as_millis() as u64;
        self.due.push(written_ms.max(started_ms));
        let copy = witness.copies[node][article];
        if copy.state == CopyState::Absent {
            return;
        }
        self.arrived.push(copy.arrived_ms.max(started_ms));
        self.delays.extend(delay_ms(world, witness, node, article));
    }
}

impl Outcome {
    pub(crate) fn of(world: &World) -> Self {
        let witness = &*world.witness.lock();
        let CopyTimes { due, arrived, delays } = CopyTimes::of(world, witness);
        let last_ms = arrived.last().copied().unwrap_or_default();
        let traffic = world.net.traffic();
        let per_node = NodeOutcome::of_each(world, witness);
        Self {
            strategy: world.strategy,
            seed: world.scenario.seed,
            nodes: world.profiles.len(),
            articles: world.script.articles.len(),
            converged: due.len() == arrived.len(),
            missing: (due.len() - arrived.len()) as u64,
            unreachable: per_node.iter().map(|node| node.unreachable).sum(),
            held: per_node.iter().map(|node| node.held).sum(),
            trace_hash: world.net.trace_hash(),
            violations: witness.violations.clone(),
            simulated_s: world.net.elapsed().as_secs(),
            last_arrival_s: last_ms as f64 / 1000.0,
            delay_ms: Delays::of(&delays),
            bytes: Bytes {
                articles: traffic.bytes_of(TrafficKind::Articles),
                reconcile: traffic.bytes_of(TrafficKind::Reconcile),
                news: traffic.bytes_of(TrafficKind::News),
                notices: traffic.bytes_of(TrafficKind::Notices),
                handshakes: traffic.bytes_of(TrafficKind::Handshakes),
            },
            relayed_bytes: traffic.relayed,
            copies: articles_by_copy_count(witness),
            spam: Spam::of(world, witness),
            keeping: KeepingOutcome::of(witness),
            convergence: convergence(&due, &arrived, last_ms.max(world.scenario.duration.0.as_millis() as u64)),
            per_node,
        }
    }

    /// Returns the main figures, each with its name, formatted for a person to read.
    pub fn figures(&self) -> Vec<(&'static str, String)> {
        let size = |bytes: u64| format_bytes(bytes as f64);
        let delay = |pick: fn(&Delays) -> u64| {
            self.delay_ms.as_ref().map_or("-".into(), |delays| format_duration(pick(delays) as f64))
        };
        let Bytes { articles, reconcile, news, notices, handshakes } = self.bytes;
        let converged = match (self.converged, self.strategy) {
            (true, _) => "yes",
            (false, Strategy::Pyramid) => "no",
            (false, _) => "no (not promised)",
        };
        let mut figures = vec![
            ("Strategy", self.strategy.title().into()),
            ("Converged", converged.into()),
            ("Copies missing", self.missing.to_string()),
            ("Copies out of reach", self.unreachable.to_string()),
            ("Last arrival", format_duration(self.last_arrival_s * 1000.0)),
            ("Delay, median", delay(|delays| delays.median)),
            ("Delay, 99th percentile", delay(|delays| delays.p99)),
            ("Fewest copies", self.copies.keys().next().map_or("-".into(), usize::to_string)),
            ("Bytes of articles", size(articles)),
            ("Bytes to find them", size(reconcile + news)),
            ("Other bytes", size(notices + handshakes)),
        ];
        if let Some(keeping) = &self.keeping {
            figures.extend([
                ("Members dead", keeping.deaths.to_string()),
                ("Articles lost", keeping.lost.to_string()),
                ("Share lost", format!("{:.1}%", keeping.lost as f64 * 100.0 / self.articles.max(1) as f64)),
                ("Articles at risk", keeping.at_risk.to_string()),
                ("Copied since a death", size(keeping.repair_bytes)),
            ]);
        }
        if self.spam.posted > 0 {
            let counts = Edition::ALL.map(|edition| format!("{:.0}", self.spam.at_end[&edition]));
            figures.push(("Spam in Cur/Pur/Raw", counts.join("/")));
        }
        figures.push(("Checks", if self.violations.is_empty() { "passed" } else { "FAILED" }.into()));
        figures
    }

    /// Returns one line that says what was run: the numbers of nodes and articles, and the seed.
    pub fn setting(&self) -> String {
        format!("{} nodes, {} articles, seed {}", self.nodes, self.articles, self.seed)
    }
}

pub(crate) fn format_bytes(bytes: f64) -> String {
    ByteSize(bytes as u64).display().si().to_string()
}

/// Formats a number of milliseconds in the largest unit that it reaches, such as `1.5 min`.
pub(crate) fn format_duration(ms: f64) -> String {
    let units = [(3_600_000.0, "h"), (60_000.0, "min"), (1000.0, "s")];
    let (size, unit) = units.into_iter().find(|&(size, _)| ms >= size).unwrap_or((1.0, "ms"));
    format!("{} {unit}", (ms / size * 10.0).round() / 10.0)
}

fn convergence(due: &[u64], arrived: &[u64], end_ms: u64) -> Vec<(f64, f64)> {
    let point = |n: usize| {
        let ms = end_ms as f64 * n as f64 / POINTS as f64;
        let [due, arrived] = [due, arrived].map(|times| times.partition_point(|&time| time as f64 <= ms) as f64);
        (ms / 1000.0, if due > 0.0 { arrived / due } else { 1.0 })
    };
    (0..=POINTS).map(point).collect()
}

/// Returns how many articles have each number of copies. Articles that were taken down are left out.
fn articles_by_copy_count(witness: &Witness) -> BTreeMap<usize, u64> {
    let mut counts = vec![0; witness.article_count()];
    for (_, copies) in witness.copies.iter().enumerate().filter(|(node, _)| !witness.deaths.contains_key(node)) {
        for (count, copy) in counts.iter_mut().zip(copies) {
            if matches!(copy.state, CopyState::Held(_)) {
                *count += 1;
            }
        }
    }
    let mut histogram = BTreeMap::new();
    for (article, count) in counts.into_iter().enumerate() {
        if !witness.taken_down.contains(&article) {
            *histogram.entry(count).or_default() += 1;
        }
    }
    histogram
}

impl Delays {
    fn of(sorted: &[u64]) -> Option<Self> {
        let last = sorted.len().checked_sub(1)?;
        let at: Vec<_> = (0..=100).map(|percent| sorted[last * percent / 100]).collect();
        Some(Self { median: at[50], p90: at[90], p99: at[99], max: at[100], percentiles: at })
    }
}

impl Spam {
    fn of(world: &World, witness: &Witness) -> Self {
        let spam: Vec<_> =
            (0..witness.article_count()).filter(|&n| matches!(world.script.kinds[n], ArticleKind::Spam(..))).collect();
        let copies = || witness.copies.iter().flat_map(|copies| spam.iter().map(|&article| copies[article]));
        let mean = |count: usize| count as f64 / witness.copies.len() as f64;
        let at_end = |edition: Edition| {
            copies().filter(|copy| matches!(copy.state, CopyState::Held(own) if edition.holds(own))).count()
        };
        let ever =
            |edition: Edition| copies().filter(|copy| copy.narrowest.is_some_and(|own| edition.holds(own))).count();
        Self {
            posted: spam.len(),
            at_end: Edition::ALL.map(|edition| (edition, mean(at_end(edition)))).into(),
            ever: Edition::ALL.map(|edition| (edition, mean(ever(edition)))).into(),
        }
    }
}
