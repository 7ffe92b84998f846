//! The operator's word on an author or a site.

use std::{collections::BTreeMap, fmt};

use compeer_protocol::{Day, Wildmat, mesh::NodeId};
use compeer_store::{Result, Store};
use serde::{Deserialize, Serialize};

use super::author::{Id, Subject};

pub(super) const TOPIC: &str = "verdict";
/// What the notices of trusted members come to.
pub(super) const TRUSTED_TOPIC: &str = "trusted-verdict";

/// It overrules the reply graph.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// In Cur, unless a rule excludes an article.
    Vouch,
    /// In Raw only.
    Ban,
    /// In Raw only.
    Bot,
    /// Off-topic for now. It changes no edition.
    Off {
        /// Where.
        groups: Wildmat,
        /// The last day of the author's articles to which it applies.
        until: Day,
    },
}

/// A verdict, and whom it is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    /// Whom.
    pub subject: Subject,
    /// What.
    pub verdict: Verdict,
    /// The trusted member that it is from, unless it is the operator's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<NodeId>,
}

impl fmt::Display for Ruling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = &self.subject;
        self.by.map_or(Ok(()), |node| write!(f, "At member {}: ", node.brief()))?;
        match &self.verdict {
            Verdict::Vouch => write!(f, "The operator vouches for the {subject}."),
            Verdict::Ban => write!(f, "The operator has banned the {subject}."),
            Verdict::Bot => write!(f, "The operator has declared the {subject} an automaton."),
            Verdict::Off { groups, until } => {
                write!(f, "The operator finds the {subject} off-topic in {groups} until {until}.")
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Verdicts {
    /// The operator's own, then those of trusted members.
    rulings: [BTreeMap<Id, Ruling>; 2],
    /// Of them all.
    pub(super) fingerprint: Option<Id>,
}

impl Verdicts {
    pub(super) fn load(store: &Store) -> Result<Self> {
        let facts = [store.facts::<Ruling>(TOPIC)?, store.facts(TRUSTED_TOPIC)?];
        let text: String = facts.iter().flatten().map(|(_, ruling)| format!("{ruling}\n")).collect();
        let by_subject =
            |facts: Vec<(_, Ruling)>| facts.into_iter().map(|(_, ruling)| (ruling.subject.id(), ruling)).collect();
        Ok(Self { rulings: facts.map(by_subject), fingerprint: (!text.is_empty()).then(|| Id::of("verdicts", &text)) })
    }

    pub(super) fn all(&self) -> Vec<Ruling> {
        let mut rulings: Vec<_> = self.rulings.iter().flat_map(BTreeMap::values).cloned().collect();
        rulings.sort_by(|a, b| (a.by, &a.subject).cmp(&(b.by, &b.subject)));
        rulings
    }

    pub(super) fn all_on<'a>(&'a self, subjects: &'a [Id]) -> impl Iterator<Item = &'a Ruling> {
        self.rulings.iter().flat_map(|rulings| subjects.iter().filter_map(|id| rulings.get(id)))
    }

    /// The first of these subjects' verdicts that bears on editions.
    pub(super) fn on<'a>(&'a self, subjects: &'a [Id]) -> Option<&'a Verdict> {
        self.all_on(subjects).map(|ruling| &ruling.verdict).find(|verdict| !matches!(verdict, Verdict::Off { .. }))
    }
}
