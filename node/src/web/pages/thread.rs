//! The page of a thread, in which each article comes before its replies.

use compeer_protocol::{
    article::text::topic,
    thread::{Missing, Place, arrange},
};
use compeer_store::{Heading, search::MAX_THREAD};
use maud::{Markup, html};
use serde::Serialize;

use super::Page;
use crate::{
    service::text::counted,
    web::{
        components::{
            article::{ShownArticle, ShownHeading},
            layout::Document,
            widgets::{out_of_reach, pager},
        },
        failure::Result,
        links,
        request::Request,
    },
};

const ITEMS_ON_A_PAGE: usize = 40;
const MAX_SHOWN_BYTES: usize = 64 << 10;
/// Replies are indented up to this depth. `style.css` has a class for each depth, from `d0` on.
const MAX_INDENT: usize = 12;

#[derive(Serialize)]
pub(crate) struct ThreadPage {
    /// The first article of the thread that the visitor may see.
    first: ShownHeading,
    total: usize,
    page: usize,
    pages: usize,
    articles: Vec<ThreadItem>,
    unreached: Vec<String>,
}

#[derive(Default, Serialize)]
struct ThreadItem {
    depth: usize,
    /// Whether this is a gap in the thread: replies name an article that the visitor cannot see.
    missing: bool,
    /// The id by which the replies name that article.
    #[serde(skip_serializing_if = "Option::is_none")]
    missing_id: Option<String>,
    /// Whether the article names no parent, and has been given one by its subject.
    parent_inferred: bool,
    /// Whether the article's text has been cut to [`MAX_SHOWN_BYTES`].
    cut: bool,
    #[serde(flatten)]
    article: Option<ShownArticle>,
}

impl ThreadItem {
    fn of(request: &Request, heading: Option<Heading>, &Place { id, depth, .. }: &Place<'_>) -> Result<Self> {
        let Some(heading) = heading else {
            return Ok(Self { depth, missing: true, missing_id: Some(id.into()), ..Self::default() });
        };
        let mut article = ShownArticle::of(request, &heading)?;
        let cut = article.text.len() > MAX_SHOWN_BYTES;
        // Copying the start frees the memory of the whole text.
        article.text = article.text[..article.text.floor_char_boundary(MAX_SHOWN_BYTES)].into();
        Ok(Self { depth, cut, article: Some(article), ..Self::default() })
    }
}

impl Page for ThreadPage {
    fn load(request: &Request) -> Result<Self> {
        let named = request.article()?;
        let view = request.view()?;
        let unreached = view.bring_thread(named.id.key().short())?;
        let relatives = view.thread(named.id.key().short())?;
        let heading_of = |index: Option<usize>| match index {
            Some(index) => view.heading(relatives[index].id.key().short()),
            None => Ok(None),
        };
        let references: Vec<_> =
            relatives.iter().map(|article| (article.id.as_str(), article.references().collect())).collect();
        let places = arrange(&references, Missing::Parents);

        // Unless a page is asked for, the visitor gets the one that has the named article.
        let page = if request.fields.contains_key("page") {
            request.page(ITEMS_ON_A_PAGE)?.0
        } else {
            let position = places.iter().position(|place| place.id == named.id.as_str()).unwrap_or(0);
            position / ITEMS_ON_A_PAGE + 1
        };
        let first = heading_of(places.iter().find_map(|place| place.article))?;
        let mut articles = Vec::new();
        for place in places.iter().skip((page - 1) * ITEMS_ON_A_PAGE).take(ITEMS_ON_A_PAGE) {
            let parent_inferred = place.article.is_some_and(|index| relatives[index].has_inferred_parent);
            articles
                .push(ThreadItem { parent_inferred, ..ThreadItem::of(request, heading_of(place.article)?, place)? });
        }
        Ok(Self {
            first: ShownHeading::of(request, first.as_ref().unwrap_or(&named)),
            total: relatives.len(),
            unreached,
            page,
            pages: places.len().div_ceil(ITEMS_ON_A_PAGE),
            articles,
        })
    }

    fn render(&self, request: &Request) -> Document {
        // A later page may begin deep in the thread, so indents count from the shallowest article on the page.
        let min_depth = self.articles.iter().map(|item| item.depth).min().unwrap_or(0);
        let indent = |item: &ThreadItem| format!("d{}", (item.depth - min_depth).min(MAX_INDENT));
        let main = html! {
            nav.trail { (self.first.group_links()) }
            h1 { bdi { (self.first.subject) } }
            p.meta {
                (counted(self.total as u64, "article"))
                @if self.total >= MAX_THREAD { ", a part of a longer thread" }
                " · " a href=(links::article("mbox", &self.first.message_id)) { "Download as mbox" }
            }
            (out_of_reach(&self.unreached))
            div.beside.thread {
                @if self.articles.len() > 1 { aside { nav.outline aria-label="Outline" { ol { @for item in &self.articles {
                    li class=(indent(item)) aria-level=(item.depth + 1) { @match &item.article {
                        Some(ShownArticle { heading, .. }) => a href={ "#" (links::anchor(&heading.message_id)) } { bdi { (heading.author.name) } },
                        None => i { "missing" },
                    } }
                } } } } }
                div {
                    @for item in &self.articles { div class={ "branch " (indent(item)) } { (self.render_item(item)) } }
                    (pager(request, self.page, self.pages))
                }
            }
        };
        Document::new(&self.first.subject, main).with_metadata(&self.first)
    }
}

impl ThreadPage {
    fn render_item(&self, item: &ThreadItem) -> Markup {
        let Some(article) = &item.article else {
            return html! { p.missing { "An article that this edition does not have: " bdi { (item.missing_id.as_deref().unwrap_or_default()) } } };
        };
        let heading = &article.heading;
        let id = &heading.message_id;
        html! { article id=(links::anchor(id)) {
            header.meta {
                span { (heading.byline()) @if item.parent_inferred { " · a reply, as inferred from its subject" } }
                span { a href=(links::article("id", id)) { "Link" } " · " a href=(links::article("why", id)) title="Why is this here?" { "Why?" } }
            }
            @if topic(&heading.subject) != topic(&self.first.subject) { h2 { bdi { (heading.subject) } } }
            (article.body(MAX_SHOWN_BYTES))
            @if item.cut { p.notice { a href=(links::article("id", id)) { "Read the rest" } } }
        } }
    }
}
