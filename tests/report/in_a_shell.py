"""Runs commands in a project as a user or a CI job types them, against a fake with two declared calls."""

import json
import subprocess

import jsonschema
from support.inside import Judged
from support.project import ROOT, environment

SCHEMA = json.loads((ROOT / "docs" / "result.schema.json").read_text())

CALLS = """
calls = [
    { tool = "divide", arguments = { a = 6, b = 3 }, equals = 2 },
    { tool = "echo", arguments = { words = "hello" }, equals = "hello" },
]
"""
TWO_TARGETS = f'{CALLS}\n[targets.other]\nextends = "fake"\n'


def serve(project, *wrong_tools, saying="wrong"):
    project.server("\n".join(f"def run_{tool}(self, **_): return text({saying!a})" for tool in wrong_tools) or "pass")


def start(project, script, stderr=subprocess.STDOUT, **variables):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": stderr, "encoding": "utf-8"}
    return subprocess.Popen(["bash", "-c", script], cwd=project.folder, env=environment(**variables), **streams)


def shell(project, script, status=0, **variables):
    """What the script prints. It must end with this status, and with no traceback."""
    ran = project.run("bash", "-eo", "pipefail", "-c", script, **variables)
    assert ran.status == status, ran
    assert "Traceback" not in ran.output, ran
    return ran.output


def targets(project, path="reports/result.json"):
    """Every real result is also held to the published schema."""
    data = json.loads((project.folder / path).read_bytes())
    jsonschema.validate(data, SCHEMA)
    return {target["name"]: Judged(target) for target in data["targets"]}


def verdicts(project, path="reports/result.json"):
    return {name: target.verdict for name, target in targets(project, path).items()}
