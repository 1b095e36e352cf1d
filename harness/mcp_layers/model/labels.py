"""Names for the things that a target declares, which become the ids of their items."""

from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

from mcp_layers.model.settings import Call, Target

Entry = TypeVar("Entry")

_NOT_IN_AN_ID = str.maketrans(dict.fromkeys([*":[]", *map(chr, range(32))], "_"))


def labelled(named: Iterable[tuple[str, Entry]]) -> dict[str, Entry]:
    """Entries by names that are unique, and fit into a node id: calculate, calculate-2 and so on."""
    entries: dict[str, Entry] = {}
    counts: Counter[str] = Counter()
    for given, entry in named:
        label = name = given.translate(_NOT_IN_AN_ID)
        while label in entries:
            counts[name] += 1
            label = f"{name}-{counts[name] + 1}"
        entries[label] = entry
    return entries


def calls_of(target: Target) -> dict[str, Call]:
    """A call that has a name keeps it, even if an earlier one calls a tool of that name."""
    named_first = sorted(enumerate(target.calls), key=lambda entry: not entry[1].name)
    positions = labelled((call.name or call.tool, position) for position, call in named_first)
    return {label: target.calls[positions[label]] for label in sorted(positions, key=positions.__getitem__)}
