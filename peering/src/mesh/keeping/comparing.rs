//! Finds differing copies where no link would: in this node's share, and wherever a preferred copy is served.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compeer_protocol::{
    ContentPrefix, ShortKey,
    keeping::{Fingerprint, Holding, Question, Shard},
    mesh::NodeId,
};
use compeer_store::CopyFate;
use futures::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::{
    asking::{Asker, PATIENCE},
    filling::scopes_of,
    knowledge::shared::Knowledge,
};
use crate::{
    base::host::block_in_place,
    intake::choosing::unmet_preferences,
    mesh::{
        error::{MeshError, Result},
        replication::{fetching::fetcher::Fetcher, roll_call::CALLS_AT_ONCE},
    },
};

const PAUSE: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(600);
/// The pause between two searches for preferred copies doubles from the first of these to the second.
const FIRST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(6 * 3600);
const AFTER_NEWS: Duration = Duration::from_secs(600);
/// The most preferred copies that are sought at a time.
const MAX_SOUGHT: usize = 16_384;
/// How long the operator waits for one member to say which copies it has.
pub(crate) const ANSWER_PATIENCE: Duration = Duration::from_secs(5);

/// What one member has said of its copies.
#[derive(Debug)]
#[non_exhaustive]
pub struct MemberCopies {
    /// The member.
    pub node: NodeId,
    /// For each article that was asked about, the member's copies with the served one first. Or else why it did not say.
    pub copies: std::result::Result<Vec<Vec<ContentPrefix>>, MeshError>,
}

/// What a member had of a shard when this node last compared it.
#[derive(PartialEq)]
struct Compared {
    texts: Option<Fingerprint>,
    variants: u64,
}

impl Compared {
    /// Gives `None` if nothing shows that the member has a text which this node lacks.
    fn due(own: &Holding, theirs: &Holding) -> Option<Self> {
        if theirs.texts == Fingerprint::default() || theirs.texts == own.texts {
            return None;
        }
        // The texts of holdings with other articles differ in any case. Then only further variants are a reason.
        let texts = if theirs.tally == own.tally { Some(theirs.texts) } else { None };
        if texts.is_none() && theirs.variants == 0 { None } else { Some(Self { texts, variants: theirs.variants }) }
    }
}

pub(crate) struct Comparer {
    pub(crate) knowledge: Arc<Knowledge>,
    pub(crate) asker: Arc<Asker>,
    pub(crate) fetcher: Arc<Fetcher>,
}

impl Comparer {
    /// A standing task.
    pub(crate) async fn run(self: Arc<Self>) {
        let mut reviews = self.knowledge.reviewed.listen();
        let mut compared = BTreeMap::new();
        loop {
            let mut longest_wait = Duration::MAX;
            if let Err(error) = self.compare_what_is_due(&mut compared).await {
                error.log("the texts of this node's share");
                longest_wait = AFTER_FAILURE;
            }
            sleep(PAUSE).await;
            timeout(longest_wait, reviews.changed()).await.ok();
        }
    }

    /// A standing task that fetches the preferred copies which this node lacks.
    pub(crate) async fn keep_meeting_preferences(self: Arc<Self>) {
        let editor = &self.knowledge.site.editor;
        let mut changes = editor.preferences_changed.listen();
        let mut news = editor.news.listen();
        let mut pause = FIRST_RETRY;
        loop {
            // This leaves time for a link to bring them.
            sleep(FIRST_RETRY).await;
            let is_any_unmet = self.meet_preferences(PATIENCE).await.unwrap_or_else(|error| {
                error.log("preferred copies");
                true
            });
            pause = if is_any_unmet { LONGEST_RETRY.min(pause * 2) } else { FIRST_RETRY };
            // An article may come, in the wrong copy, long after the preference.
            let next_look = async {
                if is_any_unmet {
                    sleep(pause).await;
                } else {
                    news.changed().await;
                    sleep(AFTER_NEWS).await;
                }
            };
            tokio::select! {
                biased;
                () = changes.changed() => pause = FIRST_RETRY,
                () = next_look => {}
            }
        }
    }

    /// Fetches the preferred copies that this node lacks from members that serve them. Gives whether any was lacking.
    pub(crate) async fn meet_preferences(&self, patience: Duration) -> Result<bool> {
        let Knowledge { site, .. } = &*self.knowledge;
        let unmet = block_in_place(|| unmet_preferences(&site.editor, MAX_SOUGHT))?;
        if unmet.is_empty() {
            return Ok(false);
        }
        let keys: Vec<_> = unmet.iter().map(|&(key, _)| key).collect();
        for MemberCopies { node, copies } in self.ask_all(&keys, patience).await {
            let mut served = Vec::new();
            for (&(key, content), theirs) in unmet.iter().zip(copies.unwrap_or_default()) {
                if theirs.first() == Some(&content)
                    && site.store().fate_of_copy(key.of_copy(content))? == CopyFate::Lacking
                {
                    served.push(key);
                }
            }
            match self.fetcher.fetch_served_copies(node, &served, PATIENCE).await {
                Err(error) if error.is_local() => return Err(error),
                Err(error) => error.log(node.brief()),
                Ok(_) => {}
            }
        }
        Ok(true)
    }

    pub(crate) async fn catch_up(&self) -> Result<()> {
        self.compare_what_is_due(&mut BTreeMap::new()).await
    }

    /// A member that fails is left out from then on, and the last such failure is given at the end.
    async fn compare_what_is_due(&self, compared: &mut BTreeMap<(NodeId, Shard), Compared>) -> Result<()> {
        let deal = self.knowledge.deal();
        compared.retain(|(_, shard), _| deal.own.contains_key(shard));
        if deal.own.is_empty() {
            return Ok(());
        }
        let atlas = block_in_place(|| self.knowledge.atlas())?;
        let mut failures = BTreeMap::new();
        for &shard in deal.own.keys() {
            let holders = atlas.holders(shard);
            let Some(own) = holders.of(atlas.own) else { continue };
            for holder in holders.here() {
                let Some(state) = Compared::due(&own.holding, &holder.holding) else { continue };
                if failures.contains_key(&holder.node) || compared.get(&(holder.node, shard)) == Some(&state) {
                    continue;
                }
                match self.compare(holder.node, shard).await {
                    Ok(()) => {
                        compared.insert((holder.node, shard), state);
                    }
                    Err(error) => {
                        failures.insert(holder.node, error);
                    }
                }
            }
        }
        match failures.pop_last() {
            Some((_, error)) => Err(error),
            None => Ok(()),
        }
    }

    async fn compare(&self, node: NodeId, shard: Shard) -> Result<()> {
        let view = self.knowledge.site.store().view(self.knowledge.members.keepable());
        let cells = block_in_place(|| view.groups_in_shards([shard]))?;
        for scope in scopes_of(shard.year, cells.iter().map(|cell| &cell.group).collect()) {
            self.fetcher.compare_share_copies(node, &scope).await?;
        }
        Ok(())
    }

    pub(crate) async fn ask_all(&self, keys: &[ShortKey], patience: Duration) -> Vec<MemberCopies> {
        let ask = |node| async move {
            let copies = timeout(patience, self.ask(node, keys, patience)).await.unwrap_or(Err(MeshError::Silent));
            MemberCopies { node, copies }
        };
        stream::iter(self.knowledge.members.current()).map(ask).buffered(CALLS_AT_ONCE).collect().await
    }

    async fn ask(&self, node: NodeId, keys: &[ShortKey], patience: Duration) -> Result<Vec<Vec<ContentPrefix>>> {
        let mut conversation = self.asker.converse(node, &self.knowledge.members.granted(), patience).await?;
        let mut copies = Vec::new();
        for some in keys.chunks(Question::MAX_KEYS) {
            let answer: Vec<Vec<ContentPrefix>> = conversation.ask(&Question::Copies(some.into())).await?;
            if answer.len() != some.len() {
                return Err(MeshError::PeerMisbehaved("more or less than was asked"));
            }
            copies.extend(answer);
        }
        conversation.close().await;
        Ok(copies)
    }
}
