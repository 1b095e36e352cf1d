"""Opens our own client's sessions, with the patience that a server needs while it starts."""

import asyncio
import time
from dataclasses import replace
from typing import Any

from mcp_layers.clients.base import Endpoint
from mcp_layers.clients.exchange import Exchange, Refusal, comes, evidence
from mcp_layers.clients.http import EXPIRY_SECONDS
from mcp_layers.clients.raw.session import Session
from mcp_layers.clients.raw.streamable import StreamableConnection
from mcp_layers.clients.traffic import Conversation, Traffic
from mcp_layers.engine.connect import diagnosis, oauth
from mcp_layers.engine.greeting import Greeting, greet_on
from mcp_layers.engine.sessions import MOST_SETBACKS
from mcp_layers.engine.target import TargetRun
from mcp_layers.engine.turned_away import rate_limited
from mcp_layers.model.problem import Blocked, Found, Problem
from mcp_layers.model.revisions import MODERN
from mcp_layers.runtime.backend import Server
from mcp_layers.runtime.log import error_line
from mcp_layers.runtime.steps import reporting

_SPOILED_SECONDS = 2
_RETRY_SECONDS = 0.03
# What a proxy says while the server behind it starts.
_NOT_UP_YET = (Refusal.BUSY, Refusal.GATEWAY)


def bare(run: TargetRun, endpoint: Endpoint, revision: str, capabilities: dict[str, Any] | None = None) -> Session:
    """Return a session in which nothing has been sent."""
    run.sessions.open.append(session := Session(endpoint, revision, capabilities))
    return session


async def greet(
    run: TargetRun, revision: str, capabilities: dict[str, Any] | None = None, patience: float | None = None
) -> Greeting:
    """Ask for a revision as a new client, whatever comes of it. The caller discards the session."""
    await _make_room(run)
    server = await run.servers.get()
    # Several copies that start side by side are slower than the first was.
    patience = patience or (run.settings.timeout if server is run.servers.ready else 2 * run.settings.startup_timeout)
    if not server.url:
        run.servers.on_trial.add(server)
    greeting = await _greet_when_up(run, server, revision, patience, capabilities)
    # A server may take anyone in, and show more to those with a token.
    if run.login and greeting.exchange.status not in (None, 401, *oauth.TURNS_AWAY) and await run.login.volunteer():
        await run.sessions.discard(greeting.session)
        anonymous, greeting = greeting, await _greet_when_up(run, server, revision, patience, capabilities)
        if greeting.agreed and not anonymous.agreed:
            raise Found(oauth.no_challenge(anonymous.exchange))
    if greeting.agreed:
        run.servers.on_trial.discard(server)
        connected = sum(session.is_up and bool(session.conversation.server_capabilities) for session in run.sessions.open)
        run.sessions.most_at_once = max(run.sessions.most_at_once, connected)
    if greeting.answered and server.url:
        run.servers.ready = server
    return greeting


async def _greet_when_up(
    run: TargetRun, server: Server, revision: str, patience: float, capabilities: dict[str, Any] | None
) -> Greeting:
    began, server.waited = time.monotonic() - server.waited, 0
    async with reporting(server, "waiting for it to answer", run.workspace):
        while True:
            session = bare(run, run.endpoint(server), revision, capabilities)
            greeting = await greet_on(session, revision, began + patience - time.monotonic())
            exchange = greeting.exchange
            absent = exchange.http and not (exchange.status or exchange.http.untrusted) and exchange.failure == "closed"
            if absent and exchange.http and not (exchange.http.unreached or run.settings.launched):
                # Somebody's server has taken the request and hung up. That request may have ended it.
                await diagnosis.has_ended(server, exchange)
            starting = absent or (exchange.refusal in _NOT_UP_YET and not exchange.response and run.settings.launched)
            if not starting or server.status is not None or time.monotonic() + 0.5 > began + patience:
                return greeting
            await run.sessions.discard(session)
            run.traffic.drop(session.conversation)
            # Nothing tells when a port opens.
            await asyncio.sleep(_RETRY_SECONDS)


async def new_session(run: TargetRun, revision: str, capabilities: dict[str, Any] | None = None) -> Session:
    """Return a session that is past its handshake, on a revision that the server is known to speak."""
    run.sessions.raise_if_failure_limit_reached()
    greeting = await greet(run, revision, capabilities)
    if not greeting.agreed and await report_breakdown(run, greeting):
        run.sessions.raise_if_failure_limit_reached()
        greeting = await greet(run, revision, capabilities)
    first = greeting.exchange
    while not greeting.agreed:
        exchange = greeting.exchange
        refusal = diagnosis.refused_credentials(run, exchange) or rate_limited(exchange)
        problem = refusal or await _second_client_refused(first, run.sessions.most_at_once)
        await run.sessions.discard(greeting.session)
        if refusal:
            raise Found(refusal)
        if not _demand_less(run):
            run.sessions.setbacks = MOST_SETBACKS
            run.report(_starts_no_more(problem) if run.settings.launched else problem)
            raise Blocked("the server takes no new client")
        greeting = await greet(run, revision, capabilities)
        if greeting.agreed:
            run.report(problem)
    if revision != MODERN:
        await greeting.session.confirm()
    return greeting.session


async def report_breakdown(run: TargetRun, refused: Greeting) -> bool:
    """Return whether a new client was refused because the server has crashed. If so, say that, and make way for a new server."""
    server, exchange = refused.session.server, refused.exchange
    if not server.url or exchange.refusal:
        return False
    # A server that has served several clients at once does not answer one more with an internal error on purpose.
    has_no_reason = run.sessions.most_at_once > 1 and exchange.status == 500
    if await diagnosis.has_ended(server, exchange):
        problem = await diagnosis.death(run, server)
    elif has_no_reason or await diagnosis.has_broken_down(run, server):
        problem = diagnosis.breakdown(run, server, exchange)
    else:
        return False
    run.report(problem)
    await run.sessions.retire(refused.session)
    return True


def _starts_no_more(refusal: Problem) -> Problem:
    """A new process has failed with no other beside it, so the number of clients is not the cause."""
    message = "the server has started once, but does not start again, even alone"
    hint = "Look for a lock or a half-written file that the earlier process has left behind."
    return replace(refusal, check=diagnosis.STAYS_UP, subject="restart", message=message, hint=hint)


def _demand_less(run: TargetRun) -> bool:
    sessions = run.sessions
    if not sessions.exclusive:
        sessions.exclusive = True
    elif not sessions.single_use and run.settings.launched and run.backend.transport != "stdio":
        sessions.single_use = True
    else:
        return False
    return True


async def _second_client_refused(exchange: Exchange, most_at_once: int) -> Problem:
    stdio = exchange.conversation.transport == "stdio"
    logged = await diagnosis.logged_error(exchange) or (error_line(exchange.conversation.log.since()) if stdio else "")
    if most_at_once > 1:
        message, hint = f"the server refuses a new client, though it has served {most_at_once} at once before", ""
    elif stdio:
        message, hint = (
            "a second copy of the server does not start",
            "Each client starts its own copy, so none may need a fixed port or an exclusive lock.",
        )
    else:
        message, hint = (
            "the server serves one client, and refuses a second",
            "Make a new server object and transport for each session.",
        )
    return Problem(
        check="server.many-clients",
        message=message,
        expected=f"{exchange.title} succeeds, as it did for the first client",
        actual=diagnosis.with_log(exchange.summary, logged),
        hint=hint,
        evidence=evidence(exchange),
    )


async def shared(run: TargetRun, revision: str) -> Session:
    if run.login:
        # A new token may need a new session.
        await run.login.keep_fresh()
    await diagnosis.notice_deaths(run)
    session = run.sessions.shared.get(revision)
    if not (session and run.sessions.is_live(session) and session.is_up):
        if session:
            await run.sessions.discard(session)
        session = run.sessions.shared[revision] = await new_session(run, revision)
    return session


async def ready_endpoint(run: TargetRun) -> Endpoint:
    """Return the endpoint for a new client. Over HTTP the server is up, and on stdio it has just been launched."""
    await _make_room(run)
    endpoint = run.endpoint(server := await run.servers.get())
    if server.url and server is not run.servers.ready:
        await _await_http(endpoint)
        run.servers.ready = server
    return endpoint


async def _await_http(endpoint: Endpoint) -> None:
    """Wait for a restarted server, without using up a session of one that takes a single client."""
    server, settings = endpoint.server, endpoint.settings
    deadline = time.monotonic() + settings.startup_timeout
    unwatched = Conversation(Traffic(), "http", server.log, "", "wire")
    connection = StreamableConnection(unwatched, endpoint.url, endpoint.credentials, settings.timeout)
    try:
        while server.status is None and (left := deadline - time.monotonic()) > 0:
            exchange = connection.fetch("OPTIONS", connection.url, {})
            await comes(exchange.settled, left)
            if exchange.status and exchange.refusal not in _NOT_UP_YET:
                return
            await asyncio.sleep(_RETRY_SECONDS)
    finally:
        await connection.close()


async def _make_room(run: TargetRun) -> None:
    await diagnosis.notice_deaths(run)
    if run.sessions.exclusive:
        await run.sessions.close_all()
    if run.sessions.single_use:
        await run.servers.stop_all()


async def throwaway(run: TargetRun, revision: str) -> Session:
    """Return a session for illegal input. A process is dear, so it is the last such one or, on stdio, the shared one."""
    last = run.sessions.spoiled.get(revision)
    if last and run.backend.transport == "http" and last.idle > EXPIRY_SECONDS:
        await recycle(run, run.sessions.spoiled.pop(revision))
    session = run.sessions.spoiled.pop(revision, None)
    if not (session and run.sessions.is_live(session) and session.is_up):
        if run.backend.transport == "stdio":
            await shared(run, revision)
            session = run.sessions.shared.pop(revision)
        else:
            session = await new_session(run, revision)
    session.conversation.spoiled = True
    return session


async def recycle(run: TargetRun, session: Session) -> None:
    """Clear up after illegal input."""
    if session in run.sessions.open and await _can_serve_again(session):
        run.sessions.spoiled[session.revision] = session
        return
    if session.conversation.latest:
        await diagnosis.has_ended(session.server, session.conversation.latest)
    await diagnosis.notice_deaths(run)
    await run.sessions.discard(session)


async def _can_serve_again(session: Session) -> bool:
    """If a shared server is going down, asking lets this session take the blame, and not the next legal request."""
    settings, transport = session.settings, session.conversation.transport
    if transport == "stdio":
        return await session.is_served(min(settings.timeout, _SPOILED_SECONDS))
    return (await session.ping()).succeeded and transport == "http"
