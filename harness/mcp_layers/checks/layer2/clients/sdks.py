"""The FastMCP client, and each SDK that the target names, repeat the listings and the calls that have worked for ours."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from mcp_layers.checks.common.lists import whole_lists
from mcp_layers.clients.witnesses.sdk import Release, release_named
from mcp_layers.engine.calls.declared import declared_calls, repeatable
from mcp_layers.engine.calls.direct_control import holds_for_a_new_client
from mcp_layers.engine.calls.replay import replay
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.request import Request, Sent, declared_prompt, declared_read
from mcp_layers.engine.sdk_clients import (
    CONNECTS,
    INSTALLED,
    SharedClient,
    beside_our_own,
    complaint,
    evidence_of,
    fastmcp_client,
    witness,
)
from mcp_layers.engine.sdk_faults import CALLS, call_fault, clear_after_silence, listing_fault, narrowed
from mcp_layers.engine.tasks import CLIENT_RUNS, cannot_run, failed_because_task_required
from mcp_layers.model.matching import Mismatch
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.settings import Target


def _clients_of(target: Target) -> dict[str, Release | None]:
    """None is the FastMCP client, whose items have no label."""
    return {"": None, **{str(release): release for release in map(release_named, target.clients)}}


_FOR_EACH_CLIENT: dict[str, Any] = {"rank": Rank.CONSEQUENCE, "phase": Phase.SDK_CLIENTS, "each": _clients_of}


async def _client(server: Probe, release: Release | None) -> SharedClient[Any]:
    client = witness(server, release) if release else fastmcp_client(server)
    if release and server.settings.optional and (problem := await client.connect()) and problem.check == INSTALLED:
        raise NotApplicable(problem.message)
    return client


@check(CONNECTS, **_FOR_EACH_CLIENT)
async def connects(server: Probe, release: Release | None) -> AsyncIterator[Problem]:
    """Each SDK's client connects: FastMCP's, and those that the target's `clients` names."""
    client = await _client(server, release)
    if not (problem := await client.connect()):
        return
    if release and problem.check == CONNECTS:
        if server.spoken == [MODERN]:
            hint = f"The server speaks only {MODERN}, for which this SDK does not ask by default."
        else:
            hint = await clear_after_silence(server, client)
        greeting = server.greetings.get(max((one for one in server.spoken if one != MODERN), default=MODERN))
        problem = beside_our_own(replace(problem, hint=hint), greeting.exchange if greeting else None)
    yield problem


@check("client.lists", **_FOR_EACH_CLIENT)
async def lists(server: Probe, release: Release | None) -> AsyncIterator[Problem]:
    """Each SDK's client reads each list whole."""
    whole = await whole_lists(server)
    client = await _client(server, release)
    for method, listing in whole.items():
        attempt = await client.ask(method)
        problem = listing_fault(client, attempt, method)
        if problem:
            problem = beside_our_own(problem, listing.pages[0])
        if problem and attempt.timed_out:
            # Each further list would cost as long, and this client may be what blocks the server.
            yield replace(problem, hint=await clear_after_silence(server, client))
            return
        if problem:
            entries = listing.entries
            for one in (release and attempt.error and await narrowed(server, release, problem, method, entries)) or [problem]:
                yield one


@check(
    CALLS,
    **_FOR_EACH_CLIENT,
    repeats_held_back_calls=True,
    when=lambda target: bool(target.calls or target.reads or target.prompts),
)
async def calls(server: Probe, release: Release | None) -> AsyncIterator[Problem]:
    """Each SDK's client gets the declared result from each repeatable call, and from the declared reads and prompts."""
    client, repeats, tools = await _client(server, release), await repeatable(server, with_flows=True), await server.tools()
    made: list[Request] = []
    broken = 0
    async for sent in replay(server, repeats, client.play):
        call, attempt = sent.request, sent.attempt
        if failed_because_task_required(server, tools[call.tool], attempt):
            yield cannot_run(CLIENT_RUNS, client.title, call.tool, client.about(call.tool), attempt)
            continue
        made.append(call)
        if not sent.reached_the_wire:
            yield _problem(client, sent, f"{client.title} does not send the call of {call.tool}")
            if attempt.timed_out:
                await clear_after_silence(server, client)
                return
        elif problem := await call_fault(server, client, attempt, invented=False, timeout=call.timeout):
            first = declared_calls(server).first_sending(call.label)
            yield beside_our_own(problem, first.exchange if first else None)
        elif mismatch := sent.mismatch:
            if await holds_for_a_new_client(server, call):
                yield _difference(client, sent, call.tool, mismatch)
            elif mismatch.key == "success":
                broken += 1
            if server.takes_one_client:
                # Our own client has taken its place, so the state that later calls may need is gone.
                break
    others = [*map(declared_read, server.settings.reads), *map(declared_prompt, server.settings.prompts)]
    earlier = declared_calls(server).in_whole_flows([call.label for call in made])
    async for sent in replay(server, others, client.play):
        if problem := await _fetch_fault(server, client, sent, earlier):
            yield problem
    if release:
        await client.disconnect()
    if len(made) == broken and not others:
        raise NotApplicable("no declared call can be repeated" + (" without a task" if repeats and not made else ""))


def _problem(client: SharedClient[Any], sent: Sent, message: str) -> Problem:
    subject = client.about(sent.request.label)
    return Problem(subject=subject, message=message, actual=complaint(sent.attempt), evidence=evidence_of(sent.attempt))


def _difference(client: SharedClient[Any], sent: Sent, asked: str, mismatch: Mismatch) -> Problem:
    problem = _problem(client, sent, f"{asked} gives {client.title} another result than it gives ours")
    return replace(problem, expected=mismatch.expected, actual=mismatch.actual)


async def _fetch_fault(server: Probe, client: SharedClient[Any], sent: Sent, earlier: list[Request]) -> Problem | None:
    """Return what is wrong with a read or a prompt that the client has sent after these earlier calls."""
    if not sent.reached_the_wire or sent.exchange.wants_input:
        return None
    exchange, mismatch = sent.exchange, sent.mismatch
    if sent.attempt.error and exchange.succeeded:
        return _problem(client, sent, f"{client.title} refuses the result of {exchange.title}")
    if sent.attempt.timed_out:
        await clear_after_silence(server, client)
    if not exchange.response:
        problem = _problem(client, sent, f"{exchange.title} gets no response through {client.title}")
    elif mismatch:
        problem = _difference(client, sent, exchange.title, mismatch)
    else:
        return None
    # If one of ours fares no better, the client is not the cause: it may be the state that the calls have left.
    return problem if await holds_for_a_new_client(server, sent.request, earlier) else None
