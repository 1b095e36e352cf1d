"""The links between a user's question and the answer, and which of them a target's cause breaks."""

from typing import Literal, TypedDict

from mcp_layers.model.result import Finding, Rank, Stage, TargetResult
from mcp_layers.report import wording

State = Literal["broken", "stopped", "sound", "unjudged"]

_BY_LAYER: dict[Stage, str] = {"setup": "server", "layer1": "tool", "layer2": "server", "layer3": "model"}
# By a check's id, or its area.
_BY_NAME = {
    "stdio": "transport",
    "http": "transport",
    "sse": "transport",
    "auth": "transport",
    "calls": "tool",
    "schema.converts": "adapter",
    "adapter": "adapter",
    "answer": "answer",
}
# These are about the run or a user's own test, and say nothing of any link.
_OUTSIDE = ("run", "gate", "baseline", "harness", "test")


class Link(TypedDict):
    name: str
    state: State
    caption: str


def broken_link(cause: Finding) -> str | None:
    area = wording.area(cause)
    if area in _OUTSIDE:
        return None
    if cause.layer == "layer2" and cause.rank == Rank.BYTES:
        return "transport"
    return _BY_NAME.get(cause.check) or _BY_NAME.get(area, _BY_LAYER[cause.layer])


def links(target: TargetResult) -> list[Link]:
    """Empty when the cause lies outside the chain."""
    if not target.cause or not (broken := broken_link(target.cause)):
        return []
    facts = target.facts
    direct = target.layers.get("layer2") == "passed"
    # A fault in what a server said shows that its words arrived, and a fault in a tool's result that the call did.
    rank = target.cause.rank if target.cause.layer == "layer2" and target.verdict == "failed" else 0
    faulty = {broken_link(finding) for finding in target.findings if finding.effect != "none"}
    real_model = facts.model in ("live", "replayed")
    adapted = bool(facts.tools.get("adapter"))
    evidence = {
        "question": (False, ""),
        "model": (broken == "answer" and real_model, facts.model_name if real_model else ""),
        "adapter": (adapted, "LangChain"),
        "transport": (direct or Rank.SHAPE <= rank < Rank.CONSEQUENCE, facts.server.get("transport", "")),
        "server": (direct or rank == Rank.CALL, facts.server.get("name", "")),
        "tool": (target.layers.get("layer1") == "passed" or (direct and bool(facts.tools.get("verified"))), _tool(target)),
        "answer": (False, ""),
    }

    def state(name: str, tested: bool) -> State:
        if name == broken:
            return "broken" if target.verdict == "failed" else "stopped"
        return "sound" if tested and name not in faulty else "unjudged"

    return [Link(name=name, state=state(name, tested), caption=caption) for name, (tested, caption) in evidence.items()]


def _tool(target: TargetResult) -> str:
    offered = target.facts.tools.get("offered", [])
    if target.cause and target.cause.subject in offered:
        return target.cause.subject
    return f"{len(offered):,} offered" if offered else ""
