//! Puts questions to members. A member of an older release answers none, but its coverage tells what it holds.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use compeer_protocol::{
    GroupName, Scope, ShortKey,
    keeping::{GroupYear, Question, Shard, Year},
    mesh::{NodeId, Purpose, Response, Version},
    pyramid::{Period, Tally},
};
use serde::de::DeserializeOwned;

use crate::mesh::{
    error::{MeshError, OUT_OF_TURN, Result},
    replication::contact::{liveness::open_within, opener::StreamOpener},
    transport::wire::Wire,
};

/// How long a member has to answer a greeting, if nobody is waiting for it. That leaves time to look the member up.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// How long it has while a reader or the operator waits.
pub(crate) const SHORT_PATIENCE: Duration = Duration::from_secs(2);
/// The most cells, or keys of one cell, that are taken from one member.
const MAX_LISTED: usize = 4_000_000;

pub(crate) type Cells = Vec<(GroupName, Period, Tally)>;

/// How a member has taken a stream for questions.
pub(crate) enum Opened {
    Answering(Conversation),
    /// The member is too old for questions, and is sending its coverage.
    Old(Wire),
}

/// A stream on which a member answers one question after another.
pub(crate) struct Conversation(Wire);

impl Conversation {
    pub(crate) async fn ask<T: DeserializeOwned>(&mut self, question: &Question) -> Result<T> {
        self.0.send(question).await?;
        self.0.receive().await
    }

    pub(crate) async fn ask_last<T: DeserializeOwned>(mut self, question: &Question) -> Result<T> {
        let answer = self.ask(question).await?;
        self.close().await;
        Ok(answer)
    }

    pub(crate) async fn close(self) {
        self.0.close().await;
    }
}

pub(crate) struct Asker {
    pub(crate) opener: Arc<StreamOpener>,
}

impl Asker {
    pub(crate) async fn open(&self, node: NodeId, scope: &Scope, patience: Duration) -> Result<Opened> {
        let (wire, version) = open_within(patience, || self.opener.open_for_questions(node, scope.clone())).await?;
        Ok(if version >= Version::QUESTIONS { Opened::Answering(Conversation(wire)) } else { Opened::Old(wire) })
    }

    pub(crate) async fn converse(&self, node: NodeId, scope: &Scope, patience: Duration) -> Result<Conversation> {
        match self.open(node, scope, patience).await? {
            Opened::Answering(conversation) => Ok(conversation),
            Opened::Old(_) => Err(MeshError::TooOld),
        }
    }

    /// Asks a member of any release what it has of each group in these shards.
    pub(crate) async fn groups_in(&self, node: NodeId, shards: &BTreeSet<Shard>) -> Result<Vec<GroupYear>> {
        let mut groups = Vec::new();
        match self.open(node, &self.opener.members.granted(), PATIENCE).await? {
            Opened::Old(wire) => groups = group_years(receive_cells(wire).await?),
            Opened::Answering(mut conversation) => {
                for some in Vec::from_iter(shards.iter().copied()).chunks(Question::MAX_SHARDS) {
                    groups.extend(conversation.ask::<Vec<GroupYear>>(&Question::Groups(some.into())).await?);
                    if groups.len() > MAX_LISTED {
                        return Err(MeshError::PeerMisbehaved("endless groups"));
                    }
                }
                conversation.close().await;
            }
        }
        groups.retain(|cell| shards.contains(&Shard::of(&cell.group, cell.year)));
        Ok(groups)
    }

    /// Asks a member for its tally of each group and year.
    pub(crate) async fn cells(&self, node: NodeId, scope: &Scope) -> Result<Cells> {
        let (wire, _) = self.opener.open(node, Purpose::Coverage(scope.clone())).await?;
        receive_cells(wire).await
    }

    /// Asks a member for the keys of its articles in one group and year.
    pub(crate) async fn keys(
        &self,
        node: NodeId,
        scope: &Scope,
        group: &GroupName,
        year: Period,
    ) -> Result<Vec<ShortKey>> {
        let open = || self.opener.open(node, Purpose::Keys(scope.clone(), group.clone(), year));
        let (wire, _) = open_within(PATIENCE, open).await?;
        receive_list(wire, |response| if let Response::Keys(keys) = response { Some(keys) } else { None }).await
    }
}

pub(crate) async fn receive_cells(wire: Wire) -> Result<Cells> {
    receive_list(wire, |response| if let Response::Cells(cells) = response { Some(cells) } else { None }).await
}

/// Coverage does not tell editions or listings, so each article is taken to be in Pur, and each group to be listed.
pub(crate) fn group_years(cells: Cells) -> Vec<GroupYear> {
    let convert = |(group, year, tally): (GroupName, Period, Tally)| {
        Some(GroupYear { group, year: Year::of_period(year)?, tally, narrower: [0, tally.count], is_listed: true })
    };
    cells.into_iter().filter(|(.., tally)| tally.count > 0).filter_map(convert).collect()
}

/// Receives a list that comes in pages. `page_in` gives `None` for a response of the wrong kind.
async fn receive_list<T>(mut wire: Wire, page_in: fn(Response) -> Option<Vec<T>>) -> Result<Vec<T>> {
    let mut items = Vec::new();
    while items.len() < MAX_LISTED {
        match wire.receive().await? {
            Response::End => return Ok(items),
            response => items.extend(page_in(response).filter(|page| !page.is_empty()).ok_or(OUT_OF_TURN)?),
        }
    }
    Err(MeshError::PeerMisbehaved("endless cells"))
}
