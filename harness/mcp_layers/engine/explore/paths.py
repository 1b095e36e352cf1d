"""Paths for an argument: in the folders that the server was given and in its working folder, existing and new."""

import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from mcp_layers.engine.explore.steps import NEW
from mcp_layers.engine.explore.tools import Slot, Tool
from mcp_layers.engine.explore.words import FOLDERS, PATHS, Role
from mcp_layers.engine.probe import Probe
from mcp_layers.model.reply import Reply
from mcp_layers.model.secrets import names_a_secret

_MOST_FOLDERS = 3
_MOST_FILES = 40
_MOST_OF_A_FOLDER = 500
_MOST_OF_A_FILE = 2**20
# A server whose program we had overwritten or taken away would fail for no fault of its own.
_CODE = {".py", ".pyc", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".jar", ".class", ".so", ".node", ".wasm", ".dll", ".go", ".rb"}
_PROGRAMS = _CODE | {".toml", ".lock", ".mod", ".sum", ".sh", ".properties", ".pem", ".key", ".crt", ".env"}
_NOT_DATA = {"node_modules", "__pycache__", "reports", "venv", "target", "build", "dist", "package.json", "package-lock.json"}
_OF_THE_RUNTIME = re.compile(r"(?:PYTHON|NODE_|CLASS|GO|LD_LIBRARY_)?PATH|(?:JAVA_|PYTHON)?HOME|VIRTUAL_ENV|UV_.*")
_SUFFIX = re.compile(r"(?<![\w/])\*?(\.[a-z][a-z\d]{1,4})\b|\w(\.(?:md|txt|csv|json|pdf|png|db|[a-z]{3}x))\b")
_KINDS = {"excel": ".xlsx", "workbook": ".xlsx", "word document": ".docx", "presentation": ".pptx", "markdown": ".md"}


def is_a_program(path: str | Path) -> bool:
    return os.path.splitext(path)[1] in _PROGRAMS


def takes_a_path(slot: Slot) -> bool:
    if not slot.is_text or slot.words[-1] in ("id", "type", "format", "content", "pattern"):
        return False
    return bool(PATHS & {*slot.words}) or bool(re.match(r"(?i)(?:\S+ ){0,3}(?:path|file ?name)\b", slot.description))


def takes_a_folder(tool: Tool, slot: Slot) -> bool:
    return bool(FOLDERS & {*slot.words}) or (bool(FOLDERS & tool.nouns) and "file" not in (*tool.nouns, *slot.words))


class Paths:
    def __init__(self, server: Probe, descriptions: Iterable[str] = ()) -> None:
        settings, tmp = server.settings, server.run.backend.servers_tmp()
        cwd = (server.options.folder / settings.cwd).resolve()
        values = [value for name, value in settings.env.items() if not _OF_THE_RUNTIME.fullmatch(name)]
        given = [*(settings.command or ())[1:], *settings.args, *values]
        words = [word.replace("{tmp}", tmp or "{tmp}") for word in given]
        parts = [word.rpartition("=")[2] for word in words if "\0" not in word]
        named = [cwd / os.path.expanduser(part) for part in parts if part and os.path.exists(cwd / os.path.expanduser(part))]
        named = [path.resolve() for path in named] if settings.launched else []
        self._own_files = [path for path in named if path.is_file() and path.suffix not in _PROGRAMS]
        folders = [*filter(Path.is_dir, named), cwd] if settings.launched else []
        self.folders = list(dict.fromkeys(folders))[:_MOST_FOLDERS]
        self._files = [(root, file) for root in self.folders for file in islice(_files_in(root), _MOST_FILES)]
        self._usual_suffixes = _suffixes_in(" ".join(descriptions))

    def existing(self, tool: Tool, slot: Slot, error: str = "") -> list[str]:
        if takes_a_folder(tool, slot):
            inner = [file.parent for root, file in self._files if file.parent != root][:1]
            return [] if tool.uses_things_up else [*map(str, [*self.folders, *inner]), "."]
        wanted = self._suffixes(tool, slot, error)
        files = sorted(self._files, key=lambda entry: entry[1].suffix not in wanted)[:2]
        spellings = [spelling for root, file in files for spelling in (str(file), str(file.relative_to(root)), file.name)]
        if tool.role is Role.READS:
            spellings += map(str, [*self._own_files, *self.folders[:1]])
        return list(dict.fromkeys(spellings))

    def new(self, tool: Tool, slot: Slot, error: str = "") -> list[str]:
        suffixes = [""] if takes_a_folder(tool, slot) else self._suffixes(tool, slot, error)[:2]
        found = []
        for suffix in suffixes:
            spellings = [*(str(folder / f"{NEW}{suffix}") for folder in self.folders[:1]), f"{NEW}{suffix}"]
            found += (
                spellings[::-1] if re.search(r"(?i)relative|\bname\b", slot.description) or "name" in slot.words else spellings
            )
        return found

    def is_quoted(self, reply: Reply, arguments: dict[str, Any]) -> bool:
        """Whether a result begins with a passage of a file that the call names, perhaps after that name as a heading."""
        given = [one for value in arguments.values() for one in (value if isinstance(value, list) else [value])]
        names = [one for one in given if isinstance(one, str)]
        files = {folder / name for folder in self.folders for name in names}
        files |= {file for _, file in self._files if {file.name, file.stem}.intersection(names)}
        texts = [_text_of(file) for file in files if os.path.isfile(file)]
        bodies = (reading.removeprefix(f"{name}:") for reading in reply.readings for name in names)
        openings = {" ".join(body[:300].split()) for body in bodies}
        return any(opening in text for text in texts for opening in openings)

    def _suffixes(self, tool: Tool, slot: Slot, error: str) -> list[str]:
        said = _suffixes_in(f"{error} {slot.description} {tool.description}")
        return list(dict.fromkeys([*said, *self._usual_suffixes[:1], ".txt", ".md"]))


def _text_of(file: Path) -> str:
    """Return the start of a file, with one space for each run of white space."""
    try:
        with file.open(encoding="utf-8", errors="replace") as opened:
            return " ".join(opened.read(_MOST_OF_A_FILE).split())
    except OSError:
        return ""


def _suffixes_in(text: str) -> list[str]:
    found = [bare or in_a_name for bare, in_a_name in _SUFFIX.findall(text)]
    found += [suffix for kind, suffix in _KINDS.items() for _ in range(text.lower().count(kind))]
    return sorted(
        (suffix for suffix in dict.fromkeys(found) if suffix not in {*_PROGRAMS, ".ext"}), key=lambda suffix: -found.count(suffix)
    )


def _files_in(root: Path, depth: int = 2) -> Iterable[Path]:
    """Yield the files that look like data, with those in folders first, since a project's top holds mostly its own."""
    try:
        with os.scandir(root) as found:
            entries = sorted(islice(found, _MOST_OF_A_FOLDER), key=lambda entry: (not entry.is_dir(), entry.name))
    except OSError:
        return
    for entry in entries:
        path = Path(entry.path)
        if entry.name.startswith(".") or entry.name in _NOT_DATA or entry.is_symlink() or names_a_secret(path.stem):
            continue
        if entry.is_dir() and depth:
            yield from islice(_files_in(path, depth - 1), 5)
        elif entry.is_file() and path.suffix not in _PROGRAMS and not os.access(path, os.X_OK):
            yield path
