"""The verdict rule on the smallest plans that tell its branches apart."""

import pytest
from mcp_layers.model.result import Accepted, Facts, Finding, Item, Rank, TargetResult
from mcp_layers.model.settings import Gate
from mcp_layers.model.verdict import judge


def item(outcome="passed", layer="layer2", check="tools.described", **more):
    return Item(id=f"{layer}::{check}", check=check, layer=layer, outcome=outcome, **more)


def found(effect="fails", layer="layer2", check="tools.described", **more):
    return Finding(
        check=check, layer=layer, severity="error", effect=effect, message="wrong", **{"item": f"{layer}::{check}"} | more
    )


def judged(*parts, gate=None, **facts):
    def of(kind):
        return [part for part in parts if isinstance(part, kind)]

    return judge(TargetResult(name="a", items=of(Item), findings=of(Finding), baseline=of(Accepted), facts=Facts(**facts)), gate)


def said(target):
    cause = target.cause
    assert (cause.severity, cause.rank) == ("error", Rank.CONSEQUENCE)
    return target.verdict, cause.check, target.layer, cause.message, cause.actual


def test_judging_again_forgets_a_cause_that_is_gone():
    failed = judged(item(), found())
    again = judge(failed.model_copy(update={"findings": []}))
    assert (again.verdict, again.layer, again.cause, again.layers["layer2"]) == ("passed", None, None, "passed")


def test_judging_again_gives_the_same():
    gate = Gate(layers=["layer3"])
    once = judged(item(), gate=gate)
    assert (once.verdict, judge(once, gate)) == ("incomplete", once)


@pytest.mark.parametrize(("parts", "facts"), [([item(layer="setup")], {}), ([item()], {"unavailable": "no java"})])
def test_neither_setup_alone_nor_an_unavailable_target_is_a_pass(parts, facts):
    assert judged(*parts, **facts).verdict == "not_run"


def test_the_cause_follows_the_order_of_a_run():
    steps = [("setup", "build.succeeds"), ("layer1", "unit.tests-pass"), ("setup", "start.answers"), ("layer2", "lists.served")]
    for first in range(len(steps)):
        # The later ones have the better rank, and come first in the list.
        findings = [found("fails", *step, rank=9 - at) for at, step in enumerate(steps)][first:]
        assert judged(*reversed(findings)).cause.check == steps[first][1]


def test_what_a_check_found_is_a_better_cause_than_what_the_verdict_adds():
    stale = Accepted(target="a", check="unit.tests-pass", layer="layer1")
    assert judged(item(layer="layer1"), stale, found()).cause.check == "tools.described"


@pytest.mark.parametrize(
    ("parts", "status"),
    [
        ([], "not_configured"),
        ([item()], "passed"),
        ([item(), item("missing")], "not_run"),
        ([item("skipped")], "not_run"),
        ([item(), item("blocked")], "blocked"),
        ([item("blocked"), found("stops")], "error"),
        ([item(), found("stops"), found()], "failed"),
    ],
)
def test_the_status_of_a_layer(parts, status):
    layers = judged(*parts).layers
    assert (layers["setup"], layers["layer2"]) == ("not_run", status)


@pytest.mark.parametrize(
    ("finding", "status"),
    [
        (found(item="layer3::tools.described"), "blocked"),
        (found("accepted", item="layer3::tools.described"), "passed"),
        (found(layer="layer3"), "failed"),
        (found(), "passed"),
    ],
)
def test_a_fault_of_layer_2_that_layer_3_uncovers_blocks_layer_3(finding, status):
    assert judged(item(layer="layer3"), finding).layers["layer3"] == status


@pytest.mark.parametrize("outcome", ["missing", "blocked", "failed", "error"])
def test_an_item_that_did_not_pass_needs_a_finding_that_explains_it(outcome):
    target = judged(item(outcome, "layer3"), item(outcome), found("accepted"))
    what = "could not run" if outcome == "blocked" else "never reported"
    message = f"2 of the planned checks {what}, from layer2::tools.described on"
    assert ("accepted fault" in target.cause.hint) == (outcome == "blocked")
    assert said(target) == ("incomplete", "run.complete", "layer2", message, "the run was interrupted, or its process died")
    explained = judged(item(outcome, reason="the worker died"), found())
    assert [one.actual for one in explained.findings[1:]] == ["the worker died"] * (outcome == "missing")


ENTRY = Accepted(target="a", check="tools.described", subject="add")


def test_an_entry_whose_fault_the_sandbox_has_excused_is_not_stale():
    assert judged(item(), ENTRY, excused=[ENTRY.title]).verdict == "passed"


def test_an_entry_that_is_no_longer_found_is_stale():
    kept = Accepted(target="a", check="tools.described")
    target = judged(item(), found("accepted"), kept, ENTRY)
    message = "the baseline is stale: it accepts tools.described for add, which is no longer found"
    assert said(target) == ("failed", "baseline.current", "layer2", message, "")
    assert (target.cause.subject, target.cause.hint[:16]) == (ENTRY.title, "Remove the entry")


@pytest.mark.parametrize(
    ("own", "other", "stale"),
    [
        ("passed", "failed", True),
        ("passed", "deselected", False),
        ("skipped", "passed", False),
        ("failed", "failed", False),
    ],
)
def test_only_a_layer_that_ran_in_full_shows_an_entry_to_be_stale(own, other, stale):
    target = judged(
        item(own), item(other, check="lists.served"), item("skipped", check="logs.valid"), item("deselected", "layer3"), ENTRY
    )
    assert any(finding.check == "baseline.current" for finding in target.findings) == stale


@pytest.mark.parametrize(("outcome", "stale"), [("passed", True), ("skipped", False), ("deselected", False)])
@pytest.mark.parametrize(
    ("accepted", "layer", "finder"),
    [
        ("answer.expected", "layer3", Item(id="a::layer3::one", check="selection.expected", layer="layer3")),
        ("calls.from-scenario", "layer2", Item(id="a::layer3::one", check="selection.expected", layer="layer3")),
        ("test.passes", "layer2", Item(id="app/test_it.py::test_a[a]", check="test.passes", layer="layer2")),
    ],
)
def test_an_entry_is_stale_only_if_what_found_it_has_run(accepted, layer, finder, outcome, stale):
    entry = Accepted(target="a", check=accepted, layer=layer, subject="test_it.py::test_a[a]")
    others = item(check="test.passes"), item(layer="layer3", check="schema.converts")
    target = judged(*others, finder.model_copy(update={"outcome": outcome}), entry)
    assert any(finding.check == "baseline.current" for finding in target.findings) == stale


@pytest.mark.parametrize(
    ("parts", "state"),
    [([], "is not configured"), ([item("deselected")], "is not run"), ([item(), item("deselected")], "ran only in part")],
)
def test_a_gate_on_a_layer(parts, state):
    target = judged(*parts, gate=Gate(layers=["layer2"]), unavailable="no java")
    assert said(target) == ("incomplete", "gate.layers", "layer2", f"the gate requires layer 2, which {state}", "no java")
    assert target.cause.hint.startswith("To run layers as separate jobs, give each --mcp-no-gate")


def test_a_gate_adds_nothing_to_a_fault_and_minds_only_its_own_layers():
    assert len(judged(item(), found(), gate=Gate(layers=["layer3"])).findings) == 1
    assert judged(item(), found("accepted"), gate=Gate(layers=["layer3"])).verdict == "incomplete"
    assert judged(item(), item("deselected", "layer3"), gate=Gate(layers=["layer2"])).verdict == "passed"


SCENARIOS = {"id": {"prompt": "", "trials": [], "rate": 1, "interval": (0, 1)}}


@pytest.mark.parametrize(
    ("required", "model", "scenarios", "actual"),
    [
        ("live", "live", SCENARIOS, None),
        ("replayed", "live", SCENARIOS, None),
        ("replayed", "replayed", SCENARIOS, None),
        ("live", "replayed", SCENARIOS, "the model was replayed"),
        ("replayed", "scripted", SCENARIOS, "the model was scripted"),
        ("replayed", "live", {}, "no scenario ran"),
        ("replayed", "replayed", {}, "no scenario ran"),
        ("live", None, {}, "no scenario ran"),
    ],
)
def test_a_gate_on_the_model(required, model, scenarios, actual):
    target = judged(item(), gate=Gate(model=required), model=model, scenarios=scenarios)
    unmet = ("incomplete", "gate.model", "layer3", f"the gate requires a {required} model", actual)
    assert said(target) == unmet if actual else target.verdict == "passed"


NAMES = [f"tool{number:02}" for number in range(24)]


@pytest.mark.parametrize(
    ("tools", "counts", "actual"),
    [
        ({"offered": NAMES, "verified": NAMES[:12]}, "", None),
        ({"offered": NAMES, "verified": [*NAMES[22:], "gone"]}, "2 of 24", f"not verified: {', '.join(NAMES[:20])}"),
        ({"offered": ["add"]}, "0 of 1", "not verified: add"),
        ({}, "0 of 0", "no tools were listed"),
    ],
)
def test_a_gate_on_the_share_of_verified_tools(tools, counts, actual):
    target = judged(item(), gate=Gate(verified=0.5), tools=tools)
    unmet = ("incomplete", "gate.verified", "layer2", f"the gate requires 50% of the tools verified, and {counts} are", actual)
    assert said(target) == unmet if actual else target.verdict == "passed"
    assert not actual or target.cause.hint.startswith("Declare a call")


@pytest.mark.parametrize(
    ("left_out", "advice"), [("calls.declared", "--no-gate"), ("test.passes", "--no-gate"), ("client.calls", "Declare a call")]
)
def test_a_gate_that_a_partial_run_misses_does_not_ask_for_calls_that_may_exist(left_out, advice):
    target = judged(item(), item("deselected", check=left_out), gate=Gate(verified=1), tools={"offered": ["add"]})
    assert target.verdict == "incomplete"
    assert advice in target.cause.hint
