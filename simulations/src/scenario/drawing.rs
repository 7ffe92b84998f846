//! Writes a scenario that is a small model of a real federation.

use std::{cmp::Reverse, time::Duration};

use compeer_protocol::keeping::{KeepingRules, disk_cost};
use humantime_serde::re::humantime::format_duration;
use toml_edit::Value;

use super::sections::MAX_SHARDS;
use crate::workload::Workload;

const FEWEST_ARTICLES: usize = 1000;
/// The average shard gets this many articles, so that a large shard can be told from a small one.
const ARTICLES_PER_SHARD: usize = 3;
const SAMPLED_ARTICLES: u64 = 200;
const TIME_TO_REPAIR: Duration = Duration::from_secs(86_400);

/// What a scenario is drawn from.
pub struct RealFederation {
    /// The number of copies and the grace period.
    pub rules: KeepingRules,
    /// The members whose copies count.
    pub members: Vec<RealMember>,
    /// Each shard that some of those members hold.
    pub shards: Vec<RealShard>,
}

/// A member of a real federation.
pub struct RealMember {
    /// The name by which the operator knows the member.
    pub name: String,
    /// The part of the member's pledge that articles can take, if it has pledged.
    pub space: Option<u64>,
    /// The zone that the member has named.
    pub zone: Option<String>,
    /// Whether the member wants every article, beside its share.
    pub wants_everything: bool,
    /// Whether the member is to die at the start.
    pub is_lost: bool,
}

/// A shard of a real federation.
#[derive(Clone)]
pub struct RealShard {
    /// How many articles have their first group in the shard.
    pub articles: u64,
    /// The disk that one copy takes.
    pub bytes: u64,
    /// The positions of the members that hold the shard.
    pub holders: Vec<usize>,
}

/// Node 0 is the simulator's own founder.
fn node_of(member: usize) -> usize {
    member + 1
}

fn made_up_article_cost() -> f64 {
    let text_bytes = Workload::new(1, SAMPLED_ARTICLES).map(|text| text.len() as u64).sum();
    disk_cost(SAMPLED_ARTICLES, text_bytes) as f64 / SAMPLED_ARTICLES as f64
}

impl RealFederation {
    /// Returns the scenario's text. The archive and the pledges are shrunk by the same factor.
    pub fn scenario(&self) -> String {
        let mut shards = self.shards.clone();
        shards.sort_by_key(|shard| Reverse(shard.bytes));
        shards.truncate(MAX_SHARDS);
        let real_bytes = shards.iter().map(|shard| shard.bytes as f64).sum::<f64>();
        let real_articles = shards.iter().map(|shard| shard.articles).sum::<u64>();
        let aim = real_articles.min(FEWEST_ARTICLES.max(shards.len() * ARTICLES_PER_SHARD) as u64);
        let shrunk = |shard: &RealShard| ((shard.bytes as f64 / real_bytes * aim as f64).round() as u64).max(1);
        let articles = shards.iter().map(shrunk).sum::<u64>();

        let mut text = self.head(real_articles as f64 / articles as f64);
        text += &self.kinds(articles as f64 * made_up_article_cost() / real_bytes);
        if shards.len() < self.shards.len() {
            text += &format!("\n# The smallest {} shards are left out.", self.shards.len() - shards.len());
        }
        text += "\n[workload]\nposts = 0\nshards = [\n";
        for shard in &shards {
            let holders: Vec<_> = shard.holders.iter().copied().map(node_of).collect();
            text += &format!("  {{ articles = {}, holders = {holders:?} }},\n", shrunk(shard));
        }
        text + "]\n"
    }

    fn head(&self, real_per_article: f64) -> String {
        let lost: Vec<_> = (0..self.members.len()).filter(|&n| self.members[n].is_lost).map(node_of).collect();
        let grace = self.rules.grace();
        let (duration, deaths) = if lost.is_empty() {
            // The share is of all nodes, with the founder.
            let share = (self.members.len() as f64 / 3.0).round().max(1.0) / (self.members.len() + 1) as f64;
            ("365d".to_owned(), format!("at = \"1d\"\nlasts = \"364d\"\nshare = {share:.4}"))
        } else {
            let duration = format!("{}s", (grace + TIME_TO_REPAIR).as_secs());
            (duration, format!("at = \"1ms\"\nlasts = \"0s\"\nnodes = {lost:?}"))
        };
        format!(
            "about = \"A model of our federation, in which an article stands for {real_per_article:.2} real ones\"\n\
             nodes = {nodes}\nduration = \"{duration}\"\n\n\
             [keeping]\ncopies = {copies}\ngrace = \"{grace}\"\n\
             space = \"1 B\"  # Node 0 only founds the federation, and keeps nothing.\n\n\
             [[death]]\n{deaths}\n",
            nodes = self.members.len() + 1,
            copies = self.rules.copies,
            grace = format_duration(grace),
        )
    }

    fn kinds(&self, scale: f64) -> String {
        let mut text = String::new();
        for (position, member) in self.members.iter().enumerate() {
            let space = member.space.map_or(0, |space| ((space as f64 * scale) as u64).max(1));
            let name = member.name.escape_default();
            text += &format!("\n[[kind]]  # {name}\nnodes = [{}]\nspace = \"{space} B\"\n", node_of(position));
            if let Some(zone) = &member.zone {
                text += &format!("zone = {}\n", Value::from(zone));
            }
            if member.wants_everything && member.space.is_some() {
                text += "interest = 1\n";
            }
        }
        text
    }
}
