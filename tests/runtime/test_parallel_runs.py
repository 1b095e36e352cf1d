import subprocess
import sys

import pytest
from mcp_layers.runtime import ports
from runtime import mixed_targets
from runtime.backends import wait_until
from support.project import environment


@pytest.mark.long
def test_workers_give_the_serial_verdicts_and_build_once(project):
    mixed_targets.write_into(project)
    runs = []
    for count, workers in enumerate(["0", "2", "4"], 1):
        ran = project.check("-n", workers)
        assert (ran.status, mixed_targets.verdicts(ran)) == (1, mixed_targets.EXPECTED), ran
        assert [(project.folder / name).read_text() for name in ("builds", "unit-runs")] == ["x" * count] * 2
        runs.append(mixed_targets.outcomes(ran))
    assert runs[0] == runs[1] == runs[2]


def test_a_worker_that_dies_leaves_its_target_incomplete(project):
    project.server()
    project.configure('[targets.other]\ncommand = ["{python}", "server.py"]')
    project.write(
        "test_fatal.py",
        """
        import os, pytest

        @pytest.mark.layer2
        @pytest.mark.mcp_target("fake")
        def test_kills_its_worker(mcp_target):
            open("deaths", "a").write("x")
            os._exit(0)
        """,
    )
    ran = project.check("-n", "2", "-k", "handshake.completes or kills")
    assert (ran.status, ran.target("fake").verdict, ran.target("other").verdict) == (1, "incomplete", "passed"), ran
    assert (project.folder / "deaths").read_text() == "x"


def test_a_worker_behind_a_socket_sends_its_results_back(project):
    # The two sides have different folders, as they would on two machines.
    for side in ("here", "there"):
        project.server('tools, capabilities = [], {"tools": {}}', f"{side}/server.py")
        project.write(f"{side}/mcp-layers.toml", '[targets.far]\ncommand = ["{python}", "server.py"]')
    (project.folder / "here/server.py").unlink()
    claim, log = ports.free_port(), project.folder / "worker.log"
    command = [sys.executable, "-u", "-m", "execnet.script.socketserver", f"127.0.0.1:{claim.port}"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=project.folder / "there", env=environment(), stdout=output) as worker,
    ):
        try:
            wait_until(lambda: "Accept" in log.read_text() or worker.poll() is not None)
            ran = project.pytest(
                "-k",
                "offered",
                "--dist",
                "load",
                "--tx",
                f"socket=127.0.0.1:{claim.port}//chdir={project.folder}/there",
                cwd="here",
            )
        finally:
            worker.kill()
            claim.release()
    assert (ran.status, ran.target().verdict, ran.target().cause.check) == (1, "failed", "tools.some-offered"), ran
    assert ran.target().cause.evidence.exchanges
