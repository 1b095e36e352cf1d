"""Which items a target gets, and what they are called."""

from mcp_layers.engine.plan import planned
from mcp_layers.model.labels import calls_of, labelled
from mcp_layers.model.settings import Target

UNIT = {"command": ["pytest"]}


def names(**settings):
    return [item.name for item in planned(Target.model_validate(settings))]


def test_items_follow_the_layers_and_phases():
    wanted = ["unit.tests-pass", "handshake.completes", "calls.declared[a]", "client.connects", "schema.converts"]
    assert [name for name in names(command=["server"], unit=UNIT, calls=[{"tool": "a"}]) if name in wanted] == wanted


def test_only_the_rules_that_fit_are_planned():
    either = {"stdio.exits-with-stdin", "http.origin-checked", "unit.tests-pass"}
    assert either & {*names(command=["server"])} == {"stdio.exits-with-stdin"}
    assert either & {*names(url="http://127.0.0.1:1/mcp")} == {"http.origin-checked"}
    assert either <= {*names(maven=".")}


def test_an_ignored_rule_has_no_item():
    assert {*names(command=["server"])} - {*names(command=["server"], ignore=["ping.*"])} == {"ping.answered"}


def test_layer_1_runs_until_all_of_it_is_ignored():
    assert "unit.tests-pass" in names(command=["server"], unit=UNIT, ignore=["unit.tests-pass", "unit.runner-succeeds"])
    assert "unit.tests-pass" not in names(command=["server"], unit=UNIT, ignore=["unit.*"])


def test_each_item_finds_its_own_entry():
    target = Target(command=["server"], calls=[{"tool": "a"}, {"tool": "b"}, {"tool": "a", "equals": 1}])
    entries = {item.name: entry for item in planned(target) if (entry := item.entry(target))}
    assert entries == dict(zip(["calls.declared[a]", "calls.declared[b]", "calls.declared[a-2]"], target.calls, strict=True))


def test_labels_are_unique_and_fit_into_a_node_id():
    given = ["a", "a-2", "a", "a", "x::y[1]\n"]
    assert labelled(zip(given, range(5), strict=True)) == {"a": 0, "a-2": 1, "a-3": 2, "a-4": 3, "x__y_1__": 4}


def test_a_named_call_keeps_its_name_and_all_keep_their_order():
    calls = [{"tool": "z"}, {"tool": "a"}, {"tool": "b", "name": "a"}]
    assert list(calls_of(Target(command=["server"], calls=calls))) == ["z", "a-2", "a"]
