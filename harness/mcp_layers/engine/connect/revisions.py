"""Finds which revisions a server speaks, by asking for each as a new client."""

import asyncio
import itertools
import os
from dataclasses import replace
from urllib.parse import urlsplit

from mcp_layers.clients.exchange import Exchange, as_object, evidence
from mcp_layers.clients.http import origin, redirect_of
from mcp_layers.engine.connect import diagnosis, opening, refusals
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.greeting import Greeting, greet_on
from mcp_layers.engine.registry import rule
from mcp_layers.engine.target import TargetRun
from mcp_layers.engine.turned_away import rate_limited
from mcp_layers.model import modern
from mcp_layers.model.problem import Blocked, Found, Problem
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL, LEGACY, MODERN
from mcp_layers.runtime.log import error_line, telling_line

NO_REDIRECT = rule(
    "http.no-redirect",
    "The MCP endpoint answers without a redirect, which some clients do not follow.",
    severity="warning",
    transports={"http", "sse"},
)
DISCOVER_TOLERATED = rule(
    "handshake.discover-tolerated",
    "A server without 2026-07-28 refuses `server/discover` with an ordinary error, and then accepts `initialize`.",
    rank=Rank.CONNECTION,
    spec="basic/versioning#backward-compatibility-with-initialization-based-versions",
)
SPOKEN = rule("handshake.revision-spoken", "The server speaks the revision that `--revision` names.", blames_server=False)

_FIRST, _AFTER_DISCOVER = LEGACY[-1], LEGACY[-2]


async def connect(run: TargetRun, *, every: bool = False) -> None:
    """Fill in `run.sessions`, once. If no revision can be agreed, raise Found, and from then on Blocked.

    The one revision that a shortcut has agreed on is enough, unless `every` one is wanted.
    """
    if not run.sessions.asked_all and (every or not run.sessions.spoken):
        run.sessions.asked_all = True
        await _ask_all(run)
        if run.options.revision:
            await _keep_to(run, run.options.revision)
    if not run.sessions.spoken:
        raise Blocked("the handshake failed")


async def find_address(run: TargetRun) -> Greeting:
    """Follow the first greeting's redirects, and return the greeting at their end."""
    first = run.sessions.greetings.get(_FIRST) or await opening.greet(run, _FIRST)
    first = run.sessions.greetings[_FIRST] = await _past_redirect(run, first)
    return first


async def _ask_all(run: TargetRun) -> None:
    sessions = run.sessions
    first = await find_address(run)
    problem = None if first.agreed or MODERN in sessions.greetings else await refusals.diagnose(run, first)
    for greeting in list(sessions.greetings.values()):
        await sessions.adopt(greeting)
    # Without a refusal in words, asking again would only cost more time-outs.
    if first.agreed or (first.exchange.method and not first.exchange.failure and not first.exchange.succeeded):
        await _ask_the_rest(run, first)
    # A server that wants credentials has said nothing about the revision.
    heard = {asked: one for asked, one in sessions.greetings.items() if not diagnosis.refused_credentials(run, one.exchange)}
    run.facts.revisions = {asked: heard[asked].agreed for asked in ALL if asked in heard}
    if problem and not sessions.spoken:
        raise Found(_discover_missing(first, sessions.greetings.get(MODERN)) or problem)
    if agreed := next((greeting for greeting in sessions.greetings.values() if greeting.agreed), None):
        note_identity(run, agreed.exchange)


def note_identity(run: TargetRun, greeted: Exchange) -> None:
    result = greeted.result
    info = as_object(result.get("serverInfo") or as_object(result.get("_meta")).get(modern.SERVER_INFO))
    run.facts.server.update({key: str(info[key])[:200] for key in ("name", "version") if key in info})


async def _keep_to(run: TargetRun, asked: str) -> None:
    sessions, spoken = run.sessions, run.sessions.spoken
    sessions.spoken = [asked] if asked in spoken else []
    for revision in sessions.shared.keys() - {asked}:
        await sessions.discard(sessions.shared.pop(revision))
    if not sessions.spoken:
        message = f"the server does not speak {asked}, which --revision names"
        raise Found(Problem(check=SPOKEN, message=message, actual=f"it speaks {', '.join(spoken)}"))


def _discover_missing(first: Greeting, probe: Greeting | None) -> Problem | None:
    if not (probe and first.exchange.error and MODERN in first.exchange.summary):
        return None
    return Problem(
        check="handshake.completes",
        message=f"the server refuses initialize in favour of {MODERN}, but server/discover does not offer that revision",
        expected=f"a result whose supportedVersions has {MODERN}",
        actual=probe.exchange.summary,
        evidence=evidence(probe.exchange),
    )


async def _past_redirect(run: TargetRun, first: Greeting, hops: int = 5) -> Greeting:
    exchange, target = first.exchange, redirect_of(first.exchange)
    if not (hops and exchange.http and exchange.status in (307, 308) and origin(target) == origin(exchange.http.url)):
        return first
    run.sessions.redirected = urlsplit(target)
    # A query may hold a key.
    path = urlsplit(target).path + ("?…" if urlsplit(target).query else "")
    message = f"{urlsplit(exchange.http.url).path} redirects to {path} with HTTP {exchange.status}"
    hint = f"Give clients the address with {path}, or serve both."
    run.report(Problem(check=NO_REDIRECT, message=message, hint=hint, evidence=evidence(exchange)))
    await run.sessions.discard(first.session)
    return await _past_redirect(run, await opening.greet(run, _FIRST), hops - 1)


async def _ask_the_rest(run: TargetRun, first: Greeting) -> None:
    sessions = run.sessions
    # Side by side only on separate processes, and only once the first has shown that the server works.
    side_by_side = first.agreed and run.backend.transport == "stdio"
    turns = asyncio.Semaphore((os.cpu_count() or 1) if side_by_side else 1)
    asked = [revision for revision in (MODERN, *LEGACY[:2]) if revision not in sessions.greetings]

    async def ask(revision: str) -> list[Problem]:
        async with turns:
            return await _ask_modern(run, first) if revision == MODERN else await _ask(run, revision)

    problems = await asyncio.gather(*map(ask, asked))
    if first.agreed and any(not sessions.greetings[revision].agreed for revision in LEGACY if revision in sessions.greetings):
        # Either it refuses that revision, or it refuses any second client.
        await sessions.discard(await opening.new_session(run, first.agreed))
        if sessions.exclusive:
            problems = [await ask(revision) for revision in asked]
    for problem in itertools.chain(*problems):
        run.report(problem)


async def _ask(run: TargetRun, revision: str) -> list[Problem]:
    greeting = await opening.greet(run, revision)
    # An earlier message may have broken the server, which says nothing about this revision.
    if greeting.exchange.status == 500 and await opening.report_breakdown(run, greeting) and run.settings.launched:
        greeting = await opening.greet(run, revision)
    run.sessions.greetings[revision], exchange = greeting, greeting.exchange
    lost = []
    if (exchange.failure and exchange.method) or exchange.is_unheard:
        lost.append(await diagnosis.examine(run, greeting.session, exchange))
    await run.sessions.adopt(greeting)
    return lost


async def _ask_modern(run: TargetRun, first: Greeting) -> list[Problem]:
    """Open as a 2026-07-28 client does: with `server/discover` and, if that is refused, `initialize` on that connection."""
    sessions, settings = run.sessions, run.settings
    stdio = run.backend.transport == "stdio"
    # An old stdio server may ignore the probe, so wait only about as long as a start can take.
    probe = await opening.greet(run, MODERN, patience=3 * first.exchange.seconds + settings.timeout if stdio else None)
    session, discover = probe.session, probe.exchange
    sessions.greetings[MODERN] = probe
    if probe.agreed or not first.agreed or not discover.method:
        await sessions.adopt(probe)
        return await _ask(run, _AFTER_DISCOVER)
    if await diagnosis.has_ended(session.server, discover):
        return await _died_of_discover(run, probe)
    if not stdio and await diagnosis.has_broken_down(run, session.server):
        problem = _not_tolerated(run, probe, "the server crashes on it: from then on it serves no client")
        said = diagnosis.with_log(discover.summary, error_line(session.server.log.since(discover.log_mark)))
        await sessions.retire(session)
        return [replace(problem, actual=said), *await _ask(run, _AFTER_DISCOVER)]
    if not stdio:
        await sessions.discard(session)
        return [*_judge_refusal(run, probe), *await _ask(run, _AFTER_DISCOVER)]
    patience = settings.timeout if probe.answered else settings.timeout + settings.startup_timeout
    fallback = sessions.greetings[_AFTER_DISCOVER] = await greet_on(session, _AFTER_DISCOVER, patience)
    if probe.agreed:
        # The answer was merely late.
        await sessions.discard(session)
        return [*await _ask(run, MODERN), *await _ask(run, _AFTER_DISCOVER)]
    if await diagnosis.has_ended(session.server, fallback.exchange):
        # A process may hang in its own shutdown until another line comes.
        return await _died_of_discover(run, probe)
    await sessions.adopt(fallback)
    if fallback.agreed:
        return _judge_refusal(run, probe)
    lost = await _ask(run, _AFTER_DISCOVER)
    if not sessions.greetings[_AFTER_DISCOVER].agreed:
        return lost
    return [_not_tolerated(run, probe, f"after it, initialize fails ({fallback.exchange.summary})")]


async def _died_of_discover(run: TargetRun, probe: Greeting) -> list[Problem]:
    server = probe.session.server
    problem = _not_tolerated(run, probe, f"the server {diagnosis.how_it_ended(server.status or 0)} on it")
    said = diagnosis.last_words(run, server, [probe.exchange])
    await run.sessions.retire(probe.session)
    lost = await _ask(run, _AFTER_DISCOVER)
    # If a new process dies of that handshake alone, server/discover was not the cause.
    return lost if lost and probe.exchange.failure != "closed" else [replace(problem, actual=said), *lost]


def _judge_refusal(run: TargetRun, probe: Greeting) -> list[Problem]:
    discover = probe.exchange
    if limited := rate_limited(discover):
        return [limited]
    if (discover.status or 0) >= 500:
        return [_not_tolerated(run, probe, f"it gets HTTP {discover.status}")]
    if not discover.failure or discover.response:
        return []
    # The specification lets a client on stdio take silence for a refusal.
    if discover.conversation.transport == "stdio":
        return [_not_tolerated(run, probe, "it gets no reply, so they wait for a time-out first", harmless=True)]
    return [_not_tolerated(run, probe, discover.summary)]


def _not_tolerated(run: TargetRun, probe: Greeting, outcome: str, *, harmless: bool = False) -> Problem:
    discover = probe.exchange
    spring = "Spring AI's STATELESS mode does this up to 2.0.1. Upgrade, or set spring.ai.mcp.server.protocol=STREAMABLE."
    return Problem(
        check=DISCOVER_TOLERATED,
        subject="server/discover",
        severity="warning" if harmless else None,
        message=f"current clients open with server/discover, and {outcome}",
        expected="an ordinary error such as -32601, and then a working initialize",
        actual=discover.summary if discover.status else telling_line(discover.log) or discover.summary,
        hint=advice(run, "Answer an unknown method with -32601, also before initialize.", spring=spring),
        evidence=evidence(discover),
    )
