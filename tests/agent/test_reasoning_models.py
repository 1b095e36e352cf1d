"""Each mock wants back what its provider wants, and otherwise refuses with the provider's status and words."""

import json

import pytest
from mock_endpoint import CONTROL, completion, refuses, says
from support.fake import Fake
from support.inside import judge

HALF = {"prompt": "What is half of 1?", "tool": "divide", "answer": "0.5"}
NEEDS_RESPONSES = refuses(
    400, "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses."
)


def ask(endpoint, options=None, **model):
    return judge(Fake, "endpoint.*", "selection.*", model=endpoint.model | model, options=options or {}, scenarios=[HALF])


def function(tools):
    name, arguments = (CONTROL, {"topic": "weather"}) if CONTROL in tools else ("divide", {"a": 1, "b": 2})
    return {"name": name, "arguments": json.dumps(arguments)}


def reasoning(own_fields, refusal, *, wants_them=True):
    """Two turns of two calls each, with other fields in each turn, and with no ids."""

    def reply(asked):
        earlier = [message for message in asked.body["messages"] if message["role"] == "assistant"]
        for turn, message in enumerate(earlier):
            parts = [message, *message["tool_calls"]]
            usual = ("role", "content", "tool_calls", "id", "type", "function")
            got = [{name: value for name, value in part.items() if name not in usual} for part in parts]
            if got != ([*own_fields(turn), {}] if wants_them else [{}] * 3):
                return refusal
        if len(earlier) == 2:
            return says(f"It is {asked.results[-1]}")
        of_message, of_first_call = own_fields(len(earlier))
        call = {"id": "", "type": "function", "function": function(asked.tools)}
        return completion({"tool_calls": [call | of_first_call, call], "timings": {"ms": 1}} | of_message)

    return reply


PROVIDERS = {
    "deepseek": reasoning(
        lambda turn: ({"reasoning_content": "Hm. " * turn}, {}),
        refuses(400, "The `reasoning_content` in the thinking mode must be passed back to the API."),
    ),
    "gemini": reasoning(
        lambda turn: ({}, {"extra_content": {"google": {"thought_signature": f"c2ln{turn}"}}}),
        (400, [{"error": {"code": 400, "message": "Function call is missing a thought_signature in functionCall parts."}}]),
    ),
    "openrouter": reasoning(
        lambda turn: ({"reasoning": "Hm.", "reasoning_details": [{"type": "reasoning.encrypted", "data": f"c2ln{turn}"}]}, {}),
        refuses(400, "Provider returned error"),
    ),
    "one that refuses its own field": reasoning(
        lambda turn: ({"reasoning_content": "Hm."}, {}), refuses(400, "reasoning_content is unsupported"), wants_them=False
    ),
}


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.slow
def test_a_model_gets_its_own_fields_back(endpoint, provider):
    endpoint.control = endpoint.reply = PROVIDERS[provider]
    ask(endpoint).passes("endpoint.calls-tools", "endpoint.answers", "selection.expected")


class Responses:
    def __init__(self, **ending):
        """`ending` changes the last response of a scenario."""
        self.bodies, self._ending = [], ending

    def __call__(self, body):
        self.bodies.append(body)
        if unknown := {"max_tokens", "max_completion_tokens", "reasoning_effort"} & set(body):
            return refuses(400, f"Unsupported parameter: {unknown}")
        items = {item["type"]: item for item in body["input"]}
        tools = [tool["name"] for tool in body["tools"]]
        thought = {"type": "reasoning", "id": "rs_1", "summary": []}
        if "function_call" not in items:
            thought |= {"encrypted_content": "c2ln"} if "reasoning.encrypted_content" in body.get("include", ()) else {}
            return self._made([thought, {"type": "function_call", "id": "fc_1", "call_id": "call_1", **function(tools)}])
        if "reasoning" not in items:
            return refuses(400, "Item 'fc_1' of type 'function_call' was provided without its required 'reasoning' item: 'rs_1'.")
        if body.get("store") is False and items["reasoning"].get("encrypted_content") != "c2ln":
            return refuses(404, "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false.")
        words = {"type": "output_text", "text": f"It is {items['function_call_output']['output'][0]['text']}", "annotations": []}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [words]}
        return self._made([message], {} if CONTROL in tools else self._ending)

    def _made(self, output, more=None):
        return 200, {"id": "resp_1", "object": "response", "model": "mock", "status": "completed", "output": output} | (
            more or {}
        )


@pytest.mark.stack
@pytest.mark.parametrize("refusal", [NEEDS_RESPONSES, refuses(404, "This is not a chat model.")])
def test_a_model_that_needs_the_responses_api_is_recorded_and_replayed(endpoint, tmp_path, refusal):
    endpoint.control, endpoint.responses = lambda asked: refusal, Responses()
    more = {"max_tokens": 50, "extra_body": {"reasoning_effort": "low"}, "recording": "model.json"}
    for source in ("record", "replay"):
        ask(endpoint, {"model": source, "folder": tmp_path}, **more).passes("selection.expected")
    assert (len(endpoint.asked), len(endpoint.responses.bodies)) == (1, 4)
    last = endpoint.responses.bodies[-1]
    assert (last["max_output_tokens"], last["reasoning"], last["store"]) == (50, {"effort": "low"}, False)


@pytest.mark.parametrize(("reason", "saying"), [("max_output_tokens", "cut off"), ("content_filter", "withholds")])
def test_an_incomplete_response_is_the_endpoint_s_fault(endpoint, reason, saying):
    endpoint.control = lambda asked: NEEDS_RESPONSES
    endpoint.responses = Responses(status="incomplete", incomplete_details={"reason": reason}, output=[])
    judged = ask(endpoint)
    judged.fails("endpoint.answers", saying=saying)
    assert judged.verdict == "error"


def test_when_both_apis_refuse_the_one_that_the_model_needs_is_quoted(endpoint):
    endpoint.control, endpoint.responses = lambda asked: NEEDS_RESPONSES, lambda body: refuses(403, "Verify your organisation")
    judged = ask(endpoint)
    judged.fails("endpoint.answers", saying="Verify your organisation")
    assert judged.verdict == "error"
