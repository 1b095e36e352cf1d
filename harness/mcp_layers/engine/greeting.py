"""A session's first message, and what its answer means."""

import asyncio
from dataclasses import dataclass

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.raw.session import Session
from mcp_layers.model.revisions import LEGACY, MODERN

_LOOK_SECONDS = 0.25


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


async def greet_on(session: Session, revision: str, patience: float) -> Greeting:
    """Once the server shows life, it has only the time-out of one request left."""

    async def first_message() -> Exchange:
        longest = patience + session.settings.timeout
        return await session.connection.open(longest) or await session.greet(revision, longest)

    now = session.conversation.traffic.throttle.now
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
