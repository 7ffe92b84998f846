#!/usr/bin/env python3
"""Six members, each too small for the archive, keep two copies, and lose two members. A seventh reads all of it."""

import argparse
import json
import os
import random
import signal
import statistics
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from articles import articles, rnews
from nodes import Client, Json, Server, join, run, serving

MEMBERS, COPIES, GRACE_S = 6, 2, 5
PATIENCE_S = 600
WORDS = ["the", "computer", "question", "windows", "government", "hockey", "orbit", "bicycle", "encryption", "doctor"]


def size_of(node: Path) -> int:
    total = 0
    for folder, _, names in os.walk(node):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.stat(os.path.join(folder, name)).st_size
    return total


def watch_sizes(nodes: list[Path], peaks: dict[Path, int], stop: threading.Event) -> None:
    while not stop.wait(0.2):
        for node in nodes:
            peaks[node] = max(peaks.get(node, 0), size_of(node))


def wait_until(holds: Callable[[], bool]) -> None:
    started = time.monotonic()
    while not holds():
        assert time.monotonic() - started < PATIENCE_S, "it never happened"
        time.sleep(0.5)


def wait_until_settled(nodes: list[Path], count: int) -> Json:
    """Waits until the living nodes have made every copy that has room. Returns what the last of them says."""

    def is_settled(status: Json) -> bool:
        counted = sum(member["presence"] in ("here", "away") for member in status["members"])
        has_all_that_fits = status["lacking_bytes"] == 0 or status["out_of_room"]
        is_done = status["at_risk"] == 0 or (status["room_needed"] > 0 and has_all_that_fits)
        return bool(counted == len(nodes) and status["articles"] >= count and status["lost"] == 0 and is_done)

    wait_until(lambda: all(is_settled(run(node, "federation", "show")) for node in nodes))
    return run(nodes[-1], "federation", "show")


def fetch(client: Client, message_id: bytes) -> bytes:
    assert (line := client.ask(b"BODY %s\r\n" % message_id)).startswith(b"222"), line
    return b"".join(iter(client.replies.readline, b".\r\n"))


def api(server: Server, path: str) -> tuple[int, list[str]]:
    with urllib.request.urlopen(f"http://{server.listen['http']}/api/v1{path}") as reply:
        page = json.load(reply)
    return page["total"], page["unsearched"]


def percentiles(times: list[float]) -> str:
    median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    return f"median {median * 1000:.1f} ms, 95th percentile {slow * 1000:.1f} ms"


def measure_reading(node: Path, server: Server, texts: dict[bytes, bytes]) -> None:
    client, times = Client(server), []
    # Ids that the node does not hold are told by a peer's offer.
    run(node, "peer", "add", "feeder.example", "--from", "127.0.0.1")
    feeder = Client(server)
    lacking = [key for key in random.sample(list(texts), 3000) if feeder.ask(b"CHECK %s\r\n" % key).startswith(b"238")]
    for message_id in lacking[:500]:
        started = time.monotonic()
        fetch(client, message_id)
        times.append(time.monotonic() - started)
    print(f"Reading through, by id: {percentiles(times)}", flush=True)

    wait_until(lambda: api(server, "/summary") == (len(texts), []))
    times = []
    for word in WORDS * 10:
        started = time.monotonic()
        assert not api(server, f"/search?q={word}")[1]
        times.append(time.monotonic() - started)
    print(f"Search of the federation, which counts all {len(texts):,} articles: {percentiles(times)}", flush=True)


def list_until_full(server: Server) -> None:
    """Opens group after group, until one is cut short because the notes of dropped outlines have used up the cache."""
    client, groups, listed = Client(server), 0, 0
    assert client.ask(b"LIST ACTIVE\r\n").startswith(b"215")
    lines = list(iter(client.replies.readline, b".\r\n"))
    for line in lines:
        assert (reply := client.ask(b"GROUP %s\r\n" % line.split()[0])).startswith(b"211"), reply
        if b"cache is too small" in reply:
            break
        groups, listed = groups + 1, listed + int(reply.split()[1])
    print(f"A member whose pledge is full lists {groups} of {len(lines)} groups, with {listed:,} articles", flush=True)


def read_everything(server: Server, texts: dict[bytes, bytes]) -> None:
    client, unread, started = Client(server), set(texts), time.monotonic()
    assert client.ask(b"LIST ACTIVE\r\n").startswith(b"215")
    for line in list(iter(client.replies.readline, b".\r\n")):
        reply = client.ask(b"GROUP %s\r\n" % line.split()[0])
        assert reply.startswith(b"211") and len(reply.split()) == 5, reply
        assert client.ask(b"XHDR Message-ID 1-\r\n").startswith(b"221")
        for row in list(iter(client.replies.readline, b".\r\n")):
            if (message_id := row.split()[1]) in unread:
                body = texts[message_id].partition(b"\n\n")[2]
                assert (b"\n" + fetch(client, message_id)).replace(b"\r\n", b"\n").replace(
                    b"\n..", b"\n."
                ) == b"\n" + body
                unread.remove(message_id)
    assert not unread, f"{len(unread)} articles are in no group"
    print(f"A member that keeps nothing reads every article in {time.monotonic() - started:.0f} s", flush=True)


def main(count: int, share: float) -> None:
    texts = dict(articles(count))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "input").write_bytes(b"".join(rnews(*pair) for pair in texts.items()))
        run(folder / "whole", "import", str(folder / "input"))
        run(folder / "whole", "search", "anything")
        space = int(size_of(folder / "whole") * share)
        print(
            f"The archive takes {size_of(folder / 'whole') / 1e6:.0f} MB at one node; each pledges {space / 1e6:.0f} MB"
        )

        nodes = [folder / f"member{number}" for number in range(MEMBERS)]
        run(nodes[0], "federation", "set", "--copies", str(COPIES), "--grace", f"{GRACE_S}s")
        run(nodes[0], "keep", "--space", str(space))
        servers: list[Server] = []
        for node in nodes:
            if servers:
                run(node, "join", run(nodes[0], "invite")["ticket"], "--space", str(space))
            servers.append(stack.enter_context(serving(node, "--reader-edition", "raw", http="127.0.0.1:0")))
        peaks: dict[Path, int] = {}
        stop = threading.Event()
        stack.callback(stop.set)
        threading.Thread(target=watch_sizes, args=(nodes, peaks, stop)).start()

        started = time.monotonic()
        run(nodes[0], "import", str(folder / "input"))
        assert wait_until_settled(nodes, count)["at_risk"] == 0
        print(
            f"From the start of the import until all have {COPIES} copies: {time.monotonic() - started:.0f} s",
            flush=True,
        )
        wait_until(lambda: api(servers[-1], "/summary") == (count, []))
        for dead in range(2):
            os.kill(servers[dead].pid, signal.SIGKILL)
            killed = time.monotonic()
            status = wait_until_settled(nodes[dead + 1 :], count)
            took = f"{time.monotonic() - killed:.0f} s, with {GRACE_S} s of grace"
            short = f"{status['at_risk']:,} articles at risk, {status['room_needed'] / 1e6:.0f} MB needed"
            print(f"From death {dead + 1} until repaired: {took}; {short}", flush=True)

        wait_until(lambda: api(servers[-1], "/summary") == (count, []))
        measure_reading(nodes[-1], servers[-1], texts)
        list_until_full(servers[-1])
        print(f"The fullest data directory ever took {max(peaks.values()) / space:.0%} of its pledge", flush=True)

        reader = folder / "reader"
        run(reader, "init")
        (reader / "compeer.toml").write_text('name = "reader.example"\n[read_through]\nenabled = true\n')
        join(reader, nodes[-1], "--groups", "no.such.group")
        with serving(reader, "--reader-edition", "raw", http="127.0.0.1:0") as server:
            wait_until(lambda: api(server, "/summary") == (count, []))
            read_everything(server, texts)
        print(f"Its data directory then takes {size_of(reader) / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--articles", type=int, default=200_000)
    parser.add_argument("--share", type=float, default=0.65, help="each pledge, as a share of the archive at one node")
    arguments = parser.parse_args()
    main(arguments.articles, arguments.share)
