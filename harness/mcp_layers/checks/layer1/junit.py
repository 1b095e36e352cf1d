"""Reads JUnit XML, in the dialects of Surefire, Gradle, pytest, Jest, Vitest, Node and Go."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from mcp_layers.model.problem import clip
from mcp_layers.model.result import UnitTest
from mcp_layers.runtime.log import error_line, without_colours

# XML forbids these, but Node writes them.
_CONTROL = re.compile(rb"\x1b\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f]")
_PLACE = re.compile(r"(?<![^\s(])(?:file://)?([^\s():]{1,300}\.[a-z]{1,6}):(\d+)")
_HOLDS_TESTS = re.compile(r"(?:^|/)(?:test_[^/]*|tests?)\.|[._](?:test|spec)\.|(?:Tests?|IT)\.")
_SAYS_NOTHING = ("", "failed", "error", "collection failure", "test failure", "no test result found", "build error")
_TEST_FILE = re.compile(r"(?:(?:/|[A-Z]:\\).*|(?:\S*[/\\])?(?:test(?:[-/\\]\S*)?|\S*[._-](?:test|spec)))\.[cm]?[jt]sx?")


class Unreadable(Exception):
    pass


@dataclass(frozen=True)
class ReportedTest:
    test: UnitTest
    trace: str = ""
    flaky: bool = False
    """It failed, and passed when the runner tried again."""
    unreached: bool = False
    """The runner stopped before its turn."""

    @property
    def name(self) -> str:
        return self.test.title

    @property
    def place(self) -> str:
        """Where it failed: the first line of a test file that its message or its trace names."""
        named = _PLACE.findall(f"{self.test.message}\n{self.trace[:20_000]}")
        return next((f"{file}:{line}" for file, line in named if _HOLDS_TESTS.search(file) and "node_modules" not in file), "")


@dataclass(frozen=True)
class Report:
    cases: list[ReportedTest]
    admits_failure: bool
    """A suite counts a failure, or holds one outside its cases."""


def read(xml: bytes) -> Report:
    if b"\0" not in xml[:4]:  # In UTF-16 these bytes are parts of other characters.
        xml = _CONTROL.sub(b"", xml)
    try:
        root = fromstring(xml.lstrip(), forbid_entities=True, forbid_external=True)
    except DefusedXmlException:
        raise Unreadable("it declares entities, which are never expanded") from None
    except (ParseError, ValueError, LookupError) as error:
        raise Unreadable(str(error)) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag not in ("testsuites", "testsuite"):
        raise Unreadable(f"its root is <{root.tag}>, not <testsuites> or <testsuite>")
    suites = [*root.iter("testsuites"), *root.iter("testsuite")]
    admits = any(
        _number(suite.get(f"{kind}s")) or suite.find(kind) is not None for suite in suites for kind in ("failure", "error")
    )
    cases = list(_cases(root, vitest=admits and root.get("name") == "vitest tests"))
    if any(suite.get("name") == "pytest" for suite in suites):
        # pytest's names are unique, and it files each try that was followed by another as if it had passed.
        tries = Counter(case.name for case in cases)
        counted = sum(_number(suite.get("tests")) for suite in root.iter("testsuite"))
        cases = [replace(case, flaky=True) if tries[case.name] > 1 and counted < len(cases) else case for case in cases]
    return Report(cases, admits)


def is_test_file(name: str) -> bool:
    """Node reports a file in which it saw no test as a test with the file's name."""
    return bool(_TEST_FILE.fullmatch(name))


def merged(cases: Iterable[ReportedTest], *, retried: bool = False) -> list[ReportedTest]:
    """One case for each name, with its worst outcome. Surefire can file a test twice, and Jest lets two share a title.

    With `retried`, the runner is known to have tried its failures again, so a failure and a pass make a flaky test.
    """
    tries: dict[str, list[ReportedTest]] = {}
    for case in cases:
        tries.setdefault(case.name, []).append(case)
    return [_one_of(namesakes, retried) for namesakes in tries.values()]


def _one_of(namesakes: list[ReportedTest], retried: bool) -> ReportedTest:
    worst = max(namesakes, key=_badness)
    passed = [case for case in namesakes if case.test.outcome == "passed"]
    return replace(passed[0], flaky=True) if retried and passed and worst.test.outcome == "failed" else worst


def _badness(case: ReportedTest) -> tuple[int, bool]:
    return ("skipped", "passed", "failed").index(case.test.outcome), case.flaky


def _cases(root: Element, *, vitest: bool) -> Iterator[ReportedTest]:
    pending: list[tuple[Element, tuple[str, ...]]] = [(root, ())]
    while pending:
        element, suites = pending.pop()
        if element.tag == "testcase":
            case = _case(element, suites)
            # After a bail, Vitest files the rest as passed in no time at all.
            if vitest and case.test.outcome == "passed" and element.get("time") == "0":
                case = ReportedTest(
                    case.test.model_copy(update={"outcome": "skipped", "message": "it never ran"}), unreached=True
                )
            yield case
        else:
            inner = (*suites[-9:], element.get("name", "")) if element.tag == "testsuite" else suites
            pending += [(child, inner) for child in reversed(element)]


def _case(element: Element, suites: tuple[str, ...]) -> ReportedTest:
    name, suite = element.get("name", "").strip(), element.get("classname", "").strip()
    # Node calls every class "test", and jest-junit repeats the name.
    if suite in ("test", name):
        suite = " > ".join(part for part in suites if part != "undefined" and not name.startswith(part))
    tags = {child.tag: child for child in reversed(element)}
    failure, skip = tags.get("failure", tags.get("error")), tags.get("skipped")
    outcome: Literal["passed", "failed", "skipped"] = "passed"
    message = trace = ""
    # Node reports a failing "todo" test as both, and does not count it as failed.
    if failure is not None and (skip is None or skip.get("type") != "todo"):
        trace = without_colours(failure.text or "").strip()
        outcome, message = "failed", _telling(without_colours(failure.get("message", "")), trace)
    elif skip is not None or element.get("status") in ("notrun", "skipped", "disabled"):
        outcome, message = "skipped", "" if skip is None else _reason(skip)
    elif element.get("status") in ("fail", "failed"):
        outcome = "failed"
    elif element.get("classname") == "test" and not suites and is_test_file(name):
        outcome, message = "skipped", "the file reported no test"
    test = UnitTest(
        suite=suite,
        name=name or "(unnamed)",
        outcome=outcome,
        message=clip(message.strip()),
        seconds=_number(element.get("time")),
    )
    return ReportedTest(test, trace, flaky=outcome == "passed" and not tags.keys().isdisjoint(("flakyFailure", "flakyError")))


def _reason(skip: Element) -> str:
    message = skip.get("message", "")
    return _telling("", (skip.text or "") if message.lower() in ("", "skipped", "true") else message)


def _telling(message: str, trace: str) -> str:
    lines = [line.strip() for line in trace.splitlines() if line.strip() and not line.strip().startswith(("=== ", "--- ", "at "))]
    if "\nCaused by: " in trace:
        return error_line(trace)
    if message.strip().lower() not in _SAYS_NOTHING:
        return " ".join(message.split())
    # Jest puts the values on the lines after the error.
    values = [line for line in lines[:8] if line.startswith(("Expected", "Received"))]
    # Go mixes a test's errors with what it logged before them.
    said = [line for line in reversed(lines) if re.match(r"\S+\.go:\d+: ", line)]
    return " ".join([error_line(trace) or next(iter([*said, *lines]), message), *values])


def _number(text: str | None) -> float:
    with suppress(ValueError):
        # Old Surefire groups thousands.
        if math.isfinite(number := float((text or "0").replace(",", ""))):
            return number
    return 0
