"""Calls that overlap, as when a model asks for several tools in one turn."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from dataclasses import replace

from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.conditions.experiments import Lab
from mcp_layers.engine.conditions.findings import problems
from mcp_layers.engine.conditions.trial import Condition, Episode, Trial
from mcp_layers.engine.conditions.working import QUICK_SECONDS, of_call
from mcp_layers.engine.explore.known import is_blocking, known_calls, start
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, rule
from mcp_layers.engine.request import Sent
from mcp_layers.model.problem import NotApplicable, Problem, require
from mcp_layers.model.result import Rank

STAYS_RIGHT = rule(
    "overlap.results-right", "Calls that overlap give the results that they give alone, and leave the state intact."
)

_MOST_CALLS = 8
_BURST = 8
_BURSTS = 2
_BURST_SECONDS = 2
_SHARED = "Concurrent calls share a variable, a file or a connection. Give each its own, or hold a lock."
_ONE_WRITER = "Read every message that has come, let one writer at a time send a whole one, and do not redirect stdout."


async def _at_once(trial: Trial) -> None:
    calls, doubt = trial.requests, trial.confirming
    burst = list(itertools.islice(itertools.cycle(calls), max(_BURST, 2 * len(calls))))
    if doubt and doubt.change == "fails" and not doubt.made.afterwards:
        # A sensible limit on the calls that run at once lets two in.
        burst = [doubt.made.request] * 2
    trial.words, trial.afterwards = f"when calls overlap, with {len(burst)} concurrent calls sent at once", calls
    for _ in range(_BURSTS if sum(call.seconds for call in burst) < _BURST_SECONDS else 1):
        sent = [trial.send(call) for call in burst]
        await trial.settle()
        if any(exchange.met_a_limit for exchange in sent):
            raise NotApplicable("the server limits how many calls it takes")


_OVERLAP = Condition(name="", words="when calls overlap", play=_at_once, hint=_ONE_WRITER, overlaps=True)


@check("overlap.all-answered", phase=Phase.CONDITIONS, rank=Rank.SURVIVAL, repeats_held_back_calls=True, spec="basic#responses")
async def all_answered(server: Probe) -> AsyncIterator[Problem]:
    """Each of several calls that are sent at once gets its response."""
    quick = [call for call in await known_calls(server) if call.seconds < QUICK_SECONDS and not call.asked_for_input]
    calls = [
        await of_call(server, sent) for sent in [one for one in quick if one.request.declared or one.succeeded][:_MOST_CALLS]
    ]
    require(calls, "there is no quick call that may be repeated")
    incident = await Lab(server, calls).test(Episode(_OVERLAP, calls[0]))
    for doubt, problem in problems(incident) if incident else ():
        if doubt.change == "lost":
            yield problem
            return
        subject = doubt.made.request.label + (" afterwards" if doubt.made.afterwards else "")
        yield replace(problem, check=STAYS_RIGHT, subject=subject, hint=_SHARED)


@check("overlap.slow-call-blocks-nothing", phase=Phase.CONDITIONS, severity="warning")
async def slow_call_blocks_nothing(server: Probe) -> AsyncIterator[Problem]:
    """While one call is slow, the server answers other requests."""
    slow = [call for call in await known_calls(server) if call.seconds >= QUICK_SECONDS and not call.asked_for_input]
    if server.has_failed("overlap.all-answered"):
        raise NotApplicable("the server loses the replies to requests that overlap")
    if not slow:
        raise NotApplicable("no call that may be repeated is slow")
    blocking = next(iter([call for call in slow if await is_blocking(server, call)]), None)
    if not blocking and (answered := [call for call in slow if not call.exchange.failure]):
        quickest = min(answered, key=lambda call: call.seconds)
        blocking = quickest if await _blocks(server, quickest) else None
    if blocking:
        python = "Make the tool async and await its work, or run it in a thread."
        yield Problem(
            subject=blocking.tool,
            message=f"while the slow tool {blocking.tool} runs, the server is blocked and answers nothing else",
            hint=advice(server, "Handle each request in a task or thread of its own.", python=python),
            evidence=evidence(blocking.exchange),
        )


async def _blocks(server: Probe, call: Sent) -> bool:
    session = await server.session()
    patience = (call.request.timeout or server.settings.timeout) + call.seconds
    running = await start(server, session, call.request)
    ended = asyncio.create_task(session.wait(running, patience))
    # Nothing tells when the tool has begun.
    await asyncio.wait([ended], timeout=call.seconds / 4)
    other = await session.request(server.cheap_method, timeout=patience)
    await ended
    await server.answered(running)
    left = running.started + running.seconds - other.started
    return left > QUICK_SECONDS / 2 and other.seconds > 0.9 * left
