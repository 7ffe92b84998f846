//! Finds which of a server's groups a pull is to read, and creates those groups on this node.

use std::collections::BTreeMap;

use compeer_protocol::{GroupName, Wildmat};
use compeer_store::{Change, Listing, Posting};

use super::{
    connection_pool::Lease,
    context::Context,
    list_command::{ListKind, ListOutcome, list_groups},
    reader::parse_number,
    resume_point::ResumePoint,
    retry::{FEW_TRIES, Failure, MANY_TRIES},
};
use crate::{
    base::host::{block_in_place, now},
    feeds::client::error::Result,
};

/// One pull reads at most this many groups that have articles. The largest providers have about half as many.
const MAX_PULLED_GROUPS: usize = 250_000;
/// One server's list may create this many groups here, over all runs. Further groups come only with their articles.
const MAX_CREATED_GROUPS: usize = 100_000;

/// Returns the wanted groups in which the server has articles.
/// Unless the pull is a dry run, this also creates the wanted groups on this node, empty ones included.
pub(super) async fn prepare(context: &Context<'_>) -> Result<Vec<GroupName>> {
    let patterns = &context.options.groups;
    let groups = context.pool.with_retries(MANY_TRIES, |reader| WantedGroups::read(reader, patterns)).await?;
    context.reporter.update(|report| {
        report.groups = groups.with_articles.len() as u64;
        report.binary_groups = groups.skipped_as_binary;
    });
    if groups.is_incomplete {
        context.reporter.note_too_many_groups();
    }
    if !context.is_dry {
        create_groups(context, &groups).await?;
        mark_empty_groups_as_caught_up(context, &groups)?;
    }
    Ok(groups.with_articles.into_keys().collect())
}

/// The groups of a server that match a pull's patterns.
#[derive(Default)]
struct WantedGroups {
    with_articles: BTreeMap<GroupName, Posting>,
    empty: BTreeMap<GroupName, Posting>,
    skipped_as_binary: u64,
    /// Whether the server has more matching groups than one pull takes.
    is_incomplete: bool,
}

impl WantedGroups {
    async fn read(mut reader: Lease<'_>, patterns: &Wildmat) -> Result<Self> {
        let mut groups = Self::default();
        let add = |name: GroupName, line: &[u8]| groups.add(name, line, patterns);
        match list_groups(&mut reader.client, ListKind::Active, patterns, add).await? {
            ListOutcome::Complete => reader.release(),
            ListOutcome::CutShort => groups.is_incomplete = true,
            ListOutcome::Refused(response) => return Err(response.unexpected("LIST")),
        }
        Ok(groups)
    }

    /// Adds a group from its line of `LIST ACTIVE`, which has its name, highest number, lowest number and posting flag.
    fn add(&mut self, name: GroupName, line: &[u8], patterns: &Wildmat) {
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).skip(1);
        let Some(high) = words.next().and_then(parse_number) else { return };
        let Some(low) = words.next().and_then(parse_number) else { return };
        let posting = Posting::from_flag(words.next().unwrap_or(b"y"));
        let has_articles = high >= low.max(1);
        let pattern_asks_for_binaries = patterns.deciding_pattern(&name).is_some_and(|pattern| pattern.contains("bin"));
        if is_binary(&name) && !pattern_asks_for_binaries {
            if has_articles {
                self.skipped_as_binary += 1;
            }
        } else if has_articles && self.with_articles.len() < MAX_PULLED_GROUPS {
            self.with_articles.insert(name, posting);
        } else if has_articles {
            self.is_incomplete = true;
        } else if self.empty.len() < MAX_CREATED_GROUPS {
            self.empty.insert(name, posting);
        }
    }
}

fn is_binary(group: &GroupName) -> bool {
    group.as_str().split('.').any(|part| part == "bin" || part.starts_with("bina"))
}

/// Creates the groups that this node does not list yet, with the server's posting flags and descriptions.
async fn create_groups(context: &Context<'_>, groups: &WantedGroups) -> Result<()> {
    let store = context.site.store();
    let note_name = format!("groups created by {}", context.address);
    let created_before: usize = block_in_place(|| store.note(&note_name))?.unwrap_or_default();
    let new_groups = block_in_place(|| {
        let mut new_groups = BTreeMap::new();
        for (name, &posting) in groups.with_articles.iter().chain(&groups.empty) {
            if created_before + new_groups.len() < MAX_CREATED_GROUPS && store.is_unlisted(name) {
                new_groups.insert(name.clone(), posting);
            }
        }
        new_groups
    });
    if new_groups.is_empty() {
        return Ok(());
    }
    let patterns = &context.options.groups;
    let read = context.pool.with_retries(FEW_TRIES, |reader| read_descriptions(reader, patterns, &new_groups)).await;
    let mut descriptions = match read {
        Ok(descriptions) => descriptions,
        Err(Failure::OneRequest(_)) => BTreeMap::new(),
        Err(Failure::Fatal(error)) => return Err(error),
    };
    let mut changes = Vec::new();
    for (name, posting) in new_groups {
        let description = descriptions.remove(&name).unwrap_or_default();
        changes.push(Change::Group(name, Some(Listing { posting, description })));
    }
    let created = created_before + changes.len();
    block_in_place(|| store.change(changes, now()))?;
    block_in_place(|| store.set_note(&note_name, &created))?;
    Ok(())
}

async fn read_descriptions(
    mut reader: Lease<'_>,
    patterns: &Wildmat,
    groups: &BTreeMap<GroupName, Posting>,
) -> Result<BTreeMap<GroupName, String>> {
    let mut descriptions = BTreeMap::new();
    let add = |name: GroupName, line: &[u8]| {
        if groups.contains_key(&name) {
            descriptions.extend(Listing::parse_description(line));
        }
    };
    match list_groups(&mut reader.client, ListKind::Descriptions, patterns, add).await? {
        ListOutcome::Complete | ListOutcome::Refused(_) => reader.release(),
        ListOutcome::CutShort => {}
    }
    Ok(descriptions)
}

/// An empty group has no history to backfill, so the first article that appears in it must count as news.
fn mark_empty_groups_as_caught_up(context: &Context<'_>, groups: &WantedGroups) -> Result<()> {
    let caught_up = ResumePoint { has_caught_up: true, ..ResumePoint::default() };
    block_in_place(|| {
        for group in groups.empty.keys() {
            if ResumePoint::load(context, group)?.is_none() {
                caught_up.save(context, group)?;
            }
        }
        Ok(())
    })
}
