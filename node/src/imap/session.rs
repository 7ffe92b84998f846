//! The state of an IMAP client that has logged in.

use std::sync::Arc;

use compeer_protocol::Scope;
use compeer_store::Group;
use imap_codec::imap_types::mailbox::Mailbox as MailboxName;

use super::{
    mailbox::{Mailbox, group_name},
    message::Reader,
    reply::{Refusal, Result},
};
use crate::service::{listener::login::VerifiedLogin, node::Node, reading::account::Account};

pub(super) struct Session {
    pub(super) node: Arc<Node>,
    pub(super) login: VerifiedLogin,
    pub(super) reader: Reader,
    pub(super) account: Account,
    pub(super) selected: Option<Mailbox>,
}

impl Session {
    pub(super) fn new(node: &Arc<Node>, login: VerifiedLogin, scope: Scope) -> Self {
        let reader = Reader { view: node.reader_view(scope), node_name: node.site.settings().name.clone() };
        let account = node.account(&login.name);
        Self { node: node.clone(), login, reader, account, selected: None }
    }

    pub(super) fn require_mailbox(&self) -> Result<&Mailbox> {
        self.selected.as_ref().ok_or(Refusal("BAD No mailbox is selected"))
    }

    /// Finds the group that a mailbox stands for. INBOX gives `None`: IMAP requires it to exist, and it is empty.
    pub(super) fn group(&self, name: &MailboxName<'_>) -> Result<Option<Group>> {
        let MailboxName::Other(name) = name else { return Ok(None) };
        match self.reader.view.group(&group_name(name.as_ref())) {
            Some(group) => Ok(Some(group)),
            None => Err(Refusal("NO [NONEXISTENT] There is no such group")),
        }
    }

    /// Tells the client which messages of the selected mailbox have come and gone.
    pub(super) fn report_changes(&mut self, out: &mut Vec<u8>) -> Result {
        if let Some(mailbox) = &mut self.selected {
            mailbox.refresh(&self.reader.view, out)?;
        }
        Ok(())
    }
}
