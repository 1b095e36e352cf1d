"""What a run keeps of each tool's calls, and what it keeps of a server that may hold real data."""

import json
import re
import tomllib

import pytest
from mcp_layers.engine.findings import Policy
from mcp_layers.model.shape_only import shape_of
from support.fake import Fake, text, tool
from support.inside import judge
from support.web import already_running


def calls_of(judged, name):
    return next(record.calls for record in judged.facts.tool_records if record.name == name)


def test_a_few_calls_of_each_tool_are_kept_with_bounded_results():
    class Wordy(Fake):
        def run_echo(self, words):
            return text(words * 100_000, is_error=words > "e")

    calls = [{"tool": "echo", "arguments": {"words": words}} for words in "aabcdxyz"]
    kept = calls_of(judge(Wordy, "calls.declared", calls=calls), "echo")
    assert [(json.loads(call.arguments)["words"], call.is_error) for call in kept] == [(one, one > "e") for one in "abcxy"]
    assert {len(call.result) for call in kept} == {2000}


def test_a_secret_in_a_call_that_passed_is_masked():
    class Login(Fake):
        tools = [tool("login")]

        def run_login(self):
            return text(json.dumps({"user": "ann", "access_token": "k9Zq7Xw2k9Zq7Xw2"}))

    [call] = calls_of(judge(Login, "calls.declared", calls=[{"tool": "login"}]), "login")
    assert json.loads(call.result) == {"user": "ann", "access_token": "[redacted]"}


class Customers(Fake):
    transport = "http"
    tools = [tool("version"), tool("list_customers"), tool("get_customer", id="string")]

    def run_version(self):
        return text("edition 7")

    def run_list_customers(self):
        # With no text, which makes a finding whose evidence is this result.
        return {"content": [], "structuredContent": {"customers": [{"id": "cu-4711", "name": "Zed Realperson"}]}}

    def run_get_customer(self, id):
        return text("Zed Realperson") if id == "cu-4711" else text("No such customer", is_error=True)


@pytest.mark.slow
def test_an_undeclared_result_of_a_server_that_we_did_not_start_is_kept_by_its_shape_only():
    checks, declared = ("calls.declared", "inputs.*", "tools.*"), [{"tool": "version"}]
    with already_running(Customers()) as url:
        judged = judge(None, *checks, url=url, calls=declared)
    assert calls_of(judged, "version")[0].result == "edition 7"
    shape = {"customers": [{"id": "<text, 7 characters>", "name": "<text, 14 characters>"}]}
    assert json.loads(calls_of(judged, "list_customers")[0].result) == shape
    assert any(not call.is_error for call in calls_of(judged, "get_customer"))
    [exchange] = judged.fails("tools.structured-also-text").evidence.exchanges
    assert json.loads(exchange.received[0])["result"]["structuredContent"] == shape
    assert '"name": "<data>"' in judged.fails("tools.structured-also-text").actual
    stored = judged.target.model_dump_json()
    assert ("Realperson" in stored, "cu-4711" in stored) == (False, False)
    assert "Realperson" in calls_of(judge(Customers, *checks, calls=declared), "list_customers")[0].result


@pytest.mark.slow
@pytest.mark.parametrize("as_stream", [False, True], ids=["json", "stream"])
@pytest.mark.parametrize(
    ("old", "new", "still_shown"),
    [
        (b"7731", b"NaN", '"age": NaN'),
        (b"7731}}}", b"7731", '"age": <data>'),
        (b"Zed ", b"Zed\t", '"who": "<data>'),
        (b'"result"', b'"error": {}, "result"', '"error": {}'),
    ],
    ids=["NaN", "cut", "tab", "with an error"],
)
def test_a_malformed_result_of_such_a_server_is_shown_without_its_values(old, new, still_shown, as_stream):
    class Malformed(Fake):
        transport, streams, tools = "http", as_stream, [tool("people")]

        def run_people(self):
            return text("Zed Realperson") | {"structuredContent": {"who": "Zed Realperson", "age": 7731}}

        def encode(self, message):
            whole = super().encode(message)
            return whole.replace(old, new) if b"Realperson" in whole else whole

    with already_running(Malformed()) as url:
        judged = judge(None, url=url, timeout=2)
    assert still_shown in judged.fails("jsonrpc.well-formed").evidence.exchanges[-1].received[-1]
    assert "Realperson" not in judged.target.model_dump_json()


@pytest.mark.slow
def test_a_finding_of_the_exploration_quotes_no_earlier_result_of_such_a_server():
    class Skipping(Fake):
        transport, tools = "http", [tool("list_people")]
        tools[0]["inputSchema"] = {"type": "object", "properties": {name: {"type": "integer"} for name in ("limit", "offset")}}

        def run_list_people(self, limit=10, offset=0):
            if not (isinstance(limit, int) and isinstance(offset, int)):
                return text("Give whole numbers.", is_error=True)
            people = [{"name": f"Realperson{letter}"} for letter in "abcdef"]
            return text(json.dumps(people[offset + bool(offset) :][:limit]))

    with already_running(Skipping()) as url:
        judged = judge(None, "behaviour.pages-add-up", url=url)
    finding = judged.fails("behaviour.pages-add-up", 'leave out "<data>"')
    assert tomllib.loads(finding.evidence.detail)["calls"][-1]["contains"] == "<data>"
    assert "realperson" not in judged.target.model_dump_json().lower()


@pytest.mark.slow
def test_the_evidence_has_no_id_that_was_taken_from_a_result_of_such_a_server():
    class Buggy(Customers):
        def run_get_customer(self, id):
            return text("Error: it is archived" if id == "cu-4711" else f"{id} is new")

    with already_running(Buggy()) as url:
        judged = judge(None, "behaviour.failures-flagged", url=url)
    sent = judged.fails("behaviour.failures-flagged").evidence.exchanges[-1].sent
    assert json.loads(sent)["params"]["arguments"] == {"id": "<text, 7 characters>"}
    assert "4711" not in re.findall(r"[\w.]+", judged.target.model_dump_json())


PERSON = {"who": "Zed Realperson", "age": 7731}
AS_TEXT = {"content": [{"type": "text", "text": "Zed Realperson"}]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "result",
    [
        {"content": [{"type": "text", "text": PERSON}]},
        {"content": "Zed Realperson"},
        {"content": ["Zed Realperson"]},
        {"content": PERSON},
        PERSON,
        {"zed.Realperson@example.com": 7731},
        [PERSON],
        {"content": [{"type": "Realperson", "total": 7731, "id": 1}]},
        {"content": [{"type": "image", "mimeType": "image/png", "data": "Realperson" + "A" * 90}]},
        AS_TEXT | {"structuredContent": {"who": 7731}},
        AS_TEXT | {"structuredContent": {"age": "Zed Realperson"}},
        AS_TEXT | {"structuredContent": {"Realperson@example.com": 1}},
    ],
    ids=json.dumps,
)
def test_a_wrong_result_of_such_a_server_is_named_without_its_values(result):
    class Wrong(Fake):
        schema = {"properties": {"who": {"type": "string"}, "age": {"type": "integer"}}, "additionalProperties": False}
        transport, tools = "http", [tool("people") | {"outputSchema": {"type": "object", **schema}}]

        def run_people(self):
            return AS_TEXT

        def encode(self, message):
            return super().encode(message | {"result": result} if "Realperson" in json.dumps(message) else message)

    with already_running(Wrong()) as url:
        judged = judge(None, url=url, timeout=2, policy=Policy(keep_going=True))
    assert judged.verdict == "failed"
    assert not re.findall(r".{80}(?:Realperson|\b7731\b).{20}", judged.target.model_dump_json())


@pytest.mark.slow
@pytest.mark.parametrize(
    "encode",
    [
        lambda message: json.dumps(message).encode("utf-16"),
        lambda message: repr(message).encode(),
        lambda message: json.dumps(json.dumps(message)).encode(),
        lambda message: json.dumps(message["result"]).encode(),
        lambda message: json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": PERSON}}).encode(),
    ],
    ids=["UTF-16", "repr", "twice", "bare", "a log without a level"],
)
def test_a_body_that_is_no_response_is_shown_without_its_values(encode):
    class Odd(Fake):
        transport, tools = "http", [tool("people")]

        def run_people(self):
            return AS_TEXT

        def encode(self, message):
            return encode(message) if "Realperson" in json.dumps(message) else super().encode(message)

    with already_running(Odd()) as url:
        judged = judge(None, url=url, timeout=2)
    assert judged.verdict == "failed"
    assert not re.findall(r".{80}Realperson", re.sub(r"\\+(?:u00|x)00", "", judged.target.model_dump_json()))


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        ('[{"paid": true}, 2, 3]', [{"paid": "<true or false>"}, "<2 more>"]),
        ({"ann": {"age": 31}, "bob": {"age": 40}}, {"<2 keys>": {"age": "<number>"}}),
        ({"total": None, "ann@example.com": 1}, {"total": None, "<1 key>": "<number>"}),
    ],
)
def test_a_shape_has_no_value_and_no_key_that_is_data(value, shape):
    assert shape_of(value) == shape
