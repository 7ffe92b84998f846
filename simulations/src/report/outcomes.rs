//! Plots some runs over each other.

use compeer_protocol::Edition;
use maud::{Markup, html};

use super::plot::{Axis, bars, lines};
use crate::outcome::{Outcome, format_bytes, format_duration};

/// About how many rows the histogram of copies has, apart from the row for a single copy.
const BINS: usize = 6;

pub(super) fn plots(titles: &[&str], outcomes: &[&Outcome]) -> Markup {
    let plot = |title: &str, note: &str, drawing: Markup| {
        html! { figure {
            h2 { (title) }
            p.note { (note) }
            (drawing)
            figcaption { @for (n, title) in titles.iter().enumerate() { span class={ "key s" (n) } { (title) } } }
        } }
    };
    html! {
        (plot("Convergence", "Of the copies due so far, the share that has arrived", convergence(outcomes)))
        (plot("Propagation delay", "The share of a post's copies that arrive within a time", delay(outcomes)))
        (plot("Bytes by kind", "Over the whole run and all nodes", bytes(outcomes)))
        (plot("Copies per article", "How many articles end with so many copies", copies(outcomes)))
        (plot("Spam by edition", "How many spams the average node serves", spam(outcomes)))
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn convergence(outcomes: &[&Outcome]) -> Markup {
    let curves: Vec<_> = outcomes.iter().map(|outcome| outcome.convergence.clone()).collect();
    let end_s = curves.iter().flatten().map(|point| point.0).fold(1.0, f64::max);
    let lowest = curves.iter().flatten().map(|point| point.1).fold(0.9, f64::min);
    lines(
        &Axis::even(0.0, end_s, |s| format_duration(s * 1000.0)),
        &Axis::even((lowest * 5.0).floor() / 5.0, 1.0, percent),
        &curves,
    )
}

/// Plots the percentiles of delay. The axis of time is logarithmic.
fn delay(outcomes: &[&Outcome]) -> Markup {
    let curve = |outcome: &&Outcome| {
        let percentiles = outcome.delay_ms.iter().flat_map(|delays| &delays.percentiles);
        percentiles.zip(0..).map(|(&ms, percent)| ((ms.max(1) as f64).log10(), percent as f64 / 100.0)).collect()
    };
    let curves: Vec<Vec<_>> = outcomes.iter().map(curve).collect();
    let powers = || curves.iter().flatten().map(|point| point.0);
    let low = powers().fold(2.0, f64::min).floor();
    let high = powers().fold(3.0, f64::max).ceil();
    let time = Axis { low, high, steps: (high - low) as u32, label: |power| format_duration(10f64.powf(power)) };
    lines(&time, &Axis::even(0.0, 1.0, percent), &curves)
}

fn bytes(outcomes: &[&Outcome]) -> Markup {
    let row = |name: &str, pick: fn(&Outcome) -> u64| {
        (name.to_owned(), outcomes.iter().map(|outcome| pick(outcome) as f64).collect())
    };
    let rows = [
        row("Articles", |outcome| outcome.bytes.articles),
        row("Reconciling", |outcome| outcome.bytes.reconcile),
        row("News", |outcome| outcome.bytes.news),
        row("Notices", |outcome| outcome.bytes.notices),
        row("Handshakes", |outcome| outcome.bytes.handshakes),
    ];
    bars(&rows, format_bytes)
}

fn copies(outcomes: &[&Outcome]) -> Markup {
    let most = outcomes.iter().filter_map(|outcome| outcome.copies.keys().next_back()).max().copied().unwrap_or(1);
    let width = most.div_ceil(BINS).max(1);
    // Articles with at most one copy have a row of their own, because they are the ones in danger of being lost.
    let bins = [(0, 1)].into_iter().chain((2..=most).step_by(width).map(|low| (low, most.min(low + width - 1))));
    let row = |(low, high): (usize, usize)| {
        let count = |outcome: &&Outcome| outcome.copies.range(low..=high).map(|(_, &count)| count as f64).sum();
        let name = if low == high || high == 1 { high.to_string() } else { format!("{low} to {high}") };
        (name, outcomes.iter().map(count).collect())
    };
    bars(&bins.map(row).collect::<Vec<_>>(), |count| format!("{:.0}", count.abs()))
}

fn spam(outcomes: &[&Outcome]) -> Markup {
    if outcomes.iter().all(|outcome| outcome.spam.posted == 0) {
        return html! { p.empty { "This scenario has no flood." } };
    }
    let rows = Edition::ALL.into_iter().flat_map(|edition| {
        [
            (format!("{edition:?}, ever"), outcomes.iter().map(|outcome| outcome.spam.ever[&edition]).collect()),
            (
                format!("{edition:?}, at the end"),
                outcomes.iter().map(|outcome| outcome.spam.at_end[&edition]).collect(),
            ),
        ]
    });
    bars(&rows.collect::<Vec<_>>(), |count| format!("{count:.1}"))
}
