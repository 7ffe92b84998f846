//! Puts verdicts into force, and judges again the articles that they are about.

use std::collections::{BTreeMap, BTreeSet};

use compeer_protocol::{Day, Wildmat};
use compeer_store::{Change, Result};

use super::{
    author::{Id, Subject},
    backlog::{Retrial, SLICE},
    curator::Curator,
    graph::Graph,
    rows::Applied,
    verdict::{self, Ruling, Verdict, Verdicts},
};
use crate::base::host::now;

impl Curator {
    /// Sets or clears a verdict. It holds for new articles at once, and the older ones are left in the backlog.
    pub(crate) fn rule(&mut self, subject: Subject, verdict: Option<Verdict>) -> Result<()> {
        self.set_hiding(&subject, false)?;
        let ruling = verdict.map(|verdict| Ruling { subject: subject.clone(), verdict, by: None });
        self.set_rulings(verdict::TOPIC, BTreeMap::from([(subject, ruling)]))
    }

    /// Finds an author off-topic, and keeps the articles that this is about out of Cur.
    pub(crate) fn hide_off_topic(&mut self, subject: Subject, groups: Wildmat, until: Day) -> Result<()> {
        self.set_hiding(&subject, true)?;
        let ruling = Ruling { subject: subject.clone(), verdict: Verdict::Off { groups, until }, by: None };
        self.set_rulings(verdict::TOPIC, BTreeMap::from([(subject, Some(ruling))]))
    }

    fn set_hiding(&mut self, subject: &Subject, hides: bool) -> Result<()> {
        let hiding = &mut self.graph.verdicts.hiding;
        if hiding.contains(&subject.id()) != hides {
            self.store.change(vec![Change::fact(verdict::HIDING_TOPIC, subject, hides.then_some(subject))], now())?;
        }
        if hides {
            hiding.insert(subject.id());
        } else {
            hiding.remove(&subject.id());
        }
        Ok(())
    }

    /// Makes these the verdicts of trusted members, in place of any before.
    pub(crate) fn trust(&mut self, rulings: Vec<Ruling>) -> Result<()> {
        let mut changes: BTreeMap<_, _> = rulings.into_iter().map(|new| (new.subject.clone(), Some(new))).collect();
        for (_, old) in self.store.facts::<Ruling>(verdict::TRUSTED_TOPIC)? {
            match changes.get(&old.subject) {
                Some(Some(new)) if *new == old => {
                    changes.remove(&old.subject);
                }
                Some(_) => {}
                None => {
                    changes.insert(old.subject, None);
                }
            }
        }
        if changes.is_empty() { Ok(()) } else { self.set_rulings(verdict::TRUSTED_TOPIC, changes) }
    }

    fn set_rulings(&mut self, topic: &'static str, rulings: BTreeMap<Subject, Option<Ruling>>) -> Result<()> {
        let facts = rulings.iter().map(|(subject, ruling)| Change::fact(topic, subject, ruling.as_ref()));
        self.store.change(facts.collect(), now())?;
        for (subject, ruling) in rulings {
            self.graph.verdicts.set(topic, subject.id(), ruling);
            self.note_verdicts_on(subject.id())?;
        }
        Ok(())
    }

    /// Reads all verdicts from the store, and notes those that the graph has not been judged by.
    pub(super) fn load_verdicts(&mut self) -> Result<()> {
        self.graph.verdicts = Verdicts::load(&self.store)?;
        let tables = &mut self.graph.tables;
        let applied = tables.applied_verdicts.all(&mut tables.disk)?.into_iter().map(|(subject, _)| subject);
        let subjects: BTreeSet<_> = applied.chain(self.graph.verdicts.subjects()).collect();
        for subject in subjects {
            self.note_verdicts_on(subject)?;
        }
        Ok(())
    }

    fn note_verdicts_on(&mut self, subject: Id) -> Result<()> {
        let tables = &mut self.graph.tables;
        let applied = *tables.applied_verdicts.get(&tables.disk, subject)?;
        if applied != self.graph.verdicts.effects_on(subject) {
            tables.applied_verdicts.set(subject, Applied { is_unfinished: true, ..applied });
            self.backlog.unapplied_verdicts.insert(subject);
            // The articles that have been judged again so far were judged by the verdict before this one.
            if self.backlog.retrial.as_ref().is_some_and(|retrial| retrial.subject == subject) {
                self.backlog.retrial = None;
            }
        }
        Ok(())
    }

    /// Judges again a slice of the articles that changed verdicts may be about, and no others.
    pub(super) fn retry_some(&mut self) -> Result<()> {
        let mut retrial = match (self.backlog.retrial.take(), self.backlog.unapplied_verdicts.first()) {
            (Some(retrial), _) => retrial,
            (None, Some(&subject)) => {
                Retrial { subject, authors: self.graph.tables.authors_under(subject)?, articles: Vec::new() }
            }
            (None, None) => return Ok(()),
        };
        for _ in 0..SLICE {
            if let Some(id) = retrial.articles.pop() {
                self.graph.reconsider(id);
            } else if let Some(author) = retrial.authors.pop_first() {
                retrial.articles = self.graph.tables.articles_of(author)?;
            } else {
                break;
            }
        }
        self.change_graph(Graph::settle)?;
        if retrial.articles.is_empty() && retrial.authors.is_empty() {
            self.graph.tables.applied_verdicts.set(retrial.subject, self.graph.verdicts.effects_on(retrial.subject));
            self.backlog.unapplied_verdicts.remove(&retrial.subject);
        } else {
            self.backlog.retrial = Some(retrial);
        }
        self.relieve()
    }
}
