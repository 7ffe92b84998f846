//! Scenarios: the TOML files that say what is to be simulated. `docs/simulating.md` explains each key.

mod built_in;
pub(crate) mod values;

use std::{path::PathBuf, time::Duration};

pub use built_in::{BUILT_IN, DISPUTES, KEEPING, RANDOM, built_in};
use bytesize::ByteSize;
use compeer_peering::{line_at, parse_toml};
use compeer_protocol::{
    Day, Edition, Wildmat,
    keeping::{KeepingRules, Pledge},
};
use serde::{Deserialize, Serialize};
use toml::Spanned;
use values::{ClockError, Count, Rate, Share, Span};

const MAX_NODES: usize = 4000;
const MAX_ARTICLES: usize = 1_000_000;
const MAX_JUNK: usize = 10_000;
const LONGEST_WITHOUT_KEEPING: Duration = Duration::from_secs(14 * 86_400);
/// The limit on nodes times articles. The witness keeps a few bytes for each such pair.
const MAX_PAIRS: usize = 100_000_000;
/// The most `[[kind]]` sections that a scenario may have, and the most sections for each sort of fault.
const MAX_SECTIONS: usize = 32;

/// What is to be simulated: a network of nodes, the articles that they carry, and the faults that strike them.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    #[serde(rename = "version")]
    _version: Count<1, 1>,
    /// A description of the scenario, in one line.
    pub about: String,
    /// The seed from which every random choice of a run follows.
    pub seed: u64,
    /// The strategies to compare. The scenario is run once with each.
    pub strategies: Vec<Strategy>,
    pub(crate) nodes: Count<2, MAX_NODES>,
    pub(crate) duration: Span,
    pub(crate) network: Network,
    pub(crate) workload: Load,
    pub(crate) keeping: Option<Keeping>,
    pub(crate) kind: Vec<Spanned<Kind>>,
    pub(crate) partition: Vec<Spanned<Outage>>,
    pub(crate) crash: Vec<Spanned<Outage>>,
    pub(crate) churn: Vec<Spanned<Outage>>,
    pub(crate) death: Vec<Spanned<Outage>>,
    pub(crate) flood: Vec<Spanned<Burst>>,
    pub(crate) takedown: Vec<Spanned<Burst>>,
    pub(crate) clock: Vec<Spanned<WrongClock>>,
    pub(crate) forgery: Vec<Spanned<Burst>>,
    pub(crate) junk: Vec<Spanned<Burst>>,
    pub(crate) censor: Vec<Spanned<Burst>>,
    pub(crate) rival: Vec<Spanned<Burst>>,
    pub(crate) coup: Option<Coup>,
}

/// The way in which articles spread between the nodes of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// Nodes use the mesh: they sync by comparing pyramids, and gossip about what is new.
    Pyramid,
    /// Nodes send each other NNTP feeds of new articles only.
    Nntp,
    /// Nodes send each other NNTP feeds that offer the id of every article held, old or new.
    Ids,
}

/// The `[network]` section.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Network {
    pub(crate) topology: Topology,
    pub(crate) links: Count<1, 32>,
    /// The one-way delay between two average nodes.
    pub(crate) latency: Span,
    pub(crate) bandwidth: Rate,
    pub(crate) loss: Share,
}

/// The shape of the network, which decides which nodes can reach each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Topology {
    /// Every node can reach every other.
    Open,
    Random,
    Ring,
    Line,
    Star,
}

/// The `[workload]` section.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Load {
    pub(crate) history: Count<0, MAX_ARTICLES>,
    pub(crate) copies: Count<1, MAX_NODES>,
    pub(crate) posts: Count<0, MAX_ARTICLES>,
    pub(crate) groups: Count<1, 200>,
    pub(crate) archive: Option<PathBuf>,
}

/// The `[keeping]` section. With it, members pledge, and want only their shares unless they have an `interest`.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keeping {
    pub(crate) copies: Count<1, { KeepingRules::MAX_COPIES as usize }>,
    pub(crate) grace: Span,
    /// What each member pledges, unless its kind says otherwise.
    pub(crate) space: ByteSize,
    pub(crate) founder_space: Option<ByteSize>,
    pub(crate) founder_dies: Option<Span>,
}

impl Keeping {
    pub(crate) fn rules(&self) -> KeepingRules {
        KeepingRules { copies: self.copies.0 as u8, grace_s: self.grace.0.as_secs() as u32 }
    }
}

/// The `[coup]` section. The founder appoints stewards, and later turns against them, who then revoke it.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Coup {
    /// How many stewards there are to be, with the founder.
    pub(crate) stewards: Count<3, 7>,
    pub(crate) at: Span,
    /// How long the stewards take to start voting.
    pub(crate) lasts: Span,
}

/// A `[[kind]]` section, which describes some of the nodes. The founder is never among them.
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
    /// With `[keeping]`, a kind with a space of 0 pledges nothing, and wants what it would want without that section.
    pub(crate) space: Option<ByteSize>,
    pub(crate) zone: Option<String>,
    pub(crate) lie: Option<Lie>,
    pub(crate) defect: Option<Defect>,
}

/// How a dishonest member answers another member's pull.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Lie {
    /// The member offers articles, but never sends them.
    Withholds,
    /// The member falls silent when it is due to send articles.
    Stalls,
    /// The member sends other articles than were asked for.
    Forges,
    /// The member changes one bit in each message of answers.
    Babbles,
    /// The member claims its share, but has thrown the texts away. It makes up its proofs, and sends nothing.
    Boasts,
}

/// A deliberate fault in a node, which is there to prove that a check notices it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Defect {
    /// The node asks for no articles.
    Deaf,
    /// The node is sent everything, although its groups and edition are meant to be limited.
    Unbounded,
    /// A crash takes the node's disk back to how it was at the start.
    Forgetful,
    /// The node syncs again and again, without end.
    Restless,
    /// The node sheds all that it has, without any proof.
    Hasty,
    /// The node fetches everything, whatever it has pledged.
    Overfull,
    /// The node pledges, but never fetches its share.
    Idle,
    /// The node trusts nobody, though it is meant to.
    Distrustful,
    /// The node blocks the stewards, and so ignores whom they revoke.
    Loyal,
}

/// A `[[partition]]`, `[[crash]]`, `[[churn]]` or `[[death]]` section: a fault that strikes a share of the nodes.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Outage {
    pub(crate) at: Span,
    pub(crate) lasts: Span,
    pub(crate) share: Share,
}

/// A `[[clock]]` section. Some nodes restart with a wrong clock, which is later set right while they run.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WrongClock {
    pub(crate) at: Span,
    pub(crate) lasts: Span,
    pub(crate) share: Share,
    pub(crate) by: ClockError,
}

/// A section for a fault that concerns a number of articles, spread over a time: `[[flood]]`, `[[takedown]]`,
/// `[[forgery]]`, `[[rival]]`, `[[junk]]` or `[[censor]]`.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Burst {
    pub(crate) at: Span,
    #[serde(default)]
    pub(crate) lasts: Span,
    pub(crate) articles: Count<1, MAX_ARTICLES>,
}

impl Burst {
    /// Returns the time at which this share of the burst, from 0 to 1, has passed.
    pub(crate) fn time_at(&self, share: f64) -> Duration {
        self.at.0 + self.lasts.0.mul_f64(share)
    }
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
            keeping: None,
            kind: Vec::new(),
            partition: Vec::new(),
            crash: Vec::new(),
            churn: Vec::new(),
            death: Vec::new(),
            flood: Vec::new(),
            takedown: Vec::new(),
            clock: Vec::new(),
            forgery: Vec::new(),
            junk: Vec::new(),
            censor: Vec::new(),
            rival: Vec::new(),
            coup: None,
        }
    }
}

impl Default for Network {
    fn default() -> Self {
        Self {
            topology: Topology::Open,
            links: Count(6),
            latency: Span(Duration::from_millis(40)),
            bandwidth: Rate(ByteSize::mb(10)),
            loss: Share(0.0),
        }
    }
}

impl Default for Load {
    fn default() -> Self {
        Self { history: Count(1000), copies: Count(1), posts: Count(100), groups: Count(24), archive: None }
    }
}

impl Scenario {
    /// Parses and checks a scenario in TOML. Where one line is at fault, the error names it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let scenario: Self = parse_toml(text)?;
        if let Err(Mistake { offset, message }) = scenario.check_sections() {
            return Err(format!("line {}: {message}", line_at(text, offset)));
        }
        scenario.check_size()?;
        Ok(scenario)
    }

    /// Sets the number of nodes, if one is given. Either way it checks the scenario's size and its strategies again,
    /// which the caller may have changed.
    pub fn with_nodes(mut self, nodes: Option<usize>) -> Result<Self, String> {
        if let Some(nodes) = nodes {
            self.nodes = Count::try_from(nodes as u64).map_err(|mistake| format!("nodes: {mistake}"))?;
        }
        self.check_size()?;
        Ok(self)
    }

    /// Returns the path of the archive whose articles the scenario replays, if it has one, so that it can be changed.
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
        if let Some(keeping) = &self.keeping {
            if !keeping.rules().is_valid() {
                return Err("[keeping] needs a grace from 1s to 366d".into());
            }
            if self.strategies != [Strategy::Pyramid] {
                return Err("[keeping] works only with the strategy pyramid".into());
            }
            if keeping.founder_dies.is_some_and(|time| time.0 > self.duration.0) {
                return Err("founder_dies is past the scenario's end: make it earlier".into());
            }
        } else if !self.death.is_empty()
            || self.kind.iter().any(|kind| kind.get_ref().space.is_some() || kind.get_ref().zone.is_some())
        {
            return Err("[[death]], `space` and `zone` need a [keeping] section".into());
        } else if self.duration.0 > LONGEST_WITHOUT_KEEPING {
            return Err(
                "the duration is over 14 days, which needs [keeping]: note that M is months, and m minutes".into()
            );
        }
        if let Some(coup) = &self.coup {
            self.check_coup(coup)?;
        }
        let are_distinct = self.strategies.iter().enumerate().all(|(n, one)| !self.strategies[..n].contains(one));
        if self.strategies.is_empty() || !are_distinct {
            return Err("strategies must name one or more of pyramid, nntp and ids, each once".into());
        }
        Ok(())
    }

    fn check_coup(&self, coup: &Coup) -> Result<(), String> {
        if self.strategies != [Strategy::Pyramid] || self.network.topology != Topology::Open {
            Err("[coup] works only with the strategy pyramid and the topology open".into())
        } else if self.keeping.is_some() || !self.takedown.is_empty() {
            Err("[coup] cannot go with [keeping] or [[takedown]], whose checks rely on the founder".into())
        } else if coup.at.0 + coup.lasts.0 > self.duration.0 {
            Err("[coup] goes on past the scenario's end: make it earlier, or `duration` longer".into())
        } else {
            Ok(())
        }
    }

    /// Checks the sections for kinds and for faults, and returns the first mistake.
    fn check_sections(&self) -> Result<(), Mistake> {
        check_section_count(&self.kind)?;
        let mut shares = 0.0;
        for section in &self.kind {
            let kind = section.get_ref();
            if let Some(message) = kind.mistake() {
                return Err(Mistake::in_section(section, message));
            }
            shares += kind.share.unwrap_or_default().0;
            if shares > 1.0 + 1e-9 {
                return Err(Mistake::in_section(section, "the kinds' shares add up to more than 1: lower one"));
            }
            self.check_end(section, kind.joins.unwrap_or_default().0)?;
        }
        for outages in [&self.partition, &self.crash, &self.churn, &self.death] {
            self.check_faults(outages, |outage| outage.at.0 + outage.lasts.0)?;
        }
        self.check_faults(&self.clock, |clock| clock.at.0 + clock.lasts.0)?;
        for bursts in [&self.flood, &self.takedown, &self.forgery, &self.junk, &self.censor, &self.rival] {
            self.check_faults(bursts, |burst| burst.at.0 + burst.lasts.0)?;
        }
        Ok(())
    }

    /// Checks that there are not too many faults of one sort, and that each ends within the scenario.
    fn check_faults<T>(&self, sections: &[Spanned<T>], end_of: fn(&T) -> Duration) -> Result<(), Mistake> {
        check_section_count(sections)?;
        for section in sections {
            self.check_end(section, end_of(section.get_ref()))?;
        }
        Ok(())
    }

    fn check_end<T>(&self, section: &Spanned<T>, end: Duration) -> Result<(), Mistake> {
        if end > self.duration.0 {
            let message = "this goes on past the scenario's end: make it earlier, or `duration` longer";
            return Err(Mistake::in_section(section, message));
        }
        Ok(())
    }
}

/// A mistake in one section of a scenario.
struct Mistake {
    /// The offset in the scenario's text at which the section starts.
    offset: usize,
    message: String,
}

impl Mistake {
    fn in_section<T>(section: &Spanned<T>, message: &str) -> Self {
        Self { offset: section.span().start, message: message.to_owned() }
    }
}

fn check_section_count<T>(sections: &[Spanned<T>]) -> Result<(), Mistake> {
    match sections.get(MAX_SECTIONS) {
        Some(section) => Err(Mistake::in_section(section, &format!("there may be {MAX_SECTIONS} such sections"))),
        None => Ok(()),
    }
}

impl Kind {
    fn mistake(&self) -> Option<&'static str> {
        let needs_the_mesh = self.nat || self.lie.is_some() || self.since.is_some() || self.until.is_some();
        if self.count.is_some() == self.share.is_some() {
            Some("give this kind either a `count` or a `share`")
        } else if self.legacy && needs_the_mesh {
            Some("a legacy node cannot have `nat`, `lie`, `since` or `until`: make it two kinds")
        } else if self.zone.as_ref().is_some_and(|zone| !(1..=Pledge::MAX_ZONE_BYTES).contains(&zone.len())) {
            Some("a `zone` has from 1 to 64 bytes")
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
    /// Returns the strategy's name as reports show it.
    pub fn title(self) -> &'static str {
        ["Pyramid sync", "NNTP flooding", "Every id"][self as usize]
    }
}
