//! Finds the mistakes in a scenario that no single value shows.

use std::{collections::BTreeSet, time::Duration};

use compeer_protocol::keeping::Pledge;
use toml::Spanned;

use super::sections::{Coup, Kind, MAX_ARTICLES, MAX_NODES, MAX_SHARDS, Outage, Scenario, Strategy, Topology};

const MAX_JUNK: usize = 10_000;
const LONGEST_WITHOUT_KEEPING: Duration = Duration::from_secs(14 * 86_400);
/// The limit on nodes times articles. The witness keeps a few bytes for each such pair.
const MAX_PAIRS: usize = 100_000_000;
/// The most sections that a scenario may have for each sort of fault.
const MAX_SECTIONS: usize = 32;

impl Scenario {
    pub(super) fn check_whole(&self) -> Result<(), String> {
        let junk: usize = self.junk.iter().map(|junk| junk.get_ref().articles.0).sum();
        if junk > MAX_JUNK {
            return Err(format!("it may have {MAX_JUNK} articles of junk, since each is large: use fewer"));
        }
        let bursts = self.flood.iter().chain(&self.forgery).chain(&self.junk);
        let spam: usize = bursts.map(|burst| burst.get_ref().articles.0).sum();
        let articles = self.workload.history_length() + self.workload.posts.0 + spam;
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
        self.check_lists()?;
        let are_distinct = self.strategies.iter().enumerate().all(|(n, one)| !self.strategies[..n].contains(one));
        if self.strategies.is_empty() || !are_distinct {
            return Err("strategies must name one or more of pyramid, nntp and ids, each once".into());
        }
        Ok(())
    }

    /// Checks the lists that name nodes by their numbers.
    fn check_lists(&self) -> Result<(), String> {
        let Self { network, workload, .. } = self;
        if (network.topology == Topology::List) == network.list.is_empty() {
            return Err("topology = \"list\" and a `list` of links, such as [[0, 1], [1, 2]], go together".into());
        }
        if let Some([node, _]) = network.list.iter().find(|[a, b]| a == b) {
            return Err(format!("`list` links node {node} to itself"));
        }
        if workload.shards.len() > MAX_SHARDS {
            return Err(format!("it may have {MAX_SHARDS} shards: use fewer"));
        }
        if !workload.shards.is_empty() && workload.archive.is_some() {
            return Err("the history comes from either `shards` or an `archive`: give only one".into());
        }
        if workload.shards.iter().any(|shard| shard.holders.is_empty()) {
            return Err("each of the `shards` needs one or more `holders`".into());
        }

        let of_kinds: Vec<_> = self.kind.iter().flat_map(|kind| kind.get_ref().nodes.clone()).collect();
        self.check_nodes("[[kind]]", &of_kinds)?;
        for link in &network.list {
            self.check_nodes("`list`", link)?;
        }
        for shard in &workload.shards {
            self.check_nodes("`holders`", &shard.holders)?;
        }
        for outage in self.partition.iter().chain(&self.crash).chain(&self.churn).chain(&self.death) {
            self.check_nodes("a fault", &outage.get_ref().nodes)?;
        }
        Ok(())
    }

    fn check_nodes(&self, place: &str, nodes: &[usize]) -> Result<(), String> {
        let mut seen = BTreeSet::new();
        for &node in nodes {
            if node >= self.nodes.0 {
                let last = self.nodes.0 - 1;
                return Err(format!("{place} names node {node}, but the nodes are numbered from 0 to {last}"));
            }
            let is_new = seen.insert(node);
            if !is_new {
                return Err(format!("{place} names node {node} twice"));
            }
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
    pub(super) fn check_sections(&self) -> Result<(), Mistake> {
        check_section_count(&self.kind, MAX_NODES)?;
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
            let is_unclear =
                |outage: &&Spanned<Outage>| outage.get_ref().share.is_some() != outage.get_ref().nodes.is_empty();
            if let Some(section) = outages.iter().find(is_unclear) {
                return Err(Mistake::in_section(section, "give this fault either a `share` or a list of `nodes`"));
            }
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
        check_section_count(sections, MAX_SECTIONS)?;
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
pub(super) struct Mistake {
    /// The offset in the scenario's text at which the section starts.
    pub(super) offset: usize,
    pub(super) message: String,
}

impl Mistake {
    fn in_section<T>(section: &Spanned<T>, message: &str) -> Self {
        Self { offset: section.span().start, message: message.to_owned() }
    }
}

fn check_section_count<T>(sections: &[Spanned<T>], most: usize) -> Result<(), Mistake> {
    match sections.get(most) {
        Some(section) => Err(Mistake::in_section(section, &format!("there may be {most} such sections"))),
        None => Ok(()),
    }
}

impl Kind {
    fn mistake(&self) -> Option<&'static str> {
        let needs_the_mesh = self.nat || self.lie.is_some() || self.since.is_some() || self.until.is_some();
        let sizes_given = [self.count.is_some(), self.share.is_some(), !self.nodes.is_empty()];
        if sizes_given.iter().filter(|&&is_given| is_given).count() != 1 {
            Some("give this kind either a `count` or a `share`, or else a list of `nodes`")
        } else if self.nodes.contains(&0) {
            Some("node 0 is the founder, which belongs to no kind")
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
