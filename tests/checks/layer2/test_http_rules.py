import itertools
import threading
import time
from dataclasses import replace

import pytest
from protocol_fakes import DIVIDE, SHORT, ModernHttp, OldHttp, Sse, behind
from support.fake import Client, Fake, tool
from support.inside import judge
from support.web import JSON, STREAM, Reply

SESSION = "Mcp-Session-Id"


class Streams(Fake):
    transport, streams = "http", True


@pytest.fixture
def endless():
    """Makes a stream that stays open after these chunks, until the test ends."""
    over = threading.Event()
    yield lambda *chunks: itertools.chain(chunks, iter(over.wait, True))
    over.set()


def with_headers(reply, headers):
    return replace(reply, headers={name: value for name, value in (reply.headers | headers).items() if value})


def without(*names):
    def front(request, usual):
        for name in names:
            del request.headers[name]
        return usual()

    return front


def on(verb, reply):
    return lambda request, usual: reply if request.method == verb else usual()


def instead_of(status, reply):
    return lambda request, usual: reply if (given := usual()).status == status else given


@pytest.mark.slow
def test_a_server_without_faults_passes():
    judged = judge(Streams, "http.*", "sse.*")
    judged.passes("http.media-type", "http.notification-accepted", "http.stream-ends", "http.stream-primed")
    judged.passes("http.stream-unbuffered", "http.get-answered", "http.served-while-listening", "sse.message-events")
    judged.passes("http.session-id", "http.session-kept", "http.session-required", "http.session-ended")
    judged.passes("http.header-spellings", "http.version-header", "http.headers-decoded", "http.headers-match-body")
    judged.passes("http.origin-checked")
    judge(ModernHttp, "http.no-sessions").passes("http.no-sessions")
    judge(Sse, "http.*", "sse.*").passes("sse.endpoint-first", "sse.message-events", "http.origin-checked")


# Messages


@pytest.mark.parametrize(("kind", "legal"), [("text/plain", False), (None, False), ("Application/JSON; charset=UTF-8", True)])
def test_the_media_type_of_a_response(kind, legal):
    judged = judge(behind(OldHttp, lambda request, usual: with_headers(usual(), {"Content-Type": kind})), "http.media-type")
    if legal:
        judged.passes("http.media-type")
    else:
        judged.fails("http.media-type", kind or "no Content-Type", "error")


@pytest.mark.slow
@pytest.mark.parametrize("base", [OldHttp, ModernHttp])
@pytest.mark.parametrize(
    ("reply", "severity"),
    [
        (Reply(200), "error"),
        (Reply(204), "warning"),
        (Reply(200, b"null", JSON), "error"),
        (Reply(200, b'{"jsonrpc": "2.0", "result": {}}', JSON), "error"),
        (Reply(202, b'{"jsonrpc": "2.0", "id": null, "result": {}}', JSON), "error"),
        (Reply(202, b"Accepted"), "warning"),
    ],
)
def test_a_notification_needs_an_empty_202(base, reply, severity):
    judged = judge(behind(base, instead_of(202, reply)), "jsonrpc.*", "http.notification-accepted")
    assert judged.findings == [judged.fails("http.notification-accepted", f"HTTP {reply.status}", severity)]


def test_an_unknown_notification_may_be_refused():
    refuses = behind(ModernHttp, instead_of(202, Reply(400)))
    judge(refuses, "jsonrpc.unknown-notification", "http.notification-accepted").passes("http.notification-accepted")


def streaming(change):
    def front(request, usual):
        reply = usual()
        return reply if isinstance(reply.body, bytes) else replace(reply, body=change(reply.body))

    return front


@pytest.mark.slow
def test_a_stream_that_stays_open_after_the_response_warns(endless):
    kind = behind(Streams, streaming(lambda chunks: endless(*chunks)))
    judge(kind, "http.stream-ends", timeout=SHORT).fails("http.stream-ends", "stays open", "warning")


def test_a_stream_without_a_priming_event_or_the_proxy_header_gets_notes():
    unprimed = behind(Streams, streaming(lambda chunks: (chunk for chunk in chunks if b"jsonrpc" in chunk)))
    judge(unprimed, "lists.served", "http.stream-primed").fails("http.stream-primed", severity="note")
    buffered = behind(Streams, lambda request, usual: with_headers(usual(), {"X-Accel-Buffering": None}))
    judge(buffered, "http.stream-unbuffered").fails("http.stream-unbuffered", severity="note")


@pytest.mark.parametrize("base", [Streams, Sse])
@pytest.mark.slow
def test_a_message_in_another_kind_of_event_is_the_cause(base):
    kind = behind(base, streaming(lambda chunks: (chunk.replace(b"event: message", b"event: reply") for chunk in chunks)))
    judged = judge(kind, "handshake.completes", "sse.*", timeout=SHORT)
    assert judged.cause == judged.fails("sse.message-events", '"reply"')


@pytest.mark.parametrize("change", [bytes.strip, lambda chunk: chunk.partition(b"data: ")[2]])
def test_a_stream_without_a_whole_event_is_the_cause(change):
    kind = behind(Streams, streaming(lambda chunks: (change(chunk) for chunk in chunks if b"jsonrpc" in chunk)))
    kind.revisions = OldHttp.revisions
    judged = judge(kind, "handshake.completes", "sse.*")
    assert judged.cause == judged.fails("sse.message-events", "no complete event")


@pytest.mark.slow
def test_on_sse_an_answer_in_the_body_of_the_post_is_the_cause():
    class Direct(Sse):
        def on_http(self, request, web):
            return (
                Reply(200, self.encode(self.receive(request.body, Client(None))), JSON) if request.body else web.handle(request)
            )

    judged = judge(Direct, "handshake.completes", "sse.*", timeout=SHORT)
    assert judged.cause == judged.fails("sse.message-events", "body of the POST")


def test_an_event_before_the_endpoint_warns_and_a_comment_does_not():
    def first(chunk):
        return behind(Sse, streaming(lambda chunks: itertools.chain([chunk], chunks)))

    judge(first(b"event: hello\ndata: there\n\n"), "sse.*").fails("sse.endpoint-first", "event: hello", "warning")
    judge(first(b": hello\n\nretry: 500\n\n"), "sse.*").passes("sse.endpoint-first", "sse.message-events")


# The GET stream


@pytest.mark.parametrize("reply", [Reply(404, b"Cannot GET /mcp"), Reply(500), Reply(200, b'{"status": "up"}', JSON)])
def test_a_get_that_gives_neither_a_stream_nor_405_fails(reply):
    judged = judge(behind(OldHttp, on("GET", reply)), "http.get-answered")
    judged.fails("http.get-answered", f"GET of the endpoint gets HTTP {reply.status}", "error")


@pytest.mark.slow
def test_a_get_stream_may_be_silent_even_about_its_status(endless):
    judge(behind(OldHttp, on("GET", Reply(200, endless(), STREAM))), "http.get-*").passes("http.get-answered")
    withheld = behind(OldHttp, lambda request, usual: Reply(200, b"".join(endless())) if request.method == "GET" else usual())
    judge(withheld, "http.get-*").passes("http.get-answered", "http.served-while-listening")


def withholding(until, reply, gets):
    """Answers a GET only when a request with the verb `until` has been served, or without one after 0.3 s."""
    served = threading.Event()

    def front(request, usual):
        if request.method == "GET":
            gets.append(request)
            served.clear()
            served.wait(30 if until else 0.3)
            return reply
        answer = usual()
        if request.method == until:
            served.set()
        return answer

    return behind(OldHttp, front)


def test_a_withheld_stream_that_ends_with_its_session_passes():
    judge(withholding("DELETE", Reply(200, b"", STREAM), []), "http.get-*").passes("http.get-answered")


@pytest.mark.slow
def test_a_refusal_that_ending_the_session_provoked_is_not_blamed():
    gets = []
    judge(withholding("DELETE", Reply(404), gets), "http.get-*").passes("http.get-answered")
    assert len(gets) == 2


def test_a_slow_refusal_of_the_get_is_not_missed():
    judge(withholding(None, Reply(500), []), "http.get-*").fails("http.get-answered", "HTTP 500", "error")


@pytest.mark.slow
def test_a_get_stream_that_takes_the_only_worker_is_the_cause(endless):
    class OneWorker(OldHttp):
        listening = False

        def on_http(self, request, web):
            if self.listening:
                list(endless())
            self.listening = request.method == "GET"
            return Reply(200, endless(), STREAM) if self.listening else web.handle(request)

    judged = judge(OneWorker, "http.get-answered", "calls.declared", calls=DIVIDE, timeout=SHORT)
    assert judged.findings == [judged.fails("http.served-while-listening", "GET stream is open", "error")]


# Sessions


def naming_sessions(name):
    class Names(OldHttp):
        def on_http(self, request, web):
            reply = web.handle(request)
            if given := reply.headers.get(SESSION):
                web.sessions[name(given)] = web.sessions.pop(given)
            return with_headers(reply, {SESSION: given and name(given)})

    return Names


@pytest.mark.parametrize("odd", ["é", " "])
def test_a_session_id_outside_visible_ascii_fails(odd):
    severity = "warning" if odd == " " else "error"
    judge(naming_sessions(lambda id: f"a{odd}{id}"), "http.session-id").fails("http.session-id", f'"{odd}"', severity)


def test_one_session_id_for_all_warns():
    judge(naming_sessions(lambda id: "same"), "http.session-id").fails("http.session-id", "the same session id", "warning")


@pytest.mark.slow
def test_a_session_may_expire_between_any_two_checks(monkeypatch):
    for module in ("clients.http", "engine.connect.opening"):
        monkeypatch.setattr(f"mcp_layers.{module}.EXPIRY_SECONDS", 0.1)
    used = {}

    class Forgetful(OldHttp):
        revisions = ("2025-11-25",)

        def on_http(self, request, web):
            session = request.headers.get(SESSION)
            if time.monotonic() - used.get(session, time.monotonic()) > 0.2:
                web.sessions.pop(session, None)
            used[session] = time.monotonic()
            return web.handle(request)

    judged = judge(Forgetful, "lists.served", "jsonrpc.*", "http.session-*", pause=0.25)
    assert judged.findings == [], judged


@pytest.mark.parametrize("workers", [1, 5])
def test_sessions_that_only_some_workers_know_are_the_cause(workers):
    turns = itertools.count(1)

    def balance(request, usual):
        return Reply(404) if SESSION in request.headers and next(turns) % workers == 0 else usual()

    judged = judge(behind(OldHttp, balance), "handshake.completes", "http.session-kept", "lists.served")
    assert judged.cause == judged.fails("http.session-kept", "several workers", "error")


def test_a_missing_session_id_needs_400():
    kind = behind(OldHttp, instead_of(400, Reply(404)))
    judge(kind, "http.session-required").fails("http.session-required", "HTTP 404", "warning")


@pytest.mark.parametrize(
    ("front", "saying"),
    [
        (instead_of(404, Reply(400)), "never connect again"),
        (on("DELETE", Reply(200)), "still served"),
        (on("DELETE", Reply(404)), "DELETE neither"),
        (lambda request, usual: Reply(405) if request.method == "DELETE" else instead_of(404, Reply(400))(request, usual), "404"),
    ],
)
def test_an_ended_session_needs_404(front, saying):
    judge(behind(OldHttp, front), "http.session-ended").fails("http.session-ended", saying, "warning")


def test_a_server_may_refuse_to_end_sessions():
    judge(behind(OldHttp, on("DELETE", Reply(405))), "http.session-ended").passes("http.session-ended")


@pytest.mark.parametrize(
    ("front", "saying"),
    [
        (on("GET", Reply(404)), "GET is not answered with 405"),
        (lambda request, usual: with_headers(usual(), {SESSION: "1"}), "sends a session id"),
        (lambda request, usual: Reply(404) if SESSION in request.headers else usual(), "is refused"),
    ],
)
def test_what_is_left_of_sessions_in_2026_warns(front, saying):
    judge(behind(ModernHttp, front), "http.no-sessions").fails("http.no-sessions", saying, "warning")


# Headers


@pytest.mark.parametrize(
    ("accepts", "saying"),
    [
        (lambda headers: headers["Content-Type"] == "application/json", "charset=utf-8"),
        (lambda headers: headers["Accept"] == "application/json, text/event-stream", "Accept: text/event-stream, "),
        (lambda headers: "text/event-stream" in headers["Accept"].split(", "), "json,text"),
        (lambda headers: "Content-Type" in dict(headers), "lower case"),
    ],
)
def test_comparing_headers_as_text_fails(accepts, saying):
    kind = behind(OldHttp, lambda request, usual: Reply(415) if request.body and not accepts(request.headers) else usual())
    judged = judge(kind, "http.header-spellings")
    assert judged.findings == [judged.fails("http.header-spellings", saying, "error")]


def test_a_java_exception_is_quoted_by_its_message():
    body = b'{"cause":null,"stackTrace":[%s{}],"message":"Invalid Accept headers"}' % (b'{"lineNumber":1},' * 500)
    kind = behind(OldHttp, lambda request, usual: Reply(400, body, JSON) if "accept" in dict(request.headers) else usual())
    judge(kind, "http.header-spellings").fails("http.header-spellings", 'serialised exception: "Invalid Accept headers"')


def test_a_configured_host_tries_the_servers_allowed_hosts():
    kind = behind(OldHttp, lambda request, usual: usual() if request.headers["Host"] == "mcp.example.invalid" else Reply(421))
    judge(kind, "handshake.completes", headers={"Host": "mcp.example.invalid"}).passes("handshake.completes")
    judge(kind, "handshake.completes", headers={"Host": "other.invalid"}).fails("handshake.completes", "this Host")


def test_ignoring_the_version_header_warns():
    judged = judge(behind(OldHttp, without("MCP-Protocol-Version")), "http.version-header")
    judged.fails("http.version-header", "not refused with 400", "note")


def test_comparing_an_encoded_name_fails():
    class Literal(ModernHttp):
        def on_http(self, request, web):
            encoded = request.headers.get("Mcp-Name", "").startswith("=?")
            return web.refusal(request, 400, -32020, "Mcp-Name differs") if encoded else web.handle(request)

    judge(Literal, "http.headers-decoded").fails("http.headers-decoded", "Mcp-Name differs", "note")
    named = type("Named", (Literal,), {"tools": [{"name": "größe", "inputSchema": {"type": "object"}}]})
    judge(named, "http.headers-decoded").fails("http.headers-decoded", "Mcp-Name differs", "error")


@pytest.mark.parametrize("header", ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"])
def test_not_comparing_a_header_with_the_body_warns(header):
    class Lax(ModernHttp):
        def on_http(self, request, web):
            web.wrong_header = lambda request: type(web).wrong_header(web, request).replace(header, "")
            return web.handle(request)

    judged = judge(Lax, "http.headers-match-body")
    assert judged.findings == [judged.fails("http.headers-match-body", header, "warning")]


class Regional(ModernHttp):
    tools = [tool("query", region={"type": "string", "x-mcp-header": "Region"})]


def test_a_parameter_header_is_compared_with_its_argument():
    class Compares(Regional):
        def on_http(self, request, web):
            region = request.message.get("params", {}).get("arguments", {}).get("region")
            differs = region != request.headers.get("Mcp-Param-Region")
            return web.refusal(request, 400, -32020, "Region differs") if differs else web.handle(request)

    judge(Regional, "http.headers-match-body").fails("http.headers-match-body", "Mcp-Param-Region", "warning")
    judge(Compares, "http.headers-match-body").passes("http.headers-match-body")


def test_no_tool_that_is_not_safe_is_called_to_try_a_parameter_header():
    class Dangerous(Regional):
        def run_query(self, region):
            self.exit(9)

    assert judge(Dangerous, "http.headers-match-body", deny=["query"]).findings == []


# Web pages


@pytest.mark.parametrize("base", [OldHttp, ModernHttp, Sse])
def test_serving_any_origin_warns(base):
    judge(behind(base, without("Origin")), "http.origin-checked").fails("http.origin-checked", "DNS rebinding", "warning")


def test_on_sse_it_is_enough_to_guard_the_stream_even_if_the_post_ends_late():
    refused = threading.Event()

    def front(request, usual):
        if "Origin" not in request.headers:
            return usual()
        if not request.body:
            refused.set()
            return usual()
        reply = without("Origin")(request, usual)
        refused.wait(30)
        return reply

    judge(behind(Sse, front), "http.origin-checked").passes("http.origin-checked")


def test_refusing_an_origin_with_another_status_is_a_note():
    judge(behind(OldHttp, instead_of(403, Reply(400))), "http.origin-checked").fails("http.origin-checked", "403", "note")


def allowing(headers, exposed, preflight=204):
    def front(request, usual):
        reply = Reply(preflight) if request.method == "OPTIONS" else usual()
        granted = {"Allow-Origin": "*", "Allow-Headers": headers, "Expose-Headers": exposed}
        return with_headers(reply, {f"Access-Control-{name}": value for name, value in granted.items()})

    return behind(OldHttp, front)


def test_cors_must_cover_the_headers_of_mcp():
    judged = judge(allowing("Content-Type, Mcp-Session-Id", None), "http.cors-complete")
    judged.fails("http.cors-complete", "does not allow mcp-protocol-version\n", "warning")
    judged.fails("http.cors-complete", "does not expose Mcp-Session-Id", "warning")
    judge(allowing("*", SESSION), "http.cors-complete").passes("http.cors-complete")
    judge(allowing("*", SESSION, preflight=405), "http.cors-complete").fails("http.cors-complete", "refuses the preflight")
    assert judge(OldHttp, "http.cors-complete").findings == []


def test_a_parameter_header_that_is_not_decoded():
    class Literal(Regional):
        def on_http(self, request, web):
            region = request.message.get("params", {}).get("arguments", {}).get("region")
            differs = region != request.headers.get("Mcp-Param-Region")
            return web.refusal(request, 400, -32020, "Region differs") if differs else web.handle(request)

    def judged(region):
        calls = [{"tool": "query", "arguments": {"region": region}}]
        return judge(Literal, "calls.declared", "http.parameter-headers-accepted", calls=calls)

    judged("west").passes("http.parameter-headers-accepted")
    judged("西湖").fails("http.parameter-headers-accepted", "base64", "warning")


@pytest.mark.parametrize("kind", [OldHttp, ModernHttp])
def test_a_foreign_host_on_a_loopback_address(kind):
    def unchecked(request, usual):
        request.headers.replace_header("Host", "localhost")
        return usual()

    judge(kind, "http.host-checked").passes("http.host-checked")
    judge(behind(kind, unchecked), "http.host-checked").fails("http.host-checked", "foreign Host", "warning")


def test_event_ids_that_each_stream_counts_anew():
    class Counting(OldHttp):
        streams = True

        def on_http(self, request, web):
            web.event = lambda message: b"id: 1\n" + type(web).event(web, message)
            return web.handle(request)

    judge(Counting, "lists.served", "http.event-ids-unique").fails("http.event-ids-unique", "id: 1", "warning")
    judge(type("Primed", (OldHttp,), {"streams": True}), "lists.served", "http.event-ids-unique").passes("http.event-ids-unique")
