"""An HTTP client for the SDK that records what passes through it. It fits httpx and httpx2, one for each stack."""

import re
from collections.abc import AsyncIterator, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any

from mcp_layers.clients import limits
from mcp_layers.clients.exchange import Exchange, Http
from mcp_layers.clients.frames import parse
from mcp_layers.clients.http import is_loopback, origin, read_body, tls
from mcp_layers.clients.traffic import Conversation


def recording_client(library: ModuleType, conversation: Conversation, url: str, credentials: Mapping[str, str]) -> Any:
    class Client(library.AsyncClient):  # type: ignore[misc,name-defined]
        async def send(self, request: Any, **how: Any) -> Any:
            if origin(str(request.url)) != origin(url):
                raise library.ConnectError(f"{request.url.host} is not the configured origin")
            request.headers.update(credentials)
            headers = {name.decode(): value.decode("latin-1") for name, value in request.headers.raw}
            exchange = conversation.sent(await request.aread(), http=Http(request.method, str(request.url), headers))
            try:
                # The SDK follows redirects itself, so each hop comes back here.
                send = partial(super().send, request, **how | {"stream": True, "follow_redirects": False})
                response = await conversation.traffic.throttle.send(exchange, send)
                return await _tapped(library, exchange, response)
            except (library.HTTPError, limits.LimitHit) as error:
                _broke(exchange, error)
                raise

    local = is_loopback(url)
    # Servers close an idle connection after two seconds or more, and a request that crosses that is lost.
    pool = library.Limits(max_connections=None, keepalive_expiry=1)
    return Client(trust_env=not local, verify=tls(url.startswith("https:") or not local), timeout=None, limits=pool)


async def _tapped(library: ModuleType, exchange: Exchange, response: Any) -> Any:
    """A copy of the response for the SDK. Whatever it reads there has been recorded first."""
    http = exchange.http
    assert http
    http.status, http.reply_headers = response.status_code, dict(response.headers)
    http.answered.set()

    class Stream(library.AsyncByteStream):  # type: ignore[misc,name-defined]
        def __aiter__(self) -> AsyncIterator[bytes]:
            return _relay_events(library, exchange, response)

        async def aclose(self) -> None:
            await response.aclose()

    if http.is_stream:
        body: dict[str, Any] = {"stream": Stream()}
        if not exchange.is_request:
            exchange.settle()
    else:
        body = {"content": await _read_body(exchange, http, response)}
    headers = [(name, value) for name, value in response.headers.raw if name.lower() != b"content-encoding"]
    copy = library.Response(response.status_code, headers=headers, request=response.request, **body)
    copy.next_request = response.next_request
    return copy


async def _read_body(exchange: Exchange, http: Http, response: Any) -> bytes:
    try:
        http.body = await read_body(response)
    finally:
        await response.aclose()
    http.ended.set()
    reply_follows = exchange.conversation.transport == "sse" and http.ok
    frame = parse(http.body)
    if exchange.body and http.body.strip() and not reply_follows and (http.ok or "jsonrpc" in frame.message):
        exchange.conversation.received(frame, on=exchange)
    if not (reply_follows and exchange.is_request):
        exchange.settle()
    return http.body


async def _relay_events(library: ModuleType, exchange: Exchange, response: Any) -> AsyncIterator[bytes]:
    conversation, events = exchange.conversation, _Events()
    try:
        async for chunk in response.aiter_bytes():
            for data in events.feed(chunk):
                conversation.received(data, on=exchange if exchange.body else None)
            yield chunk
    except (library.HTTPError, limits.LimitHit) as error:
        _broke(exchange, error)
        raise
    assert exchange.http
    exchange.http.ended.set()
    if conversation.transport == "sse":
        conversation.ended("closed", "it ended the event stream")
    elif not events.resumable:
        exchange.settle()


def _broke(exchange: Exchange, error: Exception) -> None:
    failure: Any = "limit" if isinstance(error, limits.LimitHit) else "closed", str(error) or type(error).__name__
    exchange.settle(*failure)
    if exchange.conversation.transport == "sse" and not exchange.body:
        exchange.conversation.ended(*failure)


class _Events:
    """The data of an event stream's messages. The libraries' own parsers pull their bytes, and a tap is pushed them."""

    def __init__(self) -> None:
        self.resumable = False
        self._rest = bytearray()
        self._after_return = False

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        fresh = re.sub(rb"\r\n?", b"\n", chunk.removeprefix(b"\n") if self._after_return else chunk)
        self._after_return = chunk.endswith(b"\r")
        ends_one = b"\n\n" in self._rest[-1:] + fresh
        self._rest += fresh
        if len(self._rest) > 2 * limits.MESSAGE_BYTES:
            raise limits.message_too_large()
        if ends_one:
            *events, self._rest = self._rest.split(b"\n\n")
            yield from filter(None, map(self._message_in, map(bytes, events)))

    def _message_in(self, event: bytes) -> bytes:
        fields = [(name, value.removeprefix(b" ")) for name, _, value in (line.partition(b":") for line in event.split(b"\n"))]
        self.resumable |= any(name == b"id" for name, _ in fields)
        other_kind = any(name == b"event" and value not in (b"", b"message") for name, value in fields)
        return b"" if other_kind else b"\n".join(value for name, value in fields if name == b"data")
