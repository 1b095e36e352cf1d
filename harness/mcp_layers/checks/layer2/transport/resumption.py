"""A stream whose events have ids can be picked up again."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from weakref import WeakKeyDictionary

from mcp_layers.clients.exchange import EVENT_STREAM, Exchange, SessionFacts, comes, evidence
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.sampling import PATIENCE
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import NotApplicable, Problem, require
from mcp_layers.model.revisions import LEGACY

_TRIES = 2


@check(
    "http.stream-resumes",
    phase=Phase.ILLEGAL,
    severity="warning",
    revisions=[LEGACY[-1]],
    transports={"http"},
    spec="basic/transports#resumability-and-redelivery",
)
async def stream_resumes(server: Probe) -> AsyncIterator[Problem]:
    """A client that has seen only a stream's priming event gets the response when it resumes from that event's id."""
    replayed = asyncio.Event()
    for _ in range(_TRIES):
        # In a session of its own, because the response comes twice.
        async with server.throwaway() as client:
            session = await client.session()
            request = await client.send(await client.message(next(iter(server.declared_lists), "ping")))
            events = request.http.events if request.http and request.response else []
            require(events and events[0].id and not events[0].data, "the server's streams have no priming event")
            with session.hearing(lambda frame: replayed.set() if frame.is_response else None):
                resumed = await client.http("GET", headers={"Accept": EVENT_STREAM, "Last-Event-ID": events[0].id})
                require(resumed.status != 405, "the server has no GET stream to resume on")
                await comes(replayed, PATIENCE if resumed.status == 200 else 0)
            session.connection.abandon(resumed)
        if replayed.is_set():
            return
    yield Problem(
        message="a stream begins with an event id, but a client that resumes from it never gets the response",
        expected="the events after Last-Event-ID",
        actual="no event" if resumed.status == 200 else resumed.summary,
        hint="Keep each stream's events and replay them, or send no event ids. A client whose connection drops waits for ever.",
        evidence=evidence(request, resumed),
    )


@per_target
def _event_ids(target: TargetView) -> WeakKeyDictionary[SessionFacts, set[str]]:
    return WeakKeyDictionary()


@watch(
    "http.event-ids-unique",
    severity="warning",
    revisions=LEGACY[1:],
    transports={"http"},
    spec="basic/transports#resumability-and-redelivery",
)
def event_ids_unique(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """No two streams of one client have an event with the same id."""
    if not exchange.http or not exchange.is_request:
        raise NotApplicable
    require(ids := {event.id for event in exchange.http.events if event.id})
    earlier = _event_ids(target).setdefault(exchange.conversation, set())
    if again := ids & earlier:
        yield Problem(
            # The Java SDK gives each event the session's id.
            severity="note" if again & set(exchange.http.headers.values()) else None,
            message="two streams of one client have an event with the same id, so it cannot say which to resume",
            actual=f"id: {min(again)}",
            hint="Put the stream's own name into each id, or send no ids.",
        )
    earlier |= ids
