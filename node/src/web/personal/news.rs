//! An account's front page: what has arrived since its last visit, in the groups and threads that it follows.

use std::collections::{BinaryHeap, HashSet};

use axum::response::Response;
use compeer_protocol::{GroupName, ShortKey};
use compeer_store::{Mark, search::Threads};
use maud::{Markup, html};

use super::{
    following::{by_name_form, follow_button, link_to_unread, unread_in},
    visits,
};
use crate::{
    service::reading::{
        fetches::Fetch,
        flags::{Flag, Flags},
        lists::{FOLLOWED_GROUPS, FOLLOWED_THREADS},
        personal_view::{Hidden, PersonalView},
    },
    web::{
        components::{
            article::{Date, ShownHeading},
            forms::{Action, button},
            layout::Document,
            thread_list::unread_in_thread,
        },
        failure::Result,
        links,
        request::Request,
    },
};

const THREADS_ON_A_PAGE: usize = 30;
/// The front page has this many of the followed groups. A mail program may have subscribed to thousands.
const MAX_GROUPS: usize = 200;

pub(in crate::web) fn follows_anything(personal: &PersonalView) -> Result<bool> {
    Ok(!FOLLOWED_GROUPS.of(&personal.account)?.is_empty() || !FOLLOWED_THREADS.of(&personal.account)?.is_empty())
}

/// What the parts of the page share.
struct News<'a> {
    request: &'a Request,
    personal: &'a PersonalView,
    hidden: Hidden,
    seen: Flags<'a>,
    threads: Threads<'a>,
    since: Mark,
    /// Unread articles that have come since then, each with where it came, and with the earlier ones of its group.
    arrivals: BinaryHeap<(Mark, ShortKey, Vec<ShortKey>)>,
}

pub(in crate::web) fn page(request: &Request, personal: &PersonalView) -> Result<Response> {
    let previous = visits::previous(request.node(), personal.account.name(), request.is_for_showing())?;
    let mut news = News {
        request,
        personal,
        hidden: personal.hidden()?,
        seen: personal.account.flags(Flag::Seen),
        threads: personal.view.threads()?,
        since: previous.map(|look| look.mark).unwrap_or_default(),
        arrivals: BinaryHeap::new(),
    };
    let groups = news.followed_groups()?;
    let threads = news.followed_threads()?;
    let main = html! {
        h1 { "What is new" }
        p.meta { @match previous {
            Some(look) => { "Unread articles that have arrived since your last visit, on " (Date(look.time)) "." }
            None => "Unread articles in what you follow, from the last that arrived.",
        } }
        .beside.news {
            aside { (groups) (threads) (by_name_form(request)) }
            div { (news.new_threads()?) }
        }
    };
    Ok(Document::new("What is new", main).respond(request))
}

impl News<'_> {
    /// Notes the last of these unread articles, if it has come since the last visit. The others wait behind it.
    fn note_if_new(&mut self, mut oldest_first: Vec<ShortKey>) -> Result<()> {
        if let Some(key) = oldest_first.pop()
            && let Some(mark) = self.personal.view.entered(key)?.filter(|&mark| mark > self.since)
        {
            self.arrivals.push((mark, key, oldest_first));
        }
        Ok(())
    }

    fn followed_groups(&mut self) -> Result<Markup> {
        let names = FOLLOWED_GROUPS.of(&self.personal.account)?;
        let mut rows = Vec::new();
        for name in names.iter().take(MAX_GROUPS) {
            let Some(group) = self.personal.view.group(name.as_str()) else {
                rows.push(self.lacking_group(name));
                continue;
            };
            let unread = unread_in(self.personal, &group, &self.hidden)?;
            // Numbers are drawn in order of arrival, so the first old article ends the new ones.
            self.note_if_new(unread.iter().rev().map(|entry| entry.key).collect())?;
            rows.push(html! {
                div { a href=(links::named("group", name.as_str())) { (name) } (self.fetch_trouble(name)) }
                (link_to_unread(name, &unread))
            });
        }
        Ok(html! { @if !rows.is_empty() { section {
            h2 { "Your groups" }
            ul.followed { @for row in rows { li { (row) } } }
            @if names.len() > MAX_GROUPS { p.meta { "This page has only the first " (MAX_GROUPS) " of your " (names.len()) " groups." } }
        } } })
    }

    fn fetch_trouble(&self, name: &GroupName) -> Markup {
        let fetch = self.request.node().fetches.by_group.lock().get(name).copied();
        html! { @if fetch == Some(Fetch::Failed) { p.meta { "Its source is out of reach, so it may lack articles." } } }
    }

    fn lacking_group(&self, name: &GroupName) -> Markup {
        let node = self.request.node();
        let fetch = node.fetches.by_group.lock().get(name).copied();
        let state = match fetch {
            _ if !node.would_fetch(name) => "This node does not carry it.",
            None => "It is being fetched. Load this page again in a moment.",
            Some(Fetch::Done) => "No server or member has it. Is the name right?",
            Some(Fetch::Failed) => {
                "It could not be fetched, since a server or member is out of reach. The node keeps trying."
            }
        };
        html! { div { (name) p.meta role="status" { (state) } (follow_button(self.request, name, true)) } }
    }

    fn followed_threads(&mut self) -> Result<Markup> {
        let mut rows = Vec::new();
        for id in FOLLOWED_THREADS.of(&self.personal.account)? {
            let members = self.threads.members(self.threads.id_of(id.key().short())?)?;
            let unread = self.personal.unread_among(members, &self.seen, &self.hidden)?;
            for &(_, key) in &unread {
                self.note_if_new(vec![key])?;
            }
            rows.push(match self.request.view()?.heading(id.key().short())? {
                Some(heading) => html! {
                    a href=(links::article("thread", &id)) { bdi { (ShownHeading::of(self.request, &heading).subject) } }
                    (unread_in_thread(&id, unread.len()))
                },
                None => html! { div {
                    "A thread that this edition does not have"
                    (Action { path: "/my/thread", back: "/", fields: &[("id", id.as_str())] }.form(self.request, button("unfollow", "Stop following")))
                } },
            });
        }
        Ok(
            html! { @if !rows.is_empty() { section { h2 { "Your threads" } ul.followed { @for row in rows { li { (row) } } } } } },
        )
    }

    /// Lists each thread by its article that arrived last.
    fn new_threads(&mut self) -> Result<Markup> {
        let request = self.request;
        let (page, positions) = request.page(THREADS_ON_A_PAGE)?;
        let mut in_listed_thread = HashSet::new();
        let mut thread_count: usize = 0;
        let mut rows = Vec::new();
        // One thread more than the page has shows that there is a next page.
        while thread_count <= positions.end
            && let Some((_, key, earlier)) = self.arrivals.pop()
        {
            self.note_if_new(earlier)?;
            if in_listed_thread.contains(&key) {
                continue;
            }
            let mut members = self.threads.members(self.threads.id_of(key)?)?;
            // The search index may not have the article yet.
            members.insert(key);
            in_listed_thread.extend(members.iter().copied());
            if positions.contains(&thread_count)
                && let Some(heading) = request.view()?.heading(key)?
            {
                let unread = self.personal.unread_among(members, &self.seen, &self.hidden)?.len();
                rows.push((ShownHeading::of(request, &heading), unread));
            }
            thread_count += 1;
        }
        request.check_page(thread_count.div_ceil(THREADS_ON_A_PAGE))?;
        Ok(html! {
            @if rows.is_empty() { p.notice { "Nothing new is unread." } }
            ol.entries { @for (heading, unread) in &rows { li.has-unread {
                a.title href=(links::first_unread(&heading.message_id)) { bdi { (heading.subject) } }
                p.meta { (heading.byline()) " · " (heading.group_links()) " " (unread_in_thread(&heading.message_id, *unread)) }
            } } }
            nav.pager aria-label="Pages" {
                span { @if page > 1 { a rel="prev" href=(request.link_with("page", page - 1)) { "← Newer" } } }
                span { @if thread_count > positions.end { a rel="next" href=(request.link_with("page", page + 1)) { "Older →" } } }
            }
        })
    }
}
