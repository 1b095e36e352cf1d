import subprocess
import sys
from pathlib import Path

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


FAILED_BUILDS = {
    "go-compile": "./main.go:3:14: not enough arguments in call to pick",
    "go-missing": "main.go:2:8: no required module provides package example.invalid/absent; to add it: go get example",
    "go-mod": "go.mod:3: unknown directive: requir",
    "go-sum": "main.go:2:8: missing go.sum entry for module providing package github.com/google/uuid",
    "go-version": "github.com/google/uuid: github.com/google/uuid@v1.99.0: reading",
    "gradle-compile": "/project/src/main/java/app/Main.java:3: error: cannot find symbol (symbol: class Pear)",
    "gradle-missing": "Could not find org.example:absent:1.",
    "gradle-plugin": "Build file '/project/build.gradle' line: 1: Plugin [id: 'org.example.absent', version: '1'] was not",
    "gradle-script": "Build file '/project/build.gradle' line: 2: Could not find method compile()",
    "gradle-syntax": "Build file '/project/build.gradle' line: 2: startup failed: build file '/project/build.gradle': 2: Unexp",
    "gradle-task": "Task 'bootJar' not found",
    "gradle-toolchain": "Cannot find a Java installation on your machine",
    "maven-3.8-compile": "/project/src/main/java/app/Main.java:[3,3] cannot find symbol (symbol: class Pear)",
    "maven-3.9-compile": "/project/src/main/java/app/Main.java:[3,3] cannot find symbol (symbol: class Pear)",
    "maven-3.8-missing": "Could not find artifact junit:junit:jar:99",
    "maven-3.9-missing": "dependency: junit:junit:jar:99 (compile) Could not find artifact junit:junit:jar:99",
    "maven-3.8-parent": "Non-resolvable parent POM for sample:orchard:1: Could not find artifact org.springframework.boot:",
    "maven-3.9-parent": "Non-resolvable parent POM for sample:orchard:1: The following artifacts could not be resolved: org.",
    "maven-3.8-pom": "'dependencies.dependency.version' for junit:junit:jar is missing. @ line 2",
    "maven-3.9-pom": "'dependencies.dependency.version' for junit:junit:jar is missing. @ line 2",
    "npm-ci": "The `npm ci` command can only install with an existing package-lock.json or npm-shrinkwrap.json",
    "npm-json": "Invalid package.json: JSONParseError: Expected double-quoted property name",
    "npm-no-tsc": "sh: 1: tsc: not found",
    "npm-peer": 'the dependencies conflict; Found: react@17.0.2; peer react@"^18.2.0" from react-dom@18.2.0',
    "npm-script": 'Missing script: "build"',
    "npm-version": "No matching version found for is-number@99.",
    "tsc": "src/index.ts(1,7): error TS2322: Type 'string' is not assignable to type 'number'.",
    "tsc-pretty": "src/index.ts:1:7 - error TS2322: Type 'string' is not assignable to type 'number'.",
    "uv-build": "ValueError: Unable to determine which files to ship inside the wheel",
    "uv-spawn": "error: Failed to spawn: orchard: No such file or directory",
    "uv-toml": "error: Failed to parse: pyproject.toml: TOML parse error at line 5, column 21 missing comma",
    "uv-version": "error: No solution found when resolving dependencies: Because there is no version of six==99",
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize("name", FAILED_BUILDS)
def test_a_failed_build_is_quoted_by_its_reason(name, ending):
    """saved_logs/ holds what the real tools wrote, less their paths and hosts."""
    log = Path(__file__).with_name("saved_logs").joinpath(f"{name}.txt").read_text("utf-8")
    assert telling_line(log.replace("\n", ending)).startswith(FAILED_BUILDS[name])
