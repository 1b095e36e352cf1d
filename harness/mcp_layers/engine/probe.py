"""What a check is given: the server, on one revision, through a client that repairs nothing."""

import re
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from typing import Any

from mcp_layers.clients import limits
from mcp_layers.clients.connection import HeaderChanges
from mcp_layers.clients.exchange import Exchange, as_object
from mcp_layers.clients.http import StreamableConnection, WebConnection
from mcp_layers.clients.raw import answers
from mcp_layers.clients.raw.session import Session, cheap_method
from mcp_layers.engine.connect import diagnosis
from mcp_layers.engine.listing import Listing, read_pages
from mcp_layers.engine.target import TargetRun
from mcp_layers.model import modern
from mcp_layers.model.problem import Blocked, Found, NotApplicable
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.settings import matches_any

_ALIKE = 0.85


class Probe:
    """A request that the server does not survive or answer is diagnosed, and ends the check. The next one gets a new server."""

    def __init__(self, run: TargetRun, revision: str, own: Session | None = None) -> None:
        self.run, self.revision = run, revision
        self.settings, self.options, self.facts = run.settings, run.options, run.facts
        self.transport = run.backend.transport
        self.capabilities: dict[str, Any] = run.sessions.capabilities.get(revision, {})
        """What the server declares."""
        self.cheap_method = cheap_method(revision)
        """A request that every server has, and that does nothing."""
        self._own = own

    def once_for_each_era(self) -> None:
        """End the check, unless this is 2026-07-28 or the newest revision with a handshake that the server speaks."""
        if any(self.revision < other < MODERN for other in self.run.sessions.spoken):
            raise NotApplicable("it is checked on a newer revision")

    async def session(self) -> Session:
        """The session that this revision's checks share, unless the probe has one of its own."""
        return self._own or await self.run.sessions.shared(self.revision)

    async def request(self, method: str, params: dict[str, Any] | None = None, **how: Any) -> Exchange:
        """A legal request that gets a JSON-RPC response, which may be an error."""
        exchange = await self.attempt(method, params, **how)
        if exchange.response is None:
            raise await self.blame(exchange)
        return exchange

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
        """A legal request that gets some answer, which may be a bare HTTP status."""
        if diagnosis.fingerprint(method, params) in self.run.sessions.fatal:
            raise NotApplicable(f"this {method} has already been blamed for a death or a silence")
        if self.run.sessions.setbacks >= diagnosis.MOST_SETBACKS:
            raise Blocked("the server died or fell silent too often to go on")
        session = await self.session()
        idle = session.idle
        exchange = await session.wait(session.start(session.message(method, params, id=id), headers=headers), timeout)
        if exchange.status == 404 and self.revision != MODERN and idle > diagnosis.IDLE_SECONDS and not self._own:
            # A server may end an idle session.
            await self.run.sessions.discard(session)
            return await self.attempt(method, params, id=id, headers=headers, timeout=timeout, may_time_out=may_time_out)
        if exchange.failure == "timeout" and may_time_out and session.server.status is None:
            await diagnosis.recover(self.run, session)
        elif exchange.failure or diagnosis.refused_credentials(self.run, exchange):
            raise Found(await diagnosis.examine(self.run, session, exchange))
        return exchange

    async def blame(self, exchange: Exchange) -> Found:
        """The diagnosis of a request that got no response, to raise."""
        return Found(await diagnosis.examine(self.run, self.run.sessions.of(exchange) or await self.session(), exchange))

    async def notify(self, method: str, params: dict[str, Any] | None = None) -> Exchange:
        return await (await self.session()).notify(method, params)

    async def message(self, method: str, params: dict[str, Any] | None = None, *, id: Any = None) -> dict[str, Any]:
        """A well-formed request, to alter and then `send`."""
        return (await self.session()).message(method, params, id=id)

    async def send(
        self, message: Any, *, headers: HeaderChanges | None = None, legal: bool = False, timeout: float | None = None
    ) -> Exchange:
        """Send any JSON value, or bytes, and judge nothing. A death is reported with the item."""
        session = await self.session()
        return await self._outcome(session, session.start(message, headers=headers, legal=legal), timeout)

    async def http(
        self, method: str, *, url: str = "", headers: HeaderChanges | None = None, body: bytes = b"", legal: bool = True
    ) -> Exchange:
        """Any HTTP request, with this session's headers, and judge nothing. An event stream stays open until the session ends."""
        session = await self.session()
        connection = session.connection
        assert isinstance(connection, WebConnection)
        usual = connection.headers() if isinstance(connection, StreamableConnection) and not url else {}
        exchange = connection.fetch(method, url or connection.url, {**usual, **(headers or {})}, body, legal=legal)
        return await self._outcome(session, exchange, None)

    async def _outcome(self, session: Session, exchange: Exchange, timeout: float | None) -> Exchange:
        await session.wait(exchange, timeout)
        if self.settings.launched:
            await diagnosis.has_ended(session.server, exchange)
        return exchange

    async def alive(self) -> bool:
        """Whether the session is still served. On stdio and SSE, earlier messages have then been read."""
        return await (await self.session()).is_served()

    async def listing(self, method: str) -> Listing:
        """All pages of one of the four lists, read once for each revision."""
        key = method, self.revision
        if key not in self.run.memo:
            self.run.memo[key] = await read_pages(self, method)
        listing: Listing = self.run.memo[key]
        return listing

    async def tools(self) -> dict[str, dict[str, Any]]:
        """The tools on offer, by name."""
        key = "tools", self.revision
        if key not in self.run.memo:
            listed = (await self.listing("tools/list")).entries
            self.run.memo[key] = {tool["name"]: tool for tool in listed if isinstance(tool.get("name"), str)}
            self.run.memo.setdefault("misspelt", {}).update(_misspelt(self.settings.deny, self.run.memo[key]))
            if self.revision == self.run.sessions.spoken[0]:
                self.facts.used("offered", *self.run.memo[key])
                self.facts.used("callable", *(name for name, tool in self.run.memo[key].items() if self.may_call_freely(tool)))
        tools: dict[str, dict[str, Any]] = self.run.memo[key]
        return tools

    def may_call_freely(self, tool: dict[str, Any]) -> bool:
        """Whether the tool may be sent arguments that the user has not declared."""
        name, hints = str(tool.get("name")), as_object(tool.get("annotations"))
        harmless = hints.get("readOnlyHint") is True and hints.get("openWorldHint") is False
        allowed = harmless or matches_any(name, self.settings.allow)
        return allowed and not self.denies(name)

    def denies(self, name: str) -> bool:
        return name in self.misspelt_denials or matches_any(name, self.settings.deny)

    @property
    def misspelt_denials(self) -> dict[str, str]:
        """The listed tools that `deny` seems to mean but does not match, each with what it says."""
        misspelt: dict[str, str] = self.run.memo.get("misspelt", {})
        return misspelt

    async def call(
        self,
        tool: str,
        arguments: dict[str, Any],
        *,
        timeout: float | None = None,
        invented: bool = False,
        meta: dict[str, Any] | None = None,
    ) -> Exchange:
        """Call a tool, which the caller knows to be safe. With `invented` arguments, a time-out is returned and not blamed."""
        listed = (await self.tools()).get(tool)
        mirrored = modern.parameter_headers((listed or {}).get("inputSchema"), arguments) if self.revision == MODERN else ()
        if listed:
            self.facts.used("called", tool)
        params = {"name": tool, "arguments": arguments} | ({"_meta": meta} if meta else {})
        return await self.complete("tools/call", params, headers=dict(mirrored), timeout=timeout, may_time_out=invented)

    async def complete(self, method: str, params: dict[str, Any], **how: Any) -> Exchange:
        """A call, read or prompt, sent again with the configured answers while a 2026-07-28 server asks for input."""
        more: dict[str, Any] = {}
        for _ in range(limits.INPUT_ROUNDS):
            exchange = await self.attempt(method, params | more, **how)
            if exchange.response is None and not exchange.failure:
                raise await self.blame(exchange)
            if exchange.result.get("resultType") != "input_required":
                break
            asked = as_object(exchange.result.get("inputRequests"))
            given = {key: answers.result_for(as_object(one).get("method"), self.settings.answers) for key, one in asked.items()}
            if None in given.values():
                break
            more = {"inputResponses": given} if given else {}
            more |= {key: exchange.result[key] for key in ("requestState",) if key in exchange.result}
        return exchange

    async def restart(self) -> None:
        """Let the next client have a new process, if we start the server. On stdio, each client has one anyway."""
        if self.settings.launched and self.transport != "stdio":
            await self.run.sessions.close_all()
            await self.run.servers.stop_all()

    @asynccontextmanager
    async def fresh(self, *, greet: bool = True, capabilities: dict[str, Any] | None = None) -> AsyncIterator["Probe"]:
        """A new client. On stdio it costs a start of the server. Without `greet`, allow for that start in the first time-out."""
        sessions = self.run.sessions
        if greet:
            session = await sessions.open(self.revision, capabilities)
        else:
            session = await sessions.ungreeted(self.revision)
            session.capabilities = session.capabilities if capabilities is None else capabilities
        try:
            yield Probe(self.run, self.revision, session)
        finally:
            await diagnosis.notice_deaths(self.run)
            await sessions.discard(session)

    @asynccontextmanager
    async def throwaway(self) -> AsyncIterator["Probe"]:
        """A session for illegal input, in which whatever goes wrong is a warning at most. Such checks have order=80."""
        sessions = self.run.sessions
        session = await sessions.throwaway(self.revision)
        try:
            yield Probe(self.run, self.revision, session)
        finally:
            await sessions.recycle(session)


def _misspelt(deny: list[str], names: Collection[str]) -> dict[str, str]:
    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name).lower()

    unmatched = [pattern for pattern in deny if not any(fnmatchcase(name, pattern) for name in names)]
    return {
        name: pattern
        for pattern in unmatched
        for name in names
        if SequenceMatcher(None, plain(pattern), plain(name[:200])).ratio() >= _ALIKE and not matches_any(name, deny)
    }
