//! Mail to news.

use compeer_protocol::{
    GroupName, MessageId,
    article::{BadPost, Head},
    mesh::Identity,
};
use serde::{Deserialize, Serialize};

use super::{CROSSED, KEPT_HEADERS};
use crate::{PostError, Poster, Site};

/// The root, and the nearest ancestors.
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
    /// Until its sender answers a mail.
    Held,
    /// It was that answer.
    Confirmed {
        posted: usize,
    },
}

/// Why a mail is not taken.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum MailError {
    /// It should bounce.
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

/// Without the line that mail servers put first when they deliver to a program.
pub(super) fn head_of(mail: &[u8]) -> Head<'_> {
    let first_line = mail.split_inclusive(|&byte| byte == b'\n').next().filter(|line| line.starts_with(b"From "));
    Head::parse(&mail[first_line.map_or(0, <[u8]>::len)..])
}

/// Why a mail must go no further, if that is so.
pub(super) fn loop_in(head: &Head<'_>) -> Option<Gated> {
    let is_automatic = head.get("Auto-Submitted").is_some_and(|value| !value.eq_ignore_ascii_case(b"no"));
    let reason = match head.get(CROSSED) {
        Some(_) => "it has been through a gateway",
        None if is_automatic || head.get("Return-Path") == Some(b"<>") => "it is a bounce or an automatic reply",
        None => return None,
    };
    Some(Gated::Dropped { reason: reason.into() })
}

impl Site {
    /// Posts a mail to those groups, whatever it says itself.
    pub fn gate_mail(&self, mail: &[u8], groups: &[GroupName], identity: &Identity) -> Result<Gated, MailError> {
        let head = head_of(mail);
        if let Some(dropped) = loop_in(&head) {
            return Ok(dropped);
        }
        let mut left_out = vec!["References"];
        loop {
            return match self.post(self.as_article(&head, groups, &left_out), Poster::Gateway, identity) {
                Ok(message_id) => Ok(Gated::Posted { message_id }),
                Err(PostError::Duplicate) => Ok(Gated::Dropped { reason: "it is here already".into() }),
                // Mail is laxer about these, and injection supplies them.
                Err(PostError::Bad(BadPost::Malformed(name @ ("Date" | "Message-ID"))))
                    if !left_out.contains(&name) =>
                {
                    left_out.push(name);
                    continue;
                }
                Err(PostError::Intake(error)) => Err(MailError::Later(error.to_string())),
                Err(error) => Err(MailError::Refused(error.to_string())),
            };
        }
    }

    fn as_article(&self, head: &Head<'_>, groups: &[GroupName], left_out: &[&str]) -> Vec<u8> {
        let groups: Vec<_> = groups.iter().map(GroupName::as_str).collect();
        let mut text = format!("Newsgroups: {}\n{CROSSED}: {}\n", groups.join(","), self.settings().name).into_bytes();
        for name in KEPT_HEADERS.iter().filter(|name| !left_out.contains(name)) {
            let value = head.get(name).or((*name == "Subject").then_some(b"(no subject)"));
            text.extend(value.iter().flat_map(|value| [name.as_bytes(), b": ", value, b"\n"].concat()));
        }
        let mut ids: Vec<_> =
            MessageId::all_in(head.get("References").or(head.get("In-Reply-To")).unwrap_or_default()).collect();
        if !ids.is_empty() {
            ids.drain(1..ids.len().saturating_sub(MAX_REFERENCES - 1).max(1));
            text.extend(format!("References: {}\n", ids.join("\n ")).bytes());
        }
        [&text, &b"\n"[..], head.body()].concat()
    }
}
