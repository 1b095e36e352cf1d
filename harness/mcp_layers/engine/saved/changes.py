"""Compares a play with what was saved."""

from dataclasses import dataclass, field

from mcp_layers.engine.saved.file import SavedCall, Sequence
from mcp_layers.engine.saved.outcomes import name_of
from mcp_layers.engine.saved.patterns import ANY, OTHER_KEYS, Difference, differences
from mcp_layers.engine.saved.stage import Play, Played, Stage
from mcp_layers.model.problem import clip, show

_CONFIRMATIONS = 2
_CONFIRMATIONS_OF_AN_ORDER = 6
"""Two entries in a random order come the wrong way round every other time."""


@dataclass(frozen=True)
class Change:
    """How a call's result differs from the saved one."""

    call: SavedCall
    part: str
    saved: str
    now: str
    is_of_order: bool = False
    may_be_the_data: bool = False
    """A call that is saved by its shape has begun or ceased to fail, as it would if what it names had come or gone."""

    def __str__(self) -> str:
        return f"{title_of(self.call)}: {self.part} was {self.saved}, and is now {self.now}"


@dataclass
class Comparison:
    """Calls go by their positions in the sequence."""

    play: Play
    changes: dict[int, Change] = field(default_factory=dict)
    not_judged: dict[int, str] = field(default_factory=dict)
    passing_changes: dict[int, Change] = field(default_factory=dict)
    """Those that did not come back in every later play."""


def title_of(call: SavedCall) -> str:
    """Return a call in a few words, such as `sell_item(count=1, id=create_item_1.id)`."""
    arguments = [f"{name}={show(value, 60)}" for name, value in call.arguments.items()]
    arguments += [f"{name}={clip(path, 60)}" for name, path in call.arguments_from.items()]
    return f"{call.tool}({clip(', '.join(arguments), 160)})"


async def confirmed_comparison(stage: Stage, sequence: Sequence) -> Comparison:
    """Play the sequence. A change counts only if it shows each time that the sequence is played again."""
    first = compared(sequence, await stage.play(sequence))
    only_of_order = all(change.is_of_order for change in first.changes.values())
    for _ in range(_CONFIRMATIONS_OF_AN_ORDER if only_of_order else _CONFIRMATIONS):
        if not first.changes:
            break
        needed = Sequence(sandboxed=sequence.sandboxed, calls=sequence.calls[: max(first.changes) + 1])
        again = compared(needed, await stage.play(needed))
        for at in first.changes.keys() - again.changes.keys() - again.not_judged.keys():
            first.passing_changes[at] = first.changes.pop(at)
    return first


def compared(sequence: Sequence, play: Play) -> Comparison:
    comparison = Comparison(play, not_judged=dict(play.left_out))
    excuse = ""
    for at, call in enumerate(sequence.calls):
        change = None
        if at in play.faults:
            change = Change(call, "the result", show(call.result, 250), f"missing: {play.faults[at].message}")
        elif at in play.played:
            played = play.played[at]
            found = _differences(call, played, sequence)
            # A call that we have spoilt may have spoilt the state for those after it.
            excuse = excuse or (_excuse(played, found) if found else "")
            change = _change(call, played, found) if found else None
        if change and excuse:
            comparison.not_judged[at] = excuse
        elif change:
            comparison.changes[at] = change
    return comparison


def _differences(call: SavedCall, played: Played, sequence: Sequence) -> list[Difference]:
    outcome = played.outcome
    if not sequence.sandboxed and "upstream" not in call.result:
        outcome = {key: part for key, part in outcome.items() if key != "upstream"}  # Nobody was there to see them.
    found = list(differences(call.result, outcome))
    is_a_shape = OTHER_KEYS in call.result and "upstream" not in call.result
    if is_a_shape and "error" in outcome and "error" not in call.result:
        found.append(Difference(("error",), "nothing", "true"))
    return sorted(found, key=lambda one: (one.place[:1] != ("upstream",), one.place[:1] != ("error",)))


def _excuse(played: Played, found: list[Difference]) -> str:
    if played.made_up and found[0].place[:1] != ("upstream",):
        return f"neither a route nor the recording answers {clip(str(played.made_up), 200)}"
    return played.obstacle


def _change(call: SavedCall, played: Played, found: list[Difference]) -> Change:
    first = found[0]
    if first.place != ("error",):
        return Change(call, name_of(first.place), first.saved, first.now, all(one.is_of_order for one in found))
    saved = f"{_kind(call.result.get('error'))}: {show(call.result.get('content', call.result), 200)}"
    now = f"{_kind(played.outcome.get('error'))}: {show(played.outcome['content'], 200)}"
    return Change(
        call, "the outcome", saved, now, may_be_the_data=call.reads_other_data and bool(call.arguments or call.arguments_from)
    )


def _kind(error: object) -> str:
    return "a success" if error is None else "a refusal" if error in (True, ANY) else f"the JSON-RPC error {error}"
