"""Finds which modules of its own crate each Rust file imports."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

Module = tuple[str, ...]
"""A path from the crate's root, such as ("mesh", "transport", "quic")."""

PARSER = Parser(Language(tree_sitter_rust.language()))


@dataclass(frozen=True)
class Import:
    importer: Module
    imported: Module
    place: str


def module_of(file: Path, sources: Path) -> Module:
    parts = file.relative_to(sources).with_suffix("").parts
    if parts[-1] == "mod" or parts in (("lib",), ("main",)):
        return parts[:-1]
    return parts


def modules_in(sources: Path) -> dict[Module, Path]:
    """Tests are left out: they may use any part of the crate."""
    found = {module_of(file, sources): file for file in sorted(sources.rglob("*.rs"))}
    return {module: file for module, file in found.items() if "tests" not in module}


def imports_in(sources: Path) -> list[Import]:
    modules = modules_in(sources)
    imports = []
    for importer, file in modules.items():
        for path, line, within in paths_under(PARSER.parse(file.read_bytes()).root_node, importer):
            imported = module_named_by(path, within, modules)
            if imported is not None and imported != importer:
                imports.append(Import(importer, imported, f"{file}:{line}"))
    return imports


def module_named_by(path: Module, within: Module, modules: dict[Module, Path]) -> Module | None:
    """The file that a path leads to, or None if it starts outside the crate or at a name imported before."""
    if path[0] not in ("crate", "self", "super") and (*within, path[0]) not in modules:
        return None
    target = within
    for name in path:
        if name == "crate":
            target = ()
        elif name == "super":
            target = target[:-1]
        elif name != "self":
            target = (*target, name)
    while target not in modules:
        target = target[:-1]
    return target


def paths_under(node: Node, within: Module) -> Iterator[tuple[Module, int, Module]]:
    """Each path in the code, with its line and the module that it is relative to."""
    line = node.start_point.row + 1
    if is_for_tests(node) or node.type == "visibility_modifier":
        return
    if node.type == "use_declaration":
        for path in paths_in_use(node.children_by_field_name("argument")[0]):
            yield path, line, within
    elif node.type in ("scoped_identifier", "scoped_type_identifier") and "<" not in text_of(node):
        yield names_in(node), line, within
    elif node.type == "token_tree":
        for path in paths_in_macro(node):
            yield path, line, within
    else:
        if node.type == "mod_item":
            within = (*within, text_of(node.children_by_field_name("name")[0]))
        for child in node.children:
            yield from paths_under(child, within)


def paths_in_use(node: Node) -> list[Module]:
    """Expands `a::{b, c::d}` to `a::b` and `a::c::d`."""
    if node.type == "use_list":
        return [path for child in node.named_children if not child.is_extra for path in paths_in_use(child)]
    if node.type == "scoped_use_list":
        prefix = tuple(name for start in node.children_by_field_name("path") for name in names_in(start))
        return [prefix + rest for rest in paths_in_use(node.children_by_field_name("list")[0])]
    if node.type == "use_as_clause":
        return paths_in_use(node.children_by_field_name("path")[0])
    return [names_in(node)]


def paths_in_macro(node: Node) -> list[Module]:
    """A macro's arguments are not parsed, so a path there is any run of words joined by `::`."""
    paths = []
    runs: list[Module] = []
    for token in node.children:
        if token.type == "token_tree":
            paths += paths_in_macro(token)
        elif token.prev_sibling is not None and token.prev_sibling.type == "::":
            runs[-1] += (text_of(token),)
        elif token.type != "::":
            runs.append((text_of(token),))
    return paths + [run for run in runs if len(run) > 1]


def is_for_tests(node: Node) -> bool:
    before = node.prev_named_sibling
    while before is not None and (before.type == "attribute_item" or before.is_extra):
        if text_of(before) == "#[cfg(test)]":
            return True
        before = before.prev_named_sibling
    return False


def names_in(node: Node) -> Module:
    return tuple(name.strip() for name in text_of(node).split("::"))


def text_of(node: Node) -> str:
    return (node.text or b"").decode()
