"""Copies the folder that `tmp_from` names, so that no way leads from the copy to the user's own files."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from mcp_layers.runtime.backend import Unavailable

_MOST_LINKED_FILES = 10_000
_MOST_LINKED_BYTES = 2**28
_WHOLE_LINE = re.compile(rb"\A([^\r\n]+)")
_WORKTREE = re.compile(rb'(?m)^\s*worktree = "?([^"\r\n]+)')
_GITS_LINKS = {
    ".git": re.compile(rb"\Agitdir: ([^\r\n]+)"),
    "gitdir": _WHOLE_LINE,
    "commondir": _WHOLE_LINE,
    "config": _WORKTREE,
    "config.worktree": _WORKTREE,
}
"""The files in which git names the other half of a worktree or a submodule, each with the place of that path."""


def copy(original: Path, tmp: Path, elsewhere: Path) -> None:
    """What a link names outside the original is copied to `elsewhere`, so that the link still leads out."""
    try:
        if tmp.is_relative_to(original.resolve()):
            raise OSError("it holds the temporary folder itself")
        _Copies(elsewhere).add_folder(original.resolve(), tmp)
    except OSError as error:
        remove(tmp)
        message = f"`tmp_from` names {original}, which cannot be copied: {error}"
        raise Unavailable(message, "It is a folder, relative to the configuration file.") from None


def remove(copy: Path) -> None:
    """Remove it whole, although a folder that is read-only in the original is so in the copy too."""
    for folder, _, _ in os.walk(copy):
        with suppress(OSError):
            os.chmod(folder, stat.S_IRWXU)
    shutil.rmtree(copy, ignore_errors=True)


@contextmanager
def _writable(path: Path) -> Iterator[None]:
    mode = path.stat().st_mode
    path.chmod(mode | stat.S_IWUSR)
    yield
    path.chmod(mode)


class _Copies:
    def __init__(self, elsewhere: Path) -> None:
        self._elsewhere = elsewhere
        self._copies: dict[Path, Path] = {}
        self._linked_files = self._linked_bytes = 0

    def add_folder(self, original: Path, copy: Path) -> None:
        shutil.copytree(original, copy, symlinks=True, dirs_exist_ok=True)
        self._copies[original] = copy
        # In order, so that each copy has the same place in every run.
        for path in sorted(copy.rglob("*")):
            if path.is_symlink():
                self._redirect_link(original / path.relative_to(copy), path, copy)
            else:
                self._redirect_git(original / path.relative_to(copy), path)

    def _redirect_link(self, source: Path, link: Path, folder: Path) -> None:
        meant = Path(os.path.realpath(source))
        destination = self._copy_of(meant, source)
        if Path(os.path.realpath(link)) != destination:
            way = os.path.relpath(destination, link.parent) if destination.is_relative_to(folder) else destination
            with _writable(link.parent):
                link.unlink()
                link.symlink_to(way, meant.is_dir())

    def _redirect_git(self, source: Path, file: Path) -> None:
        is_gits = file.name == ".git" or (file.name in _GITS_LINKS and (source.parent / "HEAD").is_file())
        if not (is_gits and file.is_file()):
            return
        text = file.read_bytes()
        if found := _GITS_LINKS[file.name].search(text):
            meant = Path(os.path.realpath(source.parent / os.fsdecode(found[1])))
            if (meant / "commondir").is_file():
                # A worktree's own folder has to stay within its repository, so that is copied first.
                self._copy_of((meant / os.fsdecode((meant / "commondir").read_bytes().strip())).resolve(), source)
            destination = os.fsencode(self._copy_of(meant, source).as_posix())
            with _writable(file), file.open("r+b") as opened:  # Windows does not let a hidden file be made anew.
                opened.write(text[: found.start(1)] + destination + text[found.end(1) :])
                opened.truncate()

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
            self._redirect_git(meant, copy)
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
