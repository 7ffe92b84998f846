//! `compeer top`: shows a serving node's metrics. On a terminal it redraws them every second, and elsewhere it prints once.

use std::{
    cmp::Reverse,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use indicatif::HumanCount;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::operations::metrics::{FlowMetrics, GetMetrics, LinkMetrics, Metrics, PathMetrics},
};

const INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[2J";
const MAX_LINK_ROWS: usize = 12;
const MAX_FLOW_ROWS: usize = 12;
const MAX_PATH_ROWS: usize = 6;

pub(crate) async fn run(node: &mut Connection, output: Output) -> Result<()> {
    ensure!(matches!(node, Connection::Remote(_)), "the node is not serving: start it with `compeer serve`");
    let is_live = io::stdout().is_terminal() && !output.is_json;
    let mut previous = None;
    loop {
        let metrics = node.call(GetMetrics).await?;
        if !is_live {
            return output.show_as(&metrics, screen(&metrics, None));
        }
        io::stdout().write_all(CLEAR_SCREEN)?;
        output.show_as(&metrics, screen(&metrics, previous.as_ref()))?;
        previous = Some(metrics);
        tokio::time::sleep(INTERVAL).await;
    }
}

fn screen(metrics: &Metrics, previous: Option<&Metrics>) -> String {
    let editions: Vec<_> =
        metrics.editions.iter().map(|(edition, count)| format!("{edition} {}", HumanCount(*count))).collect();
    let heading = format!("Articles: {}. {} free.", editions.join(", "), ByteSize(metrics.free_bytes));
    [heading, link_table(&metrics.peers), flow_table(&metrics.flows, previous), path_table(&metrics.paths)].join("\n\n")
}

fn link_table(links: &[LinkMetrics]) -> String {
    let mut links: Vec<_> = links.iter().collect();
    links.sort_by_key(|link| Reverse((link.backlog, link.connections)));
    let mut lines = vec![format!("{:34} {:>6} {:>9} {:>8}", "Peer", "Links", "Backlog", "Lag, s")];
    for LinkMetrics { peer, connections, backlog, lag_s, error } in links.into_iter().take(MAX_LINK_ROWS) {
        let [connections, backlog, lag] = [*connections, *backlog, *lag_s].map(figure);
        let error = error.as_deref().unwrap_or_default();
        lines.push(format!("{peer:34.34} {connections:>6} {backlog:>9} {lag:>8}  {error:.60}"));
    }
    lines.join("\n")
}

fn flow_table(flows: &[FlowMetrics], previous: Option<&Metrics>) -> String {
    let mut rows: Vec<_> = flows.iter().map(|row| (previous.map(|old| received_since(old, row)), row)).collect();
    rows.sort_by_key(|(recent, row)| Reverse((*recent, row.flow.received + row.flow.sent)));
    let mut lines = vec![format!(
        "{:26} {:9} {:>9} {:>6} {:>10} {:>9} {:>10} {:>8} {:>8}",
        "Peer", "Hierarchy", "In", "Now", "Bytes", "Out", "Bytes", "Mean, s", "Max, s"
    )];
    for (recent, FlowMetrics { peer, hierarchy, flow }) in rows.into_iter().take(MAX_FLOW_ROWS) {
        let [received, recent, sent] = [Some(flow.received), recent, Some(flow.sent)].map(figure);
        let [bytes_in, bytes_out] = [flow.received_bytes, flow.sent_bytes].map(|bytes| ByteSize(bytes).to_string());
        let mean_ms = flow.latency.sum_ms / flow.latency.count.max(1);
        let [mean, max] = [mean_ms, flow.latency.max_ms].map(|ms| ms as f64 / 1000.0);
        lines.push(format!(
            "{peer:26.26} {hierarchy:9.9} {received:>9} {recent:>6} {bytes_in:>10} {sent:>9} {bytes_out:>10} \
             {mean:8.2} {max:8.2}"
        ));
    }
    lines.join("\n")
}

/// Gives the number of articles that a flow has received since the previous screen was drawn.
fn received_since(previous: &Metrics, row: &FlowMetrics) -> u64 {
    let old = previous.flows.iter().find(|old| old.peer == row.peer && old.hierarchy == row.hierarchy);
    row.flow.received.saturating_sub(old.map_or(0, |old| old.flow.received))
}

fn path_table(paths: &[PathMetrics]) -> String {
    let mut paths: Vec<_> = paths.iter().collect();
    paths.sort_by_key(|row| Reverse(row.articles));
    let mut lines = vec![format!("{:>9}  Path", "Articles")];
    for PathMetrics { peer, path, articles } in paths.into_iter().take(MAX_PATH_ROWS) {
        lines.push(format!("{:>9}  {peer} < {path:.70}", figure(Some(*articles))));
    }
    lines.join("\n")
}

fn figure(value: Option<u64>) -> String {
    value.map_or("-".into(), |value| HumanCount(value).to_string())
}
