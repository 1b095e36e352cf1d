"""What a watch does only once, and how that went: calls that are not known to be harmless, and questions to a live model."""

from dataclasses import dataclass, field

from mcp_layers.model.labels import calls_of
from mcp_layers.model.problem import Spared
from mcp_layers.model.result import Item, TargetResult
from mcp_layers.model.settings import Target
from mcp_layers.plugin.later_round import LaterRound, digest, identities
from mcp_layers.report.wording import item_name

_JUDGED = ("passed", "failed", "error", "skipped")


@dataclass
class Memory:
    """Each round fills one in, and the loop adds them up. A key names an item, whatever else has been edited."""

    calls_made: dict[str, set[str]] = field(default_factory=dict)
    has_asked_the_model: bool = False
    has_a_gap: bool = False
    """A round has ended without saying what it did, so it may have done anything."""
    failures: dict[str, str | None] = field(default_factory=dict)
    """By key, for each item that has been judged, the message with which it last failed, or None."""
    spared: dict[str, str] = field(default_factory=dict)
    """By key, the names of the items that the latest round did not repeat."""

    def note(self, result: TargetResult, settings: Target) -> None:
        calls, identity_of = calls_of(settings), identities(settings)
        label_of = {f"calls.declared[{label}]": label for label in calls}
        denials = {one.item: one.message for one in reversed(result.findings) if one.effect in ("fails", "stops")}
        for item in result.items:
            key = item.id
            label = label_of.get(item_name(item))
            if label is not None:
                # A pass says nothing of an expectation that has been edited since.
                key = digest([result.name, identity_of[label], calls[label].model_dump()])
                if _may_have_been_sent(item, calls[label].tool, result):
                    self.calls_made.setdefault(result.name, set()).add(identity_of[label])
            if Spared.explains(item.reason):
                self.spared[key] = f"{item_name(item)} of {result.name}"
            elif item.outcome in _JUDGED:
                self.failures[key] = denials.get(item.id)
        self.has_asked_the_model |= result.facts.model == "live"

    def add(self, latest: "Memory") -> None:
        for name, calls in latest.calls_made.items():
            self.calls_made.setdefault(name, set()).update(calls)
        self.has_asked_the_model |= latest.has_asked_the_model
        self.has_a_gap |= latest.has_a_gap
        self.failures |= latest.failures
        self.spared = latest.spared

    def open_doubts(self) -> list[str]:
        """Return a sentence for each item that the latest round spared although it has not passed."""
        doubts = []
        for key, name in self.spared.items():
            if key not in self.failures:
                doubts.append(f"Not run, and it has not been judged as it now stands: {name}")
            elif self.failures[key] is not None:
                doubts.append(f"Not run again, and it failed when it last ran: {self.failures[key]}")
        return doubts

    def next_round(self, first: list[str]) -> LaterRound:
        made = {name: sorted(calls) for name, calls in self.calls_made.items()}
        return LaterRound(
            first=first, calls_made=made, has_asked_the_model=self.has_asked_the_model, repeats_nothing=self.has_a_gap
        )


def _may_have_been_sent(item: Item, tool: str, result: TargetResult) -> bool:
    if item.outcome == "missing":
        return True
    return item.outcome != "deselected" and tool in result.facts.tools.get("called", [])
