import json
import socket
import threading
from pathlib import Path

import pytest
from protocol_fakes import DIVIDE, ModernHttp, OldHttp, Sse, behind
from support import web as fake_web
from support.fake import text
from support.inside import judge
from support.web import JSON, Reply

TOKEN = "Bearer the-right-token"
SIGNED_IN = {"headers": {"Authorization": TOKEN}, "calls": DIVIDE}
WELL_KNOWN = "/.well-known/oauth-protected-resource"
EVERY_KIND = pytest.mark.parametrize("base", [OldHttp, ModernHttp, Sse])


def protected(
    base=OldHttp,
    admits=lambda request: request.headers.get("Authorization") == TOKEN,
    challenge=f'Bearer resource_metadata="{{origin}}{WELL_KNOWN}"',
    at=WELL_KNOWN,
    status=401,
    **changes,
):
    def front(request, usual):
        origin = f"http://{request.headers['Host']}"
        if request.path.startswith("/.well-known"):
            assert "Authorization" not in request.headers
            document = {"resource": "{origin}" + base.path, "authorization_servers": ["https://login.example.invalid"]} | changes
            return (
                Reply(200, json.dumps(document).replace("{origin}", origin).encode(), JSON) if request.path == at else Reply(404)
            )
        if admits(request):
            return usual()
        return Reply(status, headers={"WWW-Authenticate": challenge.format(origin=origin)} if challenge else {})

    return behind(base, front)


def is_call(request):
    return request.message.get("method") == "tools/call"


@pytest.mark.slow
@EVERY_KIND
def test_a_protected_server_passes_all_of_layer_2_with_its_token(base):
    judged = judge(protected(base), **SIGNED_IN)
    # fastmcp 3 cannot reach a server of 2026-07-28 alone.
    assert {finding.check for finding in judged.findings if finding.severity != "note"} <= {"client.installed"}, judged
    judged.passes("auth.credentials-accepted", "auth.required", "auth.bad-token-refused", "auth.oauth-metadata", "calls.declared")


@pytest.mark.slow
@EVERY_KIND
def test_the_handshake_may_be_open(base):
    kind = protected(base, lambda request: not is_call(request) or request.headers.get("Authorization") == TOKEN)
    judge(kind, "auth.*", **SIGNED_IN).passes("auth.required", "auth.bad-token-refused", "auth.oauth-metadata")


@pytest.mark.slow
@EVERY_KIND
def test_a_server_that_ignores_the_token_fails(base):
    judged = judge(base, "auth.*", **SIGNED_IN)
    assert judged.findings == [judged.fails("auth.required", f"{name} succeeds without", "error") for name in ("divide", "echo")]


def test_any_call_that_may_be_made_shows_that_the_token_is_ignored():
    judge(OldHttp, "auth.required", headers={"Authorization": TOKEN}).fails("auth.required", "echo succeeds without")


def test_serving_anyone_is_the_cause_before_a_wrong_status():
    class Careless(OldHttp):
        def on_http(self, request, web):
            return Reply(404) if request.method == "GET" else super().on_http(request, web)

    judged = judge(Careless, "http.get-answered", "auth.required", **SIGNED_IN)
    judged.fails("http.get-answered", "HTTP 404", "error")
    assert judged.cause.check == "auth.required"


def test_an_optional_key_only_warns_and_other_headers_are_no_credentials():
    judge(OldHttp, "auth.*", headers={"X-Api-Key": "key-1234"}, calls=DIVIDE).fails("auth.required", severity="warning")
    judged = judge(OldHttp, "auth.*", "ping.answered", headers={"X-Tenant": "a"})
    assert not [item for item in judged.items if item.check.startswith("auth.")]


def test_a_public_tool_beside_a_protected_one_only_warns():
    kind = protected(admits=lambda request: b"divide" not in request.body or request.headers.get("Authorization") == TOKEN)
    calls = [*DIVIDE, {"tool": "echo", "arguments": {"words": "hi"}}]
    judged = judge(kind, "auth.*", **SIGNED_IN | {"calls": calls})
    assert judged.findings == [judged.fails("auth.required", "echo succeeds", "warning")]


@pytest.mark.parametrize("is_protected", [True, False])
def test_a_once_call_is_tried_without_credentials_and_still_made_once(is_protected):
    made = []

    class Counting(OldHttp):
        tools = OldHttp.tools[:1]

        def run_divide(self, a, b):
            made.append(a)
            return super().run_divide(a, b)

    judged = judge(protected(Counting) if is_protected else Counting, "calls.*", "auth.*", **SIGNED_IN, deny=["divide"])
    assert len(made) == 1
    judged.passes("calls.declared")
    judged.passes("auth.required") if is_protected else judged.fails("auth.required", "divide succeeds", "error")


def test_a_once_call_that_a_guest_has_made_is_not_blamed_for_its_result():
    calls = [{"tool": "echo", "arguments": {"words": "guest"}, "equals": "member", "once": True}]
    judged = judge(OldHttp, "calls.declared", **SIGNED_IN | {"calls": calls})
    assert judged.findings == [judged.fails("calls.reached", "succeeded without credentials")]


ONCE = SIGNED_IN | {"calls": [{"tool": "echo", "arguments": {"words": "hi"}, "once": True}], "deny": ["*"]}


def test_a_once_call_that_fails_after_its_work_is_not_sent_again():
    made = []
    kind = type("Failing", (OldHttp,), {"run_echo": lambda _, words: made.append(words) or text("Disk full", is_error=True)})
    judge(kind, "calls.declared", **ONCE).fails("calls.reached", "(?s)may have done its work.*Disk full")
    assert made == ["hi"]


def test_a_once_call_is_sent_again_when_any_call_gets_that_error():
    judge(protected(status=500), "calls.declared", **ONCE).passes("calls.declared")


def test_a_death_without_credentials_is_not_the_tools():
    class Careless(OldHttp):
        def on_http(self, request, web):
            return web.handle(request) if "Authorization" in request.headers else self.exit(1)

    assert "tool" not in judge(Careless, "calls.declared", **ONCE).fails("server.stays-up", "sent without credentials").hint


def test_a_session_id_is_no_credential():
    kind = protected(admits=lambda request: "Mcp-Session-Id" in request.headers or request.headers.get("Authorization") == TOKEN)
    judge(kind, "auth.required", **SIGNED_IN).fails("auth.required", "in a session that was opened with them", "error")


@pytest.mark.slow
@EVERY_KIND
def test_taking_any_token_fails(base):
    judged = judge(protected(base, lambda request: "Authorization" in request.headers), "auth.*", **SIGNED_IN)
    assert judged.findings == [judged.fails("auth.bad-token-refused", "invented token", "error")]


def test_refusing_a_token_without_401_warns():
    judge(protected(status=500), "auth.*", **SIGNED_IN).fails("auth.bad-token-refused", "HTTP 500", "warning")


def test_a_tool_may_refuse_by_itself():
    class Refuses(OldHttp):
        def on_http(self, request, web):
            self.signed_in = request.headers.get("X-Api-Key") == "key-1234"
            return web.handle(request)

        def run_divide(self, a, b):
            return text(a / b) if self.signed_in else text("Sign in first", is_error=True)

    judged = judge(Refuses, "auth.*", headers={"X-Api-Key": "key-1234"}, calls=[DIVIDE[0] | {"once": False}], deny=["*"])
    judged.passes("auth.required", "auth.bad-token-refused")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "saying", "severity"),
    [
        ({"at": ""}, "which is not served", "error"),
        ({"challenge": f'Bearer resource_metadata="{WELL_KNOWN}"'}, "not an absolute URL", "error"),
        ({"authorization_servers": []}, "no authorization server", "error"),
        ({"authorization_servers": "https://login.example.invalid"}, "no authorization server", "error"),
        ({"resource": "{origin}/mcp/"}, "not the server's URL", "error"),
        ({"resource": "{origin}/m"}, "not the server's URL", "error"),
        ({"resource": "https://mcp.example.invalid/mcp"}, "not the server's URL", "error"),
        ({"resource": None}, "not the server's URL", "error"),
        ({"challenge": "Bearer", "resource": "https://mcp.example.invalid/mcp"}, "not the server's URL", "warning"),
        ({"challenge": "", "at": ""}, "no WWW-Authenticate", "warning"),
        ({"challenge": "Bearer", "at": ""}, "fixed token", "note"),
    ],
    ids=str,
)
def test_a_broken_way_to_the_authorization_server(form, saying, severity):
    judge(protected(**form), "auth.oauth-metadata", **SIGNED_IN).fails("auth.oauth-metadata", saying, severity)


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    [
        {"challenge": ""},
        {"challenge": "Bearer", "at": f"{WELL_KNOWN}/mcp"},
        {"challenge": f'Basic realm="a", Bearer error="invalid_token", resource_metadata={{origin}}{WELL_KNOWN}, scope="b"'},
        {"resource": "{origin}"},
        {"resource": "{origin}/"},
    ],
    ids=str,
)
def test_other_ways_that_clients_follow(form):
    judge(protected(**form), "auth.oauth-metadata", **SIGNED_IN).passes("auth.oauth-metadata")


@pytest.mark.parametrize("open_handshake", [False, True])
def test_without_credentials_the_metadata_is_judged_all_the_same(open_handshake):
    def admits(request):
        return open_handshake and not is_call(request)

    whole = judge(protected(admits=admits), "calls.declared", calls=DIVIDE)
    assert (whole.verdict, whole.findings) == ("error", [whole.fails("auth.credentials-accepted", "missing")])
    broken = judge(protected(admits=admits, at=""), "calls.declared", calls=DIVIDE)
    assert (broken.verdict, broken.cause) == ("failed", broken.fails("auth.oauth-metadata", "not served"))


@pytest.fixture
def bystander():
    """Another origin, which keeps the requests that it gets."""
    seen = []
    listener = fake_web.listen(behind(OldHttp, lambda request, usual: seen.append(request) or Reply(404))(), 0, None)
    threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
    yield f"http://127.0.0.1:{listener.server_port}", seen
    listener.shutdown()
    listener.server_close()


@pytest.mark.slow
def test_nothing_is_sent_to_another_origin(bystander):
    other, seen = bystander
    points = protected(challenge=f'Bearer resource_metadata="{other}{WELL_KNOWN}"')
    judge(points, "auth.*", **SIGNED_IN).fails("auth.oauth-metadata", "another origin", "note")
    judge(protected(authorization_servers=[other]), "auth.*", **SIGNED_IN).passes("auth.oauth-metadata")
    redirects = behind(OldHttp, lambda request, usual: Reply(307, headers={"Location": f"{other}/mcp"}))
    judge(redirects, "auth.*", **SIGNED_IN).fails("handshake.completes", "redirect")
    announcement = Reply(200, f"event: endpoint\ndata: {other}/inbox\n\n".encode(), fake_web.STREAM)
    judge(behind(Sse, lambda request, usual: announcement), "auth.*", **SIGNED_IN).fails("handshake.completes", "another origin")
    assert seen == []


@pytest.mark.slow
def test_an_issuer_on_this_machine_that_is_not_running_warns(bystander):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        absent = f"http://127.0.0.1:{unused.getsockname()[1]}"
        for settings in (SIGNED_IN, {"calls": DIVIDE}):
            judged = judge(protected(authorization_servers=[absent]), "auth.*", "calls.declared", **settings)
            judged.fails("auth.issuer-metadata", f"nothing listens at the authorization server {absent}", "warning")
        assert not judge(protected(authorization_servers=[absent, bystander[0]]), "auth.*", **SIGNED_IN).findings


def test_a_proxy_setting_does_not_capture_a_local_server(bystander, monkeypatch):
    proxy, seen = bystander
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, proxy)
    judge(protected(), "auth.*", **SIGNED_IN).passes("auth.required")
    assert seen == []


def fastmcp(transport, kind):
    command = ["{python}", str(Path(__file__).with_name("protected_server.py")), "{port}", transport, kind]
    url = f"http://127.0.0.1:{{port}}/{'sse' if transport == 'sse' else 'mcp'}"
    return {"command": command, "url": url, "env": {"FASTMCP_CHECK_FOR_UPDATES": "off"}}


@pytest.mark.stack
@pytest.mark.parametrize(("transport", "kind"), [("http", "oauth"), ("sse", "fixed")])
@pytest.mark.long
def test_a_protected_fastmcp_server_passes(transport, kind):
    judged = judge(None, **fastmcp(transport, kind), **SIGNED_IN)
    assert judged.verdict == "passed", judged
    judged.passes("auth.required", "auth.bad-token-refused", "calls.declared")
    assert [finding.severity for finding in judged.of("auth.oauth-metadata")] == ["note"] * (kind == "fixed")


@pytest.mark.stack
def test_fastmcp_refusing_our_token_is_not_the_servers_fault():
    judged = judge(None, "calls.declared", **fastmcp("http", "oauth"), headers={"Authorization": "Bearer expired"}, calls=DIVIDE)
    assert (judged.verdict, judged.findings) == ("error", [judged.fails("auth.credentials-accepted", "refused")])
