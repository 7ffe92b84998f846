//! The flags that choose groups and dates.

use anyhow::{Result, ensure};
use compeer_protocol::{Day, Edition, Scope, Wildmat};
use serde::{Deserialize, Serialize};

/// A part of an archive.
#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
pub(crate) struct Part {
    /// Only these groups, such as 'comp.*,!comp.os.*'
    #[arg(long, value_name = "W", default_value = "*")]
    pub(super) groups: Wildmat,
    /// Only articles of this day or later
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub(super) since: Option<Day>,
    /// Only articles of this day or earlier
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub(super) until: Option<Day>,
}

impl Part {
    pub(super) fn scope(&self) -> Result<Scope> {
        let Self { groups, since, until } = self;
        ensure!(
            since.zip(*until).is_none_or(|(since, until)| since <= until),
            "--since is later than --until: swap them"
        );
        Ok(Scope { since: *since, until: *until, ..Scope::of(Edition::Raw) }.in_groups(groups))
    }
}
