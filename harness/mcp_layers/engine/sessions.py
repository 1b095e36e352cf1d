"""The clients that are connected to a target, and what we have learnt about connecting. opening.py makes new ones."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import SplitResult, urlsplit

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.raw.session import Session
from mcp_layers.engine.greeting import Greeting
from mcp_layers.engine.servers import Servers
from mcp_layers.model.problem import Blocked
from mcp_layers.model.revisions import MODERN
from mcp_layers.runtime.backend import UNKNOWN_STATUS, Server

MOST_SETBACKS = 12
"""A death counts one, and a silence three, since it costs a whole time-out."""


class Sessions:
    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self.redirected: SplitResult | None = None
        """Where the configured URL redirects to, on its own origin."""
        self.greetings: dict[str, Greeting] = {}
        """How the server answered each revision that it was asked for."""
        self.asked_all = False
        self.offers_login: bool | None = None
        """Whether a server that has kept us out has OAuth metadata. None until that has been read."""
        self.spoken: list[str] = []
        """The revisions that it speaks, newest first."""
        self.capabilities: dict[str, dict[str, Any]] = {}
        """What it declares in each."""
        self.most_at_once = 0
        """How many clients it has been seen to take side by side."""
        self.exclusive = False
        """It takes one client at a time."""
        self.single_use = False
        """It takes one client for each start."""
        self.streams_open_silently = False
        """The status of its GET stream comes only with the first event."""
        self.fatal: set[str] = set()
        """The requests that it did not survive or answer. They are not sent again."""
        self.setbacks = 0
        self.is_gone = False
        """A server that was already running has ended."""
        self.open: list[Session] = []
        self.shared: dict[str, Session] = {}
        """The one that the checks share, for each revision."""
        self.spoiled: dict[str, Session] = {}
        """The one that is given over to illegal input, for each revision."""
        self.other_clients: list[Callable[[], Awaitable[None]]] = []
        """Each disconnects a client other than ours. It may be called at any time, and again."""

    def url_of(self, server: Server) -> str:
        url = server.url or ""
        # A server that is started again has another port.
        return self.redirected._replace(netloc=urlsplit(url).netloc).geturl() if self.redirected else url

    def raise_if_failure_limit_reached(self) -> None:
        if self.is_gone:
            raise Blocked("the server has ended, and it is not ours to start again")
        if self.setbacks >= MOST_SETBACKS:
            raise Blocked("the server died or fell silent too often to go on")

    async def adopt(self, greeting: Greeting) -> None:
        """Keep the session of a greeting that went well as its revision's shared one, unless there is one."""
        revision, session = greeting.agreed, greeting.session
        if not revision or revision in self.spoken:
            return await self.discard(session)
        self.spoken = sorted([*self.spoken, revision], reverse=True)
        self.capabilities[revision] = session.conversation.server_capabilities
        self.shared[revision] = session
        self._servers.on_trial.discard(session.server)
        if revision != MODERN:
            await session.confirm()
        return None

    def is_live(self, session: Session) -> bool:
        """Whether we have neither closed it nor stopped its server."""
        return session in self.open and session.server in self._servers

    def of(self, exchange: Exchange) -> Session | None:
        return next((session for session in self.open if session.conversation is exchange.conversation), None)

    async def discard(self, session: Session) -> None:
        if session in self.open:
            self.open.remove(session)
            if session.server.status is not None or session.server not in self._servers:
                session.connection.lose("closed")
            await session.close()
            await self._servers.release(session.server)

    async def retire(self, session: Session) -> None:
        """Stop its server too, so that the next client gets another."""
        # The end of somebody else's server is always reported, by `notice_deaths`.
        if session.server.status != UNKNOWN_STATUS:
            await self._servers.stop(session.server)
        await self.discard(session)

    async def close_all(self) -> None:
        await asyncio.gather(*(close() for close in self.other_clients), *map(self.discard, list(self.open)))
