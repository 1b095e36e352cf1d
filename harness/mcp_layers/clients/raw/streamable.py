"""Streamable HTTP: each message is a POST, and its response carries the reply."""

import asyncio

import httpx2

from mcp_layers.clients.connection import HeaderChanges
from mcp_layers.clients.exchange import EVENT_STREAM, Exchange, Http
from mcp_layers.clients.http import SESSION_ID, WebConnection, changed
from mcp_layers.model.revisions import MODERN

_RESUMPTIONS = 100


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
        await self.conversation.traffic.throttle.wait(delete, min(self.timeout, 2))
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
            headers = self.with_credentials(self.url, {"Accept": EVENT_STREAM, "Last-Event-ID": event.id, **self.headers()})
            async with self.stream(exchange, "GET", self.url, headers) as resumed:
                event = await super().read_events(exchange, resumed) if resumed.is_success else None
        return event
