"""Tells the user's edits from what a round writes, though the system does not say who has changed a file.

Between rounds, any change is the user's. During one, builds, tests and servers write too, so only a source counts.
"""

import glob
import os
import sys
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from watchfiles import Change

from mcp_layers.cli.watch.observer import Event
from mcp_layers.runtime.fingerprint import fingerprint

_SOURCES = {
    *(".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".java", ".kt", ".kts", ".scala", ".groovy"),
    *(".go", ".rs", ".cs", ".rb", ".php", ".swift", ".c", ".cpp", ".h", ".sh"),
    *(".toml", ".ini", ".cfg", ".yaml", ".yml", ".properties", ".gradle", ".csproj"),
    *("pom.xml", "package.json", "tsconfig.json", "go.mod", "Makefile", "Dockerfile", ".env"),
}
_BUILD_FOLDERS = {"build", "dist", "out", "target", "obj"}
_MOST_ROUNDS_IN_A_ROW = 3


def is_source(path: Path) -> bool:
    return path.suffix in _SOURCES or path.name in _SOURCES


class Changes:
    def __init__(self) -> None:
        self._contents: dict[Path, str | None] = {}
        """A fingerprint of each source that has changed so far."""
        self._saved: set[Path] = set()
        """The sources that were changed between rounds, and so are surely the user's."""
        self._rounds_in_a_row: Counter[Path] = Counter()
        """For the others, in how many rounds in a row they have been written."""
        self._now_written: set[Path] = set()
        self._ended = 0
        self.always_written: list[Path] = []
        """Sources that have just turned out to be written by every round."""

    def round_ended(self, nanoseconds: int) -> None:
        self._rounds_in_a_row = Counter({path: self._rounds_in_a_row[path] for path in self._now_written})
        self._ended, self._now_written = nanoseconds, set()

    def edits(self, events: Collection[Event], roots: Collection[Path], written: Collection[Path]) -> set[Path]:
        """Return the changed paths that are the user's edits. `written` is what a round is known to write."""
        edits = set()
        for path in {path for _, path in events}:
            _forget_bytecode(path)
            if self._is_edit(path, events, roots, is_written=path in written and path not in self._saved):
                edits.add(path)
        return edits

    def _is_edit(self, path: Path, events: Collection[Event], roots: Collection[Path], *, is_written: bool) -> bool:
        try:
            status = path.stat()
        except OSError:
            self._contents.pop(path, None)
            was_passing = (Change.added, path) in events and path not in self._saved
            return is_source(path) and not (was_passing or is_written or _is_built(path, roots))
        is_new_folder = path.is_dir() and (Change.added, path) in events and any(map(is_source, path.iterdir()))
        if _is_our_output(status) or not (path.is_file() or is_new_folder):
            return False
        is_between_rounds = max(status.st_ctime_ns, status.st_mtime_ns if sys.platform == "win32" else 0) > self._ended
        if not is_source(path):
            return is_between_rounds and not is_written
        before, self._contents[path] = self._contents.get(path), fingerprint([path])
        if is_between_rounds:
            self._saved.add(path)
            return True
        if path not in self._saved and (is_written or _is_built(path, roots) or self._is_always_written(path)):
            return False
        return self._contents[path] != before

    def _is_always_written(self, path: Path) -> bool:
        if path not in self._now_written:
            self._now_written.add(path)
            self._rounds_in_a_row[path] += 1
            if self._rounds_in_a_row[path] == _MOST_ROUNDS_IN_A_ROW:
                self.always_written.append(path)
        return self._rounds_in_a_row[path] >= _MOST_ROUNDS_IN_A_ROW


def _is_built(path: Path, roots: Collection[Path]) -> bool:
    folders = [path.relative_to(root).parts for root in roots if path.is_relative_to(root)]
    return any(_BUILD_FOLDERS.intersection(parts) and "src" not in parts for parts in folders)


def _is_our_output(status: os.stat_result) -> bool:
    """Whether our own output goes to this file, as with `> watch.txt`."""
    with suppress(OSError):
        return any(os.path.samestat(status, os.fstat(descriptor)) for descriptor in (1, 2))
    return False


def _forget_bytecode(path: Path) -> None:
    """Python and pytest trust bytecode while its source keeps its size and its date in seconds, as after a quick edit."""
    if path.suffix == ".py":
        for cached in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc"):
            with suppress(OSError):
                cached.unlink()
