"""The server's own tests pass, and there is proof that some ran."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from mcp_layers.checks.layer1 import early_stops, junit, output
from mcp_layers.checks.layer1.missing_plugin import as_skipped, is_layer_test, is_pytest, without_layer_tests
from mcp_layers.engine.registry import check, rule
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import Problem, clip
from mcp_layers.model.result import Evidence, Rank
from mcp_layers.runtime.backend import XML_LIMIT, UnitRun
from mcp_layers.runtime.log import last_line, telling_line

_AFTER_FAILED_TESTS = {"layer": "layer1", "rank": Rank.CONSEQUENCE}
RUNNER = rule("unit.runner-succeeds", "The test runner ends in time, with status 0.", **_AFTER_FAILED_TESTS)
REPORT = rule("unit.report-readable", "The JUnit XML is there, is from this run, and can be read.", **_AFTER_FAILED_TESTS)
SOME_RAN = rule("unit.some-ran", "At least one unit test runs.", **_AFTER_FAILED_TESTS)
SKIPPED = rule("unit.none-skipped", "No unit test is skipped.", layer="layer1", severity="warning")
FLAKY = rule("unit.none-flaky", "No unit test needs a second try to pass.", layer="layer1", severity="warning")
EARLIER = rule("unit.run-here", "The unit tests run as part of this check.", layer="layer1", severity="note")

_MOST_FINDINGS = 200


@check("unit.tests-pass", layer="layer1", when=lambda target: target.has_unit_tests)
async def tests_pass(target: TargetView) -> AsyncIterator[Problem]:
    """The server's own tests pass."""
    unit = await target.unit_tests()
    reports, unreadable = _read(unit)
    retried = unit.status == 0 and bool(output.reruns(unit.log))
    found = junit.merged((case for report in reports for case in report.cases), retried=retried)
    unit, cases = without_layer_tests(unit, found)
    target.facts.unit_tests = [case.test for case in cases] + [as_skipped(case) for case in found if is_layer_test(case)]
    failures = list(_failures(cases, unit.log))
    admitted = len(cases) == len(found) and not retried and any(report.admits_failure for report in reports)
    doubt = _unfinished(unit, cases) or (_lost_xml(unit, unreadable) if failures else _doubt(unit, cases, unreadable, admitted))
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


def _failures(cases: list[junit.ReportedTest], log: str) -> Iterator[Problem]:
    failed = [case for case in cases if case.test.outcome == "failed"]
    count = f" ({len(failed)} of {len(cases)} tests failed)" if len(failed) > 1 else ""
    for case in failed[:_MOST_FINDINGS]:
        yield Problem(
            subject=case.name,
            message=f"the unit test {case.name} fails{count}",
            place=case.place,
            actual=case.test.message,
            evidence=Evidence(detail=clip(case.trace, 20_000)),
            whole_log=log if case is failed[0] else "",
        )
    # A finding of their own, so that a baseline of the first ones does not hide them.
    if rest := len(failed[_MOST_FINDINGS:]):
        yield Problem(subject=f"{rest} more", message=f"{rest} more unit tests fail")


def _problem(unit: UnitRun, check: str, message: str, actual: str, hint: str = "") -> Problem:
    evidence = Evidence(log=unit.log[-20_000:])
    return Problem(check=check, message=message, actual=actual, hint=hint, evidence=evidence, whole_log=unit.log)


def _unfinished(unit: UnitRun, cases: list[junit.ReportedTest]) -> Problem | None:
    """The tests that never ran may fail, so whoever accepts the known failures has not accepted this."""
    hint = ""
    if unit.status is None:
        how, actual, hint = "did not finish in time", last_line(unit.log), "Raise `unit.timeout` if the tests need longer."
    elif unit.status < 0:
        how, actual = f"was killed by signal {-unit.status}", output.why_it_failed(unit.log)
    elif actual := early_stops.sign(unit, cases):
        how = "ended before pytest had finished" if "pytest" in unit.command else "ended before its last test"
        if unit.status and not cases:
            actual = "\n".join(dict.fromkeys([output.why_it_failed(unit.log), actual]))
    elif unit.status and not unit.reports and (unit.patterns or _never_got_through(unit)) and not _found_no_test(unit):
        how, actual = f"ended with status {unit.status}", output.why_it_failed(unit.log)
    else:
        return None
    return replace(_problem(unit, RUNNER, f"`{unit.command}` {how}", actual, hint), waivable=False)


def _never_got_through(unit: UnitRun) -> bool:
    """A shell passes a signal on as 128 and its number. pytest has statuses of its own for a run that did not take place."""
    return unit.status in (134, 137, 139, 143) or (is_pytest(unit.command) and unit.status in (2, 3, 4))


def _found_no_test(unit: UnitRun) -> bool:
    # Some runners say with their status that they found no test, but an error in the log is a better clue.
    return bool(output.none_ran(unit.log) and output.none_ran(telling_line(unit.log)))


def _doubt(unit: UnitRun, cases: list[junit.ReportedTest], unreadable: str, admitted: bool) -> Problem | None:
    """The first reason why a whole run in which no test failed is still no pass."""
    if unit.status and (cases or not _found_no_test(unit)):
        message = f"`{unit.command}` ended with status {unit.status}{', though no test failed' if cases else ''}"
        return _problem(unit, RUNNER, message, output.why_it_failed(unit.log))
    if not cases and (none_ran := output.none_ran(unit.log)):
        return _problem(unit, SOME_RAN, "no unit test ran", none_ran)
    if lost := _lost_xml(unit, unreadable):
        return lost
    if admitted:
        return _problem(unit, REPORT, "the JUnit XML counts a failure, but names no failed test", telling_line(unit.log))
    if unit.patterns and all(case.test.outcome == "skipped" for case in cases):
        actual = f"all {len(cases)} were skipped: {_skips(cases)}" if cases else "the XML lists no test"
        return _problem(unit, SOME_RAN, "no unit test ran", actual)
    return None


def _lost_xml(unit: UnitRun, unreadable: str) -> Problem | None:
    if unreadable:
        return _problem(unit, REPORT, "the JUnit XML cannot be read", unreadable)
    if unit.unmet and unit.stale and not unit.reports:
        message, hint = "the JUnit XML is stale: this run did not write it", "Make the runner write it on every run."
        return _problem(unit, REPORT, message, f"{unit.stale[0]} is from before", f"{hint} Gradle needs `cleanTest test`.")
    if unit.unmet:
        hint = "`junit` is relative to the target's `cwd`, and the runner must be told to write there."
        return _problem(unit, REPORT, "the JUnit XML is missing", f"nothing new matches {', '.join(unit.unmet)}", hint)
    return None


def _skips(skipped: list[junit.ReportedTest]) -> str:
    return ", ".join(f"{case.name} ({clip(case.test.message, 60)})" if case.test.message else case.name for case in skipped[:20])


def _remarks(unit: UnitRun, cases: list[junit.ReportedTest]) -> Iterator[Problem]:
    skipped = [case for case in cases if case.test.outcome == "skipped"]
    if 0 < len(skipped) < len(cases):
        yield Problem(check=SKIPPED, message=f"{len(skipped)} of {len(cases)} unit tests were skipped", actual=_skips(skipped))
    elif cases and not skipped and (line := output.module_without_tests(unit.log)):
        yield Problem(check=SKIPPED, subject="module", message="a module of the build ran none of its tests", actual=line)
    yield from _flaky(unit, cases)
    if cases and not unit.command:
        yield Problem(
            check=EARLIER,
            message="no unit test was run: the results are those of an earlier job",
            actual=", ".join(unit.patterns),
        )


def _flaky(unit: UnitRun, cases: list[junit.ReportedTest]) -> Iterator[Problem]:
    names = [case.name for case in cases if case.flaky and case.test.outcome == "passed"]
    # The log does not say how a retry ended, so it counts only when nothing failed in the end.
    log = "" if unit.status or any(case.test.outcome == "failed" for case in cases) else unit.log
    for name in (names := names or output.flaky(log)):
        yield Problem(check=FLAKY, subject=name, message=f"the unit test {name} passed only when it was run again")
    if not names and (summary := output.reruns(log)):
        yield Problem(check=FLAKY, message="a unit test passed only when it was run again", actual=summary)
