"""The GitHub Action and the examples in examples/ci."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from in_a_shell import CALLS, TWO_TARGETS, serve, shell, verdicts
from support.project import ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
@pytest.mark.parametrize("example", ["github.yml", "github-shards.yml"])
def test_actionlint_accepts_the_workflow(tmp_path, example):
    # As a local action, so that its inputs and its metadata are checked too.
    workflow = (ROOT / "examples" / "ci" / example).read_text().replace("./.ci/mcp-layers", "./action")
    for folder in (".git", ".github/workflows", "action"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path / "action")

    def complaints(text):
        (tmp_path / ".github/workflows/mcp.yml").write_text(text)
        return subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True).stdout

    assert complaints(workflow) == ""
    assert '"shrad" is not defined' in complaints(workflow + "      - uses: ./action\n        with: { shrad: 1 }\n")


def run_action(project, status=0, **inputs):
    """Run the action's main step as a runner would, and return its folder of reports."""
    (step,) = (step for step in ACTION["runs"]["steps"] if step.get("id") == "run")
    inputs = {name: declared["default"] for name, declared in ACTION["inputs"].items()} | {"python": sys.executable} | inputs
    variables = {name: inputs[value.removeprefix("${{ inputs.").removesuffix(" }}")] for name, value in step["env"].items()}
    temp = project.folder / "runner"
    temp.mkdir(exist_ok=True)
    runner = {"RUNNER_TEMP": str(temp), "GITHUB_OUTPUT": str(temp / "output"), "GITHUB_STEP_SUMMARY": str(temp / "summary")}
    shell(project, step["run"], status, **variables, **runner)
    return Path((temp / "output").read_text().splitlines()[-1].removeprefix("reports="))


def test_the_action_tests_shards_and_merges_their_artifacts(project):
    project.configure(TWO_TARGETS)
    serve(project)
    downloads = project.folder / "runner/mcp-layers-jobs"
    run_action(project, status=1, merge="job-*")
    first, second = (run_action(project, shard=f"{index}/2", args="-k 'divide or echo'") for index in (1, 2))

    shutil.copytree(first, downloads)
    assert verdicts(project, run_action(project, status=1, merge="job-*") / "result.json") == {
        "fake": "passed",
        "other": "incomplete",
    }

    shutil.rmtree(downloads)
    shutil.copytree(first, downloads / "job-1")
    shutil.copytree(second, downloads / "job-2")
    assert {path.name for path in run_action(project, merge="job-*").iterdir()} == {"result.json", "report.html", "junit.xml"}
    assert "✅ mcp-layers, 2 targets: 2 passed" in (project.folder / "runner/summary").read_text(encoding="utf-8")


def test_the_actions_inputs_stay_text(project):
    name = "$(touch ran) `touch ran` *.toml"
    project.configure(CALLS).rename(project.folder / name)
    serve(project, "divide")
    reports = run_action(project, status=1, config=name, args="-k divide --markdown '$(touch ran).md'")
    assert verdicts(project, reports / "result.json") == {"fake": "failed"}
    assert (project.folder / "$(touch ran).md").exists()
    assert not (project.folder / "ran").exists()


def test_the_action_imports_nothing_from_the_repository(project):
    for name in ("pip", "shlex", "mcp_layers"):
        (project.folder / f"{name}.py").write_text("open('imported', 'w')")
    (install,) = (step for step in ACTION["runs"]["steps"] if step["name"] == "Install")
    # The option stands in for the path, so that nothing is installed.
    project.run("bash", "-c", install["run"], INPUT_PYTHON=sys.executable, GITHUB_ACTION_PATH="--help")
    (project.folder / "runner/mcp-layers-jobs").mkdir(parents=True)
    (project.folder / "runner/mcp-layers-jobs/result.json").write_text("{}")
    run_action(project, status=4, merge="job-*")
    assert not (project.folder / "imported").exists()


@pytest.mark.long
def test_the_gitlab_jobs_give_the_verdict_and_the_files_that_they_keep(project):
    pipeline = yaml.safe_load((ROOT / "examples" / "ci" / "gitlab.yml").read_text())
    check, verdict = pipeline["check"], pipeline["verdict"]
    project.configure(TWO_TARGETS)
    # A fault, so that no job spends time on layer 3.
    serve(project, "divide")
    for index in range(check["parallel"]):
        shell(project, "\n".join(check["script"]), status=1, CI_NODE_INDEX=str(index + 1), CI_NODE_TOTAL=str(check["parallel"]))
    shutil.rmtree(project.folder / "reports")
    shell(project, "\n".join(verdict["script"]), status=1)
    assert verdicts(project) == {"fake": "failed", "other": "failed"}
    for path in [*check["artifacts"]["paths"], *verdict["artifacts"]["paths"], verdict["artifacts"]["reports"]["junit"]]:
        assert (project.folder / path).exists()
