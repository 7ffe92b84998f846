//! An article as a mail program gets it, by IMAP or POP3.

use compeer_protocol::{
    PathName,
    article::{Head, Stamp, write_served_head},
};
use compeer_store::{Handle, Result, View};

/// What this node adds to a header. It adds no `Xref`, because that changes when a group is listed, and a mail
/// program expects a message never to change.
pub(crate) fn mail_stamp(node_name: &PathName) -> Stamp<'_> {
    Stamp { node: node_name.as_str(), xref: b"" }
}

pub(crate) fn read_as_mail(view: &View, handle: Handle, node_name: &PathName) -> Result<Vec<u8>> {
    let stored = view.read(handle)?;
    let head = Head::parse(&stored.bytes);
    let mut bytes = Vec::new();
    write_served_head(&head, &stored.id, mail_stamp(node_name), &mut bytes);
    bytes.extend_from_slice(b"\r\n");
    bytes.extend_from_slice(head.body());
    Ok(bytes)
}
