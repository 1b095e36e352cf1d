"""An HTTP client for the SDK, whose requests our own connection carries and records. It fits both httpx and httpx2."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from types import ModuleType
from typing import Any

import httpx2

from mcp_layers.clients.base import Endpoint
from mcp_layers.clients.exchange import EVENT_STREAM, Exchange, Http
from mcp_layers.clients.http import WebConnection, changed, origin
from mcp_layers.clients.traffic import Conversation

# Our connection has dealt with these.
_DEALT_WITH = ("content-encoding", "content-length", "set-cookie")


def recording_client(library: ModuleType, conversation: Conversation, endpoint: Endpoint) -> Any:
    relay = _Relay(conversation, endpoint)

    class Stream(library.AsyncByteStream):  # type: ignore[misc,name-defined]
        def __init__(self, exchange: Exchange) -> None:
            self.exchange, self.chunks = exchange, relay.chunks[exchange]

        async def __aiter__(self) -> AsyncIterator[bytes]:
            while (chunk := await self.next()) is not None:
                yield chunk

        async def next(self) -> bytes | None:
            if isinstance(chunk := await self.chunks.get(), Exception):
                raise library.ReadError(str(chunk))
            return chunk

        async def aclose(self) -> None:
            relay.hang_up(self.exchange)
            relay.chunks.pop(self.exchange, None)

    class Transport(library.AsyncBaseTransport):  # type: ignore[misc,name-defined]
        async def handle_async_request(self, request: Any) -> Any:
            if origin(str(request.url)) != origin(endpoint.url):
                raise library.ConnectError(f"{request.url.host} is not the configured origin")
            if relay.lost:
                raise library.ConnectError("the connection has ended")
            headers = {name.decode(): value.decode("latin-1") for name, value in request.headers.raw}
            # The configured headers replace the library's defaults.
            headers = changed(headers, dict.fromkeys(endpoint.credentials))
            stream = Stream(exchange := relay.fetch(request.method, str(request.url), headers, await request.aread()))
            try:
                await stream.next()
            except BaseException:
                await stream.aclose()
                raise
            assert exchange.http
            kept = [
                (name, value.encode("latin-1")) for name, value in exchange.http.reply_headers.items() if name not in _DEALT_WITH
            ]
            return library.Response(exchange.status, headers=kept, stream=stream)

        async def aclose(self) -> None:
            await relay.close()

    return library.AsyncClient(transport=Transport(), trust_env=False, timeout=None)


class _Relay(WebConnection):
    """Whatever the SDK reads has been recorded first."""

    def __init__(self, conversation: Conversation, endpoint: Endpoint) -> None:
        super().__init__(conversation, endpoint.url, endpoint.credentials, endpoint.settings.timeout)
        self.chunks: dict[Exchange, asyncio.Queue[bytes | Exception | None]] = defaultdict(asyncio.Queue)
        """For each response: an empty chunk when it begins, its bytes, and None at its end."""

    def answered(self, exchange: Exchange, http: Http) -> None:
        super().answered(exchange, http)
        if http.is_stream:
            self.chunks[exchange].put_nowait(b"")

    async def read_events(self, exchange: Exchange, response: httpx2.Response) -> httpx2.ServerSentEvent | None:
        async def passed_on() -> AsyncIterator[bytes]:
            async for chunk in response.aiter_bytes():
                yield chunk
                self.chunks[exchange].put_nowait(chunk)

        copy = httpx2.Response(200, headers={"Content-Type": EVENT_STREAM}, content=passed_on(), request=response.request)
        return await super().read_events(exchange, copy)

    def finished(self, exchange: Exchange, http: Http) -> None:
        # The SDK resumes a stream whose events have ids.
        if self.conversation.transport == "sse" or not any(event.id for event in http.events):
            super().finished(exchange, http)
        for chunk in (None,) if http.is_stream else (b"", http.body, None):
            self.chunks[exchange].put_nowait(chunk)

    def broke(self, exchange: Exchange, error: Exception) -> None:
        super().broke(exchange, error)
        self.chunks[exchange].put_nowait(error)
