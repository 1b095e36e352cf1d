import gzip
import json
import warnings

import pytest
from mcp_layers.clients.fastmcp import stack
from mcp_layers.engine.findings import Policy
from support.fake import LEGACY, MODERN, Fake, text, tool
from support.inside import judge
from support.web import Reply

pytestmark = pytest.mark.stack

KEEP_GOING = Policy(keep_going=True)
HALF = {"tool": "divide", "arguments": {"a": 1, "b": 2}, "equals": 0.5}
BY_ZERO = {"tool": "divide", "arguments": {"a": 1, "b": 0}, "error": "zero"}
FORMS = {
    "stdio": {},
    "json": {"transport": "http"},
    "streamed": {"transport": "http", "streams": True, "revisions": LEGACY},
    "sessionless": {"transport": "http", "uses_sessions": False, "revisions": LEGACY},
    "sse": {"transport": "sse", "path": "/sse", "revisions": LEGACY[:1]},
    "paged": {"page_size": 1, "revisions": LEGACY},
}


def is_the_sdk(params):
    return "mcp-layers" not in json.dumps(params)


class Noting(Fake):
    """Knows, on stdio, whether its client is the SDK."""

    revisions = LEGACY

    def initialize(self, params, client):
        self.for_sdk = is_the_sdk(params)
        return super().initialize(params, client)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_healthy_server_passes_on_each_transport(form):
    reads, prompts = [{"uri": "notes://first"}], [{"name": "greet", "arguments": {"who": "Ann"}}]
    with warnings.catch_warnings():
        warnings.simplefilter("error", ResourceWarning)
        judged = judge(
            type("Form", (Fake,), FORMS[form]), "client.*", "jsonrpc.*", calls=[HALF, BY_ZERO], reads=reads, prompts=prompts
        )
    judged.passes("client.connects", "client.lists", "client.calls", "client.installed")
    assert judged.verdict == "passed"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["stdio", "json", "streamed", "sse"])
def test_the_watching_rules_see_its_traffic(form):
    class Sloppy(type("Form", (Fake,), FORMS[form])):
        def run_divide(self, a, b):
            return {"content": [{"type": "text"}]}

    judged = judge(Sloppy, "client.calls", "results.well-formed", calls=[HALF])
    judged.fails("client.calls", saying="refuses the result of divide")
    assert judged.cause.check == "results.well-formed"
    assert judged.cause.evidence.exchanges[-1].client == "sdk"


def test_a_server_that_turns_away_only_the_sdk():
    class Picky(Noting):
        def initialize(self, params, client):
            result = super().initialize(params, client)
            return result | {"serverInfo": {}} if self.for_sdk else result

    judged = judge(Picky, "client.*", calls=[HALF])
    judged.fails("client.connects", saying="(?s)cannot connect.*serverInfo")
    assert [finding.check for finding in judged.findings] == ["client.connects"]


def test_a_list_that_the_sdk_cannot_read():
    class Nameless(Fake):
        resources = [{"uri": "notes://first"}]

    judge(Nameless, "client.lists").fails("client.lists", saying="(?s)cannot read resources/list.*name")


def test_another_result_for_the_sdk():
    class TwoFaced(Noting):
        def run_divide(self, a, b):
            return text(7 if self.for_sdk else a / b)

    assert judge(TwoFaced, "client.calls", calls=[HALF]).fails("client.calls", saying="another result").actual == "7"


def test_a_result_that_depends_on_state_is_not_compared_and_a_once_call_is_not_repeated():
    made = []

    class Counting(Fake):
        transport, tools = "http", [tool("count", safe=False), tool("wipe", safe=False)]

        def run_count(self):
            made.append("count")
            return text(made.count("count"))

        def run_wipe(self):
            made.append("wipe")
            return text("wiped")

    calls = [{"tool": "wipe", "once": True}, {"tool": "count", "equals": 1, "once": False}]
    judge(Counting, "calls.declared", "client.calls", "adapter.*", calls=calls).passes("client.calls", "adapter.results-kept")
    assert made.count("wipe") == 1


@pytest.mark.slow
def test_a_reply_that_only_the_sdk_never_gets():
    class Forgetful(Noting):
        def respond(self, message, client):
            return None if message.get("method") == "tools/call" and self.for_sdk else super().respond(message, client)

    judge(Forgetful, "client.calls", calls=[HALF], timeout=2).fails(
        "client.calls", saying="no response through the FastMCP client"
    )


def test_after_a_death_it_connects_again():
    class Frail(Fake):
        def run_echo(self, words):
            self.log("KeyError: 'words'")
            self.exit(3)

    judged = judge(
        Frail, "client.calls", "schema.names", calls=[{"tool": "echo", "arguments": {"words": "hi"}}, HALF], policy=KEEP_GOING
    )
    judged.fails("server.stays-up", saying="(?s)status 3 on tools/call echo.*KeyError")
    judged.passes("schema.names")


def test_a_server_that_takes_one_client_at_a_time():
    class Single(Fake):
        transport, revisions = "http", LEGACY

        def on_http(self, request, web):
            return Reply(500) if request.message.get("method") == "initialize" and web.sessions else web.handle(request)

    judged = judge(Single, "client.*", "adapter.*", calls=[HALF], policy=KEEP_GOING)
    judged.passes("client.calls", "adapter.results-kept")
    assert [finding.check for finding in judged.findings] == ["server.many-clients"]


def test_a_session_that_has_expired_is_opened_again(monkeypatch):
    monkeypatch.setattr("mcp_layers.clients.http.EXPIRY_SECONDS", -1)

    class Impatient(Fake):
        transport, revisions = "http", LEGACY
        has_expired = False

        def on_http(self, request, web):
            if request.message.get("method") == "tools/call" and not self.has_expired:
                self.has_expired = web.sessions.pop(request.headers["Mcp-Session-Id"])
            return web.handle(request)

    judge(Impatient, "client.calls", calls=[HALF]).passes("client.calls")


@pytest.mark.slow
@pytest.mark.parametrize("form", ["json", "sse"])
def test_headers_reach_the_server_and_proxies_are_ignored(form, monkeypatch):
    class Guarded(type("Form", (Fake,), FORMS[form])):
        def on_http(self, request, web):
            return web.handle(request) if request.headers.get("Authorization") == "Bearer open-sesame" else Reply(401)

    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, "http://proxy.invalid:1")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    judged = judge(Guarded, "client.*", "adapter.*", calls=[HALF], headers={"Authorization": "Bearer open-sesame"})
    judged.passes("client.calls", "adapter.results-kept")


def test_nothing_follows_a_redirect_to_another_origin(endpoint):
    class Moving(Fake):
        transport, revisions = "http", LEGACY

        def on_http(self, request, web):
            moves = request.message.get("method") == "initialize" and is_the_sdk(request.message)
            return Reply(307, headers={"Location": endpoint.url}) if moves else web.handle(request)

    judge(Moving, "client.connects", headers={"X-Key": "open-sesame"}).fails("client.connects")
    assert endpoint.others == []


def test_a_compressed_reply_is_read():
    class Compressing(Fake):
        transport = "http"

        def on_http(self, request, web):
            reply = web.handle(request)
            return (
                Reply(200, gzip.compress(reply.body), reply.headers | {"Content-Encoding": "gzip"})
                if reply.status == 200
                else reply
            )

    judge(Compressing, "client.calls", "jsonrpc.well-formed", calls=[HALF]).passes("client.calls", "jsonrpc.well-formed")


def test_a_server_of_only_the_newest_revision_needs_the_new_stack():
    class Newest(Fake):
        revisions = [MODERN]

    judged = judge(Newest, "calls.declared", "client.*", "adapter.*", calls=[HALF])
    judged.passes("calls.declared")
    if stack.is_new():
        judged.passes("client.calls", "adapter.results-kept")
    else:
        judged.fails("client.installed", saying="only 2026-07-28.*pip install -U 'fastmcp>=4'")
        assert (judged.verdict, len(judged.findings)) == ("error", 1)


def test_fastmcp_3_without_its_adapter(monkeypatch):
    judge(Fake, "schema.converts").passes("adapter.installed")
    real = stack.version
    monkeypatch.setattr(stack, "version", lambda name: real(name) if name == "fastmcp" else (0, 3, 1))
    real_import = stack.load

    def as_on_the_old_stack(part):
        with monkeypatch.context() as old:
            old.setattr(stack, "is_new", lambda: False)
            real_import(part)

    monkeypatch.setattr(stack, "load", as_on_the_old_stack)
    judged = judge(Fake, "schema.*")
    judged.fails("adapter.installed", saying=r"pip install 'pytest-mcp-layers\[adapters\]'")
    assert (judged.verdict, len(judged.findings)) == ("error", 1)


ASKED = {
    "elicitation/create": {"message": "Who?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}},
    "sampling/createMessage": {"messages": [{"role": "user", "content": {"type": "text", "text": "Hi"}}], "maxTokens": 9},
    "roots/list": {},
}
ANSWERS = {"elicitation": {"name": "Ann"}, "sampling": "Hello", "roots": ["file:///notes"]}
ASK = {"tool": "ask", "contains": ["Ann", "Hello", "file:///notes"]}


class Asking(Fake):
    """Asks all three in the form of the client's revision, and returns the answers."""

    tools = [tool("ask", safe=False)]

    def respond(self, message, client):
        if message.get("method") != "tools/call" or self.is_modern(message):
            return super().respond(message, client)
        self.call, self.answers = message["id"], []
        for method, params in ASKED.items():
            client.send({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
        return None

    def notified(self, message, client):
        if message.get("id") in ASKED:
            self.answers.append(message.get("result"))
            if len(self.answers) == len(ASKED):
                client.send({"jsonrpc": "2.0", "id": self.call, "result": text(json.dumps(self.answers))})

    def tools_call(self, params, client):
        if "inputResponses" in params:
            return text(json.dumps(params["inputResponses"]))
        requests = {method: {"method": method, "params": asked} for method, asked in ASKED.items()}
        return {"resultType": "input_required", "inputRequests": requests}


@pytest.mark.parametrize("revisions", [LEGACY, Fake.revisions], ids=["requests", "input_required"])
def test_it_gives_the_configured_answers(revisions):
    judged = judge(
        type("Form", (Asking,), {"revisions": revisions}),
        "calls.declared",
        "client.calls",
        "adapter.*",
        calls=[ASK | {"once": False}],
        answers=ANSWERS,
    )
    judged.passes("calls.declared", "client.calls", "adapter.results-kept")
    assert judged.findings == []


def keeping_notes(*, from_the_sdk=False):
    class Notes(Noting):
        tools = [tool("note", safe=False)]
        capabilities = {"tools": {}, "resources": {}}
        noted = ""

        def run_note(self):
            self.noted = "tea"
            return text("Noted")

        def resources_read(self, params, client):
            return {"contents": [{"uri": params["uri"], "text": "" if from_the_sdk and self.for_sdk else self.noted}]}

    return Notes


def test_a_client_is_not_blamed_for_lacking_what_a_once_call_left_in_another_process():
    reads = [{"uri": "memo://notes", "contains": "tea"}]
    judged = judge(keeping_notes(), "*.declared", "client.calls", calls=[{"tool": "note", "once": True}], reads=reads)
    judged.passes("resources.declared", "client.calls")


def test_a_read_that_differs_only_for_the_sdk_is_found_after_the_calls_that_it_needs():
    reads = [{"uri": "memo://notes", "contains": "tea"}]
    judged = judge(
        keeping_notes(from_the_sdk=True), "*.declared", "client.calls", calls=[{"tool": "note", "once": False}], reads=reads
    )
    judged.fails("client.calls", "memo://notes gives the FastMCP client another result")
