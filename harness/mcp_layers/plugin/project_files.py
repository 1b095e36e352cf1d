"""Which of a project's Python files concern the layers, as far as can be told without importing them."""

import ast
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

import pytest

from mcp_layers.discovery import FILE_NAME
from mcp_layers.model.result import LAYERS
from mcp_layers.model.settings import Layer
from mcp_layers.plugin.marks import FIXTURES, MARKERS

_CONFTEST = "conftest.py"
_ANY_MODULE = "*"
"""What a `pytest_plugins` that is computed may import."""
_INSTALLED = {"node_modules", "site-packages", "venv", "__pycache__"}
_VENV_SIGNS = {"pyvenv.cfg", "conda-meta"}
_FIXTURE_WORDS = re.compile("|".join(FIXTURES))
_LAYER_WORDS = re.compile("|".join(MARKERS))
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from +([\w.]+) +import *(\([^)]*|.*)|import (.*)|pytest_plugins\b[^=\n]*([^\])]*))")


@dataclass
class _Source:
    """What a file says of markers and fixtures."""

    marks: bool = False
    """It puts one of our markers on something."""
    asked: set[str] = field(default_factory=set)
    """The fixtures that its tests ask for."""
    fixtures: dict[str, set[str]] = field(default_factory=dict)
    """Its fixtures, each with those that it asks for."""
    autouse: set[str] = field(default_factory=set)


class ProjectFiles:
    """The files in and below some places. pytest's settings say which of them are tests."""

    def __init__(self, config: pytest.Config, places: Iterable[Path], plugins: Sequence[str] = ()) -> None:
        self.config, self._places = config, list(places)
        self._plugins = {name.rpartition(".")[2] for name in plugins}
        self._texts: dict[Path, str] = {}
        self._sources: dict[Path, _Source] = {}

    @cached_property
    def tests(self) -> list[Path]:
        """The files that pytest would collect, given the places."""
        patterns = self.config.getini("python_files")
        return [path for path, seen in self._files.items() if seen and (path in self._places or _matches(path, patterns))]

    @property
    def concern_layers(self) -> bool:
        """Whether pytest would find a layer's test or a check."""
        loaded = [path for path, seen in self._files.items() if (seen and path.name == _CONFTEST) or _names(path) & self._plugins]
        mentioned = self.config.getini("usefixtures") or any(
            "mcp_layers" in self._text(path) or _may_use_ours(self._text(path)) for path in self._files
        )
        return bool(mentioned) and (any(map(self._imports_us, loaded)) or any(map(self.concern_layers_in, self.tests)))

    def concern_layers_in(self, place: Path) -> bool:
        """Whether pytest would find a layer's test or a check in this file or folder."""
        if not os.path.isdir(place):
            return place.suffix == ".py" and (self.holds_layer_tests(place) or self._imports_us(place))
        conftests = (path for path, seen in self._files.items() if seen and path.name == _CONFTEST)
        below = (path for path in self.tests if path.is_relative_to(place))
        return any(self._imports_us(path) for path in conftests if place in path.parents) or any(
            map(self.concern_layers_in, below)
        )

    def _imports_us(self, path: Path) -> bool:
        """So that it may declare a check."""
        return bool(_imports(self._text(path)) & self._modules_with_checks)

    def holds_layer_tests(self, path: Path) -> bool:
        """By a marker or a fixture of ours, which may come through an import, a conftest.py or a plugin."""
        scopes = _scopes(path)
        always = self.config.getini("usefixtures")
        if always or any(_may_use_ours(self._text(scope)) for scope in scopes):
            sources = [self._source(scope) for scope in scopes]
            asked = sources[0].asked.union(always, *(source.autouse for source in sources))
            if any(source.marks for source in sources) or self._lead_to_ours(asked, scopes):
                return True
        return bool(self._plugins.union(*(_imports(self._text(scope)) for scope in scopes)) & self._modules_for_layers)

    def layers_in(self, path: Path) -> list[Layer]:
        """Going by its own words. Layer 2 is the default for a test of ours."""
        words = set(re.findall(r"\w+", self._text(path)))
        named = {*words, *(layer for fixture, layer in FIXTURES.items() if fixture in words - {"mcp_target"})}
        return [layer for layer in LAYERS if layer in named] or ["layer2"]

    def _lead_to_ours(self, names: Iterable[str], scopes: list[Path]) -> bool:
        """Many projects have an mcp_client already. One that takes ours as an argument merely wraps it."""
        pending, seen = [(name, 0) for name in names], set()
        while pending:
            name, start = wanted = pending.pop()
            if wanted in seen:
                continue
            seen.add(wanted)
            at = next((at for at in range(start, len(scopes)) if name in self._source(scopes[at]).fixtures), None)
            if at is not None:
                pending += [(other, at + 1 if other == name else 0) for other in self._source(scopes[at]).fixtures[name]]
            elif name in FIXTURES:
                return True
        return False

    @cached_property
    def _modules_for_layers(self) -> set[str]:
        def uses_ours(path: Path) -> bool:
            source = self._source(path)
            return source.marks or self._lead_to_ours([*source.asked, *source.fixtures], _scopes(path))

        mentioning = (path for path in self._files if _may_use_ours(self._text(path)))
        modules = {name for path in mentioning if uses_ours(path) for name in _names(path)}
        return self._with_importers(modules and modules | {_ANY_MODULE})

    @cached_property
    def _modules_with_checks(self) -> set[str]:
        return self._with_importers({"mcp_layers"})

    def _with_importers(self, modules: set[str]) -> set[str]:
        imports = [(_names(path), _imports(self._text(path))) for path in self._files] if modules else []
        while more := {name for names, imported in imports if imported & modules for name in names} - modules:
            modules = modules | more
        return modules

    def _text(self, path: Path) -> str:
        if path not in self._texts:
            self._texts[path] = _read(path).decode("utf-8-sig", "replace")
        return self._texts[path]

    def _source(self, path: Path) -> _Source:
        if path not in self._sources:
            self._sources[path] = _parse(_read(path), self.config.getini("python_functions"))
        return self._sources[path]

    @cached_property
    def _files(self) -> dict[Path, bool]:
        """Each Python file, and whether pytest looks at it. One that it passes over can still be imported."""
        above = (folder for place in self._places for folder in place.parents if folder.is_relative_to(self.config.rootpath))
        files = {folder / _CONFTEST: True for folder in above}
        for place in self._places:
            found = self._walk(place, True, {*place.resolve().parents}) if os.path.isdir(place) else [(place, True)]
            files |= {path: seen or files.get(path, False) for path, seen in found if path.suffix == ".py"}
        return files

    def _walk(self, folder: Path, seen: bool, above: set[Path]) -> Iterator[tuple[Path, bool]]:
        _, inner, names = next(os.walk(folder), ("", [], []))
        is_apart = folder not in self._places and (FILE_NAME in names or _VENV_SIGNS & {*names, *inner})
        if is_apart or (real := folder.resolve()) in above:
            return
        yield from ((folder / name, seen) for name in names if name.endswith(".py"))
        for name in inner:
            entered = seen and not _matches(folder / name, self.config.getini("norecursedirs"))
            if entered or not (name in _INSTALLED or name.startswith(".")):
                yield from self._walk(folder / name, entered, above | {real})


def _scopes(path: Path) -> list[Path]:
    """Where pytest looks for a file's fixtures, from the nearest."""
    return list(dict.fromkeys([path, *(folder / _CONFTEST for folder in path.parents)]))


def _may_use_ours(text: str) -> bool:
    """It spares most files the parsing."""
    return bool(_FIXTURE_WORDS.search(text) or ("mark" in text and _LAYER_WORDS.search(text)))


def _names(path: Path) -> set[str]:
    """Under which `_imports` gives this file."""
    module = path.parent if path.name == "__init__.py" else path.with_suffix("")
    return {module.name, f"{module.parent.name}.{module.name}"}


def _imports(text: str) -> set[str]:
    """The name of each module. What comes from a package need not be a module, so it is given as `package.name`."""
    found: set[str] = set()
    for origin, names, *modules in _IMPORT.findall(text):
        found.update(re.findall(r"\w+", " ".join([origin, *modules])))
        found.update([_ANY_MODULE] if re.search(r"\b(?:for|r?glob)\b", modules[-1]) else [])
        package = origin.rpartition(".")[2]
        found.update(f"{package}.{name}" if package else name for name in re.findall(r"\w+", names))
    return found


def _matches(path: Path, patterns: Iterable[str]) -> bool:
    return any(fnmatch(str(path), f"*/{pattern}") if "/" in pattern else fnmatch(path.name, pattern) for pattern in patterns)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""


def _parse(code: bytes, test_names: Sequence[str]) -> _Source:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        # Let pytest say what is wrong with it.
        return _Source(marks=_may_use_ours(code.decode("utf-8", "replace").replace("\0", "")))
    nodes = list(ast.walk(tree))
    source = _Source(marks=_has_marker(nodes), asked=_strings_given_to(nodes, "usefixtures", "getfixturevalue"))
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            asked = {one.arg for one in (*node.args.args, *node.args.kwonlyargs)}
            if decorator := next((one for one in node.decorator_list if _name(one).endswith("fixture")), None):
                given = {word.arg: getattr(word.value, "value", True) for word in getattr(decorator, "keywords", ())}
                name = str(given.get("name") or node.name)
                source.fixtures.setdefault(name, set()).update(asked, _strings_given_to(ast.walk(node), "getfixturevalue"))
                source.autouse |= {name} if given.get("autouse") else set()
            elif any(node.name.startswith(pattern) or fnmatch(node.name, pattern) for pattern in test_names):
                source.asked |= asked
    return source


def _has_marker(nodes: list[ast.AST]) -> bool:
    """As in `pytest.mark.layer2`, under any name for `mark`, or as a string."""
    aliases = {"mark"}
    for node in nodes:
        if isinstance(node, ast.alias) and node.name == "mark":
            aliases.add(node.asname or "mark")
        elif isinstance(node, ast.Assign) and _name(node.value) == "mark":
            aliases.update(target.id for target in node.targets if isinstance(target, ast.Name))
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and _name(node.value) in aliases}
    return bool((used | _strings_given_to(nodes, "add_marker", "getattr")) & MARKERS.keys())


def _name(node: ast.AST) -> str:
    """The last word of `a.b` or `a.b()`."""
    return _name(node.func) if isinstance(node, ast.Call) else getattr(node, "attr", getattr(node, "id", ""))


def _strings_given_to(nodes: Iterable[ast.AST], *functions: str) -> set[str]:
    given = (one for node in nodes if isinstance(node, ast.Call) and _name(node) in functions for one in node.args)
    return {one.value for one in given if isinstance(one, ast.Constant) and isinstance(one.value, str)}
