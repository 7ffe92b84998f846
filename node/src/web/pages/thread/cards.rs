//! The articles on one page of a thread, each with links to its parent, its replies and the next unread one.

use std::collections::{BTreeMap, HashSet};

use compeer_protocol::{AuthorId, Edition, ShortKey, article::text::topic};
use compeer_store::{Heading, search::Query};
use maud::{Markup, html};
use serde::Serialize;

use super::tree::{Branch, Tree};
use crate::{
    service::reading::personal_view::PersonalView,
    web::{
        components::{
            article::{ShownArticle, ShownAuthor},
            article_buttons::ArticleMarks,
            widgets::edition_name,
        },
        failure::Result,
        links,
        request::Request,
    },
};

pub(super) const ITEMS_ON_A_PAGE: usize = 40;
const MAX_SHOWN_BYTES: usize = 64 << 10;
/// Replies are indented up to this depth, by ever smaller steps. `style.css` has a class for each digit of a depth.
const MAX_INDENT: usize = 99;
const MAX_REPLIES_NAMED: usize = 8;
const EXCERPT_BYTES: usize = 90;

#[derive(Serialize)]
pub(super) struct Cards {
    articles: Vec<Card>,
    #[serde(skip)]
    tree: Tree,
    /// The position in the tree of the first card.
    #[serde(skip)]
    start: usize,
    /// The names of the authors at the positions that the cards link to.
    #[serde(skip)]
    names: BTreeMap<usize, String>,
}

#[derive(Default, Serialize)]
struct Card {
    depth: usize,
    /// Whether this is a gap in the thread: replies name an article that the visitor cannot see.
    missing: bool,
    /// The id by which the replies name that article.
    #[serde(skip_serializing_if = "Option::is_none")]
    missing_id: Option<String>,
    /// The wider edition in which the visitor could see that article.
    #[serde(skip)]
    wider_edition: Option<Edition>,
    /// Whether the article names no parent, and has been given one by its subject.
    parent_inferred: bool,
    /// Whether the article's text has been cut to [`MAX_SHOWN_BYTES`].
    cut: bool,
    #[serde(flatten)]
    article: Option<ShownArticle>,
    #[serde(skip)]
    marks: Option<ArticleMarks>,
    #[serde(skip)]
    is_hidden: bool,
}

impl Card {
    fn gap(request: &Request, branch: &Branch) -> Result<Self> {
        let wider_edition = match branch.id.parse() {
            Ok(id) => request.wider_edition_of(&id)?,
            Err(_) => None,
        };
        Ok(Self {
            depth: branch.depth,
            missing: true,
            missing_id: Some(branch.id.clone()),
            wider_edition,
            ..Self::default()
        })
    }

    fn of(request: &Request, branch: &Branch, heading: &Heading) -> Result<Self> {
        let mut article = ShownArticle::of(request, heading)?;
        let cut = article.text.len() > MAX_SHOWN_BYTES;
        // Copying the start frees the memory of the whole text.
        article.text = article.text[..article.text.floor_char_boundary(MAX_SHOWN_BYTES)].into();
        let parent_inferred = branch.has_inferred_parent;
        Ok(Self { depth: branch.depth, parent_inferred, cut, article: Some(article), ..Self::default() })
    }

    /// The first words that the author wrote.
    fn excerpt(&self) -> Option<String> {
        let text = &self.article.as_ref().filter(|_| !self.is_hidden)?.text;
        let is_attribution = |line: &&str| line.trim_end().ends_with(':');
        let lines: Vec<_> = text.lines().filter(|line| !is_attribution(line)).collect();
        let own_words = Query::default().snippet(&lines.join("\n")).into_iter().next()?.text;
        Some(own_words[..own_words.floor_char_boundary(EXCERPT_BYTES)].into())
    }
}

fn heading_at(request: &Request, branch: &Branch) -> Result<Option<Heading>> {
    let Some(id) = &branch.article else { return Ok(None) };
    Ok(request.view()?.heading(id.key().short())?)
}

fn indent(depth: usize) -> String {
    let depth = depth.min(MAX_INDENT);
    format!("t{} d{}", depth / 10, depth % 10)
}

impl Cards {
    pub(super) fn load(
        request: &Request,
        tree: Tree,
        page: usize,
        personal: Option<&PersonalView>,
        hidden_authors: &HashSet<AuthorId>,
    ) -> Result<Self> {
        let start = (page - 1) * ITEMS_ON_A_PAGE;
        let mut articles = Vec::new();
        let mut names = BTreeMap::new();
        let mut linked = Vec::new();
        for (position, branch) in tree.0.iter().enumerate().skip(start).take(ITEMS_ON_A_PAGE) {
            linked.extend(branch.parent.iter().chain(branch.replies.iter().take(MAX_REPLIES_NAMED)));
            let Some(heading) = heading_at(request, branch)? else {
                articles.push(Card::gap(request, branch)?);
                continue;
            };
            names.insert(position, ShownAuthor::of(request, &heading).name);
            let marks = personal.map(|personal| ArticleMarks::of(personal, heading.id.key().short())).transpose()?;
            let is_hidden = hidden_authors.contains(&heading.author_id);
            articles.push(Card { marks, is_hidden, ..Card::of(request, branch, &heading)? });
        }
        linked.retain(|position| !names.contains_key(position));
        for position in linked {
            let heading = heading_at(request, &tree.0[position])?;
            names.extend(heading.map(|heading| (position, ShownAuthor::of(request, &heading).name)));
        }
        Ok(Self { articles, tree, start, names })
    }

    pub(super) fn unread_keys(&self) -> impl Iterator<Item = ShortKey> {
        let on_page = self.tree.0.iter().skip(self.start).take(self.articles.len());
        on_page.filter(|branch| branch.is_unread).filter_map(|branch| Some(branch.article.as_ref()?.key().short()))
    }

    fn card_at(&self, position: usize) -> Option<&Card> {
        self.articles.get(position.checked_sub(self.start)?)
    }

    fn anchor(&self, position: usize) -> String {
        self.tree.0[position].article.as_ref().map_or(format!("gap{position}"), links::anchor)
    }

    fn address(&self, request: &Request, position: usize) -> String {
        let is_here = self.card_at(position).is_some();
        let page = if is_here { String::new() } else { request.link_with("page", position / ITEMS_ON_A_PAGE + 1) };
        format!("{page}#{}", self.anchor(position))
    }

    /// Names an article by its number and its author.
    fn name(&self, position: usize) -> Markup {
        match self.names.get(&position) {
            Some(name) => html! { "#" (self.tree.0[position].number) " " bdi { (name) } },
            None => html! { i { "a missing article" } },
        }
    }

    pub(super) fn link_to_unread(&self, request: &Request) -> Markup {
        html! { @if let Some(first) = self.tree.first_unread_from(0) {
            a.badge.unread href=(self.address(request, first)) { (self.tree.unread_count()) " unread" }
        } }
    }

    pub(super) fn outline(&self) -> Markup {
        html! { @if self.articles.len() > 1 { aside { nav.outline aria-label="Outline" { ol {
            @for (position, card) in (self.start..).zip(&self.articles) { li class=(indent(card.depth)) {
                a.has-unread[self.tree.0[position].is_unread] href={ "#" (self.anchor(position)) } { (self.name(position)) }
            } }
        } } } } }
    }

    pub(super) fn render(&self, request: &Request, thread_subject: &str) -> Markup {
        let first_unread = self.tree.first_unread_from(0);
        html! { @for (position, card) in (self.start..).zip(&self.articles) {
            div class={ "branch " (indent(card.depth)) } id=[(first_unread == Some(position)).then_some("unread")] {
                @match &card.article {
                    Some(article) if card.is_hidden => (self.hidden(request, position, article)),
                    Some(article) => (self.card(request, position, card, article, thread_subject)),
                    None => (self.gap(request, position, card)),
                }
            }
        } }
    }

    fn gap(&self, request: &Request, position: usize, card: &Card) -> Markup {
        html! { div.missing id=(self.anchor(position)) {
            (self.link_to_parent(request, position))
            p {
                "An article that this edition does not have: " bdi { (card.missing_id.as_deref().unwrap_or_default()) }
                @if let Some(edition) = card.wider_edition {
                    " " a href=(request.in_edition(edition)) { "Show the thread in " (edition_name(edition)) }
                }
            }
        } }
    }

    fn hidden(&self, request: &Request, position: usize, article: &ShownArticle) -> Markup {
        html! { div.missing id=(self.anchor(position)) {
            (self.link_to_parent(request, position))
            p { (self.name(position)) ", whom you hide. " a href=(links::article("id", &article.heading.message_id)) { "Show this article" } }
        } }
    }

    fn link_to_parent(&self, request: &Request, position: usize) -> Markup {
        let branch = &self.tree.0[position];
        let Some(parent) = branch.parent else { return html! {} };
        // The article just above needs no reminder of its words.
        let excerpt = self.card_at(parent).filter(|_| parent + 1 != position).and_then(Card::excerpt);
        html! { p.parent {
            a href=(self.address(request, parent)) { "↰ Answers " (self.name(parent)) }
            @if branch.has_inferred_parent { " (inferred from its subject)" }
            @if let Some(excerpt) = excerpt { ": " q { (excerpt) "…" } }
        } }
    }

    fn card(
        &self,
        request: &Request,
        position: usize,
        card: &Card,
        article: &ShownArticle,
        thread_subject: &str,
    ) -> Markup {
        let branch = &self.tree.0[position];
        let heading = &article.heading;
        let id = &heading.message_id;
        html! { article.has-unread[branch.is_unread] id=(links::anchor(id)) {
            header.meta {
                span { "#" (branch.number) " " (heading.byline()) @if branch.is_unread { " " span.badge { "unread" } } }
                span { a href=(links::article("id", id)) { "Link" } " · " a href=(links::article("why", id)) title="Why is this here?" { "Why?" } }
            }
            (self.link_to_parent(request, position))
            @if topic(&heading.subject) != topic(thread_subject) { h2 { bdi { (heading.subject) } } }
            (article.body(MAX_SHOWN_BYTES))
            @if card.cut { p.notice { a href=(links::article("id", id)) { "Read the rest" } } }
            (self.links_to_replies(request, branch))
            @if let Some(marks) = card.marks { .buttons {
                (marks.buttons(request, article))
                @if let Some(next) = self.tree.first_unread_from(position + 1) {
                    a.next-unread href=(self.address(request, next)) { "Next unread ↓" }
                }
            } }
        } }
    }

    /// A single reply is the next card, and needs no link.
    fn links_to_replies(&self, request: &Request, Branch { replies, .. }: &Branch) -> Markup {
        html! { @if replies.len() > 1 { p.meta {
            "Answered by "
            @for (index, &reply) in replies.iter().take(MAX_REPLIES_NAMED).enumerate() {
                @if index > 0 { ", " }
                a href=(self.address(request, reply)) { (self.name(reply)) }
            }
            @if replies.len() > MAX_REPLIES_NAMED { " and " (replies.len() - MAX_REPLIES_NAMED) " more" }
        } } }
    }
}
