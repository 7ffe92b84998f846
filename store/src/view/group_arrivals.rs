//! Finds what has come into a few small groups, without reading the log of all groups.

use std::{collections::BTreeMap, ops::ControlFlow};

use compeer_protocol::{ShortKey, Wildmat};

use super::scoped::View;
use crate::{
    base::{error::Result, position::Mark},
    index::kv::order::Order,
};

/// The groups are read only if they are at most this many, with at most this many articles, which bounds the memory.
const MAX_GROUPS: usize = 1024;
const MAX_ARTICLES: u64 = 16_384;

impl View {
    /// The articles of the listed groups that match which came into view after a mark, in the order in which they came.
    /// Gives `None` if reading the log with [`arrivals`](Self::arrivals) is less work, or the groups are too large.
    pub fn arrivals_in_groups(&self, wildmat: &Wildmat, after: Mark) -> Result<Option<Vec<ShortKey>>> {
        let names = self.group_names(wildmat, None, MAX_GROUPS + 1);
        let groups: Vec<_> = names.iter().filter_map(|name| self.group(name.as_str())).collect();
        let articles: u64 = groups.iter().map(|group| u64::from(group.count)).sum();
        let records_since = self.store.last_seq().0.saturating_sub(after.seq.0);
        if names.len() > MAX_GROUPS || articles > MAX_ARTICLES.min(records_since) {
            return Ok(None);
        }
        let mut keys = Vec::new();
        for group in &groups {
            self.scan(group, group.low..=group.high, Order::Up, |row| {
                keys.extend(row.overview().id().map(|id| id.key().short()));
                ControlFlow::<()>::Continue(())
            })?;
        }
        // A cross-post is met in each of its groups, with the same mark.
        let mut by_mark = BTreeMap::new();
        for key in keys {
            if let Some(mark) = self.entered(key)?.filter(|&mark| mark > after) {
                by_mark.insert(mark, key);
            }
        }
        Ok(Some(by_mark.into_values().collect()))
    }
}
