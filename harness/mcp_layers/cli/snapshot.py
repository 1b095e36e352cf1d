"""`mcp-layers snapshot`: a run of the contract's checks alone, which save instead of comparing."""

import argparse
import os
import tempfile
from pathlib import Path

from mcp_layers.cli import check
from mcp_layers.model.result import Finding, TargetResult
from mcp_layers.options import OPTIONS
from mcp_layers.report import files, terminal
from mcp_layers.report.text import lines

_CONTRACT, _CALLS = "contract.kept", "contract.same-results"
_MOST_CHANGES_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("config", "url", "target"):
        parser.add_argument(f"--{name}", **OPTIONS[name])
    parser.add_argument("--calls", action="store_true", help="also save calls and their results, which later runs replay")


def run(arguments: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="mcp-layers-") as folder:
        # It is no verdict on the server, so the last run's reports stay.
        path = Path(folder, "result.json")
        os.environ.pop("GITHUB_STEP_SUMMARY", None)
        reports = [f"--mcp-json={path}", f"--mcp-html={os.devnull}", f"--mcp-junit={os.devnull}"]
        arguments.pytest_arguments += ["--mcp-snapshot", "--mcp-no-gate", "-k", f"{_CONTRACT} or {_CALLS}", "-q", *reports]
        if arguments.calls:
            arguments.pytest_arguments.append("--mcp-snapshot-calls")
        status = check.run(arguments)
        if not path.exists():
            return status
        result = files.read(path)
    failed = [target for target in result.targets if target.cause]
    if failed:
        print(terminal.summary(result.model_copy(update={"targets": failed}), colour=False, width=terminal.screen_width()))
    for target in result.targets:
        if any(item.check == _CONTRACT and item.outcome == "deselected" for item in target.items):
            continue
        unsaved = _why_no_calls_were_saved(target, was_asked=arguments.calls)
        for outcome in [*_outcomes(target), *([f"no calls were saved: {unsaved}"] if unsaved else [])]:
            print(*lines(f"{target.name}: {outcome}"), sep="\n")
        if unsaved and target.facts.tools.get("offered"):
            status = status or 1
    return status


def _outcomes(target: TargetResult) -> list[str]:
    notes = [finding for finding in target.findings if finding.check == "contract.saved"]
    if not notes:
        why = target.cause.message if target.cause else target.facts.unavailable or f"it ignores {_CONTRACT}"
        return [f"nothing was saved: {why}"]
    return list(map(_with_its_changes, notes))


def _with_its_changes(note: Finding) -> str:
    changes = note.evidence.detail.splitlines()
    shown = [note.message, *changes[:_MOST_CHANGES_SHOWN]]
    if len(changes) > _MOST_CHANGES_SHOWN:
        shown.append(f"and {len(changes) - _MOST_CHANGES_SHOWN} more")
    return "\n  ".join(shown)


def _why_no_calls_were_saved(target: TargetResult, *, was_asked: bool) -> str:
    item = next((item for item in target.items if item.check == _CALLS), None)
    if item is None:
        return f"it ignores {_CALLS}" if was_asked else ""
    is_unsaved = item.outcome == "deselected" and not target.cause
    return item.reason if is_unsaved else ""
