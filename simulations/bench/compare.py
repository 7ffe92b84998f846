#!/usr/bin/env python3
"""Start INN and Compeer in turn, drive both with the same client and articles, and print medians and ratios.

It needs root, for INN and for a network namespace of its own.
"""

import argparse
import os
import random
import re
import resource
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import load
import servers
from articles import articles, group_names, takethis
from nodes import isolate, join, loopback_bytes, memory_bytes, run, serving

GROUPS, READS, INN_PORT = group_names(50), 50_000, 11_190
CORPORA = ["20news.tar.gz", "comp.lang.lisp.2016-2017h1.mbox.gz", "net.lang.lisp.1982-1986.mbox.gz"]
CORPORA += ["comp.lang.java.programmer.mbox", "calgary-1987.rnews"]
# INN starts a process for each reader, so it is measured with fewer idle readers.
IDLE_READERS = {"INN": 500, "Compeer": 10_000}

Figures = Iterator[tuple[str, str, float]]


class Workload:
    def __init__(self, count: int) -> None:
        made = list(articles(count))
        self.ids = [message_id for message_id, _ in made]
        self.feed = b"".join(takethis(*pair) for pair in made)

    def take(self, port: int) -> float:
        return load.rate(port, b"STREAM", self.feed, b"\n239 ", len(self.ids))

    def read_twice(self, name: str, port: int) -> Figures:
        yield from self.read(name, port)
        for measure, _, figure in self.read(name, port):
            yield f"{measure}, warm", name, figure

    def read(self, name: str, port: int) -> Figures:
        checks = b"".join(b"CHECK %s\r\n" % message_id for message_id in self.ids)
        yield "CHECK of held ids /s", name, load.rate(port, b"STREAM", checks, b"\n438 ", len(self.ids))

        groups = load.sizes(port, GROUPS)
        overs = "".join(f"GROUP {group}\r\nOVER {low}-{high}\r\n" for group, (low, high) in groups.items())
        seconds, replies = load.pipeline(port, b"READER", overs.encode())
        assert replies.count(b"\tXref: ") >= len(self.ids)
        yield "OVER rows /s", name, replies.count(b"\tXref: ") / seconds

        in_order = []
        for group in groups:
            listed = load.pipeline(port, b"READER", f"LISTGROUP {group}\r\n".encode())[1].decode().splitlines()
            in_order += [f"GROUP {group}\r\n", *(f"ARTICLE {number}\r\n" for number in listed if number.isdigit())]
        commands = "".join(in_order[:READS]).encode()
        count, end = commands.count(b"ARTICLE"), b"\r\n.\r\n"
        yield "ARTICLE in number order /s", name, load.rate(port, b"READER", commands, end, count)

        commands = b"".join(b"ARTICLE %s\r\n" % chosen for chosen in random.Random(1).choices(self.ids, k=READS))
        yield "ARTICLE by random id /s", name, load.rate(port, b"READER", commands, end, READS)


def nntp(work: Workload) -> Figures:
    """Reads are timed after a restart, as a node with a large archive sees them, and again once they are warm."""
    with servers.inn(INN_PORT, GROUPS) as inn:
        rate = work.take(inn.port)
        for measure in ("TAKETHIS /s", "TAKETHIS /s until sealed, search off"):
            yield measure, "INN", rate
        inn.stop()
        inn.start()
        yield from work.read_twice("INN", inn.port)
    os.sync()
    with servers.compeer() as (node, server):
        started = time.monotonic()
        yield "TAKETHIS /s", "Compeer", work.take(server.port("nntp"))
        servers.seal(node)
        run(node, "search", "anything")
        yield "TAKETHIS /s until sealed and searchable", "Compeer", len(work.ids) / (time.monotonic() - started)
    os.sync()
    with servers.compeer_folder() as node:
        with serving(node) as server:
            started = time.monotonic()
            work.take(server.port("nntp"))
            servers.seal(node)
            yield "TAKETHIS /s until sealed, search off", "Compeer", len(work.ids) / (time.monotonic() - started)
        yield "Index with curation, bytes an article", "Compeer", servers.disk_bytes(node / "index") / len(work.ids)
        with serving(node, "--reader-edition", "raw") as server:
            yield from work.read_twice("Compeer", server.port("nntp"))


def crowd(name: str, port: int, pids: Callable[[], list[int]]) -> Figures:
    def memory() -> int:
        # Wait until the readers that have left are gone, and the rest have given their buffers back.
        time.sleep(2)
        return sum(memory_bytes(pid, "Pss", "smaps_rollup") for pid in pids())

    def answer_time() -> float:
        with load.connect(port, b"READER") as link:
            started = time.perf_counter()
            for _ in range(2000):
                assert link.send(b"GROUP sci.space\r\n") and link.recv(1024).startswith(b"211")
            return (time.perf_counter() - started) / 2000 * 1e6

    yield "Round trip alone, microseconds", name, answer_time()
    with ExitStack() as readers:
        before = memory()
        for _ in range(IDLE_READERS[name]):
            link = readers.enter_context(load.connect(port, b"READER"))
            assert link.send(b"GROUP sci.space\r\n") and link.recv(1024).startswith(b"211")
        yield "Memory per idle reader, KB", name, (memory() - before) / IDLE_READERS[name] / 1000
        yield "Round trip among idle readers, microseconds", name, answer_time()


def idle(_: Workload) -> Figures:
    with servers.inn(INN_PORT, ["sci.space"]) as inn:
        yield from crowd("INN", inn.port, inn.pids)
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder), "import", f"{os.environ['COMPEER_CORPORA']}/20news.tar.gz")
        run(Path(folder), "search", "anything")
        with serving(Path(folder), http="127.0.0.1:0") as server:
            time.sleep(3)
            yield "Idle with 20news, MB resident", "Compeer", memory_bytes(server.pid) / 1e6
            yield from crowd("Compeer", server.port("nntp"), lambda: [server.pid])


def disk(_: Workload) -> Figures:
    """Measures the disk space of both servers, after giving each those articles of the corpora that INN accepts."""
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder), "import", *(f"{os.environ['COMPEER_CORPORA']}/{name}" for name in CORPORA))
        with serving(Path(folder), "--reader-edition", "raw", mesh="off") as server:
            port = server.port("nntp")
            active = load.pipeline(port, b"READER", b"LIST ACTIVE\r\n")[1].decode()
            news = load.pipeline(port, b"READER", b"NEWNEWS * 19700101 000000 GMT\r\n")[1]
            commands = b"".join(b"ARTICLE %s\r\n" % found for found in re.findall(rb"\n(<.*>)\r", news))
            replies = load.pipeline(port, b"READER", commands)[1]
    found = re.findall(rb"220 0 (<\S+>)\r\n(.*?\r\n\.\r\n)", replies, re.DOTALL)
    offers = {message_id: b"TAKETHIS %s\r\n%s" % (message_id, text) for message_id, text in found}
    # INN's history index is written in full, at whatever size it is made for.
    os.environ["INN_HISTORY"] = str(2 * len(offers))
    with servers.inn(INN_PORT, re.findall(r"\n([a-z][\w.+-]*) \d+ \d+ y", active)) as inn:
        taken = re.findall(rb"\n239 (<\S+>)", load.pipeline(inn.port, b"STREAM", b"".join(offers.values()))[1])
        inn.stop()
        del os.environ["INN_HISTORY"]
        yield "Disk for real articles, MB", "INN", servers.disk_bytes(inn.folder / "spool", inn.folder / "db") / 1e6
    with servers.compeer() as (node, server):
        feed = b"".join(offers[message_id] for message_id in taken)
        load.rate(server.port("nntp"), b"STREAM", feed, b"\n239 ", len(taken))
        servers.seal(node)
        parts = [node / "archive", node / "ledger", *(node / "index").glob("[!s]*")]
        yield "Disk for real articles, MB", "Compeer", servers.disk_bytes(*parts) / 1e6
        yield "Those articles", "Compeer", len(taken)
        yield "Their text, MB", "Compeer", len(feed) / 1e6


def backfill(work: Workload) -> Figures:
    """Times a whole `join`. INN is timed only from the first article's arrival until it serves the last."""
    with servers.inn(INN_PORT, GROUPS, "--feed-to", str(INN_PORT + 1)) as sender:
        work.take(sender.port)
        sender.stop()
        with servers.inn(INN_PORT + 1, GROUPS) as receiver:
            os.sync()
            before = loopback_bytes()
            sender.start()
            load.await_article(receiver.port, work.ids[0])
            started = time.monotonic()
            load.await_article(receiver.port, work.ids[-1])
            yield "Backfill /s", "INN", len(work.ids) / (time.monotonic() - started)
            yield "Backfill, MB on the wire", "INN", (loopback_bytes() - before) / 1e6
            offers = b"".join(b"CHECK %s\r\n" % message_id for message_id in work.ids)
            assert load.pipeline(receiver.port, b"STREAM", offers)[1].count(b"\n438 ") > 0.99 * len(work.ids)
    with servers.compeer() as (node, server), servers.compeer() as (other, _):
        work.take(server.port("nntp"))
        servers.seal(node)
        run(node, "search", "anything")
        os.sync()
        before, started = loopback_bytes(), time.monotonic()
        join(other, node)
        yield "Backfill /s", "Compeer", len(work.ids) / (time.monotonic() - started)
        assert run(other, "status")["articles"] == len(work.ids)
        yield "Backfill, MB on the wire", "Compeer", (loopback_bytes() - before) / 1e6


def main() -> None:
    parts = {part.__name__: part for part in (nntp, disk, idle, backfill)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="only this; it may be repeated")
    parser.add_argument("--count", type=int, default=200_000, help="of articles")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    isolate()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    work = Workload(args.count)
    print("| Measure | INN | Compeer | Compeer / INN |\n|---|---|---|---|")
    for part in args.part or parts:
        figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for _ in range(args.rounds):
            for measure, server, figure in parts[part](work):
                figures[measure][server].append(figure)
                print(f"({measure}, {server}: {figure:,.1f})", file=sys.stderr)
        for measure, runs in figures.items():
            medians = {server: statistics.median(row) for server, row in runs.items()}
            cells = [f"{medians[server]:,.1f}" if server in medians else "" for server in ("INN", "Compeer")]
            ratio = f"{medians['Compeer'] / medians['INN']:.3f}" if "INN" in medians else ""
            print(f"| {measure} | {' | '.join(cells)} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
