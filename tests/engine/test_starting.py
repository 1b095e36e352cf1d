import socket
import time

import pytest
from mcp_layers.engine.connect import startup
from support.fake import LEGACY, MODERN, Fake, text
from support.inside import judge
from support.web import Reply

QUICK = {"timeout": 1, "startup_timeout": 1}


def start_of(kind, **settings):
    judged = judge(kind, "handshake.completes", **(QUICK | settings))
    assert (judged.verdict, judged.layer, judged.layers["layer2"]) == ("failed", "setup", "blocked"), judged
    return judged


def test_an_exit_is_quoted_with_the_root_cause():
    class Crashes(Fake):
        def started(self):
            self.log("Traceback (most recent call last):\n  File x\nModuleNotFoundError: No module named 'gone'\nbye")
            self.exit(1)

    assert start_of(Crashes).fails("start.answers", "status 1").actual == "ModuleNotFoundError: No module named 'gone'"


def test_a_clean_exit_gets_its_own_hint():
    class Returns(Fake):
        def started(self):
            self.exit(0)

    start_of(Returns).fails("start.answers", "never began to serve")


def test_usage_text_on_stdout_is_no_answer():
    class Usage(Fake):
        def started(self):
            self.write(b"error: missing --root\n")
            self.exit(2)

    start_of(Usage).fails("start.answers", "missing --root")


@pytest.mark.slow
def test_a_reply_on_stderr_is_named():
    class WrongStream(Fake):
        def on_line(self, line, client):
            self.log(self.encode(self.receive(line, client)).decode())

    start_of(WrongStream).fails("start.answers", "went to stderr")


@pytest.mark.slow
def test_an_http_server_that_is_taken_for_stdio_is_named():
    class Listens(Fake):
        def on_line(self, line, client):
            self.log("INFO: Uvicorn running on http://127.0.0.1:8000 (Press CTRL+C to quit)")

    start_of(Listens).fails("start.answers", "listens on port 8000")


@pytest.mark.slow
def test_header_framing_is_diagnosed():
    class Framed(Fake):
        def on_line(self, line, client):
            if line.startswith(b"Content-Length"):
                self.write(b'Content-Length: 38\r\n\r\n{"jsonrpc":"2.0","id":100,"result":{}}')

    start_of(Framed).fails("start.answers", "Content-Length header framing")


@pytest.mark.slow
def test_an_accepted_connection_is_no_answer():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        start_of(None, url=f"http://127.0.0.1:{listener.getsockname()[1]}/mcp").fails("start.answers", "nothing answers")


@pytest.mark.parametrize(
    ("log", "hint"), [("Tomcat started on port 8080 (http)", "listens on port 8080"), ("waiting for the database", "Raise")]
)
def test_a_server_that_never_listens_is_quoted(log, hint):
    command = ["{python}", "-c", f"print({log!r}, flush=True); import time; time.sleep(60)"]
    finding = start_of(None, command=command, url="http://127.0.0.1:{port}/mcp", startup_timeout=3).fails("start.answers", hint)
    assert finding.actual == log


def test_a_proxy_that_says_503_while_the_server_starts_is_waited_for():
    class Warming(Fake):
        transport, refusals = "http", 3

        def on_http(self, request, web):
            self.refusals -= 1
            return Reply(503) if self.refusals >= 0 else web.handle(request)

    assert judge(Warming, "handshake.completes").verdict == "passed"


@pytest.mark.slow
def test_a_modern_server_may_ignore_initialize():
    class Deaf(Fake):
        revisions = [MODERN]

        def respond(self, message, client):
            return None if message["method"] == "initialize" else super().respond(message, client)

    judged = judge(Deaf, "handshake.completes", "lists.served", **QUICK)
    assert (judged.verdict, judged.facts.revisions[MODERN], judged.facts.revisions[LEGACY[-1]]) == ("passed", MODERN, None), (
        judged
    )


def test_a_slow_start_is_a_warning(monkeypatch):
    class Slow(Fake):
        def started(self):
            time.sleep(0.02)

    monkeypatch.setattr(startup, "CLIENTS_WAIT_SECONDS", 0)
    judge(Slow, "handshake.completes").fails("start.promptly", "first answer took", "warning")


def test_a_process_that_was_started_ahead_is_not_used_after_a_call_that_may_change_its_data():
    stored = ["old"]

    class Loads(Fake):
        def started(self):
            self.loaded = stored[-1]

        def run_echo(self, words):
            if words:
                stored.append(words)
                self.loaded = words
            return text(self.loaded)

    calls = [
        {"tool": "echo", "arguments": {"words": "new"}, "once": True},
        {"tool": "echo", "arguments": {"words": ""}, "equals": "new", "once": False},
    ]
    judged = judge(Loads, "stateless.new-connection", "calls.declared", "client.calls", calls=calls, deny=["echo"])
    judged.passes("stateless.new-connection", "calls.declared", "client.calls")
