"""The gate, baselines, shards and merge, through the real command and a real server."""

from adding_project import CALLS, STDIO

LAYER2 = "mcp-layers check -m layer2"


def test_a_baseline_accepts_todays_findings_and_neither_new_nor_gone_ones(project):
    project.faults(wrong=["add"])
    project.run("mcp-layers check", status=1)
    assert project.target()["layers"]["layer3"] == "blocked"
    assert "layer 3 was blocked" in project.run("mcp-layers baseline reports/result.json -o baseline.json")

    assert "accepted" in project.run("mcp-layers check --baseline baseline.json")
    assert project.target()["layers"]["layer3"] == "passed"

    project.faults(wrong=["add", "multiply"])
    project.run(f"{LAYER2} --baseline baseline.json", status=1)
    assert project.target()["cause"]["subject"] == "multiply"

    project.faults()
    assert "the baseline is stale" in project.run(f"{LAYER2} --baseline baseline.json", status=1)
    assert "1 removed" in project.run("mcp-layers baseline reports/result.json -o baseline.json")
    project.run(f"{LAYER2} --baseline baseline.json")


def test_an_entry_whose_check_was_not_selected_is_not_stale(project):
    entry = '{"target": "calc", "check": "calls.declared", "subject": "add"}'
    (project.folder / "baseline.json").write_text(f'{{"format": 1, "accepted": [{entry}]}}')
    project.run(f"{LAYER2} -k multiply --baseline baseline.json")


def test_layers_run_as_separate_jobs_meet_the_gate_only_when_all_are_merged(project):
    unit = 'unit = { command = ["{python}", "-c", "print(\'1 passed\')"] }'
    project.configure(f'gate = {{ layers = ["layer1", "layer2"], verified = 1.0 }}\n[targets.calc]\n{unit}\n{STDIO}{CALLS}')
    assert "the gate requires layer 2, which is not run" in project.run("mcp-layers check -m layer1", status=1)
    for layer in ("layer1", "layer2"):
        project.run(f"mcp-layers check -m {layer} --no-gate --json jobs/{layer}.json")
    project.run("mcp-layers merge jobs/*.json")
    assert project.target()["layers"] == {"setup": "passed", "layer1": "passed", "layer2": "passed", "layer3": "not_run"}
    project.run("mcp-layers merge jobs/layer2.json", status=1)
    assert (project.target()["verdict"], project.target()["layer"]) == ("incomplete", "layer1")


def test_the_gate_names_each_thing_that_did_not_run(project):
    one_call = 'calls = [{ tool = "add", arguments = { a = 2, b = 3 }, equals = 5 }]'
    project.configure(f'gate = {{ model = "replayed", verified = 0.75 }}\n[targets.calc]\n{STDIO}\n{one_call}')
    project.run(f"{LAYER2} --require layer1", status=1)
    unmet = {finding["check"]: finding for finding in project.target()["findings"] if finding["effect"] == "incomplete"}
    assert set(unmet) == {"gate.layers", "gate.model", "gate.verified"}
    assert unmet["gate.verified"]["actual"] == "not verified: multiply"


def test_shards_split_the_targets_and_merge_joins_them(project):
    configuration = f'[targets.a]\n{STDIO}{CALLS}\n[targets.b]\nextends = "a"'
    project.configure(configuration)
    for index in (1, 2, 3):
        project.run(f"{LAYER2} --shard {index}/3 --json shards/{index}.json")
    assert [project.verdicts(f"shards/{index}.json") for index in (1, 2, 3)] == [{"a": "passed"}, {"b": "passed"}, {}]
    project.run("mcp-layers merge shards/*.json")
    assert project.verdicts() == {"a": "passed", "b": "passed"}

    assert "there is no result from shard 2/3" in project.run("mcp-layers merge shards/[13].json", status=1)
    assert project.verdicts() == {"a": "passed", "b": "incomplete"}

    project.configure(f"{configuration}\ntimeout = 20")
    project.run(f"{LAYER2} --shard 3/3 --json shards/3.json")
    assert "come from different configurations" in project.run("mcp-layers merge shards/*.json", status=4)
