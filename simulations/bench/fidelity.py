"""Runs one scenario in the simulator and on real processes, and fails if their bytes are over 15% apart."""

import random
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from articles import articles, rnews, takethis
from nodes import Client, Json, run, serving

HISTORY, POSTS, DURATION_S, TOLERANCE = 5000, 100, 40, 0.15
# The cost of comparing depends much on who invites a newcomer, so the simulator's figure is a mean.
SEEDS = range(1, 11)
# For each newcomer: the second at which it joins, its groups, and the share of their articles that it holds already.
NEWCOMERS = [(5, "*", 0.0), (15, "bench.g00*", 0.0), (25, "*", 0.9)]


def simulated(folder: Path, written: list[tuple[bytes, bytes]]) -> Json:
    (folder / "all.rnews").write_bytes(b"".join(rnews(*article) for article in written))
    kinds = "".join(
        f"[[kind]]\ncount = 1\njoins = '{at}s'\ngroups = '{groups}'\nholds = {holds}\n"
        for at, groups, holds in NEWCOMERS
    )
    (folder / "scenario.toml").write_text(
        f"nodes = {1 + len(NEWCOMERS)}\nduration = '{DURATION_S}s'\n[network]\nlatency = '1ms'\nbandwidth = '100 MB'\n"
        f"[workload]\narchive = 'all.rnews'\nhistory = {HISTORY}\nposts = {POSTS}\n{kinds}"
    )
    results = [run(folder, "sim", "run", str(folder / "scenario.toml"), "--seed", str(seed)) for seed in SEEDS]
    assert all(result["converged"] for result in results)
    return {kind: sum(result["bytes"][kind] for result in results) // len(results) for kind in results[0]["bytes"]}


def load_unsealed(node: Path, history: list[tuple[bytes, bytes]]) -> None:
    """Feeds a node. An import would seal its pack, whose whole chunks the simulator does not model."""
    run(node, "peer", "add", "feeder.example", "--from", "127.0.0.1")
    with serving(node) as server:
        feeder = Client(server)
        for start in range(0, len(history), 100):
            batch = history[start : start + 100]
            feeder.link.sendall(b"".join(takethis(*old) for old in batch))
            assert all(feeder.replies.readline().startswith(b"239") for _ in batch)


def real(folder: Path, written: list[tuple[bytes, bytes]]) -> Json:
    history, chance = written[:HISTORY], random.Random(1)
    founder, *newcomers = nodes = [folder / f"node{n}" for n in range(1 + len(NEWCOMERS))]
    for node, holds in zip(nodes, [1.0] + [holds for *_, holds in NEWCOMERS], strict=True):
        if holds:
            load_unsealed(node, [old for old in history if chance.random() < holds])
    with ExitStack() as stack:
        feeder, start = Client(stack.enter_context(serving(founder))), time.monotonic()
        waiting = list(zip(newcomers, NEWCOMERS, strict=True))
        for at, post in zip(
            sorted(chance.uniform(0, DURATION_S) for _ in range(POSTS)), written[HISTORY:], strict=True
        ):
            time.sleep(max(0, start + at - time.monotonic()))
            assert feeder.ask(takethis(*post)).startswith(b"239")
            if waiting and waiting[0][1][0] <= at:
                node, (_, groups, _) = waiting.pop(0)
                stack.enter_context(serving(node))
                run(node, "join", run(founder, "invite", "--groups", groups)["ticket"])
        time.sleep(5)
        states = [run(node, "status") for node in nodes]
    assert states[0]["root"] == states[1]["root"] == states[3]["root"]
    return {
        "reconcile": sum(state["federation"]["reconcile_bytes"] for state in states),
        "articles": sum(state["federation"]["article_bytes"] for state in states),
    }


def main() -> None:
    written = list(articles(HISTORY + POSTS))
    with tempfile.TemporaryDirectory() as folder:
        model, truth = simulated(Path(folder), written), real(Path(folder), written)
    errors = {kind: model[kind] / truth[kind] - 1 for kind in truth}
    for kind, error in errors.items():
        print(f"Bytes of {kind}: {model[kind]:,} simulated, {truth[kind]:,} real, {error:+.1%}")
    sys.exit(any(abs(error) > TOLERANCE for error in errors.values()))


if __name__ == "__main__":
    main()
