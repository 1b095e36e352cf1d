"""`mcp-layers check`: pytest with only the layers' items."""

import argparse
import gc
import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pytest

from mcp_layers.cli import BAD_USAGE, explained
from mcp_layers.discovery import FILE_NAME, find_configuration
from mcp_layers.options import NESTED, OPTIONS
from mcp_layers.plugin import earlier_reports, isolated_install

_QUIET = ["--verbosity=-1", "--no-header", "--tb=no", "-rN", "-p", "no:langsmith_plugin", "--continue-on-collection-errors"]
_PUBLIC = {name: details for name, details in OPTIONS.items() if details["help"] != argparse.SUPPRESS}


class _PlainErrors:
    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if isinstance(excinfo.value, OSError | ImportError):
            pytest.exit(explained(excinfo.value), pytest.ExitCode.TESTS_FAILED)


class _QuickExit:
    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        # pytest now collects garbage several times over, which takes long with LangChain loaded.
        gc.freeze()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [pytest's arguments] [-- SERVER COMMAND]"
    for name, details in _PUBLIC.items():
        parser.add_argument(f"--{name}", f"--mcp-{name}", **details)
    parser.add_argument("--watch", action="store_true", help="run again when a source, a test or the configuration changes")


def remove_earlier_reports(words: list[str]) -> None:
    if not os.environ.get(NESTED):
        earlier_reports.remove(Path(), words, "--", "--mcp-")


def run(arguments: argparse.Namespace) -> int:
    needs_file = not (arguments.command or arguments.url)
    if getattr(arguments, "watch", False) and not os.environ.get(NESTED):
        path = _find(arguments.config, _places(arguments.pytest_arguments)) if needs_file else None
        if not needs_file or (path and path.exists()):
            from mcp_layers.cli.watch.rounds import Watch

            return Watch(arguments, path, partial(_once, arguments)).run()
    return _once(arguments)


def _once(arguments: argparse.Namespace, more: Sequence[str] = (), plugins: Sequence[object] = ()) -> int:
    flags = [f"--mcp-command={json.dumps(arguments.command)}"] if arguments.command else []
    for name in _PUBLIC:
        given = getattr(arguments, name.replace("-", "_"), None)
        for value in given if isinstance(given, list) else [given] if given else []:
            flags.append(f"--mcp-{name}" if value is True else f"--mcp-{name}={value}")
    needs_file = not (arguments.command or arguments.url)
    status = run_pytest([*flags, *arguments.pytest_arguments, *more], arguments.config, needs_file=needs_file, plugins=plugins)
    first = next(iter(arguments.pytest_arguments), "")
    if status == BAD_USAGE and needs_file and shutil.which(first):
        print(f"mcp-layers: to test a server's command, put -- before it: mcp-layers check -- {first} ...", file=sys.stderr)
    return status


def run_pytest(words: list[str], config: str | None, *, needs_file: bool = True, plugins: Sequence[object] = ()) -> int:
    if os.environ.get(NESTED):
        print("mcp-layers: this is running inside a target of mcp-layers, so it would recurse", file=sys.stderr)
        return BAD_USAGE
    places = _places(words)
    path = _find(config, places) if needs_file else None
    if needs_file and not path:
        advice = "Run `mcp-layers init`, or give a server: `mcp-layers check -- python server.py`, or `--url URL`."
        print(f"mcp-layers: there is no {FILE_NAME} here or above. {advice}", file=sys.stderr)
        return BAD_USAGE
    folder = path.parent if path else Path.cwd()
    if path and not config and folder != Path.cwd():
        words = [f"--mcp-config={path}", *words]
    if path:
        aim = [] if places or folder == Path.cwd() else [str(folder)]
        named = [Path(os.path.abspath(place)) for place in places if not place.endswith(".toml")]
        files = isolated_install.project_files([*aim, *words], [folder, *named])
        # The user may know better than our reading of the files.
        is_asked = any(place.is_file() or not place.is_relative_to(folder) for place in named)
        if is_asked or _names_a_fixture(path) or files.concern_layers:
            given = [
                *_QUIET,
                *isolated_install.LENIENT,
                "-p",
                "mcp_layers",
                "--mcp-only=layers",
                *aim,
                *words,
                *isolated_install.options(files, words),
            ]
            return pytest.main(given, plugins=[_PlainErrors(), _QuickExit(), isolated_install, *plugins])
    # Nothing of the project's is needed, so its pytest settings and plugins, which we may not have installed, are left out.
    alone = ["-c", os.devnull, f"--rootdir={folder}", "--noconftest", "--disable-plugin-autoload", "-p", "mcp_layers.entry"]
    alone += ["-p", "xdist.plugin", "-o", "cache_dir=.mcp-layers/pytest", "--assert=plain", "-p", "no:unraisableexception"]
    os.environ.pop("PYTEST_ADDOPTS", None)
    return pytest.main([*_QUIET, *alone, "--mcp-only=built-in", *words], plugins=[_PlainErrors(), *plugins])


def _places(words: list[str]) -> list[str]:
    places = [word.partition("::")[0] for word in words if "::" in word or word.endswith((".py", ".toml")) or os.path.isdir(word)]
    return [place for place in places if os.path.exists(place)]


def _find(config: str | None, places: list[str]) -> Path | None:
    if config:
        return Path(os.path.abspath(config))
    return find_configuration([Path(os.path.abspath(place)) for place in places or ["."]])


def _names_a_fixture(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK) and bool(re.search(rb"(?m)^[^#\n]*\bfixture\W*=", path.read_bytes()))
