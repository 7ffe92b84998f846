#!/usr/bin/env python3
"""Backfill over a link with a round trip of 100 ms, beside a bare QUIC stream on the same link.

It needs root, and `cargo build --release --examples`. The link is a pair of TUN devices, in two network namespaces,
between which this program holds each packet back.
"""

import argparse
import fcntl
import json
import os
import select
import struct
import subprocess
import tempfile
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path

from articles import articles, rnews
from nodes import command, isolate, run, serving

DELAY_S, NEAR, FAR = 0.05, "192.0.2.1", "192.0.2.2"
TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
BARE_STREAM = str(Path(__file__).resolve().parents[2] / "target/release/examples/bare_stream")


def tun(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), TUN_WITHOUT_HEADER))
    return device


def carry(near: int, far: int) -> None:
    """Copies packets between two tun devices, each after a delay, until the far device has been removed."""
    held: deque[tuple[float, int, bytes]] = deque()
    with suppress(OSError):
        while True:
            timeout = max(0, held[0][0] - time.monotonic()) if held else 1
            for device in select.select([near, far], [], [], timeout)[0]:
                held.append((time.monotonic() + DELAY_S, near + far - device, os.read(device, 2048)))
            while held and held[0][0] <= time.monotonic():
                os.write(*held.popleft()[1:])


def lay_link(stack: ExitStack) -> list[str]:
    """Sets up the slow link to a new network namespace. Returns the prefix that runs a command in that namespace."""
    near, far, space = tun("near"), tun("far"), f"compeer-{os.getpid()}"
    subprocess.run(["ip", "netns", "add", space], check=True)
    stack.callback(subprocess.run, ["ip", "netns", "delete", space])
    for words in (
        f"link set far netns {space}",
        f"address add {NEAR}/24 dev near",
        "link set near txqueuelen 4000 up",
        f"-n {space} address add {FAR}/24 dev far",
        f"-n {space} link set far txqueuelen 4000 up",
    ):
        subprocess.run(["ip", *words.split()], check=True)
    threading.Thread(target=carry, args=(near, far), daemon=True).start()
    return ["ip", "netns", "exec", space]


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
            subprocess.run(f"tc qdisc replace dev near root tbf rate {rate} burst 1m limit 1m".split(), check=True)
            size, seconds = backfill(far_prefix, node, count)
            bare = bare_rate(far_prefix, size)
            print(
                f"| {rate} | {bare / 1e6:.1f} | {size / seconds / 1e6:.1f} | {size / seconds / bare:.0%} |", flush=True
            )


if __name__ == "__main__":
    main()
