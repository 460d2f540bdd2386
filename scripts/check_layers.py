#!/usr/bin/env python3
"""Checks that the crates, and the folders inside each, depend one way.

1. No circle of imports joins files of different folders. A name counts as imported from the file that
   defines it, however many `pub use` lie between.
2. The crates in FORBIDDEN do not depend on the crates listed there, directly or through others.

Usage: scripts/check_layers.py [CRATE...]    all crates when none is named
"""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import tomllib

CRATES = Path(__file__).resolve().parent.parent / "crates"
FORBIDDEN = {
    "decode": {"linux", "render"},
    "import": {"linux", "render"},
    "profile": {"linux"},
    "pt": {"linux"},
    "render": {"linux"},
    "runtimes": {"linux"},
    "simulator": {"linux"},
    "symbols": {"linux"},
    "translator": {"linux"},
}

TOKEN = re.compile(
    r"""(?P<skip> //[^\n]* | /\*.*?\*/ | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes) | [bc]?"(?:\\.|[^"\\])*"
                | b?'(?:\\.[^']*|[^'\\])' )
        | \w+ | :: | \S""",
    re.DOTALL | re.VERBOSE,
)
DEFINING = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}

Node = TypeVar("Node")
RustPath = tuple[str, ...]


@dataclass
class Module:
    """The names that a Rust module defines, imports and mentions."""

    file: Path
    items: set[str] = field(default_factory=set)
    imports: dict[str, RustPath] = field(default_factory=dict)
    globs: list[RustPath] = field(default_factory=list)
    mentions: set[RustPath] = field(default_factory=set)


class Crate:
    """The modules of one crate, by their paths from its root."""

    def __init__(self, source: Path) -> None:
        self.modules: dict[RustPath, Module] = {}
        for file in sorted(source.rglob("*.rs")):
            path = file.relative_to(source).with_suffix("").parts
            if path[-1] == "mod" or path in {("lib",), ("main",)}:
                path = path[:-1]
            tokens = [match[0] for match in TOKEN.finditer(file.read_text()) if not match["skip"]]
            self.parse(path, file, tokens[::-1])

    def parse(self, path: RustPath, file: Path, tokens: list[str]) -> None:
        """Takes one module's body off `tokens`, which are in reverse order."""
        module = self.modules[path] = Module(file)
        depth, public, previous = 0, False, ""
        while tokens and depth >= 0:
            token = tokens.pop()
            depth += (token == "{") - (token == "}")
            if token == "use" and tokens[-1] != "<":
                for name, imported in use_tree((), tokens):
                    if name == "*":
                        module.globs.append(imported)
                    else:
                        module.imports[name] = imported
                        # A re-export is no dependency until the name is mentioned.
                        if not public:
                            module.mentions.add(imported)
            elif token == "mod" and tokens[-2] == "{":
                name, _ = tokens.pop(), tokens.pop()
                self.parse((*path, name), file, tokens)
            elif token in DEFINING and depth == 0:
                module.items.add(tokens[-1])
            elif token.isidentifier() and previous not in {".", "::", "fn"} and tokens[-1:] != [":"]:
                mention = [token]
                while tokens[-1:] == ["::"] and tokens[-2].isidentifier():
                    tokens.pop()
                    mention.append(tokens.pop())
                module.mentions.add(tuple(mention))
            public = token == "pub" or (public and token not in {";", "{", "}"})
            previous = token

    def resolve(
        self, at: RustPath, path: RustPath, seen: frozenset[tuple[RustPath, str]] = frozenset()
    ) -> tuple[RustPath, str | None] | None:
        """The module that `path` leads to from the module `at`, and the item in it if it names one."""
        if not path:
            return at, None
        name, rest = path[0], path[1:]
        module = self.modules.get(at)
        if module is None or (at, name) in seen:
            return None
        relative = {"crate": (), "self": at, "super": at[:-1]}
        if name in relative:
            return self.resolve(relative[name], rest, seen)
        is_child = (*at, name) in self.modules
        if is_child and rest:
            return self.resolve((*at, name), rest, seen)
        if name in module.items:
            return at, name
        seen |= {(at, name)}
        if name in module.imports:
            return self.resolve(at, module.imports[name] + rest, seen)
        if is_child:
            return (*at, name), None
        found = (self.resolve(at, glob + path, seen) for glob in module.globs)
        return next(filter(None, found), None)

    def imports(self) -> dict[Path, dict[Path, set[str]]]:
        """For each file, the names that it takes from each other file."""
        edges: dict[Path, dict[Path, set[str]]] = {module.file: {} for module in self.modules.values()}
        for path, module in self.modules.items():
            for home, item in filter(None, (self.resolve(path, mention) for mention in module.mentions)):
                if item and self.modules[home].file != module.file:
                    edges[module.file].setdefault(self.modules[home].file, set()).add(item)
        return edges


def use_tree(path: RustPath, tokens: list[str]) -> Iterator[tuple[str, RustPath]]:
    """Takes what follows `use` off `tokens`, and yields each name that it binds with that name's path."""
    while (token := tokens.pop()) not in {"{", "*"}:
        if token != "::" and (token != "self" or not path):
            path = (*path, token)
        if token != "::" and tokens[-1] != "::":
            name = path[-1]
            if tokens[-1] == "as":
                _, name = tokens.pop(), tokens.pop()
            yield name, path
            return
    if token == "*":
        yield "*", path
        return
    while tokens[-1] != "}":
        yield from use_tree(path, tokens)
        if tokens[-1] == ",":
            tokens.pop()
    tokens.pop()


def reachable(edges: Mapping[Node, Iterable[Node]], start: Node) -> set[Node]:
    """The nodes that one or more edges lead to from `start`."""
    found: set[Node] = set()
    pending = [start]
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def circles(crate: str) -> Iterator[str]:
    """Describes each group of files that import each other and lie in more than one folder."""
    source = CRATES / crate / "src"
    edges = Crate(source).imports()
    reach = {file: reachable(edges, file) for file in edges}
    groups = {tuple(sorted(other for other in reach[file] if file in reach[other])) for file in edges}
    for group in sorted(groups):
        if len({file.parent for file in group}) > 1:
            lines = [f"{crate}: {len(group)} files import each other in a circle (* crosses folders):"]
            for file in group:
                for other, names in sorted(edges[file].items()):
                    if other in group:
                        mark = " " if file.parent == other.parent else "*"
                        edge = f"{file.relative_to(source)} -> {other.relative_to(source)}"
                        lines.append(f"  {mark} {edge}: {', '.join(sorted(names))}")
            yield "\n".join(lines)


def dependencies(crate: str) -> set[str]:
    """The crates of this workspace that building `crate` needs directly, on any target."""
    manifest = tomllib.loads((CRATES / crate / "Cargo.toml").read_text())
    tables = [manifest, *manifest.get("target", {}).values()]
    kinds = ("dependencies", "build-dependencies")
    names = (name for table in tables for kind in kinds for name in table.get(kind, {}))
    return {name.removeprefix("whycpu-") for name in names if name.startswith("whycpu-")}


def forbidden_dependencies(crate: str, graph: Mapping[str, set[str]]) -> Iterator[str]:
    """Describes each dependency of `crate` that brings in a crate that it must build without."""
    for direct in sorted(graph[crate]):
        for banned in sorted(FORBIDDEN.get(crate, set()) & {direct, *reachable(graph, direct)}):
            way = "" if banned == direct else f", as it does through {direct}"
            yield f"{crate}: must not depend on {banned}{way}"


def main() -> int:
    graph = {path.parent.name: dependencies(path.parent.name) for path in CRATES.glob("*/Cargo.toml")}
    chosen = sys.argv[1:] or sorted(graph)
    if unknown := sorted(set(chosen) - set(graph)):
        sys.exit(f"no such crate: {', '.join(unknown)}")
    faults = [fault for crate in chosen for fault in (*forbidden_dependencies(crate, graph), *circles(crate))]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
