"""The built-in items of a target, in the order in which they run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from mcp_layers.engine.findings import is_ignored
from mcp_layers.engine.registry import Rule, catalogue
from mcp_layers.model.settings import Target

Entry = TypeVar("Entry")

_NOT_IN_AN_ID = str.maketrans(dict.fromkeys([*":[]", *map(chr, range(32))], "_"))


@dataclass(frozen=True)
class Planned:
    rule: Rule
    label: str = ""
    position: int = 0

    @property
    def name(self) -> str:
        return f"{self.rule.id}[{self.label}]" if self.label else self.rule.id

    def entry(self, settings: Target) -> Any:
        """The declared call, read or the like. It is looked up late, because a fixture's values and {tmp} change it."""
        return list(self.rule.each(settings).values())[self.position] if self.rule.each else None


def planned(settings: Target) -> Iterator[Planned]:
    transport = settings.stated_transport
    for rule in sorted(catalogue().values(), key=lambda rule: (rule.layer, rule.order, rule.id)):
        fits = (transport is None or transport in rule.transports) and (rule.when is None or rule.when(settings))
        if rule.function and fits and not is_ignored(rule, settings):
            if rule.each:
                yield from (Planned(rule, label, position) for position, label in enumerate(rule.each(settings)))
            else:
                yield Planned(rule)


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
