"""Makes and records the HTTP requests of every client, on both HTTP transports, and adds the credentials."""

import asyncio
import contextlib
import ipaddress
import ssl
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from functools import cache
from urllib.parse import urljoin, urlsplit

import httpx2

from mcp_layers.clients import limits
from mcp_layers.clients.connection import Connection, HeaderChanges
from mcp_layers.clients.exchange import Exchange, Failure, Http, Refusal
from mcp_layers.clients.frames import parse
from mcp_layers.clients.pieces import OneByOne, Pieces
from mcp_layers.clients.traffic import Conversation
from mcp_layers.model.revisions import MODERN

SESSION_ID = "Mcp-Session-Id"
_EVENTS_KEPT = 5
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


def redirect_of(exchange: Exchange) -> str:
    """Where a redirect points. Empty if it is none."""
    http = exchange.http
    try:
        return urljoin(http.url, http.reply_headers["location"]) if http and 300 <= (http.status or 0) < 400 else ""
    except (KeyError, ValueError):
        return ""


def changed(headers: Mapping[str, str], changes: HeaderChanges) -> dict[str, str]:
    replaced = {name.lower() for name in changes}
    kept = {name: value for name, value in headers.items() if name.lower() not in replaced}
    return kept | {name: value for name, value in changes.items() if value is not None}


def _header(headers: Mapping[str, str], name: str) -> str:
    return next((value for given, value in headers.items() if given.lower() == name.lower()), "")


@cache
def tls(needed: bool) -> ssl.SSLContext:
    # Loading the trust store is slow, and plain HTTP never consults it.
    return httpx2.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _is_untrusted(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None and getattr(error, "verify_code", None) not in _BAD_CERTIFICATE


async def _whole_body(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limits.MESSAGE_BYTES:
            raise limits.message_too_large()
    return bytes(body)


Request = Callable[[Mapping[str, str]], Awaitable[httpx2.Response]]
"""Sends a request with these headers."""


class Renewing(Mapping[str, str]):
    """Credentials whose token changes during a run. As a mapping, they are the headers of this moment."""

    @property
    @abstractmethod
    def headers(self) -> Mapping[str, str]: ...

    @abstractmethod
    def gave(self, authorization: str | None) -> bool:
        """Whether this header has one of their tokens, old or new."""

    @abstractmethod
    async def send(self, exchange: Exchange, headers: Mapping[str, str], request: Request) -> httpx2.Response: ...

    @abstractmethod
    async def renewed(self, refused: Mapping[str, str] | None = None) -> dict[str, str]:
        """The headers to use from now on, for a client that sends its own requests. `refused` are any that got 401."""

    def __getitem__(self, name: str) -> str:
        return self.headers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.headers)

    def __len__(self) -> int:
        return len(self.headers)

    def __bool__(self) -> bool:
        return True


class WebConnection(Connection):
    def __init__(self, conversation: Conversation, url: str, credentials: Mapping[str, str], timeout: float) -> None:
        super().__init__(conversation)
        self.url, self.credentials, self.timeout = url, credentials, timeout
        local = is_loopback(url)
        self._client = httpx2.AsyncClient(
            trust_env=not local,
            verify=tls(url.startswith("https:") or not local),
            timeout=None,
            # Servers close an idle connection after two seconds or more, and a request that crosses that is lost.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
        )
        self._first: Exchange | None = None
        self._served_with: str | None = None
        """The token of the last request that succeeded."""
        self._transfers: dict[Exchange, asyncio.Task[None]] = {}

    def with_credentials(self, url: str, headers: HeaderChanges) -> dict[str, str]:
        """They go only to the configured origin."""
        return changed(self.credentials if origin(url) == origin(self.url) else {}, headers)

    def _logs_in(self, method: str, url: str, headers: HeaderChanges) -> bool:
        """Not if the caller has left the token out or spoiled it."""
        login, chosen = self.credentials, [value for name, value in headers.items() if name.lower() == "authorization"]
        return (
            isinstance(login, Renewing)
            and method != "OPTIONS"
            and origin(url) == origin(self.url)
            and all(map(login.gave, chosen))
        )

    def start(self, body: bytes, headers: HeaderChanges, legal: bool) -> Exchange:
        return self.fetch("POST", self.url, headers, body, legal=legal)

    def fetch(self, method: str, url: str, headers: HeaderChanges, body: bytes = b"", *, legal: bool = True) -> Exchange:
        """Begin any HTTP request."""
        http = Http(method, url, self.with_credentials(url, headers), logs_in=self._logs_in(method, url, headers))
        exchange = self.conversation.sent(body, legal=legal, http=http)
        self._first = self._first or exchange
        if self.lost:
            exchange.settle(*self.lost)
        else:
            self._transfers[exchange] = self.spawn(self._transfer(exchange))
        return exchange

    def hang_up(self, exchange: Exchange) -> None:
        if transfer := self._transfers.pop(exchange, None):
            transfer.cancel()

    def abandon(self, exchange: Exchange) -> None:
        self.hang_up(exchange)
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
            self.finished(exchange, http)
        except limits.LimitHit as limit:
            self.broke(exchange, limit)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            http.untrusted, http.unreached = _is_untrusted(error), isinstance(error, httpx2.ConnectError)
            self.broke(exchange, limits.message_too_large() if "byte limit" in str(error) else error)
        finally:
            self._transfers.pop(exchange, None)

    async def _carry(self, exchange: Exchange, http: Http) -> None:
        async with self.stream(exchange, http.method, http.url, http.headers, exchange.body) as response:
            response.headers.encoding = "latin-1"
            http.status, http.reply_headers = response.status_code, dict(response.headers)
            self._note_token(exchange, http)
            self.answered(exchange, http)
            http.answered.set()
            if http.is_stream:
                await self.read_events(exchange, response)
            else:
                await self._read_body(exchange, http, response)

    def _note_token(self, exchange: Exchange, http: Http) -> None:
        """FastMCP, for one, ties a session to its token if that names no user. A client then has to open another."""
        if not http.logs_in or exchange.revision == MODERN:
            return
        traffic, token, session = (
            self.conversation.traffic,
            _header(http.headers, "Authorization"),
            _header(http.headers, SESSION_ID),
        )
        if http.ok:
            self._served_with = token
            traffic.served_with |= {session: token} if session else {}
        elif http.status == 404 and traffic.served_with.get(session, self._served_with) not in (None, token):
            http.outlived = True
            traffic.sessions_end_with_tokens = True

    @property
    def is_outlived(self) -> bool:
        """Whether the token has changed, on a server that is known to end sessions for that."""
        is_known = self.conversation.traffic.sessions_end_with_tokens
        return is_known and self._served_with not in (None, _header(self.credentials, "Authorization"))

    @contextlib.asynccontextmanager
    async def stream(
        self, exchange: Exchange, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> AsyncIterator[httpx2.Response]:
        async def send(headers: Mapping[str, str]) -> httpx2.Response:
            # As Latin-1, so that a session id goes back as the bytes that it came as.
            raw = [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers.items()]
            if isinstance(body, Pieces) and "Transfer-Encoding" not in headers:
                raw.append((b"Content-Length", b"%d" % len(body)))
            content = OneByOne(body) if isinstance(body, Pieces) else body or None
            request = self._client.build_request(method, url, headers=raw, content=content)
            throttle = self.conversation.traffic.throttle
            response: httpx2.Response = await throttle.send(exchange, lambda: self._client.send(request, stream=True))
            return response

        if isinstance(self.credentials, Renewing) and exchange.http and exchange.http.logs_in:
            response = await self.credentials.send(exchange, headers, send)
        else:
            response = await send(headers)
        async with contextlib.aclosing(response):
            yield response

    async def _read_body(self, exchange: Exchange, http: Http, response: httpx2.Response) -> None:
        http.body = await _whole_body(response)
        # An error page is not a frame, unless it is a JSON-RPC response.
        frame = parse(http.body)
        if exchange.body and http.body.strip() and not self._reply_follows(http) and (http.ok or "jsonrpc" in frame.message):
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

    def _reply_follows(self, http: Http) -> bool:
        """On the SSE transport, a POST is only accepted, and its reply comes on the one event stream."""
        return self.conversation.transport == "sse" and http.ok

    def _is_the_one_stream(self, exchange: Exchange) -> bool:
        return self.conversation.transport == "sse" and exchange is self._first

    def answered(self, exchange: Exchange, http: Http) -> None:
        if not exchange.is_request and http.is_stream and not exchange.body:
            exchange.settle()

    def finished(self, exchange: Exchange, http: Http) -> None:
        if not (exchange.is_request and self._reply_follows(http)):
            exchange.settle()
        if self._is_the_one_stream(exchange):
            self.lose("closed", "it ended the event stream")

    def broke(self, exchange: Exchange, error: Exception) -> None:
        failure: Failure = "limit" if isinstance(error, limits.LimitHit) else "closed"
        exchange.settle(failure, str(error) or type(error).__name__)
        if self._is_the_one_stream(exchange):
            self.lose(failure, str(error))


EXPIRY_SECONDS = 1
"""A session that gets 404 after this long without a message has expired. One that gets it sooner has been lost."""


def has_expired(exchange: Exchange) -> bool:
    """The server has ended the session, and has not looked at this request."""
    http = exchange.http
    return http is not None and http.status == 404 and (http.outlived or SESSION_ID.lower() in map(str.lower, http.headers))


def may_have_expired(exchange: Exchange, idle: float) -> bool:
    """Whether the server had a right to end the session, which had been idle for so many seconds before this request."""
    return has_expired(exchange) and (idle > EXPIRY_SECONDS or exchange.refusal is Refusal.SESSION_OUTLIVED)
