//! The page of one author, with their standing and their articles.

use compeer_protocol::{AuthorId, MessageId, pyramid::Period};
use compeer_store::Error;
use maud::{Markup, html};
use serde::Serialize;

use super::{Page, search::HITS_ON_A_PAGE, why::Reasons};
use crate::{
    service::{reading::lists::HIDDEN_AUTHORS, text::counted},
    web::{
        components::{
            article::{SearchHit, ShownAuthor},
            filters::Filters,
            findings::{Findings, activity},
            forms::{Action, button},
            layout::Document,
            result_counts::ResultCounts,
            widgets::{edition_name, more_in_wider_edition, out_of_reach, paged},
        },
        failure::{Failure, Result},
        links,
        operator::verdicts,
        request::Request,
    },
};

#[derive(Serialize)]
pub(crate) struct AuthorPage {
    #[serde(flatten)]
    author: ShownAuthor,
    /// The standing is the one that curation gives for the author's latest article in the view.
    #[serde(flatten)]
    standing: Reasons,
    /// These counts are of all periods.
    #[serde(flatten)]
    counts: ResultCounts,
    page: usize,
    pages: usize,
    articles: Vec<SearchHit>,
    unsearched: Vec<String>,
    #[serde(skip)]
    shown: Shown,
}

/// What only the HTML has.
struct Shown {
    filters: Filters,
    /// The counts of the chosen period.
    counts: ResultCounts,
    more_in_wider: u64,
    buttons: Markup,
}

impl Page for AuthorPage {
    fn load(request: &Request) -> Result<Self> {
        request.view()?;
        let (page, positions) = request.page(HITS_ON_A_PAGE)?;
        let author_id = request.path_argument.parse().map_err(|_| Failure::not_found("author"))?;
        let filters = Filters::of(request)?;
        let by_author = filters.by(Some(author_id));
        let Findings { results: all, unsearched, .. } =
            Findings::of(request, &by_author.during(Period::ALL).terms(), 0..1)?;
        let in_wider = match request.wider_view() {
            Some(wider) => activity(&wider, &by_author)?.total(),
            None => 0,
        };
        let Some(latest) = all.hits.first() else { return Err(absence(request, &unsearched, in_wider)) };
        let listed = Findings::of(request, &by_author.terms(), positions)?;
        let shown = Shown {
            filters,
            counts: ResultCounts::of(request, &listed.results),
            more_in_wider: in_wider.saturating_sub(listed.results.total),
            buttons: buttons(request, author_id, &latest.id)?,
        };
        Ok(Self {
            author: ShownAuthor::of(request, latest),
            standing: Reasons::of(request, &latest.id)?,
            counts: ResultCounts::of(request, &all),
            page,
            pages: listed.listable.div_ceil(HITS_ON_A_PAGE),
            articles: listed.hits,
            unsearched,
            shown,
        })
    }

    fn render(&self, request: &Request) -> Document {
        let Shown { filters, counts, more_in_wider, buttons } = &self.shown;
        let path = links::author(self.author.id);
        let main = html! {
            h1 { bdi { (self.author.name) } }
            p.meta {
                (self.author.address) " · "
                a href=(filters.by(Some(self.author.id)).link(request, "/search")) { "Search these articles" }
            }
            (out_of_reach(&self.unsearched))
            (more_in_wider_edition(request, *more_in_wider))
            details.standing { summary { (self.standing.badge()) } (self.standing) }
            .buttons { (buttons) }
            (filters.chips(request, &path, ""))
            (self.counts.months.chart(filters.period, |period| filters.during(period).link(request, &path)))
            .beside {
                aside { (counts.groups(|name| match &filters.group {
                    Some(group) if group != name => filters.by(Some(self.author.id)).in_group(name).link(request, "/search"),
                    _ => filters.in_group(name).link(request, &path),
                })) }
                section {
                    h2 { (counted(counts.total, "article")) }
                    (paged(request, self.page, self.pages, html! { ol.entries { @for article in &self.articles { (article) } } }))
                }
            }
        };
        Document::new(&self.author.name, main)
    }

    fn pages(&self) -> usize {
        self.pages
    }
}

fn absence(request: &Request, unsearched: &[String], in_wider: u64) -> Failure {
    match &request.visitor.read_scope {
        _ if !unsearched.is_empty() => Error::out_of_reach(unsearched).into(),
        Some(allowed) if in_wider > 0 => {
            let text = format!("Show {} in {}", counted(in_wider, "article"), edition_name(allowed.edition));
            Failure::not_found("author").with_link(text, request.in_edition(allowed.edition))
        }
        _ => Failure::not_found("author"),
    }
}

fn buttons(request: &Request, author: AuthorId, latest: &MessageId) -> Result<Markup> {
    let Some(personal) = request.personal() else { return Ok(html! {}) };
    let is_hidden = HIDDEN_AUTHORS.has(&personal.account, &author)?;
    let fields = [("author", &*author.to_string())];
    let action = Action { path: "/my/author", back: &request.here(), fields: &fields };
    Ok(html! {
        @if is_hidden { span role="status" { "You hide this author in groups and threads." } }
        (action.form(request, if is_hidden { button("unhide", "Stop hiding") } else { button("hide", "Hide this author") }))
        @if request.visitor.is_operator { (verdicts::on_author_of(request, latest)?) }
    })
}
