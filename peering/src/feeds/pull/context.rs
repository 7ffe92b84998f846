//! The settings, connections and counts that all steps of one pull share.

use std::{collections::HashSet, sync::Arc};

use bytesize::ByteSize;
use compeer_protocol::{Scope, ShortKey};
use parking_lot::Mutex;

use super::{connection_pool::ConnectionPool, options::PullOptions, rate_limit::RateLimit, report::Reporter};
use crate::{base::settings::endpoint::ServerAddress, intake::site::Site};

pub(super) struct Context<'a> {
    pub(super) site: &'a Site,
    pub(super) address: &'a ServerAddress,
    pub(super) options: &'a PullOptions,
    /// The groups and days that the options ask for.
    pub(super) scope: Arc<Scope>,
    pub(super) pool: ConnectionPool,
    pub(super) reporter: Reporter<'a>,
    pub(super) rate_limit: RateLimit,
    pub(super) is_subscription: bool,
    /// A dry run only counts the articles that this node lacks, and changes nothing.
    pub(super) is_dry: bool,
    /// The articles that a dry run has met, so that it counts a cross-post only once.
    pub(super) met_in_dry_run: Mutex<HashSet<ShortKey>>,
}

impl Context<'_> {
    /// The size of the largest article that the pull asks for.
    /// The quota limits it too, because an article larger than the whole quota would stop every run.
    pub(super) fn max_article_bytes(&self) -> u64 {
        let node_limit = self.site.settings().limits.max_article;
        match self.options.quota {
            Some(quota) => ByteSize::min(node_limit, quota).as_u64(),
            None => node_limit.as_u64(),
        }
    }
}
