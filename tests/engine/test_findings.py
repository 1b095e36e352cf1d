"""What the user's severities, --strict and the baseline make of a problem."""

from types import SimpleNamespace

import pytest
from mcp_layers.engine.findings import Policy, finding_of, is_ignored
from mcp_layers.engine.registry import Rule
from mcp_layers.model.problem import Problem
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.result import Accepted, Evidence, Rank
from mcp_layers.model.settings import Target


def finding(problem=None, rule=None, policy=None, folder=None, **settings):
    run = SimpleNamespace(name="s", settings=Target(command=["server"], **settings), redactor=Redactor())
    run.workspace = SimpleNamespace(folder=folder)
    run.redactor.learn_arguments(["--token=hunter2hunter2"])
    return finding_of(
        Problem(**problem or {}), Rule(id="a.b", requirement="It holds.", **rule or {}), run, Policy(**policy or {})
    )


@pytest.mark.parametrize(
    ("rule", "waived"),
    [
        ({}, True),
        ({"layer": "setup"}, False),
        ({"blames_server": False}, False),
        ({"layer": "setup", "severity": "warning"}, True),
    ],
)
def test_what_stops_the_judgement_is_neither_ignored_nor_softened(rule, waived):
    assert is_ignored(Rule(id="a.b", requirement="It holds.", **rule), Target(command=["server"], ignore=["a.*"])) is waived
    assert finding(rule=rule, severity={"a.*": "note"}).severity == ("note" if waived else "error")


def test_an_exact_id_outranks_patterns_and_the_last_pattern_the_others():
    assert finding(severity={"a.b": "note", "a.*": "warning"}).severity == "note"
    assert finding(severity={"*": "error", "*.b": "note", "a.*": "warning", "z.*": "note"}).severity == "warning"
    assert finding({"severity": "note"}).severity == "note"
    assert finding({"waivable": False}, severity={"a.b": "note"}).severity == "error"


@pytest.mark.parametrize(
    ("rule", "strict", "effect"),
    [
        ({}, False, "fails"),
        ({"blames_server": False}, False, "stops"),
        ({"severity": "warning"}, False, "none"),
        ({"severity": "warning"}, True, "fails"),
        ({"severity": "note"}, True, "none"),
    ],
)
def test_effects(rule, strict, effect):
    assert finding(rule=rule, policy={"strict": strict}).effect == effect


def test_an_error_is_a_better_cause_than_any_warning():
    assert finding(rule={"rank": max(Rank)}).rank == max(Rank) < finding(rule={"rank": min(Rank), "severity": "warning"}).rank


@pytest.mark.parametrize(
    ("entry", "problem", "rule", "effect"),
    [
        ({}, {}, {}, "accepted"),
        ({"target": "other"}, {}, {}, "fails"),
        ({"subject": "other"}, {}, {}, "fails"),
        ({}, {"waivable": False}, {}, "fails"),
        ({}, {}, {"layer": "setup"}, "fails"),
        ({}, {}, {"blames_server": False}, "stops"),
    ],
)
def test_what_a_baseline_accepts(entry, problem, rule, effect):
    baseline = [Accepted(**{"target": "s", "check": "a.b"} | entry)]
    assert finding(problem, rule, {"baseline": baseline}).effect == effect


def test_a_finding_carries_its_rule_and_its_problem():
    found = finding({"evidence": Evidence(log="said"), "waivable": False}, {"layer": "layer3", "spec": "basic"})
    assert (found.check, found.layer, found.requirement) == ("a.b", "layer3", "It holds.")
    assert (found.message, found.evidence.log, found.waivable) == ("this does not hold: It holds.", "said", False)
    assert found.spec.endswith("/basic")


def test_a_secret_is_removed_before_the_text_is_cut():
    found = finding({"message": "no", "actual": "hunter2hunter2 " * 1000})
    assert (found.message, "hun" in found.actual, 0 < len(found.actual) < 2000) == ("no", False, True)


def test_the_whole_log_is_kept_without_its_secrets(tmp_path):
    hint = finding({"whole_log": "began hunter2hunter2", "hint": "Look."}, folder=tmp_path).hint
    [kept] = tmp_path.rglob("*.log")
    assert (hint, kept.read_text()[:6], "hunter" in kept.read_text()) == (f"Look.\nThe whole log is in {kept}", "began ", False)


def test_a_secret_is_masked_before_the_text_is_cut():
    assert "hunter2" not in finding({"actual": "x" * 590 + " hunter2hunter2"}).actual


def test_the_whole_log_is_named_only_if_it_could_be_kept(tmp_path):
    hint = finding({"whole_log": "all", "subject": "tea"}, folder=tmp_path).hint
    assert (hint.startswith("The whole log is in"), "s-a-b-tea-" in hint) == (True, True)
    (tmp_path / "file").touch()
    assert finding({"whole_log": "all"}, folder=tmp_path / "file").hint == ""
