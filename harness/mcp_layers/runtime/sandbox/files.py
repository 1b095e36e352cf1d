"""The sandbox's files: every folder of this machine under an overlay, whose writes go to a capped disk in memory.

A read-only mount would not do, because a socket file on one can still be connected to. Under an overlay it cannot.

The kernel refuses an overlay on a folder that has mounts below it. Such a folder is rebuilt in the `cover`, with an overlay on
each of its subfolders. The cover is a tree of our own that lies over the machine's files, and holds the files that we replace.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mcp_layers.runtime.sandbox.namespaces import Caps, Namespaces, NoSandbox

# No server is given this folder of the machine, so our mounts can lie there and leave nothing behind.
_BASE = Path("/dev/pts")
_COVER, _WRITTEN = _BASE / "cover", _BASE / "written"
_ROOT = _WRITTEN / "root"
_TOP = Path("/")
_MADE_ANEW = {Path("/proc"), Path("/sys"), Path("/dev")}
_SHARED_MEMORY = Path("/dev/shm")
_LARGEST_COPIED = 1 << 20


class Files:
    def __init__(self, inside: Namespaces, caps: Caps, written_to: Iterable[Path], replaced: Mapping[Path, bytes | None]) -> None:
        """`replaced` has files with their new content, and folders with None, which makes them look empty."""
        self._inside, self._caps, self._replaced = inside, caps, replaced
        self._mounts = _mounts()
        self._above_a_mount = {parent for place in self._mounts for parent in place.parents}
        self._overlaid: list[Path] = []
        self._rebuilt: dict[Path, set[str]] = {}
        """For each rebuilt folder, the names in it that we have taken over."""
        self._large_files: list[Path] = []
        """Those in rebuilt folders that are not copied. They can only be read."""
        self.uppers: dict[Path, Path] = {}
        """For each overlaid folder, where we find what has been written in it."""
        inside.mount("tmpfs", _BASE, "mode=700")
        inside.reach(_WRITTEN).mkdir()
        self._rebuild(_TOP)
        self._take(_SHARED_MEMORY)
        # Only a folder that is ours can be copied up for a write, so the ones on the way have to be in the cover.
        for folder in written_to:
            self._cover_folder(folder)
        for path, content in replaced.items():
            if content is None:
                self._cover_folder(path)
            else:
                (self._cover_folder(path.parent) / path.name).write_bytes(content)
        self._mount()

    @property
    def arguments(self) -> list[str]:
        """Those that make bubblewrap show these files."""
        arguments = ["--bind", str(_ROOT), "/", "--proc", "/proc", "--ro-bind-try", "/sys", "/sys", "--dev", "/dev"]
        arguments += ["--bind", f"{_ROOT}{_SHARED_MEMORY}", str(_SHARED_MEMORY), "--remount-ro", "/dev"]
        for file in self._large_files:
            arguments += ["--ro-bind-try", str(file), str(file)]
        return arguments

    @property
    def are_full(self) -> bool:
        disk = os.statvfs(self._inside.reach(_WRITTEN))
        return disk.f_bavail == 0 or disk.f_favail == 0

    def catch_up(self) -> None:
        """Take over what has appeared in the rebuilt folders, such as {tmp}. Only processes that start later see it."""
        known = len(self._overlaid)
        for folder in list(self._rebuilt):
            self._rebuild(folder)
        self._overlay_each(self._overlaid[known:])

    def reset(self) -> None:
        """Forget all that has been written. No server may be running."""
        self._inside.unmount(_WRITTEN)
        self._mount()

    def _in_cover(self, path: Path) -> Path:
        return self._inside.reach(_COVER / path.relative_to(_TOP))

    def _cover_folder(self, folder: Path) -> Path:
        covered = self._in_cover(folder)
        if not covered.exists():
            if folder != _TOP:
                self._cover_folder(folder.parent)
            _make_like(covered, folder)
        return covered

    def _take(self, folder: Path) -> None:
        self._cover_folder(folder)
        # To look into an automatic mount would set it off, and that can take minutes.
        if folder in _MADE_ANEW or folder in self._replaced or self._mounts.get(folder) == "autofs":
            return
        if folder in self._above_a_mount:
            self._rebuild(folder)
        else:
            self._overlaid.append(folder)

    def _rebuild(self, folder: Path) -> None:
        covered, taken = self._cover_folder(folder), self._rebuilt.setdefault(folder, set())
        for name in set(os.listdir(folder) if os.access(folder, os.R_OK | os.X_OK) else []) - taken:
            taken.add(name)
            path = folder / name
            with suppress(OSError):
                mode = path.lstat().st_mode
                if stat.S_ISDIR(mode):
                    self._take(path)
                elif stat.S_ISLNK(mode):
                    (covered / name).symlink_to(path.readlink())
                elif stat.S_ISSOCK(mode):
                    os.mknod(covered / name, mode)
                elif stat.S_ISREG(mode) and path not in self._replaced:
                    self._take_file(path, covered / name)

    def _take_file(self, file: Path, covered: Path) -> None:
        if file.stat().st_size <= _LARGEST_COPIED:
            shutil.copyfile(file, covered)
            covered.chmod(stat.S_IMODE(file.stat().st_mode))
        else:
            covered.touch()
            self._large_files.append(file)

    def _mount(self) -> None:
        self._inside.mount("tmpfs", _WRITTEN, f"mode=700,size={self._caps.written},nr_inodes={self._caps.files}")
        self._inside.reach(_ROOT).mkdir()
        self.uppers = {}
        try:
            self._overlay(_TOP, shows_the_machine=False)
        except OSError as error:
            raise NoSandbox(f"this machine does not let us mount an overlay ({error})") from None
        self._overlay_each(self._overlaid)
        for folder in sorted(path for path, content in self._replaced.items() if content is None):
            self._overlay(folder, shows_the_machine=False)

    def _overlay_each(self, folders: list[Path]) -> None:
        for folder in folders:
            # One that we may not read, or of a kind that takes no overlay, stays empty.
            with suppress(OSError):
                self._overlay(folder, shows_the_machine=True)

    def _overlay(self, folder: Path, *, shows_the_machine: bool) -> None:
        upper, work = _WRITTEN / f"upper-{len(self.uppers)}", _WRITTEN / f"work-{len(self.uppers)}"
        self.uppers[folder] = self._inside.reach(upper)
        _make_like(self.uppers[folder], folder)
        self._inside.reach(work).mkdir()
        layers = [_COVER / folder.relative_to(_TOP), folder] if shows_the_machine else [_COVER / folder.relative_to(_TOP)]
        lower = ":".join(re.sub(r"[\\,:]", r"\\\g<0>", str(layer)) for layer in layers)
        options = f"lowerdir={lower},upperdir={upper},workdir={work},userxattr"
        self._inside.mount("overlay", _ROOT / folder.relative_to(_TOP), options)


def _make_like(folder: Path, original: Path) -> None:
    folder.mkdir()
    with suppress(OSError):
        folder.chmod(stat.S_IMODE(original.stat().st_mode) | stat.S_IRWXU)


def _mounts() -> dict[Path, str]:
    """Return the type of what is mounted at each place."""
    mounts = {}
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, place, kind, *_ = line.split(b" ")
        place = re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), place)
        mounts[Path(os.fsdecode(place))] = kind.decode()
    return mounts
