"""`mcp-layers merge` and `mcp-layers baseline`, on results made by hand."""

import json
from pathlib import Path

import pytest
from made_results import finding, result, target, warning
from mcp_layers.cli import main
from mcp_layers.model.result import Accepted, Shard
from mcp_layers.model.settings import Gate
from mcp_layers.model.verdict import judge
from mcp_layers.report import baseline, files

MERGED = Path("reports/result.json")
BASELINE = Path("baseline.json")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(*runs):
    for number, run in enumerate(runs):
        Path(f"{number}.json").write_text(run.model_dump_json(), encoding="utf-8")
    return [f"{number}.json" for number in range(len(runs))]


def merge(*runs, options=()):
    return main(["merge", *saved(*runs), *options])


def accept(run):
    return main(["baseline", *saved(run), "-o", str(BASELINE)])


def accepted():
    return [baseline.key(entry) for entry in baseline.read(BASELINE)]


def shard(index, *targets, count=2, **fields):
    return result(
        *targets, shard=Shard(index=index, count=count), **{"all_targets": ["a", "b"], "config_digest": "same"} | fields
    )


def job(layer, *findings, **fields):
    return result(target("calc", *findings, only=[layer]), partial=True, **fields)


def verdicts():
    return {each.name: each.verdict for each in files.read(MERGED).targets}


def test_shards_merge_in_the_order_of_the_configuration(capsys):
    assert merge(shard(2, target("b", finding("b"))), shard(1, target("a"))) == 1
    assert list(verdicts().items()) == [("a", "passed"), ("b", "failed")]
    assert "b fails at layer 2" in capsys.readouterr().out
    assert {path.name for path in MERGED.parent.iterdir()} == {"result.json", "report.html", "junit.xml"}


def test_all_shards_passing_is_a_whole_pass():
    assert merge(shard(1, target("a"), count=3), shard(2, target("b"), count=3), shard(3, count=3)) == 0
    merged = files.read(MERGED)
    assert (merged.partial, merged.shard) == (False, None)


@pytest.mark.parametrize("copies", [1, 2])
def test_a_missing_shard_is_incomplete(copies, capsys):
    assert merge(*[shard(1, target("a"))] * copies) == 1
    assert verdicts() == {"a": "passed", "b": "incomplete"}
    assert "there is no result from shard 2/2" in capsys.readouterr().out


def test_a_missing_shard_is_no_pass_though_another_job_ran_its_targets():
    unit_job = result(target("a", only=["layer1"]), target("b", only=["layer1"]), partial=True)
    assert merge(unit_job, shard(1, target("a"))) == 1
    assert merge(unit_job, shard(1, target("a")), shard(2, target("b"))) == 0


def test_layers_from_separate_jobs_meet_the_gate_only_together():
    jobs = [job(layer, gate=Gate(layers=["layer1", "layer2", "layer3"])) for layer in ("layer1", "layer2", "layer3")]
    assert merge(*jobs) == 0
    assert not files.read(MERGED).partial
    assert merge(*jobs[:2]) == 1
    merged = files.read(MERGED)
    assert (merged.partial, merged.targets[0].cause.check, merged.targets[0].layer) == (True, "gate.layers", "layer3")


def test_merge_can_require_layers_itself(capsys):
    assert merge(job("layer1"), job("layer2"), options=["--require", "layer1, layer2"]) == 0
    assert merge(job("layer1"), job("layer2"), options=["--require", "layer3"]) == 1
    with pytest.raises(SystemExit, match="4"):
        merge(job("layer1"), options=["--require", "layer4"])
    assert "layer4 is not one of" in capsys.readouterr().err


def test_jobs_that_were_started_in_different_folders_are_joined():
    elsewhere = job("layer2")
    for item in elsewhere.targets[0].items:
        item.id = f"server/{item.id}"
    assert merge(job("layer1"), elsewhere, options=["--require", "layer1,layer2"]) == 0


def test_the_strictest_of_the_jobs_gates_applies():
    assert merge(job("layer1", gate=Gate(verified=0.5)), job("layer2")) == 0
    assert merge(job("layer1", gate=Gate(verified=0.5)), job("layer2", gate=Gate(verified=1.0))) == 1


def test_one_jobs_pass_does_not_cover_for_the_same_check_in_another():
    cut_short = target()
    cut_short.items[-1].outcome = "missing"
    for runs in ([result(target()), result(judge(cut_short))], [result(judge(cut_short)), result(target())]):
        assert merge(*runs) == 1
        assert verdicts() == {"calc": "incomplete"}


def test_a_finding_that_two_jobs_made_is_reported_once():
    merge(job("layer2", warning(), warning(message="another")), job("layer3", warning()))
    assert len(files.read(MERGED).targets[0].findings) == 2


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (shard(2, target("b"), count=3), "0.json and 1.json split the targets differently: 2 shards, and 3 shards"),
        (shard(2, target("c"), all_targets=["a", "c"]), "different configurations: the targets [a, b], and the targets [a, c]"),
        (shard(2, target("b"), config_digest="other"), "different configurations: digest same, and digest other"),
        (shard(3, target("b")), "1.json says that it is shard 3/2"),
        (result(target("a"), missing_shards=[Shard(index=2, count=2)]), "1.json is itself a merge that lacks a shard"),
    ],
    ids=["count", "targets", "settings", "index", "merged"],
)
def test_results_that_are_not_one_run_are_refused_and_no_green_report_is_left(other, said, capsys):
    assert merge(result(target())) == 0
    assert merge(shard(1, target("a")), other) == 4
    assert said in capsys.readouterr().err
    assert list(MERGED.parent.iterdir()) == []


def test_a_result_that_cannot_be_read_is_refused(capsys):
    assert main(["merge", *saved(result(target())), "shards/*.json"]) == 4
    assert "cannot read the result shards/*.json" in capsys.readouterr().err


def test_merge_never_overwrites_what_it_is_given(capsys):
    assert merge(result(target()), options=["--json", "./0.json"]) == 4
    assert "would be overwritten" in capsys.readouterr().err
    assert files.read(Path("0.json")).passed


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_merge_respects_no_color(no_color, coloured, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("NO_COLOR", no_color)
    merge(result(target()))
    assert ("\x1b[" in capsys.readouterr().out) == coloured


def test_a_baseline_holds_errors_and_warnings_sorted_one_a_line(capsys):
    note = warning("b", check="tools.titled", severity="note")
    assert accept(result(target("b", warning("b", subject="杭州"), note), target("a", finding("a"), finding("a")))) == 0
    assert BASELINE.read_text(encoding="utf-8").splitlines()[3:5] == [
        '    {"target": "a", "check": "calls.as-declared", "subject": "calculate", "layer": "layer2"},',
        '    {"target": "b", "check": "tools.described", "subject": "杭州", "layer": "layer2"}',
    ]
    said = capsys.readouterr().out
    assert "accepts 2 findings: 2 added, 0 removed" in said
    assert "a: layer 3 was blocked" in said


@pytest.mark.parametrize("fault", [finding(layer="setup"), finding(layer="layer3", effect="stops")], ids=["setup", "error"])
def test_what_kept_a_server_from_being_judged_cannot_be_accepted(fault, capsys):
    assert accept(result(target("calc", fault))) == 0
    assert accepted() == []
    assert f"calc: {fault.check} cannot be accepted" in capsys.readouterr().out


def test_an_update_drops_only_what_the_run_shows_to_be_gone(capsys):
    entries = [("a", "calls.as-declared", "layer2"), ("a", "schema.accepted", "layer3"), ("b", "tools.described", "layer2")]
    entries.append(("no-longer-configured", "tools.described", "layer2"))
    baseline.write(BASELINE, [Accepted(target=name, check=check, layer=layer) for name, check, layer in entries])
    assert accept(shard(1, target("a", only=["layer2"]))) == 0
    assert accepted() == [("a", "schema.accepted", ""), ("b", "tools.described", "")]
    assert "0 added, 2 removed" in capsys.readouterr().out


def test_a_file_that_is_no_baseline_is_not_overwritten(capsys):
    BASELINE.write_text('{"mine": true}')
    assert accept(result(target())) == 4
    assert "is not a baseline" in capsys.readouterr().err
    assert json.loads(BASELINE.read_text()) == {"mine": True}


def test_a_misspelt_key_in_a_baseline_is_refused():
    BASELINE.write_text('{"format": 1, "accepted": [{"target": "a", "check": "tools.described", "subjet": "add"}]}')
    with pytest.raises(files.BadFile, match=r"accepted\.0\.subjet"):
        baseline.read(BASELINE)
