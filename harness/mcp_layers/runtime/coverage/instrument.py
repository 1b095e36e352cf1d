"""The instrument behind --coverage. Trouble with measuring never stops a server: it becomes the reason for "not measured"."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mcp_layers.model.result import Coverage, Facts, SourceFile, added_up
from mcp_layers.model.settings import Target
from mcp_layers.runtime.backend import Workspace
from mcp_layers.runtime.coverage.jvm import Jvm
from mcp_layers.runtime.coverage.language import ORDERS, Language, Lines, NotMeasured, OwnCode
from mcp_layers.runtime.coverage.node import Node
from mcp_layers.runtime.coverage.python import Python
from mcp_layers.runtime.instrument import Instrument, Launch
from mcp_layers.runtime.job import Job

_SECONDS_TO_WRITE = 5
_LONGEST_SOURCE = 300_000
_SOURCE_SUFFIXES = {".py", ".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx"}
_KILLED = "the server was killed before it could tell which lines it had reached"
_ONLY_A_LAUNCHER = (
    "the code that was seen to run only starts another program. If that is in Python or JavaScript, name it in `sources`"
)
_NOTHING_RAN = (
    "none of its own code was seen to run on Python 3.10 or newer, on Node.js, or under a `java` command. "
    "If it does, name its folders in `sources`, and let PYTHONPATH and NODE_OPTIONS reach it"
)


class LineCoverage(Instrument):
    name = "coverage"
    needs_a_job = False

    def __init__(self, name: str, settings: Target, workspace: Workspace) -> None:
        self._settings, self._workspace, self._total = settings, workspace, (LineCoverage, name)
        self._home = workspace.folder.resolve()
        places = settings.sources or [settings.project or settings.cwd, "."]
        self._own = OwnCode([(self._home / place).resolve() for place in places], is_stated=bool(settings.sources))
        # We cannot tell what a command will start, so every launch is ready for each language.
        self._languages: list[Language] = [Python(self._own), Node(self._own), Jvm(self._own, workspace)]
        self._folder: Path | None = None
        self._was_started = False
        self._trouble = ""

    async def prepare(self) -> None:
        self._was_started = True

    async def change(self, job: Job, launch: Launch) -> Job:
        # A sandbox lets what is written in `scratch` last.
        self._folder = launch.scratch / "coverage"
        orders = self._folder / "orders.json"
        if not orders.exists():
            self._folder.mkdir()
            command = "" if self._own.is_stated else " ".join([*(self._settings.command or ()), *self._settings.args])
            orders.write_text(json.dumps({"roots": list(map(str, self._own.roots)), "command": command}), "ascii")
        for language in self._languages:
            try:
                job = await language.change(job, self._folder)
            except NotMeasured as reason:
                self._trouble = str(reason)
        return replace(job, env={**job.env, ORDERS: str(orders)}, grace=max(job.grace, _SECONDS_TO_WRITE))

    async def collect(self, facts: Facts) -> None:
        """Add this run's lines to those of the target's other runs, such as a fresh server's or a copy's in the sandbox."""
        earlier: Coverage | None = self._workspace.shared.get(self._total)
        if not self._was_started:
            facts.coverage = earlier
            return
        try:
            measured = await self._measure()
        except NotMeasured as reason:
            measured = Coverage(not_measured=str(reason))
        except (OSError, ValueError, TypeError, KeyError) as error:
            measured = Coverage(not_measured=f"its records cannot be read ({type(error).__name__}: {error})")
        measured.lost += earlier.lost if earlier else 0
        facts.coverage = self._workspace.shared[self._total] = measured.plus(earlier)

    async def _measure(self) -> Coverage:
        if not self._settings.launched:
            raise NotMeasured("the server was already running, and only one that we start can be measured")
        if self._settings.container or self._settings.image:
            raise NotMeasured("the server runs in a container")
        for root in self._own.roots if self._own.is_stated else ():
            if not root.exists():
                raise NotMeasured(f"`sources` names {root}, which does not exist")
        if self._trouble or not self._folder:
            raise NotMeasured(self._trouble or "the server could not be launched")
        found = [lines for language in self._languages for lines in await language.read(self._folder)]
        lost = sum(language.count_lost(self._folder) for language in self._languages)
        own = [lines for lines in found if lines.in_project] or found
        if not any(lines.reached & lines.code for lines in own):
            return Coverage(not_measured=_KILLED if lost else _NOTHING_RAN, lost=lost)
        if all(lines.of_a_launcher for lines in own):
            return Coverage(not_measured=_KILLED if lost else _ONLY_A_LAUNCHER, lost=lost)
        return Coverage(files=added_up(map(self._described, own)), lost=lost)

    def _described(self, lines: Lines) -> SourceFile:
        path = lines.path.relative_to(self._home) if lines.path.is_relative_to(self._home) else lines.path
        source = self._source_of(lines.path) if lines.source is None else lines.source
        return SourceFile(
            path=path.as_posix(),
            reached=sorted(lines.code & lines.reached),
            missed=sorted(lines.code - lines.reached),
            source=source if len(source) <= _LONGEST_SOURCE else "",
        )

    def _source_of(self, path: Path) -> str:
        # The server names the files, and must not be able to put just any file of this machine into a report.
        real = path.resolve()
        if real.is_file() and (real.suffix in _SOURCE_SUFFIXES or (self._own.holds(real) and real == path)):
            with suppress(OSError):
                return real.read_text("utf-8-sig", "replace")
        return ""
