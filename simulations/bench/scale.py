#!/usr/bin/env python3
"""Grow one node by imports of a million articles, in ISC's groups, and measure it after each.

Ten million need about 32 GB in the folder for temporary files.
"""

import argparse
import gzip
import itertools
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from articles import articles, rnews
from nodes import command, join, memory_bytes, run, serving
from servers import disk_bytes

# The member with a limited scope wants a large hierarchy, from a day that splits a year and a month.
SCOPE = ["--groups", "comp.*,!comp.sys.*", "--since", "1995-06-15"]


def timed_import(node: Path, file: Path) -> tuple[float, int]:
    """Imports a file. Returns the seconds taken, including sorting and sealing, and the largest heap seen."""
    started, heap = time.monotonic(), 0
    with subprocess.Popen(command(node, "import", str(file)), stdout=subprocess.DEVNULL) as importer:
        while importer.poll() is None:
            with suppress(IndexError):
                heap = max(heap, memory_bytes(importer.pid, "RssAnon"))
            time.sleep(0.1)
    assert importer.returncode == 0
    return time.monotonic() - started, heap


def children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def level_sync_ms(node: Path) -> float:
    """Times the whole `sync` command, on a serving node that already has all that the other member holds."""
    times = []
    for _ in range(6):
        started = time.monotonic()
        assert run(node, "sync")["fetched"] == 0
        times.append((time.monotonic() - started) * 1000)
    return statistics.median(times[1:])


def measure_start(node: Path) -> str:
    started = time.monotonic()
    with serving(node) as server:
        return f"serves after {time.monotonic() - started:.2f} s, in {memory_bytes(server.pid, 'RssAnon') / 1e6:.0f} MB"


def measure_syncs(node: Path, twin: Path) -> None:
    """Measures syncs with a copy of the node, since filling a second node over the mesh would take as long again."""
    for part in ("archive", "index"):
        shutil.copytree(node / part, twin / part)
    os.sync()
    with serving(node) as server, serving(twin):
        join(twin, node, *SCOPE)
        print(f"Level sync, scoped: {level_sync_ms(twin):.0f} ms", flush=True)
        run(twin, "scope", "--all")
        print(f"Level sync of everything: {level_sync_ms(twin):.0f} ms")
        print(f"Heap after those: {memory_bytes(server.pid, 'RssAnon') / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--step", type=int, default=1_000_000, help="articles in each import")
    parser.add_argument("--short", action="store_true", help="articles of 0.7 KB, and no syncs, which copy the node")
    parser.add_argument("--keep", type=Path, help="a new data directory in which to leave the node")
    args = parser.parse_args()
    active = gzip.decompress((Path(os.environ["COMPEER_CORPORA"]) / "isc-active.gz").read_bytes())
    names = [line.split()[0] for line in active.decode().splitlines()]
    random.Random(1).shuffle(names)
    made = articles(args.steps * args.step, names, is_short=args.short)
    with tempfile.TemporaryDirectory() as folder:
        node, file = args.keep or Path(folder) / "node", Path(folder) / "input"
        file.write_bytes(active)
        run(node, "group", "load", str(file))
        for step in range(1, args.steps + 1):
            with file.open("wb") as out:
                out.writelines(rnews(*pair) for pair in itertools.islice(made, args.step))
            os.sync()
            cpu_before = children_cpu_seconds()
            seconds, heap = timed_import(node, file)
            cpu_us = (children_cpu_seconds() - cpu_before) / args.step * 1e6
            archive, index = (disk_bytes(node / part) / 1e6 for part in ("archive", "index"))
            print(f"{step * args.step:,} articles: {args.step / seconds:,.0f} /s, ", end="")
            print(f"{cpu_us:.0f} us of processor each, heap {heap / 1e6:.0f} MB, ", end="")
            print(f"archive {archive:,.0f} MB, index {index:,.0f} MB; {measure_start(node)}", flush=True)
        if not args.short:
            measure_syncs(node, Path(folder) / "twin")


if __name__ == "__main__":
    main()
