"""Remembers what a build read, so that it can be skipped. Whatever is in doubt counts as changed."""

import glob
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_NEVER_READ = (".git", ".mcp-layers", "__pycache__")
_DAY = 86_400
_LONG_AGO = 3660 * _DAY
"""In January 1980, since a zip file cannot hold an earlier date."""


def matching(patterns: Iterable[str], folder: Path, *, hidden: bool = False) -> list[Path]:
    # A name such as out[1].xml is also taken as it stands.
    forms = {form for pattern in patterns for form in (pattern, glob.escape(pattern))}
    names = (name for form in forms for name in glob.glob(form, root_dir=folder, recursive=True, include_hidden=hidden))
    return sorted({folder / name for name in names})


def sources_matching(pattern: str, folder: Path) -> list[Path]:
    """Return what a pattern matches, also under names that begin with a dot, except in the folders that tools keep there."""
    visible = set(matching([pattern], folder))
    above = {folder, *folder.parents}

    @cache
    def is_in_a_tools_folder(path: Path) -> bool:
        if path in above or path == path.parent:
            return False
        is_cache = os.path.isfile(path / "CACHEDIR.TAG")
        return path.name in _NEVER_READ or is_cache or is_installed(path) or is_in_a_tools_folder(path.parent)

    return [path for path in matching([pattern], folder, hidden=True) if path in visible or not is_in_a_tools_folder(path)]


def files_under(folder: Path, skip: Callable[[Path], bool] = lambda folder: False) -> Iterator[Path]:
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name not in _NEVER_READ and not skip(Path(parent, name)))
        yield from (Path(parent, name) for name in names)


def is_installed(folder: Path) -> bool:
    """Whether it holds other people's packages, which are too many to look at."""
    return folder.name == "node_modules" or os.path.isfile(folder / "pyvenv.cfg")


def fingerprint(files: Iterable[Path], *settings: object) -> str | None:
    """None if a file cannot be read."""
    digest = hashlib.sha256(ascii(settings).encode())
    try:
        for path in sorted(set(files)):
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(os.fsencode(path) + hashlib.file_digest(file, "sha256").digest())
    except OSError:
        return None
    return digest.hexdigest()


def version_of(path: Path) -> tuple[int, int, int] | None:
    """Differs whenever the file is written again, even with the same content."""
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size, status.st_ino
    return None


@contextmanager
def backdated(outputs: Iterable[Path], sources: Iterable[Path]) -> Iterator[None]:
    """Make outputs look older than every source, so that a tool which goes by dates writes them again.

    Unlike cleaning, this loses nothing. What has not been written at the end gets its date back.
    """
    oldest = min([_LONG_AGO, *(version[0] // 10**9 - _DAY for version in map(version_of, sources) if version)])
    dates = {}
    for path in outputs:
        with suppress(OSError):
            if path.is_file() and not path.is_symlink():
                status = path.stat()
                os.utime(path, (status.st_atime, oldest))
                dates[path] = version_of(path), (status.st_atime_ns, status.st_mtime_ns)
    try:
        yield
    finally:
        for path, (version, times) in dates.items():
            if version_of(path) == version:
                with suppress(OSError):
                    os.utime(path, ns=times)


class Stamp:
    """Text kept between runs. Where it cannot be written, builds are just never skipped."""

    def __init__(self, folder: Path, *key: object) -> None:
        self._path = folder / ".mcp-layers" / "cache" / hashlib.sha256(ascii(key).encode()).hexdigest()[:24]

    def get(self) -> str | None:
        with suppress(OSError):
            # One that we cannot erase would outlive a failed build.
            return os.fsdecode(self._path.read_bytes()) if os.access(self._path, os.W_OK) else None
        return None

    def holds(self, value: str | None) -> bool:
        return value is not None and self.get() == value

    def set(self, value: str | None) -> None:
        with suppress(OSError):
            self._path.unlink(missing_ok=True)
            if value is not None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.with_name(".gitignore").write_bytes(b"*\n")
                self._path.write_bytes(os.fsencode(value))
