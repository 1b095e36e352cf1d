"""`mcp-layers snapshot`: a run of the contract check alone, which saves instead of comparing."""

import argparse
import os
import tempfile
from pathlib import Path

from mcp_layers.cli import check
from mcp_layers.model.result import TargetResult
from mcp_layers.options import OPTIONS
from mcp_layers.report import files, terminal
from mcp_layers.report.text import lines

_MOST_CHANGES_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("config", "url", "target"):
        parser.add_argument(f"--{name}", **OPTIONS[name])


def run(arguments: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="mcp-layers-") as folder:
        # It is no verdict on the server, so the last run's reports stay.
        path = Path(folder, "result.json")
        reports = [f"--mcp-json={path}", f"--mcp-html={os.devnull}", f"--mcp-junit={os.devnull}"]
        arguments.pytest_arguments += ["--mcp-snapshot", "--mcp-no-gate", "-k", "contract.kept", "-q", *reports]
        status = check.run(arguments)
        if not path.exists():
            return status
        result = files.read(path)
    failed = [target for target in result.targets if target.cause]
    if failed:
        print(terminal.summary(result.model_copy(update={"targets": failed}), colour=False, width=terminal.screen_width()))
    for target in result.targets:
        if not any(item.check == "contract.kept" and item.outcome == "deselected" for item in target.items):
            print(*lines(f"{target.name}: {_outcome(target)}"), sep="\n")
    return status


def _outcome(target: TargetResult) -> str:
    saved = next((finding for finding in target.findings if finding.check == "contract.saved"), None)
    if not saved:
        why = target.cause.message if target.cause else target.facts.unavailable or "it ignores contract.kept"
        return f"nothing was saved: {why}"
    changes = sorted(saved.evidence.detail.splitlines(), key=lambda line: not line.startswith("breaking"))
    shown = [saved.message, *changes[:_MOST_CHANGES_SHOWN]]
    if len(changes) > _MOST_CHANGES_SHOWN:
        shown.append(f"and {len(changes) - _MOST_CHANGES_SHOWN} more")
    return "\n  ".join(shown)
