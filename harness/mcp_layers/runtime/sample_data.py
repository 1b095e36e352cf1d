"""Copies the folder that `tmp_from` names, so that no way leads from the copy to the user's own files."""

import os
import shutil
from itertools import chain
from pathlib import Path

from mcp_layers.runtime.backend import Unavailable

_MOST_LINKED_FILES = 10_000
_MOST_LINKED_BYTES = 2**28


def copy(original: Path, tmp: Path, elsewhere: Path) -> None:
    """What a link names outside the original is copied to `elsewhere`, so that the link still leads out."""
    try:
        if tmp.is_relative_to(original.resolve()):
            raise OSError("it holds the temporary folder itself")
        _Copies(elsewhere).add_folder(original.resolve(), tmp)
    except OSError as error:
        shutil.rmtree(tmp, ignore_errors=True)
        message = f"`tmp_from` names {original}, which cannot be copied: {error.strerror or error}"
        raise Unavailable(message, "It is a folder, relative to the configuration file.") from None


class _Copies:
    def __init__(self, elsewhere: Path) -> None:
        self._elsewhere = elsewhere
        self._copies: dict[Path, Path] = {}
        self._linked_files = self._linked_bytes = 0

    def add_folder(self, original: Path, copy: Path) -> None:
        shutil.copytree(original, copy, symlinks=True, dirs_exist_ok=True)
        self._copies[original] = copy
        for link in list(filter(Path.is_symlink, copy.rglob("*"))):
            source = original / link.relative_to(copy)
            meant = Path(os.path.realpath(source))
            destination = self._copy_of(meant, source)
            if Path(os.path.realpath(link)) != destination:
                link.unlink()
                link.symlink_to(os.path.relpath(destination, link.parent), meant.is_dir())

    def _copy_of(self, meant: Path, link: Path) -> Path:
        for original, copy in self._copies.items():
            if meant.is_relative_to(original):
                return copy / meant.relative_to(original)
        if meant.exists() and not (meant.is_dir() or meant.is_file()):
            return meant  # A device such as /dev/null holds no data.
        self._count(meant, link)
        copy = self._copies[meant] = self._elsewhere / str(len(self._copies)) / meant.name
        copy.parent.mkdir(parents=True)
        if meant.is_dir():
            self.add_folder(meant, copy)
        elif meant.is_file():
            shutil.copy2(meant, copy)
        return copy

    def _count(self, meant: Path, link: Path) -> None:
        if self._elsewhere.is_relative_to(meant):
            raise OSError(f"the link {link} leads to {meant}, which holds the temporary folder itself")
        for path in filter(os.path.lexists, chain([meant], meant.rglob("*"))):
            self._linked_files += 1
            self._linked_bytes += path.lstat().st_size
            if self._linked_files > _MOST_LINKED_FILES or self._linked_bytes > _MOST_LINKED_BYTES:
                limit = f"{_MOST_LINKED_FILES:,} files or {_MOST_LINKED_BYTES >> 20} MiB"
                raise OSError(f"with {link}, its links lead out to more than {limit}")
