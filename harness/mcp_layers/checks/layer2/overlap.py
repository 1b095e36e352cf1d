"""Calls that overlap, as when a model asks for several tools in one turn."""

import asyncio
import itertools
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from mcp_layers.checks.connect.casualties import fingerprint, named
from mcp_layers.checks.frameworks import advice
from mcp_layers.checks.layer2.generated import reads_like_a_bug
from mcp_layers.checks.layer2.known_calls import Known, is_read_only, known_calls, start, within_the_rate
from mcp_layers.checks.probe import Probe
from mcp_layers.checks.registry import check, rule
from mcp_layers.model.matching import Reply, unmet
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank
from mcp_layers.wire.exchange import Exchange, evidence

STAYS_RIGHT = rule(
    "overlap.results-right", "Calls that overlap give the results that they give alone, and leave the state intact."
)

_QUICK_SECONDS = 0.5
_MOST_CALLS = 8
_BURST = 8
_BURSTS = 2
_BURST_SECONDS = 2
_CORRUPT = re.compile(
    r"(?i)\bJSON|unexpected (?:token|end|non-whitespace)|extra data|expecting value|corrupt|malformed|\bpars(?:e|ing)\b"
)
_BUSY = re.compile(r"(?i)rate.?limit|too many|\bbusy\b|try again|quota|throttl")


@check("overlap.all-answered", order=75, rank=Rank.SURVIVAL, spec="basic#responses")
async def all_answered(server: Probe) -> AsyncIterator[Problem]:
    """Each of several calls that are sent at once gets its response."""
    quick = [call for call in await known_calls(server) if call.seconds < _QUICK_SECONDS and not call.asks_for_input]
    if not (calls := [call for call in quick if call.declared or call.succeeded][:_MOST_CALLS]):
        raise NotApplicable("there is no quick call that may be repeated")
    alone = await _one_by_one(server, calls)
    steady = {call: alone[call] for call in calls if _is_steady(server, call, alone[call])}
    tools = await server.tools()
    read_only = all(is_read_only(tools[call.tool]) for call in calls)
    seconds = sum(exchange.seconds for exchange in alone.values()) * _BURST / len(calls)
    for _ in range(_BURSTS if seconds < _BURST_SECONDS else 1):
        session = await server.session()
        burst = [(call, await start(server, session, call)) for call in itertools.islice(itertools.cycle(calls), _BURST)]
        # A server may take them one after the other.
        await asyncio.gather(*(session.wait(exchange, server.settings.timeout + 2 * seconds) for _, exchange in burst))
        if any(exchange.status in (429, 503) for _, exchange in burst):
            return
        if lost := [exchange for _, exchange in burst if not exchange.response]:
            yield await _lost(server, lost)
            return
        for call, exchange in burst:
            for problem in _during(server, call, exchange, steady, read_only=read_only) if call in steady else ():
                yield problem
    for call, exchange in (await _one_by_one(server, calls)).items():
        if call in steady and call.succeeded and _broke(exchange, reply := _reply(server, exchange)):
            yield Problem(
                check=STAYS_RIGHT,
                subject=f"{call.label} afterwards",
                message=f"{call.tool} worked until calls overlapped, and now fails alone: concurrent calls corrupt the state",
                actual=reply.shown,
                hint="Hold a lock from reading the state to writing it, and replace a file in one step.",
                evidence=evidence(steady[call], exchange),
            )


async def _one_by_one(server: Probe, calls: list[Known]) -> dict[Known, Exchange]:
    with within_the_rate():
        return {call: await server.call(call.tool, call.arguments, timeout=call.timeout) for call in calls}


def _reply(server: Probe, exchange: Exchange) -> Reply:
    return Reply.of(exchange.reply, server.settings.error_pattern)


def _is_steady(server: Probe, call: Known, again: Exchange) -> bool:
    first, second = _reply(server, call.first), _reply(server, again)
    # A result with a time in it is never the same twice, but it can succeed twice.
    return first.is_error == second.is_error and not (call.declared and unmet(call.declared, second))


def _broke(exchange: Exchange, reply: Reply) -> bool:
    """A stateful tool may well refuse what it did before, as when the stock is used up. This is something else."""
    internal = exchange.code == -32603 or reads_like_a_bug(reply) or _CORRUPT.search(reply.text[:600])
    return reply.is_error and bool(internal) and not _BUSY.search(reply.text[:600])


def _during(
    server: Probe, call: Known, exchange: Exchange, steady: dict[Known, Exchange], *, read_only: bool
) -> Iterator[Problem]:
    reply, alone = _reply(server, exchange), _reply(server, steady[call])
    repeats_itself = alone == _reply(server, call.first)
    if reply.is_error:
        if alone.is_error or not _broke(exchange, reply):
            return
        what = "fails"
    elif read_only and repeats_itself and call.declared and unmet(call.declared, reply):
        crossed = any(reply == _reply(server, theirs) for other, theirs in steady.items() if other is not call)
        what = "gets the result of another call" if crossed else "gives another result"
    else:
        return
    yield Problem(
        check=STAYS_RIGHT,
        subject=call.label,
        message=f"{named(exchange).removeprefix('tools/call ')} {what} when calls overlap, although it is right alone",
        expected=alone.shown,
        actual=reply.shown,
        hint="Concurrent calls share a variable, a file or a connection. Give each its own, or hold a lock.",
        evidence=evidence(steady[call], exchange),
    )


async def _lost(server: Probe, lost: list[Exchange]) -> Problem:
    problem = (await server.blame(lost[0])).problem
    # The call is harmless alone.
    server.run.sessions.fatal -= {fingerprint(exchange.method, exchange.params) for exchange in lost}
    message = f"of {_BURST} concurrent calls, each of which is answered alone, some got no response: {problem.message}"
    hint = "Let one writer at a time send a whole message, and do not redirect stdout during a call."
    return replace(
        problem, check=None, subject="", message=message, hint=f"{hint} {problem.hint}" if "stderr" in problem.hint else hint
    )


@check("overlap.slow-call-blocks-nothing", order=76, severity="warning")
async def slow_call_blocks_nothing(server: Probe) -> AsyncIterator[Problem]:
    """While one call is slow, the server answers other requests."""
    slow = [call for call in await known_calls(server) if call.seconds >= _QUICK_SECONDS and not call.asks_for_input]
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
            hint=advice(server.run, "Handle each request in a task or thread of its own.", python=python),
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
    if running.failure:
        raise await server.blame(running)
    left = running.started + running.seconds - other.started
    return left > _QUICK_SECONDS / 2 and other.seconds > 0.9 * left
