"""The baseline file: the findings that a project has accepted for now."""

import json
from collections.abc import Iterable
from pathlib import Path

from mcp_layers.model.result import FORMAT, Accepted, Finding, Record, Result, TargetResult
from mcp_layers.report import files
from mcp_layers.report.files import BadFile

__all__ = ["BadFile", "acceptable", "entries", "read", "write"]


class _Baseline(Record):
    accepted: list[Accepted]


def read(path: Path) -> list[Accepted]:
    return files.load(path, _Baseline, "baseline", holds="accepted").accepted


def write(path: Path, accepted: Iterable[Accepted]) -> None:
    """Sorted, and an entry a line, so that a change reads well in a review."""
    unique = {(entry.target, entry.check, entry.subject): entry for entry in accepted}
    rows = ",".join(f"\n    {json.dumps(unique[key].model_dump(), ensure_ascii=False)}" for key in sorted(unique))
    files.save(path, f'{{\n  "format": {FORMAT},\n  "accepted": [{rows}\n  ]\n}}\n')


def acceptable(finding: Finding) -> bool:
    """Only a fault of a server that runs can be lived with. The rest means that nothing was judged."""
    if not finding.item or finding.layer == "setup":
        return False
    return finding.effect in ("fails", "accepted") or (finding.effect == "none" and finding.severity != "note")


def entries(result: Result) -> list[Accepted]:
    """What the run found, and what its own baseline held that the run could not show to be gone."""
    accepted = []
    for target in result.targets:
        accepted += [entry for entry in target.baseline if not _stale(entry, target)]
        accepted += [
            Accepted(target=target.name, check=finding.check, subject=finding.subject, layer=finding.layer)
            for finding in target.findings
            if acceptable(finding)
        ]
    return accepted


def _stale(entry: Accepted, target: TargetResult) -> bool:
    named = f"{entry.check} for {entry.subject}" if entry.subject else entry.check
    return any((finding.check, finding.subject) == ("baseline.current", named) for finding in target.findings)
