"""Calls each tool that may be called freely with a few arguments from its schema. Several checks judge what came of it."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.raw.session import asking_for_progress
from mcp_layers.engine.fed_arguments import SeenValues
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.sampling import PATIENCE, TurnedAway, unasked
from mcp_layers.engine.tasks import needs_a_task
from mcp_layers.engine.view import per_target
from mcp_layers.model.matching import Reply
from mcp_layers.model.problem import Found, NotApplicable, Problem, as_toml
from mcp_layers.schema.arguments import Case, argument_cases, sample_arguments

_ROUND_SECONDS = 5
_MOST_VARIED = 50
_MOST_FAULTS = 3
_MOST_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Trial:
    tool: str
    case: Case
    exchange: Exchange
    reply: Reply
    held_up: bool = False
    """The call timed out, and the server answered nothing else for a while."""


@dataclass
class Survey:
    trials: list[Trial] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """The tools that were not tried in full, by the reason."""
    faults: int = 0
    weight: int = 0
    limited: bool = False
    """The server has said that we send too much."""

    @property
    def answered(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.exchange.failure]

    def leave_out(self, tool: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(tool)


async def free_tools(server: Probe) -> dict[str, dict[str, Any]]:
    tools = await server.tools() if "tools" in server.capabilities else {}
    plain = (name for name, tool in tools.items() if not needs_a_task(server, tool))
    if free := {name: tools[name] for name in plain if server.may_invent(name)}:
        return free
    raise NotApplicable("no tool matches `allow`, or says both readOnlyHint: true and openWorldHint: false")


async def call_invented(server: Probe, tool: str, arguments: dict[str, Any]) -> Exchange:
    """The exchange has a failure if it timed out. Raise Found for a death and the like, with the call in its hint."""
    patience = min(server.settings.timeout, PATIENCE)
    try:
        with unasked():
            exchange = await server.call(tool, arguments, timeout=patience, invented=True, meta=asking_for_progress())
    except Found as found:
        raise Found(with_call(found.problem, tool, arguments)) from None
    if exchange.status == 429:
        raise TurnedAway(429)
    return exchange


def with_call(problem: Problem, tool: str, arguments: dict[str, Any]) -> Problem:
    """The problem, with the call as the configuration would declare it."""
    pasted = as_toml({"tool": tool, "arguments": arguments})
    hint = f"{problem.hint} To keep it as a test, add this to the target's `calls`: {pasted}".strip() if pasted else problem.hint
    return replace(problem, hint=hint, evidence=problem.evidence.model_copy(update={"detail": pasted}))


@per_target
async def survey(server: Probe) -> Survey:
    """Made once. Every tool gets its plainest call before any gets a second, and each round has a limit of time."""
    tools = await free_tools(server)
    made = Survey()
    quick = []
    deadline = time.monotonic() + _ROUND_SECONDS
    for name, tool in tools.items():
        if _is_over(made, deadline):
            made.leave_out(name, "were not called, because the default run had reached its limits")
        elif (arguments := sample_arguments(tool.get("inputSchema"))) is None:
            made.leave_out(name, "were not called, because no valid arguments were found for their schemas")
        elif await _try(server, made, name, Case("required-only", arguments)):
            quick.append(name)
    await _feed(server, made, quick)
    deadline = time.monotonic() + _ROUND_SECONDS
    for at, name in enumerate(quick):
        for case in argument_cases(tools[name].get("inputSchema"))[1:] if at < _MOST_VARIED else [None]:
            if case is None or _is_over(made, deadline):
                made.leave_out(name, "got only some of their calls, because the default run had reached its limits")
                break
            if not await _try(server, made, name, case):
                break
    return made


async def _feed(server: Probe, made: Survey, names: list[str]) -> None:
    """In two rounds, since a list may lead to an item, and that to its owner."""
    gate, tools, seen = server._run.gate, await server.tools(), SeenValues()
    plain = {trial.tool: trial.case.arguments for trial in made.trials if trial.tool in names and gate.may_feed(trial.tool)}
    answered = [*(one for one in gate.outcomes.values() if isinstance(one, Exchange)), *(one.exchange for one in made.trials)]
    deadline = time.monotonic() + _ROUND_SECONDS
    for _ in range(2 if any(plain.values()) else 0):
        for exchange in answered:
            seen.learn(exchange.subject, server.reply_to(exchange))
        known = len(made.trials)
        for name, arguments in list(plain.items()):
            if not _is_over(made, deadline) and (fed := seen.fill(name, tools[name].get("inputSchema"), arguments)) != arguments:
                del plain[name]
                await _try(server, made, name, Case("from-results", fed))
        answered = [trial.exchange for trial in made.trials[known:]]


def _is_over(made: Survey, deadline: float) -> bool:
    return time.monotonic() > deadline or made.faults >= _MOST_FAULTS or made.weight > _MOST_BYTES or made.limited


async def _try(server: Probe, made: Survey, tool: str, case: Case) -> bool:
    """Whether to go on with this tool."""
    began = time.monotonic()
    try:
        exchange = await call_invented(server, tool, case.arguments)
    except Found as found:
        server._run.report(found.problem)
        made.faults += 1
        return False
    except TurnedAway as refusal:
        made.leave_out(tool, f"were refused with HTTP {refusal.status}")
        made.limited = refusal.status == 429
        return False
    except NotApplicable:
        return True  # this very call is made only once, or has been blamed already
    held_up = time.monotonic() - began - exchange.seconds > 1 and bool(exchange.failure)
    made.trials.append(Trial(tool, case, exchange, server.reply_to(exchange), held_up))
    made.weight += exchange.weight
    if exchange.failure:
        made.leave_out(tool, f"did not answer within {min(server.settings.timeout, PATIENCE):g} s, and were not called again")
    return not exchange.failure
