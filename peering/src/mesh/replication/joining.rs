//! Joins a federation by a ticket, and leaves it again.

use std::sync::Arc;

use compeer_protocol::{
    Scope,
    mesh::{Greeting, Hello, NodeId, Refusal, Size, Ticket},
};

use super::{
    contact::opener::StreamOpener,
    notice_trade::NoticeTrader,
    report::{Synced, Totals, Watcher},
    roll_call::{CallResults, RollCall},
    sync::Syncer,
};
use crate::{
    base::host::block_in_place,
    mesh::{
        error::{MeshError, OUT_OF_TURN, Result},
        membership::{
            guest_hosts::{GuestHosts, Host},
            members::Members,
        },
        notices::admissions::Admissions,
    },
};

pub(crate) struct Joiner {
    pub(crate) members: Arc<Members>,
    pub(crate) admissions: Arc<Admissions>,
    pub(crate) hosts: Arc<GuestHosts>,
    pub(crate) opener: Arc<StreamOpener>,
    pub(crate) totals: Arc<Totals>,
    pub(crate) trader: Arc<NoticeTrader>,
    pub(crate) roll_call: Arc<RollCall>,
    pub(crate) syncer: Arc<Syncer>,
}

impl Joiner {
    pub(crate) async fn preview(&self, ticket: &Ticket, wanted: Scope) -> Result<Size> {
        self.admissions.tickets.check_before_use(ticket)?;
        let hello = Hello::Preview(ticket.secret, wanted);
        match self.opener.greet(ticket.inviter.member(), &ticket.addresses, &hello).await? {
            (_, Greeting::Preview(size), _) => Ok(size),
            _ => Err(OUT_OF_TURN),
        }
    }

    pub(crate) async fn join(&self, ticket: &Ticket, wanted: &Scope, watcher: Watcher<'_>) -> Result<Synced> {
        let before = self.totals.get();
        self.admissions.tickets.check_before_use(ticket)?;
        let Some(secret) = ticket.secret else {
            // A host is remembered as soon as it is known to let guests in, so that an interrupted pull is resumed.
            self.preview(ticket, wanted.clone()).await?;
            let host = Host::new(ticket, wanted);
            block_in_place(|| self.hosts.add(host.clone()))?;
            return self.syncer.sync_host(before, host, watcher).await;
        };
        let inviter = ticket.inviter.member();
        let (_, Greeting::Admitted(chain), _) =
            self.opener.greet(inviter, &ticket.addresses, &Hello::Join(secret)).await?
        else {
            return Err(OUT_OF_TURN);
        };
        block_in_place(|| self.admissions.enter(ticket, chain, wanted))?;
        self.syncer.sync_as_newcomer(before, watcher).await
    }

    /// Gives whether any member is known to have learnt that this node is out.
    pub(crate) async fn leave(&self, is_forced: bool) -> Result<bool> {
        let is_told = self.retire_key(is_forced, || self.admissions.resign()).await?;
        block_in_place(|| self.admissions.found_new_federation())?;
        Ok(is_told)
    }

    /// Gives whether any member is known to have learnt of the new key.
    pub(crate) async fn hand_over(&self, new_key: NodeId, is_forced: bool) -> Result<bool> {
        self.retire_key(is_forced, || self.admissions.hand_over(new_key)).await
    }

    /// Has `resign` end the admit of this node's key, and tells the members in reach.
    async fn retire_key(&self, is_forced: bool, resign: impl FnOnce() -> Result<()>) -> Result<bool> {
        let CallResults { answered, failed } = self.roll_call.trade_with_all().await?;
        let mut is_told = failed.iter().any(|call| says_node_is_out(&call.error)) || !self.members.roster().is_in();
        if answered.is_empty() && !failed.is_empty() && !is_told && !is_forced {
            return Err(MeshError::NobodyToTell);
        }
        block_in_place(resign)?;
        for (node, ()) in answered {
            is_told |= match self.trader.trade_with_retries(node).await {
                Ok(()) => true,
                // A member hangs up as soon as it has the resignation, and then refuses the retry.
                Err(error) => says_node_is_out(&error),
            };
        }
        Ok(is_told)
    }
}

fn says_node_is_out(error: &MeshError) -> bool {
    matches!(error, MeshError::Refused(Refusal::Revoked))
}
