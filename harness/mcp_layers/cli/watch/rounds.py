"""The loop. This process imports the libraries and nothing of the project's, and on Linux each round is a fork of it."""

import argparse
import json
import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import pytest

from mcp_layers.cli.watch import child, preloading
from mcp_layers.cli.watch.changes import Changes
from mcp_layers.cli.watch.child import Check, Round
from mcp_layers.cli.watch.memory import Memory
from mcp_layers.cli.watch.observer import CAN_FORK, Observer, processes
from mcp_layers.cli.watch.places import Places
from mcp_layers.clients.fastmcp import stack
from mcp_layers.options import REPORTS
from mcp_layers.paths import relative_name
from mcp_layers.plugin.later_round import LaterRound
from mcp_layers.report import files, terminal
from mcp_layers.report.text import plain

_INTERRUPTED = int(pytest.ExitCode.INTERRUPTED)
_NO_REPORTS = [f"--mcp-{kind}={os.devnull}" for kind in REPORTS]


class Watch:
    def __init__(self, arguments: argparse.Namespace, path: Path | None, check: Check) -> None:
        self._check, self._places, self._changes = check, Places(arguments, path), Changes()
        # With a configuration, there may be tests that use the client.
        self._parts: list[stack.Part] = ["clients.fastmcp.sdk"] if path or not arguments.quick else []
        if not arguments.quick:
            self._parts.append("agent.loop")
        self._observer: Observer | None = None
        self._last = Round(status=_INTERRUPTED)
        self._memory = Memory()
        self._may_fork = True

    def run(self) -> int:
        """Go round until Ctrl-C, and return the status of the last round."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            if CAN_FORK:
                preloading.preload(self._parts)
            while True:
                self._round()
                self._await_edits()
        except KeyboardInterrupt:
            return self._last.status
        finally:
            if self._observer:
                self._observer.close()

    def _round(self) -> None:
        failures, self._last = self._last.failures, Round(status=_INTERRUPTED)
        with suppress(files.CannotWrite):
            files.remove(self._places.reports)
        self._places.read_again()
        if not self._observer or self._observer.roots != self._places.roots():
            earlier, self._observer = self._observer, Observer(self._places.roots())
            if earlier:
                earlier.close()
        # What fails in the build or in layer 1 comes first anyway.
        failed = [one.item for found in failures.values() for one in found if one.item and one.layer in ("layer2", "layer3")]
        if failed:
            self._try_alone(failed)
        self._last = self._fork(self._memory.next_round(first=list(failures)))
        self._memory.add(self._last.memory)
        doubts = self._memory.open_doubts()
        if doubts:
            print(*map(plain, doubts), "The watch cannot pass without that. Start it anew to run everything again.", sep="\n")
            self._last.status = self._last.status or int(pytest.ExitCode.TESTS_FAILED)
        self._changes.round_ended(self._last.ended or time.time_ns())

    def _try_alone(self, items: list[str]) -> None:
        """Give them a run of their own. To move them ahead in the real one would change the state that each item meets."""
        tried = self._fork(LaterRound(only=items, repeats_nothing=True), "--mcp-no-gate", *_NO_REPORTS, silent=True)
        for name, (cause, *_) in tried.failures.items():
            print(f"{plain(name)}: what failed last time, run by itself, gives\n{terminal.finding_text(cause)}\n")
        if tried.status == 0 and not tried.memory.spared:
            print("What failed last time passes by itself.")
        print("Running everything.", flush=True)

    def _fork(self, later: LaterRound, *more: str, silent: bool = False) -> Round:
        words = [f"--mcp-later-round={json.dumps(later.model_dump())}", *more]
        return child.run(processes(fork=self._may_fork), self._check, words, silent=silent)

    def _await_edits(self) -> None:
        assert self._observer
        written, said = self._places.written() | {path.resolve() for path in self._last.reports}, False
        edits = self._changes.edits(self._observer.events(wait=False), self._observer.roots, written)
        while not edits:
            while self._changes.always_written:
                print(f"{_named([self._changes.always_written.pop()])} changes in every round, so that starts no further one.")
            if not said:
                print("\nWatching for changes. Ctrl-C stops.", flush=True)
            edits, said = self._changes.edits(self._observer.events(wait=True), self._observer.roots, written), True
        # A library that is being edited is stale in this process, so from now on each round imports its own.
        loaded = {vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__")}
        if not loaded.isdisjoint(map(str, edits)):
            self._may_fork = False
        print(f"\nChanged: {_named(edits)}", flush=True)


def _named(paths: Collection[Path]) -> str:
    names = sorted(map(relative_name, paths))
    shown = plain(", ".join(names[:3]))
    return f"{shown} and {len(names) - 3} more" if len(names) > 3 else shown
