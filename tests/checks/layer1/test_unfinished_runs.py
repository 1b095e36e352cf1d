"""Runs that stop early, files without tests, and tests that need a second try."""

import shutil
from pathlib import Path

import pytest
from checks.layer1.test_unit_runs import PYTEST, PYTEST_WITH_XML, assert_found, judge
from mcp_layers.report.baseline import acceptable
from runtime.backends import needs_node, write

NODE = {"command": ["node", "--test"]}
NODE_WITH_XML = {
    "command": [*NODE["command"], "--test-reporter=junit", "--test-reporter-destination={tmp}/unit.xml"],
    "junit": "{tmp}/unit.xml",
}
NODE_FILE = "const test = require('node:test'), pause = () => new Promise(done => setTimeout(done, 50)); "
OUTPUT = Path(__file__).with_name("runner_output")
REPLAY = "import shutil, sys; shutil.copytree('saved', 'out'); sys.stdout.buffer.write(open('out/log.txt', 'rb').read())"


def given(unit, *arguments):
    return unit | {"command": [*unit["command"], *arguments]}


@pytest.mark.parametrize(
    "waiver", [{"ignore": ["unit.runner-succeeds"]}, {"ignore": ["unit.tests-pass"]}, {"severity": {"unit.*": "note"}}]
)
def test_nothing_waives_a_stop_at_the_first_failure(tmp_path, waiver):
    write(tmp_path, {"test_it.py": "def test_a(): assert 0\ndef test_b(): assert 0"})
    judged = judge(tmp_path, given(PYTEST_WITH_XML, "-x"), command=["server"], **waiver)
    finding = judged.fails("unit.runner-succeeds", saying="stopping after 1 failures", severity="error")
    assert (judged.verdict, acceptable(finding)) == ("failed", False)


def test_a_first_failure_in_the_last_test_is_a_whole_run(tmp_path):
    write(tmp_path, {"test_it.py": "def test_a(): pass\ndef test_b(): assert 0"})
    assert_found(judge(tmp_path, given(PYTEST_WITH_XML, "-x")), {"unit.tests-pass": "test_b"})


def test_a_quiet_pytest_that_exits_halfway(tmp_path):
    write(tmp_path, {"test_it.py": "import os\ndef test_a(): pass\ndef test_b(): os._exit(0)"})
    assert_found(judge(tmp_path, given(PYTEST, "-q")), {"unit.runner-succeeds": "before pytest had finished"})


@pytest.mark.parametrize(("unit", "words"), [(PYTEST_WITH_XML, "test_it.test_a passed only"), (PYTEST, "1 rerun")])
def test_a_pass_on_a_rerun_is_flaky(tmp_path, unit, words):
    write(tmp_path, {"test_it.py": "tries = []\ndef test_a(): tries.append(1); assert tries[1:]\ndef test_b(): pass"})
    assert_found(judge(tmp_path, given(unit, "-p", "rerunfailures", "--reruns=2")), {"unit.none-flaky": words})


@needs_node
@pytest.mark.parametrize("unit", [NODE, NODE_WITH_XML], ids=["status", "XML"])
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", {"unit.some-ran": "it.test.js"}),
        ("test('a', () => {}); test('b', () => process.exit(0)); test('c', () => {})", {"unit.runner-succeeds": '"b", "c"'}),
        (
            "test('a', pause); test('b', async () => { await pause(); process.exit(0) })",
            {"unit.runner-succeeds": 'it.test.js exited before these tests had ended: "b"'},
        ),
        ("test('index.js', pause); test.after(() => setTimeout(process.exit, 200))", {}),
        ("test('a', () => require('assert').doesNotMatch(process.env.NODE_OPTIONS, /node_tests/))", {}),
    ],
    ids=["no test", "exits at once", "exits later", "exits after its tests", "children are not watched"],
)
def test_node(tmp_path, unit, source, expected):
    write(tmp_path, {"it.test.js": NODE_FILE + source})
    assert_found(judge(tmp_path, unit), expected)


@needs_node
def test_a_forced_exit_after_skipped_and_filtered_tests_is_a_whole_run(tmp_path):
    tests = "test('a', pause); test.skip('a2'); test.describe('s', () => { test('b', pause) }); test('c', pause)"
    write(tmp_path, {"it.test.js": NODE_FILE + tests + "; setInterval(() => {}, 1000)"})
    assert_found(judge(tmp_path, given(NODE, "--test-force-exit", "--test-name-pattern=^a")), {})


@needs_node
def test_a_helper_that_node_takes_for_a_test_is_only_skipped(tmp_path):
    write(tmp_path, {"test/it.js": NODE_FILE + "test('a', () => {})", "test/helper.js": ""})
    assert_found(judge(tmp_path, NODE_WITH_XML), {"unit.none-skipped": "helper.js (the file reported no test)"})


@pytest.mark.parametrize(
    ("run", "status", "expected"),
    [
        ("jest-exits", 0, {"unit.runner-succeeds": "process.exit called"}),
        ("jest-bails", 1, {"unit.tests-pass": "thrown", "unit.runner-succeeds": "1 of 2 total"}),
        ("jest-empty-file", 1, {"unit.runner-succeeds": "must contain at least one test"}),
        ("jest-retries", 0, {"unit.none-flaky": "flaky2"}),
        ("vitest-bails", 1, {"unit.tests-pass": "exit", "unit.runner-succeeds": "never ran", "unit.none-skipped": "js.c"}),
        ("gotestsum-reruns", 0, {"unit.none-flaky": "it.TestFlaky"}),
        ("gotestsum-panics", 1, {"unit.tests-pass": "TestExit", "unit.runner-succeeds": "unexpected call to os.Exit(0)"}),
        ("gotestsum-exits", 1, {"unit.tests-pass": "TestExit", "unit.runner-succeeds": "TestExit (unknown)"}),
    ],
)
def test_what_other_runners_wrote(tmp_path, run, status, expected):
    """runner_output/ holds the real runners' logs and XML, less their paths."""
    shutil.copytree(OUTPUT / run, tmp_path / "saved")
    judged = judge(tmp_path, {"command": ["{python}", "-c", f"{REPLAY}; exit({status})"], "junit": "out"})
    assert_found(judged, expected)
    assert not any(map(acceptable, judged.of("unit.runner-succeeds")))


@pytest.mark.parametrize("runner", [["pytest", "-qq"], ["unittest"]])
@pytest.mark.parametrize(("first", "found"), [("os._exit(0)", {"unit.runner-succeeds": "no summary"}), ("pass", {})])
def test_a_quiet_runner_that_exits_in_its_first_test(tmp_path, runner, first, found):
    write(tmp_path, {"test_it.py": f"import os, unittest\nclass TestIt(unittest.TestCase):\n    def test_a(self): {first}"})
    unit = given(PYTEST, *runner[1:]) if "pytest" in runner else {"command": ["{python}", "-m", *runner]}
    assert_found(judge(tmp_path, unit), found)


def test_our_own_report_is_not_taken_for_unit_tests(tmp_path):
    xml = '<testsuites name="mcp-layers"><testsuite><testcase name="ping.answered"/></testsuite></testsuites>'
    write(tmp_path, {"out/layer2.xml": xml})
    assert_found(judge(tmp_path, {"junit": "out"}), {"unit.report-readable": "missing"})


def test_nothing_waives_a_pytest_that_never_began(tmp_path):
    write(tmp_path, {"conftest.py": "import absent", "test_it.py": "def test_a(): pass"})
    assert not acceptable(judge(tmp_path, PYTEST).fails("unit.runner-succeeds", saying="absent"))


@pytest.mark.parametrize(
    ("log", "status", "saying"),
    [("> mocha --bail\n  1 passing\n  1 failing", 1, "--bail ends"), ("> mocha\n  ✔ adds", 0, "printed no summary")],
)
def test_a_mocha_behind_npm_that_stops_early(tmp_path, log, status, saying):
    write(tmp_path, {"log.txt": log})
    script = f"import sys; sys.stdout.buffer.write(open('log.txt', 'rb').read()); sys.exit({status})"
    assert not acceptable(judge(tmp_path, {"command": ["{python}", "-c", script]}).fails("unit.runner-succeeds", saying=saying))


def test_a_vitest_test_that_passes_in_no_time_has_run(tmp_path):
    write(tmp_path, {"unit.xml": '<testsuites name="vitest tests"><testcase name="a" time="0"/></testsuites>'})
    assert_found(judge(tmp_path, {"junit": "unit.xml"}), {"unit.run-here": "earlier job"})
