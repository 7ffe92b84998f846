//! Answers the members' questions, each from a view of what that member may have.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use compeer_protocol::{
    GroupName, ShortKey,
    keeping::{GroupListing, Nonce, Outline, Proof, Question, SearchAnswer, SearchPart, SearchTerms, Shard},
    mesh::{Size, Version},
};
use compeer_store::{Error, Store, View};
use futures::future::BoxFuture;
use serde::Serialize;
use tokio::sync::Semaphore;

use super::{
    calling::Caller, knowledge::shared::Knowledge, leaving_articles::LeavingArticles, standings::known_authors,
};
use crate::{
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        replication::{
            answering::questions::{QuestionAnswerer, Questioner},
            contact::status::Contacts,
        },
        transport::{
            bandwidth::Bandwidth,
            quotas::{Account, Quotas, Usage},
            wire::Wire,
        },
    },
};

/// How many members' questions are worked on at the same time.
const QUESTIONS_AT_ONCE: usize = 2;
/// No further article is proven in an answer once this much has been read for it.
pub(super) const MAX_PROVEN_BYTES: usize = 64 << 20;
/// How long a search waits for the search index to catch up.
const LONGEST_INDEXING: Duration = Duration::from_secs(2);

pub(crate) struct Answerer {
    knowledge: Arc<Knowledge>,
    caller: Arc<Caller>,
    leaving: Arc<LeavingArticles>,
    contacts: Arc<Contacts>,
    bandwidth: Arc<Bandwidth>,
    quotas: Arc<Quotas>,
    places: Semaphore,
}

impl QuestionAnswerer for Answerer {
    fn converse<'a>(&'a self, questioner: Questioner, wire: &'a mut Wire) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            wire.send_welcome_with(self.knowledge.members.own_chain(), Size::default(), Version::QUESTIONS).await?;
            while let Some(question) = wire.receive_or_end::<Question>().await? {
                if !question.is_modest() {
                    return Err(MeshError::PeerMisbehaved("a question that is too large"));
                }
                self.answer(&questioner, question, wire).await?;
            }
            Ok(())
        })
    }

    fn handed_over(&self) -> Result<BTreeSet<Shard>> {
        Ok(self.knowledge.own.snapshot()?.handed_over.clone())
    }
}

impl Answerer {
    pub(crate) fn new(
        caller: Arc<Caller>,
        leaving: Arc<LeavingArticles>,
        contacts: Arc<Contacts>,
        bandwidth: Arc<Bandwidth>,
        quotas: Arc<Quotas>,
    ) -> Self {
        let knowledge = caller.knowledge.clone();
        Self { knowledge, caller, leaving, contacts, bandwidth, quotas, places: Semaphore::new(QUESTIONS_AT_ONCE) }
    }

    async fn answer(&self, questioner: &Questioner, question: Question, wire: &mut Wire) -> Result<()> {
        let site = &self.knowledge.site;
        let view = &site.store().view(questioner.scope.clone());
        let contact = self.contacts.get(questioner.node);
        let queue = &contact.question_queue;
        let places = &self.places;
        match question {
            // This one takes no place, so that a member which is busy with searches is not taken for dead.
            Question::Inventory { known, own } => {
                self.caller.note_call_from(questioner.node, own);
                let update = || self.knowledge.own.update_for(&questioner.scope, questioner.is_narrowed, &known);
                wire.send(&contact.work_queue.run(update).await?).await
            }
            Question::Groups(shards) => {
                wire.send(&queue.run_among(places, || view.groups_in_shards(shards)).await?).await
            }
            Question::Listings(names) => wire.send(&queue.run_among(places, || listings(view, names)).await).await,
            Question::Prove(nonce, keys) => {
                wire.send(&queue.run_among(places, || self.prove(view, nonce, &keys)).await?).await
            }
            Question::Entries { group, years, known, limit } => {
                let months =
                    queue.run_among(places, || view.month_entries(&group, &years, &known, limit.into())).await?;
                self.send_charged(questioner, &months, wire).await
            }
            Question::Outlines(keys) => {
                self.send_charged(questioner, &queue.run_among(places, || outlines(view, keys)).await?, wire).await
            }
            Question::Thread(keys) => {
                self.send_charged(questioner, &queue.run_among(places, || thread(site, view, &keys)).await?, wire).await
            }
            Question::Copies(keys) => {
                let contents = || keys.iter().map(|&key| view.contents(key)).collect::<compeer_store::Result<Vec<_>>>();
                wire.send(&queue.run_among(places, contents).await?).await
            }
            Question::Standings(group) => {
                let known = queue.run_among(places, || known_authors(site, &questioner.scope, &group)).await?;
                self.send_charged(questioner, &known, wire).await
            }
            Question::Search(terms, part) => {
                let answer = queue.run_among(places, || search(site, view, &terms, &part)).await?;
                self.send_charged(questioner, &answer, wire).await
            }
            _ => Err(MeshError::PeerMisbehaved("a question of a later version")),
        }
    }

    /// Sends an answer that has parts of articles, within the operator's rates and the member's quota.
    async fn send_charged(
        &self,
        questioner: &Questioner,
        answer: &(impl Serialize + Sync),
        wire: &mut Wire,
    ) -> Result<()> {
        let account = Account::Member(questioner.node);
        self.quotas.check(account, |usage| usage.sent)?;
        let settings = self.knowledge.site.settings();
        let bytes_before = wire.bytes();
        wire.send_paced(answer, |bytes| self.bandwidth.send(bytes, &settings.mesh)).await?;
        self.quotas.charge(account, Usage { sent: wire.bytes() - bytes_before, ..Usage::default() })
    }

    fn prove(&self, view: &View, nonce: Nonce, keys: &[ShortKey]) -> Result<Vec<Option<Proof>>> {
        let own = self.knowledge.members.own_id();
        let mut proofs = Vec::with_capacity(keys.len());
        let mut read_bytes = 0;
        for &key in keys {
            let may_prove = read_bytes < MAX_PROVEN_BYTES && !self.leaving.has(key);
            let text = if may_prove { read_if_sound(view, key)? } else { None };
            read_bytes += text.as_ref().map_or(0, Vec::len);
            proofs.push(text.map(|text| Proof::of(&text, nonce, own)));
        }
        Ok(proofs)
    }
}

pub(super) fn read_if_sound(view: &View, key: ShortKey) -> Result<Option<Vec<u8>>> {
    let Some(found) = view.find(key)? else { return Ok(None) };
    match view.read(found.handle) {
        Ok(stored) => Ok(Some(stored.bytes)),
        Err(Error::Damaged(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn listings(view: &View, names: Vec<GroupName>) -> Vec<GroupListing> {
    let mut listings = Vec::new();
    for group in names.iter().filter_map(|name| view.group(name.as_str())) {
        let flag = group.listing.posting.flag() as u8;
        listings.push(GroupListing { group: group.name, flag, description: group.listing.description });
    }
    listings
}

fn outlines(view: &View, keys: impl IntoIterator<Item = ShortKey>) -> Result<Vec<Outline>> {
    keys.into_iter().filter_map(|key| view.outline_of(key).map_err(MeshError::from).transpose()).collect()
}

fn thread(site: &Site, view: &View, keys: &[ShortKey]) -> Result<Vec<Outline>> {
    catch_up_search(site)?;
    let mut relatives = BTreeSet::new();
    for &key in keys {
        if !relatives.contains(&key) {
            relatives
                .extend(view.thread(key)?.iter().take(Question::MAX_KEYS).map(|relative| relative.id.key().short()));
        }
    }
    outlines(view, relatives.into_iter().take(Question::MAX_KEYS))
}

/// Searches this node's part of a search of the federation.
pub(crate) fn search(site: &Site, view: &View, terms: &SearchTerms, part: &SearchPart) -> Result<SearchAnswer> {
    let is_current = catch_up_search(site)?;
    let mut answer = view.search_part(terms, part)?;
    answer.is_incomplete |= !is_current;
    Ok(answer)
}

/// Gives whether search knows all articles.
fn catch_up_search(site: &Site) -> Result<bool> {
    if !site.store().search_lacks_articles()? {
        return Ok(true);
    }
    let is_disk_full = site.store().free_bytes()? < site.settings().limits.min_free.as_u64();
    Ok(!is_disk_full && update_search_briefly(site.store())?)
}

/// Indexes for search, for no longer than a reader should wait. Gives whether that was long enough.
pub(crate) fn update_search_briefly(store: &Store) -> Result<bool> {
    let started = Instant::now();
    match store.update_search(&|_, _| started.elapsed() < LONGEST_INDEXING) {
        Ok(()) => Ok(true),
        Err(Error::Interrupted | Error::PledgeFull(_)) => Ok(false),
        Err(error) => Err(error.into()),
    }
}
