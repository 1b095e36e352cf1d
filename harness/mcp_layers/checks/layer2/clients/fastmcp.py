"""The FastMCP client repeats the listings and the calls, so that a pass means that a real SDK works too."""

from collections.abc import AsyncIterator
from operator import methodcaller
from typing import Any

from mcp_layers.checks.layer2.declared.results import is_unknown_tool
from mcp_layers.clients import limits
from mcp_layers.clients.exchange import as_object, as_objects
from mcp_layers.clients.fastmcp.client import Attempt
from mcp_layers.engine.connect import diagnosis
from mcp_layers.engine.listing import LISTS, declared_lists
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.repeats import is_steady, repeatable
from mcp_layers.engine.sdk_clients import CONNECTS, complaint, evidence_of, shared_client
from mcp_layers.model.matching import Reply, unmet
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank

CALLS = "client.calls"

_LISTERS = {
    "tools/list": "list_tools",
    "resources/list": "list_resources",
    "resources/templates/list": "list_resource_templates",
    "prompts/list": "list_prompts",
}
_TURNED_AWAY = (403, 413, 429)
_WITH_THE_SDK: dict[str, Any] = {"rank": Rank.CONSEQUENCE, "order": 60}


@check(CONNECTS, rank=Rank.CONSEQUENCE, order=59)
async def connects(server: Probe) -> AsyncIterator[Problem]:
    """The FastMCP client connects."""
    if problem := await shared_client(server.run).connect():
        yield problem


async def sdk_listing(server: Probe, method: str) -> Attempt:
    """Its value is the SDK's entries."""
    lister = methodcaller(_LISTERS[method], max_pages=limits.LIST_PAGES)
    return await shared_client(server.run).attempt(lister, limits.LIST_TIMEOUTS * server.settings.timeout)


def listing_fault(attempt: Attempt, method: str) -> Problem | None:
    pages = [page for page in attempt.requests if page.method == method]
    sent = [entry.get("name") for page in pages for entry in as_objects(page.result.get(LISTS[method]))]
    kept = {entry.name for entry in attempt.value or ()}
    if attempt.error:
        message, actual = f"the FastMCP client cannot read {method}", complaint(attempt)
    elif dropped := [str(name) for name in sent if name not in kept]:
        message, actual = f"the FastMCP client drops {dropped[0]} from {method}", f"it drops {', '.join(dropped)}"
    elif pages and pages[-1].result.get("nextCursor") is not None:
        message, actual = f"the FastMCP client stops before the last page of {method}", pages[-1].summary
    else:
        return None
    return Problem(check="client.lists", subject=method, message=message, actual=actual, evidence=evidence_of(attempt))


@check("client.lists", **_WITH_THE_SDK)
async def lists(server: Probe) -> AsyncIterator[Problem]:
    """The FastMCP client reads each list whole."""
    whole = [method for method in declared_lists(server) if not (await server.listing(method)).problem]
    if not whole:
        raise NotApplicable("the server has no list that can be read")
    for method in whole:
        attempt = await sdk_listing(server, method)
        if problem := listing_fault(attempt, method):
            yield problem
        if attempt.timed_out:
            # Each further list would cost as long, and this client may be what blocks the server.
            await _clear_after_silence(server)
            return


async def call_fault(server: Probe, attempt: Attempt, *, invented: bool, timeout: float | None = None) -> Problem | None:
    """What is wrong with a call that the FastMCP client has made, whatever it was meant to return."""
    exchange = attempt.last("tools/call")
    if exchange is None or (invented and exchange.status in _TURNED_AWAY):
        return None
    name, reply = exchange.subject, Reply.of(exchange.reply)
    if exchange.response is None:
        if attempt.timed_out:
            await _clear_after_silence(server)
            if invented:
                return None
        message = f"{diagnosis.named(exchange)} gets no response through the FastMCP client"
        arguments = as_object(exchange.params.get("arguments"))
        if await _may_repeat(server, name, arguments):
            # Our own client can tell why no response comes. If it gets none either, this raises its diagnosis.
            await server.call(name, arguments, timeout=timeout, invented=invented)
            message += ", though it does through ours"
    elif invented and await is_unknown_tool(server, exchange, reply):
        message = f"{name} is listed, but the server does not know it when it is called"
        return Problem(check=CALLS, subject=name, message=message, actual=reply.shown, evidence=evidence_of(attempt))
    elif attempt.error is None or exchange.error or exchange.result.get("resultType") == "input_required":
        return None
    else:
        message = f"the FastMCP client refuses the result of {name}"
    return Problem(check=CALLS, subject=name, message=message, actual=complaint(attempt), evidence=evidence_of(attempt))


async def _may_repeat(server: Probe, name: str, arguments: dict[str, Any]) -> bool:
    """A call without a response may still have done its work."""
    declared = any((call.tool, call.arguments) == (name, arguments) for call in (await repeatable(server)).values())
    return declared or server.may_call_freely((await server.tools()).get(name, {}))


async def _clear_after_silence(server: Probe) -> None:
    """The call may still be blocking its server, and the next one must not take the blame."""
    await shared_client(server.run).disconnect()
    if server.transport != "stdio":
        await diagnosis.recover(server.run, await server.session())


@check(CALLS, **_WITH_THE_SDK, when=lambda target: bool(target.calls or target.reads or target.prompts))
async def calls(server: Probe) -> AsyncIterator[Problem]:
    """The FastMCP client gets the declared result from each repeatable call, and takes the declared reads and prompts."""
    client, repeats = shared_client(server.run), await repeatable(server)
    for label, call in repeats.items():
        attempt = await client.attempt(methodcaller("call_tool", call.tool, call.arguments, raise_on_error=False), call.timeout)
        exchange = attempt.last("tools/call")
        if problem := await call_fault(server, attempt, invented=False, timeout=call.timeout):
            yield problem
            continue
        reply = Reply.of(exchange.reply, server.settings.error_pattern) if exchange else Reply(complaint(attempt), is_error=True)
        if (mismatch := unmet(call, reply)) and await is_steady(server, call):
            message = f"{call.tool} gives the FastMCP client another result than it gives ours"
            yield Problem(
                subject=label, message=message, expected=mismatch.expected, actual=mismatch.actual, evidence=evidence_of(attempt)
            )
        if mismatch and server.run.sessions.exclusive:
            # Our own client has taken its place, so the state that later calls may need is gone.
            break
    others: list[tuple[str, Any]] = [
        *((read.uri, methodcaller("read_resource", read.uri)) for read in server.settings.reads),
        *((one.name, methodcaller("get_prompt", one.name, one.arguments)) for one in server.settings.prompts),
    ]
    for subject, work in others:
        attempt = await client.attempt(work)
        last = attempt.requests[-1] if attempt.requests else None
        if attempt.error and last and last.succeeded and last.result.get("resultType") != "input_required":
            message = f"the FastMCP client refuses the result of {last.title}"
            yield Problem(subject=subject, message=message, actual=complaint(attempt), evidence=evidence_of(attempt))
    if not (repeats or others):
        raise NotApplicable("no declared call can be repeated")
