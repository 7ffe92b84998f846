#!/usr/bin/env python3
"""Give the same work to the first release, which COMPEER_RELEASE names, and to today's program, and compare."""

import argparse
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from articles import articles, group_names, rnews
from nodes import cpu_seconds, join, run, serving

GROUPS = group_names(50)


def measure(batch: Path, count: int) -> Iterator[tuple[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        node = Path(folder) / "node"
        for name, command in [("Imported", ["import", str(batch)]), ("Indexed for search", ["search", "anything"])]:
            os.sync()
            started = time.monotonic()
            run(node, *command)
            yield f"{name}, articles a second", count / (time.monotonic() - started)
        with serving(node) as sender:
            os.sync()
            started, cpu_before = time.monotonic(), cpu_seconds(sender.pid)
            assert join(Path(folder) / "whole", node)["fetched"] == count
            yield "A whole join, articles a second", count / (time.monotonic() - started)
            yield (
                "The sender's processor time, microseconds an article",
                (cpu_seconds(sender.pid) - cpu_before) / count * 1e6,
            )
            tenth = join(Path(folder) / "tenth", node, "--groups", ",".join(GROUPS[5::10]))
            yield (
                "A join for a tenth of the groups, % in whole chunks",
                100 * tenth.get("passed_through", 0) / tenth["fetched"],
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200_000, help="of articles")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    programs = [os.environ["COMPEER_RELEASE"], os.environ["COMPEER_BIN"]]
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.NamedTemporaryFile() as batch:
        batch.writelines(rnews(*pair) for pair in articles(args.count))
        batch.flush()
        for program in programs * args.rounds:
            os.environ["COMPEER_BIN"] = program
            for name, figure in measure(Path(batch.name), args.count):
                figures[name][program].append(figure)
    print("| Measure | The release | Today | Today / the release |\n|---|---|---|---|")
    for name, runs in figures.items():
        old, new = (statistics.median(runs[program]) for program in programs)
        print(f"| {name} | {old:,.1f} | {new:,.1f} | {f'{new / old:.2f}' if old else ''} |")


if __name__ == "__main__":
    main()
