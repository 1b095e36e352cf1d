"""Streamable HTTP, and the recorded HTTP request that the older SSE transport shares with it."""

import asyncio
import contextlib
import ipaddress
import ssl
from collections.abc import AsyncIterator, Mapping
from functools import cache
from urllib.parse import urlsplit

import httpx2

from mcp_layers.clients import limits
from mcp_layers.clients.connection import Connection, HeaderChanges
from mcp_layers.clients.exchange import EVENT_STREAM, Exchange, Http
from mcp_layers.clients.frames import parse
from mcp_layers.clients.traffic import Conversation
from mcp_layers.model.revisions import MODERN

SESSION_ID = "Mcp-Session-Id"
_EVENTS_KEPT = 5
_RESUMPTIONS = 100
# OpenSSL's codes for one that is not yet valid, expired, revoked, or for another host or address. Trust would not help.
_BAD_CERTIFICATE = (9, 10, 23, 62, 64)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback or ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def origin(url: str) -> tuple[str, str, int | None]:
    try:
        parsed = httpx2.URL(url)
    except httpx2.InvalidURL:
        return "", url, None
    return parsed.scheme, parsed.host, parsed.port


def changed(headers: Mapping[str, str], changes: HeaderChanges) -> dict[str, str]:
    replaced = {name.lower() for name in changes}
    kept = {name: value for name, value in headers.items() if name.lower() not in replaced}
    return kept | {name: value for name, value in changes.items() if value is not None}


@cache
def tls(needed: bool) -> ssl.SSLContext:
    # Loading the trust store is slow, and plain HTTP never consults it.
    return httpx2.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _is_untrusted(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None and getattr(error, "verify_code", None) not in _BAD_CERTIFICATE


async def read_body(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limits.MESSAGE_BYTES:
            raise limits.message_too_large()
    return bytes(body)


class WebConnection(Connection):
    def __init__(self, conversation: Conversation, url: str, credentials: Mapping[str, str], timeout: float) -> None:
        super().__init__(conversation)
        self.url, self.credentials, self.timeout = url, credentials, timeout
        local = is_loopback(url)
        self._client = httpx2.AsyncClient(
            trust_env=not local,
            verify=tls(url.startswith("https:") or not local),
            timeout=None,
            limits=httpx2.Limits(max_connections=None),
        )
        self._transfers: dict[Exchange, asyncio.Task[None]] = {}

    def fetch(self, method: str, url: str, headers: HeaderChanges, body: bytes = b"", *, legal: bool = True) -> Exchange:
        """Begin any HTTP request. The configured headers go with it only to the configured origin."""
        own = self.credentials if origin(url) == origin(self.url) else {}
        exchange = self.conversation.sent(body, legal=legal, http=Http(method, url, changed(own, headers)))
        if self.lost:
            exchange.settle(*self.lost)
        else:
            self._transfers[exchange] = self.spawn(self._transfer(exchange))
        return exchange

    def abandon(self, exchange: Exchange) -> None:
        if transfer := self._transfers.pop(exchange, None):
            transfer.cancel()
        super().abandon(exchange)

    async def close(self) -> None:
        for exchange in self._transfers:
            exchange.settle()
        await super().close()
        await self._client.aclose()

    async def _transfer(self, exchange: Exchange) -> None:
        http = exchange.http
        assert http
        try:
            await self._carry(exchange, http)
            http.ended.set()
            self.finished(exchange)
        except limits.LimitHit as limit:
            self.broke(exchange, limit)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            http.untrusted = _is_untrusted(error)
            self.broke(exchange, limits.message_too_large() if "byte limit" in str(error) else error)
        finally:
            self._transfers.pop(exchange, None)

    async def _carry(self, exchange: Exchange, http: Http) -> None:
        async with self.stream(exchange, http.method, http.url, http.headers, exchange.body) as response:
            http.status, http.reply_headers = response.status_code, dict(response.headers)
            self.answered(exchange, http)
            http.answered.set()
            if http.is_stream:
                await self.read_events(exchange, response)
            else:
                await self._read_body(exchange, http, response)

    @contextlib.asynccontextmanager
    async def stream(
        self, exchange: Exchange, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> AsyncIterator[httpx2.Response]:
        # As Latin-1, so that a session id goes back as the bytes that it came as.
        raw = [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers.items()]
        request = self._client.build_request(method, url, headers=raw, content=body or None)
        response = await self.conversation.traffic.throttle.send(exchange, lambda: self._client.send(request, stream=True))
        async with contextlib.aclosing(response):
            yield response

    async def _read_body(self, exchange: Exchange, http: Http, response: httpx2.Response) -> None:
        http.body = await read_body(response)
        # An error page is not a frame, unless it is a JSON-RPC response.
        frame = parse(http.body)
        if exchange.body and http.body.strip() and self.carries_replies(http) and (http.ok or "jsonrpc" in frame.message):
            self.on_frame(self.conversation.received(frame, on=exchange))

    async def read_events(self, exchange: Exchange, response: httpx2.Response) -> httpx2.ServerSentEvent | None:
        """Return the last event."""
        assert exchange.http
        # Latin-1 maps bytes to characters one to one, so that the frames get the bytes as sent.
        response.encoding = "latin-1"
        event = None
        async for event in httpx2.EventSource(response, max_event_size=2 * limits.MESSAGE_BYTES):
            if len(exchange.http.events) < _EVENTS_KEPT:
                exchange.http.events.append(event)
            self.on_event(exchange, event)
        return event

    def on_event(self, exchange: Exchange, event: httpx2.ServerSentEvent) -> None:
        if event.event in ("message", "") and event.data:
            self.on_frame(self.conversation.received(event.data.encode("latin-1"), on=exchange if exchange.body else None))

    def carries_replies(self, http: Http) -> bool:
        return True

    def answered(self, exchange: Exchange, http: Http) -> None:
        if not exchange.is_request and http.is_stream and not exchange.body:
            exchange.settle()

    def finished(self, exchange: Exchange) -> None:
        exchange.settle()

    def broke(self, exchange: Exchange, error: Exception) -> None:
        exchange.settle("limit" if isinstance(error, limits.LimitHit) else "closed", str(error) or type(error).__name__)


class StreamableConnection(WebConnection):
    session_id: str | None = None

    def headers(self) -> dict[str, str]:
        """What every request of this session carries."""
        agreed = self.conversation.revision == MODERN or any(exchange.succeeded for exchange in self.conversation.opening)
        version = (
            {"MCP-Protocol-Version": self.conversation.revision} if agreed and self.conversation.revision >= "2025-06" else {}
        )
        return version | ({SESSION_ID: self.session_id} if self.session_id else {})

    def start(self, body: bytes, headers: HeaderChanges, legal: bool) -> Exchange:
        usual = {"Content-Type": "application/json", "Accept": f"application/json, {EVENT_STREAM}", **self.headers()}
        return self.fetch("POST", self.url, {**changed(usual, headers), **headers}, body, legal=legal)

    def listen(self) -> Exchange:
        """Open the GET stream. The exchange settles on its status, and the stream stays open until it is abandoned."""
        return self.fetch("GET", self.url, {"Accept": EVENT_STREAM, **self.headers()})

    async def end_session(self) -> bool:
        """Whether there was a session, and the server has agreed to end it."""
        if not self.session_id or self.lost:
            return False
        delete = self.fetch("DELETE", self.url, self.headers())
        self.session_id = None
        with contextlib.suppress(TimeoutError):
            async with self.conversation.traffic.throttle.timeout(min(self.timeout, 2)):
                await delete.settled.wait()
        return bool(delete.http and delete.http.ok)

    async def close(self) -> None:
        await self.end_session()
        await super().close()

    def answered(self, exchange: Exchange, http: Http) -> None:
        if exchange.method == "initialize" and http.ok:
            self.session_id = http.reply_headers.get(SESSION_ID.lower())
        super().answered(exchange, http)

    async def read_events(self, exchange: Exchange, response: httpx2.Response) -> httpx2.ServerSentEvent | None:
        event = await super().read_events(exchange, response)
        # A server may end a stream early, for the client to resume it from the last event's id.
        for _ in range(_RESUMPTIONS):
            if exchange.settled.is_set() or not (exchange.is_request and event and event.id) or exchange.revision == MODERN:
                break
            await asyncio.sleep((event.retry or 0) / 1000)
            headers = {**self.credentials, "Accept": EVENT_STREAM, "Last-Event-ID": event.id, **self.headers()}
            async with self.stream(exchange, "GET", self.url, headers) as resumed:
                event = await super().read_events(exchange, resumed) if resumed.is_success else None
        return event
