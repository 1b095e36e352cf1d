import threading

import pytest
from support.fake import LEGACY, Fake, text
from support.inside import judge
from support.web import Reply

TRANSPORTS = pytest.mark.parametrize(
    "form", [{}, {"transport": "http"}, {"transport": "sse", "path": "/sse", "revisions": LEGACY}]
)
FATAL = {"tool": "divide", "arguments": {"a": 1, "b": 0}, "error": True}
SOUND = {"tool": "echo", "arguments": {"words": "hi"}, "equals": "hi"}


def outcomes(judged):
    return [item.outcome for item in judged.items if item.layer == "layer2"]


@TRANSPORTS
def test_a_death_is_blamed_once_and_the_server_restarted(form):
    class Dies(type("Form", (Fake,), form)):
        def run_divide(self, a, b):
            self.log("Traceback (most recent call last):\nZeroDivisionError: division by zero")
            self.exit(1)

    judged = judge(Dies, "calls.declared", calls=[FATAL, FATAL, SOUND])
    finding = judged.fails("server.stays-up", "status 1 on tools/call divide")
    assert (finding.actual, finding.subject) == ("ZeroDivisionError: division by zero", "divide")
    assert (outcomes(judged), len(judged.findings)) == (["failed", "failed", "passed"], 2)


def test_a_death_after_the_last_reply_is_not_missed():
    class Follows(Fake):
        def on_line(self, line, client):
            if b"tools/call" not in line:
                return super().on_line(line, client)
            # Or the run, which has nothing more to ask, might be over before the death.
            self.host.hold_the_client()
            super().on_line(line, client)
            return self.exit(3)

    judge(Follows, "calls.declared", calls=[SOUND]).fails("server.stays-up", "status 3 .*tools/call echo")


@TRANSPORTS
@pytest.mark.slow
def test_a_lost_reply_is_told_from_a_blocked_server(form):
    class Loses(type("Form", (Fake,), form)):
        def respond(self, message, client):
            response = super().respond(message, client)
            if "Cannot divide" not in str(response):
                return response
            return threading.Event().wait() if self.transport == "http" else None

    judged = judge(Loses, "calls.declared", calls=[FATAL, SOUND], timeout=1)
    judged.fails("server.answers", "divide .* still answers other requests")
    assert outcomes(judged) == ["failed", "passed"]


@pytest.mark.slow
def test_a_blocked_server_is_replaced():
    class Blocks(Fake):
        def run_divide(self, a, b):
            threading.Event().wait()

    judged = judge(Blocks, "calls.declared", calls=[FATAL, SOUND], timeout=1)
    judged.fails("server.answers", "blocked")
    assert outcomes(judged) == ["failed", "passed"]


def test_a_server_that_keeps_falling_silent_is_given_up():
    class Mute(Fake):
        def respond(self, message, client):
            return None if message["method"] == "tools/call" else super().respond(message, client)

    calls = [SOUND | {"arguments": {"words": str(number)}, "timeout": 0.1} for number in range(6)]
    assert outcomes(judge(Mute, "calls.declared", calls=calls)) == ["failed"] * 4 + ["blocked"] * 2


def test_a_bare_500_comes_with_its_log_line():
    class Throws(Fake):
        transport = "http"

        def on_http(self, request, web):
            if request.message.get("method") != "tools/call":
                return web.handle(request)
            self.log("java.lang.IllegalStateException: no handler")
            return Reply(500)

    judge(Throws, "calls.declared", calls=[FATAL]).fails("server.answers", "HTTP 500.*IllegalStateException: no handler")


@pytest.mark.slow
@TRANSPORTS
@pytest.mark.parametrize(
    ("payload", "limit"),
    [(b"[" * 10_000 + b"]" * 10_000, "200 levels"), (b'"%s"' % (b"x" * 2**24), "16 MiB")],
    ids=["deep", "long"],
)
def test_too_much_names_its_limit(form, payload, limit):
    class Excessive(type("Form", (Fake,), form)):
        def run_divide(self, a, b):
            return text("PAYLOAD")

        def encode(self, message):
            return super().encode(message).replace(b'"PAYLOAD"', payload)

    judged = judge(Excessive, "calls.declared", calls=[FATAL, SOUND])
    judged.fails("server.within-limits", f"limit of {limit}")
    assert outcomes(judged) == ["failed", "passed"]


@pytest.mark.slow
def test_a_stream_that_ends_after_each_reply_is_not_reopened_in_silence():
    class HangsUp(Fake):
        transport, path, revisions = "sse", "/sse", LEGACY[:1]

        def on_http(self, request, web):
            reply = web.handle(request)
            if request.message.get("method") == "tools/call":
                web.outboxes[0].put(None)
            return reply

    judged = judge(HangsUp, "calls.declared", calls=[SOUND, SOUND | {"contains": "h"}, FATAL])
    judged.fails("server.answers", "ends the connection between requests|the connection ended")


@pytest.mark.slow
def test_a_stream_that_ends_during_a_pause_is_said_to():
    class TimesOut(Fake):
        transport, path, revisions = "sse", "/sse", LEGACY[:1]

        def on_http(self, request, web):
            if request.message.get("method") == "tools/list":
                threading.Timer(0.5, web.outboxes[0].put, [None]).start()
            return web.handle(request)

    judged = judge(TimesOut, "lists.served", "calls.declared", calls=[SOUND], pause=1.2)
    judged.fails("server.answers", "ends the connection between requests, within \\d+ s in which the client was quiet")


@pytest.mark.parametrize("leniency", [{"ignore": ["server.*"]}, {"severity": {"server.*": "warning"}}])
def test_a_declared_call_that_never_returns_fails_whatever_is_ignored(leniency):
    class Dies(Fake):
        def run_divide(self, a, b):
            self.exit(1)

    judge(Dies, "calls.declared", calls=[FATAL, SOUND], **leniency).fails("calls.declared", "status 1", "error")
