//! What the operator chose, as far as peering needs it. Fields are named as in `compeer.toml`.

use std::{collections::BTreeMap, fmt, net::IpAddr, str::FromStr, time::Duration};

use bytesize::ByteSize;
use compeer_protocol::{Edition, Grade, InvalidValue, PathName, Scope, Wildmat, article::SizeLimits, mesh::NodeId};
use humantime_serde::re::humantime;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::{
    GateRules,
    mesh::{MemberRules, MeshRules},
    nntp::{Credentials, ServerAddress},
};

/// The settings in force.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The node's name in `Path`.
    pub name: PathName,
    /// Sizes.
    pub limits: Limits,
    /// What is taken in.
    pub policy: Policy,
    /// As the operator wants it, which may not have been applied.
    pub curation: crate::curation::Policy,
    /// Who may connect.
    pub gate: GateRules,
    /// NNTP peers, by name.
    pub peers: BTreeMap<PathName, NntpPeer>,
    /// How it takes part in its federation.
    pub mesh: MeshRules,
    /// Exceptions for single members.
    pub members: BTreeMap<NodeId, MemberRules>,
}

/// What is taken in.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// For articles whose author asks that they not be archived.
    pub x_no_archive: NoArchive,
}

/// What to do about `X-No-Archive: yes`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoArchive {
    /// Treat it as any other article.
    #[default]
    Keep,
    /// Take it by no route.
    Refuse,
}

/// Sizes.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The largest article taken in by any route.
    pub max_article: ByteSize,
    /// The groups to which files may be posted.
    pub data_groups: Wildmat,
    /// The largest article that is only in those.
    pub max_data_article: ByteSize,
    /// Backfills pause when the disk has less room than this.
    pub min_free: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_article: ByteSize::mib(4),
            data_groups: "data.*".parse().expect("it is a wildmat"),
            max_data_article: ByteSize::mib(48),
            min_free: ByteSize::mib(512),
        }
    }
}

impl Limits {
    /// Those on articles.
    pub fn sizes(&self) -> SizeLimits {
        let [text_bytes, data_bytes] = [self.max_article, self.max_data_article].map(|size| size.as_u64() as usize);
        SizeLimits { text_bytes, data_bytes, data_groups: self.data_groups.clone() }
    }
}

/// A news server that feeds this node, is fed by it, or both.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NntpPeer {
    /// Where it may feed from.
    pub from: Vec<Network>,
    /// Where it is fed.
    pub to: Option<ServerAddress>,
    /// The groups exchanged with it, which it may also create.
    pub groups: Wildmat,
    /// The widest edition that it gets.
    pub edition: Edition,
    /// How free of spam it is.
    pub grade: Grade,
    /// The largest article that it gets.
    #[serde(serialize_with = "exact_size")]
    pub max_article: Option<ByteSize>,
    /// Whether it also gets what was imported or backfilled.
    pub history: bool,
    /// Whether it gets only this node's own posts, by `POST`.
    pub post: bool,
    /// The most that are opened to it.
    pub connections: u8,
    /// To get in there.
    pub credentials: Credentials,
}

impl Default for NntpPeer {
    fn default() -> Self {
        Self {
            from: Vec::new(),
            to: None,
            groups: Wildmat::default(),
            edition: Edition::Cur,
            grade: Grade::default(),
            max_article: None,
            history: false,
            post: false,
            connections: 4,
            credentials: Credentials::default(),
        }
    }
}

impl NntpPeer {
    /// What it may have.
    pub fn scope(&self) -> Scope {
        Scope::of(self.edition).in_groups(&self.groups)
    }
}

impl Settings {
    /// The peer that feeds from an address: the one that names it most narrowly, and of those the first by name.
    pub fn peer_at(&self, address: IpAddr) -> Option<(&PathName, &NntpPeer)> {
        let narrowness =
            |peer: &NntpPeer| peer.from.iter().filter(|net| net.has(address)).map(|net| net.0.prefix_len()).max();
        self.peers.iter().rev().filter(|(_, peer)| narrowness(peer).is_some()).max_by_key(|(_, peer)| narrowness(peer))
    }
}

/// One IP address, or a range in CIDR notation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Network(IpNet);

impl Network {
    /// Whether the address is in it.
    pub fn has(&self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }
}

impl FromStr for Network {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(|address| address.to_canonical().into()));
        network.map(Self).map_err(|_| InvalidValue::new(text, "an IP address, or a range such as 192.0.2.0/24"))
    }
}

impl TryFrom<String> for Network {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, InvalidValue> {
        text.parse()
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.prefix_len() == self.0.max_prefix_len() { self.0.addr().fmt(f) } else { self.0.fmt(f) }
    }
}

impl From<Network> for String {
    fn from(network: Network) -> Self {
        network.to_string()
    }
}

/// A length of time, such as `30d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Age(pub(crate) Duration);

impl TryFrom<String> for Age {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, InvalidValue> {
        // Whoever writes "6m" may mean months.
        let is_ambiguous = text.split(|c: char| !c.is_alphabetic()).any(|unit| unit.eq_ignore_ascii_case("m"));
        let allowed = Duration::from_secs(1)..=Duration::from_secs(1000 * 366 * 86_400);
        let age = humantime::parse_duration(&text)
            .ok()
            .filter(|age| !is_ambiguous && allowed.contains(age) && age.subsec_nanos() == 0);
        age.map(Self)
            .ok_or_else(|| InvalidValue::new(&text, "a time such as \"90min\", \"30d\", \"6months\" or \"2y\""))
    }
}

impl From<Age> for String {
    fn from(age: Age) -> Self {
        age.to_string()
    }
}

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(31_557_600, "y"), (2_630_016, "months"), (86_400, "d"), (3600, "h"), (60, "min")];
        let (size, unit) =
            units.into_iter().find(|(size, _)| self.0.as_secs().is_multiple_of(*size)).unwrap_or((1, "s"));
        write!(f, "{}{unit}", self.0.as_secs() / size)
    }
}

/// A size's own text is rounded.
pub(crate) fn exact_size<S: serde::Serializer>(size: &Option<ByteSize>, serializer: S) -> Result<S::Ok, S::Error> {
    size.map(|size| size.as_u64()).serialize(serializer)
}
