//! The measurements of a run.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use compeer_protocol::Edition;
use serde::Serialize;

use crate::{
    Strategy, Violation,
    checks::Audit,
    network::Cargo,
    script::Birth,
    witness::{Fate, Witness},
    world::World,
};

/// Of the curve of convergence.
const POINTS: usize = 240;

/// What came of one strategy. `docs/simulating.md` explains its JSON.
#[derive(Debug, Serialize)]
pub struct Outcome {
    pub(crate) strategy: Strategy,
    pub(crate) seed: u64,
    pub(crate) nodes: usize,
    pub(crate) articles: usize,
    pub(crate) converged: bool,
    pub(crate) missing: u64,
    pub(crate) trace_hash: String,
    /// The first few of each check.
    pub violations: Vec<Violation>,
    simulated_s: u64,
    last_arrival_s: f64,
    pub(crate) delay_ms: Option<Delays>,
    pub(crate) bytes: Bytes,
    relayed_bytes: u64,
    /// How many articles have each number of copies.
    pub(crate) copies: BTreeMap<usize, u64>,
    pub(crate) spam: Spam,
    /// Seconds, and the share of the copies due by then that were there.
    pub(crate) convergence: Vec<(f64, f64)>,
}

/// From a post's acknowledgement to each further copy.
#[derive(Debug, Serialize)]
pub(crate) struct Delays {
    median: u32,
    p90: u32,
    p99: u32,
    max: u32,
    /// From 0 to 100.
    pub(crate) percentiles: Vec<u32>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Bytes {
    pub(crate) articles: u64,
    pub(crate) reconcile: u64,
    pub(crate) news: u64,
    pub(crate) notices: u64,
    pub(crate) handshakes: u64,
}

/// Of the average node, how many spams each edition holds.
#[derive(Debug, Serialize)]
pub(crate) struct Spam {
    pub(crate) posted: usize,
    pub(crate) at_end: BTreeMap<Edition, f64>,
    pub(crate) ever: BTreeMap<Edition, f64>,
}

impl Outcome {
    pub(crate) fn of(world: &World) -> Self {
        let (witness, articles) = (&*world.witness.lock(), &world.script.articles);
        let (mut due, mut arrived, mut delays) = (Vec::new(), Vec::new(), Vec::new());
        Audit { world, witness }.each_due(|node, article| {
            let (copy, (born, home)) = (witness.copies[node][article], witness.births[article].unwrap_or_default());
            let born_ms = born.as_millis() as u32;
            let there_ms = world.parts[node].kind.joins.unwrap_or_default().0.as_millis() as u32;
            due.push(born_ms.max(there_ms));
            if copy.fate != Fate::Absent {
                arrived.push(copy.arrived_ms.max(there_ms));
                let is_timed = matches!(articles[article].1, Birth::Post(_)) && node != home && there_ms <= born_ms;
                delays.extend(is_timed.then(|| copy.arrived_ms - born_ms));
            }
        });
        [&mut due, &mut arrived, &mut delays].into_iter().for_each(|times| times.sort_unstable());
        let last_ms = arrived.last().copied().unwrap_or_default();
        let (bytes, relayed_bytes) = world.net.with_traffic(|traffic| (traffic.bytes, traffic.relayed));
        let of = |cargo: Cargo| bytes[cargo as usize];
        Self {
            strategy: world.strategy,
            seed: world.scenario.seed,
            nodes: world.parts.len(),
            articles: articles.len(),
            converged: due.len() == arrived.len(),
            missing: (due.len() - arrived.len()) as u64,
            trace_hash: world.net.trace_hash(),
            violations: witness.violations.clone(),
            simulated_s: world.net.clock().as_secs(),
            last_arrival_s: f64::from(last_ms) / 1000.0,
            delay_ms: Delays::of(&delays),
            bytes: Bytes {
                articles: of(Cargo::Articles),
                reconcile: of(Cargo::Reconcile),
                news: of(Cargo::News),
                notices: of(Cargo::Notices),
                handshakes: of(Cargo::Handshakes),
            },
            relayed_bytes,
            copies: copies(witness),
            spam: Spam::of(world, witness),
            convergence: convergence(&due, &arrived, last_ms.max(world.scenario.duration.0.as_millis() as u32)),
        }
    }

    /// The main figures for a person, each with its name.
    pub fn figures(&self) -> Vec<(&'static str, String)> {
        let size = |bytes: u64| ByteSize(bytes).display().si().to_string();
        let delay =
            |pick: fn(&Delays) -> u32| self.delay_ms.as_ref().map_or("-".into(), |delays| span(pick(delays).into()));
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
            ("Last arrival", span(self.last_arrival_s * 1000.0)),
            ("Delay, median", delay(|delays| delays.median)),
            ("Delay, 99th percentile", delay(|delays| delays.p99)),
            ("Fewest copies", self.copies.keys().next().map_or("-".into(), usize::to_string)),
            ("Bytes of articles", size(articles)),
            ("Bytes to find them", size(reconcile + news)),
            ("Other bytes", size(notices + handshakes)),
        ];
        if self.spam.posted > 0 {
            let counts = Edition::ALL.map(|edition| format!("{:.0}", self.spam.at_end[&edition]));
            figures.push(("Spam in Cur/Pur/Raw", counts.join("/")));
        }
        figures.push(("Checks", if self.violations.is_empty() { "passed" } else { "FAILED" }.into()));
        figures
    }

    /// What was run, for a person.
    pub fn setting(&self) -> String {
        format!("{} nodes, {} articles, seed {}", self.nodes, self.articles, self.seed)
    }
}

/// In the unit that suits it.
pub(crate) fn span(ms: f64) -> String {
    let units = [(3_600_000.0, "h"), (60_000.0, "min"), (1000.0, "s")];
    let (size, unit) = units.into_iter().find(|&(size, _)| ms >= size).unwrap_or((1.0, "ms"));
    format!("{} {unit}", (ms / size * 10.0).round() / 10.0)
}

fn convergence(due: &[u32], arrived: &[u32], end_ms: u32) -> Vec<(f64, f64)> {
    let point = |n: usize| {
        let ms = f64::from(end_ms) * n as f64 / POINTS as f64;
        let [due, arrived] = [due, arrived].map(|times| times.partition_point(|&time| f64::from(time) <= ms) as f64);
        (ms / 1000.0, if due > 0.0 { arrived / due } else { 1.0 })
    };
    (0..=POINTS).map(point).collect()
}

fn copies(witness: &Witness) -> BTreeMap<usize, u64> {
    let (mut counts, mut histogram) = (vec![0; witness.births.len()], BTreeMap::new());
    for copies in &witness.copies {
        counts
            .iter_mut()
            .zip(copies)
            .for_each(|(count, copy)| *count += usize::from(matches!(copy.fate, Fate::Held(_))));
    }
    let kept = counts.into_iter().enumerate().filter(|(article, _)| !witness.taken_down.contains(article));
    kept.for_each(|(_, count)| *histogram.entry(count).or_default() += 1);
    histogram
}

impl Delays {
    fn of(sorted: &[u32]) -> Option<Self> {
        let last = sorted.len().checked_sub(1)?;
        let at: Vec<_> = (0..=100).map(|percent| sorted[last * percent / 100]).collect();
        Some(Self { median: at[50], p90: at[90], p99: at[99], max: at[100], percentiles: at })
    }
}

impl Spam {
    fn of(world: &World, witness: &Witness) -> Self {
        let spam: Vec<_> =
            (0..witness.births.len()).filter(|&n| matches!(world.script.articles[n].1, Birth::Spam(..))).collect();
        let copies = || witness.copies.iter().flat_map(|copies| spam.iter().map(|&article| copies[article]));
        let mean = |count: usize| count as f64 / witness.copies.len() as f64;
        let at_end = |edition: Edition| {
            copies().filter(|copy| matches!(copy.fate, Fate::Held(own) if edition.holds(own))).count()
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
