"""Saves the calls or replays them, and puts what has changed into words."""

from collections.abc import AsyncIterator
from contextlib import suppress

from mcp_layers.clients.exchange import evidence
from mcp_layers.engine import contracts, review
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.saved import file
from mcp_layers.engine.saved.changes import Change, Comparison, confirmed_comparison, title_of
from mcp_layers.engine.saved.file import SavedCalls
from mcp_layers.engine.saved.snapshot import snapshot
from mcp_layers.engine.saved.stage import Play, stage_for
from mcp_layers.model.problem import Blocked, Found, NotApplicable, NotInFull, Problem, counted
from mcp_layers.model.result import Evidence, Section, Table

_CALLS_SHOWN = 10


async def save_or_replay(server: Probe) -> AsyncIterator[Problem]:
    options = server.options
    if options.snapshot:
        try:
            yield await snapshot(server)
        except (NotApplicable, Blocked) as reason:
            raise NotInFull(str(reason)) from None
        return
    saved = file.read(server)
    if options.quick or options.revision not in (None, saved.revision):
        raise _not_in_full(server, saved, "--quick leaves them out" if options.quick else f"they are for {saved.revision}")
    async with stage_for(server, saved.revision if saved.revision in server.spoken else server.revision) as stage:
        comparisons = [await confirmed_comparison(stage, sequence) for sequence in saved.sequences]
    server.facts.sections["saved"] = _section(saved, comparisons)
    await _note_for_review(server, {change.call.tool for one in comparisons for change in one.changes.values()})
    for problem in _problems(server, saved, comparisons):
        yield problem
    reasons = [reason for comparison in comparisons for _, reason in sorted(comparison.not_judged.items())]
    if reasons:
        raise _not_in_full(server, saved, reasons[0])


async def _note_for_review(server: Probe, tools: set[str]) -> None:
    """Add these tools to those whose definitions have changed. contract.kept says why a contract cannot be read."""
    with suppress(Found, NotApplicable):
        section = await review.changed_tools(contracts.saved(server), await contracts.current(server), tools) if tools else None
        if section:
            server.facts.sections["changed"] = section


def _problems(server: Probe, saved: SavedCalls, comparisons: list[Comparison]) -> list[Problem]:
    """Return one for each tool, about its first call that has changed. The first of all may be the cause of the others."""
    by_tool: dict[str, Problem] = {}
    for comparison in comparisons:
        for at, change in [*sorted(comparison.changes.items()), *sorted(comparison.passing_changes.items())]:
            problem = _problem(server, saved, change, _evidence(comparison.play, at), is_passing=at not in comparison.changes)
            earlier = by_tool.get(problem.subject)
            if earlier is None or (earlier.severity and not problem.severity):
                by_tool[problem.subject] = problem
    return list(by_tool.values())


def _problem(server: Probe, saved: SavedCalls, change: Change, proof: Evidence, *, is_passing: bool) -> Problem:
    message = f"{title_of(change.call)} no longer gives its saved result: {change.part} has changed"
    hint = "If that is meant, run `mcp-layers snapshot`, and commit the file."
    if is_passing:
        message = f"{title_of(change.call)} gives its saved result only now and then: {change.part} varies"
        hint = 'If it may vary, put "{any}" in its place in the file.'
    elif change.may_be_the_data:
        hint = f"The data that it reads may have changed, and not the tool. {hint}"
    return Problem(
        subject=change.call.tool,
        message=message,
        place=file.place_of(server, saved, change.call),
        expected=change.saved,
        actual=change.now,
        hint=hint,
        evidence=proof,
        severity="warning" if is_passing or change.may_be_the_data else None,
        despite_the_sandbox=True,  # The comparison has left out all that the sandbox may have caused.
    )


def _evidence(play: Play, at: int) -> Evidence:
    """Return the changed call, after the calls before it."""
    if at in play.faults:
        return play.faults[at].evidence
    exchanges = [played.sent.exchange for position, played in play.played.items() if position <= at][-_CALLS_SHOWN:]
    return evidence(*exchanges, steps={exchanges[-1]: "gives another result"})


def _section(saved: SavedCalls, comparisons: list[Comparison]) -> Section:
    changes = [change for comparison in comparisons for _, change in sorted(comparison.changes.items())]
    replayed = len(saved.calls) - sum(len(comparison.not_judged) for comparison in comparisons)
    line = f"{replayed:,} of {counted(len(saved.calls), 'call')} replayed"
    by_shape = sum(call.reads_other_data for call in saved.calls)
    if by_shape:
        line += f" ({by_shape:,} saved only by shape)"
    if not changes:
        return Section(line=line)
    rows = [[title_of(change.call), change.part, change.saved, change.now] for change in changes]
    table = Table(caption="Changed results", columns=["call", "part", "saved", "now"], rows=rows, for_review=True)
    return Section(title="Saved calls", line=f"{line}, {counted(len(changes), 'result')} changed", parts=[table])


def _not_in_full(server: Probe, saved: SavedCalls, reason: str) -> NotInFull:
    section = server.facts.sections.setdefault("saved", Section(line=f"0 of {counted(len(saved.calls), 'call')} replayed"))
    section.line += f". Layer 2 has not run in full: {reason}"
    return NotInFull(reason)
