"""A FastMCP client's connection to one server, and what became of each thing that it was asked to do."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.http import SESSION_ID
from mcp_layers.clients.traffic import Conversation
from mcp_layers.model.problem import clip
from mcp_layers.runtime.backend import Server

Work = Callable[[Any], Awaitable[Any]]
"""Something to do with a fastmcp.Client."""

_CLOSING_SECONDS = 2


@dataclass(eq=False)
class Attempt:
    value: Any = None
    error: Exception | None = None
    requests: list[Exchange] = field(default_factory=list)
    """What the client asked the server meanwhile."""

    def last(self, method: str) -> Exchange | None:
        return next((exchange for exchange in reversed(self.requests) if exchange.method == method), None)

    @property
    def timed_out(self) -> bool:
        return isinstance(self.error, TimeoutError)


def told(error: BaseException) -> str:
    """An exception in a line, without the groups that the SDK wraps it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return clip(" ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":"))


def has_expired(exchange: Exchange) -> bool:
    """The server has ended the session, and has not looked at this request."""
    return exchange.status == 404 and exchange.http is not None and SESSION_ID.lower() in map(str.lower, exchange.http.headers)


class Link:
    def __init__(self, client: Any, conversation: Conversation, server: Server) -> None:
        self.client, self.conversation, self.server = client, conversation, server
        self._attempts: list[Attempt] = []
        self._unsettled: list[Exchange] = []
        """The last exchange, and those that were still open when it was sent."""
        self._asked = asyncio.Event()
        self._broken = False
        conversation.traffic.taps.append(self._note)

    def _note(self, exchange: Exchange) -> None:
        if exchange.conversation is self.conversation:
            self._broken = self._is_broken()
            self._unsettled = [*(earlier for earlier in self._unsettled if not earlier.settled.is_set()), exchange]
            self._asked.set()
            if exchange.is_request:
                for attempt in self._attempts:
                    attempt.requests.append(exchange)

    @property
    def is_up(self) -> bool:
        return bool(self.client.is_connected()) and self.server.status is None and not self._is_broken()

    def _is_broken(self) -> bool:
        requests = [exchange for exchange in self._unsettled if exchange.is_request]
        return self._broken or any(one.failure in ("closed", "limit") or has_expired(one) for one in requests)

    async def open(self, first_reply: float, timeout: float) -> Attempt:
        """The first reply may have to wait for the start of a process."""

        async def connect(client: Any) -> None:
            connecting = asyncio.ensure_future(client.__aenter__())
            heard = asyncio.ensure_future(self._first_reply())
            try:
                async with self.conversation.traffic.throttle.timeout(first_reply):
                    await asyncio.wait([connecting, heard], return_when=asyncio.FIRST_COMPLETED)
                async with self.conversation.traffic.throttle.timeout(timeout):
                    await connecting
            finally:
                heard.cancel()
                connecting.cancel()
                await asyncio.gather(connecting, return_exceptions=True)

        return await self.attempt(connect, None)

    async def _first_reply(self) -> None:
        await self._asked.wait()
        await self._unsettled[0].settled.wait()

    async def attempt(self, work: Work, timeout: float | None) -> Attempt:
        self._attempts.append(attempt := Attempt())
        try:
            async with self.conversation.traffic.throttle.timeout(timeout):
                attempt.value = await work(self.client)
        except Exception as error:
            attempt.error = error
        finally:
            self._attempts.remove(attempt)
        for exchange in attempt.requests if attempt.timed_out else ():
            exchange.settle("timeout")
        return attempt

    async def close(self) -> None:
        # A client whose connection has broken raises the same error again here.
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self.client.close(), _CLOSING_SECONDS)
        for exchange in self._unsettled:
            exchange.settle("closed")
        self.conversation.traffic.taps.remove(self._note)
