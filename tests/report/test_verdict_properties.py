"""What must hold for the verdict of any plan and any findings, and for any way to split a run into jobs."""

from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_results import finding, item_id, result
from mcp_layers.model.merge import merge
from mcp_layers.model.result import LAYERS, STAGES, Accepted, Item, TargetResult
from mcp_layers.model.settings import Gate
from mcp_layers.model.verdict import judge
from mcp_layers.report import junit, markdown, terminal, view

pytestmark = pytest.mark.slow

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

OUTCOMES = ["passed"] * 12 + ["failed", "error", "skipped", "blocked", "deselected", "missing"]
DENYING = ("fails", "stops")
gates = st.none() | st.builds(Gate, layers=st.lists(st.sampled_from(LAYERS), unique=True, max_size=2).map(sorted))


@st.composite
def targets(draw):
    items, findings = [], []
    for number, layer in enumerate(sorted(draw(st.lists(st.sampled_from(STAGES), max_size=7)), key=STAGES.index)):
        check = f"area.check-{number}"
        item = Item(id=item_id("calc", layer, check), check=check, layer=layer, outcome=draw(st.sampled_from(OUTCOMES)))
        items.append(item)
        effect = draw(st.sampled_from([None] * 8 + ["none", "accepted", *DENYING]))
        if effect and item.outcome != "deselected":
            findings.append(finding(layer=layer, check=check, item=item.id, effect=effect, rank=draw(st.integers(1, 3))))
    baseline = [Accepted(target="calc", check="area.check-1", subject="calculate")] if draw(st.integers(0, 5)) == 5 else []
    return TargetResult(name="calc", items=items, findings=findings, baseline=baseline)


@seeded
@given(targets(), gates)
def test_a_pass_needs_every_planned_check_and_no_fault(target, gate):
    judged = judge(target, gate)
    if judged.verdict == "passed":
        assert {item.outcome for item in target.items} <= {"passed", "skipped", "deselected"}
        assert any(item.outcome == "passed" and item.layer != "setup" for item in target.items)
        assert not any(each.effect in DENYING for each in target.findings)
        for layer in gate.layers if gate else []:
            assert {item.outcome for item in target.items if item.layer == layer} - {"skipped"} == {"passed"}
    assert (judged.cause is None) == (judged.verdict in ("passed", "not_run"))


@seeded
@given(targets(), gates)
def test_the_earliest_and_most_specific_fault_is_the_cause(target, gate):
    judged = judge(target, gate)
    if faults := [each for each in target.findings if each.effect == "fails"]:
        assert (judged.verdict, judged.layers[judged.layer]) == ("failed", "failed")
        assert (STAGES.index(judged.layer), judged.cause.rank) == min((STAGES.index(each.layer), each.rank) for each in faults)


@seeded
@given(targets(), gates, st.randoms(use_true_random=False))
def test_neither_order_nor_judging_again_changes_a_verdict(target, gate, random):
    judged = judge(target, gate)
    assert judge(judged, gate) == judged
    random.shuffle(target.items)
    random.shuffle(target.findings)
    again = judge(target, gate)
    assert (again.verdict, again.layer, again.layers) == (judged.verdict, judged.layer, judged.layers)


@seeded
@given(targets(), gates)
def test_every_report_can_be_made_and_agrees_with_the_verdict(target, gate):
    run = result(judge(target, gate))
    assert view.data(run)
    assert "calc" in terminal.summary(run, colour=False, width=80)
    assert markdown.render(run).startswith("## ✅") == run.passed
    root = ElementTree.fromstring(junit.render(run))
    assert (root.get("failures") == root.get("errors") == "0") == run.passed


@seeded
@given(targets(), gates, st.permutations(LAYERS))
def test_layers_run_as_separate_jobs_merge_into_the_verdict_of_one_run(target, gate, order):
    def job(layer):
        mine = ("setup", layer)
        items = [item if item.layer in mine else item.model_copy(update={"outcome": "deselected"}) for item in target.items]
        findings = [each for each in target.findings if each.layer in mine]
        return result(judge(target.model_copy(update={"items": items, "findings": findings})), gate=gate)

    whole, merged = judge(target, gate), merge({layer: job(layer) for layer in order}).targets[0]
    assert (merged.verdict, merged.cause, merged.layers, merged.items) == (whole.verdict, whole.cause, whole.layers, whole.items)
    assert len(merged.findings) == len(whole.findings)
