"""What we change around a server, to learn which of its results would be different on another day, machine or commit."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mcp_layers.engine.explore.paths import is_a_program
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.saved.outcomes import named_paths

_OWN_FILES = {"package.json", "package-lock.json", "tsconfig.json", "deno.json", "pom.xml", ".env", ".python-version"}
_OWN_FOLDERS = {"node_modules", "__pycache__", "src", "lib", "bin", "dist", "build", "target", "vendor", ".gradle", ".yarn"}
_MOST_FILES = 3000
_MOST_TOUCHED = 100
_LARGEST_TOUCHED = 1 << 20


@dataclass(frozen=True)
class Surroundings:
    env: dict[str, str] = field(default_factory=dict)
    commands: list[list[str]] = field(default_factory=list)
    """They change files before the server starts, and so are run only in the sandbox."""


def at_other_times(server: Probe) -> list[Surroundings]:
    """These two zones never have the same date. The files get other times too, as they do in a new checkout."""
    files = _data_in(_given_data(server), [])
    small = [str(file) for file in files if file.stat().st_size <= _LARGEST_TOUCHED][:_MOST_TOUCHED]
    small += dict.fromkeys(map(os.path.dirname, small))
    return [
        Surroundings({"TZ": "Pacific/Kiritimati"}, [["touch", "-c", "-t", "200102030405", *small]] if small else []),
        Surroundings({"TZ": "Etc/GMT+12"}),
    ]


def without_other_data(server: Probe, changed_files: Iterable[Path], empty_home: str) -> list[Surroundings]:
    """Take away the data that the configuration does not name. If a server cannot start without it, the next takes less."""
    project = server.options.folder.resolve()
    folders = list(dict.fromkeys([project, (project / server.settings.cwd).resolve()]))
    given = _given_data(server)
    folders = [folder for folder in folders if not _lies_in(folder, given)]
    around = [place for folder in folders for place in (folder, *folder.parents)]
    marks = [mark for place in around for mark in (place / ".git", place / ".git/HEAD") if os.path.isfile(mark)]
    stores = [file for file in changed_files if not _lies_in(file, given)]
    new_files = [folder / "mcp-layers-new.txt" for folder in folders]
    least = [["rm", "-f", *map(str, marks)], ["touch", *map(str, new_files)]]
    most = [*least, ["rm", "-f", *map(str, [*stores, *_data_in(folders, given)])]]
    # npx and uvx find the server itself in these caches.
    caches = {"npm_config_cache": "~/.npm", "XDG_CACHE_HOME": "~/.cache", "PYTHONUSERBASE": "~/.local"}
    home = {name: os.environ.get(name) or os.path.expanduser(usual) for name, usual in caches.items()}
    home |= dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"], empty_home)
    no_repository = {} if server.run.sandbox else {"GIT_DIR": empty_home}
    return [Surroundings(home | no_repository, most), Surroundings(no_repository, most), Surroundings({}, least)]


def names_other_data(server: Probe, arguments: Iterable[object]) -> bool:
    """Whether one of these values is the path of something that exists, and that the configuration does not name."""
    cwd, given = server.options.folder / server.settings.cwd, _given_data(server)
    paths = [cwd / value for value in arguments if isinstance(value, str) and value and "\0" not in value]
    return any(os.path.exists(path) and not _lies_in(path.resolve(), given) for path in paths)


def _given_data(server: Probe) -> list[Path]:
    """Return {tmp} and the named paths, but not the project's own folder, which changes with every commit."""
    project, tmp = server.options.folder.resolve(), server.run.backend.servers_tmp()
    named = [path for path in named_paths(server) if not project.is_relative_to(path)]
    return [Path(tmp).resolve(), *named] if tmp else named


def _lies_in(path: Path, folders: list[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _data_in(folders: list[Path], left_out: list[Path]) -> list[Path]:
    """Return the files in these folders that are no part of a program."""
    return list(islice((file for folder in folders for file in _walk(folder, left_out)), _MOST_FILES))


def _walk(top: Path, left_out: list[Path]) -> Iterator[Path]:
    for folder, inner, names in islice(os.walk(top), _MOST_FILES):
        path = Path(folder)
        inner[:] = sorted(name for name in inner if name not in _OWN_FOLDERS and path / name not in left_out)
        if path.name == ".git":
            inner[:], names = [], [name for name in names if name == "HEAD"]
        elif path != top and {"__init__.py", "pyvenv.cfg"} & set(names):
            inner[:], names = [], []
        for file in (path / name for name in sorted(names) if name not in _OWN_FILES):
            is_data = not is_a_program(file) and os.path.isfile(file) and not os.access(file, os.X_OK)
            if is_data and file not in left_out:
                yield file
