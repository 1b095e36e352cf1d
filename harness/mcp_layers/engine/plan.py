"""The built-in items of a target, in the order in which they run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcp_layers.engine.findings import is_ignored
from mcp_layers.engine.registry import Rule, catalogue
from mcp_layers.model.settings import Target


@dataclass(frozen=True)
class Planned:
    rule: Rule
    label: str = ""
    position: int = 0

    @property
    def name(self) -> str:
        return f"{self.rule.id}[{self.label}]" if self.label else self.rule.id

    def entry(self, settings: Target) -> Any:
        """Return the declared call, read or the like, in these settings."""
        return list(self.rule.each(settings).values())[self.position] if self.rule.each else None


def _position(rule: Rule) -> tuple[object, ...]:
    assert rule.function
    return rule.layer, rule.phase, rule.is_users, rule.function.__module__, rule.function.__code__.co_firstlineno


def _is_left_out(rule: Rule, settings: Target) -> bool:
    """One item reports all of our rules of layer 1, so it runs while any of them is wanted."""
    if rule.layer != "layer1":
        return is_ignored(rule, settings)
    ours = [other for other in catalogue().values() if other.layer == "layer1" and other.blames_server and not other.is_users]
    return all(is_ignored(other, settings) for other in (ours if rule in ours else [rule]))


def planned(settings: Target) -> Iterator[Planned]:
    transport = settings.stated_transport
    for rule in sorted((rule for rule in catalogue().values() if rule.function), key=_position):
        fits = (transport is None or transport in rule.transports) and (rule.when is None or rule.when(settings))
        if fits and not _is_left_out(rule, settings):
            if rule.each:
                yield from (Planned(rule, label, position) for position, label in enumerate(rule.each(settings)))
            else:
                yield Planned(rule)
