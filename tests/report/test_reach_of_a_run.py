"""Jobs with different options share one baseline, and a gate is not met while `ignore` hides what the user has declared."""

import json
from pathlib import Path

import pytest
from mcp_layers.engine.reach import ignored_judges, options_of
from mcp_layers.model.merge import merge
from mcp_layers.model.result import Accepted, Facts, Finding, Item, Result, TargetResult
from mcp_layers.model.settings import Gate, RunOptions, Target
from mcp_layers.model.verdict import judge
from mcp_layers.report import baseline

WATCHER = "results.well-formed"


def run_of(finder, *, finds=False, accepted=(), clients=(), credentials=False, **options):
    """A run in which the item `finder` passes, or provokes a finding of a rule that watches traffic."""
    check = finder.partition("[")[0]
    layer = "layer3" if check == "selection.expected" else "layer2"
    items = [Item(id=id, check=id.partition("[")[0], layer="layer2", outcome="passed") for id in (WATCHER, "client.lists")]
    if clients or "[" not in finder:
        items.append(Item(id=finder, check=check, layer=layer, outcome="passed"))
    settings, options = Target(command=["x"], clients=list(clients)), RunOptions(folder=Path(), **options)
    for item in items:
        item.options = options_of(item, settings, options, with_credentials=credentials)
    found = Finding(check=WATCHER, layer="layer2", severity="warning", message="wrong", item=WATCHER, provoked_by=finder)
    return Result(targets=[judge(TargetResult(name="a", items=items, findings=[found] * finds, baseline=list(accepted)))])


@pytest.mark.parametrize(
    ("finder", "found_with", "narrower", "wider"),
    [
        ("soak.same-answers", {"soak": 60}, {}, {"soak": 90}),
        ("soak.same-answers", {"soak": 60}, {"soak": 5}, {"soak": 60, "examples": 5}),
        ("inputs.search", {"examples": 50}, {"examples": 50, "seed": 1}, {"examples": 99}),
        ("inputs.search", {"examples": 50, "seed": 1}, {"examples": 50}, {"examples": 50, "seed": 1}),
        ("client.lists[java@1.1.5]", {"clients": ["java@1.1.5"]}, {}, {"clients": ["java@1.1.5", "typescript"]}),
        ("inputs.handled", {"allow": ["get_*"]}, {"allow": ["list_*"]}, {"allow": ["list_*", "get_*"]}),
        ("inputs.handled", {"allow_read_only": True}, {}, {"allow_read_only": True}),
        ("selection.expected", {"model": "live"}, {"model": "replay"}, {"model": "record"}),
        ("selection.expected", {"model": "replay"}, {}, {"model": "replay"}),
        ("calls.declared", {"credentials": True}, {}, {"credentials": True}),
    ],
)
def test_only_a_run_with_the_options_that_found_a_fault_shows_it_to_be_gone(finder, found_with, narrower, wider, tmp_path):
    baseline.write(tmp_path / "known.json", baseline.entries(run_of(finder, finds=True, **found_with), [], {WATCHER}))
    (entry,) = baseline.read(tmp_path / "known.json")
    assert run_of(finder, accepted=[entry], **narrower).passed
    assert baseline.entries(run_of(finder, **narrower), [entry], {WATCHER}) == [entry]
    assert run_of(finder, accepted=[entry], **wider).targets[0].cause.check == "baseline.current"
    assert baseline.entries(run_of(finder, **wider), [entry], {WATCHER}) == []


def test_a_fault_that_needs_no_option_is_shown_to_be_gone_by_any_run():
    nightly = run_of("calls.declared", finds=True, soak=60, examples=50, allow=["*"], model="live", clients=["java"])
    assert baseline.entries(run_of("calls.declared"), baseline.entries(nightly, [], {WATCHER}), {WATCHER}) == []


@pytest.mark.parametrize(
    ("check", "subject", "finder", "without"),
    [
        ("soak.levels-off", "memory", "soak.same-answers", "skipped"),
        ("client.lists", "java@2 tools/list", "client.lists[java@2.2.0]", None),
    ],
)
def test_an_entry_that_names_no_options_still_needs_its_own(check, subject, finder, without):
    def verdict(outcome):
        items = [Item(id="client.lists", check="client.lists", layer="layer2", outcome="passed")]
        if outcome:
            items.append(Item(id=finder, check=finder.partition("[")[0], layer="layer2", outcome=outcome))
        return judge(TargetResult(name="a", items=items, baseline=[Accepted(target="a", check=check, subject=subject)])).verdict

    assert (verdict(without), verdict("passed")) == ("passed", "failed")


@pytest.mark.parametrize(("model", "verdict"), [("scripted", "passed"), ("live", "failed")])
def test_only_a_real_model_shows_a_wrong_choice_to_be_gone(model, verdict):
    item = Item(id="scenario", check="selection.expected", layer="layer3", outcome="passed")
    entry = Accepted(target="a", check="selection.expected", layer="layer3")
    assert judge(TargetResult(name="a", items=[item], baseline=[entry], facts=Facts(model=model))).verdict == verdict


def test_a_nightly_job_and_a_quicker_one_share_a_file(project):
    project.server(
        """
        def run_echo(self, words):
            return text("IndexError: list index out of range", is_error=True)
        tools = [{**tool, "annotations": {}} for tool in Fake.tools]
        """
    )
    project.configure('ignore = ["conditions.*", "client.*"]')
    project.check("-k", "inputs.handled", "--allow", "*")
    project.write("known.json", json.dumps({"format": 1, "accepted": [{"target": "fake", "check": "former.check"}]}))
    project.run("mcp-layers", "baseline", "reports/result.json", "-o", "known.json")
    written = (project.folder / "known.json").read_text()
    assert '"found_by": "inputs.handled", "found_with": {"allow": ["*"]}' in written
    assert "former.check" in written
    ran = project.check("-m", "layer2", "--baseline", "known.json")
    assert ran.status == 0, ran
    assert " 0 removed" in project.run("mcp-layers", "baseline", "reports/result.json", "-o", "known.json").output


@pytest.mark.parametrize(
    ("declared", "layer", "check"),
    [
        ({"calls": [{"tool": "add"}]}, "layer2", "calls.declared"),
        ({"reads": [{"uri": "file:///a"}]}, "layer2", "resources.declared"),
        ({"prompts": [{"name": "greet"}]}, "layer2", "prompts.declared"),
        ({"tools": ["add"]}, "layer2", "tools.expected-offered"),
        ({"contract": "exact"}, "layer2", "contract.kept"),
        ({"unit": {"command": ["x"]}}, "layer1", "unit.tests-pass"),
        ({"scenarios": [{"prompt": "Add.", "tool": "add"}]}, "layer3", "selection.expected"),
        ({"scenarios": [{"prompt": "Add.", "tool": "add", "answer": "3"}]}, "layer3", "answer.expected"),
        ({"scenarios": [{"prompt": "Add.", "tool": "add", "arguments": {"a": 1}}]}, "layer3", "arguments.expected"),
        ({"scenarios": [{"prompt": "Add.", "tool": "add", "forbid": ["drop"]}]}, "layer3", "selection.not-forbidden"),
    ],
)
def test_ignoring_the_judge_of_something_declared_leaves_the_gate_unmet(declared, layer, check):
    def merged(**settings):
        ignored = ignored_judges(Target.model_validate({"command": ["x"], "ignore": [check]} | settings), [])
        target = TargetResult(
            name="a", items=[Item(id="other", check="other.check", layer=layer, outcome="passed")], ignored=ignored
        )
        return merge({"result.json": Result(targets=[target])}, Gate(layers=[layer])).targets[0]

    assert merged().verdict == "passed"
    assert (merged(**declared).verdict, merged(**declared).cause.actual) == ("incomplete", f"ignored or lowered: {check}")


def test_an_ignored_test_of_the_users_leaves_the_gate_unmet(project):
    project.server()
    project.configure('ignore = ["test.passes", "conditions.*", "client.*"]')
    project.write("test_own.py", "import pytest\n\n@pytest.mark.layer2\ndef test_wrong():\n    assert 0\n")
    ran = project.check("-m", "layer2", "--require", "layer2")
    assert ran.status == 1
    ran.target().fails("gate.layers", "ignored or lowered: test.passes")


def test_a_lowered_severity_waives_like_ignore():
    target = Target.model_validate({"command": ["x"], "severity": {"calls.*": "note"}, "calls": [{"tool": "echo"}]})
    assert ignored_judges(target, []) == {"layer2": ["calls.declared"]}
