//! The figures by which runs are compared. Each has the name of its field in the JSON of a run.

use serde_json::Value;

use crate::outcome::{format_bytes, format_duration};

pub(crate) struct Measure {
    pub(crate) name: &'static str,
    /// A figure without a title is left out of the tables for people.
    pub(crate) title: Option<&'static str>,
    pub(crate) format: fn(f64) -> String,
}

const fn shown(name: &'static str, title: &'static str, format: fn(f64) -> String) -> Measure {
    Measure { name, title: Some(title), format }
}

const fn unshown(name: &'static str) -> Measure {
    Measure { name, title: None, format: format_count }
}

fn format_count(count: f64) -> String {
    if count >= 100.0 { format!("{count:.0}") } else { ((count * 10.0).round() / 10.0).to_string() }
}

pub(crate) const LOST: &str = "keeping.lost";
pub(crate) const SPAM_POSTED: &str = "spam.posted";

pub(crate) const MEASURES: &[Measure] = &[
    unshown("nodes"),
    unshown("articles"),
    shown("held", "Copies held", format_count),
    shown("missing", "Copies missing", format_count),
    shown("unreachable", "Copies out of reach", format_count),
    unshown("simulated_s"),
    shown("last_arrival_s", "Last arrival", |seconds| format_duration(seconds * 1000.0)),
    shown("delay_ms.median", "Delay, median", format_duration),
    unshown("delay_ms.p90"),
    shown("delay_ms.p99", "Delay, 99th percentile", format_duration),
    unshown("delay_ms.max"),
    shown("bytes.articles", "Bytes of articles", format_bytes),
    shown("bytes.reconcile", "Bytes of reconciling", format_bytes),
    shown("bytes.news", "Bytes of news", format_bytes),
    shown("bytes.notices", "Bytes of notices", format_bytes),
    shown("bytes.handshakes", "Bytes of handshakes", format_bytes),
    unshown("relayed_bytes"),
    unshown("keeping.copies"),
    shown("keeping.deaths", "Members dead", format_count),
    shown(LOST, "Articles lost", format_count),
    shown("keeping.at_risk", "Articles at risk", format_count),
    shown("keeping.repair_bytes", "Copied since a death", format_bytes),
    unshown(SPAM_POSTED),
    shown("spam.at_end.cur", "Spam in Cur", format_count),
    shown("spam.at_end.pur", "Spam in Pur", format_count),
    shown("spam.at_end.raw", "Spam in Raw", format_count),
    unshown("spam.ever.cur"),
    unshown("spam.ever.pur"),
    unshown("spam.ever.raw"),
];

/// Finds a field by its name with dots. A field that the run does not have is null.
pub(crate) fn field<'a>(run: &'a Value, name: &str) -> &'a Value {
    name.split('.').fold(run, |value, part| &value[part])
}
