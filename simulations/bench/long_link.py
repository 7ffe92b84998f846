#!/usr/bin/env python3
"""Backfill over a link with a round trip of 100 ms, beside a bare QUIC stream on the same link.

It needs root, and `cargo build --release --examples`.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from articles import articles, rnews
from delay import NEAR, lay_link, limit_rate
from nodes import command, isolate, run, serving

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).resolve().parents[2] / "target"))
BARE_STREAM = str(TARGET / "release/examples/bare_stream")


def bare_rate(far_prefix: list[str], size: int) -> float:
    with subprocess.Popen([BARE_STREAM, "send", NEAR, str(size)], stdout=subprocess.PIPE, text=True) as sender:
        try:
            assert sender.stdout
            address, started = sender.stdout.readline().strip(), time.monotonic()
            assert int(subprocess.check_output([*far_prefix, BARE_STREAM, "receive", address])) == size
            return size / (time.monotonic() - started)
        finally:
            sender.terminate()


def backfill(far_prefix: list[str], node: Path, count: int) -> tuple[int, float]:
    """Gives the bytes that carried articles, and the seconds of the whole `join`."""
    with tempfile.TemporaryDirectory() as other:
        ticket, started = run(node, "invite")["ticket"], time.monotonic()
        report = json.loads(
            subprocess.check_output([*far_prefix, *command(Path(other), "join", ticket)], stderr=subprocess.DEVNULL)
        )
        assert report["fetched"] == count
        return report["article_bytes"], time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200_000, help="of articles")
    count = parser.parse_args().count
    isolate()
    with ExitStack() as stack:
        far_prefix, node = lay_link(stack), Path(stack.enter_context(tempfile.TemporaryDirectory()))
        run(node, "import", "-", stdin=b"".join(rnews(*pair) for pair in articles(count)))
        stack.enter_context(serving(node, mesh=f"{NEAR}:4119"))
        print("| Link | Bare stream, MB/s | Backfill, MB/s | Share |\n|---|---|---|---|")
        for rate in ("10gbit", "50mbit"):
            limit_rate(rate)
            size, seconds = backfill(far_prefix, node, count)
            bare = bare_rate(far_prefix, size)
            print(
                f"| {rate} | {bare / 1e6:.1f} | {size / seconds / 1e6:.1f} | {size / seconds / bare:.0%} |", flush=True
            )


if __name__ == "__main__":
    main()
