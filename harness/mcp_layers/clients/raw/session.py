"""A client session on any transport and revision. It sends exactly what it is told, and judges nothing."""

import contextlib
import itertools
import json
import time
from typing import Any

from mcp_layers.clients.connection import Connection, HeaderChanges
from mcp_layers.clients.exchange import Exchange, as_object
from mcp_layers.clients.frames import Frame
from mcp_layers.clients.http import StreamableConnection
from mcp_layers.clients.raw import answers
from mcp_layers.clients.raw.sse import SseConnection
from mcp_layers.clients.stdio import StdioConnection
from mcp_layers.clients.traffic import Conversation, Traffic
from mcp_layers.model import modern
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.settings import Target, Transport
from mcp_layers.runtime.backend import Server

CLIENT_INFO = {"name": "mcp-layers", "version": "1"}


def cheap_method(revision: str) -> str:
    return "server/discover" if revision == MODERN else "ping"


class Session:
    def __init__(self, server: Server, transport: Transport, url: str, settings: Target, traffic: Traffic, revision: str) -> None:
        self.server, self.settings = server, settings
        self.capabilities = answers.capabilities(settings.answers)
        """What we declare. Set it before the handshake."""
        self.conversation = Conversation(traffic, transport, server.log, revision, "wire")
        self.connection: Connection
        if transport == "stdio":
            self.connection = StdioConnection(self.conversation, server)
        else:
            web = SseConnection if transport == "sse" else StreamableConnection
            self.connection = web(self.conversation, url, settings.headers, settings.timeout)
        self.connection.on_frame = self._answer_request
        self._last_used = time.monotonic()
        # Clear of the small ids that checks choose themselves.
        self._ids = itertools.count(100)

    @property
    def revision(self) -> str:
        return self.conversation.revision

    @property
    def idle(self) -> float:
        """Seconds since we last sent anything."""
        return time.monotonic() - self._last_used

    def message(self, method: str, params: dict[str, Any] | None = None, *, id: Any = None) -> dict[str, Any]:
        """A request as this revision wants it. Keys of the given `_meta` replace ours, and None removes one."""
        if self.revision == MODERN:
            ours = {modern.VERSION: MODERN, modern.CAPABILITIES: self.capabilities, modern.CLIENT_INFO: CLIENT_INFO}
            meta = ours | as_object((params or {}).get("_meta"))
            params = {**(params or {}), "_meta": {key: value for key, value in meta.items() if value is not None}}
        head = {"jsonrpc": "2.0", "id": next(self._ids) if id is None else id, "method": method}
        return head if params is None else head | {"params": params}

    def start(self, message: Any, *, headers: HeaderChanges | None = None, legal: bool = True) -> Exchange:
        """Send any JSON value, or bytes as they are, without waiting."""
        self._last_used = time.monotonic()
        usual: dict[str, str] = {}
        if self.revision == MODERN and isinstance(method := as_object(message).get("method"), str):
            usual = modern.routing_headers(method, as_object(message.get("params")))
        if not isinstance(message, bytes):
            text = json.dumps(message, ensure_ascii=False, separators=(",", ":"), default=str)
            message = text.encode("utf-8", "backslashreplace")
        changes = dict(headers or {})
        usual = {name: value for name, value in usual.items() if name.lower() not in map(str.lower, changes)}
        return self.connection.start(message, {**usual, **changes}, legal)

    async def wait(self, exchange: Exchange, timeout: float | None = None) -> Exchange:
        with contextlib.suppress(TimeoutError):
            async with self.conversation.traffic.throttle.timeout(timeout or self.settings.timeout):
                await exchange.settled.wait()
        if not exchange.settled.is_set():
            exchange.settle("timeout")
            self.connection.abandon(exchange)
        return exchange

    async def request(self, method: str, params: dict[str, Any] | None = None, timeout: float | None = None) -> Exchange:
        return await self.wait(self.start(self.message(method, params)), timeout)

    async def notify(self, method: str, params: dict[str, Any] | None = None) -> Exchange:
        return await self.wait(self.start({"jsonrpc": "2.0", "method": method, **({"params": params} if params else {})}))

    async def is_served(self, timeout: float | None = None) -> bool:
        """Whether a cheap request gets any answer, an error too."""
        return (await self.request(cheap_method(self.revision), timeout=timeout)).failure is None

    async def greet(self, revision: str, timeout: float | None = None) -> Exchange:
        """Send what a client of this revision sends first: `server/discover` or `initialize`."""
        self.conversation.revision = revision
        if revision == MODERN:
            return await self.request("server/discover", timeout=timeout)
        hello = {"protocolVersion": revision, "capabilities": self.capabilities, "clientInfo": CLIENT_INFO}
        return await self.request("initialize", hello, timeout)

    async def confirm(self) -> None:
        """End a legacy handshake."""
        await self.notify("notifications/initialized")
        if self.capabilities and isinstance(self.connection, StreamableConnection):
            # Some servers put their questions on the GET stream, and not on that of the call.
            await self.wait(self.connection.listen(), min(self.settings.timeout, 1))

    def _answer_request(self, frame: Frame) -> None:
        asked = frame.message
        if "method" in asked and asked.get("id") is not None and self.revision != MODERN:
            result = answers.result_for(asked["method"], self.settings.answers)
            outcome = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
            self.start({"jsonrpc": "2.0", "id": asked["id"], **outcome})
