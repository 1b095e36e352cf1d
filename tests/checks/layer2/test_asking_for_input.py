import sys
from pathlib import Path

import pytest
from support.fake import MODERN, Fake, Refusal, text, tool
from support.inside import judge

QUESTION = {
    "method": "elicitation/create",
    "params": {"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}},
}
ASKING = {"resultType": "input_required", "inputRequests": {"who": QUESTION}, "requestState": "first"}
DECLARED = {"answers": {"elicitation": {"name": "Ada"}}, "calls": [{"tool": "greet", "equals": "Hello, Ada"}]}


class Asking(Fake):
    revisions = [MODERN]
    tools = [tool("greet")]

    def tools_call(self, params, client):
        answer = params.get("inputResponses", {}).get("who")
        return text(f"Hello, {answer['content']['name']}") if answer and params["requestState"] == "first" else ASKING


def test_asking_by_the_rules():
    judged = judge(Asking, "calls.declared", "input.*", **DECLARED)
    judged.passes("calls.declared", "input.only-where-allowed", "input.says-what-it-needs")
    judged.passes("input.only-what-is-declared", "input.retry-tolerated")


def test_asking_against_the_rules():
    listing = type("Listing", (Asking,), {"prompts_list": lambda *_: ASKING})
    judge(listing, "lists.served", "input.*").fails("input.only-where-allowed", "prompts/list", "error")
    vague = type("Vague", (Asking,), {"tools_call": lambda *_: {"resultType": "input_required"}})
    judge(vague, "inputs.handled", "input.*").fails("input.says-what-it-needs", "greet", "error")
    judge(Asking, "inputs.handled", "input.*").fails("input.only-what-is-declared", "elicitation", "warning")


def test_a_retry_that_must_be_exact():
    class Exacting(Asking):
        def tools_call(self, params, client):
            if list(params.get("inputResponses", ["who"])) != ["who"]:
                raise Refusal(-32602, "Wrong responses")
            return super().tools_call(params, client)

    judged = judge(Exacting, "input.retry-tolerated", **DECLARED)
    judged.fails("input.retry-tolerated", "lacks the input", "warning")
    judged.fails("input.retry-tolerated", "not asked for", "warning")


def test_a_tool_that_asks_in_the_old_way_under_the_new_revision_is_told_the_new_way():
    said = text("elicitation via server-initiated requests is unavailable on 2026-07-28 connections.", is_error=True)
    kind = type("Old", (Asking,), {"tools_call": lambda *_: said})
    judge(kind, "calls.declared", **DECLARED).fails("calls.declared", "with an input_required result")


@pytest.mark.stack
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_real_server_gets_its_answers_in_the_old_and_the_new_form(transport, tmp_path):
    record = tmp_path / "forms"
    where = {"args": ["{port}"], "url": "http://127.0.0.1:{port}/mcp"} if transport == "http" else {}
    judged = judge(
        None,
        *("calls.*", "input.*", "results.well-formed", "messages.well-formed", "progress.*", "subscriptions.*"),
        command=[sys.executable, str(Path(__file__).with_name("asking_server.py"))],
        env={"RECORD": str(record)},
        timeout=30,
        answers={"elicitation": {"name": "Ada"}, "sampling": "A poem.", "roots": ["file:///work"]},
        calls=[{"tool": "interview", "equals": "Ada | A poem. | file:///work", "once": False}],
        **where,
    )
    assert (judged.findings, judged.verdict) == ([], "passed"), judged
    assert set(record.read_text().split()) == {"requests", *["result"] * bool(judged.facts.revisions[MODERN])}


def test_a_changed_state():
    class Trusting(Asking):
        def tools_call(self, params, client):
            return super().tools_call(params | {"requestState": "first"}, client)

    judge(Asking, "input.state-verified", **DECLARED).passes("input.state-verified")
    judge(Trusting, "input.state-verified", **DECLARED).fails("input.state-verified", "has changed", "warning")
    Trusting.tools = [tool("greet", safe=False)]
    assert judge(Trusting, "input.state-verified", **DECLARED).items[-1].outcome == "skipped"
