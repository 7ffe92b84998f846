//! The page that explains why an article is in its edition.

use compeer_peering::curation::{Explanation, Standing};
use compeer_protocol::{Edition, MessageId};
use maud::{Markup, Render, html};
use serde::Serialize;

use super::Page;
use crate::service::operations::source::sources_of;
use crate::web::{
    components::{
        article::ShownHeading,
        layout::Document,
        widgets::{edition_meaning, edition_name},
    },
    failure::{Failure, Result},
    links,
    request::Request,
};

/// What curation has decided about an article and its author, and why.
#[derive(Serialize)]
pub(super) struct Reasons {
    edition: Edition,
    /// This is not known of an article that another member keeps.
    standing: Option<Standing>,
    reasons: Vec<String>,
}

impl Reasons {
    /// Explains an article. This does not check access, so the caller must have found the article in the visitor's view.
    pub(super) fn of(request: &Request, id: &MessageId) -> Result<Self> {
        let Some(Explanation { edition, standing, reasons, .. }) = request.node().site.explain(id.key())? else {
            let view = request.view()?;
            view.bring(id.key().short())?;
            let edition = view.find(id.key().short())?.ok_or_else(|| Failure::not_found("article"))?.edition;
            let reason = "Another member keeps this article, and has judged it. This node's own bans hold too.";
            return Ok(Self { edition, standing: None, reasons: vec![reason.into()] });
        };
        Ok(Self {
            edition,
            standing: Some(standing),
            reasons: reasons.iter().map(|reason| request.masked(reason)).collect(),
        })
    }

    pub(super) fn badge(&self) -> Markup {
        let Some(standing) = self.standing else { return html! { "Judged by another member" } };
        let meaning = match standing {
            Standing::New => "means in conversation with a regular, or vouched for",
            Standing::Old => "means a regular",
            Standing::Off => "means a regular who is off-topic here for now",
            Standing::Bot => "means a program",
            Standing::Non => "means not yet known, which is no accusation",
            Standing::Bad => "means banned, or flooding",
        };
        html! { "Standing " b.badge { (standing) } " " (meaning) }
    }
}

impl Render for Reasons {
    fn render(&self) -> Markup {
        html! { ul { @for reason in &self.reasons { li { (reason) } } } }
    }
}

#[derive(Serialize)]
pub(crate) struct WhyPage {
    #[serde(flatten)]
    heading: ShownHeading,
    #[serde(flatten)]
    reasons: Reasons,
    /// Only an operator is told where the article came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    sources: Option<Vec<String>>,
}

impl Page for WhyPage {
    fn load(request: &Request) -> Result<Self> {
        let heading = request.article()?;
        let sources =
            request.visitor.is_operator.then(|| sources_of(request.node(), heading.id.key().short())).transpose()?;
        Ok(Self { heading: ShownHeading::of(request, &heading), reasons: Reasons::of(request, &heading.id)?, sources })
    }

    fn render(&self, _: &Request) -> Document {
        let edition = self.reasons.edition;
        let main = html! { article.single {
            h1 { "Why is this here?" }
            a.title href=(links::article("id", &self.heading.message_id)) { bdi { (self.heading.subject) } }
            p.meta { (self.heading.byline()) }
            p { "Edition " b.badge { (edition_name(edition)) } " is the narrowest that holds it. It has " (edition_meaning(edition)) "." }
            p { (self.reasons.badge()) "." }
            (self.reasons)
            @if let Some(sources) = self.sources.as_ref().filter(|sources| !sources.is_empty()) { p.meta { "Given by " (sources.join(", ")) } }
        } };
        Document::new("Why is this here?", main)
    }
}
