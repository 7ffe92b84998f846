//! The page of one article.

use compeer_protocol::MessageId;
use maud::html;
use serde::Serialize;

use super::Page;
use crate::service::{
    operations::{rivalry::because, source::sources_of},
    text::counted,
};
use crate::web::{
    components::{
        article::{ShownArticle, ShownHeading},
        article_buttons::{ArticleMarks, mark_as_read},
        layout::Document,
    },
    failure::Result,
    links, mask,
    operator::variants,
    request::Request,
};

const MAX_SHOWN_BYTES: usize = 1 << 20;
const MAX_HEADERS: usize = 200;

#[derive(Serialize)]
pub(crate) struct ArticlePage {
    #[serde(flatten)]
    article: ShownArticle,
    references: Vec<String>,
    /// The article that this one replies to, if the visitor may see it.
    parent: Option<ShownHeading>,
    /// Whether the article names no parent, and has been given one by its subject.
    parent_inferred: bool,
    /// Only an operator is told where the article came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    sources: Option<Vec<String>>,
    headers: Vec<(String, String)>,
    /// How many copies with another text this node has under the same id.
    variants: u64,
    /// Why this copy is served and not those, in words that follow "because".
    served_because: Option<String>,
    #[serde(skip)]
    marks: Option<ArticleMarks>,
}

impl Page for ArticlePage {
    fn load(request: &Request) -> Result<Self> {
        let view = request.view()?;
        let heading = request.article()?;
        let stored = view.read(heading.handle)?;
        let key = heading.id.key().short();
        let decoded = view.decode(&stored.bytes);
        let cited = decoded.head().references();
        let references: Vec<_> = MessageId::all_in(&cited).map(String::from).collect();
        let inferred_parent = view.inferred_parent(key)?;
        let parent_inferred = inferred_parent.is_some();
        let parent = match references.last().and_then(|id| id.parse().ok()).or(inferred_parent) {
            Some(id) => view.heading(id.key().short())?,
            None => None,
        };
        let headers = decoded.head().fields().iter().take(MAX_HEADERS).map(|field| {
            let name = String::from_utf8_lossy(field.name());
            let value = decoded.value(field.value());
            (
                request.masked(&name),
                if mask::is_id_header(&name) { value } else { request.masked_citing(&value, &cited) },
            )
        });
        let variants = view.contents(key)?.len().saturating_sub(1) as u64;
        let reason = if variants > 0 { request.node().site.why_served(key)? } else { None };
        let mut article = ShownArticle::from_decoded(request, &heading, &decoded);
        article.is_own = request.has_posted(&stored);
        Ok(Self {
            variants,
            served_because: reason.map(|reason| because(reason, None)),
            article,
            marks: request.personal().map(|personal| ArticleMarks::of(&personal, key)).transpose()?,
            references,
            parent_inferred,
            sources: request.visitor.is_operator.then(|| sources_of(request.node(), key)).transpose()?,
            parent: parent.map(|parent| ShownHeading::of(request, &parent)),
            headers: headers.collect(),
        })
    }

    fn render(&self, request: &Request) -> Document {
        let heading = &self.article.heading;
        let id = &heading.message_id;
        let main = html! { article.single {
            (heading.trail())
            h1 { bdi { (heading.subject) } }
            p.meta {
                (heading.byline())
                @if let Some(parent) = &self.parent {
                    " · in reply to " a href=(links::article("id", &parent.message_id)) { bdi { (parent.author.name) } }
                    @if self.parent_inferred { " (inferred from the subject)" }
                }
            }
            @if self.variants > 0 { p.notice {
                "This node has " (counted(self.variants, "other text")) " under this Message-ID."
                @if let Some(because) = &self.served_because { " It shows this one because " (because) "." }
                @if request.visitor.is_operator { " " a href=(variants::link_to(id)) { "See who has which" } }
            } }
            (self.article.body(MAX_SHOWN_BYTES))
            @if let Some(marks) = self.marks { .buttons id=(links::anchor(id)) { (marks.buttons(request, &self.article)) } }
            p.meta {
                a href=(links::in_thread(id)) { "Whole thread" }
                " · " a href=(links::article("raw", id)) { "Original" }
                " · " a href=(links::article("why", id)) { "Why is this here?" }
            }
            @if let Some(sources) = self.sources.as_ref().filter(|sources| !sources.is_empty()) { p.meta { "Given by " (sources.join(", ")) } }
            details { summary { "Headers" } dl.headers { @for (name, value) in &self.headers { dt { (name) } dd { (value) } } } }
        } };
        Document::new(&heading.subject, main).with_metadata(heading)
    }

    fn note_shown(&self, request: &Request) {
        mark_as_read(request, [self.article.heading.message_id.key().short()]);
    }
}
