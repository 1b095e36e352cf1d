import json

import pytest
from protocol_fakes import DIVIDE, SHORT, Modern, ModernHttp, Old, OldHttp, Sse, altering, behind, saying_first
from support.fake import LEGACY, Fake, Refusal, tool
from support.inside import judge
from support.web import JSON, Reply

TRANSPORTS = pytest.mark.parametrize("base", [Old, OldHttp, Sse])


@pytest.mark.slow
@pytest.mark.parametrize("form", [{}, {"transport": "http", "streams": True}, {"transport": "sse", "revisions": LEGACY}], ids=str)
def test_a_server_without_faults_passes(form):
    judged = judge(type("Healthy", (Fake,), form), "jsonrpc.*", "lists.served")
    judged.passes("jsonrpc.utf-8", "jsonrpc.well-formed", "jsonrpc.id-echoed", "jsonrpc.any-id")
    judged.passes("jsonrpc.unknown-method", "jsonrpc.unknown-notification", "jsonrpc.bad-input")
    if form.get("transport") != "http":
        judged.passes("jsonrpc.notification-unanswered")
    if form.get("transport") != "sse":
        judged.passes("jsonrpc.batches", "jsonrpc.error-codes", "jsonrpc.meta-keys")


@TRANSPORTS
@pytest.mark.parametrize("encoding", ["gb18030", "cp1252"])
def test_another_encoding_is_the_cause(base, encoding):
    class Encodes(base):
        tools = [tool("divide") | {"description": "Zürich"}]

        def encode(self, message):
            return json.dumps(message, ensure_ascii=False).encode(encoding, "replace")

    judged = judge(Encodes, "lists.served", "jsonrpc.utf-8", "jsonrpc.well-formed")
    assert judged.cause == judged.fails("jsonrpc.utf-8", r"tools/list is not UTF-8(?s:.*)Z\\x")


@pytest.mark.slow
@TRANSPORTS
@pytest.mark.parametrize(
    ("change", "saying"),
    [
        (lambda response: {"id": response["id"], "result": {}}, 'without "jsonrpc"'),
        (lambda response: response | {"jsonrpc": 2.0}, 'without "jsonrpc"'),
        (lambda response: response | {"error": None}, '"error": null'),
        (lambda response: {"jsonrpc": "2.0", "id": response["id"]}, "neither result nor error"),
        (lambda response: {"jsonrpc": "2.0", "id": response["id"], "error": "no"}, "integer code"),
        (lambda response: {"jsonrpc": "2.0", "id": response["id"], "error": {"code": "1", "message": ""}}, "integer code"),
        (lambda response: {"jsonrpc": "2.0", "id": response["id"], "error": {"code": True, "message": ""}}, "integer code"),
        (lambda response: {"jsonrpc": "2.0", "id": response["id"], "error": {"code": 1}}, "without a message"),
    ],
)
def test_a_malformed_response_is_the_cause(base, change, saying):
    judged = judge(altering(base, "ping", change), "ping.answered", "jsonrpc.well-formed")
    assert judged.cause == judged.fails("jsonrpc.well-formed", saying, "error")


@pytest.mark.parametrize(
    ("message", "saying"),
    [
        ({"method": "notifications/message", "id": None}, "notification .* with an id"),
        ({"method": "ping", "id": 1.5}, "neither a string nor an integer"),
        ({"method": "notifications/tools/list_changed", "params": None}, "params"),
        ({"method": 7}, "not a string"),
        ({"method": "ping", "id": "x", "result": {}}, "also has a method"),
    ],
)
def test_a_malformed_message_of_the_servers_own_fails(message, saying):
    judge(saying_first(Old, "ping", message), "ping.answered", "jsonrpc.well-formed").fails("jsonrpc.well-formed", saying)


def test_an_unknown_member_of_the_envelope_is_an_error():
    judged = judge(altering(Old, "ping", lambda response: response | {"took": 3}), "ping.answered", "jsonrpc.well-formed")
    judged.fails("jsonrpc.well-formed", '"took"', "error")


def test_a_body_that_is_not_json_is_quoted():
    def cut(request, usual):
        return Reply(200, b"{'jsonrpc': '2.0'}", JSON) if request.message.get("method") == "ping" else usual()

    judged = judge(behind(OldHttp, cut), "ping.answered", "jsonrpc.well-formed")
    assert judged.cause == judged.fails("jsonrpc.well-formed", "invalid JSON(?s:.*)'jsonrpc'")


def test_a_web_page_at_the_wrong_path_is_left_to_the_handshake():
    def page(request, usual):
        return usual() if request.path == "/mcp" else Reply(200, b"<html>Welcome</html>", {"Content-Type": "text/html"})

    judged = judge(behind(OldHttp, page), "handshake.completes", "jsonrpc.*", "http.media-type", path="/")
    assert judged.cause == judged.fails("handshake.completes", "at /mcp")


def with_ids(base, change):
    def encode(self, message):
        return Fake.encode(self, message | {"id": change(message["id"])} if message.get("id") is not None else message)

    return type("ChangesIds", (base,), {"encode": encode})


@pytest.mark.slow
@TRANSPORTS
@pytest.mark.parametrize(
    ("change", "saying"),
    [
        (lambda id: int(id) if str(id).isdecimal() else id, 'id "7" is answered with the id 7'),
        (str, r'id (\d+) is answered with the id "\1"'),
        (lambda id: float(id) if isinstance(id, int) else id, r"the id \d+\.0"),
        (lambda id: id or None, "id 0 is answered with the id null"),
        (lambda id: id % 2**31 if isinstance(id, int) and id > 0 else id, "id 1800000000000"),
        (lambda id: id.encode().decode("latin-1") if isinstance(id, str) else id, "UTF-8"),
        (lambda id: 0, "is answered with the id 0"),
    ],
)
def test_a_changed_id_is_the_cause(base, change, saying):
    judged = judge(with_ids(base, change), "handshake.completes", "jsonrpc.any-id", "jsonrpc.id-echoed", timeout=SHORT)
    assert judged.cause == judged.fails("jsonrpc.id-echoed", saying)


@TRANSPORTS
def test_a_second_response_fails(base):
    class Twice(base):
        def respond(self, message, client):
            response = super().respond(message, client)
            if message.get("method") == "tools/list":
                client.send(response)
            return response

    judge(Twice, "lists.served", "ping.answered", "jsonrpc.id-echoed").fails("jsonrpc.id-echoed", "no open request")


@TRANSPORTS
@pytest.mark.slow
def test_taking_the_id_0_for_a_notification_fails(base):
    class Falsy(base):
        def respond(self, message, client):
            return super().respond(message, client) if message.get("id") else None

    judge(Falsy, "jsonrpc.any-id", timeout=SHORT).fails("jsonrpc.any-id", "the id 0 is not served", "error")


def test_reading_only_ascii_is_named():
    class Ascii(Old):
        def receive(self, data, client):
            return super().receive(data if data.isascii() else b"?", client)

    judged = judge(Ascii, "jsonrpc.any-id", "jsonrpc.id-echoed")
    assert judged.cause == judged.fails("jsonrpc.utf-8", "does not read its input as UTF-8")


@pytest.mark.slow
def test_a_declared_call_that_gets_no_reply_is_a_better_cause_than_an_id_that_gets_none():
    class Drops(Old):
        def respond(self, message, client):
            response = super().respond(message, client)
            return response if str(response).isascii() else None

    calls = [{"tool": "echo", "arguments": {"words": "Zürich"}}]
    judged = judge(Drops, "calls.declared", "jsonrpc.any-id", calls=calls, timeout=SHORT)
    judged.fails("jsonrpc.any-id")
    assert judged.cause == judged.fails("server.answers", "echo")


def test_refusing_string_ids_fails():
    class Typed(Old):
        def respond(self, message, client):
            refused = isinstance(message.get("id"), str)
            return self.refuse(None, Refusal(-32600, "Not a number"), client) if refused else super().respond(message, client)

    judge(Typed, "jsonrpc.any-id").fails("jsonrpc.any-id", 'the id "7" is not served(?s:.*)Not a number')


@pytest.mark.parametrize("base", [Old, Modern, Sse])
@pytest.mark.parametrize("answer", [{"id": None, "error": {"code": -32601, "message": "No"}}, {"result": {}}], ids=str)
def test_answering_a_notification_fails(base, answer):
    class Answers(base):
        def notified(self, message, client):
            return {"jsonrpc": "2.0", **answer}

    judged = judge(Answers, "jsonrpc.unknown-notification", "jsonrpc.notification-unanswered", "jsonrpc.id-echoed")
    assert judged.findings == [judged.fails("jsonrpc.notification-unanswered", "answers the notification", "error")]


@TRANSPORTS
def test_dying_on_an_unknown_notification_fails_once(base):
    class Dies(base):
        def notified(self, message, client):
            if message["method"] != "notifications/initialized":
                self.exit(1)

    judged = judge(Dies, "jsonrpc.unknown-notification", "jsonrpc.bad-input")
    assert judged.findings == [judged.fails("jsonrpc.unknown-notification", "status 1 after an unknown notification", "error")]


def unknown_methods_get(base, outcome):
    return altering(base, "mcp-layers/no-such-method", outcome)


@pytest.mark.parametrize(
    ("outcome", "saying", "severity"),
    [
        ({"result": {}}, "a result", "warning"),
        ({"error": {"code": -32603, "message": "Oops"}}, "-32603", "warning"),
        ({"error": {"code": -32602, "message": "Invalid request parameters"}}, "-32602", "note"),
    ],
)
def test_another_answer_to_an_unknown_method_is_reported(outcome, saying, severity):
    kind = unknown_methods_get(Old, lambda response: {"jsonrpc": "2.0", "id": response["id"], **outcome})
    judge(kind, "jsonrpc.unknown-method").fails("jsonrpc.unknown-method", saying, severity)


@pytest.mark.slow
def test_silence_on_an_unknown_method_is_an_error():
    judged = judge(unknown_methods_get(Old, lambda response: None), "jsonrpc.unknown-method", timeout=SHORT)
    judged.fails("server.answers", "no-such-method got no reply", "error")


def test_an_unknown_method_needs_404_from_2026_on():
    def always_200(request, usual):
        reply = usual()
        return Reply(200, reply.body, reply.headers) if reply.status == 404 else reply

    judge(behind(ModernHttp, always_200), "jsonrpc.unknown-method").fails("jsonrpc.unknown-method", "with HTTP 200")


class WithoutBatches(Fake):
    revisions = ["2025-03-26"]

    def receive(self, data, client):
        return self.respond(json.loads(data), client)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_refused_batch_is_a_note(transport):
    kind = type("Refuses", (WithoutBatches,), {"transport": transport})
    judged = judge(kind, "jsonrpc.batches", "jsonrpc.id-echoed", "jsonrpc.notification-unanswered")
    assert judged.findings == [judged.fails("jsonrpc.batches", "not answered", "note")]


@pytest.mark.parametrize("base", [Old, OldHttp])
def test_dying_on_bad_json_only_warns_and_the_run_goes_on(base):
    class Dies(base):
        def refuse(self, id, refusal, client):
            return self.exit(1) if refusal.code == -32700 else super().refuse(id, refusal, client)

    judged = judge(Dies, "calls.declared", "jsonrpc.bad-input", "stdio.exits-with-stdin", calls=DIVIDE)
    assert judged.findings == [judged.fails("jsonrpc.bad-input", "status 1 after text that is not JSON", "warning")]
    assert judged.verdict == "passed"


def test_ignoring_bad_json_is_a_note_and_a_500_warns():
    class Ignores(Old):
        def refuse(self, id, refusal, client):
            return None if refusal.code == -32700 else super().refuse(id, refusal, client)

    judge(Ignores, "jsonrpc.bad-input").fails("jsonrpc.bad-input", "-32700", "note")
    crashes = behind(OldHttp, lambda request, usual: Reply(500) if request.body and not request.message else usual())
    judge(crashes, "jsonrpc.bad-input").fails("jsonrpc.bad-input", "HTTP 500", "note")


@pytest.mark.parametrize(
    ("key", "legal"),
    [
        *[(key, True) for key in ("com.example/trace-id", "ui/resourceUri", "a.b_c", "com.example/", "")],
        *[(key, False) for key in ("_private", "two words", "1com/x", "a/b/c", "com..example/x", "trailing-")],
    ],
)
def test_keys_of_meta(key, legal):
    kind = type("Marked", (Old,), {"tools": [tool("divide") | {"_meta": {key: 1}}]})
    judged = judge(kind, "lists.served", "jsonrpc.meta-keys")
    if legal:
        judged.passes("jsonrpc.meta-keys")
    else:
        assert judged.fails("jsonrpc.meta-keys", severity="warning").subject == key
