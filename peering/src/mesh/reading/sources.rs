//! Chooses the members that are asked on a reader's behalf, and does without those that fail.

use std::{collections::BTreeSet, sync::Arc};

use compeer_protocol::{
    Scope,
    keeping::{Question, Shard},
    mesh::NodeId,
};
use serde::de::DeserializeOwned;

use crate::{
    base::host::block_in_place,
    mesh::{
        error::Result,
        keeping::{
            asking::SHORT_PATIENCE,
            calling::Caller,
            knowledge::{
                atlas::Atlas,
                gaps::describe,
                holders::{Holder, Holders, Skipped},
            },
        },
    },
};

/// The members that one request can draw on.
pub(super) struct Sources<'a> {
    caller: &'a Caller,
    pub(super) atlas: Arc<Atlas>,
    skipped: Skipped,
}

impl<'a> Sources<'a> {
    /// Members of any release can send articles.
    pub(super) fn for_texts(caller: &'a Caller) -> Result<Self> {
        Ok(Self { caller, atlas: block_in_place(|| caller.knowledge.atlas())?, skipped: Skipped::new() })
    }

    pub(super) fn for_questions(caller: &'a Caller) -> Result<Self> {
        let sources = Self::for_texts(caller)?;
        Ok(Self { skipped: sources.atlas.old_members(), ..sources })
    }

    /// The fewest holders that have all that can be reached of a shard. This node is preferred, and then those that
    /// are `chosen` already.
    pub(super) fn of<'h>(&self, holders: &'h Holders, chosen: &BTreeSet<NodeId>) -> Vec<&'h Holder> {
        holders.sources(&self.skipped, |holder| (holder.node == self.atlas.own, chosen.contains(&holder.node)))
    }

    /// Other members that together have all that can be reached of these shards.
    pub(super) fn covering<'h>(&self, shards: impl IntoIterator<Item = &'h Holders>) -> BTreeSet<NodeId> {
        let mut chosen = BTreeSet::new();
        for holders in shards {
            let sources = self.of(holders, &chosen);
            chosen.extend(sources.iter().map(|holder| holder.node));
        }
        chosen.remove(&self.atlas.own);
        chosen
    }

    pub(super) fn lacks_some_of(&self, holders: &Holders) -> bool {
        holders.missing(&self.skipped) > 0
    }

    /// Gives a line for each part of these shards that is within a scope and out of reach.
    pub(super) fn unreached<'h>(
        &self,
        shards: impl IntoIterator<Item = (Shard, &'h Holders)>,
        scope: &Scope,
    ) -> Vec<String> {
        describe(&block_in_place(|| self.caller.knowledge.gaps(shards, &self.skipped, scope)), &self.atlas)
    }

    pub(super) async fn ask<T: DeserializeOwned>(&self, node: NodeId, scope: &Scope, question: &Question) -> Result<T> {
        self.caller.asker.converse(node, scope, SHORT_PATIENCE).await?.ask_last(question).await
    }

    /// Gives a member's answer. If the member has failed, the request does without it from now on.
    pub(super) fn take<T>(&mut self, node: NodeId, answer: Result<T>) -> Result<Option<T>> {
        match answer {
            Ok(answer) => Ok(Some(answer)),
            Err(error) if error.is_local() => Err(error),
            Err(error) => {
                error.log(node.brief());
                self.caller.note_failure(node, &error);
                self.skipped.insert(node);
                Ok(None)
            }
        }
    }
}
