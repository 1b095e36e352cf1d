import socket

import pytest
from mock_endpoint import CONTROL, calls, completion, in_turn, passing_the_control, refuses, says
from support.fake import Fake
from support.inside import judge

HALF = {"prompt": "What is half of 1?", "tool": "divide", "answer": "0.5"}
DIVIDES = in_turn(calls("divide", {"a": 1, "b": 2}))


def ask(endpoint, **model):
    return judge(Fake, "endpoint.*", "selection.*", model=endpoint.model | model, scenarios=[HALF])


@pytest.mark.stack
@pytest.mark.slow
def test_a_model_that_passes_the_control_is_asked_once(endpoint):
    endpoint.reply = DIVIDES
    judged = judge(Fake, "endpoint.*", "selection.*", model=endpoint.model, scenarios=[HALF, HALF])
    judged.passes("endpoint.calls-tools", "endpoint.answers", "selection.expected", "schema.endpoint-accepts")
    assert [asked.is_control for asked in endpoint.asked] == [True] * 2 + [False] * 4
    assert (judged.facts.model, judged.facts.model_name) == ("live", "mock")


def test_without_a_model_scenarios_say_why_they_are_skipped():
    judged = judge(Fake, "endpoint.*", "selection.*", "schema.names", scenarios=[HALF])
    skipped = [item for item in judged.items if item.outcome == "skipped"]
    assert len(skipped) == 2
    assert all("no model's choice was tested" in item.reason for item in skipped)
    assert (judged.verdict, judged.facts.model) == ("passed", "scripted")


@pytest.mark.parametrize(
    ("control", "saying"),
    [
        (lambda asked: refuses(400, "this model does not support tools"), "refuses a request with tools.*HTTP 400"),
        (lambda asked: says("I cannot know that."), "may be dropping the tools"),
        (lambda asked: says("tangerine"), "may be dropping the tools"),
        (lambda asked: says(f'<tool_call>{{"name": "{CONTROL}"}}</tool_call>'), "as text"),
        (lambda asked: says(f'```json\n{{"name": "{CONTROL}", "arguments": {{}}}}\n```'), "as text"),
        (in_turn(calls(CONTROL, "{topic")), "garbled"),
        (in_turn(calls(CONTROL, {"topic": "a"}), says("<think>tangerine</think>Done.")), "does not repeat its result"),
        (in_turn(calls(CONTROL, {"topic": "a"}), refuses(400, "tool content must be a string")), "refuses a tool's result"),
    ],
)
def test_a_model_without_tool_calls_does_not_blame_the_server(endpoint, control, saying):
    endpoint.control = control
    judged = ask(endpoint)
    judged.fails("endpoint.calls-tools", saying=saying)
    assert (judged.verdict, judged.layer, len(judged.findings)) == ("error", "layer3", 1)
    assert all(asked.is_control for asked in endpoint.asked)
    assert judged.facts.model is None


@pytest.mark.parametrize(
    ("reply", "saying", "requests"),
    [
        (refuses(401, "Incorrect key"), "(?s)HTTP 401.*api_key", 1),
        (refuses(404, "No such model"), "(?s)HTTP 404.*base_url", 1),
        (refuses(429, "Slow down"), "HTTP 429", 3),
        (refuses(503, "Loading"), "HTTP 503", 3),
        (says(""), "reply is empty", 3),
        ((200, b"<html>"), "no usable answer", 1),
        ((200, {"choices": []}), "no usable answer", 1),
        (says("<think>Let me", finish="length"), "max_tokens", 1),
    ],
)
def test_an_endpoint_that_fails_is_retried_within_a_bound(endpoint, reply, saying, requests):
    endpoint.control = lambda asked: reply
    judged = ask(endpoint)
    judged.fails("endpoint.answers", saying=saying)
    assert (judged.verdict, len(endpoint.asked)) == ("error", requests)


def test_an_endpoint_that_is_down(endpoint):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        judged = ask(endpoint, base_url=f"http://127.0.0.1:{unlistening.getsockname()[1]}/v1", retries=0)
    judged.fails("endpoint.answers", saying="(?s)Connect.*base_url")


def test_a_passing_outage_and_one_slip_are_forgiven(endpoint):
    setbacks = [refuses(429, "Slow down"), refuses(502, "Bad gateway"), says("Pardon?")]
    endpoint.control = lambda asked: setbacks.pop(0) if setbacks else passing_the_control(asked)
    endpoint.reply = DIVIDES
    assert ask(endpoint).verdict == "passed"


def test_a_scenario_selected_alone_still_has_its_control(endpoint):
    endpoint.control = lambda asked: says("No.")
    assert judge(Fake, "selection.*", model=endpoint.model, scenarios=[HALF]).cause.check == "endpoint.calls-tools"


@pytest.mark.parametrize(
    ("reply", "check"),
    [
        (in_turn(refuses(503, "Overloaded")), "endpoint.answers"),
        (in_turn(calls("divide", {"a": 1, "b": 2}), refuses(500, "Oops")), "endpoint.answers"),
        (in_turn(says("<think>Hm", finish="length")), "endpoint.answers"),
        (in_turn(says(None)), "endpoint.answers"),
        (in_turn(says("I cannot", finish="content_filter")), "endpoint.answers"),
        (in_turn(completion({"content": "Sorry.", "refusal": "I cannot help."})), "endpoint.answers"),
        (in_turn(calls("divide", {"a": 1, "b": 2}), says("<think>0.5</think>\n")), "endpoint.answers"),
        (in_turn(calls("divide", {"a": 1, "b": 2}), says("0.5, and", finish="SAFETY")), "endpoint.answers"),
        (in_turn(says('<tool_call>{"name": "divide", "arguments": {}}</tool_call>')), "endpoint.calls-tools"),
    ],
)
def test_an_endpoint_that_fails_after_the_control(endpoint, reply, check):
    endpoint.reply = reply
    judged = ask(endpoint)
    assert (judged.verdict, judged.cause.check) == ("error", check)


def test_an_empty_reply_is_no_pass_where_no_answer_is_declared(endpoint):
    endpoint.reply = in_turn(calls("divide", {"a": 1, "b": 2}), says(""))
    judged = judge(Fake, "selection.*", model=endpoint.model, scenarios=[{"prompt": "Halve 1.", "tool": "divide"}])
    assert (judged.verdict, judged.cause.check) == ("error", "endpoint.answers")


def test_what_the_endpoint_is_sent(endpoint, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "ORGANIZATION", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "for-someone-else")
    ambient = ("X-Gateway", "Authorization", "User-Agent", "x-team")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "\n".join(f"{name}: for-someone-else" for name in ambient))
    for name in ("HTTP_PROXY", "http_proxy", "OPENAI_PROXY"):
        monkeypatch.setenv(name, "http://proxy.invalid:1")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    endpoint.reply = DIVIDES
    more = {"max_tokens": 50, "temperature": 0, "extra_body": {"top_k": 3}, "headers": {"X-Team": "blue"}}
    judge(Fake, "selection.*", model=endpoint.model | more, scenarios=[HALF | {"system": "Be brief."}]).passes(
        "selection.expected"
    )
    last = endpoint.asked[-1]
    assert [last.body.get(key) for key in ("max_tokens", "temperature", "top_k")] == [50, 0, 3]
    assert (last.headers["X-Team"], last.headers["Authorization"]) == ("blue", "Bearer none")
    assert last.body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert last.body["messages"][-1]["tool_call_id"] == last.body["messages"][-2]["tool_calls"][0]["id"]
    ask(endpoint, api_key="our-key")
    assert endpoint.asked[-1].headers["Authorization"] == "Bearer our-key"
    ask(endpoint, headers={"authorization": "Key ours", "OpenAI-Project": "ours"})
    assert [endpoint.asked[-1].headers.get_all(name) for name in ("Authorization", "OpenAI-Project")] == [["Key ours"], ["ours"]]
    assert not any("someone-else" in str(asked.headers) for asked in endpoint.asked)
