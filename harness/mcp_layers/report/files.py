"""Writes the reports, each whole or not at all, and reads stored files back."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from mcp_layers.model.result import FORMAT, Result
from mcp_layers.paths import relative_name
from mcp_layers.report import junit, lcov, markdown, page
from mcp_layers.report.text import plain
from mcp_layers.runtime.saving import beside, replace_file

Stored = TypeVar("Stored", bound=BaseModel)

_DEFAULTS = {
    "json": "reports/result.json",
    "html": "reports/report.html",
    "junit": "reports/junit.xml",
    "lcov": "reports/coverage.lcov",
}
# How each of our reports begins, in every version.
_OURS = re.compile(
    r'\s*\{\s*"format": ?\d+,\s*"partial":|<\?xml [^>]*>\s*<testsuites name="mcp-layers"'
    r"|<!doctype html>.*· mcp-layers</title>|## \S+ mcp-layers, "
    rf"|{lcov.FIRST_LINE}",
    re.DOTALL,
)


class CannotWrite(Exception):
    """A report could not be written or removed. The message is one line for the user."""


class BadFile(Exception):
    """A stored file could not be used. The message is one line for the user."""


@dataclass(frozen=True)
class Destinations:
    json: Path
    html: Path
    junit: Path
    markdown: Path | None = None
    lcov: Path | None = None
    defaults: tuple[str, ...] = ()
    """The fields that the user did not name, where a file may be someone else's."""

    @classmethod
    def named(cls, folder: Path, json: str | None, html: str | None, junit: str | None, markdown: str | None) -> "Destinations":
        """From a command's options, with the default for each that is not given."""
        given = {"json": json, "html": html, "junit": junit, "lcov": None}
        paths = {kind: folder / (name or _DEFAULTS[kind]) for kind, name in given.items()}
        defaults = tuple(kind for kind, name in given.items() if not name)
        return cls(**paths, markdown=folder / markdown if markdown else None, defaults=defaults)

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.json, self.html, self.junit, self.markdown, self.lcov) if path]

    @property
    def with_alternatives(self) -> list[Path]:
        return [*self.paths, *(beside(getattr(self, kind)) for kind in self.defaults)]

    def without_lcov(self) -> "Destinations":
        return replace(self, lcov=None, defaults=tuple(kind for kind in self.defaults if kind != "lcov"))

    def avoiding_others(self) -> "Destinations":
        """Beside each default path that another's file holds now. Ask late, since a test runner may write there."""
        moved: dict[str, Any] = {kind: beside(path) for kind in self.defaults if _is_anothers(path := getattr(self, kind))}
        return replace(self, **moved)

    def notes(self, start: Path) -> list[str]:
        """What to tell the user of `avoiding_others`."""
        moves = zip(self.paths, self.avoiding_others().paths, strict=True)
        return [
            plain(f"{relative_name(usual, start)} is not ours and stays as it is. Ours is {relative_name(ours, start)}.")
            for usual, ours in moves
            if usual != ours and (usual != self.lcov or ours.exists())
        ]


def remove(destinations: Destinations) -> None:
    """Remove an earlier run's reports, so that none outlives a run that dies."""
    _each([(path, _remove) for path in destinations.with_alternatives])


def write(result: Result, destinations: Destinations) -> None:
    destinations = destinations.avoiding_others()
    defaults = [getattr(destinations, kind) for kind in destinations.defaults]

    def writer(render: Callable[[Result], str]) -> Callable[[Path], None]:
        def step(path: Path) -> None:
            if path in defaults and _is_anothers(path):
                raise CannotWrite(plain(f"cannot write {path}: the file that is there is not ours"))
            save(path, render(result))

        return step

    def append_summary(path: Path) -> None:
        with path.open("ab") as stream:
            stream.write(_encoded(f"\n{markdown.render(result)}"))

    step_summary = os.environ.get("GITHUB_STEP_SUMMARY")
    _each(
        [
            (destinations.json, writer(_json)),
            (destinations.junit, writer(junit.render)),
            (destinations.html, writer(page.render)),
            (destinations.lcov if lcov.has_lines(result) else None, writer(lcov.render)),
            (destinations.markdown, writer(markdown.render)),
            (Path(step_summary) if step_summary else None, append_summary),
        ]
    )


def save(path: Path, text: str) -> None:
    """Write one file, whole or not at all."""
    try:
        if _is_stream(path):
            with path.open("ab") as stream:
                stream.write(_encoded(text))
        else:
            replace_file(path, _encoded(text))
    except OSError as error:
        raise _cannot_write(path, error) from None


def read(path: Path) -> Result:
    return load(path, Result, "result", holds="targets")


def load(path: Path, shape: type[Stored], kind: str, *, holds: str) -> Stored:
    """A JSON file of ours, which has a format number and the key `holds`."""
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise BadFile(plain(f"cannot read the {kind} {path}: {error.strerror}")) from None
    except (ValueError, RecursionError) as error:
        raise BadFile(plain(f"the {kind} {path} is not JSON: {error}")) from None
    version = data.get("format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise BadFile(
            plain(f"the {kind} {path} has format {version}, and this version reads {FORMAT}: upgrade pytest-mcp-layers")
        )
    if version != FORMAT or holds not in data:
        raise BadFile(plain(f'{path} is not a {kind} of mcp-layers: it needs "format": {FORMAT} and "{holds}"'))
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadFile(plain(f"the {kind} {path} is wrong at {'.'.join(map(str, first['loc']))}: {first['msg']}")) from None


def _json(result: Result) -> str:
    # A server can send lone surrogates, which pydantic refuses to write, and NaN, which is not JSON.
    loose = _encoded(json.dumps(result.model_dump(), ensure_ascii=False, default=str))
    return to_json(json.loads(loose, parse_constant=str), indent=2).decode() + "\n"


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "replace")


def _is_stream(path: Path) -> bool:
    """/dev/null, /dev/stdout and pipes are written to, and never replaced."""
    return str(path).startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file())


def _is_anothers(path: Path) -> bool:
    """An empty file holds nothing to lose, and may be one that `_remove` emptied."""
    if not os.path.isfile(path):
        return os.path.isdir(path)
    try:
        with path.open("rb") as file:
            head = file.read(4096).decode("utf-8", "replace").removeprefix("\ufeff")
    except OSError:
        return True
    return bool(head) and not _OURS.match(head)


def _remove(path: Path) -> None:
    if path.exists() and not _is_stream(path) and not _is_anothers(path):
        try:
            path.resolve().unlink()
        except PermissionError:
            # In a read-only folder the file may still be emptied.
            path.write_bytes(b"")
            raise


def _cannot_write(path: Path, error: OSError) -> CannotWrite:
    reason = "a file stands where its folder should be" if isinstance(error, FileExistsError) else error.strerror
    return CannotWrite(plain(f"cannot write {path}: {reason}"))


def _each(steps: list[tuple[Path | None, Callable[[Path], None]]]) -> None:
    """One file's failure does not cost the others."""
    failures = []
    for path, step in steps:
        try:
            if path:
                step(path)
        except CannotWrite as failure:
            failures.append(failure)
        except OSError as error:
            failures.append(_cannot_write(path or Path(), error))
    if failures:
        raise failures[0]
