"""The server is held to what it says about its content, prompts, templates, tools and streams."""

import base64
import itertools
import json
from urllib.parse import unquote

import pytest
from support.fake import LEGACY, MODERN, Fake, Refusal, text, tool
from support.inside import judge
from support.web import STREAM, Reply

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(17)).decode()
JPEG = base64.b64encode(b"\xff\xd8\xff\xe0\0\x10JFIF\0" + bytes(20)).decode()
WAV = base64.b64encode(b"RIFF\x24\0\0\0WAVEfmt " + bytes(20)).decode()
ECHO = {"tool": "echo", "arguments": {"words": "a"}}


def returning(block, check):
    class Returns(Fake):
        def run_echo(self, words):
            return {"content": [block]}

        def encode(self, message):
            return json.dumps(message).encode()

    return judge(Returns, "calls.declared", "jsonrpc.well-formed", check, calls=[ECHO])


def embedded(mime_type, **content):
    return {"type": "resource", "resource": {"uri": "a://b", "mimeType": mime_type, **content}}


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "data": PNG, "mimeType": "image/png"},
        {"type": "image", "data": JPEG, "mimeType": "image/JPG"},
        {"type": "audio", "data": WAV, "mimeType": "audio/wav; rate=8000"},
        embedded("application/json", text='{"a": 1}\n{"a": 2}'),
    ],
)
def test_content_of_its_type(block):
    returning(block, "content.of-its-type").passes("content.of-its-type")


@pytest.mark.parametrize(
    ("block", "saying", "severity"),
    [
        ({"type": "image", "data": JPEG, "mimeType": "image/png"}, "it is image/jpeg", "error"),
        ({"type": "image", "data": base64.b64encode(PNG.encode()).decode(), "mimeType": "image/png"}, "not in that", "error"),
        ({"type": "audio", "data": WAV, "mimeType": "audio/mpeg"}, "wav", "error"),
        ({"type": "image", "data": PNG, "mimeType": "image/svg+xml"}, "it is image/png", "error"),
        (embedded("application/json", text='{"a": NaN}'), "not JSON", "warning"),
        (embedded("application/pdf", blob=PNG), "image/png", "warning"),
        (embedded("application/json", text="{'a': 1}"), "not JSON", "warning"),
    ],
)
def test_content_of_another_type(block, saying, severity):
    returning(block, "content.of-its-type").fails("content.of-its-type", saying, severity)


def test_half_a_character():
    for words in ("sunny \ud83c", "\udf1e\\"):
        judged = returning({"type": "text", "text": words}, "content.whole-characters")
        judged.fails("content.whole-characters", "surrogate", "warning")
        judged.passes("jsonrpc.well-formed")
    returning({"type": "text", "text": "🌞 \\ud83c"}, "content.whole-characters").passes("content.whole-characters")


def test_instructions():
    def instructed(length):
        class Instructs(Fake):
            def server_discover(self, params, client):
                return super().server_discover(params, client) | {"instructions": "a" * length}

        return judge(Instructs, "handshake.instructions-fit")

    instructed(2048).passes("handshake.instructions-fit")
    instructed(2049).fails("handshake.instructions-fit", "2,049")


@pytest.mark.parametrize(
    ("field", "severity"),
    [
        ({"type": "integer", "minimum": 1, "default": 0}, "warning"),
        ({"$ref": "#/$defs/unit", "examples": ["km", "miles"]}, "warning"),
        ({"type": "string", "default": None}, "note"),
        ({"$ref": "#/$defs/unit", "default": "km"}, None),
    ],
)
def test_defaults_and_examples(field, severity):
    listed = tool("measure", how=field)
    listed["inputSchema"]["$defs"] = {"unit": {"enum": ["km", "mi"]}}
    judged = judge(type("Measures", (Fake,), {"tools": [listed]}), "tools.defaults-fit")
    judged.fails("tools.defaults-fit", "/properties/how", severity) if severity else judged.passes("tools.defaults-fit")


def test_a_prompt_uses_its_arguments():
    class Unfilled(Fake):
        def prompts_get(self, params, client):
            return super().prompts_get(params | {"arguments": {"who": "{who}"}}, client)

    class WantsANumber(Fake):
        def prompts_get(self, params, client):
            raise Refusal(-32602, "Invalid input: expected number, received string")

    judge(Fake, "prompts.arguments-used").passes("prompts.arguments-used")
    judge(Unfilled, "prompts.arguments-used").fails("prompts.arguments-used", "whatever its argument who", "warning")
    judge(WantsANumber, "prompts.arguments-used").fails("prompts.arguments-used", "not a string", "warning")


@pytest.mark.parametrize(
    ("start", "decodes", "saying"),
    [("notes://städte/", True, None), ("notes://städte/", False, "is not found"), ("notes://", False, "without being decoded")],
)
def test_a_template_is_read_as_clients_expand_it(start, decodes, saying):
    class Notes(Fake):
        revisions = LEGACY
        templates = [{"uriTemplate": start + "{name}", "name": "note"}]

        def resources_read(self, params, client):
            if not (uri := unquote(params["uri"]) if decodes else params["uri"]).startswith(start):
                raise Refusal(-32002, "No such resource")
            return {"contents": [{"uri": params["uri"], "text": f"{params['uri']} is about {uri.removeprefix(start)}"}]}

    judged = judge(Notes, "resources.templates-decoded")
    judged.fails("resources.templates-decoded", saying) if saying else judged.passes("resources.templates-decoded")


def test_a_declared_read_is_the_control_for_a_template_that_knows_few_values():
    class Cities(Fake):
        revisions, templates = LEGACY, [{"uriTemplate": "cities://{name}", "name": "city"}]

        def resources_read(self, params, client):
            if params["uri"] != "cities://杭州":
                raise Refusal(-32002, "No such resource")
            return {"contents": [{"uri": params["uri"], "text": "a city"}]}

    judged = judge(Cities, "resources.templates-decoded", reads=[{"uri": "cities://杭州"}])
    judged.fails("resources.templates-decoded", "is not found")


@pytest.mark.parametrize("counted", [("peek",), (), ("peek", "look")], ids=["one tool", "a clock", "every call"])
@pytest.mark.slow
def test_a_read_only_tool_changes_no_other_answer(counted):
    class Counts(Fake):
        tools, resources, count, clock = [tool("peek"), tool("look"), tool("total")], [], 0, itertools.count()

        def tools_call(self, params, client):
            self.count += params["name"] in counted
            return text((self.count if counted else next(self.clock)) if params["name"] == "total" else "ok")

    judged = judge(Counts, "tools.read-only-changes-nothing")
    if len(counted) == 1:
        judged.fails("tools.read-only-changes-nothing", "peek says readOnlyHint: true.*total")
    else:
        judged.passes("tools.read-only-changes-nothing")


@pytest.mark.slow
@pytest.mark.parametrize("revision", [LEGACY[-1], MODERN])
@pytest.mark.parametrize("notifies", [True, False])
def test_a_subscriber_hears_of_a_change(revision, notifies):
    class Grows(Fake):
        revisions, capabilities = [revision], {"tools": {}, "resources": {"subscribe": True}}
        tools, count = [tool("add", safe=False)], 0

        def resources_subscribe(self, params, client):
            self.subscriber = client
            return {}

        def on_line(self, line, client):
            if b"subscriptions/listen" not in line:
                return super().on_line(line, client)
            self.subscriber = client
            return client.send({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged"})

        def resources_read(self, params, client):
            return {"contents": [{"uri": params["uri"], "text": str(self.count)}]}

        def run_add(self):
            self.count += 1
            if notifies and hasattr(self, "subscriber"):
                self.subscriber.send({"jsonrpc": "2.0", "method": "notifications/resources/updated"})
            return text("added")

    judged = judge(Grows, "resources.updates-delivered", calls=[{"tool": "add", "once": False}])
    judged.passes("resources.updates-delivered") if notifies else judged.fails("resources.updates-delivered", "notes://first")


@pytest.mark.parametrize("replays", [True, False])
@pytest.mark.slow
def test_a_stream_with_event_ids_can_be_resumed(replays):
    class Resumes(Fake):
        transport, revisions, streams = "http", LEGACY, True

        def on_http(self, request, web):
            if "Last-Event-ID" in request.headers:
                return Reply(200, iter(self.events[1:]), dict(STREAM)) if replays else Reply(400)
            reply = web.handle(request)
            if not isinstance(reply.body, bytes):
                self.events = list(reply.body)
                reply.body = iter(self.events)
            return reply

    judged = judge(Resumes, "http.stream-resumes", "jsonrpc.id-echoed")
    judged.passes("jsonrpc.id-echoed")
    judged.passes("http.stream-resumes") if replays else judged.fails("http.stream-resumes", "never gets the response")


def test_a_client_that_refuses_half_a_character_is_said_to():
    class Cuts(Fake):
        transport = "http"

        def run_echo(self, words):
            return text("sunny \ud83c")

    judge(Cuts, "client.calls", calls=[ECHO], timeout=2).fails("client.calls", "lone surrogate")
