"""The ways in which the same request can be written and can arrive, and the headers that real HTTP stacks add."""

import json

from mcp_layers.clients.pieces import Pieces
from mcp_layers.clients.raw.session import compact
from mcp_layers.clients.stdio import StdioConnection
from mcp_layers.engine.conditions.families import Family
from mcp_layers.engine.conditions.trial import Trial
from mcp_layers.engine.conditions.working import QUICK_SECONDS, Working
from mcp_layers.model.problem import NotApplicable

_WEB = {"http", "sse"}


def _most_telling(requests: list[Working]) -> Working:
    """Text beyond ASCII is the first to suffer, and only a steady result shows it."""
    quick = (one for one in requests if one.seconds < QUICK_SECONDS)
    return min(quick, key=lambda one: (bool(one.wavers), one.control.body.isascii(), one.method != "tools/call", one.seconds))


condition = Family(
    "conditions.any-delivery",
    "A request gets the same answer however its bytes are written and arrive, and whatever usual headers it carries.",
    pick=_most_telling,
).condition


@condition("when the bytes of a request arrive split into several pieces")
async def pieces(trial: Trial) -> None:
    """One read is not one message. Collect bytes until the message is whole, and only then decode them."""
    trial.send(written=lambda message: Pieces(compact(message)))


@condition("when two requests arrive together in one write", transports={"stdio"}, overlaps=True)
async def one_write(trial: Trial) -> None:
    """One read is not one message. Handle every whole line that has come, and keep the rest."""
    assert isinstance(trial.client.connection, StdioConnection)
    with trial.client.connection.in_one_write():
        trial.send()
        trial.send()


@condition("when a line ends in CRLF, as clients on Windows write it", transports={"stdio"})
async def crlf(trial: Trial) -> None:
    """Cut lines at LF. To JSON, the CR before it is white space."""
    trial.send(written=lambda message: compact(message) + b"\r")


@condition("when the JSON of a request is written with spaces, \\u escapes and its keys in another order")
async def other_json(trial: Trial) -> None:
    """Read messages with a JSON parser, since each client's library writes them in its own way."""
    indent = None if trial.server.transport == "stdio" else 2
    trial.send(written=lambda message: json.dumps(dict(reversed(message.items())), indent=indent, default=str).encode())


@condition("when a request is large, at 100 KB", in_soak=False)
async def large(trial: Trial) -> None:
    """Let the buffer grow with the message. Past a limit, refuse the request with an error or HTTP 413, and go on."""
    await _padded(trial, 100_000)


@condition("when a request is large, at 1.1 MB", in_soak=False)
async def very_large(trial: Trial) -> None:
    """Let the buffer grow with the message. Past a limit, refuse the request with an error or HTTP 413, and go on."""
    if trial.server.has_failed("conditions.any-delivery"):
        raise NotApplicable("a smaller request has shown a fault")
    await _padded(trial, 1_100_000)


async def _padded(trial: Trial, size: int) -> None:
    """With white space, so that it is still the same request."""
    exchange = await trial.ask(written=lambda message: b"{" + b" " * size + compact(message)[1:])
    # A parse error means that the message was cut short. A server that refuses a body unread may reset the connection.
    refused = exchange.code != -32700 and (exchange.error or (exchange.status or 0) >= 400)
    if refused or (exchange.http and exchange.failure == "closed" and size > 2**20):
        trial.excuse(exchange)


@condition("when the body is sent with Transfer-Encoding: chunked, and no Content-Length", transports=_WEB)
async def chunked(trial: Trial) -> None:
    """Proxies and clients that stream their JSON send it so. Read the body with an HTTP library."""
    trial.send(headers={"Transfer-Encoding": "chunked"}, written=lambda message: Pieces(compact(message)))


@condition("when a request offers HTTP/2 with Upgrade: h2c, as Java's client does", transports=_WEB)
async def upgrade(trial: Trial) -> None:
    """Ignore an Upgrade header that you do not support, and answer in HTTP/1.1."""
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQAAP__"}
    if (exchange := await trial.ask(headers=offer)).status == 101:
        trial.excuse(exchange)


@condition("when a request has Expect: 100-continue, as curl and .NET send it", transports=_WEB)
async def expect(trial: Trial) -> None:
    """Answer 100 Continue or ignore the header, and then read the body."""
    trial.send(headers={"Expect": "100-continue"})


@condition("when the Content-Type is application/json; charset=utf-8, as OkHttp and .NET send it", transports=_WEB)
async def charset(trial: Trial) -> None:
    """Compare the media type without its parameters."""
    trial.send(headers={"Content-Type": "application/json; charset=utf-8"})


@condition("when the Accept header has its types in the other order, and no space", transports={"http"})
async def accept_order(trial: Trial) -> None:
    """Read Accept as a list of types, and not as one string."""
    trial.send(headers={"Accept": "text/event-stream,application/json"})


@condition("when the names of headers are in lower case, as Node.js and proxies send them", transports=_WEB)
async def lower_case(trial: Trial) -> None:
    """The names of HTTP headers are case-insensitive."""
    exchange = trial.send()
    assert exchange.http
    # It leaves only when we next wait.
    headers = {**exchange.http.headers, "Content-Length": str(len(exchange.body))}
    exchange.http.headers = {name.lower(): value for name, value in headers.items()}


@condition("when a request has a proxy's headers: Via, X-Forwarded-For, traceparent and Connection: close", transports=_WEB)
async def proxy(trial: Trial) -> None:
    """Ignore the headers that you do not use."""
    trace = "00-1f2e3d4c5b6a79881f2e3d4c5b6a7988-1f2e3d4c5b6a7988-01"
    trial.send(headers={"Via": "1.1 proxy", "X-Forwarded-For": "127.0.0.1", "traceparent": trace, "Connection": "close"})


@condition("when a request has a large header of 4 KB, as long tokens and cookies are", transports=_WEB)
async def large_header(trial: Trial) -> None:
    """Take at least 8 KB of headers, and refuse more with HTTP 431."""
    if sum(map(len, trial.client.endpoint.credentials.values())) > 2000:
        raise NotApplicable("every request has one")
    trial.send(headers={"baggage": "padding=" + "x" * 4000})
