"""A server goes on serving when a client cancels a request, too late or in time."""

from collections.abc import AsyncIterator
from dataclasses import replace

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.clients.raw.session import Session
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.known_calls import Known, known_calls, start
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.sampling import unasked
from mcp_layers.model.problem import Found, NotApplicable, Problem
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL, MODERN

_CANCELLED = "notifications/cancelled"
_AFFORDABLE_SECONDS = 2
_CATCHABLE_SECONDS = 0.1
"""A quicker call may have ended before its cancellation arrives, so the verdict would change from run to run."""
_MOST_TIMED = 3
_THREADED_TOOL = "FastMCP 3 stops when a tool that runs in a thread is cancelled. Make it `async def`, or use FastMCP 4."


@check(
    "cancellation.survived",
    phase=Phase.CONDITIONS,
    rank=Rank.SURVIVAL,
    revisions=ALL,
    spec="basic/patterns/cancellation#timing-considerations",
)
async def survived(server: Probe) -> AsyncIterator[Problem]:
    """After a request is cancelled, while it runs or when it has just been answered, the server serves the next."""
    server.once_for_each_era()
    # Cancelling a running call means sending beside it, which would only meet the same race again.
    call = None if server.has_failed("overlap.all-answered") else await _slow_call(server)
    session = await server.session()
    client = server.on(server.revision, session)
    cancelled: list[Exchange] = []
    try:
        with unasked(), server.experiment():
            await _cancel_some(client, session, call, cancelled)
    except Found as found:
        if not cancelled:
            raise
        request = cancelled[-1]
        how = "closed the stream of" if session.cancels_by_closing else f"sent {_CANCELLED} for"
        hint = "End only the cancelled request, answer it at most once, and ignore a cancellation that comes too late."
        if request.method == "tools/call" and MODERN not in server.spoken:
            hint = advice(server, hint, fastmcp=_THREADED_TOOL)
        yield replace(
            found.problem,
            check=None,
            subject=request.subject,
            message=f"a cancellation breaks the server: after the client {how} {request.title}, {found.problem.message}",
            hint=hint,
        )


async def _cancel_some(client: Probe, session: Session, call: Known | None, cancelled: list[Exchange]) -> None:
    patience = client.settings.timeout + (3 * call.seconds if call else 0)

    async def cancel_and_go_on(request: Exchange) -> None:
        cancelled.append(request)
        await session.cancel(request)
        await client.attempt(client.cheap_method, timeout=patience)

    await cancel_and_go_on(await client.attempt(client.cheap_method))
    if not call:
        return
    # Over HTTP the cancellation could overtake its request.
    if client.transport == "stdio":
        await cancel_and_go_on(await start(client, session, call))
    running = await start(client, session, call)
    # After a round trip, a server that runs calls side by side has begun this one.
    await client.attempt(client.cheap_method, timeout=patience)
    await cancel_and_go_on(running)
    if not call.first.failure:
        # When this has ended, so has a cancelled one that ran on.
        await client.call(call.tool, call.arguments, timeout=patience)
        await client.attempt(client.cheap_method)


async def _slow_call(server: Probe) -> Known | None:
    """One that will be running when it is cancelled, and will not keep us waiting."""
    calls = await known_calls(server.newest)
    tools = await server.tools() if calls else {}
    affordable = (
        call
        for call in calls
        if call.tool in tools and not call.asks_for_input and not call.held_up
        if call.seconds < _AFFORDABLE_SECONDS or (call.first.failure and not call.first.response)
    )
    for call in sorted(affordable, key=lambda call: call.seconds, reverse=True)[:_MOST_TIMED]:
        if call.first.failure or (call.seconds >= _CATCHABLE_SECONDS and await _is_slow_again(server, call)):
            return call
    return None


async def _is_slow_again(server: Probe, call: Known) -> bool:
    """A first call is often slow for what it has to load."""
    with unasked():
        again = await server.call(call.tool, call.arguments, timeout=call.timeout)
    return again.seconds >= _CATCHABLE_SECONDS


@check("cancellation.invalid-ignored", phase=Phase.ILLEGAL, severity="warning", spec="basic/patterns/cancellation#error-handling")
async def invalid_ignored(server: Probe) -> AsyncIterator[Problem]:
    """A cancellation that is malformed, or of a request that was never sent, is ignored."""
    if server.revision == MODERN and server.transport == "http":
        raise NotApplicable("in this revision, a client on HTTP cancels by closing the stream")
    async with server.throwaway() as client:
        for what, params in (
            ("of an unknown request", {"requestId": "never-sent"}),
            ("without a requestId", {"reason": "None."}),
        ):
            sent = await client.send({"jsonrpc": "2.0", "method": _CANCELLED, "params": params})
            if not await client.alive():
                yield Problem(
                    subject=what,
                    message=f"after {_CANCELLED} {what}, the server answers nothing more",
                    evidence=evidence(sent),
                )
                return
