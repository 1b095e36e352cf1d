"""Sends a session's first message, with the patience that a server needs while it starts."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.http import StreamableConnection
from mcp_layers.clients.raw.session import Session
from mcp_layers.clients.traffic import Conversation, Traffic
from mcp_layers.model.revisions import LEGACY, MODERN
from mcp_layers.runtime.backend import Server
from mcp_layers.runtime.steps import reporting

if TYPE_CHECKING:
    from mcp_layers.engine.target import TargetRun

_LOOK_SECONDS = 0.25
_RETRY_SECONDS = 0.03
# What a proxy says while the server behind it starts.
_NOT_UP_YET = (502, 503)


@dataclass(frozen=True)
class Greeting:
    session: Session
    exchange: Exchange
    """`initialize` or `server/discover`. On SSE, the GET if it announced no usable endpoint."""

    @property
    def agreed(self) -> str | None:
        """The revision that the session can go on with."""
        result = self.exchange.result
        if not self.exchange.succeeded:
            return None
        if self.exchange.method == "initialize":
            return str(result["protocolVersion"]) if result.get("protocolVersion") in LEGACY else None
        listed = result.get("supportedVersions")
        return MODERN if (MODERN in listed if isinstance(listed, list) else "resultType" in result) else None

    @property
    def answered(self) -> bool:
        """Whether the server gave any sign of serving, however wrong."""
        exchange = self.exchange
        return exchange.failure == "limit" or _shows_life(exchange)


def _shows_life(exchange: Exchange) -> bool:
    spoke = any(b"jsonrpc" in frame.raw for frame in exchange.frames)
    return exchange.status is not None or exchange.response is not None or spoke


async def greet(
    run: "TargetRun", server: Server, revision: str, patience: float, capabilities: dict[str, Any] | None = None
) -> Greeting:
    """Open a session. While an HTTP server is not up yet, try again."""
    began, server.waited = time.monotonic() - server.waited, 0
    async with reporting(server, "waiting for it to answer", run.workspace):
        while True:
            session = run.sessions.bare(server, revision)
            session.capabilities = session.capabilities if capabilities is None else capabilities
            greeting = await greet_on(session, revision, began + patience - time.monotonic())
            exchange = greeting.exchange
            absent = exchange.http and not (exchange.status or exchange.http.untrusted) and exchange.failure == "closed"
            starting = absent or (exchange.status in _NOT_UP_YET and not exchange.response and run.settings.launched)
            if not starting or server.status is not None or time.monotonic() + 0.5 > began + patience:
                return greeting
            await run.sessions.discard(session)
            run.traffic.drop(session.conversation)
            # Nothing tells when a port opens.
            await asyncio.sleep(_RETRY_SECONDS)


async def greet_on(session: Session, revision: str, patience: float) -> Greeting:
    """Once the server shows life, it has only the time-out of one request left."""

    async def first_message() -> Exchange:
        longest = patience + session.settings.timeout
        return await session.connection.open(longest) or await session.greet(revision, longest)

    def now() -> float:
        return time.monotonic() - session.conversation.traffic.throttle.waited

    deadline, alive = now() + patience, False
    sending = asyncio.create_task(first_message())
    try:
        while not (await asyncio.wait([sending], timeout=_LOOK_SECONDS))[0]:
            exchange = session.conversation.latest
            if exchange and not alive and _shows_life(exchange):
                deadline, alive = now() + session.settings.timeout, True
            if exchange and now() > deadline:
                exchange.settle("timeout")
                session.connection.abandon(exchange)
        return Greeting(session, sending.result())
    finally:
        sending.cancel()


async def await_http(run: "TargetRun", server: Server) -> None:
    """Wait for a restarted server, without using up a session of one that takes a single client."""
    deadline = time.monotonic() + run.settings.startup_timeout
    unwatched = Conversation(Traffic(), "http", server.log, "", "wire")
    connection = StreamableConnection(unwatched, run.sessions.url_of(server), run.settings.headers, run.settings.timeout)
    try:
        while server.status is None and (left := deadline - time.monotonic()) > 0:
            exchange = connection.fetch("OPTIONS", connection.url, {})
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(exchange.settled.wait(), left)
            if exchange.status and exchange.status not in _NOT_UP_YET:
                return
            await asyncio.sleep(_RETRY_SECONDS)
    finally:
        await connection.close()
