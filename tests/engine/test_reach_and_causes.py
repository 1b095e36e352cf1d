import threading

import pytest
from mcp_layers.report import sections
from support.fake import LEGACY, Fake, Refusal, text, tool
from support.inside import judge
from support.web import STREAM, Reply


def shop():
    """A server, and the ids that each of its tools has been sent."""
    sent = {}

    def hinted(name, hints, **properties):
        return tool(name, **properties) | {"annotations": hints}

    class Shop(Fake):
        tools = [
            hinted("list_items", {"readOnlyHint": True}),
            hinted("get_item", {"readOnlyHint": True}, itemId="string"),
            hinted("get_owner", {"readOnlyHint": True}, owner="integer"),
            hinted("look_up_online", {"readOnlyHint": True, "openWorldHint": True}, id="string"),
            hinted("delete_item", {}, id="string"),
        ]

        def tools_call(self, params, client):
            if not isinstance(arguments := params.get("arguments") or {}, dict):
                return text("Arguments are an object", is_error=True)
            given = list(arguments.values())
            sent.setdefault(params["name"], []).extend(given)
            return text('{"owner": 4711}' if given == ["k-77"] else '{"items": [{"id": "k-77"}]}')

    return Shop, sent


@pytest.mark.slow
def test_values_from_results_reach_only_tools_that_read_nearby():
    kind, sent = shop()
    judge(kind, allow=["*"])
    assert "k-77" in sent["get_item"]
    assert 4711 in sent["get_owner"]
    assert sent["delete_item"]
    assert "k-77" not in sent["delete_item"] + sent["look_up_online"]


@pytest.mark.parametrize(
    ("given", "called"),
    [
        ({"allow_read_only": True, "deny": ["get_owner"]}, {"list_items", "get_item", "look_up_online"}),
        ({"options": {"allow_read_only": True}}, {"list_items", "get_item", "get_owner", "look_up_online"}),
        ({"options": {"allow": ["get_*"]}, "allow": ["list_items"]}, {"list_items", "get_item", "get_owner"}),
    ],
)
def test_what_is_allowed_is_called(given, called):
    kind, sent = shop()
    judge(kind, "inputs.handled", **given)
    assert set(sent) == called


def test_the_summary_says_what_each_option_would_add():
    judged = judge(shop()[0], "tools.some-offered", deny=["get_owner"])
    assert sections.of(judged.target)["tools"].line.endswith("(--allow-read-only can add 3, --allow PATTERN can add 4)")


def test_the_summary_does_not_suggest_allowing_a_tool_that_is_called_once():
    judged = judge(shop()[0], "tools.some-offered", deny=["get_owner"], calls=[{"tool": "delete_item", "once": True}])
    assert sections.of(judged.target)["tools"].line.endswith("(--allow-read-only can add 3, --allow PATTERN can add 3)")


def test_the_options_reach_the_gate_and_the_rerun_line(project):
    project.server('tools = [tool("a", safe=False), tool("b", safe=False)]\ndef run_a(self): self.exit(3)')
    project.configure()
    cause = project.check("--allow", "a", "--allow-read-only", "-k", "inputs.handled").target().cause
    assert (cause.subject, "--allow-read-only --allow=a " in cause.rerun) == ("a", True)


def test_a_failing_declared_call_outranks_an_odd_probe():
    class Both(Fake):
        def respond(self, message, client):
            return self.refuse(0, Refusal(-32600, "no"), client) if message.get("id") == 0 else super().respond(message, client)

    wrong = {"tool": "echo", "arguments": {"words": "a"}, "equals": "b"}
    judged = judge(Both, "calls.declared", "jsonrpc.any-id", calls=[wrong])
    judged.fails("jsonrpc.any-id", severity="error")
    assert judged.cause.check == "calls.declared"


def test_a_server_that_has_served_several_clients_is_not_said_to_serve_one():
    class Tires(Fake):
        transport, revisions, greeted = "http", LEGACY, 0

        def initialize(self, params, client):
            self.greeted += 1
            if self.greeted > len(LEGACY):
                raise Refusal(-32603, "The pool is empty")
            return super().initialize(params, client)

    assert "at once before" in judge(Tires, "server.many-clients").fails("server.many-clients").message


def test_a_script_without_its_first_line_is_named(tmp_path):
    (script := tmp_path / "server").write_text("print('hello')\n")
    script.chmod(0o755)
    judge(None, "handshake.completes", command=[str(script)]).fails("start.possible", "no #! line")


@pytest.mark.slow
def test_a_stateless_server_that_waits_for_the_client_is_named():
    class Asks(Fake):
        transport, revisions, uses_sessions = "http", LEGACY[-1:], False

        def on_http(self, request, web):
            def question():
                yield web.event({"jsonrpc": "2.0", "id": 1, "method": "roots/list"})
                threading.Event().wait(5)

            return Reply(200, question(), dict(STREAM)) if request.message.get("method") == "tools/call" else web.handle(request)

    call = {"tool": "echo", "arguments": {"words": "a"}, "timeout": 1}
    judge(Asks, "calls.declared", calls=[call], answers={"roots": []}).fails("server.answers", "roots/list.*stateless")
