"""pytest is ended in each way at each stage, while a process that would never end by itself is running."""

import json
import os
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager

import pytest
from runtime.backends import PATIENCE, container, containers_of, needs_engine, processes_with, small_project, toml, wait_until
from support.project import TESTS, environment

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
ENDINGS = ["SIGINT", "SIGTERM", "SIGKILL"]
WORST_ENDING = [*(pytest.param(ending, marks=pytest.mark.long) for ending in ENDINGS[:2]), "SIGKILL"]

# Its child leaves the session, as a daemon does, and neither heeds a polite signal.
HANG = """
    import os, signal, time

    def hang():
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        if os.fork() == 0:
            os.setsid()
            if os.fork():
                os._exit(0)
            open("hanging", "w").close()
        time.sleep(600)

    if __name__ == "__main__":
        hang()
"""
CALL = 'timeout = 600\ncalls = [{ tool = "echo", arguments = { words = "hang" }, contains = "hang" }]'
STAGES = {
    "build": ("pass", 'build = ["{python}", "hang.py"]'),
    "start": ("def started(self): __import__('hang').hang()", "startup_timeout = 600"),
    "call": ("def run_echo(self, words): __import__('hang').hang()", CALL),
}


@contextmanager
def running(project, *arguments, **more):
    """Yields pytest's process. Afterwards, nothing that it started may stay alive."""
    mark = uuid.uuid4().hex
    env = environment(TEST_MARK=mark, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", TMPDIR=str(project.folder), **more)
    command = [sys.executable, "-m", "pytest", "-p", "mcp_layers.entry", "-p", "xdist.plugin", *arguments]

    def as_in_a_terminal():
        os.setsid()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    process = subprocess.Popen(command, cwd=project.folder, env=env, stdin=subprocess.DEVNULL, preexec_fn=as_in_a_terminal)
    try:
        yield process
        process.wait(PATIENCE)
        wait_until(lambda: not processes_with(mark))
        assert [survivor.cmdline() for survivor in processes_with(mark)] == []
    finally:
        for survivor in processes_with(mark):
            survivor.kill()
        process.wait()


def end(process, ending, when):
    wait_until(lambda: when() or process.poll() is not None)
    assert when()
    # Ctrl-C goes to the whole group.
    (os.killpg if ending == "SIGINT" else os.kill)(process.pid, getattr(signal, ending))


def prepare(project, stage):
    project.write("hang.py", HANG)
    project.server(STAGES[stage][0])
    project.configure(STAGES[stage][1])


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("stage", ["build", pytest.param("start", marks=pytest.mark.long), "call"])
def test_no_process_survives(project, stage, ending):
    prepare(project, stage)
    project.write("reports/result.json", '{"format": 1, "partial": false, "targets": [{"name": "fake", "verdict": "passed"}]}')
    with running(project) as process:
        end(process, ending, (project.folder / "hanging").exists)
    result = project.folder / "reports/result.json"
    if ending == "SIGKILL":
        assert not result.exists()
    else:
        assert json.loads(result.read_bytes())["targets"][0]["verdict"] == "incomplete"


@pytest.mark.parametrize("ending", WORST_ENDING)
def test_no_process_of_a_worker_survives(project, ending):
    prepare(project, "call")
    with running(project, "-n", "1") as process:
        end(process, ending, (project.folder / "hanging").exists)


def test_no_process_survives_where_orphans_cannot_be_adopted(project):
    """As on macOS."""
    prepare(project, "call")
    project.write(
        "site/sitecustomize.py",
        """
        import ctypes, sys, types

        if sys.orig_argv[-1].endswith("guardian.py"):
            ctypes.CDLL = lambda name: types.SimpleNamespace(prctl=lambda *_: open("refused", "w").close() or -1)
        """,
    )
    with running(project, PYTHONPATH=os.pathsep.join([str(project.folder / "site"), str(TESTS)])) as process:
        end(process, "SIGKILL", (project.folder / "hanging").exists)
    assert (project.folder / "refused").exists() or sys.platform != "linux"


@pytest.mark.parametrize(("expected", "status"), [("hi", 0), ("bye", 1)], ids=["pass", "failure"])
def test_no_process_survives_a_run_that_ends_by_itself(project, expected, status):
    daemon = "__import__('subprocess').Popen(['sleep', '600'], stdin=-3, stdout=-3, stderr=-3, start_new_session=True)"
    project.server(f"def started(self): {daemon}")
    project.configure(f'calls = [{{ tool = "echo", arguments = {{ words = "hi" }}, equals = "{expected}" }}]')
    with running(project, "-k", "echo") as process:
        assert process.wait(PATIENCE) == status


# The test image has a shell, and no Python.
SHELL_SERVER = r"""
    hang() { trap '' TERM; touch "$2/hanging"; sleep 600; }
    [ "$1" = start ] && hang "$@"
    while read -r line; do
        id=$(echo "$line" | sed -n 's/.*"id": *\("[^"]*"\|[0-9]*\).*/\1/p')
        case $line in
        *tools/call*) hang "$@" ;;
        *'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},
            "serverInfo":{"name":"shell","version":"1"}}' ;;
        *tools/list*) reply='"result":{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}' ;;
        *) reply='"error":{"code":-32601,"message":"Method not found"}' ;;
        esac
        [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'$id,$reply'}'
    done
"""


@needs_engine
@pytest.mark.parametrize("ending", WORST_ENDING)
@pytest.mark.parametrize("stage", ["start", "call"])
@pytest.mark.long
def test_no_container_of_a_server_survives(project, stage, ending):
    command = json.dumps(["sh", "-c", SHELL_SERVER, "sh", stage, "{tmp}"])
    project.write("mcp-layers.toml", f"[targets.boxed]\ncontainer = {toml(container())}\ncommand = {command}\n{CALL}")
    with running(project, "-k", "echo") as process:
        end(process, ending, lambda: any(project.folder.glob("mcp-layers-*/hanging")) and containers_of(project.folder))
    assert containers_of(project.folder) == []


@needs_engine
@pytest.mark.parametrize("ending", WORST_ENDING)
def test_no_container_of_a_build_survives(project, ending):
    small_project(project.folder)
    settings = f'maven = "."\ncontainer = {toml(container("host"))}\nmaven_args = ["-s", "settings.xml"]'
    project.write("mcp-layers.toml", f"[targets.boxed]\n{settings}")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        mirror = f"<mirror><id>silent</id><mirrorOf>*</mirrorOf><url>http://127.0.0.1:{silent.getsockname()[1]}</url></mirror>"
        empty = f"<localRepository>{project.folder}/empty</localRepository>"
        project.write("settings.xml", f"<settings>{empty}<mirrors>{mirror}</mirrors></settings>")
        silent.settimeout(PATIENCE)
        with running(project) as process:
            download, _ = silent.accept()
            end(process, ending, lambda: containers_of(project.folder))
        download.close()
    assert containers_of(project.folder) == []
