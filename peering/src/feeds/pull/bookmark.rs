//! How far each group has been pulled: notes in the ledger.

use std::fmt::Debug;

use compeer_protocol::{GroupName, ShortKey};
use compeer_store::Result;
use serde::{Deserialize, Serialize};

use super::{context::Pull, gaps::Gaps};
use crate::base::host::block_in_place;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Bookmark {
    /// The group's lowest number when it was last seen.
    pub(super) low: u64,
    /// Everything up to this number has been tried.
    pub(super) last: u64,
    /// A number with its article's key, to see whether the server has renumbered.
    pub(super) witness: Option<(u64, ShortKey)>,
    /// What comes after a pass that reached the end is news.
    pub(super) was_level: bool,
    #[serde(default = "Gaps::unknown")]
    pub(super) gaps: Gaps,
}

impl Pull<'_> {
    /// A bookmark holds only for the terms that decided which articles were passed over.
    pub(super) fn bookmark(&self, group: &GroupName) -> Result<Option<Bookmark>> {
        block_in_place(|| match self.site.store().note(&self.bookmark_name(group))? {
            Some(bookmark) => Ok(Some(bookmark)),
            // The first release names a bookmark by the whole scope.
            None => self.site.store().note(&self.name_for(group, &self.scope)),
        })
    }

    /// A group that this node does not list gets none, so that made-up names cannot fill the ledger.
    pub(super) fn save_bookmark(&self, group: &GroupName, bookmark: &Bookmark) -> Result<()> {
        block_in_place(|| {
            if self.is_dry() || self.site.store().is_unlisted(group) {
                return Ok(());
            }
            self.site.store().set_note(&self.bookmark_name(group), bookmark)
        })
    }

    /// Which other groups are pulled matters only if some of them are poison.
    fn bookmark_name(&self, group: &GroupName) -> String {
        let groups = &self.options.groups;
        let poison = if groups.has_poison() { groups.to_string() } else { String::new() };
        self.name_for(group, &(self.options.since, self.options.until, poison))
    }

    fn name_for(&self, group: &GroupName, selection: &dyn Debug) -> String {
        let x_no_archive = self.site.settings().policy.x_no_archive;
        let terms = (selection, self.options.grade, &self.options.credentials.user, self.largest(), x_no_archive);
        format!("pull {} {group} {}", self.address, blake3::hash(format!("{terms:?}").as_bytes()).to_hex())
    }
}
