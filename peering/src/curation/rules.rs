//! Detects the curation rules that exclude an article by its own headers or text, whoever wrote it.
//!
//! To add such a rule:
//!
//! 1. Add a variant to [`Exclusion`], and detect it in [`Content::exclusion`]. Code that searches the body's text
//!    belongs in `text.rs`, and a threshold in `Policy` (`base/settings/curation.rs`).
//! 2. Leave `graph.rs` and `grounds.rs` as they are: they keep an article with any exclusion to Raw.
//! 3. Write the sentence that `compeer why` shows, in `exclusion_reason` in `explain.rs`.
//! 4. Raise `VERSION` in `curator.rs`, so that the articles already held are judged again.
//! 5. Add a case to `rules_exclude_what_they_should_and_no_more` in `tests.rs`, and the rule to `docs/curation.md`.
//!
//! A new pattern for the operator's `[[curation.rules]]` is a field of `Rule`, checked in [`Content::satisfies`].

use std::cell::OnceCell;

use compeer_protocol::{Article, article::Decoded};
use mail_parser::{MessagePart, MimeHeaders};
use serde::{Deserialize, Serialize};
use unicode_script::Script;

use super::text;
use crate::base::settings::curation::{Kind, Policy, Rule, matches};

/// A reason why an article is kept out of Cur and Pur, whoever wrote it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Exclusion {
    /// The article is posted to too many groups.
    CrossPosted,
    /// The article has too much binary data, and is posted to a group for text.
    Binary,
    /// The article's `Auto-Submitted` header says that a program sent it.
    Automatic,
    /// The operator's rule with this number excludes the article. The first rule in the config file is number 1.
    OperatorRule(u16),
}

/// The decoded parts of one article that the rules look at.
pub(super) struct Content<'a> {
    article: &'a Article,
    decoded: &'a Decoded<'a>,
    body: OnceCell<String>,
    /// The server at which the article was injected.
    site: &'a str,
    /// The article's main script is costly to find, so that is done only when a rule asks for it.
    script: OnceCell<Option<Script>>,
}

impl<'a> Content<'a> {
    pub(super) fn new(article: &'a Article, decoded: &'a Decoded<'a>, site: &'a str) -> Self {
        Self { article, decoded, body: OnceCell::new(), site, script: OnceCell::new() }
    }

    pub(super) fn body(&self) -> &str {
        self.body.get_or_init(|| self.decoded.text())
    }

    /// If an article has several Subject headers, newsreaders show the first.
    fn subject_header(&self) -> String {
        self.decoded.header("Subject").unwrap_or_default()
    }

    /// Whether one of the operator's `sure` rules holds. That exempts an article from exclusions and repeat limits.
    pub(super) fn is_exempt(&self, policy: &Policy) -> bool {
        policy.rules.iter().any(|rule| self.is_subject_to(rule, Kind::Sure) && self.satisfies(rule))
    }

    /// Returns the first reason to exclude the article, if there is any.
    pub(super) fn exclusion(&self, policy: &Policy) -> Option<Exclusion> {
        if self.article.groups().len() > policy.max_groups as usize {
            return Some(Exclusion::CrossPosted);
        }
        if self.has_more_binary_than(policy.max_binary_bytes as usize) && !self.is_only_in_binary_groups(policy) {
            return Some(Exclusion::Binary);
        }
        if self.is_automatic() {
            return Some(Exclusion::Automatic);
        }
        let index = self.excluding_operator_rule(&policy.rules)?;
        Some(Exclusion::OperatorRule(index as u16 + 1))
    }

    /// Counts the bytes of attached files, and of encoded data that is pasted into the body.
    fn has_more_binary_than(&self, max_bytes: usize) -> bool {
        let files = self.decoded.parts().iter().filter(|part| is_binary_file(part));
        let attached_bytes: usize = files.map(MessagePart::len).sum();
        // The first test spares short articles the search for encoded lines.
        attached_bytes + self.body().len() > max_bytes && attached_bytes + text::encoded_bytes(self.body()) > max_bytes
    }

    fn is_only_in_binary_groups(&self, policy: &Policy) -> bool {
        self.article.groups().iter().all(|group| policy.binary_groups.matches(group))
    }

    fn is_automatic(&self) -> bool {
        self.decoded.head().get("Auto-Submitted").is_some_and(|value| value.to_ascii_lowercase().starts_with(b"auto-"))
    }

    /// Returns the index of the first `no` rule that holds, or else of the first `yes` rule that does not hold.
    fn excluding_operator_rule(&self, rules: &[Rule]) -> Option<usize> {
        let forbids = |rule: &Rule| self.is_subject_to(rule, Kind::No) && self.satisfies(rule);
        let is_unmet = |rule: &Rule| self.is_subject_to(rule, Kind::Yes) && !self.satisfies(rule);
        rules.iter().position(forbids).or_else(|| rules.iter().position(is_unmet))
    }

    /// Whether an operator's rule is of this kind, and applies in the article's groups.
    fn is_subject_to(&self, rule: &Rule, kind: Kind) -> bool {
        rule.kind == kind && rule.groups.admits(self.article.groups())
    }

    /// Whether the article matches every pattern that an operator's rule has.
    fn satisfies(&self, rule: &Rule) -> bool {
        rule.subject.as_ref().is_none_or(|pattern| matches(pattern, &self.subject_header()))
            && rule.site.as_ref().is_none_or(|pattern| matches(pattern, self.site))
            && rule.mime_type.as_ref().is_none_or(|pattern| self.has_mime_type(pattern))
            && rule.script.as_ref().is_none_or(|name| self.is_written_in(name))
    }

    fn has_mime_type(&self, pattern: &str) -> bool {
        match self.decoded.parts() {
            [] => matches(pattern, "text/plain"),
            parts => parts.iter().any(|part| matches(pattern, &mime_type(part))),
        }
    }

    fn is_written_in(&self, script_name: &str) -> bool {
        let script =
            self.script.get_or_init(|| text::main_script(self.subject_header().chars().chain(self.body().chars())));
        script.is_some_and(|script| script.full_name() == script_name)
    }
}

fn mime_type(part: &MessagePart<'_>) -> String {
    match part.content_type() {
        Some(kind) => format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()),
        None => "text/plain".into(),
    }
}

/// Whether a MIME part is binary data. Text is not, however it is encoded or labelled, and nor is a signature or a key.
fn is_binary_file(part: &MessagePart<'_>) -> bool {
    if !part.is_binary() {
        return false;
    }
    let mime_type = mime_type(part);
    if mime_type.contains("signature") || mime_type.contains("pgp") {
        return false;
    }
    str::from_utf8(part.contents()).is_err() || part.contents().contains(&0)
}
