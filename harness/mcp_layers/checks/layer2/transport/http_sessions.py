"""Streamable HTTP: the sessions of the older revisions, and their absence from 2026-07-28."""

import re
import uuid
from collections.abc import AsyncIterator

from mcp_layers.checks.common.refusals import forgotten
from mcp_layers.clients.exchange import EVENT_STREAM, Exchange, evidence
from mcp_layers.clients.http import SESSION_ID
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import NotApplicable, Problem, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import LEGACY, MODERN

_WITH_SESSIONS = {"revisions": LEGACY, "newest_only": True, "transports": {"http"}, "spec": "basic/transports#session-management"}
_CONNECTIONS = 12


def _session_id(exchange: Exchange) -> str:
    return exchange.http.reply_headers.get(SESSION_ID.lower(), "") if exchange.http else ""


def _openings(server: Probe) -> list[Exchange]:
    """The handshakes that were given a session."""
    greetings = [greeting for greeting in server.greetings.values() if greeting.agreed in LEGACY]
    if not (openings := [greeting.exchange for greeting in greetings if _session_id(greeting.exchange)]):
        raise NotApplicable("the server keeps no sessions")
    return openings


@check("http.session-id", phase=Phase.CONNECT, rank=Rank.CONNECTION, **_WITH_SESSIONS)
async def session_id(server: Probe) -> AsyncIterator[Problem]:
    """A session id is visible ASCII, and no two clients get the same one."""
    openings = _openings(server)
    if odd := next((opening for opening in openings if not re.fullmatch(r"[!-~]+", _session_id(opening))), None):
        yield Problem(
            # HTTP libraries carry a space in the middle of a header as it is.
            severity="warning" if all(re.fullmatch(r"[ -~]+", _session_id(opening)) for opening in openings) else None,
            message="the session id has other characters than visible ASCII, which a client may not send back unchanged",
            expected="only the characters from 0x21 to 0x7E",
            actual=f"it has {show(re.sub(r'[!-~]', '', _session_id(odd)))}",
            evidence=evidence(odd),
        )
    if len({_session_id(opening) for opening in openings}) < len(openings):
        message, hint = "two clients get the same session id", "Make a random id for each initialize."
        yield Problem(subject="unique", severity="warning", message=message, hint=hint, evidence=evidence(*openings[:2]))


@check("http.session-kept", phase=Phase.CONNECT, rank=Rank.CONNECTION, **_WITH_SESSIONS)
async def session_kept(server: Probe) -> AsyncIterator[Problem]:
    """A live session is known on every connection, whichever worker takes it."""
    _openings(server)
    async with server.fresh() as client:
        for _ in range(_CONNECTIONS):
            ping = await client.attempt("ping", headers={"Connection": "close"})
            if ping.status in (400, 404) and ping.code != -32601:
                yield forgotten(server, ping)
                return


@check("http.session-required", phase=Phase.ILLEGAL, severity="warning", **_WITH_SESSIONS)
async def session_required(server: Probe) -> AsyncIterator[Problem]:
    """A server that needs a session id answers a request without one with 400."""
    _openings(server)
    async with server.throwaway() as client:
        ping = await client.send(await client.message("ping"), headers={SESSION_ID: None})
    if ping.status != 400 and not ping.succeeded:
        message = "a request without a session id is not answered with 400"
        yield Problem(message=message, expected="HTTP 400", actual=ping.summary, evidence=evidence(ping))


@check("http.session-ended", phase=Phase.ILLEGAL, severity="warning", **_WITH_SESSIONS)
async def session_ended(server: Probe) -> AsyncIterator[Problem]:
    """DELETE ends a session or gets 405, and a session that has ended is answered with 404."""
    _openings(server)
    async with server.throwaway() as client:
        delete = await client.http("DELETE")
        ended = bool(delete.http and delete.http.ok)
        # An id that it never gave is what a server sees after its restart.
        ping = await client.send(await client.message("ping"), headers={} if ended else {SESSION_ID: str(uuid.uuid4())})
    if not ended and delete.status != 405:
        message = "DELETE neither ends the session nor gets 405"
        yield Problem(
            subject="DELETE", message=message, expected="HTTP 2xx or 405", actual=delete.summary, evidence=evidence(delete)
        )
    if ping.status != 404 and (ended or not ping.succeeded):
        outcome = "is still served" if ping.succeeded else "does not get 404, so after a restart clients never connect again"
        yield Problem(
            message=f"a session that has ended {outcome}",
            expected="HTTP 404",
            actual=ping.summary,
            hint="Answer an unknown session id with 404, and only a missing one with 400.",
            evidence=evidence(delete, ping),
        )


@check(
    "http.no-sessions",
    phase=Phase.ILLEGAL,
    severity="warning",
    revisions=[MODERN],
    transports={"http"},
    spec="basic/transports/streamable-http#earlier-streamable-http-revisions",
)
async def no_sessions(server: Probe) -> AsyncIterator[Problem]:
    """A server that speaks only 2026-07-28 answers GET and DELETE with 405, and ignores session ids."""
    if not server.has_no_handshake:
        raise NotApplicable("the server may also speak a revision that has sessions")
    async with server.throwaway() as client:
        for method in ("GET", "DELETE"):
            exchange = await client.http(method, headers={"Accept": EVENT_STREAM})
            if exchange.status != 405:
                message = f"{method} is not answered with 405"
                yield Problem(subject=method, message=message, expected="HTTP 405", actual=exchange.summary)
        exchange = await client.send(await client.message("server/discover"), headers={SESSION_ID: str(uuid.uuid4())})
        if _session_id(exchange) or not exchange.succeeded:
            message = "the server sends a session id" if exchange.succeeded else "a request with a session id is refused"
            yield Problem(subject=SESSION_ID, message=message, expected="session ids are ignored", actual=exchange.summary)
