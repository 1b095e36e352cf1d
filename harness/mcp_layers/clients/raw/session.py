"""A client session on any transport and revision. It sends exactly what it is told, and judges nothing."""

import asyncio
import contextlib
import itertools
import json
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from mcp_layers.clients.base import Attempt, Client, Endpoint
from mcp_layers.clients.connection import Connection, HeaderChanges
from mcp_layers.clients.exchange import Exchange, as_object
from mcp_layers.clients.frames import Frame
from mcp_layers.clients.http import WebConnection
from mcp_layers.clients.raw import answers
from mcp_layers.clients.raw.sse import SseConnection
from mcp_layers.clients.raw.streamable import StreamableConnection
from mcp_layers.clients.stdio import StdioConnection
from mcp_layers.clients.traffic import Conversation
from mcp_layers.model import modern
from mcp_layers.model.revisions import MODERN

CLIENT_INFO = {"name": "mcp-layers", "version": "1"}


_tokens = itertools.count(1)


def asking_for_progress() -> dict[str, Any]:
    """The `_meta` of a request."""
    return {"progressToken": f"progress-{next(_tokens)}"}


def cheap_method(revision: str) -> str:
    return "server/discover" if revision == MODERN else "ping"


def notification(method: str, params: dict[str, Any] | None = None) -> dict[str, Any]:
    message: dict[str, Any] = {"jsonrpc": "2.0", "method": method}
    if params:
        message["params"] = params
    return message


def compact(message: Any) -> bytes:
    return json.dumps(message, ensure_ascii=False, separators=(",", ":"), default=str).encode("utf-8", "backslashreplace")


class Session(Client):
    def __init__(self, endpoint: Endpoint, revision: str, capabilities: dict[str, Any] | None = None) -> None:
        super().__init__(endpoint)
        self.capabilities = answers.capabilities(self.settings.answers) if capabilities is None else capabilities
        """What we declare."""
        self.conversation = Conversation(endpoint.traffic, endpoint.transport, self.server.log, revision, "wire")
        self.connection: Connection
        if endpoint.transport == "stdio":
            self.connection = StdioConnection(self.conversation, self.server)
        else:
            web = SseConnection if endpoint.transport == "sse" else StreamableConnection
            self.connection = web(self.conversation, endpoint.url, endpoint.credentials, self.settings.timeout)
        self._listeners: list[Callable[[Frame], object]] = [self._answer_request]
        self.connection.on_frame = self._hear
        self._last_used = time.monotonic()
        # Clear of the small ids that checks choose themselves.
        self._ids = itertools.count(100)

    @property
    def revision(self) -> str:
        return self.conversation.revision

    @property
    def is_up(self) -> bool:
        return not (self.connection.lost or (isinstance(self.connection, WebConnection) and self.connection.is_outlived))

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

    def start(
        self, message: Any, *, headers: HeaderChanges | None = None, legal: bool = True, written: Callable[[Any], bytes] = compact
    ) -> Exchange:
        """Send any JSON value, or bytes as they are, without waiting."""
        usual: dict[str, str] = {}
        if isinstance(method := as_object(message).get("method"), str):
            self.endpoint.admit(method, params := as_object(message.get("params")))
            usual = modern.routing_headers(method, params) if self.revision == MODERN else {}
        self._last_used = time.monotonic()
        if not isinstance(message, bytes):
            message = written(message)
        changes = dict(headers or {})
        usual = {name: value for name, value in usual.items() if name.lower() not in map(str.lower, changes)}
        return self.connection.start(message, {**usual, **changes}, legal)

    async def settled(self, exchange: Exchange, timeout: float | None = None) -> Exchange:
        """Wait for a response or a time-out. The caller must allow for any refusal."""
        await self.conversation.traffic.throttle.wait(exchange, timeout or self.settings.timeout)
        if not exchange.settled.is_set():
            exchange.settle("timeout")
            self.connection.abandon(exchange)
        return exchange

    async def wait(self, exchange: Exchange, timeout: float | None = None) -> Exchange:
        """Wait for a response or a time-out. A refusal that any request would have got, such as a rate limit's, raises."""
        self.endpoint.require_heard(await self.settled(exchange, timeout))
        return exchange

    async def request(self, method: str, params: dict[str, Any] | None = None, timeout: float | None = None) -> Exchange:
        return await self.wait(self.start(self.message(method, params)), timeout)

    async def ask(self, method: str, params: dict[str, Any] | None, timeout: float) -> Attempt:
        exchange = await self.request(method, params, timeout)
        return Attempt(exchange.result, TimeoutError() if exchange.failure == "timeout" else None, [exchange])

    async def close(self) -> None:
        await self.connection.close()

    async def notify(self, method: str, params: dict[str, Any] | None = None) -> Exchange:
        return await self.wait(self.start(notification(method, params)))

    @property
    def cancels_by_closing(self) -> bool:
        return self.revision == MODERN and self.conversation.transport == "http"

    async def cancel(self, request: Exchange) -> None:
        """As the revision and the transport have it."""
        if not self.cancels_by_closing:
            await self.notify("notifications/cancelled", {"requestId": request.message["id"], "reason": "The user gave up."})
        elif not request.settled.is_set():
            self.connection.abandon(request)
        # Otherwise its stream stays open, as SDK clients leave it, and a response may still come.
        request.settle()

    @contextlib.contextmanager
    def hearing(self, listener: Callable[[Frame], object]) -> Iterator[None]:
        """Meanwhile, the listener is shown each frame as it comes."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def listen(self, wanted: dict[str, Any]) -> tuple[Exchange, Frame | None]:
        """Open a subscription of 2026-07-28. Return its request, and the first notification on its stream."""
        first: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

        def notice(frame: Frame) -> None:
            if re.search(r"/(acknowledged|list_changed|updated)$", str(frame.message.get("method"))) and not first.done():
                first.set_result(frame)

        with self.hearing(notice):
            request = self.start(self.message("subscriptions/listen", {"notifications": wanted}))
            ended = asyncio.create_task(self.settled(request))
            try:
                await asyncio.wait([first, ended], return_when=asyncio.FIRST_COMPLETED)
            finally:
                ended.cancel()
        self.endpoint.require_heard(request)
        return request, first.result() if first.done() else None

    async def ping(self, timeout: float | None = None) -> Exchange:
        """Send this revision's cheapest request, and return whatever comes of it."""
        return await self.settled(self.start(self.message(cheap_method(self.revision))), timeout)

    async def is_served(self, timeout: float | None = None) -> bool:
        """Whether a cheap request gets any answer, an error too."""
        return (await self.ping(timeout)).failure is None

    async def greet(self, revision: str, timeout: float | None = None) -> Exchange:
        """Send what a client of this revision sends first: `server/discover` or `initialize`."""
        self.conversation.revision = revision
        if revision == MODERN:
            return await self.settled(self.start(self.message("server/discover")), timeout)
        hello = {"protocolVersion": revision, "capabilities": self.capabilities, "clientInfo": CLIENT_INFO}
        return await self.settled(self.start(self.message("initialize", hello)), timeout)

    async def confirm(self) -> None:
        """End a legacy handshake."""
        await self.settled(self.start(notification("notifications/initialized")))
        can_answer = self.capabilities.keys() & answers.capabilities(self.settings.answers).keys()
        if can_answer and isinstance(self.connection, StreamableConnection):
            # Some servers put their questions on the GET stream, and not on that of the call.
            await self.settled(self.connection.listen(), min(self.settings.timeout, 1))

    def _hear(self, frame: Frame) -> None:
        for listener in self._listeners:
            listener(frame)

    def _answer_request(self, frame: Frame) -> None:
        asked = frame.message
        if "method" in asked and asked.get("id") is not None and self.revision != MODERN:
            self.start(answers.response_to(asked, self.settings.answers))
