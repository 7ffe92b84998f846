//! The form in which a post or a reply is written.

use axum::{http::StatusCode, response::Response};
use compeer_protocol::{
    GroupName, MessageId,
    article::{Decoded, text::topic, valid_groups},
};
use maud::{Markup, html};

use super::{
    draft::Draft,
    wrapping::{quotation, wrapped},
};
use crate::web::{
    components::{
        article::ShownArticle,
        forms::{NEEDS_TLS, form_token, login_fields},
        layout::Document,
    },
    failure::{Failure, Result},
    links,
    request::Request,
};

pub(super) const MAY_NOT_POST: &str =
    "This account may not post. The operator can allow that with: compeer user add NAME --post";

/// What the page has above the form.
pub(super) enum Remark<'a> {
    None,
    Advice(String),
    Preview,
    Refusal(&'a str),
}

pub(in crate::web) fn begin(request: &Request) -> Result<Response> {
    let personal = request.require_personal()?;
    if !request.visitor.may_post {
        return Err(Failure::new(StatusCode::FORBIDDEN, MAY_NOT_POST));
    }
    let earlier = personal.account.posts()?;
    let mut draft = Draft {
        groups: request.field::<GroupName>("group")?.map(|group| group.to_string()).unwrap_or_default(),
        author: earlier.name,
        address: earlier.address,
        nonce: format!("{:032x}", rand::random::<u128>()),
        ..Draft::default()
    };
    let remark = match request.field::<MessageId>("reply")? {
        Some(parent) => prepare_reply(request, &parent, &mut draft)?,
        None => Remark::None,
    };
    Ok(page(request, &draft, &remark, "").respond(request))
}

fn prepare_reply(request: &Request, id: &MessageId, draft: &mut Draft) -> Result<Remark<'static>> {
    let heading = request.heading_of(id)?;
    let stored = request.view()?.read(heading.handle)?;
    let decoded = request.view()?.decode(&stored.bytes);
    let parent = ShownArticle::from_decoded(request, &heading, &decoded);
    draft.parent = id.to_string();
    draft.subject = format!("Re: {}", topic(&parent.heading.subject));
    draft.text = quotation(&parent.heading.author.name, &parent.text);
    draft.groups = groups_in(&decoded, "Newsgroups").unwrap_or_default();
    Ok(match groups_in(&decoded, "Followup-To") {
        Some(wish) if wish.eq_ignore_ascii_case("poster") => {
            let address = decoded.header("Reply-To").unwrap_or(heading.from);
            Remark::Advice(format!(
                "The author asks for answers by mail, to {address}. This form would post yours in public."
            ))
        }
        Some(wish) if wish != draft.groups => {
            let advice =
                format!("The author asks for answers in {wish}, so yours goes there, and not to {}.", draft.groups);
            draft.groups = wish;
            Remark::Advice(advice)
        }
        _ => Remark::None,
    })
}

fn groups_in(article: &Decoded<'_>, header: &str) -> Option<String> {
    let groups = valid_groups(article.head().get(header)?).ok().filter(|groups| !groups.is_empty())?;
    Some(Vec::from_iter(groups.iter().map(GroupName::as_str)).join(", "))
}

/// A visitor whose login has ended gets fields to log in with, of which the first is filled with `account`.
pub(super) fn page(request: &Request, draft: &Draft, remark: &Remark<'_>, account: &str) -> Document {
    let parent = draft.parent.parse::<MessageId>().ok();
    let title = if parent.is_some() { "Reply" } else { "New post" };
    let back = links::with_fields("/post", [("reply", &*draft.parent)]);
    let main = html! { .single {
        h1 { (title) }
        @if let Some(parent) = &parent { p.meta { "It answers " a href=(links::in_thread(parent)) { "this article" } "." } }
        @match remark {
            Remark::None => {},
            Remark::Advice(advice) => p.notice { (advice) },
            Remark::Preview => (preview(draft)),
            Remark::Refusal(reason) => p.notice.trouble role="alert" { (reason) " Your text is kept below." },
        }
        form.stacked method="post" action=(links::with_fields("/post", [("back", &*back)])) {
            (form_token(request))
            input type="hidden" name="parent" value=(draft.parent);
            input type="hidden" name="nonce" value=(draft.nonce);
            @if request.visitor.account.is_none() { @if request.visitor.may_log_in { (login_fields(account)) } @else { p { (NEEDS_TLS) } } }
            (fields(draft))
            .buttons { button name="do" value="preview" { "Preview" } button.main name="do" value="post" { "Post" } }
            p.meta { "Long lines are wrapped at 72 characters, unless they are indented. A post is public, and other servers may keep it for ever." }
        }
    } };
    Document::new(title, main)
}

fn fields(draft: &Draft) -> Markup {
    html! {
        label { "Groups" input name="groups" value=(draft.groups) autocapitalize="none" spellcheck="false" required; }
        label { "Subject" input name="subject" value=(draft.subject) required; }
        // A browser drops the first line break of a text area.
        label { "Text" textarea name="text" rows="16" required { "\n" (draft.text) } }
        .pair {
            label { "Your name" input name="author" value=(draft.author) autocomplete="name"; }
            label { "Your address, which everybody will see" input name="address" value=(draft.address) inputmode="email" autocapitalize="none" required; }
        }
        details open[!draft.followup_to.is_empty()] {
            summary { "Ask for answers elsewhere" }
            label {
                "Followup-To: the groups for answers, or \"poster\" for answers by mail"
                input name="followup_to" value=(draft.followup_to) autocapitalize="none" spellcheck="false";
            }
        }
    }
}

fn preview(draft: &Draft) -> Markup {
    html! { section.preview {
        h2 { "Preview: this is not posted yet" }
        dl.headers {
            dt { "From" } dd { bdi { (draft.author) } " <" (draft.address) ">" }
            dt { "Newsgroups" } dd { (draft.groups) }
            @if !draft.followup_to.is_empty() { dt { "Followup-To" } dd { (draft.followup_to) } }
            dt { "Subject" } dd { bdi { (draft.subject) } }
        }
        .text { pre tabindex="0" { "\n" (wrapped(&draft.text)) } }
    } }
}
