//! The page of a thread, in which each article comes before its replies.

pub(crate) mod cards;
pub(crate) mod tree;

use std::collections::HashSet;

use compeer_protocol::MessageId;
use compeer_store::search::MAX_THREAD;
use maud::{Markup, html};
use serde::Serialize;

use super::Page;
use crate::{
    service::{reading::flags::Flag, text::counted},
    web::{
        components::{
            article::ShownHeading,
            article_buttons::mark_as_read,
            layout::Document,
            widgets::{out_of_reach, paged},
        },
        failure::Result,
        links,
        personal::following,
        request::Request,
    },
};
use cards::{Cards, ITEMS_ON_A_PAGE};
use tree::Tree;

#[derive(Serialize)]
pub(crate) struct ThreadPage {
    /// The first article of the thread that the visitor may see.
    first: ShownHeading,
    total: usize,
    page: usize,
    pages: usize,
    #[serde(flatten)]
    cards: Cards,
    unreached: Vec<String>,
    /// The article that the address names, whose month the link back to the group leads to.
    #[serde(skip)]
    named: ShownHeading,
    #[serde(skip)]
    buttons: Markup,
}

impl Page for ThreadPage {
    fn load(request: &Request) -> Result<Self> {
        let named = request.article()?;
        let view = request.view()?;
        let unreached = view.bring_thread(named.id.key().short())?;
        let relatives = view.thread(named.id.key().short())?;
        let personal = request.personal();
        let mut unread = HashSet::new();
        let mut hidden_authors = HashSet::new();
        let mut buttons = html! {};
        if let Some(personal) = &personal {
            let hidden = personal.hidden()?;
            let keys = relatives.iter().map(|article| article.id.key().short());
            let seen = personal.account.flags(Flag::Seen);
            unread.extend(personal.unread_among(keys, &seen, &hidden)?.into_iter().map(|(_, key)| key));
            hidden_authors = hidden.authors;
            let last = relatives.iter().max_by_key(|article| article.handle).map_or(&named.id, |article| &article.id);
            buttons = following::thread_buttons(request, personal, &named.id, last, !unread.is_empty())?;
        }
        let tree = Tree::of(&relatives, &unread);
        let first = match tree.0.iter().find_map(|branch| branch.article.as_ref()) {
            Some(id) => view.heading(id.key().short())?,
            None => None,
        };
        let page = chosen_page(request, &tree, &named.id)?;
        Ok(Self {
            first: ShownHeading::of(request, first.as_ref().unwrap_or(&named)),
            total: relatives.len(),
            unreached,
            page,
            pages: tree.0.len().div_ceil(ITEMS_ON_A_PAGE),
            cards: Cards::load(request, tree, page, personal.as_ref(), &hidden_authors)?,
            named: ShownHeading::of(request, &named),
            buttons,
        })
    }

    fn render(&self, request: &Request) -> Document {
        let main = html! {
            (self.named.trail())
            h1 { bdi { (self.first.subject) } }
            p.meta {
                (counted(self.total as u64, "article"))
                @if self.total >= MAX_THREAD { ", a part of a longer thread" }
                " · " a href=(links::article("mbox", &self.first.message_id)) { "Download as mbox" }
                " " (self.cards.link_to_unread(request))
            }
            .buttons { (self.buttons) }
            (out_of_reach(&self.unreached))
            div.beside.thread {
                (self.cards.outline())
                div { (paged(request, self.page, self.pages, self.cards.render(request, &self.first.subject))) }
            }
        };
        Document::new(&self.first.subject, main).with_metadata(&self.first)
    }

    fn pages(&self) -> usize {
        self.pages
    }

    fn note_shown(&self, request: &Request) {
        mark_as_read(request, self.cards.unread_keys());
    }
}

/// Unless a page is asked for, the visitor gets the one that has the first unread article or else the named one.
fn chosen_page(request: &Request, tree: &Tree, named: &MessageId) -> Result<usize> {
    if request.fields.contains_key("page") {
        return Ok(request.page(ITEMS_ON_A_PAGE)?.0);
    }
    let unread = tree.first_unread_from(0).filter(|_| request.fields.contains_key("at"));
    let position = unread.or_else(|| tree.0.iter().position(|branch| branch.id == named.as_str()));
    Ok(position.unwrap_or(0) / ITEMS_ON_A_PAGE + 1)
}
