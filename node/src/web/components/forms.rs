//! The login form, the token that guards other forms, and the help for the search form.

use maud::{Markup, html};

use crate::web::{links, request::Request};

/// Each row has an example of a search, and what it finds.
const SEARCH_HELP: [(&str, &str); 9] = [
    ("tail call", "both words, in the subject or the text"),
    ("\"tail call\"", "those words in a row"),
    ("lisp|scheme", "either word"),
    ("lisp -emacs", "the first word without the second"),
    ("from:ansa", "in the author's name or address"),
    ("subject:macro", "in the subject"),
    ("group:comp.*,!comp.os.*", "in those groups"),
    ("since:1993-04 until:1994", "written in that time"),
    ("date:1993-04-05", "on that day; a month, a year or 1993..1995 will do too"),
];

pub(in crate::web) const NEEDS_TLS: &str = "A login needs HTTPS, so that nobody on the way can read the password.";

/// The form with which a visitor logs in. After the login, the visitor is sent back to where they were.
pub(in crate::web) fn login_form(request: &Request) -> Markup {
    let back = match &*request.path {
        "/login" => request.fields.get("back").cloned().unwrap_or_default(),
        // These addresses accept only forms, so a visitor cannot be sent back to them.
        "/logout" | "/operator/verdict" | "/operator/prefer" => String::new(),
        _ => request.link_to_first_page(),
    };
    html! {
        @if !request.visitor.may_log_in { p { (NEEDS_TLS) } } @else {
            form.login method="post" action=(links::with_fields("/login", [("back", &*back)])) {
                label { "Name" input name="name" autocomplete="username" autocapitalize="none" required; }
                label { "Password" input name="password" type="password" autocomplete="current-password" required; }
                button { "Log in" }
            }
        }
    }
}

/// The hidden field that every form which changes something must have. [`Request::check_form`] checks it.
pub(in crate::web) fn form_token(request: &Request) -> Markup {
    html! { input type="hidden" name="token" value=[request.visitor.account.as_ref().map(|(_, session)| session)]; }
}

pub(in crate::web) fn search_help() -> Markup {
    html! { dl.help { @for (example, meaning) in SEARCH_HELP { dt { code { (example) } } dd { (meaning) } } } }
}
