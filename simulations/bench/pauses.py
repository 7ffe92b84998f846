#!/usr/bin/env python3
"""Give a large serving node long work, and print how long a feeder and a reader had to wait meanwhile."""

import argparse
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from articles import articles, rnews, takethis
from nodes import Client, Server, command, run, serving
from servers import compeer_folder


def fill(node: Path, count: int) -> bytes:
    """Gives the Message-ID of an article in the middle."""
    middle = b""
    with subprocess.Popen(command(node, "import", "-"), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as importer:
        assert importer.stdin
        for number, (message_id, article) in enumerate(articles(count)):
            importer.stdin.write(rnews(message_id, article))
            if number == count // 2:
                middle = message_id
    assert importer.returncode == 0
    return middle


def longest_wait(server: Server, ask: Callable[[Client], None], is_done: threading.Event) -> float:
    client = Client(server)
    longest = 0.0
    while not is_done.wait(0.01):
        started = time.monotonic()
        ask(client)
        longest = max(longest, time.monotonic() - started)
    return longest


def feeder(news: Iterator[tuple[bytes, bytes]]) -> Callable[[Client], None]:
    def feed(client: Client) -> None:
        assert client.ask(takethis(*next(news))).startswith(b"239")

    return feed


def read(client: Client) -> None:
    assert client.ask(b"GROUP bench.g000\r\n").startswith(b"211")
    assert client.ask(b"NEXT\r\n").startswith(b"223")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1_000_000, help="of articles")
    count = parser.parse_args().count
    feed = feeder(articles(count, seed=2))
    with compeer_folder() as node:
        middle = fill(node, count)
        with (node / "compeer.toml").open("a") as config:
            config.write('\n[[curation.rules]]\nkind = "no"\nsubject = "no subject is like this"\n')
            config.write('\n[[retention]]\ngroups = "bench.g049"\nmax_size = "1 MB"\n')
        works = {
            "Ban an address without articles": ["author", "ban", "nobody@host0.example"],
            "Ban an ordinary author": ["author", "ban", "p5000@host15.example"],
            "Ban the busiest author, who wrote one article in sixteen": ["author", "ban", "p1@host1.example"],
            "Apply a policy that moves nothing": ["policy", "apply"],
            "Purge one article": ["takedown", "--purge", middle.decode()],
            "Expire most of a small group": ["retention", "apply"],
            "Rebuild the index": ["reindex"],
        }
        print("| Work | It takes | A feeder waits | A reader waits |\n|---|---|---|---|")
        with serving(node) as server, ThreadPoolExecutor() as pool:
            feed(Client(server))
            for name, words in works.items():
                is_done = threading.Event()
                waits = [pool.submit(longest_wait, server, ask, is_done) for ask in (feed, read)]
                time.sleep(0.1)
                started = time.monotonic()
                try:
                    run(node, *words)
                finally:
                    is_done.set()
                seconds = [time.monotonic() - started, *(wait.result() for wait in waits)]
                print(f"| {name} | {' | '.join(f'{figure:.2f} s' for figure in seconds)} |", flush=True)


if __name__ == "__main__":
    main()
