import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp_layers.model.matching import Reply, same, unmet
from mcp_layers.model.settings import Expectation

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
scalars = st.booleans() | st.integers(-(2**70), 2**70) | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=8)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", max_size=2), inner, max_size=3)
)


def holds(reply, **expected):
    return unmet(Expectation.model_validate(expected), Reply(reply) if isinstance(reply, str) else reply) is None


@pytest.mark.parametrize(
    ("reply", "expected", "verdict"),
    [
        ("126.0", {"equals": 126}, True),
        ("1260", {"equals": 126}, False),
        ("The answer is 126", {"equals": 126}, False),
        ("0.30000000000000004", {"equals": 0.3}, True),
        ("9007199254740993", {"equals": 9007199254740992}, False),
        ("1", {"equals": True}, False),
        ("false", {"equals": False}, True),
        ("1", {"equals": 0}, False),
        ("", {"equals": 0}, False),
        ('"杭州\\n西湖"', {"equals": "杭州\n西湖"}, True),
        ('{"sight": "\\u897f\\u6e56"}', {"contains": "西湖"}, True),
        ('{"sight": "\\u897f\\u6e56"}', {"not_contains": "西湖"}, False),
        (r'{"path": "C:\\keys"}', {"not_contains": r"C:\keys"}, False),
        (Reply("fine", {"path": r"C:\keys"}), {"not_contains": r"C:\keys"}, False),
        (r'["say \"hi\"\nbye"]', {"contains": 'say "hi"\nbye'}, True),
        (Reply("25", {"result": 126}), {"equals": 126}, False),
        (Reply("", {"result": 126}), {"equals": 126}, True),
        (Reply("fine", {"key": "hidden"}), {"not_contains": "hidden"}, False),
        ('{"a": [1, 2, 3], "b": 1}', {"json": {"a": [1, 3]}}, True),
        ('{"a": [1, 2, 3]}', {"json": {"a": [3, 1]}}, False),
        ('{"a": [1]}', {"json": {"a": []}}, False),
        (Reply("126", is_error=True), {"equals": 126}, False),
        (Reply("by zero", is_error=True), {"error": "zero"}, True),
        ("by zero", {"error": "zero"}, False),
        ("a b", {"contains": ["a", "c"]}, False),
    ],
)
def test_examples(reply, expected, verdict):
    assert holds(reply, **expected) is verdict


@seeded
@given(values, st.booleans())
def test_a_value_equals_its_own_json(value, escaped):
    written = json.dumps(value, ensure_ascii=escaped)
    assert holds(written, equals=value)
    assert holds(written, json=value)
    assert not holds(Reply(written, is_error=True), equals=value)


@seeded
@given(values, values)
def test_equality_implies_a_subset_and_more_keys_break_only_equality(value, more):
    assert same({"kept": value}, {"kept": value, "more": more}, subset=True)
    assert not same({"kept": value}, {"kept": value, "more": more})
    assert not same({"kept": value, "more": more}, {"kept": value}, subset=True)
    assert not same(value, more) or same(value, more, subset=True)


@seeded
@given(st.text(), st.text(min_size=1))
def test_contains_and_not_contains_never_both_hold(text, part):
    assert holds(text, contains=part) is not holds(text, not_contains=part)
    assert holds(json.dumps(text + part), contains=part)


@seeded
@given(st.dictionaries(st.sampled_from(["result", "error"]), st.none() | values | st.fixed_dictionaries({"content": values})))
def test_any_response_can_be_judged(response):
    reply = Reply.of(response)
    assert holds(reply, error=True) is (response.get("error") is not None or not isinstance(response.get("result"), dict))
