"""The end of a run in the terminal: the table, what was tested, each cause with the other errors, and then the warnings."""

import io
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from mcp_layers.model.problem import counted
from mcp_layers.model.result import STAGES, Finding, Result, Stage, TargetResult
from mcp_layers.report import clients, sections, wording
from mcp_layers.report.text import lines, plain

# With the lines of progress above it and the report's name below, a passing run of one target then fits 20 lines.
_PASSING_LINES = 15
_WARNING_LINES = (2, 8)
_ERRORS_OF_A_CHECK = 50
_BUGS_OF_A_CHECK = 5
_LOG_LINES = 15
_LABEL = 8
_INDENT = _LABEL + 4
_ENDLESS = 100_000


def screen_width() -> int | None:
    """None in a pipe, where no line is wrapped or cut."""
    return shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else None


def summary(result: Result, *, colour: bool, width: int | None, remarks: Iterable[str] = ()) -> str:
    """`remarks`, such as where the page is, come just before the last line, which is the verdict."""
    targets = wording.asked_for(result)
    layout = _Layout(width)
    table, about = [*_overview(targets), *_clients(targets)], list(_about(targets, layout))
    causes = [list(_cause(target, layout)) for target in targets if target.cause]
    ending = list(_ending(result))
    room = _PASSING_LINES - 2 - len(table) - len(about) - len(ending) if len(targets) == 1 else _WARNING_LINES[1]
    warnings = list(_warnings(targets, layout, min(max(room, _WARNING_LINES[0]), _WARNING_LINES[1])))
    place = -1 if result.targets else len(ending)
    ending[place:place] = map(Text, remarks)
    parts = [table, about, *causes, warnings] if causes or len(targets) > 1 else [table, about + warnings]
    return _rendered(Text("\n\n").join(Text("\n").join(part) for part in [*parts, ending] if part), colour)


def finding_text(finding: Finding) -> str:
    """What pytest shows for a failed item."""
    layout = _Layout(None)
    shown = [_title(finding), *_fields(finding, None, layout)]
    for label, text in (("detail", finding.evidence.detail), ("log", finding.evidence.log)):
        if text.strip():
            rows = lines(text)
            # A trace starts with its point, and a log ends with it.
            shown += layout.labelled(label, map(Text, rows[:_LOG_LINES] if label == "detail" else rows[-_LOG_LINES:]))
    return "\n".join(row.plain for row in shown)


def _grid(headings: Iterable[str], rows: Iterable[Iterable[Text]]) -> list[Text]:
    """The lines of a table, with its columns aligned."""
    table = Table(*(Column(Text(heading)) for heading in headings), box=None, padding=(0, 3, 0, 0), header_style="bold")
    for row in rows:
        table.add_row(*row)
    drawn = [
        Text.assemble(*((part.text, part.style or "") for part in line)) for line in _console().render_lines(table, pad=False)
    ]
    for line in drawn:
        line.rstrip()
    return drawn


def _console(colour: bool = False) -> Console:
    """One that only draws. Its size is given, so that it does not ask the environment."""
    return Console(
        file=io.StringIO(),
        width=_ENDLESS,
        height=_ENDLESS,
        color_system="standard" if colour else None,
        no_color=False,
        legacy_windows=False,
        emoji=False,
    )


def _rendered(text: Text, colour: bool) -> str:
    console = _console(colour)
    with console.capture() as capture:
        console.print(text, soft_wrap=True, end="")
    return capture.get()


class _Layout:
    """Puts text beside a label. On a screen, a long line goes on under its own start."""

    def __init__(self, width: int | None) -> None:
        self._room = width and max(width - _INDENT, 40)

    def labelled(self, label: str, rows: Iterable[Text], style: str = "dim", *, wrap: bool = True) -> Iterator[Text]:
        if self._room and wrap:
            rows = [piece for row in rows for piece in row.wrap(_console(), self._room)]
        for number, row in enumerate(rows):
            line = Text.assemble("  ", (("" if number else label).ljust(_LABEL), style), "  ", row)
            line.rstrip()
            yield line

    def shortened(self, text: Text, tail: str) -> Text:
        """On a screen, as much as fits one line."""
        if self._room:
            text.truncate(max(self._room - len(tail), 30), overflow="ellipsis")
        return text.append(tail)


def _style(target: TargetResult, stage: Stage) -> str:
    status = target.layers.get(stage)
    if status == "failed":
        return "bold red"
    return "yellow" if status == "error" or target.layer == stage else "green" if status == "passed" else "dim"


def _overview(targets: list[TargetResult]) -> list[Text]:
    rows = [
        [Text(plain(target.name), "bold"), *(Text(wording.cell(target, stage), _style(target, stage)) for stage in STAGES)]
        for target in targets
    ]
    return _grid(["target", *wording.COLUMNS.values()], rows) if rows else []


def _clients(targets: list[TargetResult]) -> list[Text]:
    styles = {"passed": "green", "failed": "bold red", "error": "yellow"}
    first = 0 if len(targets) > 1 else 1
    rows = [
        [
            *[Text(plain(row.target), "bold"), Text(plain(row.client))][first:],
            *(Text(word, styles.get(state, "dim")) for state, word in zip(row.states, row.words, strict=True)),
        ]
        for row in clients.rows(targets)
    ]
    return [Text(), *_grid(["target", "client", *clients.STEPS.values()][first:], rows)] if rows else []


def _about(targets: list[TargetResult], layout: _Layout) -> Iterator[Text]:
    # Targets of which the same is true share one block.
    blocks: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for target in targets:
        facts = tuple((label, section.line) for label, section in sections.of(target).items())
        if facts:
            blocks.setdefault(facts, []).append(target.name)
    for facts, names in blocks.items():
        if len(targets) > 1:
            yield Text(plain(", ".join(names)), "bold")
        for label, text in facts:
            yield from layout.labelled(label, [Text(plain(text))])


def _cause(target: TargetResult, layout: _Layout) -> Iterator[Text]:
    verdict, advice = wording.headline(target)
    cause, *others = wording.denials(target)
    yield Text.assemble((plain(verdict), "bold red" if target.verdict == "failed" else "yellow"), " ", advice)
    yield Text.assemble("  ", _title(cause))
    yield from _fields(cause, target, layout)
    seen: Counter[str] = Counter()
    for finding in others:
        seen[finding.check] += 1
        if seen[finding.check] <= _ERRORS_OF_A_CHECK:
            place = f" ({plain(finding.place)})" if finding.place else ""
            yield from layout.labelled("error", [_title(finding).append(place)], "red")
    for check, count in seen.items():
        if count > _ERRORS_OF_A_CHECK:
            yield from layout.labelled(
                "error", [Text(plain(f"{check}: {count - _ERRORS_OF_A_CHECK} more, in the report"))], "red"
            )


def _alike_warnings(targets: list[TargetResult]) -> list[list[tuple[str, Finding]]]:
    """Return those that share a line, the gravest first, each with the name of its target.

    A check has one line, so that a noisy one does not push the others out of sight.
    Only what looks like a bug has a line for each subject.
    """
    groups: dict[tuple[str, int], list[tuple[str, Finding]]] = {}
    subjects: dict[str, dict[str, int]] = {}
    for target in targets:
        errors = {(finding.check, finding.message) for finding in wording.denials(target)}
        for finding in wording.warnings(target):
            if (finding.check, finding.message) not in errors:
                known = subjects.setdefault(finding.check, {})
                number = known.setdefault(finding.subject, len(known)) if wording.looks_like_a_bug(finding) else 0
                groups.setdefault((finding.check, min(number, _BUGS_OF_A_CHECK - 1)), []).append((target.name, finding))
    return sorted(groups.values(), key=lambda group: wording.worth(group[0][1]))


def _warnings(targets: list[TargetResult], layout: _Layout, room: int) -> Iterator[Text]:
    groups = _alike_warnings(targets)
    bugs = sum(wording.looks_like_a_bug(first) for (_, first), *_ in groups)
    shown = len(groups) if len(groups) <= max(room, bugs + 1) else max(room - 1, bugs)
    for (name, first), *others in groups[:shown]:
        title = Text.assemble(f"{plain(name)}: " if len(targets) > 1 else "", _title(first))
        elsewhere = len({other for other, _ in others} - {name})
        where = f", also in {counted(elsewhere, 'other target')}" if elsewhere else ""
        tail = f" (and {len(others)} like it{where})" if others else ""
        yield from layout.labelled("warning", [layout.shortened(title, tail)], "yellow", wrap=False)
    if hidden := sum(map(len, groups[shown:])):
        yield from layout.labelled("warning", [Text(f"and {hidden} more in the report")], "yellow")


def _ending(result: Result) -> Iterator[Text]:
    yield from (Text(plain(note)) for note in wording.run_notes(result))
    if fault := wording.run_fault(result):
        yield Text(fault, "bold red")
    elif result.targets:
        outcome = f"{wording.covered(result)} ({wording.outcome(result)}; {result.seconds:.1f} s)"
        yield Text.assemble((wording.title(result), "bold green" if result.passed else "bold red"), outcome)


def _title(finding: Finding) -> Text:
    return Text.assemble((plain(finding.check), "bold"), f": {plain(finding.message)}")


def _fields(finding: Finding, target: TargetResult | None, layout: _Layout) -> Iterator[Text]:
    for label, text in wording.fields(finding, target).items():
        # What is meant to be copied stays on one line, and a hint can hold a line of TOML.
        yield from layout.labelled(label, map(Text, lines(text)), wrap=label in ("expected", "actual", "see also"))
