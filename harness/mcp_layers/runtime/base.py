"""What all kinds of target share: placeholders, `build` commands, the unit command, and the port of each launch."""

import asyncio
import os
import re
import sys
import tempfile
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from contextlib import ExitStack, nullcontext
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from mcp_layers.model.settings import Target, Unit, as_list
from mcp_layers.options import STAND_IN
from mcp_layers.runtime import crashes, java, locks, node_tests, ports, reports, sample_data, steps
from mcp_layers.runtime.backend import Backend, Server, Unavailable, UnitRun, Workspace
from mcp_layers.runtime.instrument import Instrument, Launch
from mcp_layers.runtime.job import Job, host_job, inherited
from mcp_layers.runtime.launch import start
from mcp_layers.runtime.log import last_line
from mcp_layers.runtime.own_build import OwnBuild, is_untouched
from mcp_layers.runtime.process import Process

_NO_RUNNER = re.compile(
    r".*python[\w.]*: No module named (?:pytest|nose2|tox)|sh: (?:.*: )?(?:jest|vitest|mocha): (?:command )?not found"
)


class BaseBackend(Backend):
    def __init__(self, target: Target, workspace: Workspace) -> None:
        self.target, self.workspace = target, workspace
        self.transport = target.stated_transport or "http"
        self.url = target.url
        """With its {port} still in it."""
        self.cwd = (workspace.folder / target.cwd).resolve()
        self.unit = target.unit or Unit()
        self.instruments: list[Instrument] = []
        self._servers: list[Process] = []
        self._outer_ports: dict[int, int] = {}
        self._reservations = ExitStack()

    @abstractmethod
    async def start(self, port: int) -> Process: ...

    @cached_property
    def tmp(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="mcp-layers-")).resolve()
        if self.target.tmp_from:
            sample_data.copy(self.workspace.folder / self.target.tmp_from, folder, self.linked_copies())
        return folder

    def linked_copies(self) -> Path:
        return self.scratch / "linked"

    @cached_property
    def scratch(self) -> Path:
        """For files of our own, since {tmp} is the server's."""
        return Path(tempfile.mkdtemp(prefix="mcp-layers-")).resolve()

    def servers_tmp(self) -> str | None:
        is_given = any("{tmp}" in word for word in self.target.launch_words)
        return str(self.tmp) if is_given or self.target.tmp_from else None

    def fill(self, words: Iterable[str], port: int) -> list[str]:
        """Replace the placeholders in each word. Braces around any other name stay as they are."""
        added = {name: text for instrument in self.instruments for name, text in instrument.placeholders().items()}
        values = {"port": str(port), "python": sys.executable, **added}

        def value(match: re.Match[str]) -> str:
            # The folder is made only if something names it.
            return str(self.tmp) if match[1] == "tmp" else values.get(match[1], match[0])

        return [re.sub(r"\{(\w+)\}", value, word) for word in words]

    def fill_values(self, env: Mapping[str, str], port: int) -> dict[str, str]:
        return dict(zip(env, self.fill(env.values(), port), strict=True))

    async def launch(self) -> Server:
        fixed = ports.stated_port(self.url)
        has_own_network = any(instrument.has_own_network for instrument in self.instruments)
        if self.url and fixed and not has_own_network:
            is_ours = any(server.status is None for server in self._servers)
            claim = await ports.fixed_port(self.url, fixed, patience=0 if is_ours else self.target.startup_timeout)
        else:
            claim = ports.free_port()
        outer_port = claim.port if claim else fixed or 0
        port = fixed or outer_port
        self._outer_ports[port] = outer_port
        release = claim.release if claim else lambda: None
        try:
            server = await self.start(port)
        except BaseException:
            release()
            raise
        server.after_stop = release
        server.url = self.url_at(port)
        self._servers.append(server)
        return server

    def outer_port(self, port: int) -> int:
        """Return the port of this machine that leads to a server which listens on `port`."""
        return self._outer_ports.get(port, port)

    def url_at(self, port: int) -> str | None:
        """Return the address at which we reach a server that listens on `port`, or None on stdio."""
        if not self.url:
            return None
        url = self.fill([self.url], port)[0]
        if self.outer_port(port) == port:
            return url
        return urlsplit(url)._replace(netloc=f"127.0.0.1:{self.outer_port(port)}").geturl()

    async def start_job(self, job: Job, port: int) -> Process:
        """Start the server as a process of this machine, changed by each instrument in turn."""
        if not self.instruments:
            return await start(job)
        launch = Launch(port, self.outer_port(port), self.tmp, self.scratch)
        for instrument in self.instruments:
            job = await instrument.change(job, launch)
        process = await start(job)
        try:
            for instrument in self.instruments:
                await instrument.started(process, launch)
        except BaseException:
            await process.stop()
            raise
        return process

    def locks_a_common_file(self) -> bool:
        locked = [path for server in self._servers if server.status is None for path in server.locked_files()]
        return any(not path.is_relative_to(self.tmp) for path in locked)

    async def stop_servers(self) -> None:
        await asyncio.gather(*(server.stop() for server in self._servers))
        self._servers.clear()

    async def close(self) -> None:
        await self.stop_servers()
        self.let_others_build()
        for folder in filter(None, [self.__dict__.pop(name, None) for name in ("tmp", "scratch")]):
            sample_data.remove(folder)

    async def reserve(self, folder: Path) -> None:
        self._reservations.callback(await locks.reserve(folder, self.workspace, self.target.build_timeout))

    def let_others_build(self) -> None:
        self._reservations.close()

    @cached_property
    def _own_build(self) -> OwnBuild:
        return OwnBuild(self.target, self.cwd, self.workspace.folder)

    @property
    def build_key(self) -> Hashable:
        own = self._own_build
        return ("build", self.cwd, repr(own.commands), own.into_tmp and self.tmp) if own.commands else None

    async def build(self) -> None:
        if self._own_build.commands:
            await self.reserve(self.cwd)
            await steps.fresh(self.workspace, self.build_key, lambda: self._own_build.run(self._run_build), is_untouched)
            if self._own_build.into_tmp:
                self.let_others_build()

    async def _run_build(self, command: list[str]) -> None:
        finished = await self._run("building", command, inherited(), self.target.build_timeout)
        steps.require_built(finished, steps.shown(command), self.target.build_timeout)

    async def _run(self, doing: str, command: list[str], env: Mapping[str, str], seconds: float) -> steps.Finished:
        await java.require_for(command, self.cwd, env, self.workspace)
        claim = ports.free_port()
        try:
            job = host_job(self.fill(command, claim.port), self.cwd, env)
            finished = await steps.run(job, f"{doing}: {steps.shown(command)}", seconds, self.workspace)
        finally:
            claim.release()
        if finished.status:
            crashes.require_launched(finished.log)
        return finished

    async def unit_tests(self) -> UnitRun:
        key = "unit", self.cwd, self.build_key, self.unit.model_dump_json()
        named = self._own_build.named_states()
        ran = await steps.once(self.workspace, key, self._run_unit_command)
        if self._own_build.commands and self._own_build.named_states() != named:
            await self.build()  # The tests may have built something else in the server's place.
        return ran

    async def _run_unit_command(self) -> UnitRun:
        command = self.unit.command or []

        async def run() -> steps.Finished:
            env = {**inherited("PYTEST_ADDOPTS"), **self.fill_values(self.unit.env, 0)}
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(STAND_IN)]))
            finished = await node_tests.watched(
                lambda env: self._run("unit tests", command, env, self.unit.timeout), command, self.cwd, env
            )
            if finished.status and (missing := _NO_RUNNER.fullmatch(last_line(finished.log))):
                raise Unavailable(f"the test runner is not installed: {missing[0]}", "Install it in the server's environment.")
            return finished

        patterns = self.fill(as_list(self.unit.junit), 0)
        # Or one worker could read the XML that another's run wrote.
        shared = [pattern for pattern in as_list(self.unit.junit) if "{tmp}" not in pattern]
        async with locks.locked(self.cwd / shared[0], self.workspace) if shared else nullcontext():
            return await reports.gather(steps.shown(command), patterns, self.cwd, run if command else None)
