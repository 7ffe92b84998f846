//! The operator's word on an author or a site.

use std::{collections::HashMap, fmt};

use compeer_protocol::{Day, Wildmat};
use compeer_store::{Result, Store};
use serde::{Deserialize, Serialize};

use super::{Subject, author::Id};

pub(super) const TOPIC: &str = "verdict";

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
}

impl fmt::Display for Ruling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = &self.subject;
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
    rulings: HashMap<Id, Ruling>,
    /// Of them all.
    pub(super) fingerprint: Option<Id>,
}

impl Verdicts {
    pub(super) fn load(store: &Store) -> Result<Self> {
        let facts = store.facts::<Ruling>(TOPIC)?;
        let text: String = facts.iter().map(|(name, ruling)| format!("{name} {:?}\n", ruling.verdict)).collect();
        let fingerprint = (!facts.is_empty()).then(|| Id::of("verdicts", &text));
        Ok(Self { rulings: facts.into_iter().map(|(_, ruling)| (ruling.subject.id(), ruling)).collect(), fingerprint })
    }

    pub(super) fn all(&self) -> Vec<Ruling> {
        let mut rulings: Vec<_> = self.rulings.values().cloned().collect();
        rulings.sort_by(|a, b| a.subject.cmp(&b.subject));
        rulings
    }

    pub(super) fn all_on<'a>(&'a self, subjects: &[Id]) -> impl Iterator<Item = &'a Ruling> {
        subjects.iter().filter_map(|id| self.rulings.get(id))
    }

    /// The first of these subjects' verdicts that bears on editions.
    pub(super) fn on(&self, subjects: &[Id]) -> Option<&Verdict> {
        self.all_on(subjects).map(|ruling| &ruling.verdict).find(|verdict| !matches!(verdict, Verdict::Off { .. }))
    }
}
