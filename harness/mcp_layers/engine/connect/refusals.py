"""Why a server that answers does not complete the handshake."""

import asyncio
from dataclasses import replace
from urllib.parse import urlsplit, urlunsplit

from mcp_layers.clients.exchange import evidence
from mcp_layers.clients.http import is_loopback, origin, redirect_of
from mcp_layers.clients.oauth.web import outcome
from mcp_layers.clients.raw.session import Session
from mcp_layers.clients.raw.sse import SseConnection
from mcp_layers.clients.traffic import Traffic
from mcp_layers.engine.connect import diagnosis
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.greeting import Greeting, greet_on
from mcp_layers.engine.target import TargetRun
from mcp_layers.model.problem import Problem, show
from mcp_layers.model.revisions import LEGACY, MODERN
from mcp_layers.model.settings import Transport

_TRANSPORT_NAMES = {"http": "Streamable HTTP", "sse": "SSE"}
_SEARCH_SECONDS = 3


def with_path(url: str, path: str) -> str:
    return urlunsplit(urlsplit(url)._replace(path=path))


async def diagnose(run: TargetRun, greeting: Greeting) -> Problem:
    """Explain the first greeting, when no revision could be agreed."""
    exchange = greeting.exchange
    if cause := await diagnosis.stops_any_client(run, greeting.session.endpoint, exchange):
        return cause
    logged = await diagnosis.logged_error(exchange)
    problem = Problem(
        check="handshake.completes",
        message=f"{exchange.title} fails" if exchange.response else f"{exchange.title} gets no JSON-RPC response",
        expected="a result with protocolVersion, capabilities and serverInfo",
        actual=diagnosis.with_log(exchange.summary, logged),
        evidence=evidence(exchange),
    )
    if exchange.succeeded:
        version = show(exchange.result.get("protocolVersion"))
        message = f"initialize is answered with the protocolVersion {version}, which is no revision that has a handshake"
        return replace(problem, message=message, expected=f"one of {', '.join(LEGACY)}")
    message, hint = await _over_http(run, greeting, logged) if exchange.http else ("", "")
    return replace(problem, message=message or problem.message, hint=hint)


async def _over_http(run: TargetRun, greeting: Greeting, logged: str) -> tuple[str, str]:
    exchange, connection = greeting.exchange, greeting.session.connection
    assert exchange.http
    got = outcome(exchange)
    if isinstance(connection, SseConnection) and connection.endpoint:
        return await _sse_endpoint(run, greeting, connection, got)
    if target := redirect_of(exchange):
        return f"{got}, a redirect to {target} that clients cannot follow", "Put the final address in `url`."
    if exchange.status == 421:
        return f"{got}: the server does not accept this Host", "Add the host in `url` to the server's allowed hosts."
    if found := await _elsewhere(run, greeting):
        path, transport = found
        spring = " Spring AI serves SSE on /sse unless spring.ai.mcp.server.protocol=STREAMABLE is set."
        doubled = " The path is given both to the app and to its mount." if path.endswith("/mcp/mcp") else ""
        hint = f'Use {path} in `url`, with `transport = "{transport}"`, or change the server.'
        hint += advice(run, doubled, spring=spring)
        return f"{got}, but the server speaks {_TRANSPORT_NAMES[transport]} at {path}", hint
    if isinstance(connection, SseConnection) and exchange.http.ok:
        return f"{got}, but no `endpoint` event comes", "Send the endpoint event first, and let no proxy buffer the stream."
    if "task group" in logged.lower():
        return got, "The parent app must run the MCP app's lifespan, which starts its session manager."
    unknown = "No other usual path or transport on this port speaks MCP either." if exchange.status in (404, 405) else ""
    return got if not exchange.response else "", unknown


async def _sse_endpoint(run: TargetRun, greeting: Greeting, connection: SseConnection, got: str) -> tuple[str, str]:
    endpoint = connection.endpoint
    if origin(endpoint) != origin(connection.url):
        return f"the stream announces an endpoint on another origin, {endpoint}", "Announce a path, which clients resolve."
    if greeting.exchange.status != 404:
        return "" if greeting.exchange.status in (200, 202) else f"{got} at the announced endpoint", ""
    message = f"{got}, though the stream announces that endpoint"
    prefix = urlsplit(connection.url).path
    while prefix := prefix.rpartition("/")[0]:
        session = _scout(greeting, connection.url, "sse")
        try:
            assert isinstance(session.connection, SseConnection)
            if await session.connection.open(_SEARCH_SECONDS):
                break
            announced = session.connection.endpoint
            session.connection.endpoint = with_path(announced, prefix + urlsplit(announced).path)
            if (await session.greet(LEGACY[-1], _SEARCH_SECONDS)).succeeded:
                spring = f"Set spring.ai.mcp.server.base-url={prefix}."
                return f"{message}: it lacks the prefix {prefix}", advice(run, "Announce the full path.", spring=spring)
        finally:
            await session.close()
    return message, "Announce the path at which messages are served."


def _scout(greeting: Greeting, url: str, transport: Transport) -> Session:
    """Return a session that no rule watches, since it may be at the wrong address."""
    return Session(replace(greeting.session.endpoint, transport=transport, url=url, traffic=Traffic()), LEGACY[-1])


async def _elsewhere(run: TargetRun, greeting: Greeting) -> tuple[str, Transport] | None:
    url = run.sessions.url_of(greeting.session.server)
    own = urlsplit(url).path
    base, parent = own.rstrip("/"), own.rstrip("/").rpartition("/")[0]
    usual = [base, f"{base}/", f"{base}/mcp", f"{base}/sse", f"{parent}/mcp", f"{parent}/sse", "/mcp", "/mcp/", "/sse", "/"]
    # Someone else's host is asked only at the address that we were given.
    paths = [own, *usual, "/mcp/mcp", "/mcp/sse", "/api/mcp"] if run.settings.launched or is_loopback(url) else [own]
    transports: tuple[Transport, ...] = ("http", "sse")
    places = [(path or "/", transport) for path in paths for transport in transports]
    places = [place for place in dict.fromkeys(places) if place != (own, run.backend.transport)]

    async def speaks(path: str, transport: Transport) -> bool:
        session = _scout(greeting, with_path(url, path), transport)
        try:
            if isinstance(session.connection, SseConnection):
                return await session.connection.open(_SEARCH_SECONDS) is None
            legacy = await greet_on(session, LEGACY[-1], _SEARCH_SECONDS)
            return bool(legacy.agreed or (legacy.exchange.response and (await greet_on(session, MODERN, _SEARCH_SECONDS)).agreed))
        finally:
            await session.close()

    answers = await asyncio.gather(*(speaks(*place) for place in places))
    return next((place for place, found in zip(places, answers, strict=True) if found), None)
