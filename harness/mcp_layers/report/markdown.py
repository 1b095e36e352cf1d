"""The summary for a CI job's page or a pull request."""

import re
from collections.abc import Iterator

from mcp_layers.model.problem import clip
from mcp_layers.model.result import STAGES, Finding, Result, Table, TargetResult
from mcp_layers.report import clients, sections, wording
from mcp_layers.report.text import lines, plain

# GitHub drops a step's summary that is over 1 MiB.
_LIMIT = 900_000
_ERRORS_SHOWN = 50
_WARNINGS_SHOWN = 10
_ROWS_SHOWN = 100
_MARKS = {"passed": "✅", "failed": "❌", "error": "⚠️", "incomplete": "⚠️", "not_run": "➖"}


def render(result: Result) -> str:
    mark = _MARKS["passed" if result.passed else "not_run" if wording.is_empty_shard(result) else "failed"]
    blocks = [
        f"## {mark} mcp-layers, {wording.outcome(result)}",
        *([f"**{fault}**"] if (fault := wording.run_fault(result)) else []),
        *([f"{wording.title(result)}{wording.covered(result)}."] if result.passed else []),
        *filter(None, [_overview(result), _clients(result)]),
        *wording.run_notes(result),
        *(_cause(target, target.cause) for target in result.targets if target.cause),
        *(table for target in result.targets for table in _for_review(target)),
        *filter(None, map(_about, result.targets)),
    ]
    size = 0
    for number, block in enumerate(blocks):
        size += len(block.encode()) + 2
        if size > _LIMIT:
            blocks[number:] = ["The rest is in the HTML report."]
            break
    return "\n\n".join(blocks) + "\n"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    """Only code is safe from links, mentions and HTML in every renderer."""
    text = plain(text)
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _cell(text: str) -> str:
    return _code(text).replace("|", r"\|") if text else ""


def _code_block(rows: list[str]) -> str:
    text = "\n".join(rows)
    fence = _fence(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |" for cells in (headings, *rows))
    return "\n".join([head, "|---" * len(headings) + "|", *body])


def _overview(result: Result) -> str:
    rows = []
    for target in wording.asked_for(result):
        cells = (f"**{text}**" if (text := wording.cell(target, stage)).isupper() else text for stage in STAGES)
        rows.append([f"{_MARKS[target.verdict]} {_cell(target.name)}", *cells])
    return _table(["target", *wording.COLUMNS.values()], rows) if rows else ""


def _clients(result: Result) -> str:
    rows = [[_cell(row.target), _cell(row.client), *row.words] for row in clients.rows(result.targets)]
    return _table(["target", "client", *clients.STEPS.values()], rows) if rows else ""


def _cause(target: TargetResult, cause: Finding) -> str:
    verdict, advice = wording.headline(target)
    rows = [plain(f"{cause.check}: {cause.message}")]
    for label, text in wording.fields(cause, target).items():
        rows += (f"{'' if number else label:<10}{row}" for number, row in enumerate(lines(text)))
    others = wording.denials(target)[1:]
    rows += (f"error     {clip(plain(f'{other.check}: {other.message}'), 300)}" for other in others[:_ERRORS_SHOWN])
    if len(others) > _ERRORS_SHOWN:
        rows.append(f"error     and {len(others) - _ERRORS_SHOWN} more in the HTML report")
    return f"### {_code(target.name)}{verdict.removeprefix(target.name).rstrip('.')}\n\n{advice}\n\n{_code_block(rows)}"


def _for_review(target: TargetResult) -> Iterator[str]:
    for section in sections.of(target).values():
        for part in section.parts:
            if isinstance(part, Table) and part.for_review:
                shown = [part.columns, *part.rows[:_ROWS_SHOWN]]
                headings, *rows = ([_cell(clip(text, 300)) for text in row] for row in shown)
                yield f"### {_code(f'{target.name}: {part.caption or section.title}')}\n\n{_table(headings, rows)}"
                if len(part.rows) > _ROWS_SHOWN:
                    yield f"The HTML report has {len(part.rows) - _ROWS_SHOWN} more."


def _about(target: TargetResult) -> str:
    warnings = wording.warnings(target)
    rows = [f"{label:<10}{plain(section.line)}" for label, section in sections.of(target).items()]
    rows += (f"warning   {clip(plain(f'{finding.check}: {finding.message}'), 300)}" for finding in warnings[:_WARNINGS_SHOWN])
    if len(warnings) > _WARNINGS_SHOWN:
        rows.append(f"warning   and {len(warnings) - _WARNINGS_SHOWN} more in the HTML report")
    return f"{_code(target.name)}\n\n{_code_block(rows)}" if rows else ""
