"""`mcp-layers check`: pytest with only the layers' items."""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

from mcp_layers.cli import BAD_USAGE, explain_in_one_line
from mcp_layers.discovery import FILE_NAME, find_configuration
from mcp_layers.loading import loading
from mcp_layers.options import NESTED, OPTIONS
from mcp_layers.plugin import earlier_reports, isolated_install

_QUIET = ["--verbosity=-1", "--no-header", "--tb=no", "-rN", "-p", "no:langsmith_plugin", "--continue-on-collection-errors"]
_PUBLIC = {name: details for name, details in OPTIONS.items() if details["help"] != argparse.SUPPRESS}


class _PlainErrors:
    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if isinstance(excinfo.value, OSError | ImportError):
            pytest.exit(explain_in_one_line(excinfo.value), pytest.ExitCode.TESTS_FAILED)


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
        path = _configuration(arguments.config, _paths_among(arguments.pytest_arguments)) if needs_file else None
        if not needs_file or (path and path.exists()):
            from mcp_layers.cli.watch.rounds import Watch

            return Watch(arguments, path, partial(_run_once, arguments)).run()
    return _run_once(arguments)


def _run_once(arguments: argparse.Namespace, more: Sequence[str] = (), plugins: Sequence[object] = ()) -> int:
    flags = [f"--mcp-command={json.dumps(arguments.command)}"] if arguments.command else []
    for name in _PUBLIC:
        given = getattr(arguments, name.replace("-", "_"), None)
        if not given:
            continue
        for value in given if isinstance(given, list) else [given]:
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
    places = _paths_among(words)
    path = _configuration(config, places) if needs_file else None
    if needs_file and not path:
        advice = "Run `mcp-layers init`, or give a server: `mcp-layers check -- python server.py`, or `--url URL`."
        print(f"mcp-layers: there is no {FILE_NAME} here or above. {advice}", file=sys.stderr)
        return BAD_USAGE
    with loading():
        import_module("mcp_layers.plugin.activation")
        import_module("mcp_layers.engine.registry").catalogue()
    if not path:
        return _run_without_the_project(words, Path.cwd(), plugins)
    folder = path.parent
    if not config and folder != Path.cwd():
        words = [f"--mcp-config={path}", *words]
    aim = [] if places or folder == Path.cwd() else [str(folder)]
    broken_hook = isolated_install.BrokenHook(folder)
    given = [*_ours(folder), *isolated_install.ARGUMENTS, *aim, *words]
    status = pytest.main(given, plugins=[_PlainErrors(), isolated_install, broken_hook, *plugins])
    if broken_hook.has_ended_the_run:
        return _run_without_the_project(words if places else [*words, str(path)], folder, plugins)
    return status


def _run_without_the_project(words: list[str], folder: Path, plugins: Sequence[object]) -> int:
    """Run the built-in checks with none of the project's pytest settings, plugins and conftest.py files."""
    alone = ["-c", os.devnull, f"--rootdir={folder}", "--noconftest", "--disable-plugin-autoload", "--assert=plain"]
    alone += ["-p", "mcp_layers.entry", "-p", "xdist.plugin", "-p", "no:unraisableexception"]
    os.environ.pop("PYTEST_ADDOPTS", None)
    return pytest.main([*_ours(folder), *alone, *words], plugins=[_PlainErrors(), *plugins])


def _ours(folder: Path) -> list[str]:
    """Return the arguments of every run. pytest's cache goes with our own, since the project may not be in Python."""
    return [*_QUIET, "--mcp-only", "-o", f"cache_dir={folder / '.mcp-layers/pytest'}"]


def _paths_among(words: list[str]) -> list[str]:
    places = [word.partition("::")[0] for word in words if "::" in word or word.endswith((".py", ".toml")) or os.path.isdir(word)]
    return [place for place in places if os.path.exists(place)]


def _configuration(config: str | None, places: list[str]) -> Path | None:
    if config:
        return Path(os.path.abspath(config))
    return find_configuration([Path(os.path.abspath(place)) for place in places or ["."]])
