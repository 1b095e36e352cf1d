"""What depends on the operating system. `make test-windows` runs this under Wine, and the workflow on macOS and Windows."""

import ctypes
import json
import os
import shutil
import subprocess
import sys

import psutil
import pytest
from mcp_layers.engine.connect.diagnosis import how_it_ended
from mcp_layers.paths import relative_name
from support.project import environment

HANDSHAKE = ["-k", "handshake.completes"]
CALLS = 'calls = [{ tool = "divide", arguments = { a = 9, b = 3 }, equals = 3 }]\n'
OVER_HTTP = 'args = ["{port}"]\nurl = "http://127.0.0.1:{port}/mcp"\n'
UNIT = 'unit = { command = ["{python}", "-m", "unittest", "-v"] }\n'
RECORDS_ARGUMENTS = "def started(self): import json, sys; open('arguments.json', 'w').write(json.dumps(sys.argv[1:]))"

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows has batch files and drives")
# The rest of the suite covers these on Linux.
elsewhere = pytest.mark.skipif(sys.platform == "linux", reason="other tests cover this on Linux")


def start(project, *arguments, **streams):
    command = [sys.executable, "-m", "mcp_layers", "check", *arguments]
    return psutil.Popen(command, cwd=project.folder, env=environment(), stdin=subprocess.DEVNULL, **streams)


@elsewhere
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_whole_run_passes_all_three_layers(project, transport):
    project.server(f"transport = {transport!r}")
    project.configure(CALLS + UNIT + (OVER_HTTP if transport == "http" else ""))
    project.write("test_logic.py", "import unittest\nclass Logic(unittest.TestCase):\n    def test_it(self): pass")
    project.write("tests/test_served.py", "async def test_it(mcp_client): assert await mcp_client.list_tools()")
    ran = project.check()
    assert (ran.status, set(ran.target().layers.values())) == (0, {"passed"}), ran.target()
    ran.target().passes("test.passes", "calls.declared", "client.calls")


@elsewhere
def test_a_failure_is_named_and_the_servers_children_are_ended(project):
    project.server("""
    def started(self):
        import subprocess, sys
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], stdin=subprocess.DEVNULL)
        open("children", "a").write(f"{child.pid} ")
    """)
    project.configure(CALLS.replace("equals = 3", "equals = 4"))
    ran = project.check("-k", "calls.declared")
    assert (ran.status, ran.target().cause.check) == (1, "calls.declared"), ran
    children = [
        psutil.Process(pid) for pid in map(int, (project.folder / "children").read_text().split()) if psutil.pid_exists(pid)
    ]
    assert psutil.wait_procs(children, 10)[1] == []


def test_an_exit_with_0_is_not_taken_for_a_signal():
    assert how_it_ended(0) == "exited with status 0"


@elsewhere
def test_stderr_may_go_to_the_null_device(project):
    project.server()
    project.configure()
    process = start(project, *HANDSHAKE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output, _ = process.communicate()
    assert process.returncode == 0, output


@elsewhere
def test_a_reader_that_has_had_enough_does_not_change_the_status(project):
    project.server()
    project.configure()
    with start(project, *HANDSHAKE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        complaint = process.stderr.read()
        assert process.wait() == 0, complaint


def test_a_watch_that_cannot_fork_tries_a_failure_again_after_a_save(project):
    project.server()
    project.configure('tools = ["gone"]')
    without_fork = "import mcp_layers.cli.watch.observer as it; it.CAN_FORK = False; from mcp_layers.cli import main; main()"
    command = [sys.executable, "-c", without_fork, "check", "--watch", "-k", "expected-offered"]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

    def next_round():
        return b"".join(iter(lambda: process.stdout.readline().partition(b"Watching for changes")[0], b""))

    with psutil.Popen(command, cwd=project.folder, env=environment(), **streams) as process:
        try:
            assert b"gone" in next_round()
            project.configure('tools = ["divide"]')
            output = next_round()
        finally:
            process.terminate()
    assert (b"passes by itself" in output, b"Passed" in output) == (True, True), output


@on_windows
@pytest.mark.parametrize("through", ["a batch file", "npx"])
def test_the_arguments_of_a_batch_file_arrive_whole(project, through):
    arguments = ["postgres://h/db?a=1&mkdir=x", "& mkdir ran", "a|b<c>^d", "", "a b\\", '{"a": "b&c"}', "-x", "é"]
    # Wine's cmd.exe, unlike that of Windows, reads percent signs again after it has put in a batch file's arguments.
    if not hasattr(ctypes.windll.ntdll, "wine_get_version"):
        arguments += ["p%40ss%21", "100% %OS%"]
    project.server(RECORDS_ARGUMENTS)
    project.write("my tools/start.cmd", f'@"{sys.executable}" server.py %*\r\n')
    command = ["./my tools/start"]
    if through == "npx":
        if not shutil.which("npx"):
            pytest.skip("needs Node.js")
        # npx hands its own arguments to a shell once more, which is its business. Only npx.cmd is under test here.
        project.write(
            "record.js", "require('fs').writeFileSync('arguments.json', JSON.stringify(process.argv.slice(2))); process.exit()"
        )
        command = ["npx"]
    preload = '\nenv = { NODE_OPTIONS = "--require ./record.js" }' if through == "npx" else ""
    project.write("mcp-layers.toml", f"[targets.fake]\ncommand = {json.dumps([*command, *arguments])}{preload}")
    ran = project.check(*HANDSHAKE)
    assert json.loads((project.folder / "arguments.json").read_bytes()) == arguments, ran
    assert not (project.folder / "ran").exists()


@on_windows
def test_a_line_break_is_not_given_to_a_batch_file(project):
    project.write("start.cmd", "@echo %*\r\n")
    project.write("mcp-layers.toml", '[targets.fake]\ncommand = ["./start", "a\\nmkdir ran"]')
    ran = project.check(*HANDSHAKE)
    assert (ran.target().verdict, "line break" in ran.output) == ("error", True), ran


@on_windows
def test_a_path_on_another_drive_is_written_in_full():
    assert relative_name("D:\\shop\\mcp-layers.toml", "C:\\work") == "D:/shop/mcp-layers.toml"


@elsewhere
def test_init_finds_a_project_that_is_keyed_with_forward_slashes(project):
    project.server()
    servers = {"mcpServers": {"shop": {"command": sys.executable, "args": ["server.py"]}}}
    key = project.folder.resolve().as_posix()
    project.write(".claude.json", json.dumps({"projects": {key.lower() if os.name == "nt" else key: servers}}))
    ran = project.run("mcp-layers", "init", "--from", ".claude.json")
    assert "[targets.shop]" in (project.folder / "mcp-layers.toml").read_text(), ran
