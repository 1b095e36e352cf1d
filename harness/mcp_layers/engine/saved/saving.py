"""Learns the results of a sequence of calls, and brings a saved one up to date."""

import asyncio
import json
import re
import tempfile
from dataclasses import dataclass, field

from mcp_layers.clients.exchange import as_object
from mcp_layers.engine.explore.tools import Tool
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.saved.changes import compared, title_of
from mcp_layers.engine.saved.file import SavedCall, Sequence
from mcp_layers.engine.saved.learning import pattern_of, shape_of, shortened, widened
from mcp_layers.engine.saved.outcomes import SAME_AS_CONTENT, Outcome, Places
from mcp_layers.engine.saved.patterns import ANY, EACH, OTHER_KEYS, fits
from mcp_layers.engine.saved.stage import Play, Played, Stage
from mcp_layers.engine.saved.surroundings import at_other_times, names_other_data, without_other_data
from mcp_layers.engine.saved.times import Times

_PAUSE_SECONDS = 1.1
"""So that a clock which counts whole seconds has moved."""
_ROUNDS = 3


@dataclass
class Learned:
    sequence: Sequence
    play: Play
    """One play of that very sequence."""
    news: list[str] = field(default_factory=list)
    """A line for each call that has changed or gone."""


async def updated(stage: Stage, saved: Sequence) -> Learned:
    """Keep each call that still applies, and each result that still fits."""
    play = await stage.play_to_its_end(saved)
    comparison = compared(saved, play)
    if not (comparison.changes or comparison.not_judged):
        return Learned(saved, play)
    reasons = [await _why_it_is_gone(stage.server, call) for call in saved.calls]
    news = [f"dropped: {title_of(call)}: {reason}" for call, reason in zip(saved.calls, reasons, strict=True) if reason]
    kept = [call for call, reason in zip(saved.calls, reasons, strict=True) if not reason]
    result = await learned(stage, saved.with_calls(kept))
    return Learned(result.sequence, result.play, news + result.news)


async def _why_it_is_gone(server: Probe, call: SavedCall) -> str:
    tools = await server.tools()
    if call.tool not in tools:
        return "the tool is no longer offered"
    if not server.permissions.may_invent(call.tool):
        return "the tool may no longer be called"
    schema = as_object(tools[call.tool].get("inputSchema"))
    if "error" in call.result:
        return ""
    given = {*call.arguments, *call.arguments_from}
    missing = [name for name in schema.get("required") or () if isinstance(name, str) and name not in given]
    unknown = sorted(given - as_object(schema.get("properties")).keys()) if schema.get("properties") else []
    if missing or unknown:
        return f"{missing[0]} is now required" if missing else f"{unknown[0]} is no longer an argument"
    return ""


async def learned(stage: Stage, sequence: Sequence, *, all_read_other_data: bool = False) -> Learned:
    """Play it at three times, and once without the data that lies elsewhere. A result that it has and that fits is kept."""
    news: list[str] = []
    plays = await _plays(stage, sequence)
    for _ in range(_ROUNDS):
        reasons = _unsteady(sequence, plays)
        if not reasons:
            break
        # The calls after a death have not had their turn.
        last = min((at for play in plays for at in play.faults), default=len(sequence.calls))
        dropped = {at: reason for at, reason in reasons.items() if at <= last}
        news += [f"dropped: {title_of(sequence.calls[at])}: {why}" for at, why in dropped.items() if sequence.calls[at].result]
        sequence = sequence.with_calls([call for at, call in enumerate(sequence.calls) if at not in dropped])
        plays = await _plays(stage, sequence)
    end = min(_unsteady(sequence, plays), default=len(sequence.calls))
    news += [f"dropped: {title_of(call)}: the calls before it are not steady" for call in sequence.calls[end:] if call.result]
    sequence = sequence.with_calls(sequence.calls[:end])
    all_read_other_data = all_read_other_data or not stage.server.settings.launched
    elsewhere = Play() if all_read_other_data else await _without_other_data(stage, sequence, plays[0])
    routes = stage.server.settings.model_dump_json(include={"upstream"})
    times = Times(json.dumps([[call.arguments, call.arguments_from] for call in sequence.calls]), routes)
    comparisons = [compared(sequence, play) for play in plays]
    calls = []
    for at, call in enumerate(sequence.calls):
        change = next((one.changes[at] for one in comparisons if at in one.changes), None)
        if call.result and change:
            news.append(f"changed: {change}")
        if not call.result or change or at in comparisons[0].not_judged:
            results = [play.played[at] for play in plays]
            call = await _with_its_result(stage, call, results, times, elsewhere, at, all_read_other_data=all_read_other_data)
        calls.append(call)
    return Learned(sequence.with_calls(calls), plays[0], news)


async def _plays(stage: Stage, sequence: Sequence) -> list[Play]:
    plays = [await stage.play_to_its_end(sequence)]
    if _unsteady(sequence, plays):
        return plays
    await asyncio.sleep(_PAUSE_SECONDS)
    return plays + [await stage.play_to_its_end(sequence, surroundings) for surroundings in at_other_times(stage.server)]


def _unsteady(sequence: Sequence, plays: list[Play]) -> dict[int, str]:
    """Return the calls that cannot be saved, each with the reason."""
    reasons = {}
    for at in range(len(sequence.calls)):
        results = [play.played[at] for play in plays if at in play.played]
        obstacles = [result.obstacle for result in results if result.obstacle]
        faults = [play.faults[at].message for play in plays if at in play.faults]
        left_out = [play.left_out[at] for play in plays if at in play.left_out]
        if faults or left_out or obstacles:
            reasons[at] = [*faults, *left_out, *obstacles][0]
        elif len({result.sent.succeeded for result in results}) > 1:
            reasons[at] = "it works only now and then"
    return reasons


async def _without_other_data(stage: Stage, sequence: Sequence, usual: Play) -> Play:
    with tempfile.TemporaryDirectory(prefix="mcp-layers-") as home:
        for surroundings in without_other_data(stage.server, usual.changed_files, home):
            play = await stage.play(sequence, surroundings)
            if play.has_started:
                break
    return play


async def _with_its_result(
    stage: Stage, call: SavedCall, results: list[Played], times: Times, elsewhere: Play, at: int, *, all_read_other_data: bool
) -> SavedCall:
    redactor, outcomes = stage.server.redactor, [result.outcome for result in results]
    if results[0].made_up:
        # What a tool makes of a reply that we have made up promises nothing.
        outcomes = [{"upstream": outcome.get("upstream")} for outcome in outcomes]
    if stage.copy:  # Only there do the files get other times.
        times = times.keeping_the_past_in(outcomes)
    whole = widened(pattern_of([times.masked(redactor.data(outcome)) for outcome in outcomes]), outcomes)
    if results[0].made_up:
        whole[OTHER_KEYS] = ANY
    there = elsewhere.played.get(at)
    by_shape = all_read_other_data or (elsewhere.has_started and not (there and fits(whole, there.outcome)))
    by_shape = by_shape or await _seems_to_read_other_data(stage, call)
    pattern = shortened(whole)
    if by_shape or pattern is None or await _breaks_the_schema(stage, results[0]):
        if there and there.sent.succeeded == results[0].sent.succeeded and not results[0].made_up:
            outcomes.append(there.outcome)
        pattern = _shape(outcomes)
    return call.model_copy(update={"reads_other_data": by_shape, "result": redactor.data(pattern)})


async def _seems_to_read_other_data(stage: Stage, call: SavedCall) -> bool:
    """Without the sandbox we cannot take files or the network away, and so have to go by the call."""
    if stage.copy:
        return False
    server = stage.server
    hints = as_object((await server.tools())[call.tool].get("annotations"))
    return hints.get("openWorldHint") is True or names_other_data(server, Places(server).filled(call.arguments).values())


async def _breaks_the_schema(stage: Stage, result: Played) -> bool:
    """The words of such a refusal are the SDK's, and change with its version."""
    sent = result.sent
    return not sent.succeeded and not Tool(sent.tool, (await stage.server.tools())[sent.tool]).admits(sent.request.arguments)


def _shape(outcomes: list[Outcome]) -> Outcome:
    first = outcomes[0]
    shape: Outcome = {"error": ANY} if "error" in first else {}
    blocks = [block for outcome in outcomes for block in outcome.get("content", ())]
    if "error" not in first and blocks and all("json" in block for block in blocks):
        shape["content"] = [EACH, {"json": shape_of([block["json"] for block in blocks])}]
    structured = [outcome["structured"] for outcome in outcomes if "structured" in outcome]
    if "error" not in first and len(structured) == len(outcomes):
        shape["structured"] = ANY if re.search(SAME_AS_CONTENT, json.dumps(structured)) else shape_of(structured)
    return shape | {OTHER_KEYS: ANY}
