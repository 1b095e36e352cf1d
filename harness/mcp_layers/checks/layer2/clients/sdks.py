"""The FastMCP client, and each SDK that the target names, repeat the listings and the calls that have worked for ours."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from mcp_layers.clients.base import LISTS, Attempt
from mcp_layers.clients.witnesses.sdk import Release, release_named
from mcp_layers.engine.known_calls import holds_for_a_new_client, in_turn, is_steady, repeatable
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.sdk_clients import CONNECTS, INSTALLED, SharedClient, complaint, evidence_of, fastmcp_client, witness
from mcp_layers.engine.sdk_faults import CALLS, call_fault, clear_after_silence, listing_fault, narrowed
from mcp_layers.engine.tasks import CLIENT_RUNS, cannot_run, is_beyond
from mcp_layers.model.matching import Mismatch, unmet
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.settings import Expectation, Target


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
        only_modern = f"The server speaks only {MODERN}, for which this SDK does not ask by default." * (
            server.spoken == [MODERN]
        )
        problem = replace(problem, hint=only_modern or await clear_after_silence(server, client))
    yield problem


@check("client.lists", **_FOR_EACH_CLIENT)
async def lists(server: Probe, release: Release | None) -> AsyncIterator[Problem]:
    """Each SDK's client reads each list whole."""
    whole = [method for method in server.declared_lists if not (await server.listing(method)).problem]
    if not whole:
        raise NotApplicable("the server has no list that can be read")
    client = await _client(server, release)
    for method in whole:
        attempt = await client.ask(method)
        problem = listing_fault(client, attempt, method)
        if problem and attempt.timed_out:
            # Each further list would cost as long, and this client may be what blocks the server.
            yield replace(problem, hint=await clear_after_silence(server, client))
            return
        if problem:
            entries = (await server.listing(method)).entries
            for one in (release and attempt.error and await narrowed(server, release, problem, method, entries)) or [problem]:
                yield one


@check(CALLS, **_FOR_EACH_CLIENT, when=lambda target: bool(target.calls or target.reads or target.prompts))
async def calls(server: Probe, release: Release | None) -> AsyncIterator[Problem]:
    """Each SDK's client gets the declared result from each repeatable call, and from the declared reads and prompts."""
    client, repeats, tools = await _client(server, release), await repeatable(server, with_flows=True), await server.tools()
    made: list[str] = []
    broken = 0
    for label, call in in_turn(server, repeats):
        attempt = await client.ask("tools/call", {"name": call.tool, "arguments": call.arguments}, call.timeout)
        if is_beyond(server, tools[call.tool], attempt):
            yield cannot_run(CLIENT_RUNS, client.title, call.tool, client.about(call.tool), attempt)
            continue
        made.append(label)
        if attempt.error and not attempt.last("tools/call"):
            yield _problem(client, attempt, label, f"{client.title} does not send the call of {call.tool}")
            if attempt.timed_out:
                await clear_after_silence(server, client)
                return
        elif problem := await call_fault(server, client, attempt, invented=False, timeout=call.timeout):
            yield problem
        elif mismatch := _mismatch(server, attempt, call):
            if await is_steady(server, label):
                yield _difference(client, attempt, label, call.tool, mismatch)
            elif mismatch.key == "success":
                broken += 1
            if server.takes_one_client:
                # Our own client has taken its place, so the state that later calls may need is gone.
                break
    others: list[tuple[str, str, dict[str, Any], Expectation]] = [
        *((read.uri, "resources/read", {"uri": read.uri}, read) for read in server.settings.reads),
        *((one.name, "prompts/get", {"name": one.name, "arguments": one.arguments}, one) for one in server.settings.prompts),
    ]
    for subject, method, params, expected in others:
        if problem := await _fetch_fault(server, client, made, subject, method, params, expected):
            yield problem
    if release:
        await client.disconnect()
    if len(made) == broken and not others:
        raise NotApplicable("no declared call can be repeated" + " without a task" * bool(repeats and not made))


def _problem(client: SharedClient[Any], attempt: Attempt, subject: str, message: str) -> Problem:
    return Problem(subject=client.about(subject), message=message, actual=complaint(attempt), evidence=evidence_of(attempt))


def _mismatch(server: Probe, attempt: Attempt, expected: Expectation) -> Mismatch | None:
    answers = [exchange.outcome or exchange for exchange in attempt.requests if exchange.method not in LISTS]
    return unmet(expected, server.reply_to(answers[-1])) if answers else None


def _difference(client: SharedClient[Any], attempt: Attempt, subject: str, asked: str, mismatch: Mismatch) -> Problem:
    problem = _problem(client, attempt, subject, f"{asked} gives {client.title} another result than it gives ours")
    return replace(problem, expected=mismatch.expected, actual=mismatch.actual)


async def _fetch_fault(
    server: Probe,
    client: SharedClient[Any],
    made: list[str],
    subject: str,
    method: str,
    params: dict[str, Any],
    expected: Expectation,
) -> Problem | None:
    """Of a read or a prompt, after the calls that the client has `made`."""
    attempt = await client.ask(method, params)
    if not (last := attempt.last(method)) or last.wants_input:
        return None
    if attempt.error and last.succeeded:
        return _problem(client, attempt, subject, f"{client.title} refuses the result of {last.title}")
    if attempt.timed_out:
        await clear_after_silence(server, client)
    mismatch = _mismatch(server, attempt, expected)
    problem = _difference(client, attempt, subject, last.title, mismatch) if mismatch else None
    if not last.response:
        problem = _problem(client, attempt, subject, f"{last.title} gets no response through {client.title}")
    # If one of ours fares no better, the client is not the cause: it may be the state that the calls have left.
    return problem if problem and await holds_for_a_new_client(server, made, method, params, expected) else None
