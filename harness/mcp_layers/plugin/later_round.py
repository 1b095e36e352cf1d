"""What the loop of `check --watch` tells a round of the rounds before it."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping

from pydantic import Field

from mcp_layers.model.labels import calls_of
from mcp_layers.model.result import Record
from mcp_layers.model.settings import Target


class LaterRound(Record):
    first: list[str] = Field(default_factory=list)
    """The targets that go before the others."""
    only: list[str] = Field(default_factory=list)
    """If there are any, the ids of the only items to run."""
    calls_made: dict[str, list[str]] = Field(default_factory=dict)
    """For each target, the identities of the declared calls that have been sent."""
    has_asked_the_model: bool = False
    repeats_nothing: bool = False
    """Take every call for made, and the model for asked."""

    def labels_made(self, targets: Mapping[str, Target]) -> dict[str, list[str]]:
        """Return the labels that those calls have now. A target that has vanished may only have been renamed."""
        of_vanished = [call for name, calls in self.calls_made.items() if name not in targets for call in calls]
        labels = {}
        for name, target in targets.items():
            made = {*self.calls_made.get(name, ()), *of_vanished}
            labels[name] = [label for label, identity in identities(target).items() if self.repeats_nothing or identity in made]
        return labels


def identities(target: Target) -> dict[str, str]:
    """Return, by label, a name for what each declared call sends. Unlike a label, it survives an edit of the other calls."""
    seen: Counter[str] = Counter()
    found = {}
    for label, call in calls_of(target).items():
        sent = digest([call.tool, call.arguments, sorted(call.arguments_from)])
        seen[sent] += 1
        found[label] = f"{sent} {seen[sent]}"
    return found


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]
