#!/usr/bin/env python3
"""Feed one node, sync a second from it, and read and search on both, all at once.

A third member keeps what fits in its pledge, and is killed and started again every two minutes.
It fails if either of the first two still grows in heap or open files in the last third of the run.
"""

import argparse
import http.client
import itertools
import os
import random
import signal
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import load
import servers
from articles import articles, takethis, text_lines
from nodes import Server, join, memory_bytes, run, serving

ARTICLES_A_SECOND = 300
SECONDS_BETWEEN_RESTARTS = 120
# A node keeps up to 64 packs open, each with its table, and has a few more open while it writes and seals.
MOST_FILES_OF_PACKS = 2 * 64 + 8
# Peak memory in the run's last third may be this far above the earlier peak, since merges and flushes are irregular.
SLACK = 1.2


def feed(server: Server, seconds: int) -> None:
    made, started = articles(seconds * ARTICLES_A_SECOND), time.monotonic()
    for second in range(seconds):
        batch = b"".join(takethis(*pair) for pair in itertools.islice(made, ARTICLES_A_SECOND))
        load.rate(server.port("nntp"), b"STREAM", batch, b"\n239 ", ARTICLES_A_SECOND)
        time.sleep(max(0, started + second + 1 - time.monotonic()))


def keep(founder: Path, feeding: Future[None]) -> None:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        keeper = Path(folder)
        join(keeper, founder, "--space", "300 MB")
        while not feeding.done():
            with serving(keeper) as server:
                wait([feeding], SECONDS_BETWEEN_RESTARTS)
                os.kill(server.pid, signal.SIGKILL)
        kept = run(keeper, "status")["articles"]
        assert kept > 0 and run(keeper, "verify")["damaged"] == 0
        print(f"The member that was killed has {kept} articles, in {servers.disk_bytes(keeper) / 1e6:.0f} MB.\n")


def visit(server: Server, word: str, rng: random.Random) -> None:
    """Reads and searches on new connections, so that the test shows if the node never releases a connection."""
    for group, (low, high) in load.sizes(server.port("nntp"), [f"bench.g{rng.randrange(50):03}"]).items():
        number = rng.randint(low, high)
        commands = f"GROUP {group}\r\nOVER {number}-{number + 500}\r\nARTICLE {high}\r\n"
        assert b"\n224 " in load.pipeline(server.port("nntp"), b"READER", commands.encode())[1]
        for path in (f"/search?q={word}", f"/group/{group}"):
            link = http.client.HTTPConnection("127.0.0.1", server.port("http"))
            link.request("GET", path)
            assert link.getresponse().status == 200, path
            link.close()


def open_files(pid: int) -> list[str]:
    files = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            files.append(str(link.readlink()))
    return files


def main(seconds: int) -> int:
    rng, words = random.Random(1), [word for line in text_lines()[:9999] for word in line.split() if word.isalpha()]
    samples: dict[str, list[float]] = {}
    with servers.compeer() as (first, fed), servers.compeer() as (second, synced), ThreadPoolExecutor() as pool:
        join(second, first)
        feeding = pool.submit(feed, fed, seconds)
        keeping = pool.submit(keep, first, feeding)
        while not feeding.done():
            for name, server in (("Fed node", fed), ("Syncing node", synced)):
                visit(server, rng.choice(words).decode().lower(), rng)
                samples.setdefault(f"{name}: heap, MB", []).append(memory_bytes(server.pid, "RssAnon") / 1e6)
                files = open_files(server.pid)
                of_packs = sum("/archive/packs/" in file for file in files)
                assert of_packs <= MOST_FILES_OF_PACKS
                samples.setdefault(f"{name}: open files, but for packs", []).append(len(files) - of_packs)
            time.sleep(1)
        feeding.result()
        keeping.result()
        run(second, "sync")
        assert run(second, "status")["articles"] == seconds * ARTICLES_A_SECOND
    is_growing = False
    print("| Peak | First third | Second | Last |\n|---|---|---|---|")
    for name, row in samples.items():
        peaks = [max(row[len(row) * n // 3 : len(row) * (n + 1) // 3]) for n in range(3)]
        print(f"| {name} | {' | '.join(f'{peak:.0f}' for peak in peaks)} |")
        is_growing |= peaks[2] > SLACK * max(peaks[:2])
    return int(is_growing)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3600)
    sys.exit(main(parser.parse_args().seconds))
