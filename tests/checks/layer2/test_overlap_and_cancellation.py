import contextlib
import json
import threading
import time

import pytest
from support.fake import LEGACY, MODERN, Fake, Refusal, text, tool
from support.inside import judge
from support.web import Reply

CALLS = [{"tool": "echo", "arguments": {"words": words}, "equals": words, "once": False} for words in ("one", "two")]


class Concurrent(Fake):
    """Each call has a thread, and takes long enough to meet the others."""

    revisions = LEGACY[3:]
    tools = [tool("echo", words="string")]
    seconds = 0.05

    def started(self):
        self.running = set()

    def on_line(self, line, client):
        if b"tools/call" not in line:
            return super().on_line(line, client)
        id = json.loads(line)["id"]
        self.running.add(id)
        return threading.Thread(target=self.work, args=(line, id, client), daemon=True).start()

    def work(self, line, id, client):
        time.sleep(self.seconds)
        crowded = len(self.running) > 1
        response = self.receive(line, client)
        self.running.discard(id)
        with contextlib.suppress(OSError):
            self.answer(response, client, crowded)

    def answer(self, response, client, crowded):
        client.send(response)


def overlap(kind, **settings):
    return judge(kind, "overlap.all-answered", **{"calls": CALLS, "deny": ["*"]} | settings)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Fake, Concurrent, type("Web", (Fake,), {"transport": "http"})])
def test_servers_that_take_calls_in_turn_or_side_by_side_pass(kind):
    overlap(kind).passes("overlap.all-answered", "overlap.results-right")
    judge(kind, "cancellation.*", calls=CALLS).passes("cancellation.survived")


@pytest.mark.slow
def test_lost_replies():
    class Losing(Concurrent):
        def answer(self, response, client, crowded):
            if not crowded:
                client.send(response)

    judged = overlap(Losing, timeout=1)
    assert judged.cause == judged.fails("overlap.all-answered", "8 concurrent calls.*tools/call echo", "error")


@pytest.mark.slow
@pytest.mark.parametrize("safe", [True, False])
def test_results_that_cross(safe):
    class Sharing(Concurrent):
        tools = [tool("echo", safe=safe, words="string")]

        def on_line(self, line, client):
            self.words = json.loads(line).get("params", {}).get("arguments", {}).get("words")
            super().on_line(line, client)

        def run_echo(self, words):
            return text(self.words)

    overlap(Sharing).fails("overlap.results-right", "the result of another call", "error")


def test_a_read_that_sees_an_overlapping_write_is_no_fault():
    class Store(Concurrent):
        tools = [tool("put", safe=False, words="string"), tool("get")]

        def run_put(self, words):
            self.words = words
            return text(words)

        def run_get(self):
            return text(self.words)

    calls = [call for one in CALLS for call in (one | {"tool": "put"}, {"tool": "get", "equals": one["equals"]})]
    overlap(Store, calls=[call | {"once": False} for call in calls]).passes("overlap.all-answered", "overlap.results-right")


def spoiling(said):
    class Spoiling(Concurrent):
        tools = [tool("echo", safe=False, words="string")]
        spoilt = False

        def run_echo(self, words):
            self.spoilt |= len(self.running) > 1
            if self.spoilt:
                raise Refusal(-32000, said)
            return text(words)

    return Spoiling


WORDINGS = pytest.mark.parametrize("said", ["Unexpected token in JSON", "Busy, try again", "出错了"])


def refusing(said, when):
    class Refusing(Concurrent):
        tools = [tool("echo", safe=False, words="string")]
        made = 0

        def run_echo(self, words):
            self.made += 1
            if when(self):
                raise Refusal(-32603, said)
            return text(words)

    return Refusing


@pytest.mark.slow
@WORDINGS
def test_state_that_overlap_corrupts(said):
    overlap(spoiling(said)).fails("overlap.results-right", "fails even alone", "error")


@pytest.mark.slow
@WORDINGS
def test_a_call_that_fails_beside_one_other(said):
    overlap(refusing(said, lambda server: len(server.running) > 1)).fails("overlap.results-right", "when calls overlap", "error")


@WORDINGS
@pytest.mark.parametrize(
    "limit", [lambda server: server.made > 8, lambda server: len(server.running) > 4], ids=["quota", "seats"]
)
@pytest.mark.long
def test_a_refusal_that_is_the_servers_policy_is_no_error(said, limit):
    assert overlap(refusing(said, limit)).verdict == "passed"


@pytest.mark.long
def test_a_rate_limit_over_http_is_no_fault():
    class Limited(Fake):
        transport, calls = "http", 0

        def on_http(self, request, web):
            self.calls += request.message.get("method") == "tools/call"
            return Reply(429) if self.calls > 5 and request.message.get("method") == "tools/call" else web.handle(request)

    for checks in (["overlap.*", "cancellation.*"], ["calls.*", "inputs.*", "tools.*", "overlap.*"]):
        for deny in ([], ["*"]):
            assert {found.severity for found in judge(Limited, *checks, calls=CALLS, deny=deny).findings} <= {"note"}


@pytest.mark.slow
def test_a_slow_call_that_blocks_the_rest():
    class Blocking(Fake):
        def run_echo(self, words):
            time.sleep(0.7)
            return text(words)

    settings = {"calls": CALLS[:1], "deny": ["*"]}
    judge(Blocking, "overlap.slow-*", **settings).fails("overlap.slow-call-blocks-nothing", "slow tool echo", "warning")
    judge(type("Slow", (Concurrent,), {"seconds": 0.7}), "overlap.slow-*", **settings).passes("overlap.slow-call-blocks-nothing")


@pytest.mark.slow
def test_a_server_that_dies_when_a_running_call_is_cancelled():
    class Fragile(Concurrent):
        seconds = 0.2

        def notified(self, message, client):
            if message.get("params", {}).get("requestId") in self.running:
                self.log("AssertionError: Request already responded to")
                self.exit(1)

    judged = judge(Fragile, "cancellation.survived", calls=CALLS, deny=["*"])
    assert judged.cause == judged.fails("cancellation.survived", "(?s)cancelled for tools/call echo.*already responded", "error")


@pytest.mark.parametrize("first_seconds", [0, 0.3])
def test_a_call_that_is_too_quick_to_catch_is_not_raced(first_seconds):
    class Fragile(Fake):
        revisions, calls = LEGACY[3:], ()

        def on_line(self, line, client):
            message = json.loads(line)
            if message.get("params", {}).get("requestId") in self.calls:
                self.exit(1)
            if message.get("method") == "tools/call":
                time.sleep(0 if self.calls else first_seconds)
                self.calls = (*self.calls, message["id"])
            super().on_line(line, client)

    judge(Fragile, "cancellation.survived", calls=CALLS[:1], deny=["*"]).passes("cancellation.survived")


def test_a_second_response_to_a_cancelled_request_is_no_fault():
    class Confirming(Fake):
        def notified(self, message, client):
            if message["method"] == "notifications/cancelled":
                error = {"code": 0, "message": "Request cancelled"}
                client.send({"jsonrpc": "2.0", "id": message["params"]["requestId"], "error": error})

    judge(Confirming, "cancellation.survived", "jsonrpc.id-echoed").passes("cancellation.survived", "jsonrpc.id-echoed")


def test_a_server_that_dies_of_a_late_cancellation():
    class Fragile(Fake):
        revisions = [MODERN]

        def notified(self, message, client):
            self.exit(1)

    judge(Fragile, "cancellation.survived").fails("cancellation.survived", "exited with status 1", "error")


@pytest.mark.slow
def test_an_invalid_cancellation():
    class Stalling(Fake):
        revisions, stalled = LEGACY[3:], False

        def notified(self, message, client):
            self.stalled |= message.get("params", {}).get("requestId") == "never-sent"

        def on_line(self, line, client):
            if not self.stalled:
                super().on_line(line, client)

    judge(Fake, "cancellation.invalid-ignored").passes("cancellation.invalid-ignored")
    judge(Stalling, "cancellation.invalid-ignored", timeout=1).fails("cancellation.invalid-ignored", "unknown request", "warning")
