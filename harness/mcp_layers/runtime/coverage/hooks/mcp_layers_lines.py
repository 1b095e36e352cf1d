"""Runs in the server's Python, from 3.10 on. It writes down each of the server's own lines when that first runs.

Nothing is left to do at the end, so neither a signal nor a crash loses anything, and the server's handlers stay as they are.
"""

from __future__ import annotations

import json
import os
import re
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from types import CodeType, FrameType, ModuleType

TYPE_CHECKING = False  # Importing typing would slow down every start.
if TYPE_CHECKING:
    from typing import Any

_LAUNCHERS = {"fastmcp", "mcp", "uvicorn", "gunicorn", "hypercorn", "granian", "pip", "pipx", "poetry", "hatch", "pdm", "uv"}
_INSTALLED = {"site-packages", "dist-packages"}
_TELLING_EVENTS = {"os.exec", "os.system", "subprocess.Popen", "socket.bind", "import"}
# Python sets 0, 1, 2 and 5 aside for other kinds of tool.
_MONITORING_TOOL = 4


class Recorder:
    def __init__(self, orders_file: str) -> None:
        with open(orders_file, "rb") as file:
            orders = json.load(file)
        self._roots: list[str] = orders["roots"]
        self._program = _program_named_in(orders["command"])
        self._never = [os.path.realpath(os.path.dirname(file)) for file in (os.__file__, __file__)]
        self._scripts = os.path.realpath(os.path.dirname(sys.executable))
        # In a sandbox, two processes can have the same id.
        self._record = os.path.join(os.path.dirname(orders_file), f"{os.urandom(8).hex()}.python")
        self._process = os.getpid()
        self._serves = False
        self._seen: set[tuple[str, int]] = set()
        self.own_file = cache(self._own_file)

    def _own_file(self, name: str) -> tuple[str, bool] | None:
        """Return the file's real path and whether it is the project's, or None if it is not the server's own."""
        # Code that is made on the fly has a name such as <string>, or that of a template.
        if not os.path.isabs(name) or os.path.splitext(name)[1] not in ("", ".py", ".pyw") or "\0" in name:
            return None
        path = os.path.realpath(name)
        if os.path.dirname(path) == self._scripts or any(_is_own_part(path, place) for place in self._never):
            return None
        if any(_is_own_part(path, root) for root in self._roots):
            return path, True
        return (path, False) if any(_is_own_part(path, place) for place in self._program) else None

    def note(self, name: str, line: int) -> None:
        if (name, line) not in self._seen and (own := self.own_file(name)):
            self._seen.add((name, line))
            # It is opened each time, since a server may close descriptors that it does not know.
            with suppress(OSError), open(self._record, "ab", buffering=0) as record:
                record.write(json.dumps([*own, line]).encode() + b"\n")

    def on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """A process is only a launcher if it turns into another program, or gives one its stdout and does not serve."""
        # A forked child says nothing about its parent.
        if event not in _TELLING_EVENTS or os.getpid() != self._process:
            return
        # The event does not say where the child's stdout goes, but Popen's own variable does.
        shares_stdout = event == "subprocess.Popen" and sys._getframe(1).f_locals.get("c2pwrite") in (-1, 1)
        with suppress(OSError):
            if event == "socket.bind" or (event == "import" and arguments[0] == "asyncio"):
                self._serves = True
                os.remove(f"{self._record}-launcher")
            elif event == "os.exec" or ((shares_stdout or event == "os.system") and not self._serves):
                open(f"{self._record}-launcher", "wb").close()


def _is_own_part(path: str, place: str) -> bool:
    """Whether the path is at or under the place, and in no installed package further down."""
    path, place = os.path.normcase(path) + os.sep, os.path.normcase(place).rstrip(os.sep) + os.sep
    return path.startswith(place) and _INSTALLED.isdisjoint(path[len(place) :].split(os.sep))


def _program_named_in(command: str) -> list[str]:
    """Return where the code of this process's program lies, if the target's command names it and it is no mere launcher."""
    if sys.argv[0] == "-m":
        name = package = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    else:
        script = sys.argv[0]
        name, package = os.path.splitext(os.path.basename(script))[0], ""
        if not os.path.isfile(script):
            return []
        if not script.endswith(".py"):
            # An installer's script does nothing but import and call the program.
            with open(script, "rb") as file:
                imported = re.search(rb"(?m)^\s*from ([\w.]+) import [\w.]+\s+if __name__", file.read())
            package = imported[1].decode() if imported else ""
    package = package.partition(".")[0]
    if not name or name not in command or package in _LAUNCHERS:
        return []
    if not package:
        return [os.path.dirname(os.path.realpath(script))]
    spec = find_spec(package)
    if spec and spec.submodule_search_locations:
        return [os.path.realpath(place) for place in spec.submodule_search_locations]
    return _installed_with(os.path.realpath(spec.origin)) if spec and spec.origin else []


def _installed_with(module: str) -> list[str]:
    """Return a lone module, with the other modules and packages of its distribution."""
    folder, name = os.path.split(module)
    for entry in os.listdir(folder):
        with suppress(OSError), open(os.path.join(folder, entry, "RECORD"), encoding="utf-8") as record:
            tops = {re.split("[/,]", line)[0] for line in record}
            if name in tops:
                return [os.path.join(folder, top) for top in sorted(tops - {"..", "__pycache__"})]
    return [module]


def _monitor(recorder: Recorder, monitoring: Any) -> None:
    """From Python 3.12 on, each place in the code calls back only once."""

    def on_start(code: CodeType, offset: int) -> Any:
        if recorder.own_file(code.co_filename):
            monitoring.set_local_events(_MONITORING_TOOL, code, monitoring.events.LINE)
        return monitoring.DISABLE

    def on_line(code: CodeType, line: int) -> Any:
        recorder.note(code.co_filename, line)
        return monitoring.DISABLE

    monitoring.use_tool_id(_MONITORING_TOOL, "mcp-layers")
    monitoring.register_callback(_MONITORING_TOOL, monitoring.events.PY_START, on_start)
    monitoring.register_callback(_MONITORING_TOOL, monitoring.events.LINE, on_line)
    monitoring.set_events(_MONITORING_TOOL, monitoring.events.PY_START)


def _trace(recorder: Recorder) -> None:
    """Before Python 3.12, tracing slows every call. Most of a start is other people's imports, so it pauses for those."""
    own_file, note, run_module = recorder.own_file, recorder.note, SourceFileLoader.exec_module

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        return on_line if own_file(frame.f_code.co_filename) else None

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            note(frame.f_code.co_filename, frame.f_lineno)
        return on_line

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        before = sys.gettrace()
        if before not in (None, on_call):
            return run_module(loader, module)
        sys.settrace(on_call if own_file(loader.path) else None)
        try:
            return run_module(loader, module)
        finally:
            sys.settrace(before)

    SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]
    threading.settrace(on_call)
    sys.settrace(on_call)


def start(orders_file: str) -> None:
    # Whatever goes wrong here, the server has to run as it would without us.
    with suppress(Exception):
        recorder = Recorder(orders_file)
        sys.addaudithook(recorder.on_audit)
        if hasattr(sys, "monitoring"):
            _monitor(recorder, sys.monitoring)
        else:
            _trace(recorder)
