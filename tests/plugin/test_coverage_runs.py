"""--coverage and the gate's `lines`, from the command to the reports."""

import shutil

from support.fake import Fake
from support.issuer import hosted

GRADES = """
tools = [tool("grade", safe=False, points="integer")]

def run_grade(self, points):
    if points > 90:
        return text("best")
    if points > 50:
        return text("fair")
    return text("poor")
"""
CALL = 'calls = [{ tool = "grade", arguments = { points = 99 }, equals = "best" }]\n'
FRESH = """
import pytest

@pytest.mark.mcp_fresh
async def test_fair(mcp_client):
    await mcp_client.call_tool("grade", {"points": 60})
"""


def unreached(judged):
    [file] = judged.facts.coverage.files
    return [file.source.split("\n")[line - 1].strip() for line in file.missed]


def test_the_shared_server_and_a_fresh_one_add_up(project):
    project.server(GRADES)
    project.configure(CALL)
    project.write("test_mine.py", FRESH)
    ran = project.check("--coverage", "-k", "calls.declared or test_mine")
    assert (ran.status, unreached(ran.target())) == (0, ['return text("poor")']), ran
    assert "91.6% reached (11 of 12 in 1 file)" in ran.output
    lcov = (project.folder / "reports/coverage.lcov").read_text().split()
    assert (lcov[1], lcov[-3:]) == ("SF:server.py", ["LF:12", "LH:11", "end_of_record"])
    assert [line for line in lcov if line.endswith(",0")] == [f"DA:{ran.target().facts.coverage.files[0].missed[0]},0"]

    ran = project.check("-k", "calls.declared")
    assert (ran.target().facts.coverage, (project.folder / "reports/coverage.lcov").exists()) == (None, False)


def test_a_snapshot_leaves_the_lines_of_the_last_run_alone(project):
    project.server(GRADES)
    project.configure(CALL)
    lines = "TN:mcp_layers\nSF:server.py\nDA:1,1\nLF:1\nLH:1\nend_of_record\n"
    project.write("reports/coverage.lcov", lines)
    for arguments, status in (([], 0), (["--no-such-option"], 4)):
        ran = project.run("mcp-layers", "snapshot", *arguments)
        assert (ran.status, (project.folder / "reports/coverage.lcov").read_text()) == (status, lines), ran


def test_a_server_in_the_sandbox_is_measured(project, sandbox):
    project.server(GRADES)
    project.configure(f"sandbox = true\n{CALL}")
    ran = project.check("--coverage", "-k", "calls.declared")
    assert unreached(ran.target()) == ["if points > 50:", 'return text("fair")', 'return text("poor")'], ran


def test_the_copy_in_the_sandbox_adds_its_lines(project, sandbox):
    project.server(GRADES)
    project.configure(CALL)
    ran = project.check("--coverage", "-k", "calls.declared or behaviour.")
    assert not {'return text("best")', 'return text("poor")'} & set(unreached(ran.target())), ran


def test_the_gate_measures_and_is_met_by_jobs_together(project):
    project.server(GRADES)
    project.configure(f"{CALL}[gate]\nlines = 0.9")
    project.write("test_mine.py", FRESH)
    for name, selection in {"calls": "calls.declared", "tests": "test_mine"}.items():
        judged = project.check("-k", selection).target()
        assert (judged.verdict, judged.cause.check) == ("incomplete", "gate.lines")
        shutil.copy(project.folder / "reports/result.json", project.folder / f"{name}.json")
    assert "90% of the server's lines reached, and 83.3% are (10 of 12)" in judged.cause.message
    merged = project.run("mcp-layers", "merge", "calls.json", "tests.json")
    assert (merged.status, unreached(merged.target())) == (0, ['return text("poor")']), merged


def test_a_running_server_is_not_measured_and_meets_no_gate(project):
    class Web(Fake):
        transport = "http"

    with hosted(Web()) as address:
        project.write("mcp-layers.toml", f'[targets.far]\nurl = "{address}/mcp"\n[gate]\nlines = 0.1')
        ran = project.check("-k", "tools.some-offered")
    assert "not measured: the server was already running" in ran.output
    assert (ran.target().cause.check, (project.folder / "reports/coverage.lcov").exists()) == ("gate.lines", False)
