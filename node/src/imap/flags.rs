//! The flags of a mailbox's messages.

use compeer_protocol::ArticleNumber;
use imap_codec::imap_types::flag::Flag as WireFlag;

use super::{mailbox::Mailbox, reply::Result};
use crate::service::reading::{
    account::Account,
    flags::{Flag, Flags},
};

pub(super) fn wire_flag(flag: Flag) -> WireFlag<'static> {
    match flag {
        Flag::Seen => WireFlag::Seen,
        Flag::Answered => WireFlag::Answered,
        Flag::Flagged => WireFlag::Flagged,
    }
}

/// Names flags as a response does, in parentheses.
pub(super) fn flag_list(flags: &[Flag]) -> String {
    format!("({})", Vec::from_iter(flags.iter().map(|&flag| wire_flag(flag).to_string())).join(" "))
}

/// Reads and changes an account's flags in one mailbox.
pub(super) struct MailboxFlags<'a> {
    account: &'a Account,
    mailbox: &'a Mailbox,
    /// These are in the order of [`Flag::ALL`].
    flags: [Flags<'a>; 3],
}

impl<'a> MailboxFlags<'a> {
    pub(super) fn new(account: &'a Account, mailbox: &'a Mailbox) -> Self {
        Self { account, mailbox, flags: Flag::ALL.map(|flag| account.flags(flag)) }
    }

    pub(super) fn has(&self, flag: Flag, uid: u32) -> Result<bool> {
        let Some(group) = &self.mailbox.group else { return Ok(false) };
        Ok(self.flags[flag as usize].has(&group.name, ArticleNumber(uid))?)
    }

    pub(super) fn all_of(&self, uid: u32) -> Result<Vec<Flag>> {
        let mut flags = Vec::new();
        for flag in Flag::ALL {
            if self.has(flag, uid)? {
                flags.push(flag);
            }
        }
        Ok(flags)
    }

    /// Sets or clears a flag of the messages at `positions`.
    pub(super) fn set(&self, flag: Flag, positions: &[usize], is_set: bool) -> Result {
        let Some(group) = &self.mailbox.group else { return Ok(()) };
        let places = positions.iter().map(|&position| (&group.name, ArticleNumber(self.mailbox.uids[position])));
        Ok(self.account.set_flag(flag, places, is_set)?)
    }
}
