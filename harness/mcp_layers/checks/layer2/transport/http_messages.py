"""Streamable HTTP: how messages are sent and answered, and the stream on which a client listens."""

from collections.abc import AsyncIterator, Iterator

from mcp_layers.clients.exchange import EVENT_STREAM, Exchange, comes, evidence
from mcp_layers.clients.raw.streamable import StreamableConnection
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, rule, watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import NotApplicable, Problem, require
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL, LEGACY, MODERN

_SENDING = "basic/transports/streamable-http#sending-messages"
_RECEIVING = "basic/transports/streamable-http#receiving-messages"
_LISTENING = "basic/transports#listening-for-messages-from-the-server"
_STREAM_END_SECONDS = 3
_GET_STATUS_SECONDS = 1
_PROMPT_SECONDS = 0.1

GET_HARMLESS = rule(
    "http.served-while-listening",
    "Requests are served while the client's GET stream is open.",
    rank=Rank.CONNECTION,
    revisions=LEGACY,
    transports={"http"},
    spec=_LISTENING,
)


@watch("http.media-type", rank=Rank.CONNECTION, transports={"http"}, spec=_SENDING)
def media_type(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A request is answered as `application/json` or as `text/event-stream`."""
    require(exchange.is_request and exchange.http and exchange.http.ok)
    http = exchange.http
    if http and http.body and http.media_type != "application/json":
        yield Problem(
            message=f"{exchange.title} is answered with a Content-Type that SDK clients refuse",
            expected=f"application/json or {EVENT_STREAM}",
            actual=http.reply_headers.get("content-type", "no Content-Type"),
        )


@watch("http.notification-accepted", rank=Rank.ENVELOPE, transports={"http"}, spec=_SENDING)
def notification_accepted(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A notification that the server accepts is answered with 202 and no body."""
    require(exchange.is_notification)
    http = exchange.http
    if not (http and (http.ok or exchange.failure == "timeout")):
        return
    if http.status != 202 or http.body.strip():
        # SDK clients read no body after either status.
        harmless = http.status in (202, 204) and not exchange.response
        yield Problem(
            severity="warning" if harmless else None,
            message=f"the notification {exchange.method} is not answered with an empty 202",
            expected="HTTP 202 with no body",
            actual=f"HTTP 200, {exchange.summary}" if http.status == 200 and exchange.response else exchange.summary,
            hint=advice(
                target, "Handle a message without an id as a notification.", node="Use res.status(202).end()." * harmless
            ),
        )


@check("http.stream-ends", severity="warning", revisions=ALL, transports={"http"}, spec=_RECEIVING)
async def stream_ends(server: Probe) -> AsyncIterator[Problem]:
    """The event stream that answers a request ends after the response."""
    server.once_for_each_era()
    exchange = await server.request("tools/list" if "tools" in server.capabilities else server.cheap_method)
    assert exchange.http
    if exchange.http.media_type != EVENT_STREAM:
        raise NotApplicable("the server answers with JSON")
    if not await comes(exchange.http.ended, min(server.settings.timeout, _STREAM_END_SECONDS)):
        message = "the event stream stays open after the response, so each request holds a connection"
        yield Problem(message=message, expected="the stream ends", actual="it is still open")


@watch(
    "http.stream-primed",
    severity="note",
    revisions=[LEGACY[-1]],
    transports={"http"},
    spec="basic/transports#sending-messages-to-the-server",
)
def stream_primed(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Under 2025-11-25, the event stream that answers a request begins with an event id and empty data."""
    # The revision is not agreed yet when the reply to initialize begins.
    events = exchange.http.events if exchange.http and exchange.is_request and exchange.method != "initialize" else []
    require(events)
    if events[0].data or not events[0].id:
        yield Problem(message="event streams begin without a priming event, so a client cannot resume one that breaks early")


@watch("http.stream-unbuffered", severity="note", revisions=[MODERN], transports={"http"}, spec=_RECEIVING)
def stream_unbuffered(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """An event stream has the header `X-Accel-Buffering: no`."""
    require(exchange.http and exchange.http.media_type == EVENT_STREAM)
    # A note, because a proxy that obeys the header also removes it.
    http = exchange.http
    if http and http.reply_headers.get("x-accel-buffering", "").lower() != "no":
        yield Problem(message="event streams lack X-Accel-Buffering: no, so a proxy such as nginx holds their events back")


@check(
    "http.get-answered",
    phase=Phase.NEW_CLIENTS,
    rank=Rank.CONNECTION,
    revisions=LEGACY,
    newest_only=True,
    transports={"http"},
    spec=_LISTENING,
)
async def get_answered(server: Probe) -> AsyncIterator[Problem]:
    """A GET of the endpoint is answered with an event stream, or with 405."""
    # Some servers send the status only with the first event, so the wait for it can run out. A short one is tried first.
    for seconds in (_PROMPT_SECONDS, _GET_STATUS_SECONDS):
        # Without capabilities, so that the session has no stream yet.
        async with server.fresh(capabilities={}) as client:
            await client.request("ping")
            session = await client.session()
            assert isinstance(session.connection, StreamableConnection)
            get = session.connection.listen()
            assert get.http
            came = await comes(get.settled, seconds)
            session.endpoint.require_heard(get)
            ping = await session.request("ping")
            if ping.failure == "timeout":
                yield _starved(get, ping)
                session.connection.abandon(get)
                await server.recover(session)
                return
            if came or seconds == _GET_STATUS_SECONDS:
                if get.status not in (None, 405) and not get.http.is_stream:
                    yield _no_stream(get)
                return
            is_silent = not get.settled.is_set()
            if await _ends_with_its_session(get, session.connection):
                server.streams_open_silently = is_silent
                return


async def _ends_with_its_session(get: Exchange, connection: StreamableConnection) -> bool:
    """Only a stream that was open can, and the request that ended it was then served beside it."""
    assert get.http
    return await connection.end_session() and await comes(get.http.ended, _PROMPT_SECONDS) and get.http.is_stream


def _no_stream(get: Exchange) -> Problem:
    return Problem(
        message=f"a GET of the endpoint gets HTTP {get.status} and no event stream, which clients report as a failure",
        expected=f"{EVENT_STREAM}, or HTTP 405",
        actual=get.summary,
        hint="Clients open this stream after the handshake. If the server has none, route GET to a 405.",
        evidence=evidence(get),
    )


def _starved(get: Exchange, ping: Exchange) -> Problem:
    return Problem(
        check=GET_HARMLESS,
        message="requests are not answered while the client's GET stream is open",
        expected="a response to ping, as before the GET",
        actual=ping.summary,
        hint="The stream holds the server's only thread, worker or lock. Serve requests side by side, or answer GET with 405.",
        evidence=evidence(get, ping),
    )
