"""The table of which clients work, for the targets that name some."""

import re
from dataclasses import dataclass

from mcp_layers.model.result import TargetResult
from mcp_layers.report.wording import item_name

STEPS = {"connects": "connect", "lists": "list", "calls": "call"}
_WORDS = {"passed": "passed", "failed": "FAILED", "error": "ERROR", "skipped": "skipped"}


@dataclass(frozen=True)
class Row:
    target: str
    client: str
    states: list[str]
    """For each of STEPS, an item's outcome or "not_run"."""

    @property
    def words(self) -> list[str]:
        return [_WORDS.get(state, "not run") for state in self.states]


def rows(targets: list[TargetResult]) -> list[Row]:
    return [row for target in targets for row in _rows_of(target)]


def _rows_of(target: TargetResult) -> list[Row]:
    steps: dict[str, dict[str, str]] = {}
    for item in target.items:
        if found := re.fullmatch(rf"client\.({'|'.join(STEPS)})(?:\[(.+)\])?", item_name(item)):
            # A baseline or a lower severity lets the item pass, but the client still does not work.
            fails = item.outcome == "passed" and any((one.item, one.check) == (item.id, item.check) for one in target.findings)
            state = "failed" if fails else item.outcome if item.outcome in _WORDS else "not_run"
            steps.setdefault(found[2] or "fastmcp", {})[found[1]] = state
    # Layer 3 also uses the FastMCP client, and makes calls with it although none is declared.
    in_layer3 = {item.id for item in target.items if item.layer == "layer3"}
    for step in STEPS:
        if any(one.check == f"client.{step}" and one.item in in_layer3 for one in target.findings):
            steps.setdefault("fastmcp", {})[step] = "failed"
    ran = [name for name, states in steps.items() if {*states.values()} != {"not_run"}]
    shown = steps if {*ran} - {"fastmcp"} else {}
    return [Row(target.name, name, [states.get(step, "not_run") for step in STEPS]) for name, states in shown.items()]
