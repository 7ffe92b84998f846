//! The verdicts that operators pass on authors, addresses and sites, such as a ban.
//!
//! This file loads verdicts and looks them up. `graph.rs` applies them to editions, and `explain.rs` shows them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use compeer_protocol::{Day, Wildmat, mesh::NodeId};
use compeer_store::{Result, Store};
use serde::{Deserialize, Serialize};

use super::{
    author::{Id, Subject},
    rows::{Applied, Effect},
};

/// The store keeps the operator's own verdicts as facts under this topic.
pub(super) const TOPIC: &str = "verdict";
/// The store keeps the verdicts from trusted members' notices as facts under this topic.
pub(super) const TRUSTED_TOPIC: &str = "trusted-verdict";
/// A fact of this topic names a subject whose `Off` verdict hides articles. Members are told only the verdict.
pub(super) const HIDING_TOPIC: &str = "hiding-verdict";

/// An operator's decision about an author, an address or a site. It overrules what the reply graph says about them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The subject's articles are in Cur, except those that a rule excludes.
    Vouch,
    /// The subject is banned, and their articles are in Raw only.
    Ban,
    /// The subject is a program, and its articles are in Raw only.
    Bot,
    /// The author is off-topic for now. This shows in explanations, and by itself changes no edition.
    Off {
        /// The groups in which the author is off-topic.
        groups: Wildmat,
        /// The verdict applies to the author's articles that are dated up to this day.
        until: Day,
    },
}

/// A verdict, together with whom it is about and who passed it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    /// The author, address or site that the verdict is about.
    pub subject: Subject,
    /// What was decided about the subject.
    pub verdict: Verdict,
    /// The trusted member that passed the verdict, or `None` if this node's operator did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<NodeId>,
}

impl fmt::Display for Ruling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = &self.subject;
        if let Some(member) = self.by {
            write!(f, "At member {}: ", member.brief())?;
        }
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

/// All the verdicts that are in force on this node.
#[derive(Default)]
pub(super) struct Verdicts {
    own: BTreeMap<Id, Ruling>,
    from_trusted_members: BTreeMap<Id, Ruling>,
    pub(super) hiding: BTreeSet<Id>,
}

impl Verdicts {
    pub(super) fn load(store: &Store) -> Result<Self> {
        let mut verdicts = Self::default();
        for topic in [TOPIC, TRUSTED_TOPIC] {
            for (_, ruling) in store.facts::<Ruling>(topic)? {
                verdicts.set(topic, ruling.subject.id(), Some(ruling));
            }
        }
        verdicts.hiding = store.facts::<Subject>(HIDING_TOPIC)?.iter().map(|(_, subject)| subject.id()).collect();
        Ok(verdicts)
    }

    /// The groups in which the operator keeps an author out of Cur, and the last day for which that holds.
    pub(super) fn hiding(&self, author: Id) -> Option<(&Wildmat, Day)> {
        match &self.own.get(self.hiding.get(&author)?)?.verdict {
            Verdict::Off { groups, until } => Some((groups, *until)),
            _ => None,
        }
    }

    /// Sets or clears one of the operator's own verdicts, or with [`TRUSTED_TOPIC`] one of a trusted member's.
    pub(super) fn set(&mut self, topic: &str, subject: Id, ruling: Option<Ruling>) {
        let rulings = if topic == TRUSTED_TOPIC { &mut self.from_trusted_members } else { &mut self.own };
        match ruling {
            Some(ruling) => rulings.insert(subject, ruling),
            None => rulings.remove(&subject),
        };
    }

    /// Every subject that has a verdict. One that has two comes twice.
    pub(super) fn subjects(&self) -> impl Iterator<Item = Id> {
        self.own.keys().chain(self.from_trusted_members.keys()).copied()
    }

    /// What the verdicts on one subject do to editions.
    pub(super) fn effects_on(&self, subject: Id) -> Applied {
        let effect_in = |rulings: &BTreeMap<Id, Ruling>| match rulings.get(&subject)?.verdict {
            Verdict::Vouch => Some(Effect::Admits),
            Verdict::Ban => Some(Effect::Bans),
            Verdict::Bot => Some(Effect::Excludes),
            Verdict::Off { .. } => None,
        };
        let hides =
            self.hiding(subject).map(|(groups, until)| Effect::Hides(Id::of("off", &format!("{groups} {until}"))));
        Applied {
            own: hides.or(effect_in(&self.own)),
            trusted: effect_in(&self.from_trusted_members),
            is_unfinished: false,
        }
    }

    pub(super) fn all(&self) -> Vec<Ruling> {
        let mut rulings: Vec<_> = self.own.values().chain(self.from_trusted_members.values()).cloned().collect();
        rulings.sort_by(|a, b| (a.by, &a.subject).cmp(&(b.by, &b.subject)));
        rulings
    }

    /// Returns the verdicts on any of `subjects`: first the operator's own, then those of trusted members.
    pub(super) fn all_on<'a>(&'a self, subjects: &'a [Id]) -> impl Iterator<Item = &'a Ruling> {
        let own = subjects.iter().filter_map(|id| self.own.get(id));
        let trusted = subjects.iter().filter_map(|id| self.from_trusted_members.get(id));
        own.chain(trusted)
    }

    /// Returns the verdict that decides editions for `subjects`, which is the first one that is not `Off`.
    pub(super) fn on<'a>(&'a self, subjects: &'a [Id]) -> Option<&'a Verdict> {
        self.all_on(subjects).map(|ruling| &ruling.verdict).find(|verdict| !matches!(verdict, Verdict::Off { .. }))
    }
}
