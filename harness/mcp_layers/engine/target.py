"""The state of one target's run. Rules never see it: they get a view."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, Union

from mcp_layers.clients.base import Endpoint
from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.oauth.flow import Applicant, Flow
from mcp_layers.clients.oauth.login import Login
from mcp_layers.clients.traffic import Traffic
from mcp_layers.engine.call_secrets import PassedOn
from mcp_layers.engine.instruments import instruments_for
from mcp_layers.engine.permissions import NO_SUCH, Permissions
from mcp_layers.engine.private_values import PrivateValues
from mcp_layers.engine.real_data import RealData
from mcp_layers.engine.request import has_content
from mcp_layers.engine.servers import Servers
from mcp_layers.engine.sessions import Sessions
from mcp_layers.engine.tool_records import ToolRecorder
from mcp_layers.engine.turned_away import raise_if_unheard
from mcp_layers.model.problem import Problem
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.reply import Reply
from mcp_layers.model.result import Facts
from mcp_layers.model.settings import Model, RunOptions, Target
from mcp_layers.runtime.backend import Backend, Server, Workspace
from mcp_layers.runtime.instrument import Instrument
from mcp_layers.runtime.kinds import backend_for
from mcp_layers.runtime.sandbox.instrument import Sandbox
from mcp_layers.runtime.upstream.stand_in import StandIn

Report = Callable[[Problem], None]
Neighbour = Union["TargetRun", Problem, str]
"""A target that runs alongside, or the fault that kept it from starting, or what this machine lacks for an optional one."""


@dataclass(frozen=True)
class ConfiguredTarget:
    """All that is needed to start a target. Any number of runs can be made from it."""

    name: str
    settings: Target
    """Here {tmp} is still a placeholder, because each run has a folder of its own."""
    options: RunOptions
    workspace: Workspace
    redactor: Redactor = field(default_factory=Redactor)
    model: Model | None = None
    with_unit_tests: bool = False
    """Whether the build has to compile the unit tests too."""
    only_client: Literal["raw", "fastmcp"] | None = None
    """The one client that will be used, if that is known. The start can then be shorter."""
    explores: bool = False
    """Whether an item will explore, so that the second copy can start ahead of it."""
    is_copy: bool = False
    """It is the second copy, which runs in the sandbox and gets the calls that nobody has allowed."""


class TargetRun:
    def __init__(
        self, target: ConfiguredTarget, report: Report, instruments: Sequence[Instrument] = (), *, is_judged: bool = False
    ) -> None:
        self.target = target
        self.name, self.settings, self.options = target.name, target.settings, target.options
        self.workspace, self.redactor, self.model = target.workspace, target.redactor, target.model
        self.is_judged = is_judged
        """It is the run that the checks share, and not a copy."""
        self.report = report
        """Takes a problem that the engine meets on the way. The problem names its rule, and does not end the running check."""
        self.chat_model: Any = None
        """What the fixture that [model] names has returned."""
        self.neighbours: dict[str, Neighbour] = {}
        """Once layer 3 needs them, the targets that `alongside` names."""
        self.runs_alone = False
        """A second copy has been seen to start only once this one was stopped."""
        self.start_seconds = 0.0
        """How long the server took to give its first answer."""
        self.copy: TargetRun | None = None
        """The run of the second copy, in the sandbox, once there is one."""
        self.copy_taps: list[Callable[[TargetRun], None]] = []
        """Each is told of that run."""
        self.until_closed = AsyncExitStack()
        self.facts = Facts()
        self.traffic = Traffic()
        self.servers = Servers(lambda: self.backend, self.traffic)
        self.sessions = Sessions(self.servers)
        self.permissions = Permissions(lambda: self.settings, self.options, is_for_a_copy=target.is_copy)
        self.succeeded: set[str] = set()
        """The tools that have given a result without an error."""
        self.traffic.taps.append(self._note_use)
        self.traffic.response_taps.append(self._note_success)
        self.traffic.response_taps.append(PassedOn(self.redactor, self.settings.calls).note)
        private_values = PrivateValues(self.redactor, self.settings, self.workspace.folder, lambda: self.stand_in)
        self.traffic.response_taps.append(private_values.note)
        real_data = RealData(lambda: self.settings)
        self.traffic.taps.append(real_data.note_request)
        self.traffic.response_taps.append(real_data.note_response)
        self._tool_recorder = ToolRecorder(self.settings.error_pattern)
        if is_judged:
            self.record_tools_of(self)
        self.broken_rules: dict[str, set[str]] = {}
        """For each check that has found something, the subjects of that."""
        self.kept: dict[object, dict[tuple[object, ...], Any]] = {}
        """The values that `per_target` keeps. Nothing else uses it."""
        self._logins: dict[tuple[Server | None, str], Login] = {}
        self.login: Login | None = None
        """With `oauth`, the login to the server whose endpoint was last asked for."""
        self._added_instruments = instruments

    # These two are made late, because a fixture may still change the settings. `close` forgets them.
    @cached_property
    def instruments(self) -> list[Instrument]:
        usual = instruments_for(self.name, self.settings, self.options, self.workspace, is_copy=self.target.is_copy)
        return [*usual, *self._added_instruments]

    @cached_property
    def backend(self) -> Backend:
        return backend_for(self.settings, self.workspace, self.instruments, with_unit_tests=self.target.with_unit_tests)

    @property
    def sandbox(self) -> Sandbox | None:
        return next((one for one in self.instruments if isinstance(one, Sandbox)), None)

    @property
    def stand_in(self) -> StandIn | None:
        return next((one for one in self.instruments if isinstance(one, StandIn)), None)

    @property
    def cannot_run_twice(self) -> bool:
        """Whether a second copy of the server cannot run beside the first."""
        url = self.settings.url
        has_fixed_port = bool(url and "{port}" not in url)
        return self.settings.launched and (self.sessions.exclusive or self.runs_alone or has_fixed_port)

    def adopt_copy(self, copy: "TargetRun") -> None:
        self.copy = copy
        self.record_tools_of(copy)
        for tap in self.copy_taps:
            tap(copy)

    def _note_use(self, exchange: Exchange) -> None:
        if exchange.method in ("tools/call", "resources/read", "prompts/get", "completion/complete") and self.stand_in:
            self.stand_in.first_use = min(self.stand_in.first_use, exchange.started)

    def record_tools_of(self, run: "TargetRun") -> None:
        """Take the calls that the report shows from this run too."""
        self._tool_recorder.follow(run.traffic, lambda: run.stand_in, in_sandbox=run.target.is_copy)

    def _note_success(self, exchange: Exchange) -> None:
        is_result = exchange.method == "tools/call" and has_content(exchange)
        if not is_result or exchange.subject in self.succeeded or exchange.subject.startswith(NO_SUCH):
            return
        if not Reply.of(exchange.reply, self.settings.error_pattern).is_error:
            self.succeeded.add(exchange.subject)
            self.facts.used("succeeded", exchange.subject)

    def endpoint(self, server: Server) -> Endpoint:
        """Return how any client reaches this server."""
        url, transport = self.sessions.url_of(server), self.backend.transport
        self.login = self._login_to(server, url) if self.settings.oauth and url else None
        credentials, require_heard = self.login or self.settings.headers, partial(raise_if_unheard, login=self.login)
        return Endpoint(server, transport, url, credentials, self.settings, self.traffic, self.permissions.admit, require_heard)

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
        """Disconnect the clients, stop the servers, let the instruments collect, and remove {tmp}, whatever goes wrong."""
        # Only now, since the facts are masked and sent whole whenever they change.
        self.facts.tool_records = self._tool_recorder.records()
        backend: Backend | None = vars(self).get("backend")
        # A stack runs its callbacks from the last to the first.
        async with AsyncExitStack() as stack:
            stack.callback(vars(self).pop, "instruments", None)
            stack.callback(vars(self).pop, "backend", None)
            if backend:
                stack.push_async_callback(backend.close)
            for instrument in vars(self).get("instruments", self._added_instruments):
                stack.push_async_callback(instrument.collect, self.facts)
            if backend:
                stack.push_async_callback(backend.stop_servers)
            for login in self._logins.values():
                stack.push_async_callback(login.close)
            stack.push_async_callback(self.sessions.close_all)
            await self.until_closed.aclose()
