"""The signs that a runner stopped before its last test. Its status does not tell: it can be 0, or that of any failed test."""

import re

from mcp_layers.checks.layer1.junit import ReportedTest
from mcp_layers.checks.layer1.missing_plugin import is_pytest
from mcp_layers.runtime.backend import UnitRun
from mcp_layers.runtime.log import last_line, telling_line

_STOPPED = re.compile(
    r"(?m)^!+ (?:_pytest\.outcomes\.(?=Exit)|(?=Interrupted: |KeyboardInterrupt)).*[^! \n]|^INTERNALERROR> \w+(?:Error|Exit)\b.*"
    r"|\bxdist: (?:maximum crashed workers reached|worker \S+ crashed).*[^= \n]"
    r"|^.+ exited before these tests had ended: .+"  # runtime/node_tests.cjs
    r"|^ +● +(?:process\.exit called with .+|Test suite failed to run\s+.+)"  # Jest
    r"|^\[ERROR\] .*The forked VM terminated without properly saying goodbye.*|^\[INFO\] \S.* \.* ?SKIPPED$"  # Maven
    r"|Process 'Gradle Test Executor \d+' finished with non-zero exit value \d+"
    r"|^=== FAIL: .+ \(unknown\)$|^FAIL\t.+ \[(?:build|setup) failed\]$"  # Go
)
_GO_PANIC = re.compile(r"(?m)^panic: .+")
_PYTEST_BEGAN = re.compile(r"(?m)^=+ test session starts =+$")
_PYTEST_ENDED = re.compile(r" in \d+\.\d+s")
_PYTEST_HAD_ENOUGH = re.compile(r"(?m)^!+ (stopping after \d+ failures) !+$")
_PYTEST_PLANNED = re.compile(r"(?m)\bcollected (?:.* / )?(\d+) (?:items?|selected) *$")
_AMID_PROGRESS = re.compile(r"(?:\A|\n)[.sxXFE]+\Z")
_UNITTEST = re.compile(r"^\S+ (?:run python\S* |run )?-m unittest(?: |$)")
_UNITTEST_ENDED = re.compile(r"\bRan \d+ tests? in ")
_FAIL_FAST = re.compile(r"(?<!\S)(?:--bail(?![= ](?:0|false))|--?fail-?fast|-D\S*skipAfterFailureCount=[1-9]|(?<=mocha )-b\b)\S*")
_FILE_COUNTS = re.compile(r"(?m)^ *Test (?:Suites:|Files) +(.*?)(?:\d+ of (\d+) total|\((\d+)\))$")


def sign(unit: UnitRun, cases: list[ReportedTest]) -> str:
    """What shows that some test never had its turn. Empty if nothing does."""
    log, failed = unit.log, any(case.test.outcome == "failed" for case in cases)
    if found := _STOPPED.search(log) or (unit.status and "\ntesting." in log and _GO_PANIC.search(log)):
        return " ".join(found[0].split()).removeprefix("[ERROR] ").lstrip("! ")
    # pytest says this even when the last failure is its last test.
    planned = _PYTEST_PLANNED.search(log)
    if (found := _PYTEST_HAD_ENOUGH.search(log)) and not (planned and int(planned[1]) == len(cases)):
        return found[1]
    if (_PYTEST_BEGAN.search(log) and not _PYTEST_ENDED.search(log)) or _AMID_PROGRESS.search(log):
        return telling_line(log) if unit.status else last_line(log)
    if not (unit.status or cases) and _lacks_its_summary(unit):
        return "it printed no summary"
    for counts in _FILE_COUNTS.finditer(log):
        if sum(map(int, re.findall(r"\d+", counts[1]))) < int(counts[2] or counts[3]):
            return " ".join(counts[0].split())
    if failed and (unreached := [case.name for case in cases if case.unreached]):
        return f"it never ran {unreached[0]}"
    if (failed or unit.status) and (flag := _FAIL_FAST.search(_commands(unit))):
        return f"{flag[0]} ends the run at a failure"
    return ""


def _commands(unit: UnitRun) -> str:
    """With the scripts that npm, pnpm or yarn says it runs."""
    return " ".join([unit.command, *re.findall(r"(?m)^[>$] (.+)", unit.log[:2000])])


def _lacks_its_summary(unit: UnitRun) -> bool:
    """A quiet runner whose first test ends the process prints nothing at all. A plugin or -qq can drop pytest's summary."""
    if is_pytest(unit.command) and "no:terminal" not in unit.command:
        return not unit.log.strip()
    if re.search(r"\bmocha\b", _commands(unit)):
        return "✔" in unit.log and not re.search(r"\d passing\b", unit.log)
    return bool(_UNITTEST.search(unit.command)) and not _UNITTEST_ENDED.search(unit.log)
