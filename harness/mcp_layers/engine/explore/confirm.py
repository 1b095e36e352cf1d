"""Nothing is reported until it has happened again from a clean state, with as few calls as will show it."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.calls.shrinker import Shrinker
from mcp_layers.engine.explore.exploration import Exploration
from mcp_layers.engine.explore.explorer import Explorer, writes_among
from mcp_layers.engine.explore.steps import Step, with_all_they_need
from mcp_layers.model.flows import names_in
from mcp_layers.model.problem import HEADLINE_LIMIT, NotApplicable, Problem
from mcp_layers.model.toml_text import as_toml

_SHRINKING_SECONDS = 20
_MOST_EXCHANGES = 30


@dataclass(frozen=True)
class Doubt:
    """What looks like a fault, and has not been confirmed."""

    problem: Problem
    steps: list[Step]
    """The calls that show it."""
    expectation: dict[str, Any] | None = field(default_factory=dict)
    """What a test would expect of the last of them, in the configuration's keys. None if those cannot say it."""


Attempt = Callable[[], Awaitable[Doubt | None]]
"""Makes the calls that have raised a doubt once more, together with those that they need."""


async def confirmed(explored: Exploration, attempt: Attempt, earlier: list[Step]) -> Problem | None:
    """Return the problem, if it comes back. `earlier` are the calls that were made before it was first seen."""
    explorer, found = explored.explorer, []

    async def play(first: list[Step]) -> int | None:
        explorer.deadline = time.monotonic() + explored.seconds
        await explorer.reset(to_confirm=True)
        try:
            await explorer.play_all(first)
            doubt = await attempt()
        except NotApplicable:
            return None
        if doubt:
            found.append(_with_its_calls(doubt, explorer))
        return len(first) if doubt else None

    began = time.monotonic()
    if await play([]) is None and explorer.copy:
        # It depends on something that we do not know to be needed.
        shrinker = Shrinker(play, _SHRINKING_SECONDS)
        writes = writes_among(earlier)
        for first in dict.fromkeys(map(tuple, [writes[-1:], writes, earlier])):
            if not found and first and await play(list(first)):
                shrinker.best = list(first)
        if explored.seconds_confirming < explored.seconds:
            await shrinker.leave_out_kinds(lambda step: step.tool.name)
            await shrinker.leave_out_steps()
    explored.seconds_confirming += time.monotonic() - began
    return found[-1] if found else None


def has_time_to_confirm(explored: Exploration) -> bool:
    return explored.seconds_confirming < 2 * explored.seconds


def unconfirmed(doubt: Doubt) -> Problem:
    message = f"there was no time left to confirm that {doubt.problem.message}"
    return replace(doubt.problem, severity="note", message=message, hint="A larger --mcp-examples gives it more time.")


async def confirmed_call(explored: Exploration, step: Step, judge: Callable[[Step], Doubt | None]) -> Problem | None:
    """Confirm what `judge` has found in a single call."""
    doubt = judge(step)
    if doubt and not step.fault and not has_time_to_confirm(explored):
        return unconfirmed(doubt)

    async def attempt() -> Doubt | None:
        return judge(await explored.explorer.play(step))

    return await confirmed(explored, attempt, writes_among(explored.explorer.history[: step.number]))


async def deaths(explored: Exploration) -> AsyncIterator[Problem]:
    """Look into each call that the server has not survived since this was last asked."""
    explorer = explored.explorer
    while explorer.casualties:
        step, earlier = explorer.casualties.pop(0)
        assert step.fault
        # The sandbox takes the blame for what follows from a reply that it made up, so there is nothing to confirm.
        is_excused = any(one.met_a_made_up_reply for one in with_all_they_need([step]))
        problem = None
        for call in [] if is_excused else _plainest_first(explorer, step):
            problem = problem or await confirmed(explored, partial(_dies, explorer, call), [one for one in earlier if one.sent])
        if problem or is_excused or not explorer.copy:
            yield problem or step.fault
        else:
            yield replace(step.fault, severity="note", message=f"{step.fault.message}, but not again from a clean state")


def _plainest_first(explorer: Explorer, step: Step) -> list[Step]:
    """An optional argument from an earlier result drags more calls along, so the call is first tried without those."""
    optional = {slot.place for slot in step.slots if slot.options}
    plain = {place: value for place, value in step.values.items() if not (value.source and place in optional)}
    return [step] if len(plain) == len(step.values) else [explorer.plan(step.tool, plain, step.slots), step]


async def _dies(explorer: Explorer, call: Step) -> Doubt | None:
    again = await explorer.play(call)
    return Doubt(again.fault, [again]) if again.fault else None


def _with_its_calls(doubt: Doubt, explorer: Explorer) -> Problem:
    """Add the calls in their order, as evidence and as the configuration would declare them."""
    problem, last = doubt.problem, doubt.steps[-1]
    played = explorer.since_reset[: explorer.since_reset.index(last) + 1]
    # After a death, even a read may have had its part in it.
    chosen = with_all_they_need([*(played if last.fault else writes_among(played)), *doubt.steps])
    if not explorer.copy:
        played = list(dict.fromkeys([*(step for step in chosen if step.number < played[0].number), *played]))
    names = {step.name for step in chosen}
    steps = [step for step in played if step.name in names]
    exchanges = [step.sent.exchange for step in steps[-_MOST_EXCHANGES:] if step.sent]
    proof = evidence(*exchanges, steps={exchanges[-1]: "shows it"} if last.sent else {}) if exchanges else problem.evidence
    if last.fault and exchanges:
        proof = problem.evidence.model_copy(update={"exchanges": [*proof.exchanges, *problem.evidence.exchanges[-1:]]})
    if proof.exchanges:
        # Its values may come from any earlier result.
        proof.exchanges[-1].hidden_words |= frozenset[str]().union(*(step.hidden_words for step in explorer.history))
    tables = _as_declared(steps, doubt.expectation or {}, explorer.server.run.backend.servers_tmp())
    if not all(tables):
        return replace(problem, evidence=proof)
    purpose = "To repeat it" if doubt.expectation is None else "To keep it as a test"
    hint = f"{problem.hint} {purpose}, add this to the target's `calls`: {', '.join(tables)}".strip()
    if len(hint) > HEADLINE_LIMIT:
        order = ", ".join(step.tool.name for step in steps)
        hint = f"{problem.hint} {purpose}, take its calls from the report's evidence: {order}".strip()
    detail = "calls = [\n" + "".join(f"  {table},\n" for table in tables) + "]"
    return replace(problem, hint=hint, evidence=proof.model_copy(update={"detail": detail}))


def _as_declared(steps: list[Step], expectation: dict[str, Any], tmp: str | None) -> list[str]:
    read = {name for step in steps for path in step.request.arguments_from.values() for name in names_in(path)}
    tables = []
    for step in steps:
        request = step.request
        table: dict[str, Any] = {"tool": request.tool}
        if step.name in read:
            table["name"] = step.name
        if request.arguments or not request.arguments_from:
            table["arguments"] = request.arguments
        if request.arguments_from:
            table["arguments_from"] = dict(request.arguments_from)
        if step is steps[-1]:
            table |= expectation
        elif step.reply.is_error:
            table["error"] = True
        written = as_toml(table)
        tables.append(written.replace(tmp, "{tmp}") if tmp else written)
    return tables
