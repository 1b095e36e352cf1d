"""Runs checks on a fake inside the test's process, which takes milliseconds."""

import asyncio
import contextlib
import re
import socket
import threading
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from mcp_layers.clients.fastmcp import stack
from mcp_layers.engine.findings import Policy
from mcp_layers.engine.plan import planned
from mcp_layers.engine.registry import catalogue
from mcp_layers.engine.runner import Runner
from mcp_layers.engine.target import ConfiguredTarget
from mcp_layers.model.result import Item, TargetResult
from mcp_layers.model.settings import Model, RunOptions, Target, matches_any
from mcp_layers.model.verdict import judge as verdict_of
from mcp_layers.runtime.backend import Backend, Server, Workspace
from mcp_layers.runtime.log import Log

from support import hosts, web

_ANY_REQUEST = ["handshake.*", "lists.*", "calls.*", "client.*"]
REPORTED_BY = {
    **dict.fromkeys(["server.stays-up", "server.answers", "server.within-limits", "http.no-redirect"], _ANY_REQUEST),
    **dict.fromkeys(["auth.credentials-accepted", "http.rate-limit-ends"], (*_ANY_REQUEST, "auth.*")),
    **dict.fromkeys(["selection.not-forbidden", "selection.permitted", "calls.from-scenario"], ("selection.expected",)),
    **dict.fromkeys(["arguments.expected", "arguments.accepted", "answer.given", "answer.expected"], ("selection.expected",)),
    **dict.fromkeys(["schema.endpoint-accepts", "endpoint.recording-current"], ("selection.expected",)),
    **dict.fromkeys(["endpoint.answers", "endpoint.fixture"], ("selection.expected", "endpoint.*", "test.*")),
    "upstream.failure-reported": ["upstream.failure-survived"],
    "sandbox.fits": ["calls.declared"],
    "upstream.answered": ["calls.declared"],
    "adapter.installed": ["schema.*", "adapter.*"],
    "caching.hints-given": ["results.well-formed"],
    "server.registers-all": ["start.*", "server.*"],
    "harness.no-bug": ["*"],
}
"""For a rule without items, the checks that judge it. The default is those of its own area."""


class Hosted(Server):
    def __init__(self, fake):
        self.fake, self.log, self._loop = fake, Log(), asyncio.get_running_loop()
        self._status, self._ended = None, asyncio.Event()
        fake.host = self
        fake.log = lambda line: self.log.write(f"{line}\n".encode())

    async def start(self, path):
        if self.fake.transport == "stdio":
            # Two pairs, like two pipes: a failed write must not cost what there is still to read.
            (to_it, self._input), (from_it, self._output) = socket.socketpair(), socket.socketpair()
            _, self.stdin = await asyncio.open_connection(sock=to_it)
            self.stdout, self._unused = await asyncio.open_connection(sock=from_it)
            threading.Thread(target=self._serve_stdio, daemon=True).start()
        else:
            self.fake.started()
            self._listener = web.listen(self.fake, 0, self._end)
            self.url = f"http://127.0.0.1:{self._listener.server_port}{path}"
            threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()

    def hold_the_client(self):
        """Until the calling thread has ended."""
        self._loop.call_soon_threadsafe(threading.current_thread().join, 10)

    def _serve_stdio(self):
        with contextlib.suppress(OSError), self._input.makefile("rb") as lines:
            if (status := hosts.serve_lines(self.fake, lines, self._output.sendall)) is not None:
                self._end(status)

    def _end(self, status):
        if self._status is None:
            self._status = status
            if self.url:
                self._listener.shutdown()
                self._listener.server_close()
            else:
                for end in (self._input, self._output):
                    with end, contextlib.suppress(OSError):
                        end.shutdown(socket.SHUT_RDWR)
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._ended.set)

    @property
    def status(self):
        return self._status

    async def wait(self):
        await self._ended.wait()
        return self._status

    async def stop(self):
        self._end(-15)
        if self.stdin:
            self.stdin.close()
            self._unused.close()


class FakeBackend(Backend):
    def __init__(self, kind, transport, path):
        self.kind, self.transport, self.path, self.servers = kind, transport, path, []

    async def build(self):
        pass

    def let_others_build(self):
        pass

    async def unit_tests(self):
        raise AssertionError("a fake has no unit tests")

    async def launch(self):
        self.servers.append(server := Hosted(self.kind()))
        await server.start(self.path)
        return server

    async def stop_servers(self):
        for server in self.servers:
            await server.stop()

    async def close(self):
        await self.stop_servers()


class Judged:
    """A target's result, with the assertions that tests/test_catalogue.py looks for."""

    def __init__(self, target):
        self.target = target if isinstance(target, TargetResult) else TargetResult.model_validate(target)

    def __getattr__(self, name):
        return getattr(self.target, name)

    def __repr__(self):
        found = [f"{one.severity} {one.check}: {one.message} | {one.actual}\n{one.evidence.detail}" for one in self.findings]
        return "\n".join([f"{self.verdict} at {self.layer}", *found])

    def of(self, check):
        return [finding for finding in self.findings if finding.check == check]

    def fails(self, check, saying="", severity=None):
        """The check has a finding in whose message, expected, actual or hint this pattern is found. Return it."""
        for finding in self.of(check):
            words = "\n".join([finding.message, finding.expected, finding.actual, finding.hint])
            if re.search(saying, words) and severity in (None, finding.severity):
                return finding
        raise AssertionError(f"{check} has no {severity or 'finding'} that says /{saying}/:\n{self!r}")

    def passes(self, *checks):
        """Each has no finding, and has judged something: an item of its own has passed, or else one that reports under it."""
        for check in checks:
            rule = catalogue()[check]
            hosts = [check] if rule.function else REPORTED_BY.get(check, [f"{check.partition('.')[0]}.*"])
            own = [item for item in self.items if matches_any(item.check, hosts)]
            assert self.facts.server.get("transport", "stdio") in rule.transports or rule.function, f"{check} does not apply"
            assert not self.of(check), f"{check} has findings:\n{self!r}"
            assert any(item.outcome == "passed" for item in own), f"{check} did not run: {own}\n{self!r}"


def judge(kind, *only, path=None, options=None, model=None, chat_model=None, policy=None, pause=0, **settings):
    """Run the items of the checks that match `only`, or else all of layer 2, on a Fake or, given None, as `settings` say.

    `path` is the one that the client is told, and `pause` the seconds between items. Other keywords are the target's settings.
    """
    if kind and kind.transport != "stdio":
        path = path or kind.path
        settings = {"url": f"http://127.0.0.1:{{port}}{path}", "transport": kind.transport} | settings
    target = Target.model_validate(({"command": ["fake"], "sandbox": False} if kind else {}) | settings)
    # A run searches its folder for .env files, which takes long in the whole checkout.
    folder = Path(__file__).parent if kind else Path.cwd()
    run_options = RunOptions.model_validate({"folder": folder, "model": "live" if model else "scripted"} | (options or {}))
    entries = [
        entry
        for entry in planned(target)
        if any(fnmatchcase(entry.rule.id, pattern) for pattern in only) or (not only and entry.rule.layer == "layer2")
    ]
    assert entries, f"no item matches {only}"

    async def run_items():
        workspace, chosen_model = Workspace(run_options.folder), model and Model.model_validate(model)
        configured = ConfiguredTarget("fake", target, run_options, workspace, model=chosen_model, with_unit_tests=True)
        runner = Runner(configured, policy or Policy(), [entry.rule for entry in entries if entry.rule.kind == "watch"])
        run = runner.run
        run.chat_model = chat_model
        if kind:
            run.backend = FakeBackend(kind, target.stated_transport, path)
        result = TargetResult(name="fake")
        try:
            for entry in entries:
                runner.begin(Item(id=entry.name, check=entry.rule.id, layer=entry.rule.layer))
                await runner.perform(entry)
                update = runner.take()
                result.items += update.items
                result.findings += update.findings
                result.facts = update.facts or result.facts
                await asyncio.sleep(pause)
        finally:
            await run.close()
        result.facts = runner.take().facts or result.facts
        return result

    judged = Judged(verdict_of(asyncio.run(run_items())))
    assert not judged.of("harness.no-bug"), judged
    return judged


def needs_the_new_stack(when=True):
    if when and not stack.is_new():
        pytest.skip("fastmcp 3 and its SDK do not have 2026-07-28")
