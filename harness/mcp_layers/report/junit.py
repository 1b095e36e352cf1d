"""JUnit XML, with a suite for each target and layer. It is red whenever the verdict is not a pass."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mcp_layers.model.result import STAGES, Finding, Item, Result, Stage, TargetResult
from mcp_layers.report import wording
from mcp_layers.report.terminal import finding_text
from mcp_layers.report.text import visible

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(result: Result) -> str:
    root = Element("testsuites", name="mcp-layers")
    for target in result.targets:
        for stage in STAGES:
            _add_suite(root, f"{target.name}.{stage}", list(_cases(target, stage)))
    if fault := wording.run_fault(result):
        _add_suite(root, "mcp-layers", [_case("run.complete", 0, "error", fault)])
    _count(root)
    root.set("time", f"{result.seconds:.3f}")
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_suite(root: Element, name: str, cases: list[Element]) -> None:
    if cases:
        suite = SubElement(root, "testsuite", name=visible(name))
        for case in cases:
            case.set("classname", visible(name))
        suite.extend(cases)
        _count(suite)


def _count(parent: Element) -> None:
    cases = list(parent.iter("testcase"))
    parent.set("tests", str(len(cases)))
    for attribute, tag in _COUNTS.items():
        parent.set(attribute, str(sum(case.find(tag) is not None for case in cases)))
    parent.set("time", f"{sum(float(case.get('time', 0)) for case in cases):.3f}")


def _cases(target: TargetResult, stage: Stage) -> Iterator[Element]:
    found: dict[str, list[Finding]] = defaultdict(list)
    for finding in target.findings:
        if finding.layer == stage:
            found[finding.item].append(finding)
    if stage == "layer1":
        yield from _unit_tests(target)
    for item in target.items:
        if item.layer == stage:
            yield _item(item, found.pop(item.id, []), target)
    # What is left was added by the verdict, or uncovered by an item of another layer.
    for findings in found.values():
        for finding in findings:
            yield _judged(f"{finding.check}[{finding.subject}]" if finding.subject else finding.check, 0, [finding])


def _unit_tests(target: TargetResult) -> Iterator[Element]:
    # A failed test that the baseline accepts, or that is ignored, must not turn a passing run red.
    counts = target.layers.get("layer1") != "passed"
    for test in target.facts.unit_tests:
        name = test.title
        if test.outcome == "failed" and counts:
            yield _case(name, test.seconds, "failure", test.message.strip().partition("\n")[0], test.message)
        elif test.outcome == "failed":
            yield _case(name, test.seconds, "skipped", f"failed, and accepted: {test.message}")
        else:
            yield _case(name, test.seconds, "skipped" if test.outcome == "skipped" else "", test.message)


def _item(item: Item, findings: list[Finding], target: TargetResult) -> Element:
    name = wording.item_name(item)
    if item.outcome == "passed" or any(map(wording.denies, findings)):
        return _judged(name, item.seconds, findings)
    return _case(name, item.seconds, "skipped", wording.why_not_run(item, target))


def _judged(name: str, seconds: float, findings: list[Finding]) -> Element:
    if denying := sorted(filter(wording.denies, findings), key=lambda finding: (finding.effect != "fails", finding.rank)):
        tag = "failure" if denying[0].effect == "fails" else "error"
        case = _case(name, seconds, tag, denying[0].message, "\n\n".join(map(finding_text, denying)))
        case[0].set("type", visible(denying[0].check))
    else:
        case = _case(name, seconds)
    if remarks := [finding for finding in findings if not wording.denies(finding)]:
        said = (f"{'accepted' if f.effect == 'accepted' else f.severity}: {f.check}: {f.message}" for f in remarks)
        # Jenkins and GitLab attach any file that output names in this way.
        SubElement(case, "system-out").text = visible("\n".join(said)).replace("[[ATTACHMENT|", "[ [ATTACHMENT|")
    return case


def _case(name: str, seconds: float, tag: str = "", message: str = "", text: str = "") -> Element:
    case = Element("testcase", name=visible(name), time=f"{seconds:.3f}")
    if tag:
        SubElement(case, tag, message=visible(message)).text = visible(text)
    return case
