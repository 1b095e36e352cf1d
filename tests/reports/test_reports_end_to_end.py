"""What a real run prints and saves."""

import base64
import gzip
import os
import re
import signal
import socket
import subprocess
from xml.etree import ElementTree

import pytest
from adding_project import CALLS, ROOT, STDIO
from made_results import HOSTILE, result, target
from mcp_layers.report import files
from playwright.sync_api import expect

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell and signals")

FASTMCP_SERVER = """
import sys
import logic, server
logic.calculate = lambda a, b, operation: 4242.0
server.mcp.run(sys.argv[1], show_banner=False, port=int(sys.argv[2]))
"""


def leave_green_reports(project):
    places = files.Destinations(*(project.reports / name for name in ("result.json", "report.html", "junit.xml")))
    files.write(result(target()), places)


def same_fault(cause):
    return [cause[key] for key in ("check", "subject", "message", "expected", "actual")]


@pytest.mark.parametrize("command", ["pytest -m layer2", "cd .. && mcp-layers check --config project/mcp-layers.toml -m layer2"])
def test_the_printed_rerun_command_shows_the_same_fault(project, command):
    project.configure(f'gate.layers = ["layer2"]\n[targets.calc]\n{STDIO}{CALLS}')
    project.faults(wrong=["multiply"])
    place = "cd .. && " * command.startswith("cd")
    path = "../reports/result.json" if place else "reports/result.json"
    output = project.run(command, status=1)
    first = project.result(path)["targets"][0]
    project.run(place + re.findall(r"(?m)^  rerun +(.*)", output)[-1], status=1)
    again = project.result(path)["targets"][0]
    assert same_fault(again["cause"]) == same_fault(first["cause"])
    assert sum(item["outcome"] != "deselected" and item["layer"] != "setup" for item in again["items"]) == 1


@pytest.mark.parametrize(("transport", "path"), [("http", "mcp"), ("sse", "sse")])
def test_the_pages_curl_script_shows_the_same_fault(project, browse, transport, path):
    (project.folder / "server.py").unlink()
    (project.folder / "wrong.py").write_text(FASTMCP_SERVER)
    project.configure(f"""
        [targets.calc]
        command = ["{{python}}", "wrong.py", "{transport}", "{{port}}"]
        url = "http://127.0.0.1:{{port}}/{path}"
        env = {{ PYTHONPATH = '{ROOT / "targets" / "python"}' }}
        headers = {{ Authorization = "Bearer k9Zq7Xw2" }}
        calls = [{{ tool = "calculate", arguments = {{ a = 18, b = 7, operation = "multiply" }}, equals = 126 }}]
    """)
    project.run("mcp-layers check -k calls.declared", status=1)
    assert "4242" in project.target()["cause"]["actual"]
    tab = browse(project.reports / "report.html")
    tab.get_by_role("tab", name="curl").click()
    serve, script = tab.get_by_role("tabpanel").locator("pre").all_inner_texts()
    assert "k9Zq7Xw2" not in script
    with project.start(f"exec {serve}", stderr=subprocess.DEVNULL) as server:
        try:
            output = project.run(
                f"set +eo pipefail\n{script}", URL=server.stdout.readline().strip(), SECRET_AUTHORIZATION="Bearer x"
            )
        finally:
            server.send_signal(signal.SIGINT)
    assert "4242" in output


def test_secrets_that_a_server_echoes_are_in_no_output_or_file(project):
    login = base64.b64encode(b"me:s3cr3t-login").decode()
    project.configure(f"""
        [targets.calc]
        command = ["{{python}}", "server.py", "{{port}}", "--api-key", "s3cr3t-argument"]
        url = "http://127.0.0.1:{{port}}/mcp?access_token=s3cr3t-query"
        headers = {{ Authorization = "Bearer ${{GIVEN}}", X-Login = "Basic {login}", X-Use-Token = "true" }}
        env = {{ DATABASE_URL = "postgres://me:s3cr3t%2Fdatabase@db/app" }}
        unit.command = ["{{python}}", "-c", "import os; exit(os.environ['SERVICE_TOKEN'])"]
        {CALLS}
    """)
    project.faults(echo=True)
    secrets = {"GIVEN": "s3cr3t-header", "SERVICE_TOKEN": 's3cr3t"inherited\\é', "GITHUB_STEP_SUMMARY": "reports/step.md"}
    command = (
        "pytest -v -rA -m 'layer1 or layer2' --mcp-keep-going --mcp-markdown reports/summary.md --junitxml reports/pytest.xml"
    )
    texts = {"output": project.run(command, status=1, **secrets)}
    project.run("mcp-layers baseline reports/result.json -o reports/baseline.json")
    given = {"mcp-layers.toml", "server.py"}
    texts |= {
        path: path.read_text("utf-8", "replace")
        for path in project.folder.rglob("*")
        if path.is_file() and path.name not in given
    }
    blocks = re.search(r'(?s)id="details">(.*?)<', texts[project.reports / "report.html"])[1].split()
    texts["the page's details"] = "".join(gzip.decompress(base64.b64decode(block)).decode() for block in blocks)
    assert "/mcp?access_token=[redacted] me:[redacted]" in texts["output"]
    assert "X-Use-Token: true" in texts["the page's details"]
    assert [name for name, text in texts.items() if "s3cr3t" in text or login in text] == []


def test_a_hostile_server_acts_neither_on_the_terminal_nor_on_the_page(project, browse):
    project.faults(say=HOSTILE.replace("\ud800", ""))
    output = project.run("pytest -rA -m layer2", status=1)
    assert "window.ran" in output
    assert all(character.isprintable() or character == "\n" for character in output)
    assert not re.search(r"(?m)^\s*::|##\w*\[", output)
    assert ElementTree.parse(project.reports / "junit.xml").getroot().get("failures") == "2"
    tab = browse(project.reports / "report.html")
    expect(tab.locator(".cause .exchange")).to_contain_text("<script>window.ran=1</script>")
    assert tab.evaluate("window.ran") is None


@pytest.mark.parametrize(
    ("variables", "coloured"), [({"FORCE_COLOR": "1"}, True), ({"NO_COLOR": "1", "FORCE_COLOR": "1"}, False)]
)
def test_no_color(project, variables, coloured):
    assert ("\x1b[" in project.run("mcp-layers check -k calls.declared", **variables)) == coloured


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_run_that_is_ended_leaves_whole_reports_or_none_and_never_the_earlier_ones(project, ending):
    leave_green_reports(project)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        project.faults(hang=listener.getsockname()[1])
        project.configure(f"[targets.calc]\ntimeout = 120\n{STDIO}{CALLS}")
        with project.start("exec mcp-layers check") as run, listener.accept()[0]:
            run.send_signal(signal.Signals[ending])
            output = run.communicate()[0]
    assert run.returncode != 0
    assert "Traceback" not in output
    if ending == "SIGKILL":
        assert list(project.reports.iterdir()) == []
    else:
        assert "calc is incomplete at layer 2" in output
        assert project.verdicts() == {"calc": "incomplete"}
        assert ElementTree.parse(project.reports / "junit.xml").getroot().get("errors") == "1"
        assert (project.reports / "report.html").read_text(encoding="utf-8").endswith("</html>\n")


@pytest.mark.parametrize("mistake", ["--shard 3/2", "--baseline missing.json", "--config server.py", "--no-such-option"])
def test_an_earlier_green_report_does_not_survive_a_run_that_is_refused(project, mistake):
    leave_green_reports(project)
    project.run(f"mcp-layers check {mistake}", status=4)
    assert list(project.reports.iterdir()) == []


def test_a_report_that_cannot_be_written_fails_a_run_that_passed(project):
    output = project.run("mcp-layers check -k calls.declared --html server.py/report.html", status=1)
    assert "cannot write" in output
    assert project.verdicts() == {"calc": "passed"}


def test_a_terminal_without_unicode_still_gets_the_summary(project):
    project.faults(say="杭州")
    for command in ("check -k calls.declared --json job.json", "merge job.json"):
        assert "calc fails at layer 2" in project.run(f"mcp-layers {command}", status=1, PYTHONIOENCODING="ascii")
