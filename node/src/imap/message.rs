//! An article as a message. It is read no further than a command needs.

use std::{cell::OnceCell, ops::ControlFlow};

use compeer_protocol::{
    ArticleNumber, PathName, Time,
    article::{Decoded, Head, Overview, Stamp, write_served_head},
};
use compeer_store::{Handle, Order, View};

use super::{mailbox::Mailbox, reply::Result};

pub(super) struct Reader {
    pub(super) view: View,
    pub(super) node: PathName,
}

pub(super) struct Message<'a> {
    reader: &'a Reader,
    pub(super) place: usize,
    pub(super) uid: u32,
    pub(super) size: usize,
    handle: Handle,
    overview: Vec<u8>,
    bytes: OnceCell<Vec<u8>>,
}

/// A message without its text, to keep while a client reads slowly.
pub(super) struct Unread {
    place: usize,
    uid: u32,
    size: usize,
    handle: Handle,
    overview: Vec<u8>,
}

impl Reader {
    /// It can be read even if it has left the view since.
    pub(super) fn reopen(&self, unread: &Unread) -> Message<'_> {
        let &Unread { place, uid, size, handle, .. } = unread;
        Message { reader: self, place, uid, size, handle, overview: unread.overview.clone(), bytes: OnceCell::new() }
    }

    /// None if it has left the view since the client was last told.
    pub(super) fn message(&self, mailbox: &Mailbox, place: usize) -> Result<Option<Message<'_>>> {
        let (Some(group), uid) = (&mailbox.group, mailbox.uids[place]) else { return Ok(None) };
        Ok(self.view.scan(group, ArticleNumber(uid)..=ArticleNumber(uid), Order::Up, |row| {
            let (size, overview) = (row.overview().bytes(self.stamp()), row.overview().text().to_vec());
            ControlFlow::Break(Message {
                reader: self,
                place,
                uid,
                size,
                handle: row.handle,
                overview,
                bytes: OnceCell::new(),
            })
        })?)
    }

    /// No `Xref`: it changes when a group is listed, and a message must never change.
    fn stamp(&self) -> Stamp<'_> {
        Stamp { node: self.node.as_str(), xref: b"" }
    }
}

impl Message<'_> {
    pub(super) fn close(self) -> Unread {
        let Self { place, uid, size, handle, overview, .. } = self;
        Unread { place, uid, size, handle, overview }
    }

    pub(super) fn number(&self, is_uid: bool) -> u32 {
        if is_uid { self.uid } else { self.place as u32 + 1 }
    }

    pub(super) fn bytes(&self) -> Result<&[u8]> {
        if let Some(bytes) = self.bytes.get() {
            return Ok(bytes);
        }
        let (stored, mut bytes) = (self.reader.view.read(self.handle)?, Vec::with_capacity(self.size));
        let head = Head::parse(&stored.bytes);
        write_served_head(&head, &stored.id, self.reader.stamp(), &mut bytes);
        bytes.extend_from_slice(b"\r\n");
        bytes.extend_from_slice(head.body());
        Ok(self.bytes.get_or_init(|| bytes))
    }

    /// The undecoded value of a header, if it is one of the overview's.
    pub(super) fn listed(&self, name: &str) -> Option<&[u8]> {
        let index = Overview::HEADERS.iter().position(|listed| listed.eq_ignore_ascii_case(name))?;
        self.overview.split(|&byte| byte == b'\t').nth(index)
    }

    /// The decoded value of each header of that name.
    pub(super) fn values(&self, name: &str) -> Result<Vec<String>> {
        if let Some(value) = self.listed(name).filter(|value| !value.is_empty()).and_then(Decoded::lone_value) {
            return Ok(vec![value]);
        }
        let decoded = Decoded::of(self.bytes()?);
        Ok(decoded
            .head()
            .fields()
            .iter()
            .filter(|field| field.is(name))
            .map(|field| decoded.value(field.value()))
            .collect())
    }

    /// It is also the internal date, since an archive's arrival here says nothing.
    pub(super) fn time(&self) -> Time {
        self.listed("Date").and_then(Time::from_header).unwrap_or_default()
    }
}
