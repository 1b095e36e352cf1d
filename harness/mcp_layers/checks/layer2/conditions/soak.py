"""--mcp-soak: time, and wear from many sessions and calls."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import groupby

from mcp_layers.clients.exchange import Refusal, as_object, evidence
from mcp_layers.engine.conditions.experiments import Incident
from mcp_layers.engine.conditions.findings import problem
from mcp_layers.engine.conditions.growth import Measure, growth
from mcp_layers.engine.conditions.quiet import Quiet
from mcp_layers.engine.conditions.soak import CALL, Soak
from mcp_layers.engine.listing import Listing
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, rule
from mcp_layers.engine.turned_away import sounds_busy
from mcp_layers.model.matching import unmet
from mcp_layers.model.problem import Problem, counted, require, show
from mcp_layers.model.result import Evidence, Rank

QUIET = rule(
    "soak.quiet-session-kept",
    "A session that has been quiet through `--mcp-soak` is served as before, or has expired with HTTP 404.",
    rank=Rank.CONSEQUENCE,
)
LISTS_KEPT = rule(
    "soak.changes-announced", "After `--mcp-soak` the lists are as they were, unless the server has said so.", severity="warning"
)
LEVELS_OFF = rule(
    "soak.levels-off", "During `--mcp-soak`, a server's memory, threads and open files level off.", severity="warning"
)

_NOUNS: dict[Measure, str] = {"megabytes": "memory", "threads": "number of threads", "files": "number of open files"}


@check("soak.same-answers", phase=Phase.CONDITIONS, rank=Rank.CONSEQUENCE, steered_by=("soak", "seed"))
async def same_answers(server: Probe) -> AsyncIterator[Problem]:
    """Through `--mcp-soak` seconds of calls, sessions and random conditions, a server goes on giving the same answers."""
    require(server.options.soak, "--mcp-soak SECONDS asks for it")
    soak = Soak(server)
    lab = await soak.prepare()
    server, quiet, before = lab.server, None, {}
    async with AsyncExitStack() as stack:
        if not server.takes_one_client:
            client = await stack.enter_async_context(server.fresh())
            before = {method: await client.list_again(method) for method in server.declared_lists}
            quiet = Quiet(lab, await client.session())
            await quiet.warm_up()
            stack.enter_context(quiet.listening())
        await soak.go()
        server.facts.soak = soak.record
        for found in [*filter(None, map(problem, soak.passing)), *_drifted(soak), *_growing(soak)]:
            yield found
        if soak.is_limited:
            yield Problem(subject="rate limit", severity="note", message="the server limits its rate, so the soak only waited")
        if soak.lasting:
            yield _worn_out(await soak.shrunk(), server.options.seed)
        elif quiet:
            if (incident := await quiet.goes_on(soak.record.sessions)) and (lost := problem(incident)):
                yield replace(lost, check=QUIET)
            await lab.client()
            for method, listing in before.items():
                if changed := await _changed_in_silence(server, quiet, method, listing):
                    yield changed


def _worn_out(incident: Incident, seed: int) -> Problem:
    found = problem(incident)
    assert found
    episodes = [*incident.after, incident.trial.episode]
    counts = Counter(episode.condition.name for episode in episodes)
    kinds = ", ".join(f"{count:,} × {name}" for name, count in counts.most_common(4)) + (" and others" if len(counts) > 4 else "")
    runs = ((episode, len(list(same))) for episode, same in groupby(episodes))
    listed = [f"{count} × {episode.request.control.title}, {episode.condition.words}" for episode, count in runs]
    doubt = incident.doubt
    request, exchange = doubt.made.request, doubt.made.exchange
    # A used-up quota looks the same as wear. But no policy keeps every client out when each session has been ended properly.
    is_only_calls = counts.keys() == {CALL.name} and exchange.response and exchange.code != -32603
    may_be_policy = exchange.refusal is Refusal.BUSY or is_only_calls or sounds_busy(request.reply(exchange))
    is_certain = exchange.failure or doubt.said or (request.declared and not sounds_busy(request.reply(exchange)))
    return replace(
        found,
        subject="wear",
        severity=None if is_certain else "warning" if may_be_policy else found.severity,
        message=f"the server wears out in {counted(len(episodes), 'step')} ({kinds}; seed {seed}): {found.message}",
        hint=found.hint
        or "Something is kept for each call or session, such as a connection or a place in a table, until none is left.",
        evidence=found.evidence.model_copy(update={"detail": "\n".join(listed[-100:])}),
    )


def _drifted(soak: Soak) -> Iterator[Problem]:
    for label, (request, exchange, after) in soak.drifted.items():
        if request.declared and (mismatch := unmet(request.declared, request.reply(exchange))):
            yield Problem(
                subject=label,
                message=f"after {counted(after, 'request')} of the soak, {exchange.subject} stops giving the declared result",
                expected=mismatch.expected,
                actual=mismatch.actual,
                hint="Unless the result may change, look for a cache, a cursor or a pool that use wears out.",
                evidence=evidence(
                    request.earlier, exchange, steps={request.earlier: "at first", exchange: "gives another result"}
                ),
            )


def _growing(soak: Soak) -> Iterator[Problem]:
    samples = soak.record.samples
    for measure, noun in _NOUNS.items():
        if grows := growth(samples, measure, soak.programs):
            first, last = getattr(samples[0], measure), getattr(samples[-1], measure)
            unit = " MB" if measure == "megabytes" else ""
            rate = f"{grows.rate * 1024:,.1f} KB" if unit else f"{grows.rate:.2g}"
            how = f"by about {rate} per {grows.per}" if grows.per else "under conditions such as hang-ups"
            soak.record.growth[measure] = how
            yield Problem(
                check=LEVELS_OFF,
                subject=noun,
                message=f"the server's {noun} grows {how} and does not level off, which looks like a leak",
                actual=f"from {first:,.0f} to {last:,.0f}{unit} in {soak.record.seconds:.0f} s",
                hint=f"Give back what a {grows.per or 'request'} holds, however it ends. A longer soak shows a cache's limit.",
                evidence=Evidence(detail="The report has a plot, under Soak."),
            )


async def _changed_in_silence(server: Probe, quiet: Quiet, method: str, at_the_start: Listing) -> Problem | None:
    kind = method.partition("/")[0]
    announces = as_object(server.capabilities.get(kind)).get("listChanged") is True
    if f"notifications/{kind}/list_changed" in quiet.heard or (announces and quiet.may_have_missed_news):
        return None
    if method == "resources/list" and not announces:
        return None  # They are data, which others may change.
    # If it announces changes, it may have announced earlier ones to nobody.
    first, last = at_the_start if announces else await server.listing(method), await server.list_again(method)
    was, now = ({str(entry.get("name")) for entry in listing.entries} for listing in (first, last))
    if first.problem or last.problem or was == now:
        return None
    changes = [f"{show(sorted(names)[:10])} {verb}" for names, verb in ((now - was, "appear"), (was - now, "disappear")) if names]
    return Problem(
        check=LISTS_KEPT,
        subject=method,
        message=f"in {method}, {' and '.join(changes)} later, with no notifications/{kind}/list_changed",
        hint="Clients keep their first listing. Register everything before you answer, or declare listChanged and announce it.",
        evidence=evidence(first.pages[0], last.pages[0]),
    )
