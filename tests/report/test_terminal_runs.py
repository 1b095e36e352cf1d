"""What the real commands print."""

import contextlib
import os
import pty
import re
import subprocess
import termios

import pyte
import pytest
from in_a_shell import CALLS, TWO_TARGETS, serve, shell, verdicts
from mcp_layers.model.redaction import Redactor
from mcp_layers.plugin import progress
from support.project import Project, environment

FEW = "-k 'calls.declared or test_mine'"


def test_a_failed_call_and_a_failed_assertion_give_their_lines(project):
    serve(project, "echo")
    project.configure(CALLS)
    project.write(
        "test_mine.py",
        """\
        import pytest

        def holds(value):
            assert value

        @pytest.mark.layer2
        def test_it():
            holds(0)
        """,
    )
    said = shell(project, f"mcp-layers check {FEW}", status=1)
    assert "  at        mcp-layers.toml:6\n" in said
    assert "  error     test.passes: test_it[fake] fails (test_mine.py:4)\n" in said


def test_a_slow_step_is_named_once_and_then_only_after_minutes(capfd, monkeypatch):
    clock = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    shown = progress.Progress()
    shown.begin("shop", Redactor())
    for clock[0] in (1, 5, 10, 15, 360, 365):
        shown.show(f"building\nline {clock[0]}")
    shown.close()
    assert capfd.readouterr().err == "shop: building\nshop: after 6 min, still building: line 360\n"


def test_a_pass_is_short_also_in_a_folder_with_brackets(tmp_path):
    project = Project(tmp_path / "br[x]")
    serve(project)
    project.configure(TWO_TARGETS)
    said = shell(project, "mkdir sub && cd sub && mcp-layers check --target fake -m layer2")
    assert len(said.splitlines()) <= 20
    assert not re.search(r"\.\.\.|%\]|skipped|deselected|===|other", said)
    assert re.search(r"Passed in part.* \(1 target: 1 passed;", said)
    outside = shell(project, "cd .. && mcp-layers check --config 'br[x]/mcp-layers.toml'", status=4)
    assert "Run the command inside that folder" in outside


@pytest.mark.parametrize("workers", ["0", "2"])
def test_on_a_screen_each_target_has_a_live_line_which_the_summary_replaces(project, workers):
    # The server answers only once its line has been seen.
    project.server("def started(self):\n    import os, time\n    while not os.path.exists('seen'): time.sleep(0.05)")
    project.configure(TWO_TARGETS)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = ["mcp-layers", "check", "-k", "calls.declared", "-n", workers]
    screen = pyte.Screen(100, 24)
    stream = pyte.ByteStream(screen)
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(command, cwd=project.folder, env=environment(TERM="xterm"), **streams) as process:
        os.close(theirs)
        # On Linux, reading fails when the other end has closed.
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as output:
            while chunk := output.read(4096):
                stream.feed(chunk)
                if re.search(r"fake +0/2 +\d+ s +(starting|waiting for it).*\n. other +0/2", "\n".join(screen.display)):
                    project.write("seen", "")
    left = "\n".join(screen.display).strip()
    assert process.returncode == 0, left
    assert left.startswith("target   setup")
    assert "/2" not in left


def test_output_that_nobody_reads_costs_neither_the_reports_nor_the_status(project):
    serve(project)
    project.configure(CALLS)
    assert shell(project, f"mcp-layers check {FEW} | true") == ""
    assert verdicts(project) == {"fake": "passed"}
    assert shell(project, "mcp-layers checks | true") == ""


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_named(project):
    serve(project)
    project.configure()
    assert "No space left" in shell(project, "mcp-layers checks > /dev/full", status=1)
    assert "Is the disk full?" in shell(project, "ulimit -f 0; mcp-layers snapshot", status=1)
    assert "File too large" in shell(project, "ulimit -f 1; mcp-layers snapshot", status=1)


def test_an_error_outside_the_layers_is_not_hidden_by_the_quiet(project):
    serve(project)
    project.configure(CALLS + 'fixture = "values"')
    project.write(
        "conftest.py",
        """\
        import pytest, warnings

        @pytest.fixture
        def values():
            warnings.warn("an old way")
            return {}

        def pytest_sessionfinish(session):
            session.exitstatus = 1
        """,
    )
    said = shell(project, f"mcp-layers check {FEW}", status=1)
    assert "The run still fails" in said
    assert ("1 Python warning, which -v shows" in said, "an old way" in said) == (True, False)
