//! The operator's map of how many articles are held, by group and year.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use axum::response::Response;
use compeer_peering::mesh::{CoverageCell, Mesh};
use compeer_protocol::{Edition, Scope, Wildmat, pyramid::Period};
use maud::{Markup, html};
use tokio::{runtime::Handle, time::timeout};

use crate::{
    service::{
        keeping::{self, Gravity},
        node::Node,
        text::counted,
    },
    web::{
        components::{layout::Document, widgets::paged},
        failure::{Failure, Result},
        links,
        request::Request,
    },
};

const GROUPS_ON_A_PAGE: usize = 100;
/// The members have this long to say what they hold. `compeer coverage` waits longer.
const PATIENCE: Duration = Duration::from_secs(8);

pub(in crate::web) fn coverage(request: &Request) -> Result<Response> {
    request.require_operator()?;
    let node = request.node();
    let groups = request.field::<Wildmat>("groups")?.unwrap_or_default();
    let (page, positions) = request.page(GROUPS_ON_A_PAGE)?;
    let scope = Scope::of(Edition::Raw).in_groups(&groups);
    let mesh = if request.fields.contains_key("members") { node.mesh.get() } else { None };
    let mut cells = own_cells(node, scope.clone())?;
    let mut unreached = Vec::new();
    if let Some(mesh) = mesh {
        unreached = add_members_cells(mesh, &scope, &mut cells)?;
    }
    let assessments = node.keeping()?.as_ref().map(keeping::assessments).unwrap_or_default();
    let mut rows = BTreeMap::<_, BTreeMap<_, _>>::new();
    for cell in &cells {
        rows.entry(&cell.group).or_default().insert(cell.year, cell);
    }
    let pages = rows.len().div_ceil(GROUPS_ON_A_PAGE);
    request.check_page(pages)?;
    let shown: Vec<_> = rows.iter().skip(positions.start).take(GROUPS_ON_A_PAGE).collect();
    let years: BTreeSet<_> = shown.iter().flat_map(|(_, cells)| cells.keys()).collect();
    let main = html! {
        nav.trail { a href="/operator" { "Operator" } }
        h1 { "Coverage" }
        @for assessment in &assessments {
            p.notice[assessment.gravity != Gravity::Fine] { "In the whole federation, " (assessment.text) "." }
        }
        form.filter {
            label { "Groups " input name="groups" value=(groups); }
            button { "Here" }
            @if node.mesh.get().is_some() { button name="members" value="yes" { "Ask the members too" } }
        }
        p { (summary(&cells, rows.len(), mesh.is_some())) }
        p.meta {
            "Articles held here: a stronger colour for each power of ten."
            @if mesh.is_some() { " A frame shows that members have more, and a dot that some article has only one copy." }
        }
        @for reason in &unreached { p.notice { "Skipped " (reason) "." } }
        (paged(request, page, pages, html! { .wide tabindex="0" { table.map {
            tr { td {} @for year in &years { th scope="col" { span { (year.map_or("undated".into(), |year| year.to_string())) } } } }
            @for (group, cells) in &shown { tr {
                th scope="row" { a href=(links::named("group", group.as_str())) { (group) } }
                @for year in &years { @match cells.get(year) { Some(cell) => (square(cell)), None => td {} } }
            } }
        } } }))
    };
    Ok(Document::new("Coverage", main).respond(request))
}

/// Puts the federation's counts in place of this node's own. Gives a line for each member that did not answer.
fn add_members_cells(mesh: &Mesh, scope: &Scope, cells: &mut Vec<CoverageCell>) -> Result<Vec<String>> {
    let Ok(coverage) = Handle::current().block_on(timeout(PATIENCE, mesh.coverage(scope))) else {
        return Ok(vec![format!(
            "all members, since some took over {} seconds: `compeer coverage` waits for them",
            PATIENCE.as_secs()
        )]);
    };
    let coverage = coverage.map_err(Failure::bad_request)?;
    // The survey leaves out the groups that this node holds but is not granted.
    let surveyed: BTreeSet<_> = coverage.cells.iter().map(|cell| (cell.group.clone(), cell.year)).collect();
    cells.retain(|cell| !surveyed.contains(&(cell.group.clone(), cell.year)));
    cells.extend(coverage.cells);
    Ok(coverage.unreached)
}

/// A cross-post counts in each of its groups.
fn summary(cells: &[CoverageCell], groups: usize, has_members: bool) -> String {
    let sum = |count: fn(&CoverageCell) -> u64| counted(cells.iter().map(count).sum(), "article");
    let held = format!(
        "In {}, this node holds {}, counting a cross-post in each of its groups.",
        counted(groups as u64, "group"),
        sum(|cell| cell.held)
    );
    if !has_members {
        return held;
    }
    let lacking = sum(|cell| cell.total.saturating_sub(cell.held));
    format!("{held} Lacking here but held by members: {lacking}. With only one copy: {}.", sum(|cell| cell.single))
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
fn square(cell: &CoverageCell) -> Markup {
    let &CoverageCell { held, total, single, year, .. } = cell;
    let shade = held.checked_ilog10().map_or(0, |power| power.min(4) + 1);
    let frame = if held < total { " lacking" } else { "" };
    let period = year.map_or("undated".into(), |year| year.to_string());
    let text = format!("{} {period}: {held} here of {}", cell.group, counted(total, "article"));
    let link = links::group(cell.group.as_str(), period.parse().unwrap_or(Period::ALL));
    html! { td class={ "s" (shade) (frame) } title=(text) {
        a href=(links::with_fields(&link, [("edition", "raw")])) aria-label=(text) { @if single > 0 { "•" } }
    } }
}
