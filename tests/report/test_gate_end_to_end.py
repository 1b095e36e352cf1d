"""The gate, baselines, shards and merge, through the real command and a server in its own process."""

import pytest
from in_a_shell import CALLS, TWO_TARGETS, serve, shell, targets, verdicts

CALLS_ONLY = "mcp-layers check -k calls.declared"


def baseline_of(project, target):
    entry = f'{{"target": "{target}", "check": "calls.declared", "subject": "divide"}}'
    project.write("baseline.json", f'{{"format": 1, "accepted": [{entry}]}}')


@pytest.mark.long
def test_a_baseline_accepts_todays_findings_and_neither_new_nor_gone_ones(project):
    project.configure(CALLS)
    serve(project, "divide")
    shell(project, "mcp-layers check", status=1)
    assert "layer 3 was blocked" in shell(project, "mcp-layers baseline reports/result.json -o baseline.json")

    assert "accepted" in shell(project, "mcp-layers check --baseline baseline.json")
    assert targets(project)["fake"].layers["layer3"] == "passed"

    serve(project, "divide", "echo")
    shell(project, f"{CALLS_ONLY} --baseline baseline.json", status=1)
    assert targets(project)["fake"].cause.subject == "echo"

    serve(project)
    shell(project, "mcp-layers check -m layer2 --baseline baseline.json", status=1)
    targets(project)["fake"].fails("baseline.current", saying="stale: it accepts calls.declared for divide")
    assert "1 removed" in shell(project, "mcp-layers baseline reports/result.json -o baseline.json")
    assert "divide" not in (project.folder / "baseline.json").read_text()


def test_an_entry_whose_check_was_not_selected_is_not_stale(project):
    project.configure(CALLS)
    serve(project)
    baseline_of(project, "fake")
    shell(project, "mcp-layers check -k echo --baseline baseline.json")


def test_an_entry_for_a_target_that_is_not_configured_is_refused(project):
    project.configure(CALLS)
    baseline_of(project, "renamed")
    assert "has entries for renamed, which is no target" in shell(project, "mcp-layers check --baseline baseline.json", status=4)


def test_layers_run_as_separate_jobs_meet_the_gate_only_when_all_are_merged(project):
    unit = """unit.command = ["{python}", "-c", "print('1 passed')"]"""
    project.configure(f'{CALLS}{unit}\n[gate]\nlayers = ["layer1", "layer2"]\nverified = 1.0')
    serve(project)
    assert "the gate requires layer 2, which is not run" in shell(project, "mcp-layers check -m layer1", status=1)
    for layer in ("layer1", "layer2"):
        shell(project, f"mcp-layers check -m {layer} --no-gate --json jobs/{layer}.json")
    shell(project, "mcp-layers merge jobs/*.json")
    assert targets(project)["fake"].layers == {"setup": "passed", "layer1": "passed", "layer2": "passed", "layer3": "not_run"}
    shell(project, "mcp-layers merge jobs/layer2.json", status=1)
    merged = targets(project)["fake"]
    assert (merged.verdict, merged.layer) == ("incomplete", "layer1")


def test_the_gate_names_each_thing_that_did_not_run(project):
    project.configure(f'{CALLS}\n[gate]\nmodel = "replayed"\nverified = 0.75')
    serve(project)
    shell(project, "mcp-layers check -k divide --require layer1", status=1)
    judged = targets(project)["fake"]
    judged.fails("gate.layers", saying="layer 1, which is not configured")
    judged.fails("gate.model", saying="no scenario ran")
    judged.fails("gate.verified", saying="not verified: echo")


@pytest.mark.long
def test_shards_split_the_targets_and_merge_joins_them(project):
    project.configure(TWO_TARGETS)
    serve(project)
    for index in (1, 2, 3):
        shell(project, f"{CALLS_ONLY} --shard {index}/3 --json shards/{index}.json")
    assert [verdicts(project, f"shards/{index}.json") for index in (1, 2, 3)] == [{"fake": "passed"}, {"other": "passed"}, {}]
    shell(project, "mcp-layers merge shards/*.json")
    assert verdicts(project) == {"fake": "passed", "other": "passed"}

    assert "there is no result from shard 2/3" in shell(project, "mcp-layers merge shards/[13].json", status=1)
    assert verdicts(project) == {"fake": "passed", "other": "incomplete"}

    project.configure(f"{TWO_TARGETS}timeout = 20")
    shell(project, f"{CALLS_ONLY} --shard 3/3 --json shards/3.json")
    assert "come from different configurations" in shell(project, "mcp-layers merge shards/*.json", status=4)


@pytest.mark.long
def test_a_gate_knows_of_tests_that_were_not_collected_and_of_tools_that_only_tests_list(project):
    project.server('tools = [tool("echo", words="string")]')
    project.configure("[gate]\nverified = 1")
    project.write("test_own.py", "async def test_it(mcp_client): await mcp_client.call_tool('echo', {'words': 'a'})")
    alone = project.check("test_own.py", "--json=tests.json")
    assert alone.status == 0, alone
    without = project.check("--ignore=test_own.py", "--json=ours.json", "-m", "layer2", "--require=layer2")
    assert (without.status, "which ran only in part" in without.output) == (1, True), without
    project.write("test_agent.py", "async def test_it(mcp_agent): pass")
    assert project.check("--ignore=test_agent.py", "-m", "layer2", "--require=layer2").status == 0
    merged = project.run("mcp-layers", "merge", "tests.json", "ours.json")
    assert merged.status == 0, merged
