"""Which calls are permitted, without a server."""

from pathlib import Path

import pytest
from mcp_layers.engine.permissions import NO_SUCH, Permissions
from mcp_layers.engine.request import declared_call, invented_call
from mcp_layers.model.problem import NotApplicable
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.settings import Call, ExpectedCall, RunOptions, Target

HARMLESS = {"readOnlyHint": True, "openWorldHint": False}
PAY = {"tool": "pay", "arguments": {"sum": 1}}


def permissions_for(annotations=None, schema=None, options=None, **settings):
    target = Target.model_validate({"command": ["server"], **settings})
    permissions = Permissions(lambda: target, RunOptions(folder=Path(), **options or {}))
    permissions.learn({"pay": {"annotations": annotations, "inputSchema": schema}}, MODERN)
    return permissions


def admits(permissions, method="tools/call", **params):
    try:
        permissions.admit(method, params)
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
    assert permissions_for(annotations, **settings).permits("pay", {"sum": 2}) is permitted


def test_only_a_reader_that_keeps_to_its_server_is_fed_other_results():
    assert permissions_for({"readOnlyHint": True}, allow=["pay"]).may_feed("pay")
    assert not permissions_for({"readOnlyHint": True}).may_feed("pay")
    assert not permissions_for({"readOnlyHint": True, "openWorldHint": True}, allow=["pay"]).may_feed("pay")
    assert not permissions_for(allow=["pay"]).may_feed("pay")


def test_a_tool_that_is_not_listed_is_never_called():
    assert not permissions_for(allow=["*"], calls=[{"tool": "other"}]).permits("other", {})


@pytest.mark.parametrize(
    ("annotations", "once", "settings", "repeated"),
    [
        (None, {}, {}, False),
        (None, {"once": False}, {}, True),
        (None, {}, {"allow": ["pay"]}, True),
        ({"readOnlyHint": True}, {}, {}, True),
        ({"readOnlyHint": True}, {"once": True}, {"allow": ["pay"]}, False),
        ({"readOnlyHint": True}, {}, {"deny": ["pay"]}, False),
        ({"destructiveHint": True}, {}, {"allow": ["pay"]}, False),
        ({"destructiveHint": True}, {"once": False}, {"deny": ["pay"]}, True),
        ({"destructiveHint": True, "readOnlyHint": True}, {}, {}, False),
    ],
)
def test_which_declared_calls_are_repeated(annotations, once, settings, repeated):
    permissions = permissions_for(annotations, calls=[PAY | once], **settings)
    assert (permissions.may_repeat(Call(**PAY | once)), permissions.permits("pay", {"sum": 1})) == (repeated, repeated)
    assert (permissions.has_a_once_call("pay"), permissions.has_a_once_call("other")) == (not repeated, False)


def test_once_outranks_allow_and_a_twin():
    permissions = permissions_for(allow=["pay"], calls=[PAY, PAY | {"once": True}])
    assert (permissions.permits("pay", {"sum": 1}), permissions.permits("pay", {"sum": 2})) == (False, True)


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
    permissions = permissions_for(
        None, schema, allow=["pay"], calls=[{"tool": "pay", "arguments": {"sum": 1, "to": {}}, "once": True}]
    )
    assert permissions.permits("pay", arguments) is permitted


def test_a_scenario_permits_what_it_names():
    permissions = permissions_for(deny=["pay"])
    assert permissions.permits("pay", {"sum": 2}, [ExpectedCall(tool="pay")])
    assert permissions.permits("pay", {"sum": 1}, [ExpectedCall(**PAY)])
    assert not permissions.permits("pay", {"sum": 2}, [ExpectedCall(**PAY), ExpectedCall(tool="other")])


@pytest.mark.parametrize(
    ("revision", "annotations", "harmless"),
    [
        ("2025-06-18", HARMLESS, True),
        ("2025-06-18", None, False),
        ("2025-06-18", HARMLESS | {"destructiveHint": True}, False),
        ("2024-11-05", None, True),
    ],
)
def test_one_revision_cannot_make_another_less_careful(revision, annotations, harmless):
    permissions = permissions_for(HARMLESS)
    permissions.learn({"pay": {"annotations": annotations}}, revision)
    assert permissions.is_harmless("pay") is harmless
    unmarked = permissions_for()
    unmarked.learn({"pay": {"annotations": HARMLESS}}, revision)
    assert not (unmarked.is_harmless("pay") or unmarked.may_invent("pay"))


def test_admission():
    permissions = permissions_for(calls=[PAY | {"once": False}])
    assert admits(permissions, name="pay", arguments={"sum": 1})
    assert not admits(permissions, name="pay")
    assert admits(permissions, "prompts/get", name="pay")
    assert admits(permissions, name=f"{NO_SUCH}_tool")
    permissions.learn({f"{NO_SUCH}_tool": {}}, MODERN)
    assert not admits(permissions, name=f"{NO_SUCH}_tool")


def test_the_users_turn_nests_and_ends():
    permissions = permissions_for()
    with permissions.for_the_user():
        with permissions.for_the_user():
            pass
        assert admits(permissions, name="pay")
    assert not admits(permissions, name="pay")


FLOW = [{"tool": "open", "name": "open", "once": False}, {"tool": "pay", "arguments_from": {"id": "open.id"}, "once": False}]


def with_a_flow(*more, **settings):
    permissions = permissions_for(calls=[*FLOW, *more], **settings)
    permissions.learn({"open": {}}, MODERN)
    return permissions


def test_a_call_of_a_flow_is_permitted_only_while_it_is_replayed():
    permissions, opening = with_a_flow(), declared_call("open", Call(**FLOW[0]))
    with permissions.repeating(opening):
        with permissions.repeating(opening):
            pass
        assert admits(permissions, name="open") and not admits(permissions, name="open", arguments={"more": 1})
    assert not admits(permissions, name="open")


@pytest.mark.parametrize("call", [declared_call("pay", Call(**PAY)), invented_call(**PAY)])
def test_a_replay_permits_nothing_that_is_not_harmless(call):
    permissions = permissions_for(calls=[PAY])
    with permissions.repeating(call):
        assert not admits(permissions, name="pay", arguments={"sum": 1})


@pytest.mark.parametrize(("arguments", "repeated"), [({"id": 7}, False), ({"id": 7, "all": True}, True)])
def test_a_flow_that_might_meet_a_once_call_is_not_repeated(arguments, repeated):
    assert with_a_flow({"tool": "pay", "arguments": arguments, "once": True}).may_repeat(Call(**FLOW[1])) is repeated


def test_a_misspelt_denial_is_remembered_with_what_it_says():
    permissions = permissions_for(deny=["Add-Item", "pay", "get_user"])
    permissions.learn({"a_d_d_item": {}, "get_user": {}, "get_users": {}}, MODERN)
    permissions.learn({"other": {}}, "2025-06-18")
    assert permissions.misspelt_denials == {"a_d_d_item": "Add-Item"}


def test_which_calls_may_leave_traces():
    assert [permissions_for().may_leave_traces(name) for name in ("pay", "unlisted", f"{NO_SUCH}_tool")] == [True, True, False]
    assert not permissions_for(HARMLESS).may_leave_traces("pay")
    assert permissions_for(HARMLESS, calls=[PAY | {"once": True}]).may_leave_traces("pay")


def test_a_flow_might_meet_a_once_call_that_spells_out_a_default():
    schema = {"properties": {"id": {}, "all": {"default": True}}}
    permissions = with_a_flow({"tool": "pay", "arguments": {"id": 7, "all": True}, "once": True}, schema=schema)
    assert not permissions.may_repeat(Call(**FLOW[1]))
