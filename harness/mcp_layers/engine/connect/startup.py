"""The start of a server: it gives some answer, or we say why it never did."""

import asyncio
import contextlib
import re
from dataclasses import replace

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.connect import opening
from mcp_layers.engine.connect.diagnosis import STAYS_UP, death, has_ended, how_it_ended
from mcp_layers.engine.frameworks import advice, recognise
from mcp_layers.engine.greeting import Greeting
from mcp_layers.engine.registry import rule
from mcp_layers.engine.target import TargetRun
from mcp_layers.model.problem import Found, Problem
from mcp_layers.model.revisions import LEGACY, MODERN
from mcp_layers.runtime.backend import Server
from mcp_layers.runtime.crashes import crash_line, require_launched, usage
from mcp_layers.runtime.java import require_new_enough
from mcp_layers.runtime.log import last_line

ANSWERS = rule("start.answers", "The server starts, and answers within `startup_timeout`.", layer="setup")
PROMPTLY = rule(
    "start.promptly",
    "A stdio server answers within 30 seconds of its launch, after which common clients give up.",
    layer="setup",
    severity="warning",
    transports={"stdio"},
)

CLIENTS_WAIT_SECONDS = 30
_RUNNING_SERVER_SECONDS = 3
_LISTENS = re.compile(r"(?i)(?:running|listening|started|serving) (?:on|at)\b.{0,60}?(?::|port\D{0,6})(\d{2,5})\b")


async def start(run: TargetRun) -> None:
    """Launch the server and send `initialize`. Raise Found if it never answers, and Unavailable."""
    settings, sessions = run.settings, run.sessions
    patience = patience_of(run)
    first = await opening.greet(run, LEGACY[-1], patience=patience)
    if first.exchange.failure == "timeout" and not _waits(run) and not first.answered:
        # It is there, and merely slow.
        await sessions.discard(first.session)
        first = await opening.greet(run, LEGACY[-1], patience=settings.timeout)
    server, exchange = first.session.server, first.exchange
    sessions.greetings[LEGACY[-1]] = first
    note_server(run, server, exchange)
    if not settings.launched and server.status is not None:
        raise Found(await death(run, server))
    if not first.answered:
        ended = settings.launched and await has_ended(server, exchange)
        problem = await _never_answered(run, first, patience, ended)
        if server.url or not await _speaks_only_modern(run, first):
            raise Found(problem)
        if ended:
            message = f"{problem.message} initialize, though it answers server/discover"
            run.report(replace(problem, check=STAYS_UP, subject="initialize", message=message, hint=""))
    elif not server.url and exchange.seconds > CLIENTS_WAIT_SECONDS:
        hint = "Serve the transport first, and do slow work when a tool needs it."
        run.report(Problem(check=PROMPTLY, message=f"the first answer took {exchange.seconds:.0f} s", hint=hint))


def _waits(run: TargetRun) -> bool:
    return run.settings.launched or "startup_timeout" in run.settings.model_fields_set


def patience_of(run: TargetRun) -> float:
    return run.settings.startup_timeout if _waits(run) else _RUNNING_SERVER_SECONDS


def note_server(run: TargetRun, server: Server, first: Exchange) -> None:
    run.facts.server["transport"] = run.backend.transport
    if server.url:
        run.facts.server["url"] = server.url
    headers = first.http.reply_headers if first.http else {}
    recognise(run, server.log.since()[:50_000], first.summary, headers.get("server", ""), headers.get("x-powered-by", ""))


async def _speaks_only_modern(run: TargetRun, first: Greeting) -> bool:
    await run.sessions.discard(first.session)
    modern = await opening.greet(run, MODERN, patience=_second_chance(run))
    if not modern.agreed:
        await run.sessions.discard(modern.session)
        return False
    run.sessions.greetings[MODERN] = modern
    return True


def _second_chance(run: TargetRun) -> float:
    return min(run.settings.startup_timeout, run.settings.timeout)


async def _never_answered(run: TargetRun, first: Greeting, patience: float, ended: bool) -> Problem:
    server, exchange = first.session.server, first.exchange
    log = server.log.since()
    printed = "\n".join(frame.text(2000) for frame in exchange.frames[-100:])
    actual = crash_line(log) or crash_line(printed) or last_line(log) or last_line(printed)
    hint = ""
    if exchange.http and exchange.http.untrusted:
        message = f"this machine does not trust the certificate of {server.url}"
        hint = "Set SSL_CERT_FILE to a PEM file with the authority that signed it, or with the certificate if it is self-signed."
        return Problem(check="start.possible", message=message, actual=exchange.detail, hint=hint, evidence=evidence(exchange))
    if ended:
        require_launched(log)
        require_new_enough(log)
        message = f"the server {how_it_ended(server.status or 0)} before it answered"
        if shown := usage(f"{printed}\n{log}"):
            message, actual = f"{message}, and printed its usage", shown
            hint = "Give the command the subcommand or the arguments with which it serves MCP."
        elif server.status == 0:
            hint = "It ended cleanly, so it never began to serve. Check that the command reaches the call that runs the server."
            hint += advice(run, node=" Under npx the entry point is a symbolic link, which an is-this-main test may not expect.")
    elif not run.settings.launched:
        message, actual = f"nothing answers at {server.url}", exchange.detail or exchange.summary
        hint = "Start the server, or give the target a `command` that starts it."
    elif server.url:
        message = f"the server gave no HTTP response at {server.url} within {patience:g} s"
        hint = _where_it_listens(log, server.url) or "Raise `startup_timeout` if it needs longer."
    else:
        message, hint = await _silent_on_stdio(run, first, f"{log}\n{printed}", patience)
    proof = evidence(exchange).model_copy(update={"log": log[-8000:]})
    actual, whole = actual or "it wrote nothing", f"{printed}\n{log}".lstrip()
    return Problem(check=ANSWERS, message=message, actual=actual, hint=hint, evidence=proof, whole_log=whole)


def _where_it_listens(log: str, url: str) -> str:
    match = _LISTENS.search(log)
    if not match or f":{match[1]}" in url:
        return ""
    return f"Its log says that it listens on port {match[1]}. Pass it {{port}}, or put that port in `url`."


async def _silent_on_stdio(run: TargetRun, first: Greeting, output: str, patience: float) -> tuple[str, str]:
    message = f"the server did not answer initialize within {patience:g} s"
    if first.exchange.failure == "closed":
        return "the server closed stdout before it answered", "stdout carries the protocol, so it must stay open."
    if '"jsonrpc"' in output and '"result"' in output:
        return f"{message}: its reply went to stderr", "Write messages to stdout, and logs to stderr."
    if match := _LISTENS.search(output):
        return f"{message} on stdio, and its log says that it listens on port {match[1]}", "If it serves HTTP, give its `url`."
    await run.sessions.discard(first.session)
    if await _answers_with_header_framing(run, first.exchange.body):
        return f"{message}: it expects Content-Length header framing", "MCP on stdio is one JSON message a line, with no headers."
    return message, "Flush stdout after each message. Raise `startup_timeout` if it needs longer."


async def _answers_with_header_framing(run: TargetRun, body: bytes) -> bool:
    server = await run.servers.get()
    assert server.stdin and server.stdout
    try:
        server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        with contextlib.suppress(TimeoutError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            await asyncio.wait_for(server.stdout.readuntil(b'"result"'), _second_chance(run))
            return True
        return False
    finally:
        await run.servers.stop(server)
