"""Calls that overlap, as when a model asks for several tools in one turn."""

import asyncio
import itertools
import math
import re
import time
from collections.abc import AsyncIterator
from dataclasses import replace

from mcp_layers.checks.common.bugs import reads_like_a_bug
from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.connect.diagnosis import named
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.known_calls import Known, is_read_only, known_calls, start
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, rule
from mcp_layers.engine.sampling import unasked
from mcp_layers.model.matching import Reply, unmet
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank

STAYS_RIGHT = rule(
    "overlap.results-right", "Calls that overlap give the results that they give alone, and leave the state intact."
)


_QUICK_SECONDS = 0.5
_MOST_CALLS = 8
_BURST = 8
_BURSTS = 2
_BURST_SECONDS = 2
_PAIRS = 3
# Words decide only whether a failure that no experiment explains is worth a warning.
_CORRUPT = re.compile(
    r"(?i)\bJSON|unexpected (?:token|end|non-whitespace)|extra data|expecting value|corrupt"
    r"|is locked|in progress|same thread|malformed|\bpars(?:e|ing)\b"
)
_BUSY = re.compile(r"(?i)rate.?limit|too many|\bbusy\b|try again|quota|throttl")


@check("overlap.all-answered", phase=Phase.CONDITIONS, rank=Rank.SURVIVAL, spec="basic#responses")
async def all_answered(server: Probe) -> AsyncIterator[Problem]:
    """Each of several calls that are sent at once gets its response."""
    quick = [call for call in await known_calls(server) if call.seconds < _QUICK_SECONDS and not call.asks_for_input]
    if not (calls := [call for call in quick if call.declared or call.succeeded][:_MOST_CALLS]):
        raise NotApplicable("there is no quick call that may be repeated")
    alone = await _one_by_one(server, calls)
    tools = await server.tools()
    control = _Control(server, alone, read_only=all(is_read_only(tools[call.tool]) for call in calls))
    size = max(_BURST, 2 * len(calls))
    seconds = sum(exchange.seconds for exchange in alone.values()) * size / len(calls)
    overlapping: list[tuple[Known, Exchange]] = []
    for _ in range(_BURSTS if seconds < _BURST_SECONDS else 1):
        burst = await _at_once(server, list(itertools.islice(itertools.cycle(calls), size)))
        if any(exchange.status in (429, 503) for _, exchange in burst):
            raise NotApplicable("the server limits how many calls it takes")
        if lost := [exchange for _, exchange in burst if not exchange.response]:
            yield await _lost(server, lost, size)
            return
        overlapping += burst
    afterwards = list((await _one_by_one(server, calls)).items())
    if any(control.fails(*made) for made in afterwards):
        blamed = calls if await _overlap_spoils_a_new_server(server, control, calls, size) else []
    else:
        failing = dict.fromkeys(call for call, exchange in overlapping if control.fails(call, exchange))
        blamed = [call for call in failing if await _fails_in_pairs_only(server, control, call)]
    for call, exchange in overlapping:
        if problem := control.compare(call, exchange, "when calls overlap, although it is right alone", call in blamed):
            yield problem
    for call, exchange in afterwards:
        if problem := control.compare(call, exchange, "even alone, after calls have overlapped", call in blamed):
            yield replace(problem, subject=f"{call.label} afterwards")


async def _fails_in_pairs_only(server: Probe, control: "_Control", call: Known) -> bool:
    """A quota or a used-up stock would also stop the same two calls in a row, and a sensible limit lets two in at once."""
    failed = 0
    for _ in range(_PAIRS):
        failed += any(control.fails(*made) for made in await _at_once(server, [call, call]))
        if not await control.is_right([call], rounds=2):
            return False
    return failed > 1


async def _overlap_spoils_a_new_server(server: Probe, control: "_Control", calls: list[Known], size: int) -> bool:
    """Two new servers get the same calls in the same time. A quota stops both, and a race only the one where they overlap."""
    rounds, began = math.ceil(size / len(calls)), time.monotonic()
    await server.restart()
    async with server.fresh() as client:
        if not await control.is_right(calls, rounds + 2, client):
            return False
    seconds = time.monotonic() - began
    await server.restart()
    async with server.fresh() as client:
        await _at_once(client, calls * rounds)
        await asyncio.sleep(seconds)
        # Calls that build on each other need one round to get back in step.
        await _one_by_one(client, calls)
        return not await control.is_right(calls, 1, client)


async def _at_once(server: Probe, calls: list[Known]) -> list[tuple[Known, Exchange]]:
    session = await server.session()
    burst = [(call, await start(server, session, call)) for call in calls]
    # A server may take them one after the other.
    patience = server.settings.timeout + 2 * sum(call.seconds for call in calls)
    await asyncio.gather(*(session.wait(exchange, patience) for _, exchange in burst))
    return burst


async def _one_by_one(server: Probe, calls: list[Known]) -> dict[Known, Exchange]:
    with unasked():
        return {call: await server.call(call.tool, call.arguments, timeout=call.timeout) for call in calls}


class _Control:
    """What each call gave by itself, twice."""

    def __init__(self, server: Probe, alone: dict[Known, Exchange], *, read_only: bool) -> None:
        self._server = server
        self._pattern, self._alone, self._read_only = server.settings.error_pattern, alone, read_only
        self._replies = {call: self._reply(exchange) for call, exchange in alone.items()}

    def _reply(self, exchange: Exchange) -> Reply:
        return Reply.of(exchange.reply, self._pattern)

    def fails(self, call: Known, exchange: Exchange) -> bool:
        """With an error that it did not give alone."""
        return self._reply(exchange).is_error and not (self._reply(call.first).is_error or self._replies[call].is_error)

    async def is_right(self, calls: list[Known], rounds: int, client: Probe | None = None) -> bool:
        for _ in range(rounds):
            if any(self.fails(*made) for made in (await _one_by_one(client or self._server, calls)).items()):
                return False
        return True

    def compare(self, call: Known, exchange: Exchange, when: str, blamed: bool) -> Problem | None:
        """`blamed` says that an experiment has put this call's failures down to the overlap."""
        first, second, reply = self._reply(call.first), self._replies[call], self._reply(exchange)
        said, certain = reply.text[:600], True
        if self.fails(call, exchange):
            # A stateful tool may well refuse what it did before, as when the stock is used up.
            suspect = self._read_only or exchange.code == -32603 or reads_like_a_bug(reply) or _CORRUPT.search(said)
            if not blamed and (_BUSY.search(said) or not suspect):
                return None
            what, certain = "fails", blamed
        elif first == second and call.declared and unmet(call.declared, reply) and not unmet(call.declared, second):
            theirs = [other for other in self._replies if self._replies[other] == reply and other.arguments != call.arguments]
            # One call can change what another tool returns, but it does not hand its own result to the same tool.
            if not (self._read_only or any(other.tool == call.tool for other in theirs)):
                return None
            # One error in the place of another may be a limit.
            certain = bool(theirs) or not reply.is_error
            what = "gets the result of another call" if theirs else "gives another result"
        else:
            return None
        return Problem(
            check=STAYS_RIGHT,
            subject=call.label,
            message=f"{named(exchange).removeprefix('tools/call ')} {what} {when}",
            severity=None if certain else "warning",
            expected=second.shown,
            actual=reply.shown,
            hint="Concurrent calls share a variable, a file or a connection. Give each its own, or hold a lock.",
            evidence=evidence(self._alone[call], exchange),
        )


async def _lost(server: Probe, lost: list[Exchange], sent: int) -> Problem:
    # The call is harmless alone.
    with server.experiment():
        problem = await server.diagnose(lost[0])
    message = f"of {sent} concurrent calls, each of which is answered alone, some got no response: {problem.message}"
    hint = "Let one writer at a time send a whole message, and do not redirect stdout during a call."
    return replace(
        problem, check=None, subject="", message=message, hint=f"{hint} {problem.hint}" if "stderr" in problem.hint else hint
    )


@check("overlap.slow-call-blocks-nothing", phase=Phase.CONDITIONS, severity="warning")
async def slow_call_blocks_nothing(server: Probe) -> AsyncIterator[Problem]:
    """While one call is slow, the server answers other requests."""
    slow = [call for call in await known_calls(server) if call.seconds >= _QUICK_SECONDS and not call.asks_for_input]
    if server.has_failed("overlap.all-answered"):
        raise NotApplicable("the server loses the replies to requests that overlap")
    if not slow:
        raise NotApplicable("no call that may be repeated is slow")
    blocking = next((call for call in slow if call.held_up), None)
    if not blocking and (answered := [call for call in slow if not call.first.failure]):
        quickest = min(answered, key=lambda call: call.seconds)
        blocking = quickest if await _blocks(server, quickest) else None
    if blocking:
        python = "Make the tool async and await its work, or run it in a thread."
        yield Problem(
            subject=blocking.tool,
            message=f"while the slow tool {blocking.tool} runs, the server is blocked and answers nothing else",
            hint=advice(server, "Handle each request in a task or thread of its own.", python=python),
            evidence=evidence(blocking.first),
        )


async def _blocks(server: Probe, call: Known) -> bool:
    session = await server.session()
    patience = (call.timeout or server.settings.timeout) + call.seconds
    running = await start(server, session, call)
    ended = asyncio.create_task(session.wait(running, patience))
    # Nothing tells when the tool has begun.
    await asyncio.wait([ended], timeout=call.seconds / 4)
    other = await session.request(server.cheap_method, timeout=patience)
    await ended
    await server.answered(running)
    left = running.started + running.seconds - other.started
    return left > _QUICK_SECONDS / 2 and other.seconds > 0.9 * left
