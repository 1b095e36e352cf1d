"""The events of a stream: the older SSE transport's `endpoint`, and the `message` that both HTTP transports use."""

from collections.abc import Iterator

from mcp_layers.clients.exchange import EVENT_STREAM, Exchange
from mcp_layers.clients.frames import Frame
from mcp_layers.engine.registry import watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import Problem, require, show
from mcp_layers.model.result import Rank

_SPEC = "https://modelcontextprotocol.io/specification/2024-11-05/basic/transports#http-with-sse"


@watch("sse.endpoint-first", severity="warning", rank=Rank.ENVELOPE, transports={"sse"}, spec=_SPEC)
def endpoint_first(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """The stream's first event is `endpoint`, which says where to send messages."""
    # Without one at all, the handshake fails and says so.
    kinds = [event.event for event in exchange.http.events if event.data] if exchange.http else []
    require("endpoint" in kinds)
    if kinds[0] != "endpoint":
        message = "another event comes before endpoint, by which clients recognise this transport"
        yield Problem(message=message, expected="event: endpoint", actual=f"event: {kinds[0]}")


@watch("sse.message-events", rank=Rank.ENVELOPE, transports={"http", "sse"}, spec=_SPEC)
def message_events(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """On an event stream, messages travel in events of the type `message`."""
    require(exchange.http and (exchange.http.is_stream or exchange.conversation.transport == "sse"))
    if not (http := exchange.http):
        return
    for event in http.events:
        # A keep-alive event may hold anything, and nobody waits for it.
        if event.event not in ("message", "") and '"jsonrpc"' in event.data and '"id"' in event.data:
            yield Problem(
                message=f"the server sends a message in an event of the type {show(event.event)}, which clients ignore",
                expected="event: message",
                actual=f"event: {event.event}",
            )
    if exchange.method != "initialize" or exchange.response or not http.ok:
        return
    if exchange.conversation.transport == "sse" and b'"jsonrpc"' in http.body:
        message = "the server answers in the body of the POST, but SSE clients wait on the event stream"
        yield Problem(message=message, expected="event: message", actual=Frame(http.body).text())
    elif http.media_type == EVENT_STREAM and not http.events and exchange.failure in (None, "timeout"):
        message = "initialize is answered with an event stream that holds no complete event"
        yield Problem(message=message, expected="data: {…}, and then an empty line", actual=exchange.summary)
