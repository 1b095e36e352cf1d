"""How far a run reaches: which options of the command line steer each item, and what `ignore` leaves unjudged."""

from collections.abc import Iterable

from mcp_layers.clients.witnesses.sdk import release_named
from mcp_layers.engine.findings import is_ignored, severity_of
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.registry import catalogue
from mcp_layers.engine.user_code import TEST_PASSES
from mcp_layers.model.problem import Problem
from mcp_layers.model.result import Item, ItemOptions, Stage
from mcp_layers.model.settings import RunOptions, Target


def options_of(item: Item, target: Target, run: RunOptions, *, with_credentials: bool) -> ItemOptions | None:
    """Return the options on which this item's findings may depend, or None if any run would make the same findings."""
    rule = catalogue().get(item.check)
    if rule is None or item.layer in ("setup", "layer1"):
        return None
    options = ItemOptions(credentials=with_credentials, **{name: getattr(run, name) for name in rule.steered_by})
    for release in map(release_named, target.clients):
        if f"[{release}]" in item.id:
            options.client = f"{release.name}@{release.major}"
    uses_the_model = rule.needs_model or (item.layer == "layer3" and item.check == TEST_PASSES)
    if uses_the_model and run.model != "scripted":
        options.model = "replay" if run.model == "replay" else "live"
    may_invent_calls = rule.phase >= Phase.ORDINARY and rule.kind == "check" and not options.client
    if uses_the_model or may_invent_calls:
        options.allow, options.allow_read_only = sorted(run.allow), run.allow_read_only
    return None if options == ItemOptions() else options


def ignored_judges(target: Target, items: Iterable[Item]) -> dict[Stage, list[str]]:
    """Return, for each layer, the ignored or lowered checks that judge something which the user has declared or written."""
    scenarios = target.scenarios
    declared = {
        "unit.tests-pass": target.has_unit_tests,
        "tools.expected-offered": target.tools,
        "contract.kept": target.contract,
        "contract.same-results": target.contract,
        "calls.declared": target.calls,
        "resources.declared": target.reads,
        "prompts.declared": target.prompts,
        "selection.expected": scenarios,
        "selection.not-forbidden": any(scenario.forbid for scenario in scenarios),
        "arguments.expected": any(step.arguments for scenario in scenarios for step in scenario.steps),
        "answer.expected": any(scenario.answer for scenario in scenarios),
    }
    rules = catalogue()
    judges = {(rules[check].layer, check) for check, is_declared in declared.items() if is_declared}
    judges |= {(item.layer, TEST_PASSES) for item in items if item.check == TEST_PASSES}
    ignored: dict[Stage, list[str]] = {}
    for layer, check in sorted(judges):
        is_lowered = severity_of(Problem(), rules[check], target) != rules[check].severity
        if is_ignored(rules[check], target) or is_lowered:
            ignored.setdefault(layer, []).append(check)
    return ignored
