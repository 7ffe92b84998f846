//! The login form, the frame of the forms that change something, and the help for the search form.

use maud::{Markup, html};

use crate::web::{links, request::Request};

/// Each row has an example of a search, and what it finds.
const SEARCH_HELP: [(&str, &str); 13] = [
    ("tail call", "both words, in the subject or the text"),
    ("\"tail call\"", "those words in a row"),
    ("garbag*", "any word that starts so"),
    ("lisp OR scheme", "either word; lisp|scheme is the same"),
    ("lisp NOT emacs", "the first word without the second; lisp -emacs is the same"),
    ("(lisp OR scheme) AND macro", "brackets hold conditions together"),
    ("<1@example.org>", "the article with that Message-ID"),
    ("from:ansa", "in the author's name or address"),
    ("subject:macro", "in the subject"),
    ("group:comp.*,!comp.os.*", "in those groups"),
    ("since:1993-04 until:1994", "written in that time; today, yesterday and 7d will do too"),
    ("date:1993-04-05", "on that day; a month, a year or 1993..1995 will do too"),
    ("arrived:yesterday", "reached this node then, whenever it was written"),
];

pub(in crate::web) const NEEDS_TLS: &str = "A login needs HTTPS, so that nobody on the way can read the password.";

/// The form with which a visitor logs in. After the login, the visitor is sent back to where they were.
pub(in crate::web) fn login_form(request: &Request, name: &str) -> Markup {
    html! {
        @if !request.visitor.may_log_in { p { (NEEDS_TLS) } } @else {
            form.stacked.login method="post" action=(links::with_fields("/login", [("back", &*request.here())])) {
                (login_fields(name))
                button { "Log in" }
            }
        }
    }
}

pub(in crate::web) fn login_fields(name: &str) -> Markup {
    html! {
        label { "Account" input name="name" value=(name) autocomplete="username" autocapitalize="none" required; }
        label { "Password" input name="password" type="password" autocomplete="current-password" required; }
    }
}

/// A form that changes something, and then leads to the page `back`. Its buttons say what to do in a field named `do`.
pub(in crate::web) struct Action<'a> {
    pub(in crate::web) path: &'a str,
    pub(in crate::web) back: &'a str,
    pub(in crate::web) fields: &'a [(&'a str, &'a str)],
}

impl Action<'_> {
    pub(in crate::web) fn form(&self, request: &Request, buttons: Markup) -> Markup {
        html! { form.action method="post" action=(links::with_fields(self.path, [("back", self.back)])) {
            (form_token(request))
            @for (name, value) in self.fields { input type="hidden" name=(name) value=(value); }
            (buttons)
        } }
    }
}

pub(in crate::web) fn button(verb: &str, label: &str) -> Markup {
    html! { button name="do" value=(verb) { (label) } }
}

/// Puts a second click before something that cannot be undone.
pub(in crate::web) fn after_second_click(label: &str, form: Markup) -> Markup {
    html! { details.confirm { summary { (label) "…" } (form) } }
}

/// The hidden field that every form which changes something must have. [`Request::check_form`] checks it.
pub(in crate::web) fn form_token(request: &Request) -> Markup {
    html! { input type="hidden" name="token" value=[request.visitor.account.as_ref().map(|(_, session)| session)]; }
}

pub(in crate::web) fn search_help() -> Markup {
    html! { dl.help { @for (example, meaning) in SEARCH_HELP { dt { code { (example) } } dd { (meaning) } } } }
}
