//! The flags that choose a part of an archive, by groups and dates.

use anyhow::{Result, ensure};
use compeer_protocol::{Day, Edition, Scope, Wildmat};
use serde::{Deserialize, Serialize};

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
    pub(super) fn check_dates(&self) -> Result<()> {
        if let (Some(since), Some(until)) = (self.since, self.until) {
            ensure!(since <= until, "--since is later than --until: swap them");
        }
        Ok(())
    }

    /// Gives these groups and dates in the Raw edition.
    pub(crate) fn scope(&self) -> Result<Scope> {
        self.check_dates()?;
        Ok(Scope { since: self.since, until: self.until, ..Scope::of(Edition::Raw) }.in_groups(&self.groups))
    }
}

/// Refuses `@` patterns. Members compare each group separately, so one of an article's groups cannot exclude it from
/// another.
pub(super) fn check_mesh_groups(groups: &Wildmat) -> Result<()> {
    ensure!(!groups.has_poison(), "--groups cannot have a pattern with @ on the mesh: use ! instead");
    Ok(())
}
