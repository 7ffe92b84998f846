//! Writes a node's metrics in Prometheus's text format, version 0.0.4.
//!
//! prometheus-client writes OpenMetrics, which names counters and the bounds of buckets differently. This file keeps
//! the older names, since the dashboards and alerts of operators depend on them.

use std::fmt;

use compeer_peering::{Flow, Latency, mesh::KeepingStatus};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text::encode_registry},
    metrics::MetricType,
    registry::Registry,
};

use crate::service::operations::metrics::{FlowMetrics, LinkMetrics, Metrics};

const BUCKET_SERIES: &str = "compeer_latency_seconds_bucket";

/// Gives the body of the reply to `/metrics`.
pub(crate) fn exposition(metrics: Metrics) -> String {
    let mut registry = Registry::with_prefix("compeer");
    registry.register_collector(Box::new(metrics));
    let mut encoded = String::new();
    encode_registry(&mut encoded, &registry).expect("writing to a string cannot fail");

    let mut text = String::new();
    for line in encoded.split_inclusive('\n') {
        text += classic_bucket_line(line).as_deref().unwrap_or(line);
    }
    text
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        encode_archive(&mut encoder, self)?;
        if let Some(keeping) = &self.keeping {
            encode_keeping(&mut encoder, keeping)?;
        }
        encode_links(&mut encoder, &self.peers)?;
        encode_flows(&mut encoder, &self.flows)?;
        encode_latencies(&mut encoder, &self.flows)?;

        let help = "News by the servers that it passed before the peer gave it.";
        let mut family = counter(&mut encoder, "path_articles_total", help)?;
        for row in &self.paths {
            family.encode_family(&[("peer", &row.peer), ("path", &row.path)])?.encode_gauge(&row.articles)?;
        }
        Ok(())
    }
}

fn gauge<'a>(
    encoder: &'a mut DescriptorEncoder<'_>,
    name: &'a str,
    help: &str,
) -> Result<MetricEncoder<'a>, fmt::Error> {
    encoder.encode_descriptor(name, help, None, MetricType::Gauge)
}

/// Starts a family of counters. In format 0.0.4 its `TYPE` line needs the whole name, so `name` ends in `_total`.
///
/// Write its samples with `encode_gauge`, since `encode_counter` would add a second `_total`.
fn counter<'a>(
    encoder: &'a mut DescriptorEncoder<'_>,
    name: &'a str,
    help: &str,
) -> Result<MetricEncoder<'a>, fmt::Error> {
    encoder.encode_descriptor(name, help, None, MetricType::Counter)
}

fn encode_archive(encoder: &mut DescriptorEncoder<'_>, metrics: &Metrics) -> fmt::Result {
    let mut family = gauge(encoder, "articles", "Articles that an edition serves.")?;
    for (edition, count) in &metrics.editions {
        family.encode_family(&[("edition", edition.to_string())])?.encode_gauge(count)?;
    }
    gauge(encoder, "damaged_articles", "Articles that await repair.")?.encode_gauge(&metrics.damaged)?;
    gauge(encoder, "free_bytes", "Room on the archive's disk.")?.encode_gauge(&metrics.free_bytes)
}

fn encode_keeping(encoder: &mut DescriptorEncoder<'_>, keeping: &KeepingStatus) -> fmt::Result {
    let gauges = [
        ("federation_articles", "Articles that the federation is known to have had.", Some(keeping.articles)),
        ("at_risk_articles", "Articles with too few copies in reach.", Some(keeping.at_risk)),
        ("lost_articles", "Articles with no copy in reach.", Some(keeping.lost)),
        (
            "room_needed_bytes",
            "What members must pledge besides, for every copy to have a place.",
            Some(keeping.room_needed),
        ),
        (
            "pledged_bytes",
            "The most that the data directory may take.",
            keeping.pledge.as_ref().map(|pledge| pledge.space),
        ),
        ("used_bytes", "What the data directory takes.", keeping.used_bytes),
    ];
    for (name, help, value) in gauges {
        if let Some(value) = value {
            gauge(encoder, name, help)?.encode_gauge(&value)?;
        }
    }
    Ok(())
}

fn encode_links(encoder: &mut DescriptorEncoder<'_>, links: &[LinkMetrics]) -> fmt::Result {
    let family = gauge(encoder, "connections", "Open connections with a peer.")?;
    encode_per_link(family, links, |link| link.connections)?;
    let family = gauge(encoder, "backlog_articles", "Articles that wait for a peer or subscriber.")?;
    encode_per_link(family, links, |link| link.backlog)?;
    let family = gauge(encoder, "lag_seconds", "How long a peer has not been level.")?;
    encode_per_link(family, links, |link| link.lag_s)?;
    let family = gauge(encoder, "failing", "Whether the last try with a peer or subscriber failed.")?;
    encode_per_link(family, links, |link| Some(link.error.is_some().into()))
}

fn encode_per_link(
    mut family: MetricEncoder<'_>,
    links: &[LinkMetrics],
    value_of: fn(&LinkMetrics) -> Option<u64>,
) -> fmt::Result {
    for link in links {
        if let Some(value) = value_of(link) {
            family.encode_family(&[("peer", &link.peer)])?.encode_gauge(&value)?;
        }
    }
    Ok(())
}

fn encode_flows(encoder: &mut DescriptorEncoder<'_>, flows: &[FlowMetrics]) -> fmt::Result {
    let family = counter(encoder, "received_articles_total", "Articles that were new here.")?;
    encode_per_flow(family, flows, |flow| flow.received)?;
    let family = counter(encoder, "received_bytes_total", "Their size.")?;
    encode_per_flow(family, flows, |flow| flow.received_bytes)?;
    let family = counter(encoder, "sent_articles_total", "Articles that a peer took.")?;
    encode_per_flow(family, flows, |flow| flow.sent)?;
    let family = counter(encoder, "sent_bytes_total", "Their size.")?;
    encode_per_flow(family, flows, |flow| flow.sent_bytes)
}

fn encode_per_flow(mut family: MetricEncoder<'_>, flows: &[FlowMetrics], value_of: fn(&Flow) -> u64) -> fmt::Result {
    for row in flows {
        family.encode_family(&flow_labels(row))?.encode_gauge(&value_of(&row.flow))?;
    }
    Ok(())
}

fn encode_latencies(encoder: &mut DescriptorEncoder<'_>, flows: &[FlowMetrics]) -> fmt::Result {
    let mut family = gauge(encoder, "latency_max_seconds", "The longest that news took from its injection.")?;
    for row in flows {
        family.encode_family(&flow_labels(row))?.encode_gauge(&seconds(row.flow.latency.max_ms))?;
    }

    let help = "From the injection of news until it was durable here.";
    let mut family = encoder.encode_descriptor("latency_seconds", help, None, MetricType::Histogram)?;
    for row in flows {
        let latency = &row.flow.latency;
        if latency.count > 0 {
            let labels = flow_labels(row);
            let mut series = family.encode_family(&labels)?;
            series.encode_histogram::<NoLabelSet>(seconds(latency.sum_ms), latency.count, &buckets(latency), None)?;
        }
    }
    Ok(())
}

/// Gives each bucket's upper bound and its own count. `Latency` keeps running totals, but the encoder adds up itself.
fn buckets(latency: &Latency) -> Vec<(f64, u64)> {
    let mut buckets = Vec::new();
    let mut below = 0;
    for (bound_ms, within) in Latency::BOUNDS_MS.into_iter().zip(latency.within) {
        buckets.push((seconds(bound_ms), within - below));
        below = within;
    }
    buckets.push((f64::INFINITY, latency.count - below));
    buckets
}

/// Rewrites a bucket's labels from `{le="5.0",peer="a"}` to `{peer="a",le="5"}`. It gives `None` for any other line.
///
/// To Prometheus 2, `le="5.0"` and `le="5"` are different series.
fn classic_bucket_line(line: &str) -> Option<String> {
    let rest = line.strip_prefix(BUCKET_SERIES)?.strip_prefix("{le=\"")?;
    let (bound, rest) = rest.split_once("\",")?;
    let (labels, count) = rest.rsplit_once('}')?;
    let bound = bound.strip_suffix(".0").unwrap_or(bound);
    Some(format!("{BUCKET_SERIES}{{{labels},le=\"{bound}\"}}{count}"))
}

fn flow_labels(row: &FlowMetrics) -> [(&str, &str); 2] {
    [("peer", &row.peer), ("hierarchy", &row.hierarchy)]
}

fn seconds(ms: u64) -> f64 {
    ms as f64 / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_have_the_names_and_labels_of_the_classic_format() {
        let latency = Latency { count: 3, sum_ms: 1500, max_ms: 900, within: [1, 1, 2, 2, 2, 2, 2, 2, 2, 2] };
        let flow = Flow { received: 3, latency, ..Flow::default() };
        let flows = vec![FlowMetrics { peer: "a\"}\\".into(), hierarchy: "b".into(), flow }];
        let metrics = Metrics {
            keeping: None,
            editions: [].into(),
            free_bytes: 7,
            damaged: 0,
            peers: vec![],
            flows,
            paths: vec![],
        };
        let text = exposition(metrics);
        for line in [
            "compeer_free_bytes 7",
            "# TYPE compeer_received_articles_total counter",
            r#"compeer_received_articles_total{peer="a\"}\\",hierarchy="b"} 3"#,
            r#"compeer_latency_seconds_bucket{peer="a\"}\\",hierarchy="b",le="0.05"} 1"#,
            r#"compeer_latency_seconds_bucket{peer="a\"}\\",hierarchy="b",le="1"} 2"#,
            r#"compeer_latency_seconds_bucket{peer="a\"}\\",hierarchy="b",le="+Inf"} 3"#,
            r#"compeer_latency_seconds_sum{peer="a\"}\\",hierarchy="b"} 1.5"#,
        ] {
            assert!(text.lines().any(|written| written == line), "{line} is not in:\n{text}");
        }
        assert!(!text.contains("# EOF"));
    }
}
