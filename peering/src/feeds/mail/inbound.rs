//! Turns a mail into an article, and posts it.

use compeer_protocol::{
    Edition, GroupName, MessageId, Scope,
    article::{BadPost, Head, valid_groups},
    mesh::Identity,
};
use serde::{Deserialize, Serialize};

use crate::{
    feeds::mailer::headers::{CROSSED, KEPT_HEADERS},
    intake::{
        posting::{PostError, Poster},
        site::Site,
    },
};

/// An article keeps this many of its mail's references: the first, and the nearest ancestors.
const MAX_REFERENCES: usize = 20;

/// What became of a mail.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Gated {
    Posted {
        message_id: MessageId,
    },
    Dropped {
        reason: String,
    },
    /// The mail waits until its sender answers a request for confirmation.
    Held,
    /// The mail was a sender's confirmation, and the mails that waited for it have been posted.
    Confirmed {
        posted: usize,
    },
}

/// Why a mail is not taken.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum MailError {
    /// The mail server should bounce the mail.
    #[error("the mail is refused: {0}")]
    Refused(String),
    /// The mail server should try again.
    #[error("the mail cannot be taken just now: {0}")]
    Later(String),
}

impl From<compeer_store::Error> for MailError {
    fn from(error: compeer_store::Error) -> Self {
        Self::Later(error.to_string())
    }
}

/// Parses a mail, without the `From ` line that mail servers put first when they deliver to a program.
pub(super) fn head_of(mail: &[u8]) -> Head<'_> {
    let first_line = mail.split_inclusive(|&byte| byte == b'\n').next().filter(|line| line.starts_with(b"From "));
    Head::parse(&mail[first_line.map_or(0, <[u8]>::len)..])
}

/// Who has written a mail, by RFC 3834.
#[derive(PartialEq)]
pub(super) enum Writer {
    Person,
    /// A program that writes of its own accord, such as one that announces commits.
    Program,
    /// A program that answers another mail, as a bounce or an absence notice does.
    Responder,
}

impl Writer {
    pub(super) fn of(head: &Head<'_>) -> Self {
        let is_report = keyword(head.get("Content-Type").unwrap_or_default()) == "multipart/report";
        if is_report || head.get("Return-Path") == Some(b"<>") {
            return Self::Responder;
        }
        match keyword(head.get("Auto-Submitted").unwrap_or_default()).as_str() {
            "" | "no" => Self::Person,
            "auto-generated" => Self::Program,
            _ => Self::Responder,
        }
    }
}

/// A header's value in lower case, without comments, white space and parameters.
fn keyword(value: &[u8]) -> String {
    let mut keyword = String::new();
    let mut comment_depth = 0usize;
    for &byte in value {
        match byte {
            b'(' => comment_depth += 1,
            b')' => comment_depth = comment_depth.saturating_sub(1),
            _ if comment_depth > 0 || byte.is_ascii_whitespace() => {}
            b';' => break,
            _ => keyword.push(byte.to_ascii_lowercase().into()),
        }
    }
    keyword
}

/// Gives the outcome for a mail that must be dropped, because posting it could start a loop.
pub(super) fn loop_in(head: &Head<'_>) -> Option<Gated> {
    let reason = match head.get(CROSSED) {
        Some(_) => "it has been through a gateway",
        None if Writer::of(head) == Writer::Responder => "it is a bounce or an automatic reply",
        None => return None,
    };
    Some(Gated::Dropped { reason: reason.into() })
}

/// The names of groups as a `Newsgroups` header has them.
pub(super) fn group_list(groups: &[GroupName]) -> String {
    groups.iter().map(GroupName::as_str).collect::<Vec<_>>().join(",")
}

/// The id of a mail's copy for further groups (RFC 5537 section 3.10.2). It is the same on every node and at every try.
fn id_of_copy(original: &str, groups: &[GroupName]) -> MessageId {
    let mut groups = groups.to_vec();
    groups.sort();
    let hash = blake3::hash(format!("{original} {}", group_list(&groups)).as_bytes()).to_hex();
    format!("<{}@gateway.compeer.invalid>", &hash[..32]).parse().expect("it is a Message-ID")
}

/// Posts a mail to `groups`, whatever groups its own headers name.
pub(crate) fn post_mail(
    site: &Site,
    mail: &[u8],
    groups: &[GroupName],
    identity: &Identity,
) -> Result<Gated, MailError> {
    let head = head_of(mail);
    if let Some(dropped) = loop_in(&head) {
        return Ok(dropped);
    }
    let mut posted = post_as_article(site, &head, groups, None, identity)?;
    // A mail to two addresses comes twice, and an article's groups cannot change.
    if posted.is_none()
        && let Some(original) = head.message_id()
    {
        let further = groups_not_reached(site, &original, groups)?;
        if !further.is_empty() {
            posted = post_as_article(site, &head, &further, Some(id_of_copy(original.as_str(), &further)), identity)?;
        }
    }
    Ok(match posted {
        Some(message_id) => Gated::Posted { message_id },
        None => Gated::Dropped { reason: "it is here already".into() },
    })
}

/// Those of `groups` that a mail was not posted to. There are none if the id is that of news, which a list has sent
/// back, or of an article that was removed.
fn groups_not_reached(site: &Site, id: &MessageId, groups: &[GroupName]) -> Result<Vec<GroupName>, MailError> {
    let view = site.store().view(Scope::of(Edition::Raw));
    let Some(found) = view.find(id.key().short())? else { return Ok(Vec::new()) };
    let stored = view.read(found.handle)?;
    let head = Head::parse(&stored.bytes);
    if head.get(CROSSED).is_none() {
        return Ok(Vec::new());
    }
    let reached = valid_groups(head.get("Newsgroups").unwrap_or_default()).unwrap_or_default();
    Ok(groups.iter().filter(|group| !reached.contains(group)).cloned().collect())
}

/// Gives the id of the new article, or `None` if that id has been used.
fn post_as_article(
    site: &Site,
    head: &Head<'_>,
    groups: &[GroupName],
    new_id: Option<MessageId>,
    identity: &Identity,
) -> Result<Option<MessageId>, MailError> {
    let mut own_headers = format!("Newsgroups: {}\n{CROSSED}: {}\n", group_list(groups), site.settings().name);
    own_headers += &references_header(site, head, groups)?;
    let mut left_out = vec!["References"];
    if let Some((new_id, original)) = new_id.zip(head.message_id()) {
        own_headers += &format!("Message-ID: {new_id}\nX-Original-Message-ID: {original}\n");
        left_out.push("Message-ID");
    }
    loop {
        // Mail is laxer about dates and ids than news. A faulty one is left out, and injection supplies a new one.
        let at_fault = match site.post(as_article(&own_headers, head, &left_out), Poster::Gateway, identity) {
            Ok(message_id) => return Ok(Some(message_id)),
            Err(PostError::Duplicate) => return Ok(None),
            Err(PostError::Bad(BadPost::Malformed(name @ ("Date" | "Message-ID")))) if !left_out.contains(&name) => {
                name
            }
            Err(PostError::Bad(BadPost::InTheFuture)) if !left_out.contains(&"Date") => "Date",
            Err(PostError::Intake(error)) => return Err(MailError::Later(error.to_string())),
            Err(error) => return Err(MailError::Refused(error.to_string())),
        };
        left_out.push(at_fault);
    }
}

/// The `References` header for a mail's article, or nothing if the mail answers none. If an earlier mail reached these
/// groups as a copy, the header names that copy, so that the thread holds together.
fn references_header(site: &Site, head: &Head<'_>, groups: &[GroupName]) -> Result<String, MailError> {
    let mut ids: Vec<_> =
        MessageId::all_in(head.get("References").or(head.get("In-Reply-To")).unwrap_or_default()).collect();
    if ids.is_empty() {
        return Ok(String::new());
    }
    ids.drain(1..ids.len().saturating_sub(MAX_REFERENCES - 1).max(1));
    let mut header = String::from("References:");
    for id in ids {
        let copy = id_of_copy(id, groups);
        let id = if site.store().knows(copy.key().short())? { copy.as_str() } else { id };
        header += &format!(" {id}\n");
    }
    Ok(header)
}

fn as_article(own_headers: &str, head: &Head<'_>, left_out: &[&str]) -> Vec<u8> {
    let mut text = own_headers.as_bytes().to_vec();
    let id = head.message_id();
    for name in KEPT_HEADERS.iter().filter(|name| !left_out.contains(name)) {
        let value = match *name {
            "Subject" => head.get(name).or(Some(b"(no subject)")),
            // Mail allows comments beside the id, and news does not.
            "Message-ID" => id.as_ref().map(|id| id.as_str().as_bytes()),
            _ => head.get(name),
        };
        if let Some(value) = value {
            text.extend([name.as_bytes(), b": ", value, b"\n"].concat());
        }
    }
    [&text, &b"\n"[..], head.body()].concat()
}
