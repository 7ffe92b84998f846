//! The `[curation]` settings.

use compeer_protocol::{Wildmat, glob_matches};
use serde::{Deserialize, Serialize};

/// Providers that put a link under every post of their users.
const FOOTER_SITES: [&str; 8] = [
    "deja.com",
    "dejanews.com",
    "mailgate.org",
    "netfront.net",
    "newsfeeds.com",
    "remarq.com",
    "teranews.com",
    "avast.com",
];

/// Curation's thresholds, and the operator's own rules. The comments in `compeer.toml` explain each setting.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub(crate) old_correspondents: u32,
    pub(crate) old_days: u32,
    pub(crate) max_groups: u32,
    pub(crate) body_copies: u32,
    pub(crate) link_copies: u32,
    pub(crate) allowed_sites: Vec<String>,
    pub(crate) max_binary_bytes: u32,
    pub(crate) binary_groups: Wildmat,
    pub(crate) rules: Vec<Rule>,
    pub(crate) judge_words: bool,
    pub(crate) trace_standing: bool,
    pub(crate) learn_standings: bool,
    pub(crate) spam_free_before: u16,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            old_correspondents: 3,
            old_days: 3,
            max_groups: 12,
            body_copies: 10,
            link_copies: 20,
            allowed_sites: FOOTER_SITES.map(String::from).into(),
            max_binary_bytes: 16_384,
            binary_groups: "*.binaries,*.binaries.*,data.*".parse().expect("this is a wildmat"),
            rules: Vec::new(),
            judge_words: true,
            trace_standing: true,
            learn_standings: true,
            spam_free_before: 1994,
        }
    }
}

/// An operator's rule. It holds for an article in its groups if every pattern that it has matches.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    pub(crate) kind: Kind,
    #[serde(default)]
    pub(crate) groups: Wildmat,
    pub(crate) subject: Option<String>,
    pub(crate) site: Option<String>,
    pub(crate) mime_type: Option<String>,
    pub(crate) script: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    /// If the rule holds for an article, nothing keeps that article out of an edition.
    Sure,
    /// If the rule holds for an article, that article is excluded.
    No,
    /// An article in the rule's groups is excluded unless the rule holds for it.
    Yes,
}

impl Policy {
    const MAX_RULES: usize = 1000;
    const MAX_PATTERN_BYTES: usize = 256;

    /// The same policy without the rules that the first release lacked.
    pub(crate) fn without_newer_rules(self) -> Self {
        Self { judge_words: false, trace_standing: false, learn_standings: false, spam_free_before: 0, ..self }
    }

    /// Whether this policy lacks every rule that the first release lacked, as it does right after an upgrade.
    pub fn is_of_first_release(&self) -> bool {
        *self == self.clone().without_newer_rules()
    }

    /// Names the first setting that cannot work, if there is one.
    pub fn check(&self) -> Result<(), String> {
        let counts = [
            self.old_correspondents,
            self.old_days,
            self.max_groups,
            self.body_copies.saturating_sub(1),
            self.link_copies.saturating_sub(1),
        ];
        if counts.iter().any(|count| !(1..=1_000_000).contains(count)) || self.rules.len() > Self::MAX_RULES {
            return Err(format!(
                "[curation] needs counts from 1 (copies from 2) to 1000000, and at most {} rules",
                Self::MAX_RULES
            ));
        }
        for (rule, number) in self.rules.iter().zip(1..) {
            let patterns = [&rule.subject, &rule.site, &rule.mime_type, &rule.script];
            let is_script = |name: &String| unicode_script::Script::from_full_name(name).is_some();
            if patterns.iter().all(|pattern| pattern.is_none()) && rule.groups.matches_everything() {
                return Err(format!("curation rule {number} needs one of groups, subject, site, mime_type and script"));
            } else if patterns.into_iter().flatten().any(|pattern| pattern.len() > Self::MAX_PATTERN_BYTES) {
                return Err(format!("curation rule {number} has a pattern of over {} bytes", Self::MAX_PATTERN_BYTES));
            } else if !rule.script.as_ref().is_none_or(is_script) {
                return Err(format!(
                    "curation rule {number} needs a Unicode script, such as \"Latin\", \"Cyrillic\" or \"Han\""
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn allows_site(&self, host: &str) -> bool {
        let is_within = |site: &String| {
            host.strip_suffix(&site.to_lowercase()).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        self.allowed_sites.iter().any(is_within)
    }
}

/// Whether a rule's pattern matches a text, whatever their case.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    glob_matches(pattern.to_lowercase().as_bytes(), text.to_lowercase().as_bytes())
}
