"""A server goes on serving when a client cancels a request, too late or in time."""

from collections.abc import AsyncIterator

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.conditions.experiments import Lab
from mcp_layers.engine.conditions.findings import problem
from mcp_layers.engine.conditions.trial import Condition, Episode, Trial
from mcp_layers.engine.conditions.working import AFFORDABLE_SECONDS, Working, cheap, of_call
from mcp_layers.engine.explore.known import is_blocking, known_calls
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL, MODERN

_CANCELLED = "notifications/cancelled"
_CATCHABLE_SECONDS = 0.1
"""A quicker call may have ended before its cancellation arrives, so the verdict would change from run to run."""
_MOST_TIMED = 3
_HINT = "End only the cancelled request, answer it at most once, and ignore a cancellation that comes too late."


async def _cancel(trial: Trial, request: Exchange) -> None:
    how = "closed the stream of" if trial.client.cancels_by_closing else f"sent {_CANCELLED} for"
    trial.words = f"a cancellation breaks the server: after the client {how} {request.title}"
    trial.subject = request.subject
    await trial.client.cancel(request)


async def _too_late(trial: Trial) -> None:
    await _cancel(trial, await trial.ask())


async def _in_time(trial: Trial) -> None:
    call, ping = trial.request, trial.requests[0]
    # Over HTTP the cancellation could overtake its request.
    if trial.server.transport == "stdio":
        await _cancel(trial, trial.give_up(trial.send()))
        await trial.ask(ping)
    running = trial.give_up(trial.send())
    # After a round trip, a server that runs calls side by side has begun this one.
    await trial.ask(ping)
    await _cancel(trial, running)
    # When the call has ended again, so has a cancelled one that ran on.
    trial.afterwards = [ping] if call.control.failure else [ping, call, ping]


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
    lab = Lab(server, [ping := await cheap(server)])
    for play, request in ((_too_late, ping), (_in_time, call)):
        condition = Condition(name="", words="beside a call that is about to be cancelled", play=play, hint=_HINT)
        if request and (incident := await lab.test(Episode(condition, request))) and (found := problem(incident)):
            yield found
            return


async def _slow_call(server: Probe) -> Working | None:
    """One that will be running when it is cancelled, and will not keep us waiting."""
    calls = await known_calls(server.newest)
    tools = await server.tools() if calls else {}
    affordable = [
        call
        for call in calls
        if call.tool in tools and not call.asked_for_input and not await is_blocking(server, call)
        if _CATCHABLE_SECONDS <= call.seconds < AFFORDABLE_SECONDS or (call.exchange.failure and not call.exchange.response)
    ]
    for call in sorted(affordable, key=lambda call: call.seconds, reverse=True)[:_MOST_TIMED]:
        # A first call is often slow only for what it has to load.
        if (again := await of_call(server, call)).seconds >= _CATCHABLE_SECONDS:
            return again
    return None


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
