//! What is to be simulated, as a person writes it.

mod built_in;
mod values;

use std::{path::PathBuf, time::Duration};

pub use built_in::{BUILT_IN, RANDOM, built_in};
use bytesize::ByteSize;
use compeer_peering::{line_at, parse_toml};
use compeer_protocol::{Day, Edition, Wildmat};
use serde::{Deserialize, Serialize};
use toml::Spanned;
pub(crate) use values::{ClockError, Count, Rate, Share, Span};

const MAX_NODES: usize = 4000;
const MAX_ARTICLES: usize = 1_000_000;
const MAX_JUNK: usize = 10_000;
/// The checkers keep a few bytes for each node and article.
const MAX_PAIRS: usize = 100_000_000;
/// Of kinds, and of faults of one sort.
const MAX_SECTIONS: usize = 32;

/// A network, a workload, and what goes wrong.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    #[serde(rename = "version")]
    _version: Count<1, 1>,
    /// One line.
    pub about: String,
    /// All chance follows from it.
    pub seed: u64,
    /// Each is run in turn.
    pub strategies: Vec<Strategy>,
    pub(crate) nodes: Count<2, MAX_NODES>,
    pub(crate) duration: Span,
    pub(crate) network: Network,
    pub(crate) workload: Load,
    pub(crate) kind: Vec<Spanned<Kind>>,
    pub(crate) partition: Vec<Spanned<Outage>>,
    pub(crate) crash: Vec<Spanned<Outage>>,
    pub(crate) churn: Vec<Spanned<Outage>>,
    pub(crate) flood: Vec<Spanned<Burst>>,
    pub(crate) takedown: Vec<Spanned<Burst>>,
    pub(crate) clock: Vec<Spanned<WrongClock>>,
    pub(crate) forgery: Vec<Spanned<Burst>>,
    pub(crate) junk: Vec<Spanned<Burst>>,
    pub(crate) censor: Vec<Spanned<Burst>>,
}

/// How articles spread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// The mesh: pyramid sync, with gossip.
    Pyramid,
    /// NNTP feeds of what is new.
    Nntp,
    /// NNTP feeds that offer every id held.
    Ids,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Network {
    pub(crate) topology: Topology,
    pub(crate) links: Count<1, 32>,
    /// One way, between two average nodes.
    pub(crate) latency: Span,
    pub(crate) bandwidth: Rate,
    pub(crate) loss: Share,
}

/// Who can reach whom.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Topology {
    Open,
    Random,
    Ring,
    Line,
    Star,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Load {
    pub(crate) history: Count<0, MAX_ARTICLES>,
    pub(crate) copies: Count<1, MAX_NODES>,
    pub(crate) posts: Count<0, MAX_ARTICLES>,
    pub(crate) groups: Count<1, 200>,
    pub(crate) archive: Option<PathBuf>,
}

/// Some of the nodes. The founder is never among them.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Kind {
    pub(crate) count: Option<Count<0, MAX_NODES>>,
    pub(crate) share: Option<Share>,
    pub(crate) edition: Option<Edition>,
    pub(crate) groups: Wildmat,
    pub(crate) interest: Option<Share>,
    pub(crate) since: Option<Day>,
    pub(crate) until: Option<Day>,
    pub(crate) holds: Share,
    pub(crate) joins: Option<Span>,
    pub(crate) latency: Option<Span>,
    pub(crate) bandwidth: Option<Rate>,
    pub(crate) nat: bool,
    pub(crate) legacy: bool,
    pub(crate) lie: Option<Lie>,
    pub(crate) defect: Option<Defect>,
}

/// What a node does in place of sending what it is asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Lie {
    Withholds,
    Stalls,
    Forges,
    Babbles,
}

/// A way of being broken that a checker must notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Defect {
    /// It asks for nothing.
    Deaf,
    /// It is let in without its limits.
    Unbounded,
    /// A crash takes its disk back to the start.
    Forgetful,
    /// It syncs without end.
    Restless,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Outage {
    pub(crate) at: Span,
    pub(crate) lasts: Span,
    pub(crate) share: Share,
}

/// Some nodes restart with a wrong clock, which is later set right while they run.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WrongClock {
    pub(crate) at: Span,
    pub(crate) lasts: Span,
    pub(crate) share: Share,
    pub(crate) by: ClockError,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Burst {
    pub(crate) at: Span,
    #[serde(default)]
    pub(crate) lasts: Span,
    pub(crate) articles: Count<1, MAX_ARTICLES>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            _version: Count(1),
            about: String::new(),
            seed: 1,
            strategies: vec![Strategy::Pyramid],
            nodes: Count(20),
            duration: Span(Duration::from_secs(3600)),
            network: Network::default(),
            workload: Load::default(),
            kind: Vec::new(),
            partition: Vec::new(),
            crash: Vec::new(),
            churn: Vec::new(),
            flood: Vec::new(),
            takedown: Vec::new(),
            clock: Vec::new(),
            forgery: Vec::new(),
            junk: Vec::new(),
            censor: Vec::new(),
        }
    }
}

impl Default for Network {
    fn default() -> Self {
        let (latency, bandwidth) = (Span(Duration::from_millis(40)), Rate(ByteSize::mb(10)));
        Self { topology: Topology::Open, links: Count(6), latency, bandwidth, loss: Share(0.0) }
    }
}

impl Default for Load {
    fn default() -> Self {
        Self { history: Count(1000), copies: Count(1), posts: Count(100), groups: Count(24), archive: None }
    }
}

impl Scenario {
    /// Reads TOML. A mistake is named with its line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let scenario: Self = parse_toml(text)?;
        scenario.check_sections().map_err(|(offset, mistake)| format!("line {}: {mistake}", line_at(text, offset)))?;
        scenario.check_size().map(|()| scenario)
    }

    /// The same, with so many nodes if that is given. It checks the strategies again.
    pub fn with_nodes(self, nodes: Option<usize>) -> Result<Self, String> {
        let nodes = nodes.map_or(Ok(self.nodes), |nodes| Count::try_from(nodes as u64));
        let scenario = Self { nodes: nodes.map_err(|mistake| format!("nodes: {mistake}"))?, ..self };
        scenario.check_size().map(|()| scenario)
    }

    /// The archive that it replays, if any.
    pub fn archive_mut(&mut self) -> Option<&mut PathBuf> {
        self.workload.archive.as_mut()
    }

    fn check_size(&self) -> Result<(), String> {
        let junk: usize = self.junk.iter().map(|junk| junk.get_ref().articles.0).sum();
        if junk > MAX_JUNK {
            return Err(format!("it may have {MAX_JUNK} articles of junk, since each is large: use fewer"));
        }
        let bursts = self.flood.iter().chain(&self.forgery).chain(&self.junk);
        let spam: usize = bursts.map(|burst| burst.get_ref().articles.0).sum();
        let articles = self.workload.history.0 + self.workload.posts.0 + spam;
        if articles > MAX_ARTICLES || articles * self.nodes.0 > MAX_PAIRS {
            return Err(format!(
                "it may have {MAX_ARTICLES} articles, and {MAX_PAIRS} nodes times articles: use fewer"
            ));
        }
        let are_distinct = self.strategies.iter().enumerate().all(|(n, one)| !self.strategies[..n].contains(one));
        if self.strategies.is_empty() || !are_distinct {
            return Err("strategies must name one or more of pyramid, nntp and ids, each once".into());
        }
        Ok(())
    }

    fn check_sections(&self) -> Result<(), (usize, String)> {
        let too_late = |end: Duration| {
            (end > self.duration.0)
                .then_some("this goes on past the scenario's end: make it earlier, or `duration` longer")
        };
        let mut shares = 0.0;
        check_each(&self.kind, |kind| {
            shares += kind.share.unwrap_or_default().0;
            kind.mistake()
                .or((shares > 1.0 + 1e-9).then_some("the kinds' shares add up to more than 1: lower one"))
                .or(too_late(kind.joins.unwrap_or_default().0))
        })?;
        for outages in [&self.partition, &self.crash, &self.churn] {
            check_each(outages, |outage| too_late(outage.at.0 + outage.lasts.0))?;
        }
        check_each(&self.clock, |clock| too_late(clock.at.0 + clock.lasts.0))?;
        [&self.flood, &self.takedown, &self.forgery, &self.junk, &self.censor]
            .into_iter()
            .try_for_each(|bursts| check_each(bursts, |burst| too_late(burst.at.0 + burst.lasts.0)))
    }
}

fn check_each<T>(
    sections: &[Spanned<T>],
    mut mistake: impl FnMut(&T) -> Option<&'static str>,
) -> Result<(), (usize, String)> {
    if let Some(section) = sections.get(MAX_SECTIONS) {
        return Err((section.span().start, format!("there may be {MAX_SECTIONS} such sections")));
    }
    let first = sections.iter().find_map(|section| Some((section.span().start, mistake(section.get_ref())?.into())));
    first.map_or(Ok(()), Err)
}

impl Kind {
    fn mistake(&self) -> Option<&'static str> {
        let is_of_the_mesh = self.nat || self.lie.is_some() || self.since.is_some() || self.until.is_some();
        if self.count.is_some() == self.share.is_some() {
            Some("give this kind either a `count` or a `share`")
        } else if self.legacy && is_of_the_mesh {
            Some("a legacy node cannot have `nat`, `lie`, `since` or `until`: make it two kinds")
        } else if self.groups.has_poison() {
            Some("`groups` cannot have a pattern with @: use ! instead")
        } else if self.until.is_some() && self.since > self.until {
            Some("`since` is after `until`: swap them")
        } else {
            None
        }
    }
}

impl Strategy {
    /// For a person.
    pub fn title(self) -> &'static str {
        ["Pyramid sync", "NNTP flooding", "Every id"][self as usize]
    }
}
