//! A trade gives each of two members the notices that only the other has, and so fills the gaps that gossip leaves.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use compeer_protocol::mesh::{Head, NodeId, Notice, Purpose, Thread, Trade};
use tokio::time::{sleep, timeout};

use super::{
    contact::{opener::StreamOpener, status::Contacts},
    notice_intake::NoticeIntake,
};
use crate::{
    base::host::block_in_place,
    mesh::{
        error::{MeshError, OUT_OF_TURN, Result},
        membership::members::Members,
        notices::{shared::Notices, table::NoticeTable},
        transport::wire::Wire,
    },
};

const MAX_NOTICES_PER_FRAME: usize = 64;
/// A trade may bring twice as many bytes as a node keeps of notices.
const MAX_TRADE_BYTES: u64 = 128 << 20;
/// A connection may be replaced twice: when the other side learns of a new member, and when a hole is punched.
const TRADE_ATTEMPTS: usize = 4;
/// This pause before a link trades again lets gaps close by themselves, and lets notices gather.
const TRADE_PAUSE: Duration = Duration::from_millis(250);
/// A member that has missed a sender's last notice sees no gap. So links compare notices this long after one has come.
const CHECK_DELAY: Duration = Duration::from_secs(120);
/// How soon a link repeats a trade that has failed, if nothing calls for one earlier.
const FAILED_TRADE_RETRY: Duration = Duration::from_secs(60);

pub(crate) struct NoticeTrader {
    pub(crate) members: Arc<Members>,
    pub(crate) notices: Arc<Notices>,
    pub(crate) opener: Arc<StreamOpener>,
    pub(crate) contacts: Arc<Contacts>,
    pub(crate) intake: Arc<NoticeIntake>,
}

impl NoticeTrader {
    /// Opens a trade with a member.
    pub(crate) async fn trade(&self, node: NodeId) -> Result<()> {
        let digest = self.read_table(NoticeTable::digest);
        let (mut wire, _) = self.opener.open(node, Purpose::Notices(digest)).await?;
        match wire.receive().await? {
            Trade::End => return Ok(()),
            Trade::Heads(heads) => self.send_lacking(&mut wire, heads.into_iter().collect()).await?,
            Trade::Notices(..) => return Err(OUT_OF_TURN),
        }
        self.receive_lacking(&mut wire).await
    }

    /// Trades, and tries again if the connection breaks, as a relayed one does once a direct one has been made.
    pub(crate) async fn trade_with_retries(&self, node: NodeId) -> Result<()> {
        for _ in 1..TRADE_ATTEMPTS {
            match self.trade(node).await {
                Err(MeshError::Link(_)) => {}
                traded => return traded,
            }
        }
        self.trade(node).await
    }

    /// Trades with a linked member now, and again whenever gossip may have missed a notice.
    pub(crate) async fn keep_trading(&self, node: NodeId) -> Infallible {
        let mut trade_due = self.intake.trade_due.listen();
        let mut check_due = self.intake.check_due.listen();
        loop {
            let longest_wait = match self.trade(node).await {
                Ok(()) => Duration::MAX,
                Err(error) => {
                    self.contacts.note_failure(node, &error);
                    FAILED_TRADE_RETRY
                }
            };
            let check_time = async {
                check_due.changed().await;
                sleep(CHECK_DELAY).await;
            };
            tokio::select! {
                biased;
                _ = timeout(longest_wait, trade_due.changed()) => {}
                () = check_time => {}
            }
            sleep(TRADE_PAUSE).await;
            trade_due.catch_up();
            check_due.catch_up();
        }
    }

    /// Answers a trade that a member has opened with the digest of its notices.
    pub(crate) async fn answer(&self, wire: &mut Wire, digest: [u8; 16]) -> Result<()> {
        if digest == self.read_table(NoticeTable::digest) {
            return wire.send(&Trade::End).await;
        }
        self.receive_lacking(wire).await?;
        let Trade::Heads(heads) = wire.receive().await? else { return Err(OUT_OF_TURN) };
        self.send_lacking(wire, heads.into_iter().collect()).await
    }

    /// Sends the notices that a member with these heads lacks.
    async fn send_lacking(&self, wire: &mut Wire, heads: BTreeMap<Thread, Head>) -> Result<()> {
        for sender in self.read_table(NoticeTable::senders) {
            let gap = self.read_table(|table| table.gap(sender, &heads));
            let Some(chain) = self.members.roster().chain_of(sender).cloned() else { continue };
            for notices in gap.chunks(MAX_NOTICES_PER_FRAME) {
                let notices = notices.iter().map(|notice| Notice::clone(notice)).collect();
                wire.send(&Trade::Notices(chain.clone(), notices)).await?;
            }
        }
        wire.send(&Trade::End).await
    }

    /// Sends this node's heads, and takes the notices that the member finds lacking from them.
    async fn receive_lacking(&self, wire: &mut Wire) -> Result<()> {
        wire.send(&Trade::Heads(self.read_table(NoticeTable::heads))).await?;
        let bytes_before = wire.bytes();
        while wire.bytes() - bytes_before < MAX_TRADE_BYTES {
            match wire.receive().await? {
                Trade::Notices(chain, notices) if notices.len() <= MAX_NOTICES_PER_FRAME => {
                    block_in_place(|| self.intake.take_traded(&chain, notices))?;
                }
                Trade::End => return Ok(()),
                _ => return Err(OUT_OF_TURN),
            }
        }
        Err(MeshError::PeerMisbehaved("endless notices"))
    }

    fn read_table<T>(&self, look: impl FnOnce(&NoticeTable) -> T) -> T {
        block_in_place(|| self.notices.read(look))
    }
}
