"""Which calls the gate permits, without a server."""

import asyncio
import json
from pathlib import Path

import pytest
from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.frames import parse
from mcp_layers.engine.gate import NO_SUCH, CallGate
from mcp_layers.model.problem import Blocked, Found, NotApplicable, Problem
from mcp_layers.model.settings import Call, RunOptions, Step, Target

HARMLESS = {"readOnlyHint": True, "openWorldHint": False}
PAY = {"tool": "pay", "arguments": {"sum": 1}}


def gate_for(annotations=None, schema=None, options=None, **settings):
    target = Target.model_validate({"command": ["server"], **settings})
    gate = CallGate(lambda: target, RunOptions(folder=Path(), **options or {}), {})
    gate.learn({"pay": {"annotations": annotations, "inputSchema": schema}}, newest=True)
    return gate


def admits(gate, method="tools/call", **params):
    try:
        gate.admit(method, params)
    except NotApplicable as refusal:
        assert params["name"] in str(refusal)
        return False
    return True


@pytest.mark.parametrize(
    ("annotations", "settings", "permitted"),
    [
        (HARMLESS, {}, True),
        (None, {}, False),
        ({"readOnlyHint": True}, {}, False),
        ({"openWorldHint": False}, {}, False),
        ({"readOnlyHint": "true", "openWorldHint": 0}, {}, False),
        (None, {"allow": ["p*"]}, True),
        (None, {"allow": ["other"]}, False),
        (None, {"options": {"allow": ["pay"]}}, True),
        ({"readOnlyHint": True}, {"allow_read_only": True}, True),
        ({"readOnlyHint": True}, {"options": {"allow_read_only": True}}, True),
        (None, {"allow_read_only": True}, False),
        (HARMLESS, {"allow": ["*"], "deny": ["p*"]}, False),
        (HARMLESS, {"deny": ["Pay"]}, False),
        (HARMLESS, {"deny": ["refund"]}, True),
    ],
)
def test_arguments_are_invented_only_for_a_harmless_or_allowed_tool(annotations, settings, permitted):
    assert gate_for(annotations, **settings).permits("pay", {"sum": 2}) is permitted


def test_only_a_reader_that_keeps_to_its_server_is_fed_other_results():
    assert gate_for({"readOnlyHint": True}, allow=["pay"]).may_feed("pay")
    assert not gate_for({"readOnlyHint": True}).may_feed("pay")
    assert not gate_for({"readOnlyHint": True, "openWorldHint": True}, allow=["pay"]).may_feed("pay")
    assert not gate_for(allow=["pay"]).may_feed("pay")


def test_a_tool_that_is_not_listed_is_never_called():
    assert not gate_for(allow=["*"], calls=[{"tool": "other"}]).permits("other", {})


@pytest.mark.parametrize(
    ("annotations", "once", "repeated"),
    [
        (None, {}, True),
        (None, {"once": True}, False),
        ({"destructiveHint": True}, {}, False),
        ({"destructiveHint": True}, {"once": False}, True),
        ({"destructiveHint": True, "readOnlyHint": True}, {}, True),
    ],
)
def test_which_declared_calls_are_repeated(annotations, once, repeated):
    gate = gate_for(annotations, calls=[PAY | once])
    assert (list(gate.repeatable()), gate.changes_something("pay")) == (["pay"] * repeated, not repeated)
    assert not gate.changes_something("other")
    assert not gate.permits("pay", {"sum": 2})


def test_once_outranks_allow_and_a_twin():
    gate = gate_for(allow=["pay"], calls=[PAY, PAY | {"once": True}])
    assert (gate.permits("pay", {"sum": 1}), gate.permits("pay", {"sum": 2})) == (False, True)


@pytest.mark.parametrize(
    ("more", "arguments", "permitted"),
    [
        ({}, {"sum": 1, "to": {"bank": "a"}, "late": False}, False),
        ({}, {"sum": 1, "to": {}}, False),
        ({}, {"sum": 1, "to": {}, "unlisted": 1}, False),
        ({}, {"sum": 1, "to": {}, "late": True}, True),
        ({}, {"sum": 1, "to": {"bank": "b"}}, True),
        ({}, {"sum": 1, "to": "a"}, True),
        ({"additionalProperties": True}, {"sum": 1, "to": {}, "unlisted": 1}, True),
        ({"additionalProperties": True}, {"sum": 1, "to": {}, "late": False}, False),
    ],
)
def test_once_covers_the_arguments_that_mean_the_same(more, arguments, permitted):
    schema = {"properties": {"sum": {}, "late": {"default": False}, "to": {"properties": {"bank": {"default": "a"}}}}} | more
    gate = gate_for(None, schema, allow=["pay"], calls=[{"tool": "pay", "arguments": {"sum": 1, "to": {}}, "once": True}])
    assert gate.permits("pay", arguments) is permitted


def test_a_failed_call_is_not_repeated():
    gate = gate_for(calls=[PAY])
    gate.failed.add("pay")
    assert (gate.repeatable(), gate.permits("pay", {"sum": 1})) == ({}, False)


def test_a_scenario_permits_what_it_names():
    gate = gate_for(deny=["pay"])
    assert gate.permits("pay", {"sum": 2}, [Step(tool="pay")])
    assert gate.permits("pay", {"sum": 1}, [Step(**PAY)])
    assert not gate.permits("pay", {"sum": 2}, [Step(**PAY), Step(tool="other")])


def test_the_newest_revision_has_the_last_word():
    gate = gate_for(HARMLESS)
    gate.learn({"pay": {}, "old": {"annotations": HARMLESS}}, newest=False)
    assert gate.may_invent("pay") and gate.may_invent("old")
    gate.learn({"pay": {}}, newest=True)
    assert not gate.may_invent("pay") and gate.may_invent("old")


def test_admission():
    gate = gate_for(calls=[PAY])
    assert admits(gate, name="pay", arguments={"sum": 1})
    assert not admits(gate, name="pay")
    assert admits(gate, "prompts/get", name="pay")
    assert admits(gate, name=f"{NO_SUCH}_tool")
    gate.learn({f"{NO_SUCH}_tool": {}}, newest=True)
    assert not admits(gate, name=f"{NO_SUCH}_tool")


def test_the_users_turn_nests_and_ends():
    gate = gate_for()
    with gate.for_the_user():
        with gate.for_the_user():
            pass
        assert admits(gate, name="pay")
    assert not admits(gate, name="pay")


@pytest.mark.parametrize(("once", "outcomes"), [(True, [1, 1]), (False, [1, 2])])
def test_a_retried_item_sends_its_call_again_unless_it_is_once(once, outcomes):
    gate, sent = gate_for(calls=[PAY | {"once": once}]), []

    async def send(*_):
        sent.append(admits(gate, name="pay"))
        return sum(sent)

    assert [asyncio.run(gate.declared("pay", send)) for _ in range(2)] == outcomes
    assert not gate.failed


@pytest.mark.parametrize(("error", "again"), [(Found(Problem()), Found), (KeyError(), Blocked)])
def test_a_once_call_that_went_wrong_is_not_sent_again(error, again):
    gate, sent = gate_for(calls=[PAY | {"once": True}]), []

    async def send(*_):
        sent.append(1)
        raise error

    for raised in (type(error), again):
        with pytest.raises(raised):
            asyncio.run(gate.declared("pay", send))
    assert (sent, gate.failed) == ([1], {"pay"})


FLOW = [{"tool": "open", "name": "open"}, {"tool": "pay", "arguments_from": {"id": "open.id"}}]


def flow_gate(*more, **settings):
    gate = gate_for(calls=[*FLOW, *more], **settings)
    gate.learn({"open": {}}, newest=True)
    return gate


def answer(tool, text, method="tools/call", **more):
    sent = {"id": 1, "method": method, "params": {"name": tool}}
    response = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": text}], **more}})
    return Exchange(None, "", "", sent=sent, response=parse(response.encode()))


def test_a_flow_is_repeated_whole_or_not_at_all():
    gate = flow_gate()
    assert (list(gate.repeatable()), list(gate.repeatable(with_flows=True))) == ([], ["open", "pay"])
    assert (list(gate.in_turn(["open"])), gate.permits("open", {})) == ([], False)
    gate.failed.add("pay")
    assert not gate.repeatable(with_flows=True)


@pytest.mark.parametrize(("arguments", "repeated"), [({"id": 7}, []), ({"id": 7, "all": True}, ["open", "pay"])])
def test_a_flow_that_might_meet_a_once_call_is_not_repeated(arguments, repeated):
    assert list(flow_gate({"tool": "pay", "arguments": arguments, "once": True}).repeatable(with_flows=True)) == repeated


def test_each_call_of_a_flow_has_one_turn_with_what_this_repetition_gave():
    gate, made = flow_gate(), []
    for label, call in gate.in_turn(["open", "pay"]):
        made.append((label, call.arguments))
        gate.note(answer(call.tool, "{}", "prompts/get"))
        gate.note(answer("other", "{}"))
        assert gate.permits(call.tool, call.arguments)
        assert not (admits(gate, name=call.tool, arguments={"id": 8}) or admits(gate, name="other", arguments=call.arguments))
        for said in ("{}", "{}", '{"id": 7}'):
            gate.note(answer(call.tool, said))
        assert admits(gate, name=call.tool, arguments=call.arguments) and not gate.permits(call.tool, call.arguments)
    assert (made, admits(gate, name="pay", arguments={"id": 7})) == ([("open", {}), ("pay", {"id": 7})], False)


def test_a_flow_ends_at_an_error_and_other_calls_go_on():
    gate, made = flow_gate(PAY, error_pattern="oops"), []
    for label, call in gate.in_turn(["open", "pay", "pay-2"]):
        made.append(label)
        gate.note(answer(call.tool, '{"id": "oops"}'))
    assert made == ["open", "pay-2"]


def test_a_declared_call_takes_its_arguments_only_from_one_that_passed():
    gate, sent = flow_gate(), []

    async def send(call):
        sent.append(call.arguments)
        return answer(call.tool, '{"id": 7}')

    for label in ("open", "pay", "pay"):
        asyncio.run(gate.declared(label, send))
    assert sent == [{}, {"id": 7}]
    gate.outcomes["open"] = answer("open", '{"id": 7}', isError=True)
    with pytest.raises(Blocked):
        gate.as_made("pay", Call(**FLOW[1]))


def test_a_misspelt_denial_is_remembered_with_what_it_says():
    gate = gate_for(deny=["Add-Item", "pay", "get_user"])
    gate.learn({"a_d_d_item": {}, "get_user": {}, "get_users": {}}, newest=True)
    gate.learn({"other": {}}, newest=False)
    assert gate.misspelt_denials == {"a_d_d_item": "Add-Item"}


def test_which_calls_may_leave_traces():
    assert [gate_for().may_leave_traces(name) for name in ("pay", "unlisted", f"{NO_SUCH}_tool")] == [True, True, False]
    assert not gate_for(HARMLESS).may_leave_traces("pay")
    assert gate_for(HARMLESS, calls=[PAY | {"once": True}]).may_leave_traces("pay")


def test_a_flow_might_meet_a_once_call_that_spells_out_a_default():
    schema = {"properties": {"id": {}, "all": {"default": True}}}
    gate = flow_gate({"tool": "pay", "arguments": {"id": 7, "all": True}, "once": True}, schema=schema)
    assert not gate.repeatable(with_flows=True)


def test_a_flow_is_not_repeated_with_a_task_or_an_unlisted_tool():
    gate = flow_gate()
    gate.outcomes["open"] = started = answer("open", "{}")
    started.steps = [started]
    assert not gate.repeatable(with_flows=True)
    assert not gate_for(calls=[*FLOW, {"tool": "open", "once": True}]).repeatable(with_flows=True)


def test_a_flow_goes_on_from_an_error_that_is_declared():
    gate, made = gate_for(calls=[FLOW[0] | {"error": True}, FLOW[1]]), []
    gate.learn({"open": {}}, newest=True)
    for label, call in gate.in_turn(["open", "pay"]):
        made.append(label)
        gate.note(answer(call.tool, '{"id": 7}', isError=True))
    assert made == ["open", "pay"]


def test_a_turn_outlasts_a_repetition_within_it():
    gate = flow_gate()
    for _ in gate.in_turn(["open", "pay"]):
        list(gate.in_turn(["open", "pay"]))
        assert gate.permits("open", {})


def test_a_path_that_finds_nothing_names_its_call_and_permits_nothing():
    gate = flow_gate()
    gate.outcomes["open"] = answer("open", "{}")
    with pytest.raises(Found) as raised:
        asyncio.run(gate.declared("pay", None))
    assert (raised.value.problem.subject, gate.permits("pay", {})) == ("pay", False)
