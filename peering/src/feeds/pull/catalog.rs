//! Finds the groups that a pull is to read, and lists them on this node.

use std::collections::BTreeMap;

use compeer_protocol::{GroupName, Wildmat};
use compeer_store::{Change, Listing, Posting};

use super::{
    bookmark::Bookmark,
    context::Pull,
    lists::{GroupList, Listed},
    pool::{FEW_TRIES, Lease, MANY_TRIES, Setback},
    survey::number,
};
use crate::{
    base::host::{block_in_place, now},
    feeds::client::error::Result,
};

/// Groups with articles that one pull reads. The largest providers have about half as many.
const MAX_PULLED_GROUPS: usize = 250_000;
/// Groups that one server's list may create here, over all runs. Further ones come only with their articles.
const MAX_CREATED_GROUPS: usize = 100_000;

/// The wanted groups that a server has.
#[derive(Default)]
pub(super) struct Catalog {
    pub(super) with_articles: BTreeMap<GroupName, Posting>,
    empty: BTreeMap<GroupName, Posting>,
    binary_groups: u64,
    is_cut: bool,
}

impl Catalog {
    async fn read(mut reader: Lease<'_>, wanted: &Wildmat) -> Result<Self> {
        let mut catalog = Self::default();
        match reader.client.list(GroupList::Active, wanted, |name, line| catalog.add(name, line, wanted)).await? {
            Listed::Whole => reader.release(),
            Listed::Cut => catalog.is_cut = true,
            Listed::Refused(response) => return Err(response.unexpected("LIST")),
        }
        Ok(catalog)
    }

    /// Takes a line of `LIST ACTIVE`.
    fn add(&mut self, name: GroupName, line: &[u8], wanted: &Wildmat) {
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).skip(1);
        let Some(high) = words.next().and_then(number) else { return };
        let Some(low) = words.next().and_then(number) else { return };
        let posting = Posting::from_flag(words.next().unwrap_or(b"y"));
        let has_articles = high >= low.max(1);
        let is_named_as_binary = wanted.deciding_pattern(&name).is_some_and(|pattern| pattern.contains("bin"));
        if is_binary(&name) && !is_named_as_binary {
            self.binary_groups += u64::from(has_articles);
        } else if has_articles && self.with_articles.len() < MAX_PULLED_GROUPS {
            self.with_articles.insert(name, posting);
        } else if has_articles {
            self.is_cut = true;
        } else if self.empty.len() < MAX_CREATED_GROUPS {
            self.empty.insert(name, posting);
        }
    }
}

fn is_binary(group: &GroupName) -> bool {
    group.as_str().split('.').any(|part| part == "bin" || part.starts_with("bina"))
}

impl Pull<'_> {
    pub(super) async fn catalog(&self) -> Result<Catalog> {
        let catalog = self.pool.persistently(MANY_TRIES, |reader| Catalog::read(reader, &self.options.groups)).await?;
        self.update(|report| {
            report.groups = catalog.with_articles.len() as u64;
            report.binary_groups = catalog.binary_groups;
        });
        self.shortfalls.lock().too_many_groups = catalog.is_cut;
        if !self.is_dry() {
            self.create_groups(&catalog).await?;
            self.mark_empty_groups(&catalog)?;
        }
        Ok(catalog)
    }

    /// Lists the groups that are new here, as the server has them.
    async fn create_groups(&self, catalog: &Catalog) -> Result<()> {
        let store = self.site.store();
        let note = format!("groups created by {}", self.address);
        let created: usize = block_in_place(|| store.note(&note))?.unwrap_or_default();
        let mut new = BTreeMap::new();
        block_in_place(|| {
            for (name, &posting) in catalog.with_articles.iter().chain(&catalog.empty) {
                if created + new.len() < MAX_CREATED_GROUPS && store.is_unlisted(name) {
                    new.insert(name.clone(), Listing { posting, ..Listing::default() });
                }
            }
        });
        if new.is_empty() {
            return Ok(());
        }
        let mut descriptions = match self.pool.persistently(FEW_TRIES, |reader| self.descriptions(reader, &new)).await {
            Ok(descriptions) => descriptions,
            Err(Setback::Request(_)) => BTreeMap::new(),
            Err(Setback::Fatal(error)) => return Err(error),
        };
        let mut changes = Vec::new();
        for (name, listing) in new {
            let description = descriptions.remove(&name).unwrap_or_default();
            changes.push(Change::Group(name, Some(Listing { description, ..listing })));
        }
        let created = created + changes.len();
        block_in_place(|| store.change(changes, now()))?;
        Ok(block_in_place(|| store.set_note(&note, &created))?)
    }

    async fn descriptions(
        &self,
        mut reader: Lease<'_>,
        groups: &BTreeMap<GroupName, Listing>,
    ) -> Result<BTreeMap<GroupName, String>> {
        let mut descriptions = BTreeMap::new();
        let keep = |name: GroupName, line: &[u8]| {
            if groups.contains_key(&name) {
                descriptions.extend(Listing::parse_description(line));
            }
        };
        match reader.client.list(GroupList::Descriptions, &self.options.groups, keep).await? {
            Listed::Whole | Listed::Refused(_) => reader.release(),
            Listed::Cut => {}
        }
        Ok(descriptions)
    }

    /// This node is level with an empty group, so the first article to come there is news.
    fn mark_empty_groups(&self, catalog: &Catalog) -> Result<()> {
        let level = Bookmark { was_level: true, ..Bookmark::default() };
        block_in_place(|| {
            for group in catalog.empty.keys() {
                if self.bookmark(group)?.is_none() {
                    self.save_bookmark(group, &level)?;
                }
            }
            Ok(())
        })
    }
}
