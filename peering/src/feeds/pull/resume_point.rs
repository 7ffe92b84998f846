//! Remembers how far each group of a server has been pulled, in a note in the store's ledger.

use std::fmt::Debug;

use compeer_protocol::{GroupName, ShortKey};
use compeer_store::Result;
use serde::{Deserialize, Serialize};

use super::{context::Context, missed::MissedRanges};
use crate::base::host::block_in_place;

/// Where the next pull of one group goes on. All its numbers are the server's article numbers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ResumePoint {
    /// The group's lowest number when it was last pulled.
    pub(super) low: u64,
    /// Every number up to this one has been tried.
    #[serde(rename = "last")]
    pub(super) last_tried: u64,
    /// One article's number and key. If the server later has another article there, it has renumbered the group.
    #[serde(rename = "witness")]
    pub(super) known_article: Option<(u64, ShortKey)>,
    /// Whether a pull has ever reached the end of the group. Articles that come after that are news, not history.
    #[serde(rename = "was_level")]
    pub(super) has_caught_up: bool,
    #[serde(rename = "gaps", default = "MissedRanges::unknown")]
    pub(super) missed: MissedRanges,
}

impl ResumePoint {
    pub(super) fn load(context: &Context<'_>, group: &GroupName) -> Result<Option<Self>> {
        let store = context.site.store();
        block_in_place(|| match store.note(&note_name(context, group))? {
            Some(point) => Ok(Some(point)),
            // A note that the first release wrote is named after the pull's whole scope.
            None => store.note(&note_name_for_selection(context, group, &context.scope)),
        })
    }

    /// Saves nothing for a group that this node does not list, so that made-up names cannot fill the ledger.
    pub(super) fn save(&self, context: &Context<'_>, group: &GroupName) -> Result<()> {
        let store = context.site.store();
        block_in_place(|| {
            if context.is_dry || store.is_unlisted(group) {
                return Ok(());
            }
            store.set_note(&note_name(context, group), self)
        })
    }
}

/// The name of a group's note. The pull's group patterns are part of it only if one of them is an `@` pattern,
/// because only that kind makes a pull skip articles that are cross-posted to other groups.
fn note_name(context: &Context<'_>, group: &GroupName) -> String {
    let options = context.options;
    let patterns = if options.groups.has_poison() { options.groups.to_string() } else { String::new() };
    note_name_for_selection(context, group, &(options.since, options.until, patterns))
}

/// The note's name has a hash of every setting that makes a pull skip articles.
/// So a pull with other settings finds no note, and goes through the group from its start.
fn note_name_for_selection(context: &Context<'_>, group: &GroupName, selection: &dyn Debug) -> String {
    let options = context.options;
    let x_no_archive = context.site.settings().policy.x_no_archive;
    let settings = (selection, options.grade, &options.credentials.user, context.max_article_bytes(), x_no_archive);
    let hash = blake3::hash(format!("{settings:?}").as_bytes());
    format!("pull {} {group} {}", context.address, hash.to_hex())
}
