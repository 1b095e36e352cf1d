"""Under `mcp-layers check`, what each target is doing takes the place of pytest's dots and counts."""

import sys
import time
from collections.abc import Generator
from typing import Any

import pytest

from mcp_layers.model.problem import counted
from mcp_layers.model.result import Item
from mcp_layers.plugin.progress import Progress
from mcp_layers.plugin.verdicts import Verdicts
from mcp_layers.report import wording
from mcp_layers.report.live import Board, Line, is_a_screen
from mcp_layers.report.text import plain
from mcp_layers.runtime.log import telling_line

_STDERR = 2
_HAS_BOARD = "mcp_layers_board"


def take_over(config: pytest.Config, verdicts: Verdicts, progress: Progress) -> None:
    option = config.option
    worker = getattr(config, "workerinput", None)
    if worker:
        if worker.get(_HAS_BOARD):
            # Its lines would run through the board, which another process draws.
            progress.listener = lambda target, text: None
    elif option.verbose < 0:
        option.verbose = -2
        option.no_summary = False
        verdicts.is_the_only_summary = True
        config.pluginmanager.register(Quiet(config, verdicts, progress), "mcp-layers-quiet")
    else:
        # -v has only undone our own -q, and is meant to give a line for each check.
        option.verbose += 1


class Quiet:
    def __init__(self, config: pytest.Config, verdicts: Verdicts, progress: Progress) -> None:
        self._config, self._verdicts, self._progress = config, verdicts, progress
        others_write_there = config.option.capture == "no" or config.option.usepdb
        self._on_screen = is_a_screen(_STDERR) and not others_write_there
        self._running = False
        self._lines: dict[str, Line] = {}
        self._items: dict[str, tuple[str, Item]] = {}
        self._layers: dict[str, str] = {}
        self._uncollected: dict[str, str] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        if reporter:
            reporter.reportchars = reporter.reportchars.replace("w", "")
        if self._config.pluginmanager.has_plugin("terminaldistreporter"):
            self._config.pluginmanager.unregister(name="terminaldistreporter")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_HAS_BOARD] = self._on_screen

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._uncollected[report.nodeid] = telling_line(report.longreprtext)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        board = Board(_STDERR, self._lines) if self._on_screen else None
        if board:
            self._progress.listener = self._note
            board.start()
        self._running = True
        try:
            return (yield)
        finally:
            self._running = False
            if board:
                board.stop()

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, Any]:
        status = yield
        return (status[0], "", "") if self._running else status

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Reports are all that reach this process from xdist's workers. The first brings the plan."""
        if not self._items:
            self._learn_plan()
        # xdist can add a group's name to the id.
        found = self._items.get(report.nodeid) or self._items.get(report.nodeid.rpartition("@")[0])
        if not found:
            return
        name, item = found
        line = self._lines[name]
        if report.failed:
            line.failed = True
        if report.when == "setup":
            self._begin(name, item)
        elif report.when == "teardown":
            line.done += 1

    def _learn_plan(self) -> None:
        for name, items in self._verdicts.plan().targets.items():
            selected = {item.id: (name, item) for item in items if item.outcome != "deselected"}
            if selected:
                self._items |= selected
                self._lines[name] = Line(len(selected))

    def _begin(self, name: str, item: Item) -> None:
        line = self._lines[name]
        if line.began is None:
            line.began = time.monotonic()
            if not self._on_screen and len(self._lines) > 1:
                print(plain(f"checking {name}"), file=sys.stderr, flush=True)
        # The server starts when the first item after layer 1 needs it.
        starts = item.layer != "layer1" and self._layers.get(name, "layer1") == "layer1"
        line.doing = "starting" if starts else f"{wording.COLUMNS[item.layer]}: {wording.item_name(item)}"
        self._layers[name] = item.layer

    def _note(self, target: str, text: str) -> None:
        if target in self._lines:
            self._lines[target].doing = text

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        warnings = terminalreporter.stats.get("warnings")
        if warnings:
            terminalreporter.write_line(f"pytest recorded {counted(len(warnings), 'Python warning')}, which -v shows.")
        for id, why in self._uncollected.items():
            terminalreporter.write_line(plain(f"pytest could not collect {id or 'the tests'}: {why}"), red=True)
