"""Measures how soon a post reaches twelve nodes, and what they cost when idle. It needs root."""

import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from articles import articles, takethis
from nodes import Client, cpu_seconds, isolate, join, loopback_bytes, run, serving

NODES, POSTS, IDLE_S, PATIENCE_S = 12, 300, 60, 60


def delays(clients: list[Client]) -> list[float]:
    """Returns, for each article, the time from sending it to one node until every node can serve it."""
    found = []
    for n, (message_id, article) in enumerate(articles(POSTS)):
        start, lacking = time.monotonic(), clients
        assert clients[n % NODES].ask(takethis(message_id, article)).startswith(b"239")
        while lacking := [node for node in lacking if not node.ask(b"STAT %s\r\n" % message_id).startswith(b"223")]:
            assert time.monotonic() < start + PATIENCE_S
            time.sleep(0.002)
        found.append(time.monotonic() - start)
        time.sleep(0.05)
    return found


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        nodes = [Path(folder) / str(n) for n in range(NODES)]
        servers = [stack.enter_context(serving(node)) for node in nodes]
        for n, node in enumerate(nodes):
            run(node, "peer", "add", "feeder.example", "--from", "127.0.0.1")
            if n > 0:
                join(node, nodes[n - 1])
        times = delays([Client(server) for server in servers])
        cuts = statistics.quantiles(times, n=100, method="inclusive")
        print(f"To all {NODES}: median {cuts[49] * 1000:.0f} ms, 99th percentile {cuts[98] * 1000:.0f} ms")

        time.sleep(45)  # Connections that carry no link close meanwhile.
        links = sum(peer.get("connected", False) for node in nodes for peer in run(node, "status")["peers"]) // 2
        before, traffic = [cpu_seconds(server.pid) for server in servers], loopback_bytes()
        time.sleep(IDLE_S)
        busiest = max(cpu_seconds(server.pid) - old for server, old in zip(servers, before, strict=True))
        daily = (loopback_bytes() - traffic) * 86_400 / IDLE_S / links
        print(
            f"Idle: at most {busiest / IDLE_S:.2%} of a core, and {daily / 1e6:.1f} MB a day on each of {links} links"
        )


if __name__ == "__main__":
    isolate()
    main()
