//! One article, and why it is in its edition.

use compeer_peering::curation::{Explanation, Standing};
use compeer_protocol::{Edition, MessageId, article::Decoded};
use maud::{Markup, Render, html};
use serde::Serialize;

use super::Page;
use crate::web::{
    entry::{Entry, Full},
    layout::{Document, edition_meaning, edition_name},
    links, mask,
    visit::{Failure, Result, Visit},
};

const MAX_SHOWN_BYTES: usize = 1 << 20;
const MAX_HEADERS: usize = 200;

#[derive(Serialize)]
pub(crate) struct Article {
    #[serde(flatten)]
    full: Full,
    references: Vec<String>,
    /// If it is in view.
    parent: Option<Entry>,
    headers: Vec<(String, String)>,
}

impl Page for Article {
    fn load(visit: &Visit) -> Result<Self> {
        let (view, heading) = (visit.view()?, visit.article()?);
        let stored = view.read(heading.handle)?;
        let decoded = Decoded::of(&stored.bytes);
        let references: Vec<_> =
            MessageId::all_in(decoded.head().get("References").unwrap_or_default()).map(String::from).collect();
        let parent = references.last().and_then(|id| id.parse::<MessageId>().ok());
        let headers = decoded.head().fields().iter().take(MAX_HEADERS).map(|field| {
            let (name, value) = (String::from_utf8_lossy(field.name()), decoded.value(field.value()));
            (visit.shown(&name), if mask::is_id_header(&name) { value } else { visit.shown(&value) })
        });
        Ok(Self {
            full: Full::from_decoded(visit, &heading, &decoded),
            references,
            parent: parent
                .map(|id| view.heading(id.key().short()))
                .transpose()?
                .flatten()
                .map(|parent| Entry::of(visit, &parent)),
            headers: headers.collect(),
        })
    }

    fn render(&self, _: &Visit) -> Document {
        let (entry, id) = (&self.full.entry, &self.full.entry.message_id);
        let main = html! { article.single {
            nav.trail { (entry.group_links()) }
            h1 { bdi { (entry.subject) } }
            p.meta {
                (entry.byline())
                @if let Some(parent) = &self.parent {
                    " · in reply to " a href=(links::article("id", &parent.message_id)) { bdi { (parent.author.name) } }
                }
            }
            (self.full.body(MAX_SHOWN_BYTES))
            p.meta {
                a href=(links::in_thread(id)) { "Whole thread" }
                " · " a href=(links::article("raw", id)) { "Original" }
                " · " a href=(links::article("why", id)) { "Why is this here?" }
            }
            details { summary { "Headers" } dl.headers { @for (name, value) in &self.headers { dt { (name) } dd { (value) } } } }
        } };
        Document::new(&entry.subject, main).about(entry)
    }
}

#[derive(Serialize)]
pub(super) struct Reasons {
    edition: Edition,
    standing: Standing,
    reasons: Vec<String>,
}

impl Reasons {
    /// Of an article that is in view.
    pub(super) fn of(visit: &Visit, id: &MessageId) -> Result<Self> {
        let Explanation { edition, standing, reasons, .. } =
            visit.node().site.explain(id.key())?.ok_or_else(|| Failure::absent("article"))?;
        Ok(Self { edition, standing, reasons: reasons.iter().map(|reason| visit.shown(reason)).collect() })
    }

    pub(super) fn badge(&self) -> Markup {
        let meaning = match self.standing {
            Standing::New => "in conversation with an established author, or vouched for",
            Standing::Old => "an established correspondent",
            Standing::Off => "established, but off-topic here for now",
            Standing::Bot => "a declared automaton",
            Standing::Non => "not yet known",
            Standing::Bad => "a flooder, or banned",
        };
        html! { "Standing " b.badge { (self.standing) } " " (meaning) }
    }
}

impl Render for Reasons {
    fn render(&self) -> Markup {
        html! { ul { @for reason in &self.reasons { li { (reason) } } } }
    }
}

#[derive(Serialize)]
pub(crate) struct Why {
    #[serde(flatten)]
    entry: Entry,
    #[serde(flatten)]
    reasons: Reasons,
}

impl Page for Why {
    fn load(visit: &Visit) -> Result<Self> {
        let heading = visit.article()?;
        Ok(Self { entry: Entry::of(visit, &heading), reasons: Reasons::of(visit, &heading.id)? })
    }

    fn render(&self, _: &Visit) -> Document {
        let edition = self.reasons.edition;
        let main = html! { article.single {
            h1 { "Why is this here?" }
            a.title href=(links::article("id", &self.entry.message_id)) { bdi { (self.entry.subject) } }
            p.meta { (self.entry.byline()) }
            p { "Edition " b.badge { (edition_name(edition)) } " is the narrowest that holds it. It has " (edition_meaning(edition)) "." }
            p { (self.reasons.badge()) "." }
            (self.reasons)
        } };
        Document::new("Why is this here?", main)
    }
}
