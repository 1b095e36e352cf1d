"""The FastMCP client repeats the listings and the calls, so that a pass means that a real SDK works too."""

from collections.abc import AsyncIterator
from typing import Any

from mcp_layers.engine.known_calls import is_steady, repeatable
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.sdk_clients import CONNECTS, complaint, evidence_of, fastmcp_client
from mcp_layers.engine.sdk_faults import CALLS, call_fault, clear_after_silence, listing_fault
from mcp_layers.model.matching import Reply, unmet
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank


@check(CONNECTS, rank=Rank.CONSEQUENCE, phase=Phase.SDK_CLIENTS)
async def connects(server: Probe) -> AsyncIterator[Problem]:
    """The FastMCP client connects."""
    if problem := await fastmcp_client(server).connect():
        yield problem


@check("client.lists", rank=Rank.CONSEQUENCE, phase=Phase.SDK_CLIENTS)
async def lists(server: Probe) -> AsyncIterator[Problem]:
    """The FastMCP client reads each list whole."""
    whole = [method for method in server.declared_lists if not (await server.listing(method)).problem]
    if not whole:
        raise NotApplicable("the server has no list that can be read")
    client = fastmcp_client(server)
    for method in whole:
        attempt = await client.ask(method)
        if problem := listing_fault(client, attempt, method):
            yield problem
        if attempt.timed_out:
            # Each further list would cost as long, and this client may be what blocks the server.
            await clear_after_silence(server, client)
            return


@check(
    CALLS,
    rank=Rank.CONSEQUENCE,
    phase=Phase.SDK_CLIENTS,
    when=lambda target: bool(target.calls or target.reads or target.prompts),
)
async def calls(server: Probe) -> AsyncIterator[Problem]:
    """The FastMCP client gets the declared result from each repeatable call, and takes the declared reads and prompts."""
    client, repeats = fastmcp_client(server), await repeatable(server)
    for label, call in repeats.items():
        attempt = await client.ask("tools/call", {"name": call.tool, "arguments": call.arguments}, call.timeout)
        exchange = attempt.last("tools/call")
        if problem := await call_fault(server, client, attempt, invented=False, timeout=call.timeout):
            yield problem
            continue
        reply = Reply.of(exchange.reply, server.settings.error_pattern) if exchange else Reply(complaint(attempt), is_error=True)
        if (mismatch := unmet(call, reply)) and await is_steady(server, label):
            message = f"{call.tool} gives the FastMCP client another result than it gives ours"
            yield Problem(
                subject=label, message=message, expected=mismatch.expected, actual=mismatch.actual, evidence=evidence_of(attempt)
            )
        if mismatch and server.takes_one_client:
            # Our own client has taken its place, so the state that later calls may need is gone.
            break
    others: list[tuple[str, str, dict[str, Any]]] = [
        *((read.uri, "resources/read", {"uri": read.uri}) for read in server.settings.reads),
        *((one.name, "prompts/get", {"name": one.name, "arguments": one.arguments}) for one in server.settings.prompts),
    ]
    for subject, method, params in others:
        attempt = await client.ask(method, params)
        last = attempt.requests[-1] if attempt.requests else None
        if attempt.error and last and last.succeeded and last.result.get("resultType") != "input_required":
            message = f"the FastMCP client refuses the result of {last.title}"
            yield Problem(subject=subject, message=message, actual=complaint(attempt), evidence=evidence_of(attempt))
    if not (repeats or others):
        raise NotApplicable("no declared call can be repeated")
