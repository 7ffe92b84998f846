//! Takes the notices that gossip and trades bring, and starts the work with their senders that they call for.

use std::sync::Arc;

use compeer_protocol::mesh::{Chain, Notice};

use super::{
    contact::{
        hints::{Doubt, Sign},
        status::Contacts,
    },
    planning::planner::Planner,
    retransfer_jobs::answer_retransfer_request,
};
use crate::{
    base::{settings::mesh::is_modest, signal::Signal},
    intake::site::Site,
    mesh::{
        error::Result,
        membership::members::Members,
        notices::{kinds::Body, shared::Notices},
    },
};

pub(crate) struct NoticeIntake {
    pub(crate) site: Arc<Site>,
    pub(crate) members: Arc<Members>,
    pub(crate) notices: Arc<Notices>,
    pub(crate) planner: Arc<Planner>,
    pub(crate) contacts: Arc<Contacts>,
    /// Raising this has every link trade notices with its member.
    pub(crate) trade_due: Signal,
    /// Raising this has every link trade after a while, since gossip may not have brought a notice to its member.
    pub(crate) check_due: Signal,
}

impl NoticeIntake {
    /// Takes what came by gossip, which is `None` if it was unusable. Gives whether the notice was valid and new.
    pub(crate) fn take_gossiped(&self, notice: Option<Notice>) -> Result<bool> {
        let received = self.notices.receive(None, notice.into_iter().map(Arc::new).collect())?;
        if received.has_gap {
            self.trade_due.raise();
        }
        if received.due.iter().any(|notice| notice.place.delivery) {
            self.check_due.raise();
        }
        self.act_on(&received.due)?;
        Ok(received.has_new)
    }

    /// Takes one sender's notices that came by a trade.
    pub(crate) fn take_traded(&self, sender_chain: &Chain, notices: Vec<Notice>) -> Result<()> {
        let received = self.notices.receive(Some(sender_chain), notices.into_iter().map(Arc::new).collect())?;
        // Gossip has not carried these notices, so this node's other links must trade them on.
        if !received.due.is_empty() {
            self.trade_due.raise();
        }
        self.act_on(&received.due)
    }

    fn act_on(&self, notices: &[Arc<Notice>]) -> Result<()> {
        for notice in notices {
            let sender = notice.thread.sender;
            if !self.members.is_member(sender) {
                continue;
            }
            match Body::of(notice) {
                // A profile may be from a newcomer, which may bring articles with it.
                Some(Body::News | Body::Profile(_)) => {
                    self.planner.note_news(sender);
                    self.contacts.signs.give(sender, Sign::News);
                }
                Some(Body::Doubt(node)) if self.members.is_member(node) => {
                    self.contacts.doubts.give(node, Doubt::Hearsay)
                }
                Some(Body::Retransfer(scope)) if is_modest(&scope) && self.notices.may_request_be_open(notice) => {
                    answer_retransfer_request(&self.site, &self.members, sender, scope)?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}
