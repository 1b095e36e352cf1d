"""What the page says of each tool."""

from collections import defaultdict
from typing import Any

from mcp_layers.model.result import Reach, TargetResult, ToolRecord, ToolUse
from mcp_layers.model.tools_at_fault import failing_tools, tools_of
from mcp_layers.report import wording

_USES: dict[ToolUse, str] = {
    "callable": "may be sent any arguments",
    "adapter": "called through the adapter",
    "model": "picked by a model",
}
_CALLERS = {"calls.declared": "declared", "test.passes": "by a test of yours"}


def rows(target: TargetResult) -> list[dict[str, Any]]:
    """Return a row for each tool, in the server's order. It has the positions of its findings among the target's."""
    facts = target.facts
    offered = facts.tools.get("offered", [])
    used = {use: set(names) for use, names in facts.tools.items()}
    found: dict[str, list[int]] = defaultdict(list)
    for position, finding in enumerate(target.findings):
        for name in tools_of(finding, used.get("offered", set())):
            found[name].append(position)
    called, explored = facts.tools_called, facts.explored or Reach()
    failing = failing_tools(target.findings, used.get("offered", set()))

    def state(name: str) -> str:
        if name in failing:
            return "failing"
        if name in used.get("verified", ()):
            return "verified"
        if name in used.get("succeeded", ()):
            return "succeeded"
        if name not in called:
            return "never"
        return "errors" if wording.knows_which_tools_worked(target) else "called"

    def not_reached(name: str) -> list[str]:
        if name in explored.not_reached and name not in used.get("succeeded", ()):
            return [f"A result. The last call that we made up got: {explored.not_reached[name]}"]
        if name in called:
            return [f"No call that worked had {what}." for what in explored.arguments_not_reached.get(name, [])]
        if name in used.get("allowable", ()):
            return ["Nothing called it. Declare a call, or add it to `allow` if any call of it is harmless."]
        return ["Nothing called it."]

    return [
        {
            "name": name,
            "state": state(name),
            "uses": [words for use, words in _USES.items() if name in used.get(use, ())],
            "findings": found[name],
            "not_reached": not_reached(name),
        }
        for name in offered
    ]


def story(record: ToolRecord, checks: dict[str, str]) -> dict[str, Any]:
    """Return the definition and the calls, each with who made it. `checks` has the check of each item."""
    calls = [
        call.model_dump(exclude={"item"}) | {"by": _CALLERS.get(checks.get(call.item, ""), "by a check")} for call in record.calls
    ]
    return {"definition": record.definition, "calls": calls}
