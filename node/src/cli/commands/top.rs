use std::{
    cmp::Reverse,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use indicatif::HumanCount;

use crate::{
    cli::terminal::Output,
    control::{Control, request::Request},
    metrics::{Metrics, Peer, PeerFlow},
};

const INTERVAL: Duration = Duration::from_secs(1);
const CLEAR: &[u8] = b"\x1b[H\x1b[2J";
/// Of peers, of flows and of paths.
const ROWS: [usize; 3] = [12, 12, 6];

/// Once, unless it is to a terminal.
pub(super) async fn run(node: &mut Control, output: Output) -> Result<()> {
    ensure!(matches!(node, Control::Remote(_)), "the node is not serving: start it with `compeer serve`");
    let (is_live, mut before) = (io::stdout().is_terminal() && !output.is_json, None);
    loop {
        let metrics: Metrics = node.call(Request::Metrics).await?;
        if !is_live {
            return output.show_as(&metrics, screen(&metrics, None));
        }
        io::stdout().write_all(CLEAR)?;
        output.show_as(&metrics, screen(&metrics, before.as_ref()))?;
        before = Some(metrics);
        tokio::time::sleep(INTERVAL).await;
    }
}

fn screen(now: &Metrics, before: Option<&Metrics>) -> String {
    let editions: Vec<_> =
        now.editions.iter().map(|(edition, count)| format!("{edition} {}", HumanCount(*count))).collect();
    let mut lines = vec![format!("Articles: {}. {} free.\n", editions.join(", "), ByteSize(now.free_bytes))];
    let figure = |value: Option<u64>| value.map_or("-".into(), |value| HumanCount(value).to_string());

    lines.push(format!("{:34} {:>6} {:>9} {:>8}", "Peer", "Links", "Backlog", "Lag, s"));
    let mut peers: Vec<_> = now.peers.iter().collect();
    peers.sort_by_key(|peer| Reverse((peer.backlog, peer.connections)));
    lines.extend(peers.iter().take(ROWS[0]).map(|Peer { peer, connections, backlog, lag_s, error }| {
        format!(
            "{peer:34.34} {:>6} {:>9} {:>8}  {:.60}",
            figure(*connections),
            figure(*backlog),
            figure(*lag_s),
            error.as_deref().unwrap_or_default()
        )
    }));

    lines.push(format!(
        "\n{:26} {:9} {:>9} {:>6} {:>10} {:>9} {:>10} {:>8} {:>8}",
        "Peer", "Hierarchy", "In", "Now", "Bytes", "Out", "Bytes", "Mean, s", "Max, s"
    ));
    let lately = |row: &PeerFlow| {
        let old = before?.flows.iter().find(|old| (&old.peer, &old.hierarchy) == (&row.peer, &row.hierarchy));
        Some(row.flow.received - old.map_or(0, |old| old.flow.received.min(row.flow.received)))
    };
    let mut flows: Vec<_> = now.flows.iter().map(|row| (lately(row), row)).collect();
    flows.sort_by_key(|(lately, row)| Reverse((*lately, row.flow.received + row.flow.sent)));
    lines.extend(flows.iter().take(ROWS[1]).map(|(lately, PeerFlow { peer, hierarchy, flow })| {
        let [mean, max] = [flow.latency.sum_ms / flow.latency.count.max(1), flow.latency.max_ms].map(|ms| ms as f64 / 1000.0);
        let [received, lately, sent] = [Some(flow.received), *lately, Some(flow.sent)].map(figure);
        let [bytes_in, bytes_out] = [flow.received_bytes, flow.sent_bytes].map(|bytes| ByteSize(bytes).to_string());
        format!("{peer:26.26} {hierarchy:9.9} {received:>9} {lately:>6} {bytes_in:>10} {sent:>9} {bytes_out:>10} {mean:8.2} {max:8.2}")
    }));

    lines.push(format!("\n{:>9}  Path", "Articles"));
    let mut paths: Vec<_> = now.paths.iter().collect();
    paths.sort_by_key(|route| Reverse(route.articles));
    lines.extend(
        paths
            .iter()
            .take(ROWS[2])
            .map(|route| format!("{:>9}  {} < {:.70}", figure(Some(route.articles)), route.peer, route.path)),
    );
    lines.join("\n")
}
