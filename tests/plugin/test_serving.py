import json
import signal
import subprocess
import urllib.error
import urllib.request

import pytest
from support.project import environment

HELLO = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}}


def serve(project):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(["mcp-layers", "serve", "fake"], cwd=project.folder, env=environment(), text=True, **pipes)


def test_an_http_target_stays_up_with_its_fixture_until_it_is_stopped(project):
    project.server('transport = "http"')
    project.configure('args = ["{port}"]\nurl = "http://127.0.0.1:{port}${WHERE}"\nfixture = "place"')
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture
        def place():
            yield {"WHERE": "/mcp"}
            open("torn-down", "w").close()
        """,
    )
    with serve(project) as serving:
        request = urllib.request.Request(serving.stdout.readline().strip(), json.dumps(HELLO).encode())
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request) as response:
            assert json.load(response)["result"]["serverInfo"]["name"] == "fake"
        serving.send_signal(signal.SIGTERM)
        assert serving.wait() == 0, serving.stderr.read()
    assert (project.folder / "torn-down").exists()
    assert not (project.folder / "reports").exists()
    with pytest.raises(urllib.error.URLError):
        direct.open(request)


def test_a_stdio_target_takes_our_stdin_and_stdout(project):
    project.server()
    project.configure()
    with serve(project) as serving:
        output, log = serving.communicate(json.dumps(HELLO) + "\n")
    assert (serving.returncode, json.loads(output)["id"]) == (0, 1), log


def test_a_target_that_does_not_start_says_why(project):
    project.write("server.py", "import no_such_module")
    project.configure()
    ran = project.run("mcp-layers", "serve", "fake")
    assert (ran.status, "No module named 'no_such_module'" in ran.output) == (1, True), ran
