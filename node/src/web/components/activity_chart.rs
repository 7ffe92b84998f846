//! A bar chart of the number of articles over time. Each bar links to its year or month.

use std::collections::BTreeMap;

use compeer_protocol::pyramid::Period;
use maud::{Markup, html};
use serde::Serialize;

use crate::service::text::counted;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
/// A run of more empty years than this is left out, so that articles with wrong dates do not stretch the chart.
const MAX_GAP_YEARS: u32 = 4;

/// The number of articles in each period. JSON gives it as an object with keys such as `1993-04`.
pub(in crate::web) struct Activity(pub(in crate::web) BTreeMap<Period, u64>);

impl Serialize for Activity {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(period, count)| (period.to_string(), count)))
    }
}

/// Names a month in words, as in "April 1993". Any other period is written in digits.
pub(in crate::web) fn period_name(period: Period) -> String {
    match period.year().zip(period.month()).filter(|_| period.level() < Period::DAY_LEVEL) {
        Some((year, month)) => format!("{} {year}", MONTHS[month as usize - 1]),
        None => period.to_string(),
    }
}

impl Activity {
    pub(in crate::web) fn total(&self) -> u64 {
        self.0.values().sum()
    }

    pub(in crate::web) fn count(&self, period: Period) -> u64 {
        self.0
            .range(period..)
            .take_while(|(month, _)| period.codes().contains(&month.code()))
            .map(|(_, count)| count)
            .sum()
    }

    /// The years that get a bar: those with articles, and those in short gaps between them.
    fn years(&self) -> Vec<Period> {
        let mut years: Vec<Period> = Vec::new();
        for year in self.0.keys().map(|month| month.whole_year()) {
            if years.last() == Some(&year) {
                continue;
            }
            if let Some(previous) = years.last().and_then(|last| last.year())
                && let Some(current) = year.year()
            {
                let gap = previous + 1..current;
                if gap.len() <= MAX_GAP_YEARS as usize {
                    years.extend(gap.flat_map(|empty_year| empty_year.to_string().parse::<Period>()));
                }
            }
            years.push(year);
        }
        years
    }

    /// Renders a row of bars for the years, and one for the months of the chosen year or of the only year.
    pub(in crate::web) fn chart(&self, chosen: Period, link: impl Fn(Period) -> String) -> Markup {
        let years = self.years();
        let year = match years[..] {
            [only] => only.year(),
            _ => chosen.whole_year().year(),
        };
        let months: Vec<Period> = match year {
            Some(year) => (1..=12).flat_map(|month| format!("{year}-{month:02}").parse()).collect(),
            None => Vec::new(),
        };
        html! {
            @match year.filter(|_| years.len() == 1) {
                Some(only) => p.meta { "All in " (only) },
                None => (self.bars("Years", &years, chosen, &link)),
            }
            (self.bars("Months", &months, chosen, &link))
        }
    }

    fn bars(&self, label: &str, periods: &[Period], chosen: Period, link: &impl Fn(Period) -> String) -> Markup {
        let Some(most) = periods.iter().map(|&period| self.count(period)).max() else { return html! {} };
        html! { nav.plot aria-label=(label) {
            @for (index, &period) in periods.iter().enumerate() {
                @if index > 0 && is_after_gap(periods[index - 1], period) { span.gap title="Years without articles" { "⋯" } }
                @let count = self.count(period);
                @let name = period_name(period);
                @let height = if count > 0 { (count * 100 / most).max(3) } else { 0 };
                @let description = format!("{name}: {}", counted(count, "article"));
                @let caption = if period.month().is_some() { &name[..3] } else if period.year().is_some() { &name } else { "no date" };
                @let bar = html! {
                    b { @if count > 0 { (brief(count)) } }
                    svg viewBox="0 0 1 100" preserveAspectRatio="none" aria-hidden="true" { rect y=(100 - height) width="1" height=(height) {} }
                    span { (caption) }
                };
                @if count == 0 { span { (bar) } } @else {
                    a href=(link(period)) title=(description)
                        aria-current=[period.codes().contains(&chosen.code()).then_some("true")] { (bar) }
                }
            }
        } }
    }
}

fn is_after_gap(previous: Period, period: Period) -> bool {
    previous.year().zip(period.year()).is_some_and(|(previous, year)| year > previous + 1)
}

/// Writes a count in at most four characters, to fit above its bar.
fn brief(count: u64) -> String {
    match count {
        0..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{}k", count / 1000),
        1_000_000..10_000_000 => format!("{}.{}M", count / 1_000_000, count / 100_000 % 10),
        _ => format!("{}M", count / 1_000_000),
    }
}
