"""From 2026-07-28 on, a cancelled request gets no more messages, and a server cancels nothing but a subscription."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from weakref import WeakKeyDictionary

from mcp_layers.clients.exchange import Exchange, SessionFacts, as_object, evidence, loose_id
from mcp_layers.engine.conditions.working import AFFORDABLE_SECONDS
from mcp_layers.engine.explore.known import known_calls, start
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.request import Sent
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import Problem, require
from mcp_layers.model.revisions import MODERN

_CATCHABLE_SECONDS = 0.2
_TRIES = 2


@check(
    "cancellation.ends-messages",
    phase=Phase.CONDITIONS,
    severity="warning",
    revisions=[MODERN],
    transports={"stdio"},
    spec="basic/transports/stdio#cancellation",
)
async def ends_messages(server: Probe) -> AsyncIterator[Problem]:
    """Once the server has read the cancellation of a request, it does not answer that request."""
    require(not server.has_failed("cancellation.survived"), "a cancellation breaks the server")
    slow = [call for call in await known_calls(server) if _CATCHABLE_SECONDS <= call.seconds < AFFORDABLE_SECONDS]
    require(slow := [call for call in slow if call.succeeded and not call.asked_for_input], "no call is slow enough to cancel")
    call = max(slow, key=lambda call: call.seconds)
    for _ in range(_TRIES):
        if not (cancelled := await _cancel(server, call)).response:
            return
    yield Problem(
        subject=call.tool,
        message=f"a call of {call.tool} is answered after the server has read its cancellation",
        expected="no response",
        actual=cancelled.summary,
        hint="Stop the work, or at least drop its result.",
        evidence=evidence(cancelled),
    )


async def _cancel(server: Probe, call: Sent) -> Exchange:
    session = await server.session()
    running = await start(server, session, call.request)
    await server.attempt(server.cheap_method)
    await session.cancel(running)
    # Lines are read in order, so this answer shows that the cancellation has been read.
    await server.attempt(server.cheap_method)
    require(not running.response, "the call ended before its cancellation was read")
    await asyncio.sleep(1.5 * call.seconds)
    return running


@per_target
def _listens(target: TargetView) -> WeakKeyDictionary[SessionFacts, set[str]]:
    return WeakKeyDictionary()


@watch("cancellation.only-of-subscriptions", severity="warning", revisions=[MODERN], spec="basic/patterns/cancellation")
def only_of_subscriptions(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A server sends `notifications/cancelled` only to end a `subscriptions/listen`."""
    listens = _listens(target).setdefault(exchange.conversation, set())
    if exchange.method == "subscriptions/listen":
        listens.add(loose_id(exchange.message.get("id")))
    require(frames := [frame for frame in exchange.frames if frame.message.get("method") == "notifications/cancelled"])
    for frame in frames:
        if loose_id(as_object(frame.message.get("params")).get("requestId")) not in listens:
            message = "the server cancels a request that is not a subscription"
            yield Problem(message=message, actual=frame.text(), hint="Answer a request that you give up with an error.")
