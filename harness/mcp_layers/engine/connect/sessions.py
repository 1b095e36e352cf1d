"""Opens and closes our own client's sessions, and keeps one for each revision that the checks share."""

import asyncio
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.raw.session import Session, cheap_method
from mcp_layers.engine.connect import diagnosis, refusals
from mcp_layers.engine.connect.greeting import Greeting, await_http, greet
from mcp_layers.model.problem import Blocked
from mcp_layers.model.revisions import MODERN
from mcp_layers.runtime.backend import Server

if TYPE_CHECKING:
    from mcp_layers.engine.target import TargetRun

_SPOILED_SECONDS = 2


class Sessions:
    def __init__(self, run: "TargetRun") -> None:
        self._run = run
        self.redirected: SplitResult | None = None
        """Where the configured URL redirects to, on its own origin."""
        self.greetings: dict[str, Greeting] = {}
        """How the server answered each revision that it was asked for."""
        self.spoken: list[str] = []
        """The revisions that it speaks, newest first."""
        self.capabilities: dict[str, dict[str, Any]] = {}
        """What it declares in each."""
        self.exclusive = False
        """It takes one client at a time."""
        self.single_use = False
        """It takes one client for each start."""
        self.fatal: set[str] = set()
        """The requests that it did not survive or answer. They are not sent again."""
        self.setbacks = 0
        self._shared: dict[str, Session] = {}
        self._spoiled: dict[str, Session] = {}
        self._open: list[Session] = []
        self._ready: Server | None = None

    def url_of(self, server: Server) -> str:
        url = server.url or ""
        # A server that is started again has another port.
        return self.redirected._replace(netloc=urlsplit(url).netloc).geturl() if self.redirected else url

    def bare(self, server: Server, revision: str) -> Session:
        """A session in which nothing has been sent."""
        run = self._run
        session = Session(server, run.backend.transport, self.url_of(server), run.settings, run.traffic, revision)
        self._open.append(session)
        return session

    async def greet(self, revision: str, capabilities: dict[str, Any] | None = None, patience: float | None = None) -> Greeting:
        """Ask for a revision as a new client, whatever comes of it. The caller discards the session."""
        run = self._run
        await self.make_room()
        server = await run.servers.get()
        # Several copies that start side by side are slower than the first was.
        patience = patience or (run.settings.timeout if server is self._ready else 2 * run.settings.startup_timeout)
        if not server.url:
            run.servers.on_trial.add(server)
        greeting = await greet(run, server, revision, patience, capabilities)
        if greeting.agreed:
            run.servers.on_trial.discard(server)
        if greeting.answered and server.url:
            self._ready = server
        return greeting

    async def open(self, revision: str, capabilities: dict[str, Any] | None = None) -> Session:
        """A new session, past its handshake, on a revision that the server is known to speak."""
        if self.setbacks >= diagnosis.MOST_SETBACKS:
            raise Blocked("the server died or fell silent too often to go on")
        first = greeting = await self.greet(revision, capabilities)
        while not greeting.agreed:
            problem = await refusals.of_second_client(self._run, first.exchange)
            await self.discard(greeting.session)
            if not self._demand_less():
                self.setbacks = diagnosis.MOST_SETBACKS
                self._run.noticed.append(problem)
                raise Blocked("the server takes no new client")
            greeting = await self.greet(revision, capabilities)
            if greeting.agreed:
                self._run.noticed.append(problem)
        if revision != MODERN:
            await greeting.session.confirm()
        return greeting.session

    def _demand_less(self) -> bool:
        if not self.exclusive:
            self.exclusive = True
        elif not self.single_use and self._run.settings.launched and self._run.backend.transport != "stdio":
            self.single_use = True
        else:
            return False
        return True

    async def adopt(self, greeting: Greeting) -> None:
        """Keep the session of a greeting that went well as its revision's shared one, unless there is one."""
        revision, session = greeting.agreed, greeting.session
        if not revision or revision in self.spoken:
            return await self.discard(session)
        self.spoken = sorted([*self.spoken, revision], reverse=True)
        self.capabilities[revision] = session.conversation.server_capabilities
        self._shared[revision] = session
        self._run.servers.on_trial.discard(session.server)
        if revision != MODERN:
            await session.confirm()
        return None

    async def shared(self, revision: str) -> Session:
        await diagnosis.notice_deaths(self._run)
        session = self._shared.get(revision)
        if not (session and self.usable(session)):
            if session:
                await self.discard(session)
            session = self._shared[revision] = await self.open(revision)
        return session

    def usable(self, session: Session) -> bool:
        return session in self._open and session.server in self._run.servers and not session.connection.lost

    def cut_off(self) -> list[Session]:
        """The shared sessions whose connection is gone, though we have not stopped their server."""
        shared = [session for session in self._shared.values() if session in self._open and session.server in self._run.servers]
        return [session for session in shared if session.connection.lost]

    def of(self, exchange: Exchange) -> Session | None:
        return next((session for session in self._open if session.conversation is exchange.conversation), None)

    async def ready_server(self) -> Server:
        """A server for a client that is about to connect. Over HTTP it is up, and on stdio it has just been launched."""
        await self.make_room()
        server = await self._run.servers.get()
        if server.url and server is not self._ready:
            await await_http(self._run, server)
            self._ready = server
        return server

    async def ungreeted(self, revision: str) -> Session:
        session = self.bare(await self.ready_server(), revision)
        await session.connection.open(self._run.settings.timeout)
        return session

    async def throwaway(self, revision: str) -> Session:
        """The last one, if it is still served. Starting a process is dear, so on stdio the first is the shared one, for good."""
        session = self._spoiled.pop(revision, None)
        if not (session and self.usable(session)):
            stdio = self._run.backend.transport == "stdio"
            session = await self.shared(revision) if stdio else await self.open(revision)
            self._shared = {key: other for key, other in self._shared.items() if other is not session}
        session.conversation.spoiled = True
        return session

    async def recycle(self, session: Session) -> None:
        """Clear up after illegal input."""
        run, server = self._run, session.server
        if session in self._open and await self._can_serve_again(session):
            self._spoiled[session.revision] = session
            return
        if run.settings.launched and (latest := session.conversation.latest):
            await diagnosis.has_ended(server, latest)
        await diagnosis.notice_deaths(run)
        await self.discard(session)

    async def _can_serve_again(self, session: Session) -> bool:
        """If a shared server is going down, asking lets this session take the blame, and not the next legal request."""
        settings, transport = self._run.settings, session.conversation.transport
        if transport == "stdio":
            return await session.is_served(min(settings.timeout, _SPOILED_SECONDS))
        if not settings.launched and session.revision == MODERN:
            return True
        return (await session.request(cheap_method(session.revision))).succeeded and transport == "http"

    async def make_room(self) -> None:
        """Call this before any client connects."""
        await diagnosis.notice_deaths(self._run)
        if self.exclusive:
            await self.close_all()
        if self.single_use:
            await self._run.servers.stop_all()

    async def discard(self, session: Session) -> None:
        if session in self._open:
            self._open.remove(session)
            if session.server.status is not None or session.server not in self._run.servers:
                session.connection.lose("closed")
            await session.connection.close()
            await self._run.servers.release(session.server)

    async def close_all(self) -> None:
        await asyncio.gather(*(close() for close in self._run.other_clients), *map(self.discard, list(self._open)))
