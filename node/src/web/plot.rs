//! Activity over time, as bars that lead to their periods.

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
/// Wrong dates are common, and must not stretch the plot: a longer run of empty years is left out.
const MAX_GAP_YEARS: u32 = 4;

/// Articles in each month. In JSON, an object with keys such as `1993-04`.
pub(super) struct Activity(pub(super) BTreeMap<Period, u64>);

impl Serialize for Activity {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(period, count)| (period.to_string(), count)))
    }
}

/// "April 1993"
pub(super) fn name_of(period: Period) -> String {
    match period.year().zip(period.month()).filter(|_| period.level() < Period::DAY_LEVEL) {
        Some((year, month)) => format!("{} {year}", MONTHS[month as usize - 1]),
        None => period.to_string(),
    }
}

impl Activity {
    fn count(&self, period: Period) -> u64 {
        self.0
            .range(period..)
            .take_while(|(month, _)| period.codes().contains(&month.code()))
            .map(|(_, count)| count)
            .sum()
    }

    /// The years, and the months of the one that is chosen or stands alone.
    pub(super) fn plot(&self, chosen: Period, link: impl Fn(Period) -> String) -> Markup {
        let mut years: Vec<Period> = Vec::new();
        for year in self.0.keys().map(|month| month.whole_year()) {
            let gap =
                years.last().and_then(|last| last.year()).zip(year.year()).map_or(0..0, |(last, year)| last + 1..year);
            let gap = if gap.len() > MAX_GAP_YEARS as usize { 0..0 } else { gap };
            years.extend(gap.flat_map(|year| year.to_string().parse::<Period>()).chain([year]));
            years.dedup();
        }
        let year = if let [only] = years[..] { only } else { chosen.whole_year() }.year();
        let months: Vec<_> =
            year.iter().flat_map(|year| (1..=12).flat_map(move |month| format!("{year}-{month:02}").parse())).collect();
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
            @for &period in periods {
                @let (count, name) = (self.count(period), name_of(period));
                @let height = if count > 0 { (count * 100 / most).max(3) } else { 0 };
                @let description = format!("{name}: {}", counted(count, "article"));
                a href=[(count > 0).then(|| link(period))] title=(description) aria-label=(description)
                    aria-current=[period.codes().contains(&chosen.code()).then_some("true")] {
                    svg viewBox="0 0 1 100" preserveAspectRatio="none" { rect y=(100 - height) width="1" height=(height) {} }
                    span { (if period.month().is_some() { &name[..3] } else if period.year().is_some() { &name } else { "?" }) }
                }
            }
        } }
    }
}
