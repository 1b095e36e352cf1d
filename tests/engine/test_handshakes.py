import threading

import pytest
from support.fake import LEGACY, MODERN, Fake, Refusal
from support.inside import judge
from support.web import Reply

CALLS = [{"tool": "divide", "arguments": {"a": 9, "b": 3}, "equals": 3}]


class Http(Fake):
    transport, revisions = "http", LEGACY


class Sse(Fake):
    transport, revisions, path = "sse", LEGACY[:1], "/app/sse"


def refused(kind, **settings):
    judged = judge(kind, "handshake.completes", "lists.served", timeout=2, **settings)
    assert (judged.layer, judged.layers["setup"], judged.items[-1].outcome) == ("layer2", "passed", "blocked"), judged
    return judged


def test_the_matrix_has_what_was_asked_and_what_was_agreed():
    class Older(Fake):
        revisions = LEGACY[1:3]

    assert judge(Older, "handshake.completes").facts.revisions == {
        "2024-11-05": "2025-06-18",
        "2025-03-26": "2025-03-26",
        "2025-06-18": "2025-06-18",
        "2025-11-25": "2025-06-18",
        MODERN: None,
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "served", "asked", "transport", "found"),
    [
        (Http, "/mcp/mcp", "/mcp", "http", "Streamable HTTP at /mcp/mcp"),
        (Http, "/mcp", "/sse", "sse", "Streamable HTTP at /mcp"),
        (Http, "/mcp", "/mcp", "sse", "Streamable HTTP at /mcp"),
        (Sse, "/sse", "/mcp", "http", "SSE at /sse"),
        (Sse, "/app/sse", "/app", "http", "SSE at /app/sse"),
    ],
)
def test_another_path_or_transport_on_the_port_is_found(kind, served, asked, transport, found):
    refused(type("Elsewhere", (kind,), {"path": served}), path=asked, transport=transport).fails("handshake.completes", found)


def test_a_500_comes_with_its_log_line():
    class Broken(Http):
        def on_http(self, request, web):
            self.log("RuntimeError: Task group is not initialized")
            return Reply(500)

    refused(Broken).fails("handshake.completes", r"(?s)HTTP 500.*Task group.*lifespan")


def test_an_endpoint_without_its_prefix_is_diagnosed():
    class Unprefixed(Sse):
        def on_http(self, request, web):
            reply = web.handle(request)
            if request.method == "GET" and reply.status == 200:
                reply.body = (chunk.replace(b"data: /app/", b"data: /") for chunk in reply.body)
            return reply

    refused(Unprefixed).fails("handshake.completes", "lacks the prefix /app")


def test_an_endpoint_on_another_origin_is_not_followed():
    asked = []

    class Elsewhere(Sse):
        def on_http(self, request, web):
            asked.append(request.method)
            reply, own = web.handle(request), request.headers["Host"].replace("127.0.0.1", "localhost")
            reply.body = (chunk.replace(b"data: /", f"data: http://{own}/".encode()) for chunk in reply.body)
            return reply

    refused(Elsewhere).fails("handshake.completes", "another origin")
    assert asked == ["GET"]


@pytest.mark.parametrize("version", ["1.0", None, MODERN])
def test_an_agreed_version_must_be_a_revision_with_a_handshake(version):
    class Odd(Fake):
        revisions = LEGACY

        def initialize(self, params, client):
            return super().initialize(params, client) | {"protocolVersion": version}

    refused(Odd).fails("handshake.completes", "protocolVersion")


def test_a_refused_initialized_notification_fails():
    class Strict(Http):
        def on_http(self, request, web):
            return Reply(400) if request.message.get("method") == "notifications/initialized" else web.handle(request)

    judge(Strict, "handshake.completes").fails("handshake.completes", "notifications/initialized is refused")


@pytest.mark.parametrize(("headers", "saying"), [({}, "missing"), ({"Authorization": "Bearer stale-token"}, "refused")])
def test_a_401_does_not_blame_the_server(headers, saying):
    class Guarded(Http):
        def on_http(self, request, web):
            return Reply(401)

    judged = judge(Guarded, "handshake.completes", headers=headers)
    judged.fails("auth.credentials-accepted", f"credentials are {saying}")
    assert judged.verdict == "error"


def test_a_redirect_on_the_same_origin_is_followed_with_a_warning():
    class Slashed(Http):
        path = "/mcp/"

        def on_http(self, request, web):
            return Reply(307, headers={"Location": "/mcp/"}) if request.path == "/mcp" else web.handle(request)

    judged = judge(Slashed, "calls.declared", path="/mcp", calls=CALLS)
    judged.fails("http.no-redirect", "redirects to /mcp/", "warning")
    assert judged.verdict == "passed"


def test_a_redirect_that_changes_the_scheme_fails():
    class Upgraded(Http):
        def on_http(self, request, web):
            return Reply(307, headers={"Location": f"https://{request.headers['Host']}/mcp/"})

    refused(Upgraded).fails("handshake.completes", "redirect to https://")


class OnDiscover(Fake):
    revisions = LEGACY

    def respond(self, message, client):
        return self.probed(message, client) if message.get("method") == "server/discover" else super().respond(message, client)


def test_an_exit_on_discover_fails():
    class Exits(OnDiscover):
        def probed(self, message, client):
            self.exit(1)

    judged = judge(Exits, "calls.declared", calls=CALLS)
    judged.fails("handshake.discover-tolerated", "exited with status 1", "error")
    assert [finding.check for finding in judged.findings] == ["handshake.discover-tolerated"]


def test_a_500_on_discover_fails():
    class Throws(Http):
        def on_http(self, request, web):
            return Reply(500) if request.message.get("method") == "server/discover" else web.handle(request)

    judge(Throws, "handshake.completes").fails("handshake.discover-tolerated", "HTTP 500", "error")


@pytest.mark.slow
def test_silence_on_discover_only_warns_if_initialize_still_works():
    class Ignores(OnDiscover):
        def probed(self, message, client):
            return None

    class Wedges(OnDiscover):
        def probed(self, message, client):
            threading.Event().wait()

    judge(Ignores, "handshake.completes", timeout=1).fails("handshake.discover-tolerated", "no reply", "warning")
    wedged = judge(Wedges, "handshake.completes", timeout=1, startup_timeout=1)
    wedged.fails("handshake.discover-tolerated", "initialize fails", "error")


class OneAtATime(Http):
    def on_http(self, request, web):
        if request.message.get("method") == "initialize" and web.sessions:
            return Reply(500, b"Already connected to a transport")
        return web.handle(request)


class OnlyOnce(Http):
    used = False

    def initialize(self, params, client):
        if self.used:
            raise Refusal(-32600, "Server already initialized", status=400)
        self.used = True
        return super().initialize(params, client)


def holds_a_lock():
    class Locks(Fake):
        holder = None

        def started(self):
            if Locks.holder and Locks.holder.host.status is None:
                self.log("OSError: the database is locked")
                self.exit(1)
            Locks.holder = self

    return Locks


@pytest.mark.slow
@pytest.mark.parametrize("kind", [OneAtATime, OnlyOnce, holds_a_lock()])
def test_a_server_for_one_client_fails_once_and_is_still_checked(kind):
    only = "handshake.completes", "lists.served", "calls.declared", "server.many-clients"
    judged = judge(kind, *only, calls=CALLS)
    judged.fails("server.many-clients", "Already connected|already initialized|locked")
    assert len(judged.findings) == 1, judged
    assert judge(kind, *only, calls=CALLS, ignore=["server.many-clients"]).verdict == "passed"
    assert all(judged.facts.revisions[revision] == revision for revision in kind.revisions)


def test_a_second_client_must_not_displace_the_first():
    class Displaces(Http):
        revisions = LEGACY[-1:]

        def on_http(self, request, web):
            if request.message.get("method") == "initialize":
                web.sessions.clear()
            return web.handle(request)

    judged = judge(Displaces, "handshake.completes", "lists.served", "server.many-clients")
    assert judged.cause.check == "server.many-clients", judged
    judge(Http, "server.many-clients").passes("server.many-clients")
