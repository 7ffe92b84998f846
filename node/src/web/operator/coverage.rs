//! A map of what is held, by group and year.

use std::collections::{BTreeMap, BTreeSet};

use axum::response::Response;
use compeer_peering::mesh::CoverageCell;
use compeer_protocol::{Edition, Scope, Wildmat};
use maud::{Markup, html};
use tokio::runtime::Handle;

use super::check_operator;
use crate::{
    service::text::counted,
    web::{
        layout::{Document, pager},
        links,
        visit::{Failure, Result, Visit},
    },
};

const GROUPS_ON_A_PAGE: usize = 100;

pub(in crate::web) fn coverage(visit: &Visit) -> Result<Response> {
    check_operator(visit)?;
    let (node, groups, (page, places)) =
        (visit.node(), visit.field::<Wildmat>("groups")?.unwrap_or_default(), visit.page(GROUPS_ON_A_PAGE)?);
    let (scope, mesh) =
        (Scope::of(Edition::Raw).in_groups(&groups), node.mesh.get().filter(|_| visit.fields.contains_key("members")));
    let (cells, unreached) = match mesh {
        Some(mesh) => Handle::current()
            .block_on(mesh.coverage(&scope))
            .map(|all| (all.cells, all.unreached))
            .map_err(Failure::bad)?,
        None => {
            let own = node.store().view(scope).group_years()?.into_iter().map(|(group, year, tally)| CoverageCell {
                group,
                year: year.year(),
                held: tally.count,
                members: BTreeMap::new(),
                total: tally.count,
                single: 0,
            });
            (own.collect(), Vec::new())
        }
    };
    let mut rows = BTreeMap::<_, BTreeMap<_, _>>::new();
    cells.iter().for_each(|cell| _ = rows.entry(&cell.group).or_default().insert(cell.year, cell));
    let shown: Vec<_> = rows.iter().skip(places.start).take(GROUPS_ON_A_PAGE).collect();
    let years: BTreeSet<_> = shown.iter().flat_map(|(_, cells)| cells.keys()).collect();
    let main = html! {
        nav.trail { a href="/operator" { "Operator" } }
        h1 { "Coverage" }
        form.filter {
            label { "Groups " input name="groups" value=(groups); }
            button { "Here" }
            @if node.mesh.get().is_some() { button name="members" value="yes" { "Ask the members too" } }
        }
        p.meta {
            "Articles held here: a stronger colour for each power of ten."
            @if mesh.is_some() { " A frame shows that members have more, and a dot that some article has only one copy." }
        }
        @for reason in &unreached { p.notice { "Skipped " (reason) "." } }
        .wide { table.map {
            tr { td {} @for year in &years { th scope="col" { span { (year.map_or("undated".into(), |year| year.to_string())) } } } }
            @for (group, cells) in &shown { tr {
                th scope="row" { a href=(links::named("group", group.as_str())) { (group) } }
                @for year in &years { @match cells.get(year) { Some(cell) => (square(cell)), None => td {} } }
            } }
        } }
        (pager(visit, page, rows.len().div_ceil(GROUPS_ON_A_PAGE)))
    };
    Ok(Document::new("Coverage", main).respond(visit))
}

fn square(&CoverageCell { held, total, single, .. }: &CoverageCell) -> Markup {
    let shade = held.checked_ilog10().map_or(0, |power| power.min(4) + 1);
    let text = format!("{held} here of {}", counted(total, "article"));
    html! { td.lacking[held < total].{ "s" (shade) } title=(text) aria-label=(text) { @if single > 0 { "•" } } }
}
