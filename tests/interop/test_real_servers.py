"""Real servers, through all layers with no model, get what the table in docs/interop.md says."""

import re
import tomllib

import pytest
from mcp_layers.report.clients import rows as client_rows
from support.project import ROOT

CONFIG = ROOT / "targets/interop/mcp-layers.toml"
TARGETS = list(tomllib.loads(CONFIG.read_text(encoding="utf-8"))["targets"])


def documented(name):
    """The revisions, the verdict, the errors, the warnings and the clients' outcomes in a target's row."""
    page = (ROOT / "docs/interop.md").read_text(encoding="utf-8")
    _, _, revisions, verdict, errors, warnings, *clients = re.search(rf"(?m)^\| `{name}` .*", page)[0].strip("|").split("|")
    ids = [set(re.findall(r"`(.+?)`", cell)) for cell in (errors, warnings)]
    return re.findall(r"[\d-]{10}", revisions), verdict.strip(), *ids, [cell.strip() for cell in clients]


def check(project, name, command="mcp-layers"):
    options = [f"--{kind}={project.folder}/reports/result.{kind}" for kind in ("json", "html", "junit")]
    options += ["--client=typescript", "--client=java"]
    ran = project.run(
        command, "check", f"--config={CONFIG}", f"--target={name}", "--keep-going", *options, SAMPLES_OPTIONAL="false"
    )
    return ran.target(name)


def assert_as_documented(judged, name):
    _, verdict, errors, warnings, clients = documented(name)
    rows = [row for row in client_rows([judged.target]) if row.client != "fastmcp"]
    assert ["passed" if {*row.states} == {"passed"} else "failed" for row in rows] == clients, judged
    assert judged.verdict in verdict.split(" or "), judged
    assert {finding.check for finding in judged.findings if finding.severity == "error"} <= errors, judged
    assert {finding.check for finding in judged.findings if finding.severity == "warning"} <= warnings, judged
    assert judged.facts.tools["verified"]
    assert judged.layers["layer3"] == "passed" or judged.verdict == "failed", judged


def spoken(judged):
    return [asked for asked, agreed in judged.facts.revisions.items() if asked == agreed]


@pytest.mark.parametrize("name", TARGETS)
def test_a_real_server(project, name):
    judged = check(project, name)
    assert_as_documented(judged, name)
    assert sorted({spoken(judged)[0], spoken(judged)[-1]}) == documented(name)[0]


@pytest.mark.parametrize("name", [name for name in TARGETS if name.startswith("fastmcp")])
def test_fastmcp_3_with_the_older_adapter(project, name):
    judged = check(project, name, ROOT / ".venv-adapters/bin/mcp-layers")
    assert_as_documented(judged, name)
    assert spoken(judged)[-1] == "2025-11-25"
