"""What a watch remembers of the things that it does only once."""

import pytest
from mcp_layers.cli.watch.memory import Memory
from mcp_layers.model.problem import Spared
from mcp_layers.model.result import Facts, Item, TargetResult
from mcp_layers.model.settings import Target

PAY = {"tool": "pay", "arguments": {"sum": 1}}


def target(*calls):
    return Target.model_validate({"command": ["server"], "calls": list(calls)})


def after(memory, call, outcome, *, called=("pay",)):
    reason = Spared.REASON if outcome == "deselected" else ""
    id = "mcp-layers.toml::shop::layer2::calls.declared[pay]"
    item = Item(id=id, check="calls.declared", layer="layer2", outcome=outcome, reason=reason)
    latest = Memory()
    latest.note(TargetResult(name="shop", items=[item], facts=Facts(tools={"called": list(called)})), target(call))
    memory.add(latest)
    return memory


def made(memory, **targets):
    return memory.next_round(first=[]).labels_made(targets)


@pytest.mark.parametrize(
    ("outcome", "called", "labels"),
    [
        ("passed", ["pay"], ["pay"]),
        ("blocked", ["pay"], ["pay"]),
        ("missing", [], ["pay"]),
        ("blocked", [], []),
        ("failed", [], []),
    ],
)
def test_a_call_counts_as_made_if_it_may_have_been_sent(outcome, called, labels):
    assert made(after(Memory(), PAY, outcome, called=called), shop=target(PAY)) == {"shop": labels}


def test_a_call_stays_made_under_another_name_or_in_a_renamed_target():
    memory = after(Memory(), PAY, "passed")
    assert made(memory, store=target(PAY | {"name": "first", "contains": "paid"})) == {"store": ["first"]}
    assert made(memory, shop=target(PAY | {"arguments": {"sum": 2}}), store=target(PAY)) == {"shop": [], "store": []}


def test_a_round_that_died_may_have_made_any_call():
    assert made(Memory(has_a_gap=True), shop=target(PAY)) == {"shop": ["pay"]}


def test_a_pass_does_not_count_for_an_expectation_that_was_edited_since():
    memory = after(Memory(), PAY, "passed")
    assert after(memory, PAY, "deselected").open_doubts() == []
    [doubt] = after(memory, PAY | {"contains": "paid"}, "deselected").open_doubts()
    assert "calls.declared[pay] of shop" in doubt
