//! A thread as a row of a list.

use compeer_protocol::MessageId;
use compeer_store::search::Conversation;
use indicatif::HumanCount;
use maud::{Markup, html};
use serde::Serialize;

use super::article::{Date, ShownHeading};
use crate::{
    service::{reading::flags::Flag, text::counted},
    web::{failure::Result, links, request::Request},
};

/// A thread in a list, where it is represented by its earliest article that the list covers.
#[derive(Serialize)]
pub(in crate::web) struct ListedThread {
    #[serde(flatten)]
    first: ShownHeading,
    /// This is the size of the whole thread, also if the list covers only a part of it.
    articles: u64,
    latest: Date,
    #[serde(skip)]
    unread: usize,
}

impl ListedThread {
    pub(in crate::web) fn all(request: &Request, conversations: &[Conversation]) -> Result<Vec<Self>> {
        let threads = request.view()?.threads()?;
        let personal = request.personal();
        let marks = match &personal {
            Some(personal) => Some((personal, personal.account.flags(Flag::Seen), personal.hidden()?)),
            None => None,
        };
        let mut listed = Vec::new();
        for Conversation { first, articles, latest } in conversations {
            let members = threads.members(threads.id_of(first.id.key().short())?)?;
            // Other members may have counted articles of which this node knows nothing.
            let articles = (*articles).max(members.len() as u64);
            let unread = match &marks {
                Some((personal, seen, hidden)) => personal.unread_among(members, seen, hidden)?.len(),
                None => 0,
            };
            listed.push(Self { first: ShownHeading::of(request, first), articles, latest: Date(*latest), unread });
        }
        Ok(listed)
    }

    pub(in crate::web) fn row(&self, request: &Request) -> Markup {
        let id = &self.first.message_id;
        let start = links::with_fields(&links::article("thread", id), [("page", "1")]);
        html! { li.has-unread[self.unread > 0] {
            a.title href=(request.in_same_edition(&links::in_thread(id))) { bdi { (self.first.subject) } }
            p.meta {
                (self.first.byline())
                @if self.articles > 1 { " · " a.count href=(request.in_same_edition(&start)) { (counted(self.articles, "article")) } }
                @if self.first.date.is_some_and(|date| date.0.day() != self.latest.0.day()) { " until " (self.latest) }
                " " (unread_in_thread(id, self.unread))
            }
        } }
    }
}

pub(in crate::web) fn unread_in_thread(id: &MessageId, count: usize) -> Markup {
    html! { @if count > 0 { a.badge.unread href=(links::first_unread(id)) { (HumanCount(count as u64)) " unread" } } }
}
