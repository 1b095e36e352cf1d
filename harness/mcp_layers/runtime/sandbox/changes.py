"""Which files a server has changed, as read from the upper folders of the sandbox's overlays."""

import hashlib
import os
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

Change = Literal["created", "changed", "deleted"]
Snapshot = Mapping[Path, str | None]
"""For each path that has been touched, a digest of what is there, or None if nothing is."""

_FOLDER = "folder"
# A runtime writes these by itself.
_NOT_THE_SERVERS = ("__pycache__", "hsperfdata_", "node-compile-cache")
_CLOCK_STEP_NS = 20_000_000
_MOST_COMPARED = 64 << 20
"""A larger file is told by its size and its time."""


class Changes:
    """Contents are compared, because an overlay copies a file as soon as it is opened for writing."""

    def __init__(self) -> None:
        self._digests: dict[tuple[int, ...], str] = {}

    def snapshot(self, uppers: Mapping[Path, Path]) -> Snapshot:
        return {path: digest for folder, upper in uppers.items() for path, digest in self._below(folder, upper)}

    def between(self, before: Snapshot, after: Snapshot) -> dict[Path, Change]:
        changes: dict[Path, Change] = {}
        for path in sorted({path for path, _ in before.items() ^ after.items()}):
            old, new = self._held(before, path), self._held(after, path)
            if old != new:
                changes[path] = "created" if old is None else "deleted" if new is None else "changed"
        return changes

    def _held(self, snapshot: Snapshot, path: Path) -> str | None:
        if path in snapshot:
            return snapshot[path]
        is_in_a_folder = all(snapshot.get(parent, _FOLDER) == _FOLDER for parent in path.parents)
        return self._digest(path) if is_in_a_folder else None

    def _below(self, folder: Path, upper: Path, hides_the_original: bool = False) -> Iterator[tuple[Path, str | None]]:
        names = _names_in(upper)
        if hides_the_original:
            yield from ((folder / name, None) for name in _names_in(folder) - names)
        for name in names:
            digest = self._digest(upper / name)
            yield folder / name, digest
            if digest == _FOLDER:
                yield from self._below(folder / name, upper / name, hides_the_original or _was_made_anew(upper / name))

    def _digest(self, path: Path) -> str | None:
        try:
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                return _FOLDER
            if stat.S_ISCHR(status.st_mode):
                return None  # This is how an overlay marks a deletion.
            if stat.S_ISLNK(status.st_mode):
                return f"link to {path.readlink()}"
            return self._of_content(path, status) if stat.S_ISREG(status.st_mode) else "special"
        except OSError:
            return None

    def _of_content(self, path: Path, status: os.stat_result) -> str:
        key = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
        if key in self._digests:
            return self._digests[key]
        # A second write within one step of the clock would leave the key as it is.
        has_settled = time.time_ns() - status.st_ctime_ns > _CLOCK_STEP_NS
        if status.st_size > _MOST_COMPARED:
            return f"{status.st_size} bytes from {status.st_mtime_ns}"
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha1").hexdigest()
        if has_settled:
            self._digests[key] = digest
        return digest


def _names_in(folder: Path) -> set[str]:
    with suppress(OSError):
        return {name for name in os.listdir(folder) if not name.startswith(_NOT_THE_SERVERS)}
    return set()


def _was_made_anew(upper: Path) -> bool:
    with suppress(OSError):
        return os.getxattr(upper, "user.overlay.opaque") == b"y"
    return False
