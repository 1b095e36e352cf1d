"""What a check is given: the server, on one revision, through a client that repairs nothing."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from typing import Any

from mcp_layers.clients import limits
from mcp_layers.clients.base import LISTS
from mcp_layers.clients.connection import HeaderChanges
from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.http import EXPIRY_SECONDS, WebConnection, changed, has_expired
from mcp_layers.clients.oauth.login import Login
from mcp_layers.clients.raw import answers
from mcp_layers.clients.raw.session import Session, cheap_method
from mcp_layers.clients.raw.streamable import StreamableConnection
from mcp_layers.engine.connect import diagnosis, opening
from mcp_layers.engine.gate import is_read_only
from mcp_layers.engine.greeting import Greeting
from mcp_layers.engine.listing import Listing, read_pages
from mcp_layers.engine.target import TargetRun
from mcp_layers.engine.tasks import Task, accepting, demanding
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model import modern, tasks
from mcp_layers.model.flows import flows
from mcp_layers.model.labels import calls_of
from mcp_layers.model.problem import Found, NotApplicable, Problem, Spared
from mcp_layers.model.revisions import MODERN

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
        """Given a session, the probe keeps to it, and reports a death instead of starting another server."""
        return Probe(self._run, revision, session)

    @property
    def newest(self) -> "Probe":
        return self.on(self.spoken[0])

    @property
    def first_timeout(self) -> float:
        """For a connection's first request, which on stdio waits for a start."""
        return self.settings.timeout + 2 * self.settings.startup_timeout * (self.transport == "stdio")

    def once_for_each_era(self) -> None:
        """End the check, unless this is 2026-07-28 or the newest revision with a handshake that the server speaks."""
        if any(self.revision < other < MODERN for other in self.spoken):
            raise NotApplicable("it is checked on a newer revision")

    # Legal requests, whose failures are diagnosed

    async def request(self, method: str, params: dict[str, Any] | None = None, **how: Any) -> Exchange:
        """A request that gets a JSON-RPC response, which may be an error."""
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
    ) -> Exchange:
        """A request that gets some answer, which may be a bare HTTP status."""
        run = self._run
        if diagnosis.fingerprint(method, params) in run.sessions.fatal:
            raise NotApplicable(f"this {method} has already been blamed for a death or a silence")
        run.sessions.require_hope()
        session, exchange = await self._unless_expired(
            lambda session: session.wait(session.start(session.message(method, params, id=id), headers=headers), timeout)
        )
        if exchange.failure == "timeout" and may_time_out and session.server.status is None:
            await self.recover(session)
        elif exchange.failure or diagnosis.refused_credentials(run, exchange):
            raise Found(await diagnosis.examine(run, session, exchange))
        return exchange

    async def _unless_expired(self, send: Callable[[Session], Awaitable[Exchange]]) -> tuple[Session, Exchange]:
        """A server may end a session that is idle, or whose token has been renewed. The message then goes to a new one."""
        for tries in range(1, _SESSIONS_FOR_A_MESSAGE + 1):
            session = await self.session()
            was_idle = session.idle > EXPIRY_SECONDS
            exchange = await send(session)
            has_ended = has_expired(exchange) and (was_idle or (exchange.http and exchange.http.outlived))
            if self._own or not has_ended or tries == _SESSIONS_FOR_A_MESSAGE:
                break
            await self.close(session)
        return session, exchange

    async def answered(self, exchange: Exchange) -> Exchange:
        """End the check with a diagnosis, unless this settled request has its response."""
        if exchange.response is None:
            raise Found(await self.diagnose(exchange))
        return exchange

    async def diagnose(self, exchange: Exchange) -> Problem:
        """Why a request got no response."""
        return await diagnosis.examine(self._run, self._run.sessions.of(exchange) or await self.session(), exchange)

    async def complete(self, method: str, params: dict[str, Any], **how: Any) -> Exchange:
        """A call, read or prompt, sent again with the configured answers while a 2026-07-28 server asks for input."""
        more: dict[str, Any] = {}
        for _ in range(limits.INPUT_ROUNDS):
            exchange = await self.attempt(method, params | more, **how)
            if exchange.failure or not (await self.answered(exchange)).wants_input:
                break
            given = answers.results_for(exchange.result.get("inputRequests"), self.settings.answers)
            if None in given.values():
                break
            more = {"inputResponses": given} if given else {}
            more |= {key: exchange.result[key] for key in ("requestState",) if key in exchange.result}
        return exchange

    async def notify(self, method: str, params: dict[str, Any] | None = None) -> Exchange:
        return (await self._unless_expired(lambda session: session.notify(method, params)))[1]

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
        """Of a list, or none if its capability is not declared."""
        return (await self.listing(method)).entries if method in self.declared_lists else []

    async def tools(self) -> Tools:
        return await _tools(self, self.revision)

    def may_invent(self, tool: str) -> bool:
        """Whether a listed tool may be sent arguments that the user has not declared."""
        return self._run.gate.may_invent(tool)

    def changes_something(self, tool: str) -> bool:
        """Whether a declared call of it is made only once."""
        return self._run.gate.changes_something(tool)

    async def misspelt_denials(self) -> dict[str, str]:
        await self.tools()
        return dict(self._run.gate.misspelt_denials)

    async def call(
        self,
        tool: str,
        arguments: dict[str, Any],
        *,
        timeout: float | None = None,
        invented: bool = False,
        meta: dict[str, Any] | None = None,
    ) -> Exchange:
        """With `invented` arguments, a time-out is returned and not blamed. A call that needs a task is followed to its end."""
        params = {"name": tool, "arguments": arguments} | ({"_meta": meta} if meta else {})
        if not await self._takes_a_task(tool, invented):
            exchange = await self._call(params, timeout, invented)
            if tasks.is_demanded(exchange.reply):
                demanding(self).add(tool)
            if not (tasks.is_demanded(exchange.reply) and await self._takes_a_task(tool, invented)):
                return exchange
        exchange = await self._call(accepting(params, self.revision, self.settings), timeout, invented)
        return await Task(self.request, self.settings, exchange).outcome(timeout) if tasks.created(exchange.result) else exchange

    async def _takes_a_task(self, tool: str, invented: bool) -> bool:
        if not tasks.are_offered(self.revision, self.capabilities):
            return False
        if self.revision != MODERN:
            return tasks.support((await self.tools()).get(tool, {})) == "required"
        # Only a refusal tells that a tool needs a task, and a `once` call is not sent twice to find that out.
        return not invented and (tool in demanding(self) or self.changes_something(tool))

    async def start_task(self, tool: str, arguments: dict[str, Any], timeout: float | None, *, invented: bool) -> Exchange:
        """A call that asks for a task or, on 2026-07-28, will take one. The task is not followed."""
        params = accepting({"name": tool, "arguments": arguments}, self.revision, self.settings)
        return await self._call(params, timeout, invented)

    async def _call(self, params: dict[str, Any], timeout: float | None, invented: bool) -> Exchange:
        tool, arguments = params["name"], params["arguments"]
        headers = await self.call_headers(tool, arguments)
        self._run.gate.admit("tools/call", params)
        if tool in await self.tools():
            self.facts.used("called", tool)
        return await self.complete("tools/call", params, headers=headers, timeout=timeout, may_time_out=invented)

    async def call_headers(self, tool: str, arguments: dict[str, Any]) -> dict[str, str]:
        """Those that mirror a call's arguments."""
        schema = (await self.tools()).get(tool, {}).get("inputSchema")
        return dict(modern.parameter_headers(schema, arguments)) if self.revision == MODERN else {}

    async def call_declared(self, label: str) -> Exchange:
        gate, call = self._run.gate, calls_of(self.settings)[label]
        await self.tools()
        calls, made = calls_of(self.settings), self.options.calls_made.get(self._run.name, [])
        if any(linked in made and gate.is_once(calls[linked]) for linked in flows(calls).get(label, [label])):
            raise Spared
        if call.once is None and gate.is_once(call) and label not in self.facts.not_repeated:
            self.facts.not_repeated.append(label)
        return await gate.declared(label, lambda made: self.call(made.tool, made.arguments, timeout=made.timeout))

    def never_repeat(self, label: str) -> None:
        """A declared call has failed, and other clients would only find that again."""
        self._run.gate.failed.add(label)

    # Any message, of which nothing is judged

    async def session(self) -> Session:
        """The session that this revision's checks share, unless the probe has one of its own."""
        return self._own or await opening.shared(self._run, self.revision)

    async def message(self, method: str, params: dict[str, Any] | None = None, *, id: Any = None) -> dict[str, Any]:
        """A well-formed request, to alter and then `send`."""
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
        session, exchange = await self._unless_expired(lambda session: session.wait(start(session), timeout))
        if self.settings.launched:
            await diagnosis.has_ended(session.server, exchange)
        return exchange

    async def alive(self) -> bool:
        """Whether the session is still served. On stdio and SSE, earlier messages have then been read."""
        return await (await self.session()).is_served()

    # Other clients

    @asynccontextmanager
    async def fresh(self, *, greet: bool = True, capabilities: dict[str, Any] | None = None) -> AsyncIterator["Probe"]:
        """A new client. On stdio it costs a start of the server. Without `greet`, use `first_timeout`."""
        run = self._run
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
        """A client that declares these too. Before 2026-07-28 that takes a handshake, and so a new client."""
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
        """A session for illegal input, in which whatever goes wrong is a warning at most. It belongs in Phase.ILLEGAL."""
        session = await opening.throwaway(self._run, self.revision)
        try:
            yield self.on(self.revision, session)
        finally:
            await opening.recycle(self._run, session)

    @asynccontextmanager
    async def stranger(self, credentials: HeaderChanges) -> AsyncIterator[Session]:
        """A session with other credentials, in which nothing has been sent."""
        endpoint = await opening.ready_endpoint(self._run)
        session = opening.bare(
            self._run, replace(endpoint, credentials=changed(endpoint.credentials, credentials)), self.revision
        )
        session.conversation.spoiled = True
        try:
            yield session
        finally:
            await self.close(session)

    async def logged_in(self) -> Login:
        """Of a target with `oauth`. If the server has not asked for a login yet, one is made now."""
        await opening.ready_endpoint(self._run)
        assert self._run.login
        await self._run.login.require()
        return self._run.login

    async def greet(self, revision: str, capabilities: dict[str, Any]) -> Greeting:
        """How a new client's first message fares. If it ends the server, that is for the check to report."""
        greeting = await opening.greet(self._run, revision, capabilities)
        ended = self.settings.launched and await diagnosis.has_ended(greeting.session.server, greeting.exchange)
        await (self.retire if ended else self.close)(greeting.session)
        return greeting

    async def start_next_server_early(self) -> None:
        """On stdio, if copies are known to run side by side."""
        if self.transport == "stdio" and len(self.spoken) > 1 and not self.takes_one_client:
            await self._run.servers.launch_spare()

    @property
    def takes_one_client(self) -> bool:
        return self._run.sessions.exclusive

    def keep_to_one_client(self) -> None:
        self._run.sessions.exclusive = True

    # Clearing up

    async def close(self, session: Session) -> None:
        await self._run.sessions.discard(session)

    async def recover(self, session: Session) -> None:
        """After a time-out: if the server no longer serves, the next client gets another."""
        await diagnosis.recover(self._run, session)

    async def retire(self, session: Session) -> None:
        """Stop the session's server without blaming it, so that the next client gets another."""
        await self._run.sessions.retire(session)

    async def restart(self) -> None:
        """Let the next client have a new process, if we start the server. On stdio, each client has one anyway."""
        if self.settings.launched and self.transport != "stdio":
            await self._run.sessions.close_all()
            await self._run.servers.stop_all()

    @contextmanager
    def experiment(self) -> Iterator[None]:
        """Around requests that may end the server for a reason of the check's own. Later checks do not avoid them for it."""
        sessions = self._run.sessions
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
    server._run.gate.learn(tools, newest=revision == server.spoken[0])
    if revision == server.spoken[0]:
        server.facts.used("offered", *tools)
        server.facts.used("callable", *filter(server.may_invent, tools))
        # Never suggest invented arguments for a tool that the user wants called only once.
        spared = (server.may_invent, server._run.gate.denies, server.changes_something)
        allowable = [name for name in tools if not any(applies(name) for applies in spared)]
        if allowable:
            server.facts.used("allowable", *allowable)
            server.facts.used("read_only", *(name for name in allowable if is_read_only(tools[name])))
    return tools
