#!/usr/bin/env python3
"""Relay a mix of 2 KB and 20 MB products through six real nodes, and kill one of the relays midway.

One node posts. Each of the others follows PATTERN, and has a subscriber that writes the files. The two edges
block the origin, so that they depend on the three relays. It fails unless every file arrives intact at every
node, the killed one included once it is back. A latency runs from the start of `compeer post` to the written file.
"""

import os
import random
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from nodes import join, run, serving

PATTERN = "data.radar.N?R,!data.radar.N3R"
NAMES = ["origin", "relay1", "relay2", "relay3", "edge1", "edge2"]
PRODUCTS, LARGE_EVERY, INTERVAL_S, PATIENCE_S = 120, 20, 0.25, 300


def await_files(folder: Path, wanted: dict[str, bytes]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while {file.name for file in folder.glob("[!.]*")} != set(wanted):
        assert time.monotonic() < deadline, f"{folder} does not have just the products that match"
        time.sleep(0.2)
    assert all((folder / name).read_bytes() == content for name, content in wanted.items())


def main(root: Path, stack: ExitStack) -> None:
    origin, pids, rng = root / "origin", {}, random.Random(1)
    for name in NAMES:
        node = root / name
        run(node, "init", "--name", f"{name}.test")
        pids[name] = stack.enter_context(serving(node)).pid
        if node != origin:
            run(node, "subscriber", "add", "radar", "--groups", PATTERN, "--write", str(root / f"{name}.out"))
            join(node, origin, "--groups", PATTERN)
        if name.startswith("edge"):
            run(node, "member", "block", "origin.test")
    time.sleep(3)

    wanted: dict[str, bytes] = {}
    posted: dict[str, float] = {}

    def post(name: str, group: str) -> None:
        posted[name] = time.time()
        run(origin, "post", "--groups", group, "--file", str(root / name))

    for n in range(PRODUCTS):
        content = rng.randbytes(20_000_000 if n % LARGE_EVERY == 0 else 2000)
        (root / f"{n}.bin").write_bytes(content)
        wanted |= {f"{n}.bin": content} if n % 4 != 3 else {}
    with ThreadPoolExecutor() as pool:
        posts = []
        for n in range(PRODUCTS):
            posts.append(pool.submit(post, f"{n}.bin", f"data.radar.N{n % 4}R"))
            time.sleep(INTERVAL_S)
            if n == PRODUCTS // 2 + 4:
                os.kill(pids["relay1"], signal.SIGKILL)
        for done in posts:
            done.result()

    latencies: dict[bool, list[float]] = {False: [], True: []}
    for name in NAMES[2:]:
        await_files(root / f"{name}.out", wanted)
        for product, content in wanted.items():
            latencies[len(content) > 2000].append((root / f"{name}.out" / product).stat().st_mtime - posted[product])
    stack.enter_context(serving(root / "relay1"))
    await_files(root / "relay1.out", wanted)
    for size, row in zip(("2 KB", "20 MB"), latencies.values(), strict=True):
        row.sort()
        median, high = row[len(row) // 2], row[len(row) * 95 // 100]
        print(f"{size}: {len(row)} deliveries, median {median:.2f} s, 95% {high:.2f} s, most {row[-1]:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:
        main(Path(scratch), servers)
