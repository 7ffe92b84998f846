//! The messages of one POP3 session. They are fixed when the client logs in.

use std::{collections::BTreeMap, fmt::Write};

use compeer_protocol::{PathName, Scope, ShortKey, nntp::write_stuffed};
use compeer_store::Error;

use super::command::{MaildropCommand, Refusal, Result};
use crate::service::{
    node::Node,
    reading::{
        account::AccountError,
        flags::Flag,
        personal_view::PersonalView,
        served::{mail_stamp, read_as_mail},
    },
};

/// A session has the last this many unread articles. Earlier ones come once these are deleted.
const MAX_MESSAGES: usize = 10_000;

pub(super) struct Maildrop {
    personal: PersonalView,
    node_name: PathName,
    messages: Vec<Message>,
}

struct Message {
    key: ShortKey,
    bytes: usize,
    is_deleted: bool,
}

impl From<AccountError> for Refusal {
    fn from(error: AccountError) -> Self {
        match error {
            AccountError::Store(error) => error.into(),
            _ => Self("[SYS/TEMP] This account has changed too many marks; try again in an hour"),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::OutOfReach(_) => Self("[SYS/TEMP] The members that keep that are out of reach just now"),
            Error::Withdrawn => Self("That article has been withdrawn"),
            error => {
                tracing::warn!("a POP3 command failed: {error}");
                Self("[SYS/TEMP] The archive cannot be used just now")
            }
        }
    }
}

impl Maildrop {
    pub(super) fn open(node: &Node, account: &str, scope: Scope) -> Result<Self> {
        let edition = scope.edition;
        let personal = PersonalView::new(node.account(account), node.reader_view(scope), edition);
        let node_name = node.site.settings().name.clone();
        let hidden = personal.hidden()?;
        // A cross-post is met in each of its groups, with the same handle.
        let mut by_arrival = BTreeMap::new();
        for group in personal.followed_groups()? {
            let unread = personal.unread_in(&group, &hidden, MAX_MESSAGES)?;
            by_arrival.extend(unread.into_iter().map(|entry| (entry.handle, entry.key)));
            while by_arrival.len() > MAX_MESSAGES {
                by_arrival.pop_first();
            }
        }
        let mut messages = Vec::new();
        for key in by_arrival.into_values() {
            let bytes = personal.view.row(key, |row| row.overview().bytes(mail_stamp(&node_name)))?;
            messages.extend(bytes.map(|bytes| Message { key, bytes, is_deleted: false }));
        }
        Ok(Self { personal, node_name, messages })
    }

    pub(super) fn scope(&self) -> &Scope {
        self.personal.view.scope()
    }

    /// Makes the change that a command asks for, if it asks for one.
    pub(super) fn change(&mut self, command: MaildropCommand) -> Result<()> {
        match command {
            MaildropCommand::Delete(_) if !self.personal.account.can_change() => {
                return Err(Refusal("This node is read-only, and keeps no read marks"));
            }
            MaildropCommand::Delete(number) => {
                self.message(number)?;
                self.messages[number - 1].is_deleted = true;
            }
            MaildropCommand::Reset => {
                for message in &mut self.messages {
                    message.is_deleted = false;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes the response to a command. This changes nothing, so it can be repeated for a client that reads slowly.
    pub(super) fn response(&self, command: MaildropCommand) -> Result<Vec<u8>> {
        let line = match command {
            MaildropCommand::Status => {
                let bytes: usize = self.undeleted().map(|(_, message)| message.bytes).sum();
                format!("{} {bytes}", self.undeleted().count())
            }
            MaildropCommand::Sizes(which) => self.listing(which, |message| message.bytes.to_string())?,
            MaildropCommand::UniqueIds(which) => self.listing(which, |message| message.key.to_string())?,
            MaildropCommand::Retrieve(number) => return self.text(number, usize::MAX),
            MaildropCommand::Top { message, lines } => return self.text(message, lines),
            MaildropCommand::Delete(_) => "It is marked as read when you quit".into(),
            MaildropCommand::Reset | MaildropCommand::Nothing => "Done".into(),
        };
        Ok(format!("+OK {line}\r\n").into())
    }

    pub(super) fn mark_deleted_as_read(&self) -> Result<()> {
        let deleted = self.messages.iter().filter(|message| message.is_deleted);
        Ok(self.personal.set_flag(Flag::Seen, deleted.map(|message| message.key), true)?)
    }

    fn undeleted(&self) -> impl Iterator<Item = (usize, &Message)> {
        (1..).zip(&self.messages).filter(|(_, message)| !message.is_deleted)
    }

    fn message(&self, number: usize) -> Result<&Message> {
        let message = number.checked_sub(1).and_then(|position| self.messages.get(position));
        message.filter(|message| !message.is_deleted).ok_or(Refusal("There is no such message"))
    }

    /// Gives one value of one message, or of all.
    fn listing(&self, which: Option<usize>, value: fn(&Message) -> String) -> Result<String> {
        if let Some(number) = which {
            return Ok(format!("{number} {}", value(self.message(number)?)));
        }
        let mut lines = String::from("The list follows\r\n");
        for (number, message) in self.undeleted() {
            write!(lines, "{number} {}\r\n", value(message)).expect("memory can be written");
        }
        Ok(lines + ".")
    }

    /// Gives a message's header, and up to `body_lines` lines of its body.
    fn text(&self, number: usize, body_lines: usize) -> Result<Vec<u8>> {
        let view = &self.personal.view;
        let found = view.find(self.message(number)?.key)?.ok_or(Error::Withdrawn)?;
        let text = read_as_mail(view, found.handle, &self.node_name)?;
        let lines = || text.split_inclusive(|&byte| byte == b'\n');
        let header_lines = 1 + lines().take_while(|line| *line != b"\r\n").count();
        let length = lines().take(header_lines.saturating_add(body_lines)).map(<[u8]>::len).sum();
        let mut out = b"+OK The message follows\r\n".to_vec();
        write_stuffed(&text[..length], &mut out);
        if !out.ends_with(b"\r\n") {
            out.extend_from_slice(b"\r\n");
        }
        out.extend_from_slice(b".\r\n");
        Ok(out)
    }
}
