"""The verdict rule: it compares a target's plan with what was reported. "Nothing was red" is not a pass."""

import re
from collections.abc import Iterator

from mcp_layers.model.problem import percent
from mcp_layers.model.result import (
    LAYERS,
    STAGES,
    Accepted,
    Coverage,
    Effect,
    Facts,
    Finding,
    Item,
    Rank,
    Stage,
    Status,
    TargetResult,
    Verdict,
)
from mcp_layers.model.settings import Gate
from mcp_layers.model.tools_at_fault import failing_tools

_DECLARED = ("calls.declared", "resources.declared", "prompts.declared")
_FROM_SCENARIOS = ("selection.", "arguments.", "answer.", "calls.from-scenario", "schema.endpoint-accepts")
_MODELS_CHOICES = ("selection.", "arguments.expected", "answer.given")
_PRECEDENCE: dict[Effect, Verdict] = {"fails": "failed", "stops": "error", "incomplete": "incomplete"}
_STILL_BLOCKS = "An accepted fault still blocks what depends on it. Fix it, or remove what it blocks from the configuration."


def judge(target: TargetResult, gate: Gate | None = None) -> TargetResult:
    """The target with its verdict, from its items, findings and facts. Judging it again gives the same."""
    reported = [finding for finding in target.findings if finding.item]
    target = target.model_copy(update={"findings": reported, "facts": _without_failing_tools(target.facts, reported)})
    findings = [*reported, *_unreported(target), *_stale(target), *(_unmet(target, gate) if gate else ())]
    target = target.model_copy(update={"findings": findings})
    layers = {stage: _status(target, stage) for stage in STAGES}
    for effect, verdict in _PRECEDENCE.items():
        if causes := [finding for finding in findings if finding.effect == effect]:
            cause = _cause(causes)
            return target.model_copy(update={"verdict": verdict, "layer": cause.layer, "cause": cause, "layers": layers})
    ran = any(layers[layer] == "passed" for layer in LAYERS) and not target.facts.unavailable
    return target.model_copy(update={"verdict": "passed" if ran else "not_run", "layer": None, "cause": None, "layers": layers})


def _without_failing_tools(facts: Facts, findings: list[Finding]) -> Facts:
    """One call that gives what is declared does not verify a tool of which another is wrong."""
    failing = failing_tools(findings, set(facts.tools.get("offered", [])))
    verified = facts.tools.get("verified", [])
    if failing.isdisjoint(verified):
        return facts
    return facts.model_copy(update={"tools": {**facts.tools, "verified": [name for name in verified if name not in failing]}})


def _cause(findings: list[Finding]) -> Finding:
    """A failing declared call is what the author cares about. It outranks a probe of ours, unless that explains it."""
    declared = {finding.subject for finding in findings if finding.check in _DECLARED}

    def is_aside(finding: Finding) -> bool:
        return bool(declared) and finding.from_probe and finding.rank > Rank.BYTES and finding.subject not in declared

    return min(findings, key=lambda finding: (not finding.item, _position(finding), is_aside(finding), finding.rank))


def _position(finding: Finding) -> float:
    # The order is build, layer 1, start, layer 2, layer 3.
    return 1.5 if finding.check.startswith("start.") else STAGES.index(finding.layer)


def _status(target: TargetResult, stage: Stage) -> Status:
    items = [item for item in target.items if item.layer == stage]
    outcomes = {item.outcome for item in items}
    effects = {finding.effect for finding in target.findings if finding.layer == stage}
    ids = {item.id for item in items}
    if stage == "layer3" and any(f.layer == "layer2" and f.effect == "fails" and f.item in ids for f in target.findings):
        return "blocked"
    if "fails" in effects:
        return "failed"
    if "stops" in effects:
        return "error"
    if not items:
        return "not_run" if stage == "setup" else "not_configured"
    if "blocked" in outcomes:
        return "blocked"
    return "passed" if "passed" in outcomes and "missing" not in outcomes else "not_run"


def _own(check: str, layer: Stage, effect: Effect, message: str, **texts: str) -> Finding:
    finding = Finding(check=check, layer=layer, severity="error", effect=effect, message=message, rank=Rank.CONSEQUENCE)
    return finding.model_copy(update=texts)


def _unreported(target: TargetResult) -> Iterator[Finding]:
    # An item that did not pass is explained only by a finding that already denies the pass.
    explained = any(finding.effect in _PRECEDENCE for finding in target.findings)
    unjudged = ("missing",) if explained else ("missing", "blocked", "failed", "error")
    if lost := [item for item in target.items if item.outcome in unjudged]:
        first = min(lost, key=lambda item: STAGES.index(item.layer))
        is_blocked = first.outcome == "blocked"
        yield _own(
            "run.complete",
            first.layer,
            "incomplete",
            f"{len(lost)} of the planned checks {'could not run' if is_blocked else 'never reported'}, from {first.id} on",
            actual=first.reason or "the run was interrupted, or its process died",
            hint=_STILL_BLOCKS if is_blocked else "",
        )


def _stale(target: TargetResult) -> Iterator[Finding]:
    for entry in target.baseline:
        if _has_looked_for(entry, target) and not any(entry.covers(finding) for finding in target.findings):
            yield _own(
                "baseline.current",
                entry.layer,
                "fails",
                f"the baseline is stale: it accepts {entry.title}, which is no longer found",
                subject=entry.title,
                hint="Remove the entry, so that the fault cannot come back unnoticed. `mcp-layers baseline` does that.",
            )


def _has_looked_for(entry: Accepted, target: TargetResult) -> bool:
    """Whether this run would have found the entry's fault, if it were still there."""
    # A finding can depend on the traffic of any item, so only a layer that ran in full shows that it is gone.
    outcomes = {item.outcome for item in target.items if item.layer == entry.layer}
    if "passed" not in outcomes or not outcomes <= {"passed", "failed", "skipped"}:
        return False
    if entry.title in target.facts.excused:
        return False
    ran = [item for item in target.items if item.outcome in ("passed", "failed")]
    explored = target.facts.explored
    if entry.found_with and entry.found_with.sandbox and not (explored and explored.in_sandbox and not explored.ended_early):
        return False
    if entry.found_with:
        return any(item.check == entry.found_by and item.options and item.options.include(entry.found_with) for item in ran)
    # An entry that a person has written does not say what finds it, but its check and subject may.
    client = re.match(r"\w+@\d+", entry.subject)
    if client and entry.check.startswith("client."):
        return any(f"[{client[0]}." in item.id for item in ran)
    if target.facts.model in ("scripted", "stale") and entry.check.startswith(_MODELS_CHOICES):
        return False
    own = [item for item in target.items if _reports(item, entry)]
    return not own or any(item in ran for item in own)


def _reports(item: Item, entry: Accepted) -> bool:
    if entry.check == item.check == "test.passes":
        return item.id.partition("::")[2] == entry.subject.partition("::")[2]
    if entry.check.startswith("soak."):
        return item.check.startswith("soak.")
    return item.check == ("selection.expected" if entry.check.startswith(_FROM_SCENARIOS) else entry.check)


def _unmet(target: TargetResult, gate: Gate) -> Iterator[Finding]:
    if any(finding.effect in _PRECEDENCE for finding in target.findings):
        return
    hint = "To run layers as separate jobs, give each --mcp-no-gate and let `mcp-layers merge` apply the gate."
    for layer in gate.layers:
        status = _status(target, layer)
        if status != "passed" or any(item.outcome == "deselected" for item in target.items if item.layer == layer):
            state = "ran only in part" if status == "passed" else "is " + status.replace("_", " ")
            message = f"the gate requires layer {layer[-1]}, which {state}"
            yield _own("gate.layers", layer, "incomplete", message, actual=target.facts.unavailable, hint=hint)
        elif layer in target.ignored:
            yield _own(
                "gate.layers",
                layer,
                "incomplete",
                f"the gate requires layer {layer[-1]}, and `ignore` or `severity` waives a part of what you declared",
                actual=f"ignored or lowered: {', '.join(target.ignored[layer])}",
                hint="Take that check out of there. To put up with a fault that it finds, accept the fault in a baseline.",
            )
    facts = target.facts
    if gate.model and not (facts.scenarios and facts.model in ("live", gate.model)):
        actual = f"the model was {facts.model}" if facts.model not in (None, "live", gate.model) else "no scenario ran"
        if facts.model == "stale":
            actual = "the recording could not be replayed"
        yield _own("gate.model", "layer3", "incomplete", f"the gate requires a {gate.model} model", actual=actual)
    if gate.lines:
        yield from _too_few_lines(facts.coverage, gate.lines)
    if gate.tool_tokens:
        yield from _too_many_tokens(target, gate.tool_tokens)
    if gate.verified:
        offered = facts.tools.get("offered", [])
        unverified = sorted(set(offered) - set(facts.tools.get("verified", [])))
        verified = len(offered) - len(unverified)
        if not offered or verified / len(offered) < gate.verified:
            hint = "Declare a call with an expectation for each of them, or call it in a test."
            if any(item.outcome == "deselected" and item.check in ("calls.declared", "test.passes") for item in target.items):
                hint = "This run left out declared calls or tests that may verify them. Run everything, or add --no-gate."
            yield _own(
                "gate.verified",
                "layer2",
                "incomplete",
                f"the gate requires {gate.verified:.0%} of the tools verified, and {verified} of {len(offered)} are",
                actual=f"not verified: {', '.join(unverified[:20])}" if offered else "no tools were listed",
                hint=hint,
            )


def _too_many_tokens(target: TargetResult, most: int) -> Iterator[Finding]:
    facts, allowed = target.facts, f"the gate allows the tool list {most:,} tokens"
    was_counted = any(item.check == "schema.token-cost" and item.outcome in ("passed", "skipped") for item in target.items)
    if facts.tool_tokens > most:
        yield _own(
            "gate.tool-tokens",
            "layer3",
            "fails",
            f"{allowed}, and it adds about {facts.tool_tokens:,} to each request",
            hint="Shorten descriptions and schemas, offer fewer tools, or raise `tool_tokens` under [gate].",
        )
    elif not (facts.tool_tokens or was_counted):
        actual = facts.unavailable or "schema.token-cost, which counts them in layer 3, did not run"
        yield _own("gate.tool-tokens", "layer3", "incomplete", f"{allowed}, and they were not counted", actual=actual)


def _too_few_lines(coverage: Coverage | None, share: float) -> Iterator[Finding]:
    required = f"the gate requires {100 * share:g}% of the server's lines reached"
    if not (coverage and coverage.lines):
        reason = coverage.not_measured if coverage else "the server was not started with --coverage"
        yield _own("gate.lines", "layer2", "incomplete", f"{required}, and they were not measured", actual=reason)
    elif coverage.reached / coverage.lines < share:
        worst = sorted((file for file in coverage.files if file.missed), key=lambda file: -len(file.missed))[:5]
        yield _own(
            "gate.lines",
            "layer2",
            "incomplete",
            f"{required}, and {percent(coverage.reached, coverage.lines)} are ({coverage.reached:,} of {coverage.lines:,})",
            actual="not reached: " + ", ".join(f"{len(file.missed)} in {file.path}" for file in worst),
            hint="The HTML report shows those lines. Declare a call that reaches them, or make one in a test.",
        )
