"""The older HTTP transport: replies come on one event stream, which first says where to POST."""

import contextlib
from collections.abc import Mapping
from urllib.parse import urljoin

import httpx2

from mcp_layers.clients.connection import HeaderChanges
from mcp_layers.clients.exchange import EVENT_STREAM, Exchange, Http
from mcp_layers.clients.http import WebConnection, origin
from mcp_layers.clients.traffic import Conversation


class SseConnection(WebConnection):
    def __init__(self, conversation: Conversation, url: str, credentials: Mapping[str, str], timeout: float) -> None:
        super().__init__(conversation, url, credentials, timeout)
        self.endpoint = ""
        self.greeting: Exchange | None = None
        """The GET. It settles when the endpoint has been announced."""

    async def open(self, timeout: float) -> Exchange | None:
        self.greeting = greeting = self.fetch("GET", self.url, {"Accept": EVENT_STREAM})
        self.conversation.opening.append(greeting)
        await self.conversation.traffic.throttle.wait(greeting, timeout)
        greeting.settle("timeout", "no endpoint event came")
        # SDK clients refuse an endpoint on another origin, and we send nothing to a host that the user did not name.
        return None if self.endpoint and origin(self.endpoint) == origin(self.url) else greeting

    def start(self, body: bytes, headers: HeaderChanges, legal: bool) -> Exchange:
        return self.fetch("POST", self.endpoint, {"Content-Type": "application/json", **headers}, body, legal=legal)

    def on_event(self, exchange: Exchange, event: httpx2.ServerSentEvent) -> None:
        if event.event == "endpoint" and exchange is self.greeting:
            with contextlib.suppress(ValueError):
                self.endpoint = urljoin(self.url, event.data.strip())
            exchange.settle()
        else:
            super().on_event(exchange, event)

    def answered(self, exchange: Exchange, http: Http) -> None:
        if exchange is not self.greeting:
            super().answered(exchange, http)
