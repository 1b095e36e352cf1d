"""Why a request got no response: the server is dead, blocked, over a limit, or lost that one reply."""

import asyncio
import contextlib
import json
import signal
import time
from dataclasses import replace
from typing import Any

from mcp_layers.clients.base import Endpoint
from mcp_layers.clients.exchange import Exchange, as_object, evidence, last_lines
from mcp_layers.clients.http import EXPIRY_SECONDS, SESSION_ID
from mcp_layers.clients.oauth.discovery import challenge
from mcp_layers.clients.raw.session import Session
from mcp_layers.engine.connect import oauth
from mcp_layers.engine.frameworks import advice, tools_fault
from mcp_layers.engine.registry import rule
from mcp_layers.engine.sessions import MOST_SETBACKS
from mcp_layers.engine.target import TargetRun
from mcp_layers.engine.turned_away import rate_limited
from mcp_layers.model.problem import Problem, clip, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import MODERN
from mcp_layers.runtime.backend import UNKNOWN_STATUS, Server
from mcp_layers.runtime.crashes import crash_line
from mcp_layers.runtime.log import error_line, last_line

STAYS_UP = rule("server.stays-up", "The server goes on running after every legal message.", rank=Rank.SURVIVAL)
ANSWERS = rule(
    "server.answers", "Every request gets a JSON-RPC response within the time-out.", rank=Rank.SURVIVAL, spec="basic#responses"
)
WITHIN_LIMITS = rule("server.within-limits", "What the server sends is of a size that a client can hold.", rank=Rank.BYTES)
CREDENTIALS = rule(
    "auth.credentials-accepted",
    "The configured credentials let a client in.",
    rank=Rank.CONNECTION,
    spec="basic/authorization",
    transports={"http", "sse"},
    blames_server=False,
)

_IDLE_SECONDS = 30
"""After this long without a message, a server may close a connection."""
_EXIT_SECONDS = 2
_LOG_SECONDS = 0.1
_AFTERMATH_SECONDS = 0.15


def fingerprint(method: str, params: dict[str, Any] | None) -> str:
    plain = {key: value for key, value in (params or {}).items() if key != "_meta"}
    return json.dumps([method, plain], sort_keys=True, default=str)


def named(exchange: Exchange) -> str:
    """Name a request, with the arguments that it had."""
    arguments = as_object(exchange.params.get("arguments"))
    return f"{exchange.title} with {show(arguments, 150)}" if arguments else exchange.title


def how_it_ended(status: int) -> str:
    if status == UNKNOWN_STATUS:
        return "ended"
    if status < 0:
        with contextlib.suppress(ValueError):
            return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


async def logged_error(exchange: Exchange) -> str:
    """Return the error that the server logged for a message."""
    # The log comes on a pipe of its own, and nothing tells when it is complete.
    await asyncio.sleep(_LOG_SECONDS)
    return error_line(exchange.log)


def with_log(actual: str, logged: str) -> str:
    return f"{actual}; the log says: {logged}" if logged else actual


async def has_ended(server: Server, exchange: Exchange) -> bool:
    return (server.status is not None or exchange.failure == "closed") and await server.ends_within(_EXIT_SECONDS)


async def notice_deaths(run: TargetRun) -> None:
    """Report what has ended between requests: a server, or its connection."""
    for session in list(run.sessions.shared.values()):
        if not (session.connection.lost and run.sessions.is_live(session)):
            continue
        failure, detail = session.connection.lost
        if failure == "closed" and await session.server.ends_within(_EXIT_SECONDS):
            continue
        if failure == "limit" or session.idle < _IDLE_SECONDS:
            run.report(_cut_off(session, failure, detail))
            run.sessions.setbacks += 3
        await run.sessions.discard(session)
    for server in run.servers.ended():
        await server.wait()
        if server in run.servers:
            run.report(await death(run, server))


async def notice_a_late_death(run: TargetRun) -> None:
    """Before we leave a server that was already running, see that our last request has not ended it."""
    server = run.servers.ready
    recent = run.servers.recent(server) if server and not run.settings.launched else []
    if server and recent:
        await server.ends_within(recent[-1].started + recent[-1].seconds + _AFTERMATH_SECONDS - time.monotonic())
        await notice_deaths(run)


def _cut_off(session: Session, failure: str, detail: str) -> Problem:
    latest = session.conversation.latest
    assert latest
    if failure == "limit":
        return Problem(check=WITHIN_LIMITS, message=f"unasked, the server sent {detail}", evidence=evidence(latest))
    message = "the server ends the connection between requests"
    if session.idle > EXPIRY_SECONDS:
        message += f", within {session.idle:.0f} s in which the client was quiet"
    return Problem(check=ANSWERS, subject="connection", message=message, actual=detail, evidence=evidence(latest))


async def death(run: TargetRun, server: Server) -> Problem:
    """Blame a server that has ended on the message that ended it, and let the next client start another."""
    recent = [exchange for exchange in run.servers.recent(server) if not (exchange.http and exchange.http.unreached)]
    how = how_it_ended(server.status or 0)
    await run.servers.stop(server)
    run.sessions.is_gone = not run.settings.launched
    if not recent:
        message = f"the server {how} before it was sent anything"
        return Problem(check=STAYS_UP, message=message, actual=last_words(run, server, []), whole_log=server.log.since())
    served = max((at for at, exchange in enumerate(recent) if exchange.is_request and exchange.response), default=-1)
    suspects = recent[served + 1 :] or recent[-1:]
    culprit = next((exchange for exchange in suspects if exchange.is_request), suspects[-1])
    before = [exchange for exchange in suspects[: suspects.index(culprit)] if exchange.body]
    message = f"the server {how} {'after it answered' if culprit.response else 'on'} {_named_or_quoted(culprit)}"
    if before:
        message += f", or on {_named_or_quoted(before[-1])} just before it"
    elif culprit.is_request and not culprit.response:
        run.sessions.fatal.add(fingerprint(culprit.method, culprit.params))
    legal = all(exchange.legal for exchange in suspects)
    if legal:
        run.sessions.setbacks += 1
    else:
        message += ", after input that a client may not send"
    proof = evidence(*before, culprit, steps={culprit: "the server ends"})
    hint = ""
    if run.sessions.is_gone:
        hint = "It was running before this run began, and has to be started again."
    elif culprit.method == "tools/call" and not before:
        hint = f"{tools_fault(run).capitalize()} Return a tool error instead of ending."
    return Problem(
        check=STAYS_UP,
        subject=culprit.subject,
        message=message,
        # A server that was already running is somebody's, so ending it is never a small matter.
        severity=None if legal or run.sessions.is_gone else "warning",
        expected="a response, and a server that goes on running",
        actual=last_words(run, server, suspects) if run.settings.launched else "it takes no more connections",
        whole_log=server.log.since(),
        hint=hint,
        evidence=proof.model_copy(update={"log": last_lines(server.log.since(suspects[0].log_mark))}),
    )


def _named_or_quoted(exchange: Exchange) -> str:
    if exchange.method or not exchange.body:
        return named(exchange)
    return f"the message {clip(exchange.body[:400].decode(errors='replace'), 100)}"


def last_words(run: TargetRun, server: Server, suspects: list[Exchange]) -> str:
    """Return what a server said as it ended. If that went to stdout, it is no banner, so no rule is shown it."""
    printed = ""
    for exchange in suspects:
        stray = [frame.text(2000) for frame in exchange.frames[-100:] if not frame.resembles_message]
        if stray and exchange.conversation.transport == "stdio":
            printed += "\n".join(stray) + "\n"
            run.traffic.withhold(exchange)
    log = server.log.since(suspects[0].log_mark if suspects else 0)
    said = crash_line(log) or crash_line(printed) or last_line(printed) or last_line(log)
    return said or crash_line(server.log.since()) or "it logged nothing"


async def has_broken_down(run: TargetRun, server: Server) -> bool:
    """Whether a process that still runs has stopped serving even the client that it had."""
    for earlier in run.sessions.shared.values():
        if earlier.server is server and run.sessions.is_live(earlier):
            asked = await earlier.ping()
            run.traffic.withhold(asked)
            return bool(asked.failure) or (asked.status or 0) >= 500
    return False


def breakdown(run: TargetRun, server: Server, refused: Exchange) -> Problem:
    """Blame a server that runs on but no longer serves, and name the last message that it took."""
    taken = [exchange for exchange in run.servers.recent(server) if 0 < (exchange.status or 0) < 500]
    last = taken[-1] if taken else refused
    if not run.settings.launched:
        run.sessions.setbacks = MOST_SETBACKS
    run.sessions.setbacks += 3 if refused.failure else 1
    return Problem(
        check=STAYS_UP,
        subject="breakdown",
        message=f"the server has stopped serving after {named(last)}: its process runs on, but it has crashed inside",
        actual=with_log(refused.summary, error_line(last.log) or error_line(refused.log)),
        evidence=evidence(*dict.fromkeys([*taken[-3:], refused]), steps={last: "the last that it took", refused: "fails"}),
        whole_log=server.log.since(),
    )


def refused_credentials(run: TargetRun, exchange: Exchange) -> Problem | None:
    if run.login and exchange.http and (problem := oauth.login_problem(run.login, exchange)):
        return problem
    challenged = exchange.http and "www-authenticate" in exchange.http.reply_headers
    if exchange.status != 401 and not (exchange.status == 403 and challenged):
        return None
    sent = ", ".join([*run.settings.headers, "the login's token"] if run.login else run.settings.headers)
    message = f"{exchange.title} got HTTP {exchange.status}: credentials are " + (f"refused ({sent})" if sent else "missing")
    hint = 'Give the target `headers = { Authorization = "Bearer ${TOKEN}" }`, or pass --header, with a token that it accepts.'
    if run.login:
        scopes = (challenge(exchange, "scope") or "").split()
        hint = f"It asks for {show(scopes)}: put those in `scopes` under `oauth`." if scopes else "Check `scopes` under `oauth`."
    elif run.sessions.offers_login or challenge(exchange, "resource_metadata"):
        message += ". The server offers a login: set `oauth = true`, or pass --oauth"
        hint = "" if sent else f"To use a fixed token instead, g{hint[1:]}"
    elif sent:
        hint = "Check that the token is for this server, has not expired, and has its scheme, such as `Bearer `, before it."
    problem = Problem(check=CREDENTIALS, subject=exchange.subject, message=message, actual=exchange.summary, hint=hint)
    return replace(problem, evidence=evidence(exchange))


async def _kept_out(run: TargetRun, endpoint: Endpoint, exchange: Exchange) -> Problem | None:
    """Do what `refused_credentials` does, after judging the server's metadata, which needs no credentials."""
    if exchange.status == 401 and not run.login and run.sessions.offers_login is None:
        run.sessions.offers_login = False
        reading = await oauth.read_metadata(endpoint, run.redactor, exchange)
        run.sessions.offers_login = reading.offers_login
        for problem in reading.problems:
            run.report(problem)
    return refused_credentials(run, exchange)


async def stops_any_client(run: TargetRun, endpoint: Endpoint, exchange: Exchange) -> Problem | None:
    """Return why a request got no response, if the cause is the same for every client: a death, a refusal or a size."""
    if await has_ended(endpoint.server, exchange):
        return await death(run, endpoint.server)
    if exchange.failure == "limit":
        message = f"for {exchange.title}, the server sent {exchange.detail}"
        return Problem(check=WITHIN_LIMITS, subject=exchange.subject, message=message, evidence=evidence(exchange))
    return await _kept_out(run, endpoint, exchange) or rate_limited(exchange)


async def examine(run: TargetRun, session: Session, exchange: Exchange) -> Problem:
    """Diagnose a request of our own client that got no response, and clear away what cannot be used any more."""
    problem = await stops_any_client(run, session.endpoint, exchange)
    if problem and problem.check != WITHIN_LIMITS:
        if problem.check == STAYS_UP:
            await run.sessions.discard(session)
        return problem
    run.sessions.fatal.add(fingerprint(exchange.method, exchange.params))
    if exchange.failure in ("limit", "timeout"):
        run.sessions.setbacks += 3
    if problem is None:
        problem = await (_silence(run, session, exchange) if exchange.failure == "timeout" else _no_response(run, exchange))
    if exchange.failure == "limit" or session.connection.lost:
        await run.sessions.discard(session)
    return replace(problem, subject=exchange.subject, evidence=evidence(exchange), severity=None if exchange.legal else "warning")


async def recover(run: TargetRun, session: Session) -> bool:
    """Return whether the server still serves after a time-out. If it does not, the next client gets another."""
    if await session.is_served():
        return True
    await run.sessions.retire(session)
    return False


async def _silence(run: TargetRun, session: Session, exchange: Exchange) -> Problem:
    log, children = exchange.log, session.server.children()
    serves = await recover(run, session)
    hint = "If it is only slow, raise `timeout`."
    if exchange.response:
        state = "the reply came too late"
    elif serves and (asked := _asked_of_us(exchange)):
        state = f"the server has sent the client {asked}, and goes on waiting although that was answered"
        if exchange.http and session.conversation.transport == "http" and SESSION_ID not in exchange.http.headers:
            state += ": it is stateless, so the answer reaches a handler that never asked"
            hint = "Sampling, elicitation and roots need a session. Turn stateless mode off, or do not ask the client."
    elif serves:
        state = "the server still answers other requests, so this reply is lost or slow"
        empty = "An empty Mono sends no reply: give it a default value. "
        hint = advice(run, "Make every path through the handler send a result or an error. ", spring=empty) + hint
    else:
        state = "the server is blocked, and answers nothing else either"
        if children and exchange.conversation.transport == "stdio":
            hint = f"If its child process `{children[-1][:100]}` inherited stdin, it is eating our messages. {hint}"
    if exchange.conversation.transport == "stdio" and '"jsonrpc"' in log and '"result"' in log:
        hint = f"A reply appears on stderr, so stdout may have been redirected. {hint}"
    return Problem(
        check=ANSWERS,
        message=f"{named(exchange)} got no reply in {exchange.seconds:.0f} s: {state}",
        expected="a response",
        actual=error_line(log) or "no response",
        hint=hint,
    )


def _asked_of_us(exchange: Exchange) -> str:
    asked = [str(frame.message["method"]) for frame in exchange.frames if "id" in frame.message and "method" in frame.message]
    return asked[-1] if asked and exchange.revision != MODERN else ""


async def _no_response(run: TargetRun, exchange: Exchange) -> Problem:
    logged = await logged_error(exchange)
    if exchange.status == 404 and exchange.http and SESSION_ID in exchange.http.headers:
        message = f"{exchange.title} got HTTP 404: the server has forgotten a live session"
        hint = "With several workers or replicas, share the sessions between them, or run without sessions."
    elif exchange.failure:
        message, hint = f"the connection ended before {named(exchange)} was answered", ""
    else:
        message, hint = f"{named(exchange)} got HTTP {exchange.status} without a JSON-RPC response", ""
    actual = with_log(exchange.summary, logged)
    return Problem(check=ANSWERS, message=message, expected="a JSON-RPC response", actual=actual, hint=hint)
