//! The two reports: of one scenario's strategies, and of a comparison with many seeds.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    outcomes::plots,
    plot::{COLOURS, Interval, intervals},
};
use crate::{
    outcome::Outcome,
    scenario::Scenario,
    study::{
        comparison::{Comparison, format_estimate},
        measures::Measure,
    },
};

fn page(name: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Compeer simulation: " (name) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { h1 { "Simulation: " (name) } (body) }
        }
    };
    page.into_string()
}

/// Returns a page of HTML that compares the outcomes of a scenario's strategies, in a table and in plots.
pub fn report(name: &str, scenario: &Scenario, outcomes: &[Outcome]) -> String {
    let figures: Vec<_> = outcomes.iter().map(Outcome::figures).collect();
    let titles: Vec<_> = outcomes.iter().map(|outcome| outcome.strategy.title()).collect();
    let body = html! {
        p { (scenario.about) }
        p.note { @for outcome in outcomes.iter().take(1) { (outcome.setting()) } }
        @for outcome in outcomes {
            @for violation in &outcome.violations { p.failure { (outcome.strategy.title()) ": " (violation) } }
        }
        table {
            @for (row, (name, _)) in figures.iter().take(1).flatten().enumerate() {
                tr { th scope="row" { (name) } @for column in &figures { td { (column[row].1) } } }
            }
        }
        main { (plots(&titles, &Vec::from_iter(outcomes))) }
        p.note { @for outcome in outcomes { "Trace of " (outcome.strategy.title()) ": " code { (outcome.trace_hash) } br; } }
    };
    page(name, body)
}

/// Returns a page of HTML with a comparison's table, a plot of each figure, and the curves of one run of each case.
pub fn comparison_report(comparison: &Comparison) -> String {
    let headings = comparison.headings();
    let name_of = |case: usize| Vec::from_iter(headings.iter().map(|(_, cells)| cells[case].as_str())).join(", ");
    let names: Vec<_> = (0..comparison.columns.len()).map(name_of).collect();
    let with_names = comparison.columns.iter().zip(&names);
    let examples: Vec<_> =
        with_names.filter_map(|(column, name)| Some((name.as_str(), column.example.as_ref()?))).collect();
    let mut scenarios: Vec<_> = comparison.columns.iter().map(|column| column.case.scenario.as_str()).collect();
    scenarios.dedup();
    let body = html! {
        p.note { (comparison.legend()) }
        div.wide { table {
            @for (title, cells) in &headings {
                tr.heading { th scope="row" { (title) } @for cell in cells { td { (cell) } } }
            }
            @for (title, cells) in comparison.figures() {
                tr { th scope="row" { (title) } @for cell in cells { td { (cell) } } }
            }
        } }
        main {
            @for (title, measure) in comparison.shown_measures() {
                figure { h2 { (title) } (plot_measure(comparison, &names, measure)) }
            }
        }
        p { "The plots below show only the first run of each case." }
        @for some in examples.chunks(COLOURS) {
            @let (titles, outcomes): (Vec<_>, Vec<_>) = some.iter().copied().unzip();
            main { (plots(&titles, &outcomes)) }
        }
    };
    page(&scenarios.join(", "), body)
}

fn plot_measure(comparison: &Comparison, names: &[String], measure: &Measure) -> Markup {
    let mut rows = Vec::new();
    for (column, name) in comparison.columns.iter().zip(names) {
        let estimate = column.estimates.get(measure.name);
        rows.push(Interval {
            label: format!("{name}: {}", estimate.map_or("-".into(), |estimate| format_estimate(estimate, measure))),
            mean: estimate.map_or(0.0, |estimate| estimate.mean),
            margin: estimate.and_then(|estimate| estimate.margin()).unwrap_or(0.0),
        });
    }
    intervals(&rows)
}
