"""The FastMCP client's connection to one server."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from mcp_layers.clients import limits
from mcp_layers.clients.base import Attempt, Endpoint, SdkClient, Unusable
from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.fastmcp import stack
from mcp_layers.clients.http import has_expired
from mcp_layers.clients.traffic import Conversation
from mcp_layers.model.revisions import MODERN

Work = Callable[[Any], Awaitable[Any]]
"""Something to do with a fastmcp.Client."""

_CLOSING_SECONDS = 2
_LISTERS = {
    "tools/list": "list_tools",
    "resources/list": "list_resources",
    "resources/templates/list": "list_resource_templates",
    "prompts/list": "list_prompts",
}


class FastMcpClient(SdkClient):
    def __init__(self, endpoint: Endpoint, revisions: list[str], *, discovers: bool) -> None:
        """`revisions` are those that the server speaks. Without `discovers`, it opens with `initialize`."""
        super().__init__(endpoint)
        self._revisions, self._discovers = revisions, discovers
        self.client: Any = None
        """The fastmcp.Client, once `connect` has made it."""
        self.conversation = conversation = Conversation(
            endpoint.traffic, endpoint.transport, self.server.log, revisions[0], "sdk"
        )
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

    async def connect(self) -> Attempt:
        if self._revisions == [MODERN] and not stack.is_new():
            raise Unusable(f"the server speaks only {MODERN}, which takes fastmcp 4: {stack.INSTALL_NEW}")
        stack.load("clients.fastmcp.sdk")
        from mcp_layers.clients.fastmcp import sdk

        self.client = sdk.client(self.conversation, self.endpoint, discovers=self._discovers)
        first_reply = self.settings.timeout if self.server.url else 2 * self.settings.startup_timeout

        async def connect(client: Any) -> None:
            connecting = asyncio.ensure_future(client.__aenter__())
            heard = asyncio.ensure_future(self._first_reply())
            try:
                async with self.conversation.traffic.throttle.timeout(first_reply):
                    await asyncio.wait([connecting, heard], return_when=asyncio.FIRST_COMPLETED)
                async with self.conversation.traffic.throttle.timeout(2 * self.settings.timeout):
                    await connecting
                sdk.bound_validation(client.session)
            finally:
                heard.cancel()
                connecting.cancel()
                await asyncio.gather(connecting, return_exceptions=True)

        return await self.attempt(connect, None)

    async def _first_reply(self) -> None:
        await self._asked.wait()
        await self._unsettled[0].settled.wait()

    async def ask(self, method: str, params: dict[str, Any] | None, timeout: float) -> Attempt:
        given = params or {}
        self.endpoint.admit(method, given)

        async def work(client: Any) -> Any:
            if method == "tools/call":
                return await client.call_tool(given["name"], given.get("arguments"), raise_on_error=False)
            if method == "prompts/get":
                return await client.get_prompt(given["name"], given.get("arguments"))
            if method == "resources/read":
                return await client.read_resource(given["uri"])
            entries = await getattr(client, _LISTERS[method])(max_pages=limits.LIST_PAGES)
            return [entry.model_dump(by_alias=True, exclude_unset=True) for entry in entries]

        return await self.attempt(work, timeout)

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
