"""`mcp-layers serve`: starts a target as a run would, with its fixture, and keeps it up."""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Generator
from typing import Any

import pytest

from mcp_layers.engine.connect import opening
from mcp_layers.engine.connect.diagnosis import how_it_ended
from mcp_layers.engine.target import TargetRun
from mcp_layers.plugin.execution import Execution
from mcp_layers.plugin.nodes import MEMBERSHIP
from mcp_layers.report.text import lines
from mcp_layers.runtime.backend import Server

_LOG_SECONDS = 0.2


class Serving:
    def __init__(self, execution: Execution, stdout: int) -> None:
        self._execution, self._stdout = execution, stdout
        """pytest's own output goes to stderr, so that the real stdout carries only the URL or the server's messages."""

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Any one item of layer 2 will do, since it is not run."""
        members = {item: item.stash[MEMBERSHIP] for item in items}
        items[:] = [item for item, member in members.items() if member.layer == "layer2" and member.planned][:1]

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, Any]:
        """This is no test, so it gets no dot."""
        return (yield)[0], "", ""

    def pytest_pyfunc_call(self, pyfuncitem: Any) -> bool:
        execution, request = self._execution, pyfuncitem.funcargs["request"]
        target = execution.target
        target.prepare(request)
        execution.loop.call(target.runner.set_up())
        if target.runner.obstacle():
            target.runner.record("blocked")
            pytest.fail(target.run.facts.unavailable or "it did not start", pytrace=False)
        self.use(execution)
        return True

    def use(self, execution: Execution) -> None:
        """The target is up."""
        with contextlib.suppress(KeyboardInterrupt):
            if status := execution.loop.call(self._serve(execution.target.run)):
                pytest.fail(f"the server {how_it_ended(status)}", pytrace=False)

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
