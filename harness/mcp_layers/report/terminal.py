"""The end of a run in the terminal: the table, what was tested, and one cause a target."""

import unicodedata
from collections.abc import Callable, Iterator

from mcp_layers.model.problem import clip, counted
from mcp_layers.model.result import STAGES, Finding, Result, Stage, TargetResult
from mcp_layers.report import wording
from mcp_layers.report.text import lines, plain

__all__ = ["finding_text", "plain", "summary"]

_WARNINGS_SHOWN = 5
_FIELD_LINES = 12
_LOG_LINES = 15
_CODES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "33"}

Paint = Callable[[str, str], str]


def summary(result: Result, *, colour: bool, width: int) -> str:
    def paint(text: str, style: str) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if colour else text

    parts = [
        list(_table(result, paint)),
        list(_about(result, paint, width)),
        wording.run_notes(result),
        *(list(_cause(target, target.cause, paint)) for target in result.targets if target.cause),
        [paint(fault, "red")] if (fault := wording.run_fault(result)) else [],
    ]
    return "\n\n".join("\n".join(part) for part in parts if part)


def finding_text(finding: Finding) -> str:
    """What pytest shows for a failed item."""
    shown = list(_finding(finding, lambda text, _: text))
    for label, text in (("detail", finding.evidence.detail), ("log", finding.evidence.log)):
        if text.strip():
            rows = lines(text)
            # A trace starts with its point, and a log ends with it.
            shown += _labelled(label.ljust(8), rows[:_LOG_LINES] if label == "detail" else rows[-_LOG_LINES:])
    return "\n".join(shown)


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _style(target: TargetResult, stage: Stage) -> str:
    status = target.layers.get(stage)
    if status == "failed":
        return "red"
    return "yellow" if status == "error" or target.layer == stage else "green" if status == "passed" else "dim"


def _table(result: Result, paint: Paint) -> Iterator[str]:
    if not result.targets:
        return
    rows = [[(title, "bold") for title in ("target", *wording.COLUMNS.values())]]
    for target in result.targets:
        rows.append([(plain(target.name), "bold"), *((wording.cell(target, stage), _style(target, stage)) for stage in STAGES)])
    widths = [max(_columns(text) for text, _ in column) + 3 for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (paint(text, style) + " " * (width - _columns(text)) for (text, style), width in zip(row, widths, strict=True))
        yield "".join(cells).rstrip()


def _about(result: Result, paint: Paint, width: int) -> Iterator[str]:
    # Targets of which the same is true share one block.
    blocks: dict[tuple[str, ...], list[str]] = {}
    for target in result.targets:
        rows = [f"  {paint(label.ljust(8), 'dim')}  {plain(text)}" for label, text in wording.about(target).items()]
        rows += (f"  {paint('warning ', 'yellow')}  {text}" for text in _warnings(target, max(width - 12, 100)))
        if rows:
            blocks.setdefault(tuple(rows), []).append(target.name)
    for block, names in blocks.items():
        yield paint(plain(", ".join(names)), "bold")
        yield from block


def _warnings(target: TargetResult, width: int) -> Iterator[str]:
    # One noisy check must not push the others out of sight.
    by_check: dict[str, list[Finding]] = {}
    for finding in wording.warnings(target):
        if not (target.cause and (finding.check, finding.message) == (target.cause.check, target.cause.message)):
            by_check.setdefault(finding.check, []).append(finding)
    groups = list(by_check.values())
    for first, *others in groups[:_WARNINGS_SHOWN]:
        yield clip(plain(f"{first.check}: {first.message}"), width) + (f" (and {len(others)} like it)" if others else "")
    if hidden := sum(map(len, groups[_WARNINGS_SHOWN:])):
        yield f"and {hidden} more in the report"


def _cause(target: TargetResult, cause: Finding, paint: Paint) -> Iterator[str]:
    verdict, advice = wording.headline(target)
    yield f"{paint(plain(verdict), 'red' if target.verdict == 'failed' else 'yellow')} {advice}"
    first, *rest = _finding(cause, paint)
    yield f"  {first}"
    yield from rest
    if others := sum(map(wording.denies, target.findings)) - 1:
        yield paint(f"  The report has {counted(others, 'more finding')}.", "dim")


def _finding(finding: Finding, paint: Paint) -> Iterator[str]:
    yield f"{paint(plain(finding.check), 'bold')}: {plain(finding.message)}"
    for label, text in wording.fields(finding).items():
        rows = lines(text)
        yield from _labelled(paint(label.ljust(8), "dim"), rows if len(rows) <= _FIELD_LINES else [*rows[:_FIELD_LINES], "…"])


def _labelled(label: str, rows: list[str]) -> Iterator[str]:
    for number, row in enumerate(rows):
        yield f"  {' ' * 8 if number else label}  {row}".rstrip()
