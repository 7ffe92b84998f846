use compeer_protocol::{
    article::text::topic,
    thread::{Missing, Place, arrange},
};
use compeer_store::search::MAX_THREAD;
use maud::{Markup, html};
use serde::Serialize;

use super::Page;
use crate::{
    service::text::counted,
    web::{
        entry::{Entry, Full},
        layout::{Document, pager},
        links,
        visit::{Result, Visit},
    },
};

const PLACES_ON_A_PAGE: usize = 40;
const MAX_SHOWN_BYTES: usize = 64 << 10;
/// The style sheet has a class for each.
const MAX_INDENT: usize = 12;

/// One page of a thread, with each parent before its replies.
#[derive(Serialize)]
pub(crate) struct Thread {
    /// Its first article that is in view.
    first: Entry,
    total: usize,
    page: usize,
    pages: usize,
    articles: Vec<Branch>,
}

#[derive(Serialize)]
struct Branch {
    depth: usize,
    /// Whether replies name it, but it is not in view.
    missing: bool,
    /// If its text goes on beyond what is given.
    cut: bool,
    #[serde(flatten)]
    article: Option<Full>,
}

impl Page for Thread {
    fn load(visit: &Visit) -> Result<Self> {
        let named = visit.article()?;
        let (view, relatives) = (visit.view()?, visit.view()?.thread(named.id.key().short())?);
        let heading =
            |index: Option<usize>| index.map_or(Ok(None), |index| view.heading(relatives[index].id.key().short()));
        let articles: Vec<_> =
            relatives.iter().map(|article| (article.id.as_str(), article.references().collect())).collect();
        let places = arrange(&articles, Missing::Parents);
        let own_page =
            places.iter().position(|place| place.id == named.id.as_str()).unwrap_or(0) / PLACES_ON_A_PAGE + 1;
        let page = if visit.fields.contains_key("page") { visit.page(PLACES_ON_A_PAGE)?.0 } else { own_page };
        let branch = |&Place { article, depth, .. }: &Place<'_>| {
            let mut article = heading(article)?.map(|heading| Full::of(visit, &heading)).transpose()?;
            let cut = article.as_ref().is_some_and(|full| full.text.len() > MAX_SHOWN_BYTES);
            article
                .iter_mut()
                .for_each(|full| full.text = full.text[..full.text.floor_char_boundary(MAX_SHOWN_BYTES)].into());
            Ok(Branch { depth, missing: article.is_none(), cut, article })
        };
        Ok(Self {
            first: Entry::of(visit, heading(places.iter().find_map(|place| place.article))?.as_ref().unwrap_or(&named)),
            total: relatives.len(),
            page,
            pages: places.len().div_ceil(PLACES_ON_A_PAGE),
            articles: places
                .iter()
                .skip((page - 1) * PLACES_ON_A_PAGE)
                .take(PLACES_ON_A_PAGE)
                .map(branch)
                .collect::<Result<_>>()?,
        })
    }

    fn render(&self, visit: &Visit) -> Document {
        let least = self.articles.iter().map(|branch| branch.depth).min().unwrap_or(0);
        let indent = |branch: &Branch| format!("d{}", (branch.depth - least).min(MAX_INDENT));
        let main = html! {
            nav.trail { (self.first.group_links()) }
            h1 { bdi { (self.first.subject) } }
            p.meta {
                (counted(self.total as u64, "article"))
                @if self.total >= MAX_THREAD { ", the nearest of a longer thread" }
                " · " a href=(links::article("mbox", &self.first.message_id)) { "Download as mbox" }
            }
            .beside.thread {
                @if self.articles.len() > 1 { aside { nav.outline aria-label="Outline" { ol { @for branch in &self.articles {
                    li class=(indent(branch)) aria-level=(branch.depth + 1) { @match &branch.article {
                        Some(Full { entry, .. }) => a href={ "#" (links::anchor(&entry.message_id)) } { bdi { (entry.author.name) } },
                        None => i { "missing" },
                    } }
                } } } } }
                div {
                    @for branch in &self.articles { div class={ "branch " (indent(branch)) } { (self.branch(branch)) } }
                    (pager(visit, self.page, self.pages))
                }
            }
        };
        Document::new(&self.first.subject, main).about(&self.first)
    }
}

impl Thread {
    fn branch(&self, branch: &Branch) -> Markup {
        let Some(full @ Full { entry, .. }) = &branch.article else {
            return html! { p.missing { "An article that this edition does not have" } };
        };
        let id = &entry.message_id;
        html! { article id=(links::anchor(id)) {
            header.meta {
                span { (entry.byline()) }
                span { a href=(links::article("id", id)) { "Link" } " · " a href=(links::article("why", id)) title="Why is this here?" { "Why?" } }
            }
            @if topic(&entry.subject) != topic(&self.first.subject) { h2 { bdi { (entry.subject) } } }
            (full.body(MAX_SHOWN_BYTES))
            @if branch.cut { p.notice { a href=(links::article("id", id)) { "Read the rest" } } }
        } }
    }
}
