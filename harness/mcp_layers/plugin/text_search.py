"""Searches the files that pytest has not collected for signs of the layers. Only pytest decides which tests run."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

import pytest

from mcp_layers.discovery import FILE_NAME
from mcp_layers.model.result import LAYERS
from mcp_layers.model.settings import Layer
from mcp_layers.plugin import pytest_internals
from mcp_layers.plugin.marks import FIXTURES, MARKERS

_CONFTEST = "conftest.py"
_VENV_SIGNS = {"pyvenv.cfg", "conda-meta"}
_OUR_MARKER = re.compile(rf"(?:\bmark|@\w+|pytestmark\W+\w+)\W{{1,3}}(?:{'|'.join(MARKERS)})\b")
_OUR_IMPORT = re.compile(r"^[ \t]*(?:from|import) mcp_layers(?![\w.])", re.MULTILINE)
_ASKING_FOR_FIXTURES = re.compile(r"(?:\bdef [^\W_]\w*|\busefixtures)\(([^)]*)")
_TEST_CODE = re.compile(r"\bpytest\b|\bdef test|\bmcp_layers\b")
_AUTOUSE_FIXTURE = re.compile(r"autouse=True.*\s+(?:async )?def (\w+)")
_IMPORT_LINE = re.compile(r"^[ \t]*(?:from|import|pytest_plugins)\b(?:[^(\[\n]*[(\[][^)\]]*|.*)", re.MULTILINE)


class TextSearch:
    """The Python files in and below some places, without the folders that pytest passes over."""

    def __init__(self, config: pytest.Config, places: Iterable[Path]) -> None:
        self._config, self._places = config, list(places)
        self._texts: dict[Path, str] = {}
        self._fixtures: dict[int, list[tuple[str, tuple[str, ...]]]] = {}

    @cached_property
    def test_files(self) -> list[Path]:
        patterns = self._config.getini("python_files")
        return [path for path in self._files if path in self._places or _matches(path, patterns)]

    @cached_property
    def folders_with_python(self) -> set[Path]:
        return {folder for path in self._files for folder in path.parents}

    @cached_property
    def helper_modules(self) -> set[str]:
        """The names of the modules that have markers, fixtures or checks for other files to import."""
        helpers = [path for path in self._files if _TEST_CODE.search(self._text(path)) and self._names_something_of_ours(path)]
        return {path.parent.name if path.stem == "__init__" else path.stem for path in helpers} - {"conftest"}

    def finds_layers_in(self, place: Path) -> bool:
        """Whether this file, or a test file or conftest.py in this folder, seems to hold a layer's test or a check."""
        if not os.path.isdir(place):
            return place.suffix == ".py" and self._finds_layers_in_file(place)
        candidates = [*self.test_files, *(path for path in self._files if path.name == _CONFTEST)]
        return any(self._finds_layers_in_file(path) for path in candidates if path.is_relative_to(place))

    def layers_named_in(self, path: Path) -> list[Layer]:
        """Return the layers whose marker or fixture the file names. A test of ours that names none is in layer 2."""
        words = _words(self._text(path))
        words |= {layer for fixture, layer in FIXTURES.items() if fixture in words and fixture != "mcp_target"}
        return [layer for layer in LAYERS if layer in words] or ["layer2"]

    def _finds_layers_in_file(self, path: Path) -> bool:
        # pytest knows the fixtures of a conftest.py that it has loaded. Any other may give ours to every test below it.
        unloaded = [one for one in self._conftests_above(path) if not self._config.pluginmanager.has_plugin(str(one))]
        for file in [path, *unloaded]:
            imported = _words(" ".join(_IMPORT_LINE.findall(self._text(file))))
            if self._names_something_of_ours(file) or imported & self.helper_modules:
                return True
        return False

    def _names_something_of_ours(self, path: Path) -> bool:
        text = self._text(path)
        if _OUR_MARKER.search(text) or _OUR_IMPORT.search(text):
            return True
        above = "\n".join(map(self._text, self._conftests_above(path)))
        ours = {name for name in FIXTURES if not _defines_its_own(name, f"{text}\n{above}")}
        asked_for = _words(" ".join(_ASKING_FOR_FIXTURES.findall(text)))
        asked_for.update(self._config.getini("usefixtures"), _AUTOUSE_FIXTURE.findall(above))
        return bool(asked_for & self._with_the_fixtures_that_use(ours))

    def _with_the_fixtures_that_use(self, names: set[str]) -> set[str]:
        users = {name for name, arguments in self._known_fixtures() if names.intersection(arguments) and name not in FIXTURES}
        return names if users <= names else self._with_the_fixtures_that_use(names | users)

    def _known_fixtures(self) -> list[tuple[str, tuple[str, ...]]]:
        """They are looked up again whenever pytest has loaded another plugin or conftest.py."""
        plugins = len(self._config.pluginmanager.get_plugins())
        if plugins not in self._fixtures:
            self._fixtures = {plugins: pytest_internals.known_fixtures(self._config)}
        return self._fixtures[plugins]

    def _conftests_above(self, path: Path) -> list[Path]:
        return [folder / _CONFTEST for folder in path.parents if folder.is_relative_to(self._config.rootpath)]

    def _text(self, path: Path) -> str:
        if path not in self._texts:
            try:
                self._texts[path] = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
            except OSError:
                self._texts[path] = ""
        return self._texts[path]

    @cached_property
    def _files(self) -> list[Path]:
        found = [place for place in self._places if place.suffix == ".py"]
        for place in filter(os.path.isdir, dict.fromkeys(self._places)):
            found += self._walk(place, set(place.resolve().parents))
        return list(dict.fromkeys(found))

    def _walk(self, folder: Path, above: set[Path]) -> Iterator[Path]:
        """Follow links as pytest does, but not in circles. Leave out environments, and folders with their own configuration."""
        _, inner, names = next(os.walk(folder), ("", [], []))
        is_apart = folder not in self._places and (FILE_NAME in names or _VENV_SIGNS & {*names, *inner})
        real = folder.resolve()
        if is_apart or real in above:
            return
        yield from (folder / name for name in names if name.endswith(".py"))
        for name in inner:
            if not _matches(folder / name, self._config.getini("norecursedirs")):
                yield from self._walk(folder / name, above | {real})


def _defines_its_own(fixture: str, text: str) -> bool:
    """Many projects have an mcp_client already. One that takes ours as an argument only wraps it."""
    definition = rf"(?:def {fixture}|name=.{fixture}\b.*\s+(?:async )?def \w+)\(([^)]*)"
    return any(fixture not in _words(arguments) for arguments in re.findall(definition, text))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _matches(path: Path, patterns: Iterable[str]) -> bool:
    return any(fnmatch(str(path), f"*/{pattern}") if "/" in pattern else fnmatch(path.name, pattern) for pattern in patterns)
