"""Which of a project's Python files concern the layers, as far as can be told without importing them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mcp_layers.discovery import FILE_NAME

_CONFTEST = "conftest.py"
_NOT_THE_USERS = {"node_modules", "site-packages", "venv", "target", "build", "dist", "__pycache__"}
_MARKER = re.compile(rb"""mark\.(?:layer[123]|mcp_target)\b|(?<!layer=)["']layer[123]["']""")
_FIXTURE = re.compile(rb"""[(,]\s*["']?(mcp_(?:client|agent|target))["']?\s*(?=[,:)])""")
_IMPORT = re.compile(rb"(?m)^\s*(?:(?:from|import) .*|pytest_plugins\b[^\])]*)")


def mentions_layers(path: Path) -> bool:
    """Whether it can hold a layer's test or a check."""
    return _uses_layers(path) or bool(re.search(rb"\bmcp_layers\b", _read(path)))


def concerned(top: Path) -> set[Path]:
    """Those that mention the layers, and those that can get a marker or a fixture from an import or a conftest.py."""
    files = list(_test_files(top))
    users = set(filter(_uses_layers, files))
    modules = {os.fsencode(path.stem) for path in users}
    users |= {path for path in files if modules & set(re.findall(rb"\w+", b" ".join(_IMPORT.findall(_read(path)))))}
    folders = {path.parent for path in users if path.name == _CONFTEST}
    return {path for path in files if path in users or folders & set(path.parents) or mentions_layers(path)}


def _uses_layers(path: Path) -> bool:
    text = _read(path)
    return bool(_MARKER.search(text)) or any(not _has_its_own(path, name) for name in set(_FIXTURE.findall(text)))


def _has_its_own(path: Path, fixture: bytes) -> bool:
    """Many projects have an mcp_client already. One that takes ours as an argument merely wraps it."""
    definition = re.compile(rb"\bdef %b\((?![^)]*\b%b\b)" % (fixture, fixture))
    return any(definition.search(_read(file)) for file in (path, *(folder / _CONFTEST for folder in path.parents)))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _test_files(top: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(top):
        if folder != str(top) and (FILE_NAME in names or "pyvenv.cfg" in names):
            inner.clear()
            continue
        inner[:] = [name for name in inner if name not in _NOT_THE_USERS and not name.startswith(".")]
        for name in names:
            if name.endswith(".py") and "test" in os.path.relpath(os.path.join(folder, name), top).lower():
                yield Path(folder, name)
