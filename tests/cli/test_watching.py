"""`check --watch`, as a process in a user's project."""

import os
import signal
import subprocess

import psutil
import pytest
from support.project import Ran, environment

ECHO = 'calls = [{ tool = "echo", arguments = { words = "x" }, equals = "one" }]\n'
SERVER = """
def run_echo(self, words):
    import answer
    with open("calls.txt", "a") as calls:
        calls.write(words)
    return text(answer.WORD)
"""


class Watching:
    def __init__(self, project, *arguments):
        self.folder = project.folder
        env = {name: value for name, value in environment().items() if name != "PYTHONDONTWRITEBYTECODE"}
        self.process = psutil.Popen(
            ["mcp-layers", "check", "--watch", *arguments],
            cwd=project.folder,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def rounds(self):
        """All that happens until it waits again."""
        output = ""
        while not (line := self.process.stdout.readline()).startswith("Watching for changes"):
            assert line, f"it has ended:\n{output}"
            output += line
        return Ran(None, output, self.folder)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(120)


@pytest.fixture
def watch(project):
    started = []

    def start(*arguments):
        started.append(Watching(project, *arguments))
        return started[-1]

    yield start
    for watching in started:
        watching.process.terminate() if watching.process.poll() is None else None
        watching.process.communicate(timeout=120)


def test_each_save_gives_one_round_with_the_new_code_and_configuration(project, watch):
    project.server(SERVER)
    answer = project.write("answer.py", 'WORD = "two"')
    project.configure('build = ["{python}", "-c", "import time; open(\'made.py\', \'w\').write(str(time.time()))"]\n' + ECHO)
    watching = watch("--quick", "-k", "declared or lists.served")
    first = watching.rounds()
    assert (first.target().verdict, "Changed" in first.output) == ("failed", False), first

    # With the same size and date, Python would trust its bytecode.
    date = answer.stat().st_mtime_ns
    draft = project.write("answer.tmp", 'WORD = "one"')
    os.utime(draft, ns=(date, date))
    draft.replace(answer)
    mended = watching.rounds()
    assert (mended.target().verdict, mended.output.count("Changed")) == ("passed", 1), mended
    assert mended.output.index("passes by itself") < mended.output.index("Passed")

    project.write("mcp-layers.toml", "[targets")
    assert "mcp-layers.toml" in watching.rounds().output
    assert not (project.folder / "reports/result.json").exists()

    project.configure(ECHO, name="renamed")
    assert watching.rounds().target("renamed").verdict == "passed"
    assert watching.stop() == 0


def test_ctrl_c_in_a_round_leaves_nothing_behind(project, watch):
    os.mkfifo(project.folder / "called")
    project.server("""
    def run_echo(self, words):
        import sys, time
        with open("called", "w") as called:
            called.write(sys.argv[1])
        time.sleep(600)
    """)
    project.configure('args = ["{tmp}"]\ntimeout = 600\n' + ECHO)
    watching = watch("--quick", "-k", "declared")
    tmp = (project.folder / "called").read_text()
    started = watching.process.children(recursive=True)
    assert os.path.isdir(tmp)
    os.killpg(watching.process.pid, signal.SIGINT)
    assert watching.process.wait(120) == 2
    assert "Traceback" not in watching.process.stdout.read()
    left = [one for one in psutil.wait_procs(started, 10)[1] if one.status() != psutil.STATUS_ZOMBIE]
    assert (left, os.path.exists(tmp)) == ([], False)


def test_a_report_that_pytests_settings_name_starts_no_round(project, watch):
    project.server()
    project.configure()
    project.write("pytest.ini", "[pytest]\naddopts = --mcp-markdown=summary.md")
    project.write("test_own.py", "def test_it(mcp_target): pass")
    watching = watch("-k", "test_it")
    watching.rounds()
    project.write("test_own.py", "def test_it(mcp_target): ...")
    assert watching.rounds().output.count("Changed: test_own.py\n") == 1


def test_a_once_call_that_has_failed_is_not_forgotten(project, watch):
    project.server(SERVER)
    project.write("answer.py", 'WORD = "two"')
    project.configure(ECHO.replace(" }]", ", once = true }]"))
    watching = watch("--quick", "-k", "declared or lists.served")
    assert "Not run again" not in watching.rounds().output
    for edit in ("# one", "# another"):
        project.write("answer.py", f'WORD = "two"  {edit}')
        assert "it failed when it last ran: echo with" in watching.rounds().output
    assert ((project.folder / "calls.txt").read_text(), watching.stop()) == ("x", 1)


def test_a_call_that_is_made_once_waits_for_the_first_round_that_gets_to_it(project, watch):
    unmarked = "tools = [{**tool, 'annotations': {}} for tool in Fake.tools]\n"
    project.write("server.py", "raise SystemExit(1)")
    project.write("answer.py", 'WORD = "one"')
    project.configure(ECHO)
    watching = watch("--quick", "-k", "declared or lists.served")
    assert watching.rounds().target().verdict == "failed"
    project.server(unmarked + SERVER)
    watching.rounds().target().passes("calls.declared")
    project.configure(ECHO.replace("[", '[{ tool = "echo", arguments = { words = "y" } }, '))
    assert "Not run" not in watching.rounds().output
    assert ((project.folder / "calls.txt").read_text(), watching.stop()) == ("xy", 0)
