//! The sections of a scenario, with their defaults.

use std::{path::PathBuf, time::Duration};

use bytesize::ByteSize;
use compeer_protocol::{Day, Edition, Wildmat, keeping::KeepingRules};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::values::{ClockError, Count, Rate, Share, Span};

pub(crate) const MAX_NODES: usize = 4000;
pub(crate) const MAX_ARTICLES: usize = 1_000_000;
/// This is every band of groups in each year from 1979 to the start of a run.
pub(crate) const MAX_SHARDS: usize = 41 * 256;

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
    /// The pairs of nodes that can reach each other, for [`Topology::List`].
    pub(crate) list: Vec<[usize; 2]>,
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
    List,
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
    /// If there are any, they are the history, in place of `history` and `copies`.
    pub(crate) shards: Vec<HeldShard>,
}

impl Load {
    pub(crate) fn history_length(&self) -> usize {
        if self.shards.is_empty() { self.history.0 } else { self.shards.iter().map(|shard| shard.articles.0).sum() }
    }
}

/// Articles of one group and year, and the nodes that start with them.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HeldShard {
    pub(crate) articles: Count<1, MAX_ARTICLES>,
    pub(crate) holders: Vec<usize>,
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
    pub(crate) nodes: Vec<usize>,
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

/// A `[[partition]]`, `[[crash]]`, `[[churn]]` or `[[death]]` section: a fault that strikes some of the nodes.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Outage {
    pub(crate) at: Span,
    pub(crate) lasts: Span,
    pub(crate) share: Option<Share>,
    #[serde(default)]
    pub(crate) nodes: Vec<usize>,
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
            list: Vec::new(),
            links: Count(6),
            latency: Span(Duration::from_millis(40)),
            bandwidth: Rate(ByteSize::mb(10)),
            loss: Share(0.0),
        }
    }
}

impl Default for Load {
    fn default() -> Self {
        Self {
            history: Count(1000),
            copies: Count(1),
            posts: Count(100),
            groups: Count(24),
            archive: None,
            shards: Vec::new(),
        }
    }
}

impl Strategy {
    /// Returns the strategy's name as scenarios and commands write it.
    pub fn name(self) -> &'static str {
        ["pyramid", "nntp", "ids"][self as usize]
    }

    /// Returns the strategy's name as reports show it.
    pub fn title(self) -> &'static str {
        ["Pyramid sync", "NNTP flooding", "Every id"][self as usize]
    }
}
