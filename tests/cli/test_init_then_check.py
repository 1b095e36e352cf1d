import json
import sys
import tomllib

import pytest
from runtime.backends import copy_sample, needs_maven, needs_node

SECRET = "q7Zr2Lw9Xk4Tn8Vb3Hs6Jd1Mf5"


@pytest.mark.parametrize(
    "sample",
    [
        "python",
        pytest.param("typescript", marks=[needs_node, pytest.mark.long]),
        pytest.param("spring-ai", marks=[needs_maven, pytest.mark.long]),
    ],
)
@pytest.mark.long
def test_a_sample_gets_a_verdict_with_no_editing(project, sample):
    folder = copy_sample(sample, project.folder)
    ran = project.run("mcp-layers", "init", cwd=sample)
    assert ran.status == 0, ran
    assert '# tool = "getCityInfo"' in (folder / "mcp-layers.toml").read_text("utf-8")
    ran = project.check(cwd=sample)
    assert (ran.status, set(ran.target().layers.values())) == (0, {"passed"}), ran


@pytest.mark.long
def test_an_imported_file_gets_a_verdict_with_no_editing(project):
    project.server(f"def started(self): assert __import__('os').environ['SHOP_TOKEN'] == {SECRET!r}", "locked.py")
    project.server()
    servers = {
        "open": {"command": sys.executable, "args": ["${workspaceFolder}/server.py"]},
        "locked": {"command": sys.executable, "args": ["locked.py"], "env": {"SHOP_TOKEN": SECRET}},
    }
    project.write(".cursor/mcp.json", "// mine\n" + json.dumps({"mcpServers": servers}))
    ran = project.run("mcp-layers", "init", "--from", ".cursor/mcp.json")
    written = (project.folder / "mcp-layers.toml").read_text()
    assert (ran.status, SECRET in written + ran.output, "SHOP_TOKEN" in ran.output) == (0, False, True), ran
    assert tomllib.loads(written)["targets"]["locked"]["tools"] == ["divide", "echo"]

    for env, verdict in [({}, "not_run"), ({"SHOP_TOKEN": SECRET}, "passed")]:
        ran = project.check(**env)
        assert (ran.status, ran.target("open").verdict, ran.target("locked").verdict) == (0, "passed", verdict), ran


def test_a_server_that_does_not_start_still_gets_a_configuration(project):
    project.write("app.py", "import absent\nfrom fastmcp import FastMCP\nmcp = FastMCP()\nmcp.run()")
    ran = project.run("mcp-layers", "init")
    assert (ran.status, "No module named 'absent'" in ran.output) == (0, True), ran
    assert project.check().target().layer == "setup"


def test_what_this_machine_lacks_is_said_with_its_remedy(project):
    project.write("mcp.json", json.dumps({"mcpServers": {"shop": {"command": "no-such-server"}}}))
    ran = project.run("mcp-layers", "init", "--from", "mcp.json")
    assert "Install no-such-server" in ran.output, ran


def test_an_existing_configuration_is_never_overwritten(project):
    copy_sample("python", project.folder)
    config = project.write("python/mcp-layers.toml", "# mine")
    ran = project.run("mcp-layers", "init", cwd="python")
    assert (ran.status, "already exists" in ran.output, config.read_text()) == (4, True, "# mine")


def test_a_folder_without_a_server_gets_advice_and_no_file(project):
    project.write(".mcp.json", "{}")
    ran = project.run("mcp-layers", "init")
    assert (ran.status, "--from .mcp.json" in ran.output, (project.folder / "mcp-layers.toml").exists()) == (4, True, False)


@needs_node
def test_a_failure_under_nodes_own_runner_is_quoted(project):
    package = {
        "scripts": {"test": "node --test"},
        "peerDependencies": {"@modelcontextprotocol/sdk": "*"},
        "peerDependenciesMeta": {"@modelcontextprotocol/sdk": {"optional": True}},
        "bin": "server.js",
    }
    project.write("package.json", json.dumps(package))
    project.write("server.js", "")
    project.write("a.test.js", "require('node:test')('gross', () => require('node:assert').strictEqual(11, 12))")
    project.run("mcp-layers", "init")
    project.check().target().fails("unit.tests-pass", "(?s)gross.*11.*12")


def test_a_command_after_two_dashes_is_proven_and_its_secret_is_left_out(project):
    project.write("odd.py", "from support.fake import Fake\nfrom support.hosts import main\nmain(Fake)")
    ran = project.run("mcp-layers", "init", "--", "{python}", "odd.py", "--api-key", "0123456789abcdef")
    written = (project.folder / "mcp-layers.toml").read_text("utf-8")
    assert (ran.status, '"divide"' in written, '"odd.py"' in written, "0123456789abcdef" in written) == (0, True, True, False), (
        ran
    )
