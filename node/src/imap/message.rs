//! An article as an IMAP message. Its text is read only if a command needs it.

use std::{cell::OnceCell, ops::ControlFlow};

use compeer_protocol::{
    ArticleNumber, MessageId, PathName, Time,
    article::{Decoded, Overview},
};
use compeer_store::{Handle, Order, View, search::Lacking};

use super::{mailbox::Mailbox, reply::Result};
use crate::service::reading::served::{mail_stamp, read_as_mail};

/// Finds the messages that one client may read.
pub(super) struct Reader {
    pub(super) view: View,
    pub(super) node_name: PathName,
}

pub(super) struct Message<'a> {
    reader: &'a Reader,
    /// The message's position in its mailbox, which is its sequence number minus one.
    pub(super) position: usize,
    pub(super) uid: u32,
    pub(super) size: usize,
    handle: Handle,
    overview: Vec<u8>,
    time: Time,
    /// The text is read from its pack the first time that it is needed.
    bytes: OnceCell<Vec<u8>>,
}

/// A message without its text, which is small enough to keep while a client reads slowly.
pub(super) struct UnloadedMessage {
    position: usize,
    uid: u32,
    size: usize,
    handle: Handle,
    overview: Vec<u8>,
    time: Time,
}

impl Reader {
    /// Makes a message readable again. This works even if the article has left the view in the meantime.
    pub(super) fn reload(&self, unloaded: &UnloadedMessage) -> Message<'_> {
        let &UnloadedMessage { position, uid, size, handle, time, .. } = unloaded;
        let overview = unloaded.overview.clone();
        Message { reader: self, position, uid, size, handle, overview, time, bytes: OnceCell::new() }
    }

    /// Finds the message at a position. Returns `None` if it has left the view since the mailbox was last refreshed.
    pub(super) fn message(&self, mailbox: &Mailbox, position: usize) -> Result<Option<Message<'_>>> {
        let Some(group) = &mailbox.group else { return Ok(None) };
        let uid = mailbox.uids[position];
        Ok(self.view.scan(group, ArticleNumber(uid)..=ArticleNumber(uid), Order::Up, |row| {
            ControlFlow::Break(Message {
                reader: self,
                position,
                uid,
                size: row.overview().bytes(mail_stamp(&self.node_name)),
                handle: row.handle,
                overview: row.overview().text().to_vec(),
                time: row.overview().time().unwrap_or_default(),
                bytes: OnceCell::new(),
            })
        })?)
    }
}

impl Message<'_> {
    pub(super) fn unload(self) -> UnloadedMessage {
        let Self { position, uid, size, handle, overview, time, .. } = self;
        UnloadedMessage { position, uid, size, handle, overview, time }
    }

    /// The message's UID or its sequence number, whichever the command uses.
    pub(super) fn number(&self, is_by_uid: bool) -> u32 {
        if is_by_uid { self.uid } else { self.position as u32 + 1 }
    }

    pub(super) fn bytes(&self) -> Result<&[u8]> {
        if let Some(bytes) = self.bytes.get() {
            return Ok(bytes);
        }
        let bytes = read_as_mail(&self.reader.view, self.handle, &self.reader.node_name)?;
        Ok(self.bytes.get_or_init(|| bytes))
    }

    /// Whether the search index has shown that the body lacks the text that it was asked about.
    pub(super) fn is_among(&self, lacking: &Lacking) -> bool {
        let id = self.overview_field("Message-ID").and_then(MessageId::from_bytes);
        id.is_some_and(|id| lacking.includes(id.key().short(), self.handle))
    }

    pub(super) fn decoded(&self) -> Result<Decoded<'_>> {
        Ok(self.reader.view.decode(self.bytes()?))
    }

    /// The undecoded value of a header, if it is one of the overview's.
    pub(super) fn overview_field(&self, name: &str) -> Option<&[u8]> {
        let index = Overview::HEADERS.iter().position(|listed| listed.eq_ignore_ascii_case(name))?;
        self.overview.split(|&byte| byte == b'\t').nth(index)
    }

    /// The decoded value of each header of that name.
    pub(super) fn header_values(&self, name: &str) -> Result<Vec<String>> {
        if let Some(value) = self.overview_field(name).filter(|value| !value.is_empty()).and_then(Decoded::lone_value) {
            return Ok(vec![value]);
        }
        let decoded = self.decoded()?;
        let fields = decoded.head().fields().iter().filter(|field| field.is(name));
        Ok(fields.map(|field| decoded.value(field.value())).collect())
    }

    /// The decoded value of the first header of that name, or an empty string if there is none.
    pub(super) fn first_header_value(&self, name: &str) -> Result<String> {
        Ok(self.header_values(name)?.into_iter().next().unwrap_or_default())
    }

    /// When the article was written. That also serves as IMAP's internal date, since the time at which an old article
    /// reached this node means nothing to a reader.
    pub(super) fn time(&self) -> Time {
        self.time
    }
}
