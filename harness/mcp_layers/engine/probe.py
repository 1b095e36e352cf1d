"""What a check is given: the server, on one revision, through a client that repairs nothing."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from typing import Any

from mcp_layers.clients import limits
from mcp_layers.clients.base import LISTS, Attempt
from mcp_layers.clients.connection import HeaderChanges
from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.http import WebConnection, changed, may_have_expired
from mcp_layers.clients.oauth.login import Login
from mcp_layers.clients.raw import answers
from mcp_layers.clients.raw.session import Session, cheap_method, notification
from mcp_layers.clients.raw.streamable import StreamableConnection
from mcp_layers.engine.connect import diagnosis, opening
from mcp_layers.engine.greeting import Greeting
from mcp_layers.engine.listing import Listing, read_pages
from mcp_layers.engine.request import Request, Sent, invented_call
from mcp_layers.engine.target import TargetRun
from mcp_layers.engine.tasks import Task, accepting, demanding
from mcp_layers.engine.turned_away import ending_for
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model import modern, tasks
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.secrets import credential_headers

Tools = dict[str, dict[str, Any]]
"""By name, as JSON."""

_SESSIONS_FOR_A_MESSAGE = 3


class Probe(TargetView):
    """A request that the server does not survive or answer is diagnosed, and ends the check. The next one gets a new server."""

    def __init__(self, run: TargetRun, revision: str, own: Session | None = None) -> None:
        super().__init__(run)
        self.revision, self.transport = revision, run.backend.transport
        self.capabilities = self.capabilities_in(revision)
        """What the server declares."""
        self.declared_lists = [method for method in LISTS if method.partition("/")[0] in self.capabilities]
        self.cheap_method = cheap_method(revision)
        """A request that every server has, and that does nothing."""
        self._own = own

    def on(self, revision: str, session: Session | None = None) -> "Probe":
        """Return a probe on this revision. Given a session, it keeps to that, and does not start another server after a death."""
        return Probe(self.run, revision, session)

    @property
    def newest(self) -> "Probe":
        return self.on(self.spoken[0])

    @property
    def first_timeout(self) -> float:
        """This is the time-out of a connection's first request, which on stdio waits for a start."""
        return self.settings.timeout + 2 * self.settings.startup_timeout * (self.transport == "stdio")

    def once_for_each_era(self) -> None:
        """End the check, unless this is 2026-07-28 or the newest revision with a handshake that the server speaks."""
        if any(self.revision < other < MODERN for other in self.spoken):
            raise NotApplicable("it is checked on a newer revision")

    # Legal requests, whose failures are diagnosed

    async def request(self, method: str, params: dict[str, Any] | None = None, **how: Any) -> Exchange:
        """Make a request that gets a JSON-RPC response, which may be an error."""
        return await self.answered(await self.attempt(method, params, **how))

    async def attempt(
        self,
        method: str,
        params: dict[str, Any] | None = None,
        *,
        id: Any = None,
        headers: HeaderChanges | None = None,
        timeout: float | None = None,
        may_time_out: bool = False,
        without_credentials: bool = False,
    ) -> Exchange:
        """Make a request that gets some answer, which may be a bare HTTP status."""
        run = self.run
        if diagnosis.fingerprint(method, params) in run.sessions.fatal:
            raise NotApplicable(f"this {method} has already been blamed for a death or a silence")
        run.sessions.raise_if_failure_limit_reached()
        if without_credentials:
            headers = {**(headers or {}), **dict.fromkeys(credential_headers(self.settings))}
        session, exchange = await self._unless_expired(
            lambda session: session.start(session.message(method, params, id=id), headers=headers), timeout
        )
        if exchange.failure == "timeout" and may_time_out and session.server.status is None:
            await self.recover(session)
        elif exchange.failure or (not without_credentials and diagnosis.refused_credentials(run, exchange)):
            raise ending_for(await diagnosis.examine(run, session, exchange), exchange)
        return exchange

    async def _unless_expired(self, start: Callable[[Session], Exchange], timeout: float | None) -> tuple[Session, Exchange]:
        """A server may end a session that is idle, or whose token has been renewed. The message then goes to a new one."""
        for tries in range(1, _SESSIONS_FOR_A_MESSAGE + 1):
            session = await self.session()
            idle = session.idle
            exchange = await session.settled(start(session), timeout)
            if self._own or not may_have_expired(exchange, idle) or tries == _SESSIONS_FOR_A_MESSAGE:
                break
            await self.close(session)
        session.endpoint.require_heard(exchange)
        return session, exchange

    async def answered(self, exchange: Exchange) -> Exchange:
        """End the check with a diagnosis, unless this settled request has its response."""
        if exchange.response is None:
            raise ending_for(await self.diagnose(exchange), exchange)
        return exchange

    async def diagnose(self, exchange: Exchange) -> Problem:
        """Return why a request got no response."""
        return await diagnosis.examine(self.run, self.run.sessions.of(exchange) or await self.session(), exchange)

    async def complete(self, method: str, params: dict[str, Any] | None, **how: Any) -> Exchange:
        """Make a call, read or prompt, and send it again with the configured answers while a 2026-07-28 server asks for input."""
        more: dict[str, Any] = {}
        for _ in range(limits.INPUT_ROUNDS):
            exchange = await self.attempt(method, (params or {}) | more if more else params, **how)
            is_kept_out = how.get("without_credentials") and exchange.response is None
            if exchange.failure or is_kept_out or not (await self.answered(exchange)).wants_input:
                break
            given = answers.results_for(exchange.result.get("inputRequests"), self.settings.answers)
            if None in given.values():
                break
            more = {"inputResponses": given} if given else {}
            more |= {key: exchange.result[key] for key in ("requestState",) if key in exchange.result}
        return exchange

    async def notify(self, method: str, params: dict[str, Any] | None = None) -> Exchange:
        return (await self._unless_expired(lambda session: session.start(notification(method, params)), None))[1]

    # Lists and tools

    async def listing(self, method: str) -> Listing:
        """All pages of one of the four lists, read once for each revision."""
        return await _listing(self, self.revision, method)

    async def list_again(self, method: str) -> Listing:
        async def page(params: dict[str, Any] | None) -> Exchange:
            # A client may not ask for what is not declared, so nothing is held against a server that takes it badly.
            return await (self.request(method, params) if declared else self.send(await self.message(method, params)))

        declared = method in self.declared_lists
        return await read_pages(page, method, self.settings.timeout, declared=declared)

    async def entries(self, method: str) -> list[dict[str, Any]]:
        """Return all entries of a list method, or `[]` if its capability is not declared."""
        return (await self.listing(method)).entries if method in self.declared_lists else []

    async def tools(self) -> Tools:
        return await _tools(self, self.revision)

    async def misspelt_denials(self) -> dict[str, str]:
        await self.tools()
        return dict(self.permissions.misspelt_denials)

    async def call(self, tool: str, arguments: dict[str, Any]) -> Exchange:
        """Call a tool. A call that needs a task is followed to its end."""
        return (await self.play(invented_call(tool, arguments))).exchange

    async def play(
        self,
        request: Request,
        *,
        may_time_out: bool = False,
        without_credentials: bool = False,
        meta: dict[str, Any] | None = None,
    ) -> Sent:
        """Send a request to its end: answer the server's questions, and follow its task if it needs one.

        With `may_time_out`, a time-out is returned and not blamed, since nobody has said how long the request should take.
        """
        how: dict[str, Any] = {
            "timeout": request.timeout,
            "may_time_out": may_time_out,
            "without_credentials": without_credentials,
        }
        params = request.params
        if meta:
            params = (params or {}) | {"_meta": meta}
        if request.is_call:
            exchange = await self._call_to_its_end(request, params or {}, how)
        else:
            exchange = await self.complete(request.method, params, **how)
        return self.sent(request, exchange)

    def sent(self, request: Request, exchange: Exchange) -> Sent:
        """Pair a request with the exchange in which our own client made it."""
        return Sent.of(request, Attempt(requests=[exchange]), self.settings.error_pattern)

    async def _call_to_its_end(self, call: Request, params: dict[str, Any], how: dict[str, Any]) -> Exchange:
        if not await self._takes_a_task(call.tool, how["may_time_out"]):
            exchange = await self._call(params, how)
            if not tasks.is_demanded(exchange.reply):
                return exchange
            demanding(self).add(call.tool)
            if not await self._takes_a_task(call.tool, how["may_time_out"]):
                return exchange
        exchange = await self._call(accepting(params, self.revision, self.settings), how)
        if tasks.created(exchange.result):
            return await Task(self, self.request, exchange).outcome(call.timeout)
        return exchange

    async def _takes_a_task(self, tool: str, is_a_guess: bool) -> bool:
        if not tasks.are_offered(self.revision, self.capabilities):
            return False
        if self.revision != MODERN:
            return tasks.support((await self.tools()).get(tool, {})) == "required"
        # Only a refusal tells that a tool needs a task, and a `once` call is not sent twice to find that out.
        return not is_a_guess and (tool in demanding(self) or self.permissions.has_a_once_call(tool))

    async def start_task(self, call: Request) -> Exchange:
        """Send a call that asks for a task or, on 2026-07-28, will take one. The task is not followed."""
        params = accepting({"name": call.tool, "arguments": call.arguments}, self.revision, self.settings)
        return await self._call(params, {"timeout": call.timeout, "may_time_out": not call.declared})

    async def _call(self, params: dict[str, Any], how: dict[str, Any]) -> Exchange:
        headers = await self.call_headers(params["name"], params["arguments"])
        self.permissions.admit("tools/call", params)
        if params["name"] in await self.tools():
            self.facts.used("called", params["name"])
        return await self.complete("tools/call", params, headers=headers, **how)

    async def call_headers(self, tool: str, arguments: dict[str, Any]) -> dict[str, str]:
        """Return the HTTP headers that mirror a call's arguments."""
        schema = (await self.tools()).get(tool, {}).get("inputSchema")
        return dict(modern.parameter_headers(schema, arguments)) if self.revision == MODERN else {}

    # Any message, of which nothing is judged

    async def session(self) -> Session:
        """Return the session that this revision's checks share, unless the probe has one of its own."""
        return self._own or await opening.shared(self.run, self.revision)

    async def message(self, method: str, params: dict[str, Any] | None = None, *, id: Any = None) -> dict[str, Any]:
        """Return a well-formed request, to alter and then `send`."""
        return (await self.session()).message(method, params, id=id)

    async def send(
        self, message: Any, *, headers: HeaderChanges | None = None, legal: bool = False, timeout: float | None = None
    ) -> Exchange:
        """Any JSON value, or bytes. A death is reported with the item."""
        return await self._outcome(lambda session: session.start(message, headers=headers, legal=legal), timeout)

    async def http(
        self, method: str, *, url: str = "", headers: HeaderChanges | None = None, body: bytes = b"", legal: bool = True
    ) -> Exchange:
        """Any HTTP request, with this session's headers. An event stream stays open until the session ends."""

        def start(session: Session) -> Exchange:
            connection = session.connection
            assert isinstance(connection, WebConnection)
            usual = connection.headers() if isinstance(connection, StreamableConnection) and not url else {}
            return connection.fetch(method, url or connection.url, {**usual, **(headers or {})}, body, legal=legal)

        return await self._outcome(start, None)

    async def _outcome(self, start: Callable[[Session], Exchange], timeout: float | None) -> Exchange:
        session, exchange = await self._unless_expired(start, timeout)
        await diagnosis.has_ended(session.server, exchange)
        return exchange

    async def alive(self) -> bool:
        """Whether the session is still served. On stdio and SSE, earlier messages have then been read."""
        return await (await self.session()).is_served()

    # Other clients

    @asynccontextmanager
    async def fresh(self, *, greet: bool = True, capabilities: dict[str, Any] | None = None) -> AsyncIterator["Probe"]:
        """Give the block a new client. On stdio it costs a start of the server. Without `greet`, use `first_timeout`."""
        run = self.run
        if greet:
            session = await opening.new_session(run, self.revision, capabilities)
        else:
            session = opening.bare(run, await opening.ready_endpoint(run), self.revision, capabilities)
            await session.connection.open(self.settings.timeout)
        try:
            yield self.on(self.revision, session)
        finally:
            await diagnosis.notice_deaths(run)
            await self.close(session)

    @asynccontextmanager
    async def declaring(self, capabilities: dict[str, Any]) -> AsyncIterator["Probe"]:
        """Give the block a client that declares these too. Before 2026-07-28 that takes a handshake, and so a new client."""
        capabilities = answers.capabilities(self.settings.answers) | capabilities
        if self.revision != MODERN:
            async with self.fresh(capabilities=capabilities) as client:
                yield client
            return
        session = await self.session()
        before, session.capabilities = session.capabilities, capabilities
        try:
            yield self.on(self.revision, session)
        finally:
            session.capabilities = before

    @asynccontextmanager
    async def throwaway(self) -> AsyncIterator["Probe"]:
        """Give the block a session for illegal input, whose faults are warnings at most. Use it only in Phase.ILLEGAL."""
        session = await opening.throwaway(self.run, self.revision)
        try:
            yield self.on(self.revision, session)
        finally:
            await opening.recycle(self.run, session)

    @asynccontextmanager
    async def stranger(self, credentials: HeaderChanges) -> AsyncIterator[Session]:
        """Give the block a session with other credentials, in which nothing has been sent."""
        endpoint = await opening.ready_endpoint(self.run)
        session = opening.bare(self.run, replace(endpoint, credentials=changed(endpoint.credentials, credentials)), self.revision)
        session.conversation.spoiled = True
        try:
            yield session
        finally:
            await self.close(session)

    async def logged_in(self) -> Login:
        """Return the login of a target with `oauth`. If the server has not asked for a login yet, one is made now."""
        await opening.ready_endpoint(self.run)
        assert self.run.login
        await self.run.login.require()
        return self.run.login

    async def greet(self, revision: str, capabilities: dict[str, Any]) -> Greeting:
        """Return how a new client's first message fares. If it ends the server, that is for the check to report."""
        greeting = await opening.greet(self.run, revision, capabilities)
        ended = await diagnosis.has_ended(greeting.session.server, greeting.exchange)
        await (self.retire if ended else self.close)(greeting.session)
        return greeting

    @property
    def takes_one_client(self) -> bool:
        return self.run.sessions.exclusive

    def keep_to_one_client(self) -> None:
        self.run.sessions.exclusive = True

    @property
    def streams_open_silently(self) -> bool:
        return self.run.sessions.streams_open_silently

    @streams_open_silently.setter
    def streams_open_silently(self, is_silent: bool) -> None:
        self.run.sessions.streams_open_silently = is_silent

    # Clearing up

    async def close(self, session: Session) -> None:
        await self.run.sessions.discard(session)

    async def recover(self, session: Session) -> None:
        """Call this after a time-out. If the server no longer serves, the next client gets another."""
        await diagnosis.recover(self.run, session)

    async def retire(self, session: Session) -> None:
        """Stop the session's server without blaming it, so that the next client gets another."""
        await self.run.sessions.retire(session)

    async def restart(self) -> None:
        """Let the next client have a new process, if we start the server. On stdio, each client has one anyway."""
        if self.settings.launched and self.transport != "stdio":
            await self.run.sessions.close_all()
            await self.run.servers.stop_all()

    @contextmanager
    def on_purpose(self) -> Iterator[None]:
        """Put this around requests that are meant to end the server, so that later checks do not avoid them for that."""
        sessions = self.run.sessions
        before, sessions.fatal = (sessions.fatal, sessions.setbacks), set()
        try:
            yield
        finally:
            sessions.fatal, sessions.setbacks = before


@per_target
async def _listing(server: Probe, revision: str, method: str) -> Listing:
    return await server.list_again(method)


@per_target
async def _tools(server: Probe, revision: str) -> Tools:
    tools = {tool["name"]: tool for tool in (await server.listing("tools/list")).entries if isinstance(tool.get("name"), str)}
    permissions = server.permissions
    permissions.learn(tools, revision)
    if revision == server.spoken[0]:
        server.facts.used("offered", *tools)
        server.facts.used("callable", *filter(permissions.may_invent, tools))
        # Never suggest invented arguments for a tool whose declared call is made only once.
        allowable = [
            name
            for name in tools
            if not (permissions.may_invent(name) or permissions.denies(name) or permissions.has_a_once_call(name))
        ]
        if allowable:
            server.facts.used("allowable", *allowable)
            server.facts.used("read_only", *filter(permissions.only_reads, allowable))
    return tools
