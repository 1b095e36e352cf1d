"""What layer 1 makes of real runners, and of runs that only look like a pass."""

import shlex
import shutil
import sys

import pytest
from mcp_layers.runtime.backend import XML_LIMIT
from runtime.backends import needs_maven, needs_node, small_project, write
from support import inside

PYTEST = {"command": ["{python}", "-m", "pytest"], "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
PYTEST_WITH_XML = PYTEST | {"command": [*PYTEST["command"], "--junitxml=out/单元.xml"], "junit": "out/*.xml"}
PASSES = '<testsuite><testcase name="a"/></testsuite>'


def judge(folder, unit=None, **settings):
    return inside.judge(None, "unit.*", options={"folder": folder}, unit=unit, **(settings or {"command": ["server"]}))


def assert_found(judged, expected):
    """`expected` has every rule that is broken, with some words of its finding."""
    assert [finding.check for finding in judged.findings] == list(expected), judged
    for check, words in expected.items():
        assert words in f"{judged.of(check)[0].message}: {judged.of(check)[0].actual}"
    only_remarks = set(expected) <= {"unit.none-skipped", "unit.none-flaky", "unit.run-here"}
    assert judged.layers["layer1"] == ("passed" if only_remarks else "failed")


@pytest.mark.parametrize(
    ("source", "with_xml", "without_xml"),
    [
        ("def test_杭州(): pass", {}, {}),
        (
            "def test_a(): assert 18 + 7 == 126",
            {"unit.tests-pass": "(18 + 7) == 126"},
            {"unit.runner-succeeds": "test_it.py::test_a"},
        ),
        (
            "import absent",
            {"unit.tests-pass": "No module named 'absent'", "unit.runner-succeeds": "error during collection"},
            {"unit.runner-succeeds": "No module named 'absent'"},
        ),
        ("", {"unit.some-ran": "no unit test ran"}, {"unit.some-ran": "no unit test ran"}),
        ("def test_a(): pytest.skip()", {"unit.some-ran": "all 1 were skipped"}, {"unit.some-ran": "1 skipped"}),
        ("def test_a(): pass\ndef test_b(): pytest.skip()", {"unit.none-skipped": "test_b"}, {}),
        (
            "def test_a(): os._exit(0)",
            {"unit.runner-succeeds": "before pytest had"},
            {"unit.runner-succeeds": "before pytest had"},
        ),
        ("def test_a(): os.abort()", {"unit.runner-succeeds": "Aborted"}, {"unit.runner-succeeds": "Aborted"}),
        (
            "def test_a(): pass\ndef test_b(): pytest.exit('enough', returncode=0)\ndef test_c(): assert 0",
            {"unit.runner-succeeds": "enough"},
            {"unit.runner-succeeds": "enough"},
        ),
    ],
    ids=["pass", "failure", "import error", "no tests", "all skipped", "some skipped", "exits with 0", "crashes", "stops early"],
)
def test_pytest(tmp_path, source, with_xml, without_xml):
    write(tmp_path, {"test_it.py": f"import os, pytest\n{source}"})
    assert_found(judge(tmp_path, PYTEST_WITH_XML), with_xml)
    assert_found(judge(tmp_path, PYTEST), without_xml)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("pass", {}),
        ("self.skipTest('later')", {"unit.some-ran": "skipped=1"}),
        ("self.fail()", {"unit.runner-succeeds": "test_a"}),
    ],
)
def test_unittest(tmp_path, body, expected):
    write(tmp_path, {"test_it.py": f"import unittest\nclass It(unittest.TestCase):\n def test_a(self): {body}"})
    assert_found(judge(tmp_path, {"command": ["{python}", "-m", "unittest"]}), expected)


@needs_node
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("test('a', () => {})", {}),
        ("test.describe('all', () => { test.skip('a', () => {}) })", {"unit.some-ran": "no unit test ran"}),
        ("test('adds', () => { throw new Error('wrong') })", {"unit.runner-succeeds": "adds"}),
    ],
)
def test_node_without_xml(tmp_path, source, expected):
    write(tmp_path, {"it.test.js": f"const {{ test }} = require('node:test'); {source}"})
    assert_found(judge(tmp_path, {"command": ["node", "--test"]}), expected)


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
@pytest.mark.parametrize(
    ("body", "expected"),
    [("", {}), ("t.Skip()", {"unit.some-ran": "no unit test ran"}), ('t.Error("got 25")', {"unit.runner-succeeds": "got 25"})],
)
@pytest.mark.long
def test_go_without_xml(tmp_path, body, expected):
    write(
        tmp_path, {"go.mod": "module it", "it_test.go": f'package it\nimport "testing"\nfunc TestIt(t *testing.T) {{ {body} }}'}
    )
    assert_found(judge(tmp_path, {"command": ["go", "test", "-v", "./..."]}), expected)


FAILS_ONCE = 'if (new java.io.File("target/tried").createNewFile()) throw new Error("first try");'


@needs_maven
@pytest.mark.parametrize(
    ("body", "argument", "expected"),
    [
        ('throw new Error("西湖");', "-Dmaven.test.failure.ignore", {"unit.tests-pass": "app.AppTest.works fails: 西湖"}),
        ("System.exit(0);", "-q", {"unit.runner-succeeds": "without properly saying goodbye"}),
        ("", "-DskipTests", {"unit.some-ran": "Tests are skipped"}),
        (FAILS_ONCE, "-Dsurefire.rerunFailingTestsCount=1", {"unit.none-flaky": "app.AppTest.works"}),
    ],
    ids=["failure that Maven ignores", "the JVM exits", "skipped by a property", "flaky"],
)
@pytest.mark.long
def test_surefire(tmp_path, body, argument, expected):
    write(small_project(tmp_path, body), {"target/surefire-reports/TEST-old.xml": PASSES})
    assert_found(judge(tmp_path, maven=".", maven_args=[argument]), expected)


def writes(xml, then=""):
    return {"command": ["{python}", "-c", f"open('unit.xml', 'w').write({xml!r}); {then}"], "junit": "unit.xml"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (writes(PASSES), {}),
        ({"command": ["{python}", "-c", ""], "junit": "unit.xml"}, {"unit.report-readable": "stale"}),
        (writes(PASSES[:20]), {"unit.report-readable": "cannot be read"}),
        (writes("<testsuite/>"), {"unit.some-ran": "lists no test"}),
        (writes(PASSES.replace("<testsuite>", '<testsuite errors="1">')), {"unit.report-readable": "counts a failure"}),
        (writes(PASSES, "exit('coverage is too low')"), {"unit.runner-succeeds": "coverage is too low"}),
        (writes(PASSES, "import time; time.sleep(600)") | {"timeout": 0.5}, {"unit.runner-succeeds": "did not finish in time"}),
        (writes(PASSES) | {"junit": ["unit.xml", "other/*.xml"]}, {"unit.report-readable": "other/*.xml"}),
        (writes("", f"open('unit.xml', 'w').truncate({XML_LIMIT + 1})"), {"unit.report-readable": "larger than the limit"}),
        ({"junit": "unit.xml"}, {"unit.run-here": "earlier job"}),
        ({"junit": "none.xml"}, {"unit.report-readable": "missing"}),
    ],
    ids=["same XML again", "stale", "cut", "empty", "hidden error", "status", "hangs", "half", "huge", "earlier job", "no job"],
)
def test_xml_beside_that_of_an_earlier_run(tmp_path, settings, expected):
    write(tmp_path, {"unit.xml": PASSES})
    assert_found(judge(tmp_path, settings), expected)


@pytest.mark.parametrize("command", [["no-such-runner"], [sys.executable, "-I", "-S", "-m", "pytest"]])
def test_a_runner_that_is_not_installed_does_not_blame_the_server(tmp_path, command):
    judged = judge(tmp_path, {"command": command})
    judged.fails("unit.possible", saying=command[-1])
    assert (judged.verdict, judged.layer) == ("error", "layer1")


def test_a_clean_run_breaks_no_rule_and_lists_its_tests(tmp_path):
    judged = judge(tmp_path, writes(PASSES))
    judged.passes("unit.tests-pass", "unit.possible", "unit.runner-succeeds", "unit.report-readable", "unit.some-ran")
    judged.passes("unit.none-skipped", "unit.none-flaky", "unit.run-here")
    assert [(test.name, test.outcome) for test in judged.facts.unit_tests] == [("a", "passed")]


@pytest.mark.parametrize("line", ["[INFO] Tests are skipped.", "[INFO] Tests run: 0, Failures: 0, Errors: 0, Skipped: 0"])
def test_one_modules_tests_do_not_cover_for_anothers(tmp_path, line):
    judge(tmp_path, writes(PASSES, f"print({line!r})")).fails("unit.none-skipped", saying="ran none of its", severity="warning")


def test_each_rule_has_its_severity(tmp_path):
    tests = '<testcase name="a"><failure/></testcase><testcase name="b"><skipped/></testcase>'
    write(tmp_path, {"earlier.xml": f'<testsuite>{tests}<testcase name="c"><flakyFailure/></testcase></testsuite>'})
    mixed = judge(tmp_path, {"junit": "earlier.xml"})
    assert mixed.fails("unit.tests-pass", severity="error") == mixed.cause
    mixed.fails("unit.none-skipped", saying="1 of 3", severity="warning")
    mixed.fails("unit.none-flaky", saying="test c ", severity="warning")
    mixed.fails("unit.run-here", severity="note")
    judge(tmp_path, writes(PASSES, "exit(3)")).fails("unit.runner-succeeds", saying="status 3", severity="error")
    judge(tmp_path, writes("<html/>")).fails("unit.report-readable", saying="<html>", severity="error")
    judge(tmp_path, writes("<testsuite/>")).fails("unit.some-ran", severity="error")


def test_a_pytest_in_layer_1_does_not_run_the_layers_again(project):
    project.server()
    project.write("test_logic.py", "def test_a(): pass")
    project.configure('unit = { command = ["pytest", "-p", "no:langsmith_plugin", "--junitxml=unit.xml"], junit = "unit.xml" }')
    ran = project.check("-m", "layer1")
    assert (ran.status, [test.name for test in ran.target().facts.unit_tests]) == (0, ["test_a"]), ran


UNIT_TEST = "import pytest\ndef test_unit(): pass\n"
LAYER_TEST = "@pytest.mark.layer2\nasync def test_through_mcp(mcp_client): pass\n"


def without_our_plugin(folder, source, *arguments):
    write(folder, {"test_it.py": source})
    return judge(folder, PYTEST_WITH_XML | {"command": [*PYTEST_WITH_XML["command"], *arguments]})


def test_a_pytest_without_our_plugin_is_not_blamed_for_the_layers_tests(tmp_path):
    judged = without_our_plugin(tmp_path, UNIT_TEST + LAYER_TEST)
    assert_found(judged, {})
    assert [test.outcome for test in judged.facts.unit_tests] == ["passed", "skipped"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (UNIT_TEST + LAYER_TEST + "def test_wrong(): assert 0", {"unit.tests-pass": "test_wrong"}),
        (UNIT_TEST + LAYER_TEST + "def test_lacks(database): pass", {"unit.tests-pass": "test_lacks"}),
        ("import pytest\n" + LAYER_TEST, {"unit.some-ran": "no unit test ran"}),
    ],
)
def test_the_layers_tests_hide_no_fault_of_the_unit_tests(tmp_path, source, expected):
    assert_found(without_our_plugin(tmp_path, source), expected)


@pytest.mark.parametrize("argument", ["-x", "--strict-markers", "-Werror"])
def test_a_run_that_the_layers_tests_cut_short_cannot_be_judged(tmp_path, argument):
    judged = without_our_plugin(tmp_path, f"import pytest\n{LAYER_TEST}{UNIT_TEST}", argument)
    judged.fails("unit.possible", "(?s)does not have our plugin.*--confcutdir")
    assert judged.verdict == "error"


def test_the_layers_tests_hide_no_later_step_of_a_script(tmp_path):
    write(tmp_path, {"test_it.py": UNIT_TEST + LAYER_TEST})
    script = shlex.join(PYTEST_WITH_XML["command"]).replace("{python}", sys.executable) + " && false"
    assert judge(tmp_path, PYTEST_WITH_XML | {"command": ["sh", "-c", script]}).verdict == "error"


def test_the_layers_tests_hide_no_shortfall_in_coverage(tmp_path):
    says = "def pytest_terminal_summary(): print('FAIL Required test coverage of 90% not reached. Total coverage: 40.00%')"
    write(tmp_path, {"conftest.py": says})
    assert without_our_plugin(tmp_path, UNIT_TEST + LAYER_TEST).verdict == "error"


def test_a_conftest_that_imports_us_is_named_and_the_advice_works(tmp_path):
    hides_us = "import sys; sys.modules.pop('mcp_layers', None); sys.path[:] = []; import mcp_layers"
    write(tmp_path, {"conftest.py": hides_us, "pytest.ini": "", "tests/unit/test_a.py": UNIT_TEST})
    without_our_plugin(tmp_path, "").fails("unit.possible", "No module named 'mcp_layers'")
    assert_found(without_our_plugin(tmp_path, "", "tests/unit", "--confcutdir=tests/unit"), {})
