"""Measures what `compeer sync` spends to find what is missing, and fails if that is over budget."""

import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from articles import articles, rnews
from nodes import Json, join, run, serving

COUNT, MISSING = 200_000, 200


def cases(folder: Path) -> Iterator[tuple[str, Json, int, int]]:
    """Yields a name, the report, and the articles and bytes that it should have taken."""
    records = [rnews(*pair) for pair in articles(COUNT)]
    gaps = random.Random(1).sample(range(COUNT), 3 * MISSING)
    first, second, third = (set(gaps[n::3]) for n in range(3))
    ours, theirs, empty, scoped = (folder / name for name in ("ours", "theirs", "empty", "scoped"))

    def give(node: Path, numbers: set[int]) -> None:
        start = time.monotonic()
        run(node, "import", "-", stdin=b"".join(records[n] for n in sorted(numbers)))
        if len(numbers) > COUNT / 2:
            print(f"(import of {len(numbers):,} articles: {time.monotonic() - start:.1f} s)", file=sys.stderr)

    with serving(theirs):
        join(ours, theirs)
        for node in (ours, theirs):
            give(node, set(range(COUNT)) - set(gaps))
        yield "level", run(ours, "sync"), 0, 300
        give(theirs, first)
        yield "200 scattered missing", run(ours, "sync"), MISSING, 400 * MISSING
        give(theirs, second)
        give(ours, third)
        yield "200 missing on each side", run(ours, "sync"), MISSING, 600 * MISSING
        yield "level again", run(ours, "sync"), 0, 300

        start = time.monotonic()
        yield "everything missing", join(empty, theirs), COUNT, 24 * COUNT
        print(f"(join, with sealing: {time.monotonic() - start:.1f} s)", file=sys.stderr)
        join(scoped, theirs, "--groups", "bench.g00*", "--since", "2003-02-11", "--until", "2015-06-20")
        yield "after a scoped join", run(scoped, "sync"), 0, 300

        # The other member must refuse this article for its size, so the two nodes differ for good.
        settings = ours / "compeer.toml"
        settings.write_text(settings.read_text().replace('# max_article = "4 MiB"', 'max_article = "8 MiB"'))
        run(ours, "import", "-", stdin=b"Newsgroups: bench.g000\n\n" + b"text\n" * 1_000_000)
        assert run(ours, "status")["articles"] == COUNT + 1
        run(ours, "sync")
        yield "where one holds more", run(ours, "sync"), 0, 300


def main() -> int:
    failed = False
    print("| Case | Fetched | Reconcile bytes | Budget | Round trips |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, report, due, budget in cases(Path(folder)):
            fetched, spent = report["fetched"], report["reconcile_bytes"]
            print(f"| {name} | {fetched:,} | {spent:,} | {budget:,} | {report['round_trips']} |", flush=True)
            failed |= fetched != due or spent > budget
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
