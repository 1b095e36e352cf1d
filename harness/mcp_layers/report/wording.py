"""What every report says about a result, so that they all say the same."""

import re
from collections import Counter

from mcp_layers.model.problem import Spared, counted
from mcp_layers.model.result import STAGES, Finding, Item, Rank, Result, Stage, TargetResult, Verdict
from mcp_layers.model.settings import matches_any

STAGE_NAMES: dict[Stage, str] = {"setup": "setup", "layer1": "layer 1", "layer2": "layer 2", "layer3": "layer 3"}
COLUMNS: dict[Stage, str] = {"setup": "setup", "layer1": "layer 1 unit", "layer2": "layer 2 protocol", "layer3": "layer 3 agent"}

_LOOK_AT_LAYER: dict[Stage, str] = {
    "setup": "how it is built and started",
    "layer1": "the logic of its tools, and its own tests",
    "layer2": "what this check requires of it",
    "layer3": "the schema, the prompt, the model and the adapter",
}
_REGISTRATION = "how its tools are registered"
_RESULT = "what the tool returns"
# By a check's id, or else its area.
_LOOK_AT = {
    "build": "the output of its build",
    "start": "how it is started, and its log",
    "unit": "how its tests are run",
    "unit.tests-pass": "the failed test, and the logic that it tests",
    "stdio": "how it uses stdin and stdout",
    "http": "its HTTP transport, and any proxy before it",
    "sse": "its event stream, and any proxy before it",
    "auth": "its authorization, and the target's headers",
    "tasks": "how it starts, keeps and ends its tasks",
    "apps": "the pages that its tools name",
    "jsonrpc": "how it reads and writes JSON-RPC messages",
    "messages": "the messages that it sends",
    "handshake": "how it is reached, and how it opens a session",
    "capabilities": "the capabilities that it declares",
    "lists": "how it answers a request for a list",
    "server": "its log, and the last message that it was sent",
    "server.many-clients": "what its clients or copies share",
    "server.within-limits": "the size of what it sends",
    "conditions.other-clients": "the state that its clients share",
    "conditions.client-leaves": "what it does when a client goes away",
    "conditions.any-delivery": "how it reads a request",
    "soak": "what it keeps, and what it lets time out",
    "overlap": "the state that its calls share",
    "client": "what this client makes of its replies",
    "typescript": "what the TypeScript SDK makes of its replies",
    "java": "what the Java SDK makes of its replies",
    "results": "what its handlers return",
    "content": "what its handlers return",
    "resources": "its resources",
    "prompts": "its prompts",
    "caching": "what it says about caching its results",
    "cancellation": "what it does when a request is cancelled",
    "completion": "how it completes arguments",
    "discover": "how it answers server/discover",
    "input": "how it asks the client for input",
    "logging": "the log messages that it sends",
    "meta": "how it reads a request's _meta",
    "pagination": "the cursors of its lists",
    "ping": "how it answers a ping",
    "progress": "the progress that it reports",
    "stateless": "how it serves a client that has no session",
    "subscriptions": "how it serves subscriptions",
    "test": "what your test expects of it",
    "tools": "the definitions of its tools",
    "tools.some-offered": _REGISTRATION,
    "tools.expected-offered": _REGISTRATION,
    "tools.listed-callable": _REGISTRATION,
    "tools.names-unique": _REGISTRATION,
    "tools.output-fits-schema": f"{_RESULT}, and at its outputSchema",
    "tools.result-sendable": _RESULT,
    "calls": "the tool's code, and at what the call expects",
    "calls.every-revision": "what it does differently on that revision",
    "calls.from-scenario": "how the tool handles the model's arguments",
    "behaviour": "what the tool does in these calls",
    "upstream": "what it does when its API fails",
    "inputs": "how the tool handles these arguments",
    "contract": "what changed since its contract was saved",
    "gate.tool-tokens": "the length of its tools' descriptions and schemas",
    "contract.same-results": "what changed in the tool since its calls were saved",
    "schema": "the schemas of its tools",
    "adapter": "what the adapter makes of its schemas and results",
    "selection": "its tools' descriptions, the prompt and the model",
    "arguments": "the tool's schema, the prompt and the model",
    "answer": "the tool's result, the prompt and the model",
}
# The same for what stops the judgement, where the name after the dot can decide too.
_STOPPED_BY = {
    "harness": "this is a bug in mcp-layers",
    "possible": "this machine lacks something that the run needs",
    "installed": "this machine lacks something that the run needs",
    "contract": "a file that `snapshot` has saved cannot be used",
    "auth.login-possible": "the login could not be completed",
    "auth": "it wants credentials that this run does not have",
    "http.rate-limit-ends": "a rate limit did not end",
    "sandbox": "the sandbox stood in its way",
    "upstream": "the stand-in for its API lacks something",
    "calls.reached": "the call did not reach it",
    "fixture": "a fixture did not work",
    "test": "your own test or check could not run",
    "endpoint.recording-current": "the model's recording does not fit this run",
    "endpoint": "the model's endpoint did not do its part",
}
_CRASHES = [
    "server.stays-up",
    "server.answers",
    "overlap.all-answered",
    "cancellation.survived",
    "inputs.handled",
    "behaviour.failures-explained",
]
_WRONG_RESULTS = [
    *("calls.*", "behaviour.*", "upstream.*", "conditions.*", "soak.*", "overlap.results-right", "test.passes"),
    *("unit.tests-pass", "resources.declared", "prompts.declared", "prompts.arguments-used", "resources.templates-decoded"),
    *("tools.read-only-changes-nothing", "tools.some-call-succeeds", "tools.output-fits-schema", "tools.result-sendable"),
    *("inputs.search", "content.*", "pagination.no-repeats", "results.keep-secrets"),
]
_OPEN_DOORS = ["auth.*", "http.origin-checked", "http.host-checked", "input.state-verified", "input.no-secrets-in-forms"]
_BROKEN_CLIENTS = ["client.*", "java.*", "typescript.*", "adapter.*", "hosts.*", "inputs.*"]
_BY_WORTH = (_CRASHES, _WRONG_RESULTS, _OPEN_DOORS, _BROKEN_CLIENTS)
_EXPLANATIONS = 3
_NOT_RUN = {"skipped": "nothing to judge", "blocked": "blocked", "deselected": "not selected", "missing": "never reported"}


def area(finding: Finding) -> str:
    return finding.check.partition(".")[0]


def denies(finding: Finding) -> bool:
    """Whether the finding keeps its target from passing."""
    return finding.effect in ("fails", "stops", "incomplete")


def denials(target: TargetResult) -> list[Finding]:
    """The findings that keep the target from passing: its cause, then the others by layer and rank."""
    found = filter(denies, target.findings)
    return sorted(found, key=lambda f: (f != target.cause, STAGES.index(f.layer), f.effect != "fails", not f.item, f.rank))


def warnings(target: TargetResult) -> list[Finding]:
    """The warnings in order of worth."""
    return sorted((finding for finding in target.findings if finding.effect == "none" and finding.severity != "note"), key=worth)


def worth(finding: Finding) -> int:
    """The place of a warning's kind in `_BY_WORTH`. Lower is graver."""
    return next((place for place, checks in enumerate(_BY_WORTH) if matches_any(finding.check, checks)), len(_BY_WORTH))


def looks_like_a_bug(finding: Finding) -> bool:
    """Whether it is a crash or a wrong result, which no summary may leave out."""
    return matches_any(finding.check, [*_CRASHES, *_WRONG_RESULTS])


def explanations(finding: Finding, target: TargetResult) -> list[Finding]:
    """If an SDK's client has failed, the findings of the rules which know what that SDK refuses."""
    sdk = re.match(r"(\w+)@(\d+)", finding.subject)
    if not sdk or area(finding) != "client" or finding.effect == "stops":
        return []
    known = [other for other in target.findings if area(other) == sdk[1]]
    # Such a rule is only a note if the present version of the SDK takes what it has found.
    return [other for other in known if other.severity != "note" or sdk[2] == "1"][:_EXPLANATIONS]


def fields(finding: Finding, target: TargetResult | None = None) -> dict[str, str]:
    reasons = explanations(finding, target) if target else []
    named = {
        "at": finding.place,
        "expected": finding.expected,
        "actual": finding.actual,
        "see also": "\n".join(f"{one.check}: {one.message}" + (f" ({one.actual})" if one.actual else "") for one in reasons),
        "hint": " ".join(filter(None, dict.fromkeys([*(reason.hint for reason in reasons), finding.hint]))),
        "rerun": finding.rerun,
    }
    return {label: text for label, text in named.items() if text}


def asked_for(result: Result) -> list[TargetResult]:
    """The targets, without those that the command line left out."""

    def left_out(target: TargetResult) -> bool:
        return not target.cause and {item.outcome for item in target.items} == {"deselected"}

    return [target for target in result.targets if not left_out(target)]


def item_name(item: Item) -> str:
    return item.id.partition(f"::{item.layer}::")[2] or item.id


def why_not_run(item: Item, target: TargetResult) -> str:
    if Spared.explains(item.reason):
        return f"not run: {Spared.REASON}"
    if item.outcome == "deselected" and item.reason:
        return f"not run: {item.reason}"
    state = _NOT_RUN.get(item.outcome, "stopped by a fault that is reported at another check")
    return f"{state}: {reason}" if (reason := item.reason or target.facts.unavailable) else state


def cell(target: TargetResult, stage: Stage) -> str:
    """A cell of the table of targets by layers."""
    status = target.layers.get(stage, "not_run")
    if status in ("failed", "error"):
        return status.upper()
    if target.verdict == "incomplete" and target.layer == stage:
        return "INCOMPLETE"
    if status != "passed":
        return status.replace("_", " ")
    if stage == "setup":
        return "ok"
    passed = [item for item in target.items if item.layer == stage and item.outcome == "passed"]
    own = sum(item.check == "test.passes" for item in passed)
    if own == len(passed) and own:
        return f"{counted(own, 'test')} of yours passed"
    ours = f"{len(passed) - own} passed"
    if stage == "layer1" and target.facts.unit_tests:
        tests = Counter(test.outcome for test in target.facts.unit_tests)
        ours = ", ".join(f"{tests[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped") if tests[outcome])
    elif any(item.layer == stage and item.check == "unit.tests-pass" for item in target.items):
        ours = "passed"  # Without XML, the number of tests is not known.
    return f"{ours} + {counted(own, 'test')} of yours" if own else ours


def headline(target: TargetResult) -> tuple[str, str]:
    """The verdict of a target that has a cause, and where to look."""
    cause = target.cause
    assert cause is not None
    stage = STAGE_NAMES[cause.layer]
    if target.verdict == "error":
        names = (cause.check, cause.check.partition(".")[2], area(cause))
        reason = next((_STOPPED_BY[name] for name in names if name in _STOPPED_BY), "something else stopped the run")
        return f"{target.name} could not be judged at {stage}.", f"The server is not blamed: {reason}."
    if target.verdict == "incomplete":
        reason = "What the gate requires did not run" if area(cause) == "gate" else "Planned checks gave no result"
        return f"{target.name} is incomplete at {stage}.", f"{reason}, so this is not a pass."
    if area(cause) == "baseline":
        return f"{target.name} fails at {stage}.", "An accepted fault is gone, so look at the baseline."
    place = _LOOK_AT.get(cause.check) or _LOOK_AT.get(area(cause), _LOOK_AT_LAYER[cause.layer])
    # A wrong result can be a fault of logic, so unit tests that pass rule nothing out.
    opening = "Look" if cause.layer == "layer2" and cause.rank == Rank.CALL else _ruled_out(target, cause.layer)
    return f"{target.name} fails at {stage}.", f"{opening} at {place}."


def _ruled_out(target: TargetResult, stage: Stage) -> str:
    def clean(layer: Stage) -> bool:
        accepted = any(finding.layer == layer and finding.effect == "accepted" for finding in target.findings)
        return target.layers.get(layer) == "passed" and not accepted

    if stage == "layer2" and clean("layer1"):
        return "Its unit tests pass, so look"
    if stage == "layer3" and clean("layer2"):
        return "A direct client finds no fault, so look"
    return "Look"


def is_empty_shard(result: Result) -> bool:
    """With more shards than targets, some have nothing to judge. That is no failure: the merge decides."""
    return result.shard is not None and not result.targets


def title(result: Result) -> str:
    """The whole run's verdict, in a word or two."""
    verdicts = {target.verdict for target in result.targets}
    if result.passed:
        return "Passed in part" if result.partial or result.shard else "Passed"
    if is_empty_shard(result):
        return "Empty shard"
    if "failed" in verdicts:
        return "Failed"
    return "Incomplete" if "error" not in verdicts and ("incomplete" in verdicts or result.missing_shards) else "Not judged"


def knows_which_tools_worked(target: TargetResult) -> bool:
    """A result of version 0.2 or older says only which tools were called."""
    facts = target.facts
    return "succeeded" in facts.tools or bool(facts.tool_records) or not facts.tools_called


def covered(result: Result) -> str:
    """What a pass covers, as the words that follow the title. Empty for a run that did not pass."""
    if not result.passed:
        return ""
    targets = [target for target in result.targets if target.verdict == "passed"]
    offered = called = worked = 0
    for target in targets:
        tools = target.facts.tools
        names = set(tools.get("offered") or target.facts.tools_called)
        offered += len(names)
        called += len(names & target.facts.tools_called)
        worked += len(names & {*tools.get("succeeded", []), *tools.get("verified", [])})
    if not called and not worked:
        return ", but no tool was called"
    if not all(map(knows_which_tools_worked, targets)):
        return f": {called:,} of {counted(offered, 'tool')} called"
    return f": {worked:,} of {counted(offered, 'tool')} gave a result" if worked else ", but no tool gave a result"


def outcome(result: Result) -> str:
    """The whole run, in a few words."""
    verdicts = Counter(target.verdict for target in asked_for(result))
    words: dict[Verdict, str] = {
        "failed": "failed",
        "error": "could not be judged",
        "incomplete": "incomplete",
        "passed": "passed",
        "not_run": "not run",
    }
    counts = ", ".join(f"{verdicts[verdict]} {word}" for verdict, word in words.items() if verdict in verdicts)
    return f"{counted(verdicts.total(), 'target')}: {counts}" if counts else "no targets"


def run_fault(result: Result) -> str:
    """Why the run does not pass, when that is no single target's doing."""
    if result.missing_shards:
        shards = ", ".join(f"{shard.index}/{shard.count}" for shard in result.missing_shards)
        return f"The run is incomplete: there is no result from shard {shards}."
    if all(target.verdict == "not_run" for target in result.targets) and not is_empty_shard(result):
        return "No target was judged, so this is not a pass."
    return ""


def run_notes(result: Result) -> list[str]:
    """What a pass does not cover."""
    notes = []
    if result.shard:
        notes.append(f"This is shard {result.shard.index}/{result.shard.count}. `mcp-layers merge` gives the whole verdict.")
    if result.partial:
        notes.append("The run was partial: only the selected checks ran.")
    if spared := [item for target in result.targets for item in target.items if Spared.explains(item.reason)]:
        notes.append(f"{counted(len(spared), 'check')} not run: {Spared.REASON}.")
    scripted = [target.name for target in result.targets if target.facts.model == "scripted"]
    if scripted and any(target.facts.model in ("live", "replayed") for target in result.targets):
        notes.append(f"Layer 3 had a real model, except for {counted(len(scripted), 'target')}.")
    elif scripted:
        notes.append("Layer 3 ran without a real model, so no model's choice was tested.")
    return notes
