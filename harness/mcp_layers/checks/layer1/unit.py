"""The server's own tests pass, and there is proof that some ran."""

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

from mcp_layers.checks.layer1 import junit, output
from mcp_layers.checks.layer1.strays import as_skipped, is_stray, without_strays
from mcp_layers.engine.registry import check, rule
from mcp_layers.model.problem import Problem, clip
from mcp_layers.model.result import Evidence, Rank
from mcp_layers.runtime.backend import XML_LIMIT, UnitRun
from mcp_layers.runtime.log import last_line, telling_line

if TYPE_CHECKING:
    from mcp_layers.engine.target import TargetRun

_AFTER_FAILED_TESTS = {"layer": "layer1", "rank": Rank.CONSEQUENCE}
RUNNER = rule("unit.runner-succeeds", "The test runner ends in time, with status 0.", **_AFTER_FAILED_TESTS)
REPORT = rule("unit.report-readable", "The JUnit XML is there, is from this run, and can be read.", **_AFTER_FAILED_TESTS)
SOME_RAN = rule("unit.some-ran", "At least one unit test runs.", **_AFTER_FAILED_TESTS)
SKIPPED = rule("unit.none-skipped", "No unit test is skipped.", layer="layer1", severity="warning")
FLAKY = rule("unit.none-flaky", "No unit test needs a second try to pass.", layer="layer1", severity="warning")
EARLIER = rule("unit.run-here", "The unit tests run as part of this check.", layer="layer1", severity="note")

_MOST_FINDINGS = 200


@check("unit.tests-pass", layer="layer1", when=lambda target: target.has_unit_tests)
async def tests_pass(run: "TargetRun") -> AsyncIterator[Problem]:
    """The server's own tests pass."""
    unit = await run.backend.unit_tests()
    reports, unreadable = _read(unit)
    found = junit.merged(case for report in reports for case in report.cases)
    unit, cases = without_strays(unit, found)
    run.facts.unit_tests = [case.test for case in cases] + [as_skipped(case) for case in found if is_stray(case)]
    failures = list(_failures(cases))
    admitted = len(cases) == len(found) and any(report.admits_failure for report in reports)
    doubt = _doubt(unit, cases, unreadable, admitted) if not failures or unit.status is None else None
    for problem in [*failures, *filter(None, [doubt]), *_remarks(unit, cases)]:
        yield problem


def _read(unit: UnitRun) -> tuple[list[junit.Report], str]:
    if sum(map(len, unit.reports.values())) > XML_LIMIT:
        return [], f"it is larger than the limit of {XML_LIMIT >> 20} MiB"
    reports, unreadable = [], ""
    for path, xml in unit.reports.items():
        try:
            reports.append(junit.read(xml))
        except junit.Unreadable as error:
            unreadable = unreadable or f"{path.name}: {error}"
    return reports, unreadable


def _failures(cases: list[junit.Case]) -> Iterator[Problem]:
    failed = [case for case in cases if case.test.outcome == "failed"]
    count = f" ({len(failed)} of {len(cases)} tests failed)" if len(failed) > 1 else ""
    for case in failed[:_MOST_FINDINGS]:
        yield Problem(
            subject=case.name,
            message=f"the unit test {case.name} fails{count}",
            actual=case.test.message,
            evidence=Evidence(detail=clip(case.trace, 20_000)),
        )
    # A finding of their own, so that a baseline of the first ones does not hide them.
    if rest := len(failed[_MOST_FINDINGS:]):
        yield Problem(subject=f"{rest} more", message=f"{rest} more unit tests fail")


def _doubt(unit: UnitRun, cases: list[junit.Case], unreadable: str, admitted: bool) -> Problem | None:
    """The first reason why a run in which no test failed is still no pass."""

    def problem(check: str, message: str, actual: str, hint: str = "") -> Problem:
        return Problem(check=check, message=message, actual=actual, hint=hint, evidence=Evidence(log=unit.log[-20_000:]))

    none_ran = "" if cases else output.none_ran(unit.log)
    if unit.status is None:
        hint = "Raise `unit.timeout` if the tests need longer."
        return problem(RUNNER, f"`{unit.command}` did not finish in time", last_line(unit.log), hint)
    # Some runners say with their status that they found no test, but an error in the log is a better clue.
    if unit.status and not (none_ran and output.none_ran(telling_line(unit.log))):
        how = f"was killed by signal {-unit.status}" if unit.status < 0 else f"ended with status {unit.status}"
        though = ", though no test failed" if cases else ""
        return problem(RUNNER, f"`{unit.command}` {how}{though}", output.why_it_failed(unit.log))
    if sign := output.cut_short(unit.log):
        return problem(RUNNER, f"`{unit.command}` ended before pytest had finished", sign)
    if none_ran:
        return problem(SOME_RAN, "no unit test ran", none_ran)
    if unreadable:
        return problem(REPORT, "the JUnit XML cannot be read", unreadable)
    if unit.unmet and unit.stale and not unit.reports:
        hint = "Make the runner write it on every run. Gradle needs `cleanTest test`."
        return problem(REPORT, "the JUnit XML is stale: this run did not write it", f"{unit.stale[0]} is from before", hint)
    if unit.unmet:
        hint = "`junit` is relative to the target's `cwd`, and the runner must be told to write there."
        return problem(REPORT, "the JUnit XML is missing", f"nothing new matches {', '.join(unit.unmet)}", hint)
    if admitted:
        return problem(REPORT, "the JUnit XML counts a failure, but names no failed test", telling_line(unit.log))
    if unit.patterns and all(case.test.outcome == "skipped" for case in cases):
        return problem(SOME_RAN, "no unit test ran", f"all {len(cases)} were skipped" if cases else "the XML lists no test")
    return None


def _remarks(unit: UnitRun, cases: list[junit.Case]) -> Iterator[Problem]:
    skipped = [case.name for case in cases if case.test.outcome == "skipped"]
    if 0 < len(skipped) < len(cases):
        yield Problem(
            check=SKIPPED, message=f"{len(skipped)} of {len(cases)} unit tests were skipped", actual=", ".join(skipped[:20])
        )
    for case in cases:
        if case.flaky:
            yield Problem(check=FLAKY, subject=case.name, message=f"the unit test {case.name} passed only when it was run again")
    if cases and not unit.command:
        yield Problem(
            check=EARLIER,
            message="no unit test was run: the results are those of an earlier job",
            actual=", ".join(unit.patterns),
        )
