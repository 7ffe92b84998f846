//! What one article shows by itself.

use std::cell::LazyCell;

use compeer_protocol::{Article, Day, Grade, MessageId, ShortKey, article::parse_mime};
use mail_parser::{HeaderName, HeaderValue, Message, MimeHeaders};
use serde::{Deserialize, Serialize};

use super::{
    author::{Id, Subject},
    fingerprint::Fingerprint,
    text,
};
use crate::base::settings::curation::{Kind, Policy, Rule, matches};

/// Months since year 0, by articles' own dates.
pub(super) type Month = u32;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Post {
    /// The author, the address and the site.
    pub(super) subjects: [Id; 3],
    pub(super) day: Day,
    pub(super) parent: Option<ShortKey>,
    pub(super) grade: Grade,
    pub(super) fault: Option<Fault>,
    pub(super) things: Vec<Fingerprint>,
}

/// Excludes an article, whoever wrote it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Fault {
    CrossPosted,
    Binary,
    Automatic,
    /// The operator's rule with this number, from 1.
    Rule(u16),
}

impl Post {
    pub(super) fn of(article: &Article, grade: Grade, policy: &Policy) -> Self {
        let (head, message) = (article.head(), parse_mime(article.bytes()));
        let (subjects, text) = (Subject::all_of(&head), message.body_text(0).unwrap_or_default());
        let parent =
            ["References", "In-Reply-To"].iter().find_map(|name| MessageId::all_in(head.get(name)?).next_back());
        let parent = parent
            .and_then(|id| id.parse::<MessageId>().ok())
            .filter(|id| id != article.id())
            .map(|id| id.key().short());
        let mut post = Self {
            subjects: subjects.each_ref().map(Subject::id),
            day: article.day(),
            parent,
            grade,
            fault: None,
            things: Vec::new(),
        };

        // The first, which is the one that newsreaders list.
        let subject =
            message.header_values(HeaderName::Subject).next().and_then(HeaderValue::as_text).unwrap_or_default();
        let script = LazyCell::new(|| text::main_script(subject.chars().chain(text.chars())));
        let holds = |rule: &Rule| {
            let is_met =
                |pattern: &Option<String>, text: &str| pattern.as_ref().is_none_or(|pattern| matches(pattern, text));
            is_met(&rule.subject, subject)
                && is_met(&rule.site, subjects[2].text())
                && (rule.mime_type.is_none() || mime_types(&message).any(|name| is_met(&rule.mime_type, &name)))
                && rule.script.as_ref().is_none_or(|name| script.is_some_and(|script| script.full_name() == name))
        };
        let first = |kind, outcome| {
            policy
                .rules
                .iter()
                .position(|rule| rule.kind == kind && rule.groups.admits(article.groups()) && holds(rule) == outcome)
        };
        if first(Kind::Sure, true).is_some() {
            return post;
        }
        let is_automatic =
            head.get("Auto-Submitted").is_some_and(|value| value.to_ascii_lowercase().starts_with(b"auto-"));
        let takes_binaries = || article.groups().iter().all(|group| policy.binary_groups.matches(group));
        post.fault = if article.groups().len() > policy.max_groups as usize {
            Some(Fault::CrossPosted)
        } else if binary_bytes(&message, &text) > policy.max_binary_bytes as usize && !takes_binaries() {
            Some(Fault::Binary)
        } else if is_automatic {
            Some(Fault::Automatic)
        } else {
            first(Kind::No, true).or_else(|| first(Kind::Yes, false)).map(|index| Fault::Rule(index as u16 + 1))
        };
        // Newsreaders give every cancel the same body.
        if head.get("Control").is_none() {
            post.things = things(article, &text, &subjects[0], policy);
        }
        post
    }

    pub(super) fn author(&self) -> Id {
        self.subjects[0]
    }

    pub(super) fn month(&self) -> Month {
        (self.day.code() >> 9) * 12 + (self.day.code() >> 5 & 15)
    }
}

fn things(article: &Article, text: &str, author: &Subject, policy: &Policy) -> Vec<Fingerprint> {
    let mut things = Vec::new();
    if !text.trim().is_empty() {
        things.push(Fingerprint::Body(Id::of("body", text.trim())));
    }
    for link in text::own_links(text, author.text().split(' ').next().unwrap_or_default()) {
        let host = link.split(['/', '?', ':']).next().unwrap_or_default();
        if !policy.allows_site(host) {
            things.extend([
                Fingerprint::Link(Id::of("link", &link)),
                Fingerprint::Host(Id::of(article.groups()[0].as_str(), host)),
            ]);
        }
    }
    things.sort_unstable();
    things.dedup();
    things
}

fn mime_types<'a>(message: &'a Message<'_>) -> impl Iterator<Item = String> + 'a {
    message.parts.iter().map(|part| match part.content_type() {
        Some(kind) => format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()),
        None => "text/plain".into(),
    })
}

/// Text is none, however it is encoded, and neither is a signature or a key.
fn binary_bytes(message: &Message<'_>, text: &str) -> usize {
    let is_proof = |name: &str| name.contains("signature") || name.contains("pgp");
    let attached =
        message.parts.iter().zip(mime_types(message)).filter(|(part, name)| part.is_binary() && !is_proof(name));
    let files = attached.filter(|(part, _)| str::from_utf8(part.contents()).is_err() || part.contents().contains(&0));
    files.map(|(part, _)| part.len()).sum::<usize>() + text::encoded_bytes(text)
}
