"""What the reports say of a target besides its findings.

A feature puts its own `Section` in `facts.sections`. Those made here come from facts that the gate or scripts also read.
"""

from collections.abc import Callable

from mcp_layers.model.problem import clip, counted, percent
from mcp_layers.model.result import Facts, Plot, Section, Table, TargetResult, ToolUse

_NAMED = 3
_MOST_POINTS = 120
_MEASURES = {"megabytes": "Memory in MB", "threads": "Threads", "files": "Open files"}


def of(target: TargetResult) -> dict[str, Section]:
    """Return the target's sections by their labels, in the order in which every report shows them."""
    first = {label: make(target) for label, make in _FIRST.items()}
    last = {label: make(target) for label, make in _LAST.items()}
    return {label: section for label, section in (first | target.facts.sections | last).items() if section and section.line}


def _protocol(target: TargetResult) -> Section:
    groups: dict[str, list[str]] = {"agreed": []}
    for asked, agreed in sorted(target.facts.revisions.items(), key=lambda entry: (entry[1] is None, entry[0])):
        answer = "agreed" if agreed == asked else f"offered {agreed} for" if agreed else "refused"
        groups.setdefault(answer, []).append(asked)
    return Section(line="; ".join(f"{answer} {', '.join(asked)}" for answer, asked in groups.items() if asked))


def _tools(target: TargetResult) -> Section | None:
    facts = target.facts
    verified, called = set(facts.tools.get("verified", [])), facts.tools_called
    groups: dict[str, list[str]] = {"verified": [], "only called": [], "never called": []}
    for name in facts.tools.get("offered", []):
        groups["verified" if name in verified else "only called" if name in called else "never called"].append(name)
    if not any(groups.values()):
        return None
    line = ", ".join(f"{len(names)} {state}" for state, names in groups.items() if names or state == "verified")
    never = groups["never called"]
    if never and target.layers.get("layer2") == "passed":
        line += f": {_first_names(never)}{_ways_to_call(facts, never)}"
    return Section(line=line)


def _first_names(names: list[str]) -> str:
    shown = ", ".join(clip(name, 40) for name in names[:_NAMED])
    return f"{shown}, …" if len(names) > _NAMED else shown


def _ways_to_call(facts: Facts, tools: list[str]) -> str:
    """Name only an option that would change something, and so none that is on already."""
    adds: dict[str, ToolUse] = {"--allow-read-only": "read_only", "--allow PATTERN": "allowable"}
    reached = {option: len(set(tools) & set(facts.tools.get(use, []))) for option, use in adds.items()}
    ways = ", ".join(f"{option} can add {count}" for option, count in reached.items() if count)
    return f" ({ways})" if ways else ""


def _explored(target: TargetResult) -> Section | None:
    explored = target.facts.explored
    if not explored:
        return None
    offered = counted(len(target.facts.tools.get("offered", [])), "tool")
    line = f"{len(explored.reached)} of {offered} gave a result, in {counted(explored.calls, 'call')}"
    if explored.not_reached:
        line += f"; not reached: {_first_names(list(explored.not_reached))}"
    if explored.arguments_not_reached:
        line += f"; reached only in part: {_first_names(list(explored.arguments_not_reached))}"
    if explored.ended_early:
        line += f". It ended early, because {explored.ended_early}"
    tools = [[name, error] for name, error in explored.not_reached.items()]
    arguments = [[name, ", ".join(missed)] for name, missed in explored.arguments_not_reached.items()]
    tables = [
        Table(caption="Tools that gave no result", columns=["tool", "its error"], rows=tools),
        Table(caption="Arguments and values that no working call had", columns=["tool", "not reached"], rows=arguments),
    ]
    return Section(line=line, title="Exploration" if tools or arguments else "", parts=[table for table in tables if table.rows])


def _lines(target: TargetResult) -> Section | None:
    coverage = target.facts.coverage
    if not coverage or target.layers.get("setup") == "failed":
        return None
    if not coverage.lines:
        return Section(title="Lines", line=f"not measured: {coverage.not_measured}")
    line = f"{percent(coverage.reached, coverage.lines)} reached"
    line += f" ({coverage.reached:,} of {coverage.lines:,} in {counted(len(coverage.files), 'file')})"
    if coverage.lost:
        line += f", without those of {coverage.lost} of its processes that had to be killed"
    return Section(title="Lines", line=line, parts=[*sorted(coverage.files, key=lambda file: -len(file.missed))])


def _once(target: TargetResult) -> Section | None:
    names = ", ".join(target.facts.not_repeated)
    if not names:
        return None
    return Section(line=f"not repeated: {names}. To test other clients with a harmless call, give it `once = false`")


def _tokens(target: TargetResult) -> Section | None:
    tokens = target.facts.tool_tokens
    return Section(line=f"the tool list adds about {tokens:,} to each request") if tokens else None


def _soak(target: TargetResult) -> Section | None:
    soak = target.facts.soak
    if not soak:
        return None
    sessions = f", {counted(soak.sessions, 'new session')}" if soak.sessions else ""
    line = f"{counted(soak.calls, 'request')}{sessions} in {soak.seconds:.0f} s"
    if soak.tools:
        line += f", calling {', '.join(clip(name, 40) for name in soak.tools)}"
    elif soak.tools is not None and target.facts.tools.get("offered"):
        line += ", calling no tool (declare a call with `once = false`, outside any flow)"
    if not soak.samples:
        return Section(line=line)
    line += f"; memory from {soak.samples[0].megabytes:,.0f} to {soak.samples[-1].megabytes:,.0f} MB"
    samples = [*soak.samples[: -1 : len(soak.samples) // _MOST_POINTS + 1], soak.samples[-1]]
    plots = [
        Plot(
            caption=caption,
            seconds=[sample.seconds for sample in samples],
            values=[getattr(sample, measure) for sample in samples],
            warning=f"grows {soak.growth[measure]}" if measure in soak.growth else "",
        )
        for measure, caption in _MEASURES.items()
    ]
    return Section(title="Soak", line=line, parts=[*plots])


def _model(target: TargetResult) -> Section | None:
    facts = target.facts
    if facts.model == "scripted":
        return Section(line="scripted: fixed calls stood in for a model")
    if facts.model == "stale":
        return Section(line="none: its recording is stale or cannot be read, so no conversation was replayed")
    return Section(line=f"{facts.model_name} ({facts.model})".strip()) if facts.model else None


def _baseline(target: TargetResult) -> Section | None:
    accepted = sum(finding.effect == "accepted" for finding in target.findings)
    return Section(line=f"{counted(accepted, 'finding')} accepted") if accepted else None


_Makers = dict[str, Callable[[TargetResult], Section | None]]
_FIRST: _Makers = {
    "not run": lambda target: Section(line=target.facts.unavailable),
    "protocol": _protocol,
    "tools": _tools,
    "explored": _explored,
}
_LAST: _Makers = {"lines": _lines, "once": _once, "tokens": _tokens, "soak": _soak, "model": _model, "baseline": _baseline}
