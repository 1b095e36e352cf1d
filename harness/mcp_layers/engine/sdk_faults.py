"""What an SDK's client makes of a list or a result that our own client has taken."""

from dataclasses import replace
from typing import Any

from mcp_layers.clients.base import LISTS, Attempt, told
from mcp_layers.clients.exchange import as_object, as_objects
from mcp_layers.clients.witnesses.sdk import Release
from mcp_layers.engine.connect import diagnosis
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.request import invented_call
from mcp_layers.engine.sdk_clients import SharedClient, complaint, evidence_of
from mcp_layers.engine.unknown_names import is_unknown_tool
from mcp_layers.model.problem import Problem, show
from mcp_layers.schema.tree import follow

CALLS = "client.calls"


def listing_fault(client: SharedClient[Any], attempt: Attempt, method: str) -> Problem | None:
    pages = [page for page in attempt.requests if page.method == method]
    sent = [entry.get("name") for page in pages for entry in as_objects(page.result.get(LISTS[method]))]
    kept = {entry.get("name") for entry in attempt.value or ()}
    if attempt.error:
        message, actual = f"{client.title} cannot read {method}", complaint(attempt)
    elif dropped := [str(name) for name in sent if name not in kept]:
        message, actual = f"{client.title} drops {dropped[0]} from {method}", f"it drops {', '.join(dropped)}"
    elif pages and pages[-1].result.get("nextCursor") is not None:
        message, actual = f"{client.title} stops before the last page of {method}", pages[-1].summary
    else:
        return None
    return Problem(
        check="client.lists", subject=client.about(method), message=message, actual=actual, evidence=evidence_of(attempt)
    )


async def call_fault(
    server: Probe, client: SharedClient[Any], attempt: Attempt, *, invented: bool, timeout: float | None = None
) -> Problem | None:
    """Return what is wrong with a call that the client has made, whatever it was meant to return."""
    exchange = attempt.last("tools/call")
    if exchange is None or (invented and exchange.is_unwelcome):
        return None
    name, reply = exchange.subject, server.reply_to(exchange)
    if exchange.response is None:
        if attempt.timed_out:
            await clear_after_silence(server, client)
            if invented:
                return None
        message = f"{diagnosis.named(exchange)} gets no response through {client.title}"
        arguments = as_object(exchange.params.get("arguments"))
        # A call without a response may still have done its work.
        if server.permissions.permits(name, arguments):
            # Our own client can tell why no response comes. If it gets none either, this raises its diagnosis.
            await server.play(replace(invented_call(name, arguments), timeout=timeout), may_time_out=invented)
            message += ", though it does through ours"
    elif invented and await is_unknown_tool(server, exchange, reply):
        message = f"{name} is listed, but the server does not know it when it is called"
        return Problem(check=CALLS, subject=name, message=message, actual=reply.shown, evidence=evidence_of(attempt))
    elif attempt.error is None or exchange.error or exchange.wants_input:
        return None
    else:
        message = f"{client.title} refuses the result of {name}"
        if exchange.response.fault == "lone-surrogate":
            message += ", whose text has half a character: a lone surrogate"
    return Problem(
        check=CALLS, subject=client.about(name), message=message, actual=complaint(attempt), evidence=evidence_of(attempt)
    )


async def clear_after_silence(server: Probe, client: SharedClient[Any]) -> str:
    """The request may still be blocking its server, and the next one must not take the blame. Say which it is, if we can."""
    await client.disconnect()
    if server.transport == "stdio":
        return ""
    if await diagnosis.recover(server.run, await server.session()):
        return "The server still answers other clients."
    return "After that the server is blocked, and answers no other client either."


async def narrowed(
    server: Probe, release: Release, refusal: Problem, method: str, entries: list[dict[str, Any]]
) -> list[Problem]:
    """Split a witness's refusal of a whole list into a problem for each entry that it refuses alone."""
    from mcp_layers.clients.witnesses.narrowing import narrow
    from mcp_layers.clients.witnesses.program import running

    async with running(release, server.run.workspace) as program:
        culprits = await narrow(program, method, LISTS[method], entries)
    problems = []
    for culprit in culprits:
        name = str(culprit.entry.get("name") or culprit.entry.get("uri") or culprit.entry.get("uriTemplate"))
        fields = " and ".join(f"{pointer[1:]} is {show(follow(culprit.entry, pointer), 80)}" for pointer in culprit.pointers[:3])
        problem = replace(
            refusal,
            subject=f"{refusal.subject} {name}",
            message=f"{refusal.message}, because of {name}" + (f", whose {fields}" if fields else ""),
            actual=told(culprit.raised),
            hint="Served that entry alone, it raises this. Its users lose the whole list for it.",
        )
        problems.append(problem)
    return problems
