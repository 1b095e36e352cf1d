"""The state of one target's run. Rules never see it: they get a view."""

import shlex
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

from mcp_layers.clients.base import Endpoint
from mcp_layers.clients.oauth.flow import Applicant, Flow
from mcp_layers.clients.oauth.login import Login
from mcp_layers.clients.traffic import Traffic
from mcp_layers.engine.gate import CallGate
from mcp_layers.engine.servers import Servers
from mcp_layers.engine.sessions import Sessions
from mcp_layers.model.problem import Problem
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.result import Facts
from mcp_layers.model.settings import Model, RunOptions, Target
from mcp_layers.runtime.backend import Backend, Server, Workspace
from mcp_layers.runtime.kinds import backend_for


class TargetRun:
    report: Callable[[Problem], None]
    """The runner's, for a problem that the engine meets on the way. It names its rule, and does not end the running check."""

    def __init__(self, name: str, settings: Target, options: RunOptions, workspace: Workspace, *, with_unit_tests: bool) -> None:
        self.name, self.settings, self.options, self.workspace = name, settings, options, workspace
        self.model: Model | None = None
        self.chat_model: Any = None
        """What the fixture that [model] names has returned."""
        self.only_client: Literal["raw", "fastmcp"] | None = None
        """The one client that the selected items use, if they are all declared calls or all the user's tests."""
        self.neighbours: dict[str, TargetRun | Problem] = {}
        """Once layer 3 needs them, the targets that `alongside` names, or why each has not started."""
        self.facts = Facts()
        self.redactor = Redactor()
        self.traffic = Traffic()
        self.servers = Servers(lambda: self.backend, self.traffic)
        self.sessions = Sessions(self.servers)
        # The outcomes outlive this run, because a plugin may retry a target's last item after the target has been closed.
        self.gate = CallGate(lambda: self.settings, options, workspace.shared.setdefault((CallGate, name), {}))
        self.traffic.taps.append(self.gate.note)
        self.broken_rules: set[str] = set()
        self.kept: dict[object, dict[tuple[object, ...], Any]] = {}
        """For `per_target` alone."""
        self._logins: dict[tuple[Server | None, str], Login] = {}
        self.login: Login | None = None
        """With `oauth`, that of the server whose endpoint was last asked for."""
        self._with_unit_tests = with_unit_tests

    @cached_property
    def backend(self) -> Backend:
        return backend_for(self.settings, self.workspace, with_unit_tests=self._with_unit_tests)

    @property
    def cannot_run_twice(self) -> bool:
        """Whether a second copy of the server cannot run beside the first."""
        url = self.settings.url
        return self.settings.launched and (self.sessions.exclusive or bool(url and "{port}" not in url))

    def another(self, settings: Target) -> "TargetRun":
        """A run of the same target, with its own servers and {tmp}. What it learns goes to the same report."""
        run = TargetRun(self.name, settings, self.options, self.workspace, with_unit_tests=self._with_unit_tests)
        run.model, run.chat_model, run.facts, run.redactor = self.model, self.chat_model, self.facts, self.redactor
        run.only_client, run.neighbours = "fastmcp", self.neighbours
        return run

    def endpoint(self, server: Server) -> Endpoint:
        """How any client reaches this server."""
        url, transport = self.sessions.url_of(server), self.backend.transport
        self.login = self._login_to(server, url) if self.settings.oauth and url else None
        return Endpoint(server, transport, url, self.login or self.settings.headers, self.settings, self.traffic, self.gate.admit)

    def _login_to(self, server: Server, url: str) -> Login:
        # A server that is started again may have another address, and have forgotten its tokens.
        if (key := (server if self.settings.launched else None, url)) not in self._logins:
            found_by = self.options.found_by
            names = [] if any(word.startswith("--url=") for word in found_by) else [self.name]
            command = shlex.join(["mcp-layers", "login", *names, *found_by])
            flow = Flow(Applicant(self.name, self.settings, self.workspace, self.redactor, command), server, url)
            self._logins[key] = Login(flow, self.settings.headers, self.traffic.throttle)
        return self._logins[key]

    async def close(self) -> None:
        try:
            await self.sessions.close_all()
            for login in self._logins.values():
                await login.close()
        finally:
            if backend := self.__dict__.pop("backend", None):
                await backend.close()
