//! What an account can do with one article: answer it, star it and mark it as unread.

use compeer_protocol::ShortKey;
use maud::{Markup, html};

use super::{
    article::ShownArticle,
    forms::{Action, button},
};
use crate::{
    service::reading::{flags::Flag, personal_view::PersonalView},
    web::{failure::Result, links, request::Request},
};

/// An account's flags on an article, apart from whether it is read.
#[derive(Clone, Copy, Default)]
pub(in crate::web) struct ArticleMarks {
    is_starred: bool,
    is_answered: bool,
}

impl ArticleMarks {
    pub(in crate::web) fn of(personal: &PersonalView, key: ShortKey) -> Result<Self> {
        let places = personal.places(key)?;
        let has = |flag| personal.account.flags(flag).has_any(&places);
        Ok(Self { is_starred: has(Flag::Flagged)?, is_answered: has(Flag::Answered)? })
    }

    pub(in crate::web) fn buttons(self, request: &Request, article: &ShownArticle) -> Markup {
        let id = &article.heading.message_id;
        // Showing the page again must not mark the article as read again.
        let back = format!("{}#{}", request.here_with("keep", "unread"), links::anchor(id));
        let star = if self.is_starred { button("unstar", "★ Unstar") } else { button("star", "☆ Star") };
        let action = Action { path: "/my/article", back: &back, fields: &[("id", id.as_str())] };
        html! {
            @if request.visitor.may_post { a.button href=(links::with_fields("/post", [("reply", id.as_str())])) { "Reply" } }
            (action.form(request, html! { (star) (button("unread", "Mark unread")) }))
            @if article.is_own { a href=(links::article("my/post", id)) { "Delivery, or cancel" } }
            @if self.is_answered { span.meta { "You have answered" } }
        }
    }
}

/// A failure is only logged, since the page has been made and is worth more than the marks.
pub(in crate::web) fn mark_as_read(request: &Request, keys: impl IntoIterator<Item = ShortKey>) {
    if let Some(personal) = request.personal().filter(|_| !request.fields.contains_key("keep"))
        && let Err(error) = personal.set_flag(Flag::Seen, keys, true)
    {
        tracing::debug!("cannot mark articles as read for {}: {error}", personal.account.name());
    }
}
