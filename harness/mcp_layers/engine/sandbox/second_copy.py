"""A second copy of the server in the sandbox, on which every tool but the denied ones may be called."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcp_layers.clients.exchange import Exchange
from mcp_layers.engine.connect import diagnosis
from mcp_layers.engine.internal_errors import NO_BUG
from mcp_layers.engine.permissions import NO_SUCH
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.running import NotRunning, running
from mcp_layers.engine.target import ConfiguredTarget, TargetRun
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import Blocked, Found, NotApplicable, Problem, clip
from mcp_layers.model.result import Section
from mcp_layers.runtime.sandbox.changes import Change
from mcp_layers.runtime.sandbox.namespaces import NoSandbox
from mcp_layers.runtime.upstream.messages import UpstreamRequest


@dataclass
class Effects:
    """What the copy did for a while, besides answering."""

    files: dict[Path, Change] = field(default_factory=dict)
    requests: list[UpstreamRequest] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """What the sandbox refused it, and the caps that it hit."""

    @property
    def met_a_made_up_reply(self) -> bool:
        return any(request.got_a_made_up_reply for request in self.requests)


class SecondCopy:
    def __init__(self, run: TargetRun, original: TargetRun) -> None:
        assert run.sandbox
        self._run, self._original, self._sandbox = run, original, run.sandbox
        self.stand_in = run.sandbox.stand_in
        self.calls_to_the_api: dict[str, Exchange] = {}
        """For each tool that has sent the stand-in a request, the first call that did so and succeeded."""
        self.calls = 0
        """How many tool calls it has been sent."""
        self._calls_at_reset = 0
        run.traffic.taps.append(self._note_call)
        run.traffic.response_taps.append(self._note_result)

    @property
    def server(self) -> Probe:
        """A probe on the copy. It stays valid after a reset, and its settings have the copy's own {tmp}."""
        return Probe(self._run, self._run.sessions.spoken[0])

    async def reset(self) -> None:
        """Let the next request meet a new process and this machine's own files. It costs a start, if a tool has been called."""
        if self.calls == self._calls_at_reset:
            return
        run = self._run
        await diagnosis.notice_deaths(run)
        await run.sessions.close_all()
        await run.servers.stop_all()
        await self._sandbox.reset()
        # What ended the server in one state may be tried in another.
        run.sessions.fatal.clear()
        run.sessions.setbacks = 0
        self._calls_at_reset = self.calls

    async def reset_with(self, env: Mapping[str, str], commands: Iterable[Sequence[str]]) -> None:
        """Reset it, and until the next reset give it these variables too, and the files as these commands leave them."""
        self._calls_at_reset = -1
        await self.reset()
        self._calls_at_reset = -1
        await self._sandbox.alter(env, commands)

    @contextmanager
    def observing(self) -> Iterator[Effects]:
        """Give the block a value that is filled in when it ends. A start of the server within the block counts too."""
        effects, before, began = Effects(), self._sandbox.snapshot(), time.monotonic()
        try:
            yield effects
        finally:
            effects.files = self._sandbox.changes(before, self._sandbox.snapshot())
            effects.requests = self.stand_in.since(began)
            effects.obstacles = self._sandbox.obstacles(began)

    def plant(self, name: str, text: str) -> Path:
        """Write a file outside the server's folders, and return its path. It outlasts a reset."""
        return self._sandbox.plant(name, text)

    def _note_call(self, exchange: Exchange) -> None:
        if exchange.method == "tools/call" and not exchange.subject.startswith(NO_SUCH):
            self.calls += 1
            if exchange.legal and exchange.subject not in self._original.facts.tools.get("called", ()):
                self._original.facts.used("called", exchange.subject)

    def _note_result(self, exchange: Exchange) -> None:
        tool = exchange.subject
        if exchange.method != "tools/call" or tool not in self._run.succeeded:
            return
        if tool not in self._original.succeeded:
            self._original.succeeded.add(tool)
            self._original.facts.used("succeeded", tool)
        is_first = tool not in self.calls_to_the_api and self.stand_in.since(exchange.started)
        if is_first and not self.server.reply_to(exchange).is_error:
            self.calls_to_the_api[tool] = exchange


@per_target
async def second_copy(server: Probe) -> SecondCopy | None:
    """Return the target's copy, which starts when it is first asked for. If there is none, the summary says why.

    With `sandbox = true` too it has a sandbox of its own, so that the judged server keeps what the user's calls have left.
    """
    run = server.run
    if not _is_wanted(run):
        return None
    outcome = _ruled_out(run) or await _adopted(run, await _starting(server), needs_tools=bool(await server.tools()))
    if isinstance(outcome, str):
        opening = "the whole run was in the sandbox, but" if run.sandbox else "no tool was called in a sandbox:"
        run.facts.sections["sandbox"] = Section(line=clip(f"{opening} {outcome}", 500))
        return None
    run.facts.sections.setdefault("sandbox", Section(line="a second copy ran in the sandbox, where any tool may be called"))
    return outcome


def start_early(target: TargetView) -> None:
    """Let the copy start on another core while the checks go on. They see nothing of it until one asks for it."""
    if _is_wanted(target.run) and not _ruled_out(target.run):
        _starting(target)


def _is_wanted(run: TargetRun) -> bool:
    return run.settings.sandbox is not False and not run.options.quick and run.settings.launched and not run.target.is_copy


@per_target
def _starting(target: TargetView) -> asyncio.Task[TargetRun | str]:
    task = asyncio.create_task(_start(target.run))

    async def give_up() -> None:
        task.cancel()
        await asyncio.wait([task])

    target.run.until_closed.push_async_callback(give_up)
    return task


def _ruled_out(run: TargetRun) -> str:
    if run.settings.container:
        return "a `container` target gets no copy there yet"
    if run.settings.oauth:
        return "a copy there could not reach the issuer of its `oauth` login"
    return ""


def _as_a_copy(run: TargetRun) -> ConfiguredTarget:
    # A server that waits for a database would otherwise hold up the run for the whole `startup_timeout`.
    patience = min(run.settings.startup_timeout, 5 + 4 * run.start_seconds)
    settings = run.target.settings.model_copy(update={"sandbox": True, "startup_timeout": patience})
    options = run.options.model_copy(update={"calls_made": {}})
    return replace(run.target, settings=settings, options=options, only_client="raw", is_copy=True)


async def _start(original: TargetRun) -> TargetRun | str:
    """Return the copy's run, or why there is none."""
    target = _as_a_copy(original)
    try:
        async with asyncio.timeout(1.5 * target.settings.startup_timeout):
            return await original.until_closed.enter_async_context(running(target, report=original.report))
    except TimeoutError:
        return f"a copy there did not start within {target.settings.startup_timeout:.0f} s"
    except NotRunning as failure:
        if failure.problem.check == NO_BUG:
            original.report(failure.problem)
        if isinstance(failure.__cause__, NoSandbox):
            return f"{failure.__cause__.reason}. {failure.__cause__.hint}"
        return f"a copy there could not start, because {_told(failure.problem)}"


async def _adopted(original: TargetRun, run: TargetRun | str, *, needs_tools: bool) -> SecondCopy | str:
    if isinstance(run, str):
        return run
    # Asking it for each revision would cost a start each on stdio.
    known, sessions = original.sessions, run.sessions
    sessions.spoken = sorted({*sessions.spoken, *known.spoken}, reverse=True)
    sessions.capabilities = known.capabilities | sessions.capabilities
    sessions.exclusive, sessions.single_use, sessions.asked_all = known.exclusive, known.single_use, True
    original.adopt_copy(run)
    copy = SecondCopy(run, original)
    try:
        if needs_tools and not await copy.server.tools():
            return "a copy there offers no tools"
    except Found as found:
        return f"a copy there could not list its tools, because {_told(found.problem)}"
    except (Blocked, NotApplicable) as reason:
        return f"a copy there could not list its tools, because {reason}"
    return copy


def _told(problem: Problem) -> str:
    return f"{problem.message} ({clip(problem.actual, 200)})" if problem.actual else problem.message
