import json

import pytest
from protocol_fakes import DIVIDE, SHORT, Old
from support.fake import Fake, text
from support.inside import judge
from support.project import TESTS

CHECK = "stdio.stdout-is-protocol"


def test_a_quiet_server_that_exits_passes():
    judge(Fake, "stdio.*", "calls.declared", calls=DIVIDE).passes("stdio.stdout-is-protocol", "stdio.exits-with-stdin")


@pytest.mark.parametrize(
    "noise",
    [
        b"\n  .   ____\n :: Spring Boot ::  (v3.5.3)\n",
        b"2026-12-25 10:00:00 INFO started\n",
        b"8080\n",
        b'{"level": 30, "msg": "started"}\n',
        b"[]\n",
        "启动 started\n".encode("gb18030"),
    ],
)
def test_a_banner_or_log_line_is_quoted_as_the_cause(noise):
    class Noisy(Old):
        def started(self):
            self.write(noise)

    judged = judge(Noisy, "stdio.stdout-*", "jsonrpc.well-formed", "jsonrpc.utf-8")
    assert judged.findings == [judged.fails("stdio.stdout-is-protocol", "other text", "error")]
    assert noise.decode("ascii", "backslashreplace").strip() in judged.cause.actual


def test_a_print_in_a_tool_names_the_tool():
    class Prints(Old):
        def run_divide(self, a, b):
            self.write(b"dividing\n")
            return text(a / b)

    judge(Prints, "calls.declared", CHECK, calls=DIVIDE).fails(CHECK, "during tools/call divide")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "saying"),
    [
        (lambda message: json.dumps(message, indent=2).encode() + b"\n", "several lines"),
        (lambda message: json.dumps(message).encode(), "does not end with a newline"),
        (lambda message: b"\xef\xbb\xbf" + json.dumps(message).encode() + b"\n", "byte order mark"),
        (lambda message: json.dumps(message | {"x": float("nan")}).encode() + b"\n", "NaN"),
        (lambda message: b"Content-Length: 99\r\n\r\n" + json.dumps(message).encode(), "Content-Length header"),
        (lambda message: b"working..." + json.dumps(message).encode() + b"\n", r"working\.\.\."),
    ],
)
def test_wrong_framing_is_the_cause_and_not_the_silence_that_follows(write, saying):
    class Misframes(Old):
        def on_line(self, line, client):
            if response := self.receive(line, client):
                self.write(write(response))

    judged = judge(Misframes, "handshake.completes", CHECK, timeout=SHORT, startup_timeout=SHORT)
    assert judged.cause == judged.fails(CHECK, saying)


def test_windows_line_ends_are_fine_and_empty_lines_only_warn():
    def ending_with(end):
        return type("Ends", (Old,), {"encode": lambda self, message: json.dumps(message).encode() + end})

    judge(ending_with(b"\r"), CHECK).passes(CHECK)
    judge(ending_with(b"\n"), CHECK).fails(CHECK, "empty lines", "warning")


class Buffers(Old):
    held = b""

    def input_ended(self):
        self.write(self.held)
        self.exit(0)


def test_a_print_that_is_buffered_until_the_exit_fails():
    class InATool(Buffers):
        def run_divide(self, a, b):
            self.held += b"dividing\n"
            return text(a / b)

    judge(InATool, "calls.declared", "jsonrpc.bad-input", "stdio.*", calls=DIVIDE).fails(CHECK, "dividing", "error")


def test_a_print_that_only_illegal_input_causes_warns():
    class OnBadInput(Buffers):
        def refuse(self, id, refusal, client):
            self.held += b"bad JSON\n" * (refusal.code == -32700)
            return super().refuse(id, refusal, client)

    judged = judge(OnBadInput, "calls.declared", "jsonrpc.bad-input", "stdio.*", calls=DIVIDE)
    assert judged.findings == [judged.fails(CHECK, "bad JSON", "warning")]


@pytest.mark.slow
def test_a_process_that_the_checks_left_busy_is_not_blamed_for_staying():
    class Busy(Old):
        def refuse(self, id, refusal, client):
            if refusal.code == -32700:
                self.input_ended = lambda: None
            return super().refuse(id, refusal, client)

    judge(Busy, "jsonrpc.bad-input", "stdio.*", timeout=SHORT).passes("stdio.exits-with-stdin")


@pytest.mark.slow
def test_a_server_that_outlives_its_stdin_warns():
    class Stays(Old):
        def input_ended(self):
            pass

    judge(Stays, "stdio.*", timeout=SHORT).fails("stdio.exits-with-stdin", "stdin closes", "warning")


def test_a_package_managers_banner_is_not_blamed_on_the_code():
    class Announced(Old):
        def started(self):
            self.write(b"\n> shop@1.0.0 start\n> node server.js\n\n")

    judge(Announced, CHECK, command=["npm", "start"]).fails(CHECK, "--silent")
    judge(Announced, CHECK, command=["node", "server.js"]).fails(CHECK, "console.error")


@pytest.mark.parametrize(("env", "verdict"), [({}, "failed"), ({"PYTHONUNBUFFERED": "1"}, "passed")])
def test_a_missing_flush_is_not_hidden_by_our_own_environment(project, monkeypatch, env, verdict):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    script = project.write(
        "server.py",
        """
        import sys
        from support import fake, hosts
        hosts.serve_lines(fake.Fake(), sys.stdin.buffer, sys.stdout.buffer.write)
        """,
    )
    patience = {} if env else {"timeout": 1, "startup_timeout": 2}
    assert judge(None, "lists.served", command=["{python}", str(script)], env=env, **patience).verdict == verdict
