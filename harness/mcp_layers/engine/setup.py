"""Takes a target that is being judged through the steps of running.py, each when an item first needs it.

The outcome of a step is an item of the result, and its failure is a finding.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from mcp_layers.engine import running
from mcp_layers.engine.connect import startup
from mcp_layers.engine.registry import RULES
from mcp_layers.engine.running import NotRunning
from mcp_layers.engine.target import TargetRun
from mcp_layers.model.result import Item, Outcome
from mcp_layers.model.settings import Target


class Setup:
    def __init__(self, run: TargetRun, record: Callable[[Item], None]) -> None:
        self.run = run
        """The run that the target's items share."""
        self.has_failed = False
        self._record = record
        self._tried: set[str] = set()

    def has_tried(self, check: str) -> bool:
        return check in self._tried

    async def build(self) -> None:
        if not self.has_tried(running.BUILDS):
            with self.step(running.BUILDS):
                await self.run.backend.build()

    async def start(self) -> None:
        if not self.has_tried(startup.ANSWERS):
            with self.step(startup.ANSWERS):
                await running.start(self.run)

    async def change_settings(self, settings: Target) -> None:
        """Use these settings for the start, which has not happened yet. A build that has been done is not repeated."""
        await self.run.close()
        self.run.target = replace(self.run.target, settings=settings)
        self.run.settings = settings
        if self.has_tried(running.BUILDS):
            await self.run.backend.build()

    @contextmanager
    def step(self, check: str) -> Iterator[None]:
        """Record how the block went, and report whatever ends it."""
        began = time.monotonic()
        try:
            yield
        except Exception as error:
            self.note_failure(NotRunning.because_of(error, check))
        self._tried.add(check)
        self._record_outcome(check, time.monotonic() - began)

    @contextmanager
    def fresh_start(self) -> Iterator[None]:
        """The block starts a server for one test. It is a step of the result if it fails, or if no other server has started."""
        began = time.monotonic()
        try:
            yield
        except NotRunning as failure:
            self.note_failure(failure)
            if RULES[failure.problem.check or startup.ANSWERS].layer != "setup":
                return
        if self.has_failed or not self.has_tried(startup.ANSWERS):
            self._record_outcome(startup.ANSWERS, time.monotonic() - began)

    def note_failure(self, failure: NotRunning) -> None:
        """Report it, unless this machine merely lacks something for an optional target. Either way, no more items run."""
        self.has_failed = True
        if failure.machine_lacks_something and self.run.settings.optional:
            self.run.facts.unavailable = self.run.redactor.text(str(failure))
        else:
            self.run.report(failure.problem)

    def _record_outcome(self, check: str, seconds: float) -> None:
        outcome: Outcome = "passed"
        if self.has_failed:
            outcome = "skipped" if self.run.facts.unavailable else "failed"
        self._record(Item(id=f"{self.run.name}::setup::{check}", check=check, layer="setup", outcome=outcome, seconds=seconds))
