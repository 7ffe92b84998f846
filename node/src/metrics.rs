//! How the node is doing: for `compeer top`, and for Prometheus.

use std::{collections::BTreeMap, fmt::Display};

use anyhow::Result;
use compeer_peering::{Flow, Latency, now};
use compeer_protocol::{Edition, mesh::Tenure};
use serde::{Deserialize, Serialize};

use crate::{
    cli::commands::{member, peer, subscriber},
    service::node::Node,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct Metrics {
    pub(crate) editions: BTreeMap<Edition, u64>,
    pub(crate) free_bytes: u64,
    damaged: u64,
    pub(crate) peers: Vec<Peer>,
    pub(crate) flows: Vec<PeerFlow>,
    pub(crate) paths: Vec<Route>,
}

/// A member, an NNTP peer or a subscriber.
#[derive(Serialize, Deserialize)]
pub(crate) struct Peer {
    /// Such as `mesh:alder.example`.
    pub(crate) peer: String,
    pub(crate) connections: Option<u64>,
    /// Members fetch for themselves, so nothing waits for them.
    pub(crate) backlog: Option<u64>,
    pub(crate) lag_s: Option<u64>,
    pub(crate) error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PeerFlow {
    pub(crate) peer: String,
    pub(crate) hierarchy: String,
    #[serde(flatten)]
    pub(crate) flow: Flow,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) peer: String,
    pub(crate) path: String,
    pub(crate) articles: u64,
}

impl Metrics {
    pub(crate) fn of(node: &Node) -> Result<Self> {
        let (traffic, totals, members) = (node.site.traffic(), node.store().totals(), member::list(node)?);
        let (mut peers, mut names) = (Vec::new(), BTreeMap::new());
        for member in &members {
            // Members choose their own names, and two series must not have the same.
            let is_unique = members.iter().filter(|other| other.name == member.name).count() == 1;
            let peer = if is_unique {
                format!("mesh:{}", member.name)
            } else {
                format!("mesh:{}/{}", member.name, member.node.brief())
            };
            names.insert(format!("mesh:{}", &member.node.to_string()[..32]), peer.clone());
            let (link, is_current) = (&member.link, member.tenure == Tenure::Member);
            let lag_s = link
                .level_at
                .map(|time| if link.connected && link.error.is_none() { 0 } else { (now().0 - time.0).max(0) as u64 });
            peers.extend(is_current.then(|| Peer {
                peer,
                connections: Some(link.connected.into()),
                backlog: None,
                lag_s,
                error: link.error.clone(),
            }));
        }
        peers.extend(peer::list(node)?.into_iter().map(|peer::PeerStatus { name, feed, .. }| Peer {
            peer: format!("feed:{name}"),
            connections: Some(traffic.connections_with(&name) as u64),
            backlog: feed.as_ref().map(|feed| feed.backlog),
            lag_s: feed.as_ref().map(|feed| feed.lag_s),
            error: feed.and_then(|feed| feed.tallies.error),
        }));
        peers.extend(subscriber::list(node)?.into_iter().map(
            |subscriber::SubscriberStatus { name, status, .. }| Peer {
                peer: format!("subscriber:{name}"),
                connections: None,
                backlog: Some(status.backlog),
                lag_s: None,
                error: status.error,
            },
        ));
        let (counts, named) = (traffic.counts(), |peer: String| {
            names.get(&peer).cloned().unwrap_or_else(|| peer.trim_end_matches(':').into())
        });
        Ok(Self {
            editions: Edition::ALL.map(|edition| (edition, totals.articles(edition))).into(),
            free_bytes: node.store().free_bytes()?,
            damaged: totals.damaged,
            peers,
            flows: counts
                .flows
                .into_iter()
                .map(|((peer, hierarchy), flow)| PeerFlow { peer: named(peer), hierarchy, flow })
                .collect(),
            paths: counts
                .paths
                .into_iter()
                .map(|((peer, path), articles)| Route { peer: named(peer), path, articles })
                .collect(),
        })
    }

    /// In Prometheus's text format.
    pub(crate) fn exposition(&self) -> String {
        let mut out = Exposition::default();
        out.family("articles", "gauge", "Articles that an edition serves.");
        self.editions.iter().for_each(|(edition, count)| out.sample("", &[("edition", &edition.to_string())], count));
        out.family("damaged_articles", "gauge", "Articles that await repair.").sample("", &[], self.damaged);
        out.family("free_bytes", "gauge", "Room on the archive's disk.").sample("", &[], self.free_bytes);

        let mut of_peers = |name, help, value: fn(&Peer) -> Option<u64>| {
            out.family(name, "gauge", help);
            self.peers.iter().for_each(|peer| {
                value(peer).into_iter().for_each(|value| out.sample("", &[("peer", &peer.peer)], value))
            });
        };
        of_peers("connections", "Open connections with a peer.", |peer| peer.connections);
        of_peers("backlog_articles", "Articles that wait for a peer or subscriber.", |peer| peer.backlog);
        of_peers("lag_seconds", "How long a peer has not been level.", |peer| peer.lag_s);
        of_peers("failing", "Whether the last try with a peer or subscriber failed.", |peer| {
            Some(peer.error.is_some().into())
        });

        let mut of_flows = |name, kind, help, value: fn(&Flow) -> f64| {
            out.family(name, kind, help);
            self.flows.iter().for_each(|row| out.sample("", &row.labels(), value(&row.flow)));
        };
        of_flows("received_articles_total", "counter", "Articles that were new here.", |flow| flow.received as f64);
        of_flows("received_bytes_total", "counter", "Their size.", |flow| flow.received_bytes as f64);
        of_flows("sent_articles_total", "counter", "Articles that a peer took.", |flow| flow.sent as f64);
        of_flows("sent_bytes_total", "counter", "Their size.", |flow| flow.sent_bytes as f64);
        of_flows("latency_max_seconds", "gauge", "The longest that news took from its injection.", |flow| {
            seconds(flow.latency.max_ms)
        });

        out.family("latency_seconds", "histogram", "From the injection of news until it was durable here.");
        for row @ PeerFlow { flow: Flow { latency, .. }, .. } in
            self.flows.iter().filter(|row| row.flow.latency.count > 0)
        {
            let buckets = Latency::BOUNDS_MS.iter().map(|&bound| seconds(bound).to_string()).zip(latency.within);
            for (bound, count) in buckets.chain([("+Inf".into(), latency.count)]) {
                out.sample("_bucket", &[&row.labels()[..], &[("le", &bound)]].concat(), count);
            }
            out.sample("_sum", &row.labels(), seconds(latency.sum_ms));
            out.sample("_count", &row.labels(), latency.count);
        }
        out.family("path_articles_total", "counter", "News by the servers that it passed before the peer gave it.");
        self.paths
            .iter()
            .for_each(|route| out.sample("", &[("peer", &route.peer), ("path", &route.path)], route.articles));
        out.text
    }
}

impl PeerFlow {
    fn labels(&self) -> [(&str, &str); 2] {
        [("peer", &self.peer), ("hierarchy", &self.hierarchy)]
    }
}

fn seconds(ms: u64) -> f64 {
    ms as f64 / 1000.0
}

#[derive(Default)]
struct Exposition {
    text: String,
    family: &'static str,
}

impl Exposition {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.text += &format!("# HELP compeer_{name} {help}\n# TYPE compeer_{name} {kind}\n");
        self.family = name;
        self
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let label = |(name, text): &(&str, &str)| {
            format!("{name}=\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
        };
        let labels: Vec<_> = labels.iter().map(label).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        self.text += &format!("compeer_{}{suffix}{labels} {value}\n", self.family);
    }
}
