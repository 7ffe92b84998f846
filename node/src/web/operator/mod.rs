//! The operator's pages. They need an operator's account, even on loopback.

pub(crate) mod coverage;
pub(crate) mod purgatory;
pub(crate) mod variants;
pub(crate) mod verdicts;

use std::time::Duration;

use axum::response::Response;
use compeer_peering::now;
use compeer_protocol::{Edition, mesh::Tenure};
use indicatif::{HumanCount, HumanDuration};
use maud::{Markup, html};

use super::{
    components::{layout::Document, widgets::edition_name},
    failure::Result,
    request::Request,
};
use crate::service::{
    node::Node,
    operations::{member, peer},
    text::counted,
};

pub(super) fn overview(request: &Request) -> Result<Response> {
    request.require_operator()?;
    let node = request.node();
    let totals = node.store().totals();
    let main = html! {
        h1 { (node.site.settings().name) }
        p.meta {
            @for edition in Edition::ALL {
                @let count = html! { (edition_name(edition)) " " (HumanCount(totals.articles(edition))) };
                @if request.visitor.read_scope.as_ref().is_some_and(|allowed| allowed.edition.holds(edition)) {
                    a href={ "/summary?edition=" (edition) } { (count) }
                } @else { (count) }
                " · "
            }
            a href="/operator/coverage" { "Coverage by group and year" }
            " · " a href="/operator/verdicts" { (counted(node.site.verdicts()?.len() as u64, "verdict")) }
        }
        @if totals.damaged > 0 { p.notice { "Damaged, and awaiting repair: " (counted(totals.damaged, "article")) } }
        h2 { "Peers" }
        (peers(node)?)
        h2 { "Backfills" }
        (backfills(node)?)
        h2 { "Copies that differ" }
        (variants::summary(node)?)
        h2 #purgatory { "Purgatory" }
        (purgatory::queue(request)?)
    };
    Ok(Document::new("Operator", main).respond(request))
}

fn age(seconds: u64) -> HumanDuration {
    HumanDuration(Duration::from_secs(seconds))
}

fn peers(node: &Node) -> Result<Markup> {
    let mut members = member::list(node)?;
    let servers = peer::list(node)?;
    members.retain(|member| member.tenure == Tenure::Member);
    Ok(html! {
        @if members.is_empty() && servers.is_empty() {
            p.meta { "There are none. See " code { "compeer invite" } " and " code { "compeer peer add" } "." }
        } @else { .wide tabindex="0" { table {
            tr { th { "Name" } th { "Link" } th { "Lag" } th { "Articles" } }
            @for member in &members { tr {
                td { (member.name) }
                td { "mesh, " (member.state()) @if let Some(error) = &member.link.error { br; small { (error) } } }
                td { @match member.link.level_at {
                    Some(time) => { "had nothing more " (age((now().0 - time.0).max(0) as u64)) " ago" }
                    None => "not yet compared",
                } }
                td { (HumanCount(member.link.fetched)) " fetched" }
            } }
            @for server in &servers { tr {
                td { (server.name) }
                @match &server.feed {
                    Some(feed) => {
                        td { "NNTP, gets " (edition_name(server.peer.edition)) @if let Some(error) = &feed.tallies.error { br; small { (error) } } }
                        td { @if feed.backlog == 0 { "none" } @else { (HumanCount(feed.backlog)) " waiting, for " (age(feed.lag_s)) } }
                        td { (HumanCount(feed.tallies.accepted)) " accepted" }
                    }
                    None => td colspan="3" { "NNTP, only feeds this node" },
                }
            } }
        } } }
    })
}

fn backfills(node: &Node) -> Result<Markup> {
    let running = node.backfills.list();
    let mut jobs = node.site.jobs()?;
    let unindexed = node.store().search_lag()?;
    jobs.retain(|job| job.result.is_none());
    Ok(html! {
        @if running.is_empty() && jobs.is_empty() { p.meta { "None is under way." } }
        @for (source, completion) in &running { p {
            "From " (source) " " progress value=(completion.done) max=[Some(completion.total).filter(|&total| total > 0)] {} " "
            @if let Some(pulled) = &completion.pulled { (pulled) } @else { (counted(completion.done, "article")) }
        } }
        @for job in &jobs { p {
            @let status = node.outfeeds.job_status(job)?;
            "To " (job.peer) ", " (job.scope) ": " (HumanCount(status.tallies.accepted)) " accepted, " (HumanCount(status.backlog)) " waiting"
        } }
        @if unindexed > 0 { p { "Search has yet to index " (counted(unindexed, "article")) "." } }
    })
}
