import base64
import json
import random

import pytest
from mcp_layers.clients.fastmcp import stack
from support.fake import LEGACY, Fake, Refusal, text, tool
from support.inside import judge

pytestmark = pytest.mark.stack

NOTES = {"notes": [{"title": "Buy milk and bread"}, {"title": "Call the plumber"}]}
FIND = {"tool": "find", "arguments": {}}


def returning(result, **listed):
    def run_find(self):
        if isinstance(result, Refusal):
            raise result
        return result

    return type("Returning", (Fake,), {"tools": [tool("find") | listed], "run_find": run_find})


def test_declared_calls_and_errors_get_through_in_one_session():
    sessions = []

    class Counting(Fake):
        revisions = LEGACY

        def initialize(self, params, client):
            sessions.append(params["clientInfo"]["name"])
            return super().initialize(params, client)

    calls = [
        {"tool": "divide", "arguments": {"a": 1, "b": b}} | more for b, more in [(2, {"equals": 0.5}), (0, {"error": "zero"})]
    ]
    judged = judge(Counting, "client.*", "adapter.*", calls=calls)
    judged.passes("adapter.arguments-kept", "adapter.results-kept", "adapter.errors-shown", "adapter.result-size")
    assert judged.facts.tools["adapter"] == ["divide", "echo"]
    assert len([name for name in sessions if name != "mcp-layers"]) == 1


@pytest.mark.parametrize("argument", ["config", "run_manager"])
def test_a_swallowed_argument_is_found_and_the_maimed_call_is_never_sent(argument):
    received = []

    class Deploying(Fake):
        tools = [tool("deploy", safe=False, **{argument: "string"}), tool("undeploy", safe=False, **{argument: "string"})]

        def tools_call(self, params, client):
            received.append((params["name"], params["arguments"]))
            return text("done")

    judged = judge(Deploying, "adapter.*", calls=[{"tool": "deploy", "arguments": {argument: "staging"}}])
    judged.fails("adapter.arguments-kept", saying=f"the argument {argument} of undeploy does not get through")
    assert sorted(finding.subject for finding in judged.findings) == [f"deploy/{argument}", f"undeploy/{argument}"]
    assert all(call == ("deploy", {argument: "staging"}) for call in received)


def test_every_kind_of_value_gets_through():
    values = {"none": None, "deep": {"list": [None, 1.5, {"a": True}]}, "big": 2**63, "text": "杭州\n\u0000", "empty": ""}
    judged = judge(returning(text("done")), "client.calls", "adapter.*", calls=[FIND | {"arguments": values}])
    judged.passes("adapter.results-kept")
    assert not judged.of("adapter.arguments-kept")


def taking(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": list(names)}


def test_names_that_depend_on_the_stack():
    class Pythonic(Fake):
        tools = [tool("find", safe=False) | {"inputSchema": taking("runtime", "self", "words")}]

    lost = [finding.subject for finding in judge(Pythonic, "adapter.arguments-kept").findings]
    assert lost == (["find/self"] if stack.is_new() else ["find/runtime", "find/self"])


def test_names_that_only_look_reserved():
    names = ["name", "type", "args", "kwargs", "input", "id", "title", "state", "tags", "metadata", "callbacks", "tool_call_id"]

    class Plain(Fake):
        tools = [tool("find") | {"inputSchema": taking(*names)}]

    judge(Plain, "adapter.*").passes("adapter.arguments-kept", "adapter.results-kept")


@pytest.mark.slow
@pytest.mark.parametrize(
    "result",
    [
        {"content": []},
        {"content": [], "structuredContent": {"result": []}},
        {"content": [], "structuredContent": {"result": None, "count": 0}},
        text(json.dumps(NOTES)) | {"structuredContent": NOTES},
        text("You have two notes: buy milk and bread, and call the plumber.") | {"structuredContent": NOTES},
        text(json.dumps("杭州" * 30)) | {"structuredContent": {"result": "杭州" * 30}},
        text("Saved.") | {"structuredContent": {"ok": True, "status": "done"}},
        {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]},
        {"content": [{"type": "resource", "resource": {"uri": "notes://first", "text": "Buy milk."}}]},
        {"content": [{"type": "resource_link", "uri": "notes://first", "name": "first"}]},
    ],
)
def test_results_that_lose_nothing(result):
    judge(returning(result), "adapter.results-kept").passes("adapter.results-kept")


@pytest.mark.parametrize(
    ("content", "listed", "severity"),
    [
        ({"content": []}, {}, "error"),
        (text("Found some."), {}, "error"),
        (text("The first is: Call the plumber"), {"description": "Shows a part."}, None),
        (text("Found some."), {"annotations": {}}, "warning"),
        (text("Found some."), {"_meta": {"ui": {"resourceUri": "ui://notes"}}}, "note"),
    ],
)
def test_data_that_is_only_in_the_structured_content(content, listed, severity):
    judged = judge(returning(content | {"structuredContent": NOTES}, **listed), "adapter.results-kept", allow=["find"])
    assert [finding.severity for finding in judged.findings] == [severity] * bool(severity)
    if severity:
        finding = judged.fails("adapter.results-kept", saying="only in structuredContent")
        assert [turn.role for turn in finding.evidence.conversation] == ["user", "assistant", "tool", "assistant"]


def test_a_declared_value_that_the_model_is_not_shown():
    summary = returning(text("Here is the weather.") | {"structuredContent": {"degrees": 21}})
    judged = judge(summary, "adapter.results-kept", calls=[FIND | {"json": {"degrees": 21}}])
    judged.fails("adapter.results-kept", saying="only in structuredContent", severity="error")


def test_audio_ends_the_agent():
    audio = returning({"content": [{"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}]})
    judge(audio, "adapter.results-kept").fails(
        "adapter.results-kept", saying="(?s)NotImplementedError.*no audio", severity="error"
    )


def test_the_message_of_a_protocol_error_is_hidden():
    refusing = returning(Refusal(-32602, "The date must be in the future"))
    judged = judge(refusing, "adapter.results-kept", calls=[FIND | {"error": "future"}])
    judged.fails("adapter.errors-shown", saying="must be in the future", severity="error")
    judge(refusing, "adapter.results-kept").fails("adapter.errors-shown", severity="warning")


def test_an_error_without_words():
    silent = returning({"content": [], "isError": True})
    judge(silent, "adapter.results-kept", calls=[FIND | {"error": True}]).fails("adapter.errors-shown", severity="warning")


@pytest.mark.parametrize(
    ("words", "saying"),
    [("word " * 21_000, "more than 25,000 tokens"), (base64.b64encode(random.Random(0).randbytes(6000)).decode(), "base64")],
    ids=["long", "base64"],
)
def test_oversized_results_warn(words, saying):
    judged = judge(returning(text(words)), "adapter.results-kept")
    judged.fails("adapter.result-size", saying=saying, severity="warning")
    assert judged.verdict == "passed"


def test_a_result_that_the_sdk_refuses_is_a_fault_of_layer_2():
    promised = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    judged = judge(returning(text("3") | {"structuredContent": {"count": "3"}}, outputSchema=promised), "adapter.results-kept")
    judged.fails("client.calls", saying="refuses the result of find")
    assert (judged.layer, judged.layers["layer3"]) == ("layer2", "blocked")
