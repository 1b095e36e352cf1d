import subprocess
import sys

import pytest
from mcp_layers.runtime.log import KEPT_BYTES, Log, error_line, telling_line
from runtime.backends import needs_maven, needs_node


def told(*command):
    return telling_line(subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8").stdout)


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("import absent", "ModuleNotFoundError: No module named 'absent'"),
        ("try: {}['KEY']\nexcept KeyError as e: raise RuntimeError('start-up failed') from e", "KeyError: 'KEY'"),
        ("try: import fast\nexcept ImportError: open('')", "FileNotFoundError: [Errno 2] No such file or directory: ''"),
        ("raise ExceptionGroup('tasks', [ValueError('bad port')])", "ValueError: bad port"),
        ("import atexit; atexit.register(print, 'bye'); 1 / 0", "ZeroDivisionError: division by zero"),
        ("raise SystemExit('set API_KEY first')", "set API_KEY first"),
        (
            "class NoLicence(Exception): pass\nimport atexit; atexit.register(print, 'bye'); raise NoLicence('expired')",
            "NoLicence: expired",
        ),
    ],
)
def test_python(code, line):
    assert told(sys.executable, "-c", code) == line


@needs_node
@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("require('absent')", "Error: Cannot find module 'absent'"),
        ("Promise.reject(new TypeError('no key'))", "TypeError: no key"),
        ("throw new Error('start-up failed', {cause: new RangeError('bad port')})", "RangeError: bad port"),
    ],
)
def test_node(code, line):
    assert told("node", "-e", code) == line


@needs_maven
def test_java(tmp_path):
    throws = 'throw new IllegalStateException("outer", new RuntimeException("middle", new java.io.IOException("disk full")));'
    (tmp_path / "App.java").write_text(f"class App {{ public static void main(String[] args) {{ {throws} }} }}")
    assert told("java", tmp_path / "App.java") == "java.io.IOException: disk full"


@pytest.mark.parametrize(
    ("log", "line"),
    [
        (
            "***\nAPPLICATION FAILED TO START\n***\n\nDescription:\n\nPort 80 was already in use.\n\nAction:\n\nStop it.",
            "Port 80 was already in use.",
        ),
        (
            "\x1b[31msrc/a.ts(1,2): error TS2304: No name 'x'.\x1b[0m\r\nnpm error code 2",
            "src/a.ts(1,2): error TS2304: No name 'x'.",
        ),
        ("# app\n./main.go:4:2: undefined: x\n./main.go:5:2: undefined: y", "./main.go:4:2: undefined: x"),
        ("panic: no config\n\ngoroutine 1 [running]:\nmain.main()\nexit status 2", "panic: no config"),
        ("INFO: started\nERROR: cannot bind\nINFO: shutting down, 0 errors", "ERROR: cannot bind"),
    ],
)
def test_other_tools(log, line):
    assert telling_line(log) == line


def test_a_healthy_log_has_no_error_line():
    assert error_line("INFO error handler installed\nWARNING could not find a cache\nlistening") == ""


def test_a_mark_outlives_the_text_before_it():
    log = Log()
    log.write(b"x" * KEPT_BYTES)
    mark = log.mark()
    log.write("西湖".encode())
    assert log.since(mark) == "西湖"
