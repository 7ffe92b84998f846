"""Fails on a circle between a crate's modules, and on an import against the order in docs/architecture.md.

cargo-modules knows no order of folders, and cargo-pup needs a nightly compiler.
"""

import re
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from imports import Import, Module, imports_in, modules_in

CRATES = ("protocol", "store", "peering", "simulations", "node")
OWN_FILE = "the folder's own file"

Order = dict[str, int]
"""The rank of each module in one folder. A module may import only those of a lower rank."""


def stated_orders(page: str) -> dict[Module, Order]:
    """Reads lines such as `peering/feeds  a < b | c` from the block marked `layers`."""
    block = re.search(r"```layers\n(.*?)```", page, re.DOTALL)
    if block is None:
        raise SystemExit("docs/architecture.md has no block of layers")
    orders = {}
    for line in block[1].splitlines():
        folder, layers = line.split(maxsplit=1)
        ranks = enumerate(layers.split("<"))
        orders[tuple(folder.split("/"))] = {name.strip(): rank for rank, layer in ranks for name in layer.split("|")}
    return orders


def between_siblings(imports: list[Import]) -> dict[Module, dict[tuple[str, str], list[str]]]:
    """For each folder, where each of its files and folders imports another."""
    edges: dict[Module, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for found in imports:
        importer = (*found.importer, OWN_FILE)
        imported = (*found.imported, OWN_FILE)
        depth = 0
        while importer[depth] == imported[depth]:
            depth += 1
        edges[importer[:depth]][importer[depth], imported[depth]].append(found.place)
    return edges


def circle_faults(edges: dict[tuple[str, str], list[str]]) -> list[str]:
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for importer, imported in edges:
        sorter.add(importer, imported)
    try:
        sorter.prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        steps = [f"{a} imports {b} at {edges[a, b][0]}" for a, b in zip(circle, circle[1:], strict=False)]
        return ["a circle: " + ", and ".join(steps)]
    return []


def order_faults(edges: dict[tuple[str, str], list[str]], order: Order, present: set[str]) -> list[str]:
    faults = [f"{name} has no place in the stated order" for name in sorted(present - order.keys())]
    faults += [f"{name} is in the stated order, but does not exist" for name in sorted(order.keys() - present)]
    for (importer, imported), places in edges.items():
        if importer in order and imported in order and order[importer] <= order[imported]:
            faults.append(f"{importer} must not import {imported}, but does at {', '.join(sorted(set(places)))}")
    return faults


def faults_in(crate: Path, orders: dict[Module, Order]) -> list[str]:
    modules = modules_in(crate / "src")
    if not modules:
        return [f"{crate}: no Rust files"]
    edges = between_siblings(imports_in(crate / "src"))
    ordered = {folder[1:]: order for folder, order in orders.items() if folder[0] == crate.name}
    faults = []
    for folder in sorted(edges.keys() | ordered.keys()):
        found = circle_faults(edges[folder])
        if folder in ordered:
            present = {module[-1] for module in modules if module and module[:-1] == folder}
            found += order_faults(edges[folder], ordered[folder], present)
        faults += [f"{'/'.join((crate.name, *folder))}: {fault}" for fault in found]
    return faults


def main() -> int:
    orders = stated_orders(Path("docs/architecture.md").read_text())
    faults = [fault for crate in CRATES for fault in faults_in(Path(crate), orders)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
