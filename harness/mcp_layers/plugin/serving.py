"""`mcp-layers serve`: starts a target as a run would, with its fixture, and keeps it up."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Generator
from typing import Any

import pytest

from mcp_layers.engine.connect import opening
from mcp_layers.engine.connect.diagnosis import how_it_ended
from mcp_layers.engine.running import NotRunning, running
from mcp_layers.engine.target import TargetRun
from mcp_layers.model.problem import Found, Problem
from mcp_layers.plugin.configured_fixtures import ConfiguredFixtures
from mcp_layers.plugin.configured_targets import configured, with_variables
from mcp_layers.plugin.event_loop import EventLoop
from mcp_layers.plugin.execution import Execution
from mcp_layers.plugin.invocation import Invocation
from mcp_layers.plugin.nodes import CheckItem, TargetNode
from mcp_layers.report.text import lines
from mcp_layers.runtime.backend import Server

_LOG_SECONDS = 0.2
_LOG_LINES = 20


class _ServingItem(CheckItem):
    """It is no test. Only an item can ask pytest for the target's fixture."""


class Serving:
    def __init__(self, invocation: Invocation, execution: Execution, stdout: int) -> None:
        self._invocation, self._execution, self._stdout = invocation, execution, stdout
        """pytest's own output goes to stderr, so that the real stdout carries only the URL or the server's messages."""
        self._node: TargetNode | None = None

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, TargetNode) and collector.name in self._invocation.chosen[:1]:
            self._node = collector

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [_ServingItem.from_parent(self._node, name=self._node.name, callobj=self._run)] if self._node else []

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, Any]:
        """This is no test, so it gets no dot."""
        return (yield)[0], "", ""

    def _run(self, request: pytest.FixtureRequest) -> None:
        name, execution, fixtures = request.node.name, self._execution, ConfiguredFixtures()
        target = configured(name, self._invocation, execution.workspace)
        execution.progress.begin(name, target.redactor)
        problems: list[Problem] = []
        # So that the fixture is torn down after SIGTERM, as after Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            target = with_variables(target, self._invocation.configuration, fixtures, request)
            with execution.loop.entered(running(target, handshake=False)) as run:
                problems += self.use(run, execution.loop)
        except NotRunning as failure:
            problems.append(failure.problem)
        except Found as found:
            problems.append(found.problem)
        finally:
            problems += fixtures.release()
        if problems:
            told = target.redactor.text("\n\n".join(map(_described, problems)))
            pytest.fail("\n".join(lines(told)), pytrace=False)

    def use(self, run: TargetRun, loop: EventLoop) -> list[Problem]:
        """Do what the command is for, now that the target is up. Return what went wrong."""
        with contextlib.suppress(KeyboardInterrupt):
            if status := loop.call(self._serve(run)):
                return [Problem(message=f"the server {how_it_ended(status)}")]
        return []

    async def _serve(self, run: TargetRun) -> int:
        await run.sessions.close_all()
        server = (await opening.ready_endpoint(run)).server
        run.backend.let_others_build()  # Or a check in another terminal would wait until Ctrl-C.
        if server.url:
            os.write(self._stdout, f"{run.redactor.text(server.url)}\n".encode())
        where = f"at {run.redactor.text(server.url)}" if server.url else "on stdio: type one JSON message a line"
        print(f"{run.name} is up {where}. Ctrl-C stops it.", file=sys.stderr, flush=True)
        carrier = None if server.url else asyncio.create_task(self._carry_stdio(server))
        ended, shown = asyncio.create_task(server.wait()), 0
        while not ended.done():
            await asyncio.wait([ended], timeout=_LOG_SECONDS)
            log, shown = server.log.since(shown), server.log.mark()
            if log.strip():
                print(*lines(run.redactor.text(log)), sep="\n", file=sys.stderr, flush=True)
        if carrier:
            await asyncio.wait([carrier], timeout=1)
        await run.servers.stop(server)
        return ended.result()

    async def _carry_stdio(self, server: Server) -> None:
        stdin, stdout, loop = server.stdin, server.stdout, asyncio.get_running_loop()
        assert stdin and stdout

        def carry_input() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                while typed := os.read(0, 2**16):
                    loop.call_soon_threadsafe(stdin.write, typed)
                loop.call_soon_threadsafe(stdin.close)

        threading.Thread(target=carry_input, daemon=True).start()
        with open(self._stdout, "wb", closefd=False) as ours:
            while chunk := await stdout.read(2**16):
                ours.write(chunk)
                ours.flush()


def _described(problem: Problem) -> str:
    log = "\n".join(problem.evidence.log.splitlines()[-_LOG_LINES:])
    parts = {"expected": problem.expected, "actual": problem.actual, "hint": problem.hint, "log": log or problem.evidence.detail}
    return "\n".join([problem.message, *(f"{label}: {text}" for label, text in parts.items() if text.strip())])
