//! The buttons with which an account follows a group or a thread, and catches up with it.

use compeer_protocol::{GroupName, MessageId};
use compeer_store::Group;
use indicatif::HumanCount;
use maud::{Markup, html};

use crate::{
    service::reading::{
        lists::{FOLLOWED_THREADS, HIDDEN_THREADS},
        personal_view::{Entry, Hidden, PersonalView, names_of_thread},
    },
    web::{
        components::forms::{Action, after_second_click, button},
        failure::Result,
        links,
        request::Request,
    },
};

/// A group's unread articles are counted, and can be listed, up to this many.
pub(super) const MAX_UNREAD: usize = 300;

/// A group's unread articles, from the one that arrived last. There is one more than [`MAX_UNREAD`] if it has more.
pub(super) fn unread_in(personal: &PersonalView, group: &Group, hidden: &Hidden) -> Result<Vec<Entry>> {
    Ok(personal.unread_in(group, hidden, MAX_UNREAD + 1)?)
}

pub(super) fn unread_count(unread: &[Entry]) -> String {
    let more = if unread.len() > MAX_UNREAD { "+" } else { "" };
    format!("{}{more} unread", HumanCount(unread.len().min(MAX_UNREAD) as u64))
}

pub(super) fn link_to_unread(group: &GroupName, unread: &[Entry]) -> Markup {
    let link = links::with_fields("/my/unread", [("group", group.as_str())]);
    html! { @if !unread.is_empty() { a.badge.unread href=(link) { (unread_count(unread)) } } }
}

/// The form names the last unread article, so that it leaves unread what arrives after the page was made.
pub(super) fn catch_up_button(request: &Request, group: &GroupName, unread: &[Entry]) -> Markup {
    let Some(last) = unread.first() else { return html! {} };
    let fields = [("group", group.as_str()), ("last", &*last.number.0.to_string())];
    let action = Action { path: "/my/group", back: &request.link_with("page", ""), fields: &fields };
    after_second_click("Mark all as read", action.form(request, button("catch-up", &format!("Yes, all of {group}"))))
}

pub(super) fn follow_button(request: &Request, group: &GroupName, is_followed: bool) -> Markup {
    let action = Action { path: "/my/group", back: &request.here(), fields: &[("group", group.as_str())] };
    action.form(request, if is_followed { button("unfollow", "Stop following") } else { button("follow", "Follow") })
}

pub(in crate::web) fn group_buttons(
    request: &Request,
    personal: &PersonalView,
    group: &Group,
    hidden: &Hidden,
) -> Result<Markup> {
    let unread = match personal.view.group(group.name.as_str()) {
        Some(in_own_edition) => unread_in(personal, &in_own_edition, hidden)?,
        None => Vec::new(),
    };
    Ok(html! {
        @if request.visitor.may_post {
            a.button href=(links::with_fields("/post", [("group", group.name.as_str())])) { "New post" }
        }
        (follow_button(request, &group.name, personal.follows(&group.name)?))
        (link_to_unread(&group.name, &unread))
        (catch_up_button(request, &group.name, &unread))
    })
}

/// `last` is the thread's article that arrived last. Marking the thread as read leaves later ones unread.
pub(in crate::web) fn thread_buttons(
    request: &Request,
    personal: &PersonalView,
    id: &MessageId,
    last: &MessageId,
    has_unread: bool,
) -> Result<Markup> {
    let threads = personal.view.threads()?;
    let thread = threads.id_of(id.key().short())?;
    let is_followed = !names_of_thread(FOLLOWED_THREADS.of(&personal.account)?, &threads, thread)?.is_empty();
    let is_hidden = !names_of_thread(HIDDEN_THREADS.of(&personal.account)?, &threads, thread)?.is_empty();
    let fields = [("id", id.as_str()), ("last", last.as_str())];
    let action = Action { path: "/my/thread", back: &request.here_with("keep", "unread"), fields: &fields };
    Ok(html! {
        @if is_hidden { span role="status" { "You hide this thread from your lists." } }
        (action.form(request, html! {
            @if is_followed { (button("unfollow", "Stop following")) } @else { (button("follow", "Follow thread")) }
            @if is_hidden { (button("unhide", "Stop hiding")) } @else { (button("hide", "Hide thread")) }
            @if has_unread { (button("read", "Mark thread as read")) }
        }))
    })
}

pub(in crate::web) fn by_name_form(request: &Request) -> Markup {
    let can_fetch = request.node().config().readers.fetch_followed.is_some();
    let field = html! {
        label { "Follow a group by its name " input name="group" autocapitalize="none" spellcheck="false" required; }
        (button("follow", "Follow"))
    };
    html! { section.by-name {
        (Action { path: "/my/group", back: "/", fields: &[] }.form(request, field))
        @if can_fetch { p.meta { "If this node lacks the group, it tries to fetch it." } }
    } }
}
