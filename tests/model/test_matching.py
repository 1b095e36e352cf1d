import base64
import json
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp_layers.model.matching import Mismatch, describe, mentions, same, unmet
from mcp_layers.model.reply import Reply
from mcp_layers.model.settings import Expectation

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
scalars = st.booleans() | st.integers(-(2**70), 2**70) | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=8)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", max_size=2), inner, max_size=3)
)


def mismatch(reply, **expected):
    """Of a reply, a text or a response."""
    read = Reply(reply) if isinstance(reply, str) else Reply.of(reply) if isinstance(reply, dict) else reply
    return unmet(Expectation.model_validate(expected), read)


def holds(reply, **expected):
    return mismatch(reply, **expected) is None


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


@pytest.mark.slow
@seeded
@given(values, st.booleans())
def test_a_value_equals_its_own_json(value, escaped):
    written = json.dumps(value, ensure_ascii=escaped)
    assert holds(written, equals=value)
    assert holds(written, json=value)
    assert not holds(Reply(written, is_error=True), equals=value)


@pytest.mark.slow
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


@pytest.mark.slow
@seeded
@given(st.dictionaries(st.sampled_from(["result", "error"]), st.none() | values | st.fixed_dictionaries({"content": values})))
def test_any_response_can_be_judged(response):
    reply = Reply.of(response)
    assert holds(reply, error=True) is (response.get("error") is not None or not isinstance(response.get("result"), dict))


def result(*blocks, structured=None):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return {"result": {"content": content, "structuredContent": structured}}


ROW = json.dumps({"owner": "Müller", "path": "C:\\new"})
WAYS_TO_WRITE_IT = {
    "rows": result('{"owner": "Smith"}', ROW),
    "lines": result('{"owner": "Smith"}\n' + ROW),
    "after a block": result("Here it is:", ROW),
    "after words": result(f'[INFO] {{0}} for the 5" disk, [1 of 2]: {ROW} (cached)'),
    "fenced": result(f"```json\n{ROW}\n```"),
    "quoted": result(json.dumps(ROW)),
    "quoted twice": result(json.dumps(json.dumps(ROW))),
    "quoted after words": result(json.dumps(f"Found: {ROW}")),
    "wrapped": result(json.dumps({"result": ROW})),
    "cut into blocks": result(*ROW.split(" ")),
    "embedded": result({"type": "resource", "resource": {"uri": "rows://1", "text": ROW}}),
    "read": {"result": {"contents": [{"uri": "rows://1", "text": ROW}]}},
    "prompt": {"result": {"messages": [{"role": "user", "content": {"type": "text", "text": ROW}}]}},
    "structured": result(structured={"result": ROW}),
}


@pytest.mark.parametrize("reply", WAYS_TO_WRITE_IT.values(), ids=WAYS_TO_WRITE_IT)
def test_json_is_read_however_it_is_written(reply):
    assert holds(reply, contains=["Müller", "C:\\new"], matches="M.ller", json={"owner": "Müller"}, not_contains="C:\n")
    assert mentions(Reply.of(reply).readings[0], "müller")
    for wrong in ({"not_contains": "Müller"}, {"contains": "Miller"}, {"matches": "^owner$"}, {"json": {"owner": "Miller"}}):
        assert not holds(reply, **wrong)


@pytest.mark.parametrize(
    ("reply", "expected", "verdict"),
    [
        (result("Total:", "126"), {"equals": 126}, True),
        (result("126", "127"), {"equals": 126}, False),
        (result("126", "127"), {"equals": [126, 127]}, True),
        (result("126", "127"), {"equals": [126]}, False),
        (result("126", "127"), {"json": [127]}, True),
        (result("126"), {"equals": [126]}, False),
        (result("a", "b"), {"equals": "a"}, False),
        (" a\n", {"equals": "a"}, True),
        (" a\n", {"equals": " a\n"}, True),
        ("", {"equals": ""}, True),
        (result(structured={"result": "a"}), {"equals": "a"}, True),
        (result(structured={"result": "a"}), {"equals": ""}, False),
        ('{"result": 1, "more": 2}', {"equals": 1}, False),
        ('Got {"a": 1}.', {"equals": {"a": 1}}, True),
        ('{"a": 1} is all', {"equals": {"a": 1}}, True),
        ('[1 of 2] {"a": 1}', {"equals": {"a": 1}}, True),
        ('{"a": 1, "b": NaN}', {"json": {"a": 1}}, False),
        ('{"a": 1, "b": "\ud800"}', {"json": {"a": 1}}, True),
        (result('"a"', '"b"'), {"matches": "^a\nb$"}, True),
        (result("[1,2]", "[3]"), {"matches": "^.1, 2.\n.3.$"}, True),
        (result(structured="a"), {"matches": "^a$"}, True),
        ({"error": "No"}, {"error": True, "matches": "^No$"}, True),
        ({"error": {"message": "No", "data": ["ü"]}, "result": {}}, {"error": True, "equals": 'No: ["ü"]'}, True),
        ({"result": {"isError": True}}, {"error": True}, True),
        ({"result": {"isError": False}}, {}, True),
        ({"result": None}, {}, False),
        ("Ids: [1].", {"equals": [1]}, True),
        ("Of [1, 2] none is left", {"equals": [1, 2]}, True),
        ("See [1] for more", {"equals": [1]}, False),
        ("[1, 2]", {"equals": [1]}, False),
        ("[[1, 2]]", {"equals": [[1]]}, False),
        ('{"a": {"b": 1, "c": 2}}', {"equals": {"a": {"b": 1}}}, False),
        ('[{"a": 1, "b": 2}]', {"json": [{"a": 1}]}, True),
        ('{"rows": [{"a": 1}, {"a', {"json": {"a": 1}}, False),
        ('{"rows": ["M\\u00fcller", "Sm', {"not_contains": "Müller"}, False),
        ('{"a": "M\\u00fcller", "a": 1}', {"not_contains": "Müller"}, False),
        ("M\\u00fcller", {"contains": "Müller"}, False),
        ('{"a":1}', {"contains": ['"a": 1', '"a":1']}, True),
        ('"a"', {"matches": "^a$"}, True),
        ('"a"', {"json": "a"}, True),
        ('{"body": "{\\"a\\": 1}"}', {"json": {"body": {"a": 1}}}, True),
        ('{"body": "{\\"a\\": 1}"}', {"equals": {"body": {"a": 1}}}, False),
        ('{"a": "1"}', {"json": {"a": 1}}, False),
        (result("fine", structured={"a": "more"}), {"contains": "more"}, False),
        (result('{"a": 1}', structured={"a": 1, "b": 2}), {"equals": {"a": 1, "b": 2}}, False),
        ({"error": {"message": "No", "data": {"why": "zero"}}}, {"error": "zero"}, True),
        (Reply("by zero", is_error=True), {"error": "overflow"}, False),
    ],
)
def test_what_a_result_is_taken_for(reply, expected, verdict):
    assert holds(reply, **expected) is verdict


@pytest.mark.parametrize(
    "text", ["[1 " * 10**5, "[" * 10**5, '"\\' * 10**5, "x [" + "9" * 10**5 + "]", '"\\ud800" \ud800'], ids=len
)
def test_text_that_only_looks_like_json_can_be_judged(text):
    assert holds(text, not_contains="absent")
    assert not holds(text, json={"a": 1})
    assert not mentions(text, "12.5")


@pytest.mark.parametrize(
    ("reply", "place"),
    [
        (result("a" * 1000 + "top secret"), "the text: …" + "a" * 100 + "top"),
        (result({"type": "resource_link", "uri": "file:///top%20secret"}), "the uri of a link"),
        (result({"type": "resource_link", "uri": "a://b", "name": "top secret"}), "the name of a link"),
        (result({"type": "resource_link", "uri": "a://b", "title": "top secret", "blob": 1}), "the title of a link"),
        (result({"type": "resource_link", "uri": "a://b", "description": "top secret"}), "the description of a link"),
        (result({"type": "resource", "resource": {"uri": "a://top secret", "blob": "a"}}), "the uri of a link or a resource"),
        (result({"type": "resource", "resource": {"blob": base64.b64encode(b"\xfftop secret").decode()}}), "the bytes"),
        (result("fine", structured={"a": [json.dumps("top secret").replace(" ", "\\u0020")]}), "the structured content"),
        (result(structured={"top secret": 1}), "the structured content"),
        ({"error": {"message": "No", "data": {"trace": "a" * 1000, "key": "top secret"}}}, "the text"),
    ],
)
def test_not_contains_searches_all_that_the_client_gets_and_says_where(reply, place):
    error = {"error": True} if "error" in reply else {}
    found = mismatch(reply, not_contains=["absent", "top secret"], **error)
    assert (found.key, found.expected) == ("not_contains", 'text without ["absent", "top secret"]')
    assert found.actual.startswith(f"in {place}")
    assert "top secret" in found.actual
    assert holds(reply, not_contains=["type", "resource", "uri", "message", "null"], **error)


def test_the_uri_that_was_asked_for_is_no_leak():
    assert holds({"result": {"contents": [{"uri": "config://secret", "text": "none"}]}}, not_contains="secret")


@pytest.mark.parametrize(
    ("blocks", "structured", "expected"),
    [
        (['{"total": 126}'], {"total": 999}, {"json": {"total": 126}}),
        (['{"total": 126}'], {"total": 999}, {"json": {"total": 999}}),
        (['{"total": 126}'], {"total": 999}, {"equals": {"total": 126}}),
        (['{"total": 126}'], {"total": 999}, {"contains": "126"}),
        (['{"total": 126}'], {"total": 999}, {"matches": "12\\d"}),
        (['{"total": 126}'], {"total": 999, "unit": "kg"}, {"json": {"total": 999, "unit": "kg"}}),
        (["Here:", 'Sum: {"a": {"b": [1, 2]}}'], {"a": {"b": [1, 3]}}, {"json": {"a": {"b": [3]}}}),
        (['{"a": [1]}'], {"a": [1, 2]}, {"json": {"a": [2]}}),
        (['{"a": {"b": 1}}'], {"a": None}, {"json": {"a": {"b": 1}}}),
        (['{"a": [1]}'], {"a": None}, {"json": {"a": [1]}}),
        (['{"a": 1, "b": 2}'], {"a": None}, {"json": {"a": 1, "b": 2}}),
        (['{"a": null, "b": 2}'], {"a": 1}, {"json": {"a": 1, "b": 2}}),
        (['{"a": true}'], {"a": 1}, {"json": {"a": 1}}),
        (["126"], {"result": 999}, {"equals": 126}),
        (["126"], {"result": 999}, {"equals": "126"}),
        (["126"], {"result": "999"}, {"equals": 126}),
        (["126"], {"total": 999}, {"equals": 126}),
        (["999"], {"total": 126}, {"json": {"total": 126}}),
        (["paid"], {"result": "refused"}, {"equals": "paid"}),
        (['"paid"'], {"result": "refused"}, {"equals": "refused"}),
        (['{"id": 1}', '{"id": 2}'], {"result": [{"id": 1}, {"id": 3}]}, {"json": [{"id": 3}]}),
        (['{"id": 2}'], {"rows": [{"id": 3}]}, {"json": {"rows": [{"id": 3}]}}),
    ],
)
def test_text_and_structured_content_that_disagree(blocks, structured, expected):
    found = mismatch(result(*blocks, structured=structured), **expected)
    assert (found.disagrees, found.key) == (True, *expected)
    assert mismatch(result(*blocks, structured=structured), not_contains="absent", **expected).expected == found.expected
    assert found.expected == describe(Expectation.model_validate(expected))
    assert found.actual == "the text is " + "\n".join(blocks) + f", but the structured content is {json.dumps(structured)}"


@pytest.mark.parametrize(
    ("blocks", "structured", "expected"),
    [
        (["The total is 126 apples."], {"total": 126}, {"json": {"total": 126}, "contains": "apples"}),
        (['"Created note 5"'], {"result": "ok"}, {"contains": "Created"}),
        (["Created"], {"id": "abc"}, {"equals": "Created"}),
        (['{"total": 126, "at": 1}'], {"total": 126.0, "at": 2}, {"json": {"total": 126}, "contains": "126,"}),
        (['{"rows": [{"id": 1, "at": 1}]}'], {"rows": [{"id": 1, "at": 2}]}, {"json": {"rows": [{"id": 1}]}}),
        (['{"status": "ok"}'], {"total": 126}, {"json": {"total": 126}}),
        (['{"id": "126"}'], {"id": 126}, {"json": {"id": 126}}),
        (['{"total": 1}', '{"total": 126}'], {"total": 126}, {"json": {"total": 126}}),
        (["1", "2"], {"result": ["1", "2"]}, {"equals": [1, 2], "json": ["1", "2"]}),
        (["1", "2", "3"], {"result": [[1, 2], [3]]}, {"json": [[1, 2], [3]]}),
        (["a", "b"], {"result": ["a", "b"]}, {"equals": ["a", "b"]}),
        (["Nothing"], {"result": []}, {"equals": []}),
        (["2"], {"count": 3, "page": 2}, {"equals": 2}),
    ],
)
def test_text_and_structured_content_that_only_differ(blocks, structured, expected):
    assert mismatch(result(*blocks, structured=structured), **expected) is None


@pytest.mark.parametrize(
    ("one", "other", "verdict"),
    [
        (0.3, 0.1 + 0.2, True),
        (110, 1.1 * 100, True),
        (-1, -sum([0.1] * 10), True),
        (0.333333333333333, 1 / 3, True),
        (1234567890.3, 1234567890.1 + 0.2, True),
        (1e22, 10**22, True),
        (1700000000.001, 1700000000.002, False),
        (1700000000.000001, 1700000000.000002, False),
        (10**15, 10**15 + 0.5, False),
        (2**53, 2.0**53 + 2, False),
        (0.333333333333, 1 / 3, False),
        (0, 1e-300, False),
        (0.5, 10**400, False),
        (0.5, float("inf"), False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_numbers_differ_only_by_a_float_s_last_digits(one, other, verdict):
    assert same(one, other) is same(other, one) is verdict


@pytest.mark.parametrize(
    ("part", "found_in", "not_in"),
    [
        (
            "126",
            ["It is 126.0.", "18×7=126。", "100-126", "A-126", "- 126"],
            ["1260", "126.5", "126.05", "0.126", "126,000", "126e3"],
        ),
        (
            "126",
            ["126.00000000000001"],
            ["is -126", "**-126**", "是-126", "\N{MINUS SIGN}126", "126.000000001", "126.000000000004"],
        ),
        ("-4", ["is -4", "\N{MINUS SIGN}4"], ["4", "3-4", "-40"]),
        ("12.5", ["12.50", "12.5."], ["12.59", "112.5", "12.501", "12.5e3", "1245"]),
        ("0.3", ["0.30000000000000004", "0.29999999999999993"], ["0.33"]),
        ("0.30000000000000004", ["0.30000000000000004"], ["0.3"]),
        ("1260", ["About 1,260 in all"], ["1,2600", "12,60"]),
        ("1,260", ["1,260", "1260"], ["11,260"]),
        ("$12.5", ["$12.50"], ["$12.59"]),
        ("5 kg", ["5 KG", "5 kg2"], ["15 kg", "0.5 kg"]),
        ("7", ["7"], ["70"]),
        ("No. 7", ["no. 7"], ["No. 70"]),
        ("10.0.0.1", ["at 10.0.0.1."], ["10.0.0.10"]),
        ("West Lake", ["the west lake", "1-West Lake", "2West Lake"], ["the lake"]),
    ],
)
def test_an_answer_contains_a_number_only_whole(part, found_in, not_in):
    assert [text for text in found_in + not_in if mentions(text, part)] == found_in


@pytest.mark.parametrize(("number", "steps"), [(0.75, 64), (1e6 - 0.5, 64), (1e6 + 0.5, 2)])
def test_how_many_steps_a_float_may_be_off(number, steps):
    near = [step for step in range(-70, 71) if same(number, number + step * math.ulp(number))]
    assert near == list(range(-steps, steps + 1))


def test_a_large_result_is_decoded_too():
    assert not holds(json.dumps(["x" * 2**22, "Müller"]), not_contains="Müller")
    assert holds(json.dumps({"a": "x" * 2**22, "b": 1}), json={"b": 1})


def test_a_pattern_tells_an_error_from_a_result():
    assert [Reply.of(result(text), "^Error").is_error for text in ('"Error: no"', "No Error")] == [True, False]


def test_eight_levels_of_json_inside_json_are_each_read():
    texts = ["ü"]
    for _ in range(9):
        texts.append(json.dumps([texts[-1]]))
    assert all(holds(texts[8], contains=inner) for inner in texts[:9])
    assert not holds(texts[9], contains="ü")


def test_json_is_looked_for_until_the_hundredth_false_start():
    assert [holds("[1 of 2] " * count + '{"a": 1}', json={"a": 1}) for count in (99, 100)] == [True, False]


@pytest.mark.parametrize(
    ("reply", "expected", "found"),
    [
        (Reply("no", is_error=True), {}, ("success", "a result that is not an error", "no")),
        (Reply("no", is_error=True), {"equals": 1, "contains": "a"}, ("success", '1, text that contains "a"', "no")),
        ("", {"error": True}, ("error", "an error", "an empty result")),
        (Reply("no", is_error=True), {"error": "a", "contains": "n"}, ("error", 'an error that contains "a"', "no")),
        (Reply("no", [2]), {"equals": 0, "contains": "n"}, ("equals", "0", "no")),
        ("no", {"contains": "a", "matches": "n"}, ("contains", 'text that contains "a"', "no")),
        ("no", {"matches": "a", "contains": "n"}, ("matches", "text that matches /a/", "no")),
        ("no", {"json": [1], "contains": "n"}, ("json", "JSON that includes [1]", "no")),
        (Reply("no", [2]), {"json": [1]}, ("json", "JSON that includes [1]", "[2]")),
    ],
)
def test_a_mismatch_names_the_one_key_that_failed(reply, expected, found):
    assert mismatch(reply, **expected) == Mismatch(*found)


def test_a_long_result_is_cut_for_the_message():
    long = {"a": 1, "b": "x" * 1000}
    assert len(mismatch(result(structured=long), json={"a": 2}).actual) == 600
    assert mismatch("x" * 1000, not_contains="x").actual == "in the text: " + "x" * 399 + "…"
    disagreement = mismatch(result(json.dumps(long), structured=long | {"a": 2}), json={"a": 2})
    assert [len(side) for side in re.findall("{.*?…", disagreement.actual)] == [250, 250]
