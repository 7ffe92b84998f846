//! Has the keepers of a shard prove that they hold the same texts as this node.

use std::collections::BTreeMap;

use compeer_protocol::{
    ShortKey,
    keeping::{Nonce, Proof, Question, Shard},
    mesh::NodeId,
};
use compeer_store::{Found, View};
use futures::future::join_all;

use super::{
    answering::{MAX_PROVEN_BYTES, read_if_sound},
    asking::{Asker, Conversation, PATIENCE},
    knowledge::{atlas::Atlas, dealer::Deal, holders::Holder},
};
use crate::{
    base::host::{block_in_place, random},
    mesh::{error::Result, replication::contact::hints::Doubt},
};

/// Cuts a list of articles into parts that one question can ask about.
pub(super) fn batches(mut articles: &[Found]) -> Vec<&[Found]> {
    let mut batches = Vec::new();
    while !articles.is_empty() {
        let mut bytes = 0;
        let mut count = 0;
        while count < articles.len().min(Question::MAX_KEYS) && bytes < MAX_PROVEN_BYTES / 2 {
            bytes += articles[count].bytes;
            count += 1;
        }
        batches.extend(articles.split_off(..count));
    }
    batches
}

struct Prover {
    node: NodeId,
    /// Whether the member is to hold the whole shard, so that no article can go without its proof.
    is_needed: bool,
    conversation: Option<Conversation>,
    has_failed: bool,
}

impl Prover {
    /// A member that fails gives no proofs, and is not asked again.
    async fn answer(&mut self, asker: &Asker, question: &Question) -> Vec<Option<Proof>> {
        if self.has_failed {
            return Vec::new();
        }
        self.ask(asker, question).await.unwrap_or_else(|error| {
            error.log(self.node.brief());
            self.has_failed = true;
            Vec::new()
        })
    }

    async fn ask(&mut self, asker: &Asker, question: &Question) -> Result<Vec<Option<Proof>>> {
        let mut conversation = match self.conversation.take() {
            Some(conversation) => conversation,
            None => asker.converse(self.node, &asker.opener.members.granted(), PATIENCE).await?,
        };
        let proofs = conversation.ask(question).await?;
        self.conversation = Some(conversation);
        Ok(proofs)
    }
}

pub(super) struct Provers<'a> {
    asker: &'a Asker,
    provers: Vec<Prover>,
    copies: usize,
    /// For each member, the articles for which it has given the proof of another text.
    disputed: BTreeMap<NodeId, Vec<ShortKey>>,
}

impl<'a> Provers<'a> {
    /// Gives the other keepers of a shard, unless they are too few, or one that is needed is absent or has nothing yet.
    pub(super) fn of(shard: Shard, atlas: &Atlas, deal: &Deal, copies: usize, asker: &'a Asker) -> Option<Self> {
        let keepers = deal.keepers.get(&shard)?;
        let mut provers = Vec::new();
        for &node in keepers.whole.iter().chain(&keepers.partial).filter(|&&node| node != atlas.own) {
            let is_needed = keepers.whole.contains(&node);
            if atlas.holders(shard).of(node).is_some_and(Holder::is_here) {
                provers.push(Prover { node, is_needed, conversation: None, has_failed: false });
            } else if is_needed {
                return None;
            }
        }
        if provers.len() < copies { None } else { Some(Self { asker, provers, copies, disputed: BTreeMap::new() }) }
    }

    /// Gives those of the articles that every needed member has proven, and enough members in all.
    pub(super) async fn prove(&mut self, view: &View, articles: &[Found]) -> Result<Vec<Found>> {
        let nonce = Nonce(random());
        let question = Question::Prove(nonce, articles.iter().map(|found| found.key).collect());
        let answers = join_all(self.provers.iter_mut().map(|prover| prover.answer(self.asker, &question))).await;
        block_in_place(|| self.check(view, articles, nonce, &answers))
    }

    fn check(
        &mut self,
        view: &View,
        articles: &[Found],
        nonce: Nonce,
        answers: &[Vec<Option<Proof>>],
    ) -> Result<Vec<Found>> {
        let mut proven = Vec::new();
        for (position, found) in articles.iter().enumerate() {
            let proofs: Vec<_> = answers.iter().map(|proofs| proofs.get(position).copied().flatten()).collect();
            if proofs.iter().flatten().count() < self.copies {
                continue;
            }
            let Some(text) = read_if_sound(view, found.key)? else { continue };
            let mut copies = 0;
            let mut lacks_needed = false;
            for (prover, proof) in self.provers.iter().zip(proofs) {
                if proof == Some(Proof::of(&text, nonce, prover.node)) {
                    copies += 1;
                    continue;
                }
                lacks_needed |= prover.is_needed;
                if proof.is_some() {
                    self.asker.opener.contacts.doubts.give(prover.node, Doubt::OwnExperience);
                    self.disputed.entry(prover.node).or_default().push(found.key);
                }
            }
            if copies >= self.copies && !lacks_needed {
                proven.push(found.clone());
            }
        }
        Ok(proven)
    }

    pub(super) fn take_disputed(&mut self) -> BTreeMap<NodeId, Vec<ShortKey>> {
        std::mem::take(&mut self.disputed)
    }

    pub(super) async fn close(self) {
        join_all(self.provers.into_iter().filter_map(|prover| prover.conversation).map(Conversation::close)).await;
    }
}
