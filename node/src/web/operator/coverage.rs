//! The operator's map of how many articles are held, by group and year.

use std::collections::{BTreeMap, BTreeSet};

use axum::response::Response;
use compeer_peering::mesh::CoverageCell;
use compeer_protocol::{Edition, Scope, Wildmat};
use maud::{Markup, html};
use tokio::runtime::Handle;

use crate::{
    service::{
        keeping::{self, Gravity},
        node::Node,
        text::counted,
    },
    web::{
        components::{layout::Document, widgets::pager},
        failure::{Failure, Result},
        links,
        request::Request,
    },
};

const GROUPS_ON_A_PAGE: usize = 100;

pub(in crate::web) fn coverage(request: &Request) -> Result<Response> {
    request.require_operator()?;
    let node = request.node();
    let groups = request.field::<Wildmat>("groups")?.unwrap_or_default();
    let (page, positions) = request.page(GROUPS_ON_A_PAGE)?;
    let scope = Scope::of(Edition::Raw).in_groups(&groups);
    let mesh = if request.fields.contains_key("members") { node.mesh.get() } else { None };
    let (cells, unreached) = match mesh {
        Some(mesh) => {
            let coverage = Handle::current().block_on(mesh.coverage(&scope)).map_err(Failure::bad_request)?;
            (coverage.cells, coverage.unreached)
        }
        None => (own_cells(node, scope)?, Vec::new()),
    };
    let verdicts = node.keeping()?.as_ref().map(keeping::verdicts).unwrap_or_default();
    let mut rows = BTreeMap::<_, BTreeMap<_, _>>::new();
    for cell in &cells {
        rows.entry(&cell.group).or_default().insert(cell.year, cell);
    }
    let shown: Vec<_> = rows.iter().skip(positions.start).take(GROUPS_ON_A_PAGE).collect();
    let years: BTreeSet<_> = shown.iter().flat_map(|(_, cells)| cells.keys()).collect();
    let main = html! {
        nav.trail { a href="/operator" { "Operator" } }
        h1 { "Coverage" }
        @for verdict in &verdicts {
            p.notice[verdict.gravity != Gravity::Fine] { "In the whole federation, " (verdict.text) "." }
        }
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
        (pager(request, page, rows.len().div_ceil(GROUPS_ON_A_PAGE)))
    };
    Ok(Document::new("Coverage", main).respond(request))
}

/// Counts this node's articles alone, without asking the members.
fn own_cells(node: &Node, scope: Scope) -> Result<Vec<CoverageCell>> {
    let cells = node.store().view(scope).group_years()?.into_iter().map(|(group, year, tally)| CoverageCell {
        group,
        year: year.year(),
        held: tally.count,
        members: BTreeMap::new(),
        total: tally.count,
        single: 0,
    });
    Ok(cells.collect())
}

/// Renders one cell of the map. Its shade is the number of digits in the count of articles held here, up to five.
fn square(&CoverageCell { held, total, single, .. }: &CoverageCell) -> Markup {
    let shade = held.checked_ilog10().map_or(0, |power| power.min(4) + 1);
    let text = format!("{held} here of {}", counted(total, "article"));
    html! { td.lacking[held < total].{ "s" (shade) } title=(text) aria-label=(text) { @if single > 0 { "•" } } }
}
