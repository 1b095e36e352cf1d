"""`--upstream record`, against an API of the test's own, and the mcp_upstream fixture."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.inside import judge
from support.sandboxed import settings_of

KEY, TOKEN, COOKIE = "key-9c41d7e2b85a77", "tok-5e1f0c3b9d24", "cookie-77aa01c3d5"
LOGS_IN = """
tools = [tool("order", id="string"), tool("pay", safe=False)]
def started(self):
    import json, os, urllib.request
    self.api = os.environ["API"]
    self.token = json.load(urllib.request.urlopen(f"{self.api}/login?api_key={os.environ['API_KEY']}", b""))["access_token"]
def ask(self, path, body=None):
    import urllib.request
    try:
        return text(urllib.request.urlopen(urllib.request.Request(self.api + path, body, {"Authorization": self.token})).read())
    except (OSError, ValueError) as error:
        return text(f"The shop says {error}", is_error=True)
def run_order(self, id):
    return self.ask("/orders/" + id.encode(errors="replace").hex())
def run_pay(self):
    return self.ask("/payments", b"{}")
"""
CALLS = [{"tool": "order", "arguments": {"id": "1"}, "contains": "tea"}, {"tool": "pay"}]


@pytest.fixture
def api():
    class Shop(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append(f"{self.command} {self.path}")
            is_login = self.path.startswith("/login")
            body = json.dumps({"access_token": TOKEN} if is_login else {"item": "tea", "key": "SHOP-1", "link": f"/a/{TOKEN}"})
            self.send_response(200 if is_login else server.status if self.headers["Authorization"] == TOKEN else 401)
            self.send_header("Set-Cookie", f"visit={COOKIE}; HttpOnly")
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        server.seen, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run(project, api, mode, key=KEY, is_sandboxed=True):
    upstream = {"recording": "shop.har", **({} if is_sandboxed else {"url": api.url})}
    env = {"API": api.url if is_sandboxed else "{upstream}", "API_KEY": key}
    keywords = settings_of(project, LOGS_IN, env=env, calls=CALLS, upstream=upstream, sandbox=is_sandboxed)
    checks = ("calls.*", "inputs.handled", "upstream.*")
    return judge(None, *checks, options={"folder": project.folder, "upstream": mode}, **keywords)


@pytest.mark.parametrize("is_sandboxed", [True, False], ids=["in the sandbox", "at {upstream}"])
def test_each_declared_call_reaches_the_api_once_and_is_then_replayed(project, api, request, is_sandboxed):
    if is_sandboxed:
        request.getfixturevalue("sandbox")
    recorded = run(project, api, "record", is_sandboxed=is_sandboxed)
    recorded.passes("upstream.recorded")
    assert (recorded.verdict, recorded.facts.sections["upstream"].line) == ("passed", "3 requests saved in shop.har"), recorded
    assert api.seen == [f"POST /login?api_key={KEY}", "GET /orders/31", "POST /payments"]
    saved = (project.folder / "shop.har").read_text()
    assert [secret for secret in (KEY, TOKEN, COOKIE) if secret in saved] == [] and "SHOP-1" in saved
    replayed = run(project, api, "replay", key="another", is_sandboxed=is_sandboxed)
    assert (replayed.verdict, len(api.seen)) == ("passed", 3), replayed


def test_a_failed_recording_replaces_nothing(project, api):
    project.write("shop.har", "good")
    api.status = 503
    run(project, api, "record", is_sandboxed=False).fails("upstream.recorded", saying="was not saved")
    assert (project.folder / "shop.har").read_text() == "good"


def test_a_test_sets_replies_and_reads_requests(project):
    project.server(LOGS_IN)
    project.configure("""
        sandbox = false
        env = { API = "{upstream}", API_KEY = "dummy" }
        upstream.routes = [{ request = "POST /login", json = { access_token = "t" } }, { request = "GET /*", text = "tea" }]
    """)
    project.write(
        "test_shop.py",
        """
        async def test_outage(mcp_client, mcp_upstream):
            mcp_upstream.route("GET https://api.shop.test/orders/*", status=503)
            assert (await mcp_client.call_tool("order", {"id": "2"}, raise_on_error=False)).is_error
            assert [(one.method, one.url[-10:], one.headers["authorization"]) for one in mcp_upstream.requests][-1] == (
                "GET", "/orders/32", "t"
            )

        async def test_afterwards(mcp_client, mcp_upstream):
            assert mcp_upstream.requests == []
            assert "tea" in (await mcp_client.call_tool("order", {"id": "2"})).content[0].text
        """,
    )
    ran = project.pytest("test_shop.py")
    assert ran.status == 0 and "2 passed" in ran.output, ran
