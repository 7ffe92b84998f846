//! Draws line plots and bar charts in SVG. A series gets its colour from its index, through the CSS classes `s0`, `s1`
//! and so on.

use maud::{Markup, html};

/// How many series the style sheet has colours for.
pub(super) const COLOURS: usize = 6;
const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 260.0;
/// The room for the axis labels beside a line plot.
const MARGIN: f64 = 44.0;
const BAR_HEIGHT: f64 = 13.0;
const BAR_NAMES_WIDTH: f64 = 110.0;
const BAR_VALUES_WIDTH: f64 = 64.0;

pub(super) struct Axis {
    pub(super) low: f64,
    pub(super) high: f64,
    /// The number of intervals between the axis's ticks.
    pub(super) steps: u32,
    pub(super) label: fn(f64) -> String,
}

impl Axis {
    pub(super) fn even(low: f64, high: f64, label: fn(f64) -> String) -> Self {
        Self { low, high, steps: 4, label }
    }

    /// Returns how far along the axis a value lies, from 0 to 1.
    fn share(&self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (0..=self.steps).map(|step| self.low + (self.high - self.low) * f64::from(step) / f64::from(self.steps))
    }
}

pub(super) fn lines(x_axis: &Axis, y_axis: &Axis, series: &[Vec<(f64, f64)>]) -> Markup {
    let x = |value| (MARGIN + x_axis.share(value) * (WIDTH - 1.7 * MARGIN)).round();
    let y = |value| (HEIGHT - 24.0 - y_axis.share(value) * (HEIGHT - 34.0)).round();
    html! { svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" {
        @for tick in y_axis.ticks() {
            line x1=(x(x_axis.low)) x2=(x(x_axis.high)) y1=(y(tick)) y2=(y(tick)) {}
            text x=(MARGIN - 6.0) y=(y(tick) + 4.0) text-anchor="end" { ((y_axis.label)(tick)) }
        }
        @for tick in x_axis.ticks() {
            line x1=(x(tick)) x2=(x(tick)) y1=(y(y_axis.low)) y2=(y(y_axis.high)) {}
            text x=(x(tick)) y=(HEIGHT - 6.0) text-anchor="middle" { ((x_axis.label)(tick)) }
        }
        @for (n, points) in series.iter().enumerate() {
            polyline class={ "s" (n) } points={ @for &(a, b) in points { (x(a)) "," (y(b)) " " } } {}
        }
    } }
}

/// Draws a chart of horizontal bars. Each row has a name, and one value for each series.
pub(super) fn bars(rows: &[(String, Vec<f64>)], label: fn(f64) -> String) -> Markup {
    let most = rows.iter().flat_map(|(_, values)| values).copied().fold(1.0, f64::max);
    let length = |value: f64| (value / most * (WIDTH - BAR_NAMES_WIDTH - BAR_VALUES_WIDTH)).ceil();
    let row_height = rows.first().map_or(0, |(_, values)| values.len()) as f64 * BAR_HEIGHT + 12.0;
    html! { svg viewBox={ "0 0 " (WIDTH) " " (row_height * rows.len() as f64) } role="img" {
        @for (row, (name, values)) in rows.iter().enumerate() {
            @let top = row as f64 * row_height;
            text x=(BAR_NAMES_WIDTH - 8.0) y=(top + row_height / 2.0 - 2.0) text-anchor="end" { (name) }
            @for (n, &value) in values.iter().enumerate() {
                @let top = top + n as f64 * BAR_HEIGHT;
                rect class={ "s" (n) } x=(BAR_NAMES_WIDTH) y=(top) width=(length(value)) height=(BAR_HEIGHT - 2.0) {}
                text x=(BAR_NAMES_WIDTH + length(value) + 5.0) y=(top + BAR_HEIGHT - 3.0) { (label(value)) }
            }
        }
    } }
}

pub(super) struct Interval {
    pub(super) label: String,
    pub(super) mean: f64,
    pub(super) margin: f64,
}

/// Draws a bar for each mean, under its label, with a whisker for its confidence interval.
pub(super) fn intervals(rows: &[Interval]) -> Markup {
    let most = rows.iter().map(|row| row.mean + row.margin).fold(f64::MIN_POSITIVE, f64::max);
    let x = |value: f64| (value.max(0.0) / most * WIDTH).ceil();
    let row_height = 2.0 * BAR_HEIGHT + 8.0;
    html! { svg viewBox={ "0 0 " (WIDTH) " " (row_height * rows.len() as f64) } role="img" {
        @for (n, row) in rows.iter().enumerate() {
            @let top = n as f64 * row_height + BAR_HEIGHT + 3.0;
            @let middle = top + BAR_HEIGHT / 2.0;
            text x="0" y=(top - 4.0) { (row.label) }
            rect class={ "s" (n % COLOURS) } x="0" y=(top) width=(x(row.mean)) height=(BAR_HEIGHT) {}
            line.whisker x1=(x(row.mean - row.margin)) x2=(x(row.mean + row.margin)) y1=(middle) y2=(middle) {}
        }
    } }
}
