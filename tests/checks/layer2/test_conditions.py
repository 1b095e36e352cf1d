import itertools
import random
import threading
import time

import pytest
from support.fake import LEGACY, MODERN, Fake, Refusal, text, tool
from support.inside import judge
from support.web import STREAM, Reply, already_running

pytestmark = pytest.mark.slow

CALLS = [{"tool": "echo", "arguments": {"words": words}, "equals": words, "once": False} for words in ("one", "杭州")]
OTHERS, LEAVES, DELIVERY = "conditions.other-clients", "conditions.client-leaves", "conditions.any-delivery"


class Plain(Fake):
    revisions = LEGACY[2:]
    tools = [tool("echo", words="string")]
    capabilities = {"tools": {}}


class Web(Plain):
    transport = "http"


def under(kind, *checks, **settings):
    return judge(kind, *checks or ["conditions.*"], **{"calls": CALLS, "deny": ["*"]} | settings)


@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
def test_a_sound_server_passes(transport):
    judged = under(type("Sound", (Fake,), {"transport": transport}), "conditions.*", "jsonrpc.id-echoed")
    assert not judged.findings
    judged.passes("conditions.any-delivery")
    if transport != "stdio":
        judged.passes("conditions.other-clients", "conditions.client-leaves")


def test_replies_that_cross_between_clients():
    class Crossing(Web):
        def started(self):
            self.replies = {}

        def respond(self, message, client):
            response = super().respond(message, client)
            if message.get("method") == "tools/call":
                self.replies[message["id"]] = response
                time.sleep(0.05)
                return self.replies[message["id"]]
            return response

    found = under(Crossing, OTHERS).fails("conditions.other-clients", "same request id.*result of another call", "error")
    assert found.subject == "same ids"
    assert len(found.evidence.exchanges) > 1


def test_cancellations_that_are_kept_for_the_process():
    class Forgetful(Web):
        cancelled = ()

        def notified(self, message, client):
            self.cancelled = (*self.cancelled, message.get("params", {}).get("requestId"))

        def result(self, request, client):
            if request["id"] in self.cancelled:
                raise Refusal(-32800, "Cancelled")
            return super().result(request, client)

    under(Forgetful, OTHERS).fails("conditions.other-clients", "cancels a request of its own", "error")


def test_a_handshake_flag_that_is_kept_for_the_process():
    class Flagged(Web):
        revisions = LEGACY

        def initialize(self, params, client):
            self.ready = False
            return super().initialize(params, client)

        def notified(self, message, client):
            self.ready = True

        def run_echo(self, words):
            return text(words) if self.ready else text("Not initialized", is_error=True)

    under(Flagged, OTHERS).fails("conditions.other-clients", "middle of its handshake", "error")


def test_one_session_that_ends_all():
    class Clearing(Web):
        revisions = LEGACY

        def on_http(self, request, web):
            if request.method == "DELETE":
                web.sessions.clear()
            return web.handle(request)

    under(Clearing, OTHERS).fails("conditions.other-clients", "No such session", "error")


def test_half_a_body_that_ends_the_server():
    class Fragile(Web):
        def on_http(self, request, web):
            if len(request.body) < int(request.headers.get("Content-Length") or 0):
                self.log("Error: aborted")
                self.exit(1)
            return web.handle(request)

    judged = under(Fragile, LEAVES)
    assert judged.cause == judged.fails("conditions.client-leaves", "(?s)hangs up.*exited with status 1.*aborted", "error")
    assert not judged.of("server.stays-up")


def test_a_slot_that_is_not_given_back():
    class Leaking(Web):
        lost = 0

        def on_http(self, request, web):
            cut = len(request.body) < int(request.headers.get("Content-Length") or 0)
            # The first loss after other use is the last straw, and a new server takes three.
            self.lost += cut * (3 if self is first[0] else 1)
            return Reply(500) if self.lost >= 3 else web.handle(request)

        def started(self):
            first.append(self)

    first = []
    under(Leaking, LEAVES).fails("conditions.client-leaves", r"half the body of a request \(3 times\)", "error")


def test_a_stream_that_cannot_be_opened_again(monkeypatch):
    class Full(Web):
        taken = ()

        def on_http(self, request, web):
            session = request.headers.get("Mcp-Session-Id")
            if request.method != "GET":
                return web.handle(request)
            refused, self.taken = session in self.taken, (*self.taken, session)
            return Reply(409) if refused else Reply(200, iter([b": open\n\n"]), dict(STREAM))

    monkeypatch.setattr("mcp_layers.checks.layer2.conditions.going_away._REOPENING_SECONDS", [0])
    judged = under(Full, "http.get-answered", LEAVES)
    judged.fails("conditions.client-leaves", "cannot open the stream again, and gets HTTP 409", "warning")


@pytest.mark.parametrize(
    ("refuses", "subject"),
    [
        (lambda request: "Upgrade" in request.headers, "upgrade"),
        (lambda request: "Content-Length" not in request.headers, "chunked"),
        (lambda request: request.headers["Content-Type"] != "application/json", "charset"),
        (lambda request: "Content-Type" not in list(request.headers), "lower case"),
        (lambda request: b"\\u" in request.body, "other json"),
    ],
)
def test_a_request_that_is_refused_for_its_form(refuses, subject):
    class Picky(Web):
        def on_http(self, request, web):
            return Reply(400) if request.method == "POST" and refuses(request) else web.handle(request)

    assert [(one.subject, one.severity) for one in under(Picky, DELIVERY).findings] == [(subject, "error")]


def test_a_line_reader_with_a_fixed_buffer():
    class Short(Plain):
        def on_line(self, line, client):
            super().on_line(line[:65536], client)

    judged = under(Short, DELIVERY, "jsonrpc.id-echoed")
    assert judged.cause == judged.fails("conditions.any-delivery", "large, at 100 KB", "error")


@pytest.mark.parametrize("status", [413, 411, 503])
def test_a_clean_refusal_is_no_fault(status):
    class Modest(Web):
        def on_http(self, request, web):
            unusual = len(request.body) > 50_000 or "Transfer-Encoding" in request.headers
            return Reply(status) if unusual else web.handle(request)

    assert not under(Modest, DELIVERY).findings


@pytest.mark.parametrize(
    "answer",
    [
        lambda words, made, luck: text(words if made < 6 else "later"),
        lambda words, made, luck: text(words if made < 9 else "No credit left", is_error=made >= 9),
        lambda words, made, luck: text(words, is_error=made > 4 and luck.random() < 0.3),
    ],
    ids=["time", "quota", "luck"],
)
def test_a_result_that_changes_by_itself_is_no_fault(answer):
    class Changing(Web):
        def started(self):
            self.made, self.luck = itertools.count(), random.Random(1)

        def run_echo(self, words):
            return answer(words, next(self.made), self.luck)

    assert under(Changing, DELIVERY).verdict == "passed"


@pytest.mark.parametrize(("once", "repeated"), [(None, False), (False, True)])
def test_only_what_is_marked_harmless_is_sent(once, repeated):
    sent = []

    class Writing(Web):
        revisions = [MODERN]
        tools = [tool("echo", safe=False, words="string")]

        def on_http(self, request, web):
            sent.append(b"tools/call" in request.body)
            return web.handle(request)

    under(Writing, calls=[CALLS[0] | {"once": once}], allow=[], deny=[]).passes(LEAVES, DELIVERY)
    assert (sum(sent) > 1) == repeated


def test_a_wrong_result_of_a_tool_without_hints():
    class Garbling(Web):
        tools = [tool("echo", safe=False, words="string")]

        def on_http(self, request, web):
            self.garbles = "Upgrade" in request.headers
            return web.handle(request)

        def run_echo(self, words):
            return text("garbled" if self.garbles else words)

    under(Garbling, DELIVERY, calls=[CALLS[1] | {"once": False}]).fails(DELIVERY, "h2c.*another result", "error")


def spoilt_by_a_hang_up(answer):
    class Spoilt(Web):
        revisions = LEGACY[3:]
        spoilt = False

        def on_http(self, request, web):
            self.spoilt |= len(request.body) < int(request.headers.get("Content-Length") or 0)
            return web.handle(request)

        def run_echo(self, words):
            time.sleep(0.02)
            return answer if self.spoilt else text(words)

    return Spoilt


def test_a_wrong_result_that_lasts():
    under(spoilt_by_a_hang_up(text("another's")), LEAVES).fails(LEAVES, "half the body.*another result even alone", "error")


def test_lasting_harm_to_a_server_that_we_did_not_start_is_not_put_down_to_chance():
    with already_running(spoilt_by_a_hang_up(text("No connection left", is_error=True))()) as url:
        judged = under(None, LEAVES, url=url)
    judged.fails(LEAVES, "No new server could show", "warning")


def test_a_server_may_be_busy_with_an_abandoned_call():
    class OneSlot(Web):
        revisions = LEGACY[3:]

        def started(self):
            self.slot = threading.Lock()

        def run_echo(self, words):
            if not self.slot.acquire(blocking=False):
                return text("Occupied", is_error=True)
            time.sleep(0.7)
            self.slot.release()
            return text(words)

    judged = under(OneSlot, LEAVES, OTHERS, calls=CALLS[:1])
    assert not judged.findings


@pytest.mark.parametrize("on_the_way", [0, 0.03])
def test_a_slow_call_meets_the_other_clients_id(on_the_way):
    class Crossing(Web):
        revisions = [MODERN]

        def started(self):
            self.running = set()

        def on_http(self, request, web):
            time.sleep(on_the_way)
            return web.handle(request)

        def result(self, request, client):
            if request["id"] in self.running:
                raise Refusal(-32600, "That id is in use")
            self.running.add(request["id"])
            time.sleep(0.5 * (request["method"] == "tools/call"))
            self.running.remove(request["id"])
            return super().result(request, client)

    under(Crossing, OTHERS, calls=CALLS[:1]).fails(OTHERS, "(?s)same request id.*id is in use", "error")


def test_images_are_compared_and_calls_ask_for_progress():
    asked = []

    class Drawing(Web):
        def on_http(self, request, web):
            self.size = 2 if "Upgrade" in request.headers else 1
            asked.append(self.size == 2 and b"progressToken" in request.body)
            return web.handle(request)

        def run_echo(self, words):
            return {"content": [{"type": "image", "mimeType": "image/x-raw", "data": "AAAA" * self.size}]}

    under(Drawing, DELIVERY, calls=[{"tool": "echo", "arguments": {"words": "a"}, "once": False}]).fails(
        DELIVERY, "h2c.*another result"
    )
    assert any(asked)


def test_nothing_is_read_once_the_checks_that_read_are_ignored():
    asked = []

    class Consuming(Fake):
        transport = "http"

        def result(self, request, client):
            result = super().result(request, client)
            asked.append(request["method"])
            return result

    ignored = ["resources.readable", "resources.templates-usable", "resources.missing-refused", "prompts.[fb]*"]
    judge(Consuming, ignore=[*ignored, "client.*"], options={"soak": 0.1})
    assert {"resources/list", "prompts/list"} <= set(asked)
    assert not {"resources/read", "prompts/get"} & set(asked)


def test_garbage_after_a_condition_is_not_the_cause():
    class Garbling(Web):
        revisions, is_spoilt = LEGACY[3:], False

        def on_http(self, request, web):
            self.is_spoilt |= "Upgrade" in request.headers
            if self.is_spoilt and b"tools/call" in request.body:
                return Reply(200, b'{"jsonrpc": "2.0", "id', {"Content-Type": "application/json"})
            return web.handle(request)

    judged = under(Garbling, DELIVERY, "jsonrpc.*", "http.*")
    assert judged.cause.check == DELIVERY and "h2c" in judged.cause.message, judged
