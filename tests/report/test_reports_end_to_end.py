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
from in_a_shell import CALLS, serve, shell, start, targets, verdicts
from made_results import HOSTILE, result, target
from mcp_layers.report import files
from playwright.sync_api import expect
from support.project import ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell and signals")

WRONG_FASTMCP_SAMPLE = """
    import sys
    import logic, server
    logic.calculate = lambda a, b, operation: 4242.5
    server.mcp.run(sys.argv[1], show_banner=False, port=int(sys.argv[2]))
"""
USERS_TEST = """
    import pytest

    @pytest.mark.layer2
    async def test_divides(mcp_client):
        said = (await mcp_client.call_tool("divide", {"a": 6, "b": 3})).content[0].text
        print(said)
        assert said == "2"
"""
ECHOES_ALL_IT_KNOWS = """
    transport = "http"

    def on_http(self, request, web):
        self.request = request
        return web.handle(request)

    def run_divide(self, a, b):
        import base64, os, sys
        headers = self.request.headers
        login = base64.b64decode(headers["X-Login"].split()[1]).decode()
        said = f"? {self.request.query} {login} {headers} {os.environ['SERVICE_TOKEN']} {os.environ['DATABASE_URL']} {sys.argv}"
        self.log(said)
        return text(said)
"""


@pytest.fixture
def reports(project):
    """The folder of reports, which holds those of a run that passed."""
    files.write(result(target()), files.Destinations.named(project.folder, None, None, None, None))
    return project.folder / "reports"


@pytest.mark.parametrize(
    ("place", "command"), [(".", "pytest -m layer2 -k calls"), ("ci", "mcp-layers check --config ../mcp-layers.toml -k calls")]
)
@pytest.mark.long
def test_the_printed_rerun_command_shows_the_same_fault(project, browse, place, command):
    def run(command):
        output = shell(project, f"mkdir -p {place}; cd {place}; {command}", status=1)
        judged = targets(project, f"{place}/reports/result.json")["fake"]
        ran = [item for item in judged.items if item.outcome != "deselected" and item.layer != "setup"]
        return re.findall(r"(?m)^  rerun +(.*)", output)[-1], judged.cause.model_dump(exclude={"evidence"}), ran

    project.configure(f'{CALLS}\n[gate]\nlayers = ["layer2"]')
    serve(project, "echo")
    rerun, cause, _ = run(command)
    tab = browse(project.folder / place / "reports/report.html")
    tab.locator(".cause .fields .command button").click()
    expect(tab.get_by_role("button", name="Copied")).to_be_visible()
    copied = tab.evaluate("navigator.clipboard.readText()")
    assert copied == rerun
    _, again, ran = run(copied)
    assert (again, len(ran)) == (cause, 1)


@pytest.mark.parametrize(("transport", "path"), [("http", "mcp"), ("sse", "sse")])
@pytest.mark.long
def test_the_pages_curl_script_shows_the_same_fault(project, browse, transport, path):
    project.write("wrong.py", WRONG_FASTMCP_SAMPLE)
    configuration = f"""
        [targets.calc]
        command = ["{{python}}", "wrong.py", "{transport}", "{{port}}"]
        url = "http://127.0.0.1:{{port}}/{path}"
        env.PYTHONPATH = '{ROOT / "targets" / "python"}'
        headers.Authorization = "Bearer k9Zq7Xw2"
        calls = [{{ tool = "calculate", arguments = {{ a = 18, b = 7, operation = "multiply" }}, equals = 126 }}]
    """
    project.write("mcp-layers.toml", configuration)
    shell(project, "mcp-layers check -k calls.declared", status=1)
    assert "4242.5" in targets(project)["calc"].cause.actual
    tab = browse(project.folder / "reports/report.html")
    tab.get_by_role("tab", name="curl").click()
    serve_command, script = tab.get_by_role("tabpanel").locator("pre").all_inner_texts()
    assert "k9Zq7Xw2" not in script
    with start(project, f"exec {serve_command}", stderr=subprocess.DEVNULL) as server:
        try:
            ran = project.run("sh", "-c", script, URL=server.stdout.readline().strip(), SECRET_AUTHORIZATION="Bearer x")
        finally:
            server.send_signal(signal.SIGINT)
    assert "4242.5" in ran.output


def test_secrets_that_a_server_echoes_are_in_no_output_or_file(project):
    login = base64.b64encode(b"me:s3cr3t-login").decode()
    project.server(ECHOES_ALL_IT_KNOWS)
    project.configure(f"""
        args = ["{{port}}", "--api-key", "s3cr3t-argument"]
        url = "http://127.0.0.1:{{port}}/mcp?access_token=s3cr3t-query"
        headers = {{ Authorization = "Bearer ${{GIVEN}}", X-Login = "Basic {login}", X-Use-Token = "true" }}
        env.DATABASE_URL = "postgres://me:s3cr3t%2Fdatabase@db/app"
        unit.command = ["{{python}}", "-c", "import os; exit(os.environ['SERVICE_TOKEN'])"]
        {CALLS}
    """)
    project.write("test_mine.py", USERS_TEST)
    variables = {"GIVEN": "s3cr3t-header", "SERVICE_TOKEN": 's3cr3t"inherited\\é', "GITHUB_STEP_SUMMARY": "reports/step.md"}
    command = "pytest -vl -rA -m 'not layer3' --mcp-keep-going --mcp-markdown reports/summary.md --junitxml reports/pytest.xml"
    texts = {"output": shell(project, command, status=1, **variables)}
    shell(project, "mcp-layers baseline reports/result.json -o reports/baseline.json")
    saved = (path for path in project.folder.rglob("*") if path.is_file() and path.name != "mcp-layers.toml")
    texts |= {path: path.read_text("utf-8", "replace") for path in saved}
    blocks = re.search(r'(?s)id="details">(.*?)<', texts[project.folder / "reports/report.html"])[1].split()
    texts["the page's details"] = "".join(gzip.decompress(base64.b64decode(block)).decode() for block in blocks)
    assert "access_token=[redacted] me:[redacted]" in texts["output"]
    assert "X-Use-Token: true" in texts["the page's details"]
    assert [name for name, text in texts.items() if "s3cr3t" in text or login in text] == []


def test_a_hostile_server_acts_neither_on_the_terminal_nor_on_the_page(project, browse):
    said = ascii(HOSTILE.replace("\ud800", ""))
    project.server(f"""
        tools = [tool("divide", a="number", b="number") | {{"description": {said}}}, tool({said})]
        def run_divide(self, a, b): self.log({said}); return text({said})
    """)
    project.configure(CALLS)
    project.write("test_mine.py", USERS_TEST)
    output = shell(project, "pytest -rA -m layer2", status=1)
    assert "Captured stdout" in output
    assert "window.ran" in output
    assert all(character.isprintable() or character == "\n" for character in output)
    assert not re.search(r"(?m)^\s*::|##\w*\[", output)
    assert ElementTree.parse(project.folder / "reports/junit.xml").find(".//failure") is not None
    tab = browse(project.folder / "reports/report.html")
    expect(tab.locator(".cause .exchange").last).to_contain_text("<script>window.ran=1</script>")
    assert tab.evaluate("window.ran") is None


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_no_color(project, no_color, coloured):
    project.configure(CALLS)
    serve(project)
    assert ("\x1b[" in shell(project, "mcp-layers check -k divide", FORCE_COLOR="1", NO_COLOR=no_color)) == coloured


def test_a_terminal_without_unicode_still_gets_the_summary(project):
    project.configure(CALLS)
    serve(project, "echo", saying="杭州")
    for command in ("check -k echo --json job.json", "merge job.json"):
        output = shell(project, f"mcp-layers {command}", status=1, PYTHONIOENCODING="ascii")
        assert "\n  actual    \\u676d\\u5dde\n" in output


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.long
def test_a_run_that_is_ended_leaves_whole_reports_or_none_and_never_the_earlier_ones(project, reports, ending):
    project.configure(f"timeout = 120{CALLS}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        project.server(f"def run_divide(self, a, b): import socket; socket.create_connection({listener.getsockname()}).recv(1)")
        with start(project, "exec mcp-layers check") as run, listener.accept()[0]:
            run.send_signal(signal.Signals[ending])
            output = run.communicate()[0]
    assert run.returncode != 0
    assert "Traceback" not in output
    if ending == "SIGKILL":
        assert list(reports.iterdir()) == []
    else:
        assert "fake is incomplete at layer 2" in output
        assert verdicts(project) == {"fake": "incomplete"}
        assert ElementTree.parse(reports / "junit.xml").getroot().get("errors") == "1"
        assert (reports / "report.html").read_text(encoding="utf-8").endswith("</html>\n")


def test_sigterm_with_workers_gives_an_incomplete_report(project, reports):
    project.configure(f"timeout = 120{CALLS}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        project.server(f"def run_divide(self, a, b): import socket; socket.create_connection({listener.getsockname()}).recv(1)")
        with start(project, "exec mcp-layers check -n 2 -k divide") as run, listener.accept()[0]:
            run.terminate()
            output = run.communicate()[0]
    assert (run.returncode, verdicts(project)) == (2, {"fake": "incomplete"}), output


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("pytest --mcp-shard 3/2", 4),
        ("pytest --no-such-option", 4),
        ("pytest -k 'not (' .", 4),
        ("pytest -o required_plugins=absent", 4),
        ("echo 'import absent' > conftest.py; pytest -k some", 4),
        ("echo 'def pytest_sessionstart(): 1/0' > conftest.py; pytest -k some > log 2>&1", 3),
        ("rm mcp-layers.toml; pytest --mcp-strict", 4),
        ("mcp-layers check --examples many", 4),
    ],
)
def test_an_earlier_green_report_does_not_survive_a_run_that_cannot_start(project, reports, command, status):
    project.configure()
    shell(project, command, status=status, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_PLUGINS="mcp_layers.entry")
    assert list(reports.iterdir()) == []


@pytest.mark.parametrize("command", ["pytest --markers", "mcp-layers check --help", "mcp-layers snapshot --target absent"])
def test_what_is_no_run_leaves_the_reports(project, reports, command):
    project.configure()
    assert "Traceback" not in shell(project, command, status=4 if "absent" in command else 0)
    assert verdicts(project) == {"calc": "passed"}


def test_the_files_of_others_are_kept_and_ours_go_beside_them(project):
    project.configure(CALLS)
    serve(project)
    page = project.write("reports/report.html", "<!doctype html><title>Coverage</title>")
    output = shell(project, "pytest -k divide --junitxml=reports/junit.xml")
    assert "reports/junit.xml is not ours and stays as it is. Ours is reports/junit.mcp-layers.xml." in output
    assert "report: reports/report.mcp-layers.html" in output
    assert ElementTree.parse(page.with_name("junit.xml")).getroot().get("name") == "pytest tests"
    output = shell(project, "mv reports/result.json job.json; mcp-layers merge job.json")
    assert ("junit.xml is not ours" in output, "report: reports/report.mcp-layers.html" in output) == (True, True)
    assert page.read_text() == "<!doctype html><title>Coverage</title>"


def test_a_report_that_cannot_be_written_fails_a_run_that_passed(project):
    project.configure(CALLS)
    serve(project)
    assert "cannot write" in shell(project, "mcp-layers check -k divide --html server.py/report.html", status=1)
    assert verdicts(project) == {"fake": "passed"}
