"""junit_files/ holds what each runner wrote for the same four tests, less its properties, paths and inner stack frames."""

import re
from pathlib import Path

import pytest
from mcp_layers.checks.layer1 import junit

FILES = sorted(Path(__file__).with_name("junit_files").glob("*.xml"))
SAVED_AS = {
    "written": str.encode,
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "blank line first": lambda text: b"\n" + text.encode(),
    "UTF-16": lambda text: text.replace("UTF-8", "UTF-16").replace("utf-8", "UTF-16").encode("utf-16"),
}


def only_case(xml):
    (case,) = junit.merged(junit.read(f"<testsuite>{xml}</testsuite>".encode()).cases)
    return case


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_every_runner_gives_the_same_outcomes(file, saved):
    cases = junit.read(SAVED_AS[saved](file.read_text("utf-8"))).cases
    tests = {word: case.test for case in cases for word in ("adds", "multiplies", "divides", "杭州") if word in case.name.lower()}
    outcomes = {word: test.outcome for word, test in tests.items()}
    assert (len(cases), outcomes) == (4, {"adds": "passed", "multiplies": "failed", "divides": "skipped", "杭州": "passed"})
    assert "126" in tests["multiplies"].message
    assert "25" in tests["multiplies"].message
    assert "\n" not in tests["multiplies"].message + tests["divides"].message


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_failure_gives_its_file_and_line(file):
    (failed,) = (case for case in junit.read(file.read_bytes()).cases if case.test.outcome == "failed")
    assert re.fullmatch(r"(/project/)?(calc[._]test\.\w+|CalculatorTest\.java):[34]", failed.place)


@pytest.mark.parametrize(
    ("trace", "place"),
    [
        ("at org.junit.AssertEquals.fail(AssertEquals.java:1)\nat a.ShopIT.buys(ShopIT.java:9)", "ShopIT.java:9"),
        ("E   assert 1 == 2\n\ntests/test_shop.py:7: AssertionError", "tests/test_shop.py:7"),
        ("cannot reach db.example.com:5432", ""),
    ],
)
def test_the_place_of_a_failure_is_in_a_test(trace, place):
    assert only_case(f'<testcase name="it"><failure>{trace}</failure></testcase>').place == place


def test_colours_and_control_characters_do_not_make_it_unreadable():
    assert only_case('<testcase name="\x1b[31mred\x1b[0m\x01"/>').name == "red"


def test_a_wrapped_exception_is_quoted_by_its_root():
    trace = "java.lang.IllegalStateException: no context\n\tat a.B.c(B.java:1)\nCaused by: java.io.IOException: disk full"
    assert only_case(f'<testcase name="a"><error message="no context">{trace}</error></testcase>').test.message == (
        "java.io.IOException: disk full"
    )


def test_a_test_that_is_filed_twice_keeps_its_worst_outcome():
    assert only_case('<testcase name="a"><failure/></testcase><testcase name="a"/>').test.outcome == "failed"


def test_a_failing_todo_is_a_skip():
    assert only_case('<testcase name="a"><skipped type="todo"/><failure/></testcase>').test.outcome == "skipped"


@pytest.mark.parametrize(("time", "seconds"), [("1,234.5", 1234.5), ("NaN", 0), ("", 0), ("soon", 0)])
def test_an_odd_time_does_no_harm(time, seconds):
    assert only_case(f'<testcase name="a" time="{time}"/>').test.seconds == seconds


def test_entities_are_never_expanded(tmp_path):
    (tmp_path / "secret").write_text("hidden")
    for entity in ('"text"', f'SYSTEM "{(tmp_path / "secret").as_uri()}"'):
        with pytest.raises(junit.Unreadable, match="entities"):
            junit.read(
                f'<!DOCTYPE testsuite [<!ENTITY e {entity}>]><testsuite><testcase name="a">&e;</testcase></testsuite>'.encode()
            )


@pytest.mark.parametrize(
    ("xml", "reason"), [(b"", "no element"), (b"<testsuite><testcase", "unclosed"), (b"<coverage/>", "its root is <coverage>")]
)
def test_what_is_not_junit_says_why(xml, reason):
    with pytest.raises(junit.Unreadable, match=reason):
        junit.read(xml)
