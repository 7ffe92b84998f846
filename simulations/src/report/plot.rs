//! Two kinds of plot, in SVG. A series gets its colour from its place.

use maud::{Markup, html};

const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 260.0;
/// Room for labels, around a plot of lines.
const MARGIN: f64 = 44.0;
const BAR: f64 = 13.0;
const BAR_NAMES: f64 = 110.0;
const BAR_VALUES: f64 = 64.0;

pub(super) struct Axis {
    pub(super) low: f64,
    pub(super) high: f64,
    pub(super) steps: u32,
    pub(super) label: fn(f64) -> String,
}

impl Axis {
    pub(super) fn even(low: f64, high: f64, label: fn(f64) -> String) -> Self {
        Self { low, high, steps: 4, label }
    }

    fn share(&self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (0..=self.steps).map(|step| self.low + (self.high - self.low) * f64::from(step) / f64::from(self.steps))
    }
}

pub(super) fn lines(across: &Axis, up: &Axis, series: &[Vec<(f64, f64)>]) -> Markup {
    let x = |value| (MARGIN + across.share(value) * (WIDTH - 1.7 * MARGIN)).round();
    let y = |value| (HEIGHT - 24.0 - up.share(value) * (HEIGHT - 34.0)).round();
    html! { svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" {
        @for tick in up.ticks() {
            line x1=(x(across.low)) x2=(x(across.high)) y1=(y(tick)) y2=(y(tick)) {}
            text x=(MARGIN - 6.0) y=(y(tick) + 4.0) text-anchor="end" { ((up.label)(tick)) }
        }
        @for tick in across.ticks() {
            line x1=(x(tick)) x2=(x(tick)) y1=(y(up.low)) y2=(y(up.high)) {}
            text x=(x(tick)) y=(HEIGHT - 6.0) text-anchor="middle" { ((across.label)(tick)) }
        }
        @for (n, points) in series.iter().enumerate() {
            polyline class={ "s" (n) } points={ @for &(a, b) in points { (x(a)) "," (y(b)) " " } } {}
        }
    } }
}

/// Each row has a name, and a value for each series.
pub(super) fn bars(rows: &[(String, Vec<f64>)], label: fn(f64) -> String) -> Markup {
    let most = rows.iter().flat_map(|(_, values)| values).copied().fold(1.0, f64::max);
    let length = |value: f64| (value / most * (WIDTH - BAR_NAMES - BAR_VALUES)).ceil();
    let pitch = rows.first().map_or(0, |(_, values)| values.len()) as f64 * BAR + 12.0;
    html! { svg viewBox={ "0 0 " (WIDTH) " " (pitch * rows.len() as f64) } role="img" {
        @for (row, (name, values)) in rows.iter().enumerate() {
            @let top = row as f64 * pitch;
            text x=(BAR_NAMES - 8.0) y=(top + pitch / 2.0 - 2.0) text-anchor="end" { (name) }
            @for (n, &value) in values.iter().enumerate() {
                @let top = top + n as f64 * BAR;
                rect class={ "s" (n) } x=(BAR_NAMES) y=(top) width=(length(value)) height=(BAR - 2.0) {}
                text x=(BAR_NAMES + length(value) + 5.0) y=(top + BAR - 3.0) { (label(value)) }
            }
        }
    } }
}
