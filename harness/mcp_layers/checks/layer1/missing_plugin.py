"""Tests of the layers in the pytest that layer 1 runs, where the server's environment does not have our plugin."""

import re
from dataclasses import replace

from mcp_layers.checks.layer1.junit import ReportedTest
from mcp_layers.model.result import UnitTest
from mcp_layers.runtime.backend import Unavailable, UnitRun

_NO_FIXTURE = re.compile(r"(?m)^E +(fixture 'mcp_(?:client|agent|target)' not found)$")
_NO_PLUGIN = re.compile(
    r"No module named 'mcp_layers'|'(?:layer[123]|mcp_target)' not found in `markers`"
    r"|(?m:^E .*)Unknown pytest\.mark\.(?:layer[123]|mcp_target)\b"
)
_OTHER_CAUSE = re.compile(r"stopping after \d+ failures|Interrupted: |Required test coverage of \S+ not reached")
_QUOTED = re.compile(r"'[^']*'")
_PYTEST = re.compile(r"(?:^(?:\S*/)?| -m |^(?:uv|poetry|pdm|pipenv) run (?:.* )?)pytest(?: |$)")
_TESTS_FAILED = 1
_HINT = (
    "Keep the unit tests in a folder of their own, and run only that, as in `pytest tests/unit --confcutdir=tests/unit`. "
    "Or install pytest-mcp-layers in the server's environment."
)


def is_pytest(command: str) -> bool:
    """Itself, and not a shell that starts it."""
    return bool(_PYTEST.search(_QUOTED.sub("", command)))


def is_layer_test(case: ReportedTest) -> bool:
    return bool(_NO_FIXTURE.search(case.trace))


def as_skipped(case: ReportedTest) -> UnitTest:
    return case.test.model_copy(update={"outcome": "skipped", "message": "it needs a fixture of mcp-layers"})


def without_layer_tests(unit: UnitRun, cases: list[ReportedTest]) -> tuple[UnitRun, list[ReportedTest]]:
    """Leave out the tests that lacked one of our fixtures. Raise Unavailable if ours have spoilt the run in another way."""
    own = [case for case in cases if not is_layer_test(case)]
    failures = [case for case in own if case.test.outcome == "failed"]
    if not unit.status or any(not _NO_PLUGIN.search(case.trace) for case in failures):
        return unit, own
    if len(own) < len(cases) and not failures and _status_is_from_tests_alone(unit):
        return replace(unit, status=0), own
    if sign := _NO_PLUGIN.search(unit.log) or _NO_FIXTURE.search(unit.log):
        said = sign[0].removeprefix("E").strip()
        raise Unavailable(f"the pytest of layer 1 meets code for the layers, and does not have our plugin ({said})", _HINT)
    return unit, own


def _status_is_from_tests_alone(unit: UnitRun) -> bool:
    # Behind a shell or a task runner, the status may hide a later step that failed, or that never ran.
    return is_pytest(unit.command) and unit.status == _TESTS_FAILED and not _OTHER_CAUSE.search(unit.log)
