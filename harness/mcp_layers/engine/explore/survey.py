"""Calls each tool that may be called freely with a few arguments from its schema. Several checks judge what came of it."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

from mcp_layers.clients.exchange import Refusal
from mcp_layers.clients.raw.session import asking_for_progress
from mcp_layers.engine.calls.declared import declared_calls
from mcp_layers.engine.explore.invented_ids import with_harmless_ids
from mcp_layers.engine.explore.pool import Pool
from mcp_layers.engine.explore.tools import Tool
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.request import Request, Sent, invented_call
from mcp_layers.engine.sampling import PATIENCE
from mcp_layers.engine.tasks import needs_a_task
from mcp_layers.engine.turned_away import NotWelcome, unasked
from mcp_layers.engine.view import per_target
from mcp_layers.model.problem import Found, NotApplicable, Problem
from mcp_layers.model.toml_text import as_toml
from mcp_layers.schema.arguments import Case, argument_cases, sample_arguments

_ROUND_SECONDS = 5
_MOST_VARIED = 50
_MOST_FAULTS = 3
_MOST_BYTES = 64 * 2**20


@dataclass
class Survey:
    sent: list[Sent] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """The tools that were not tried in full, by the reason."""
    blocking: set[str] = field(default_factory=set)
    """The tools whose call timed out, while the server answered nothing else either."""
    given_up: dict[str, str] = field(default_factory=dict)
    """The tools that must not be called again, each with the reason."""
    faults: int = 0
    weight: int = 0
    is_rate_limited: bool = False

    @property
    def answered(self) -> list[Sent]:
        return [sent for sent in self.sent if not sent.exchange.failure]

    def leave_out(self, tool: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(tool)

    def is_over(self, deadline: float) -> bool:
        return time.monotonic() > deadline or self.faults >= _MOST_FAULTS or self.weight > _MOST_BYTES or self.is_rate_limited


def case_of(sent: Sent) -> Case:
    """Return how the arguments of a call in the survey were chosen."""
    assert sent.request.case
    return sent.request.case


async def free_tools(server: Probe) -> dict[str, dict[str, Any]]:
    """Return the tools that may be sent any arguments. Raise NotApplicable if there are none."""
    tools = await server.tools() if "tools" in server.capabilities else {}
    free = {name: tool for name, tool in tools.items() if server.permissions.may_invent(name) and not needs_a_task(server, tool)}
    if not free:
        raise NotApplicable("no tool matches `allow`, or says both readOnlyHint: true and openWorldHint: false")
    return free


async def call_invented(server: Probe, call: Request) -> Sent:
    """The exchange has a failure if it timed out. Raise Found for a death and the like, with the call in its hint."""
    impatient = replace(call, timeout=min(server.settings.timeout, PATIENCE))
    try:
        with unasked():
            sent = await server.play(impatient, may_time_out=True, meta=asking_for_progress())
    except Found as found:
        raise Found(with_call(found.problem, call)) from None
    # Once it is known to work, it is given the usual time.
    return replace(sent, request=call)


def with_call(problem: Problem, call: Request) -> Problem:
    """Add the call to a problem, as the configuration would declare it."""
    pasted = as_toml({"tool": call.tool, "arguments": call.arguments})
    hint = f"{problem.hint} To keep it as a test, add this to the target's `calls`: {pasted}".strip() if pasted else problem.hint
    return replace(problem, hint=hint, evidence=problem.evidence.model_copy(update={"detail": pasted}))


@per_target
async def survey(server: Probe) -> Survey:
    """It is made once. Every tool gets its plainest call before any gets a second, and each round has a limit of time."""
    tools = await free_tools(server)
    made = Survey()
    quick = []
    deadline = time.monotonic() + _ROUND_SECONDS
    for name, tool in tools.items():
        if made.is_over(deadline):
            made.leave_out(name, "were not called, because the default run had reached its limits")
        elif (arguments := sample_arguments(tool.get("inputSchema"))) is None:
            made.leave_out(name, "were not called, because no valid arguments were found for their schemas")
        elif await _try(server, made, name, Case("required-only", arguments)):
            quick.append(name)
    await _feed(server, made, quick)
    deadline = time.monotonic() + _ROUND_SECONDS
    for at, name in enumerate(quick):
        for case in argument_cases(tools[name].get("inputSchema"))[1:] if at < _MOST_VARIED else [None]:
            if case is None or made.is_over(deadline):
                made.leave_out(name, "got only some of their calls, because the default run had reached its limits")
                break
            if not await _try(server, made, name, case):
                break
    return made


async def _feed(server: Probe, made: Survey, names: list[str]) -> None:
    """Try values from other results, in two rounds, since a list may lead to an item, and that to its owner."""
    tools, pool = await server.tools(), Pool()
    plain = {
        sent.tool: sent.request.arguments for sent in made.sent if sent.tool in names and server.permissions.may_feed(sent.tool)
    }
    if not any(plain.values()):
        return
    to_learn_from = [*declared_calls(server).sent, *made.sent]
    deadline = time.monotonic() + _ROUND_SECONDS
    for _ in range(2):
        for sent in to_learn_from:
            pool.learn_from(sent.tool, sent.reply)
        known = len(made.sent)
        for name, arguments in list(plain.items()):
            fed = arguments if made.is_over(deadline) else pool.filled(Tool(name, tools[name]), arguments)
            if fed != arguments:
                del plain[name]
                await _try(server, made, name, Case("from-results", fed))
        to_learn_from = made.sent[known:]


async def _try(server: Probe, made: Survey, tool: str, case: Case) -> bool:
    """Return whether to go on with this tool."""
    began = time.monotonic()
    try:
        case = replace(case, arguments=await with_harmless_ids(server, tool, case.arguments))
        sent = await call_invented(server, invented_call(tool, case.arguments, case))
    except Found as found:
        server.report(found.problem)
        made.faults += 1
        made.given_up[tool] = found.problem.message
        return False
    except NotWelcome as unwelcome:
        made.leave_out(tool, f"were refused with HTTP {unwelcome.exchange.status}")
        made.given_up[tool] = f"it was refused with HTTP {unwelcome.exchange.status}"
        made.is_rate_limited = unwelcome.exchange.refusal is Refusal.RATE_LIMIT
        return False
    except NotApplicable:
        return True  # This very call is made only once, has been blamed already, or could name a real record.
    made.sent.append(sent)
    made.weight += sent.exchange.weight
    if not sent.exchange.failure:
        return True
    if time.monotonic() - began - sent.seconds > 1:
        made.blocking.add(tool)
    made.given_up[tool] = "it did not answer in time"
    made.leave_out(tool, f"did not answer within {min(server.settings.timeout, PATIENCE):g} s, and were not called again")
    return False
