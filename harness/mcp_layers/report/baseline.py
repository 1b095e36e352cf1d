"""The baseline file: the findings that a project has accepted for now."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from mcp_layers.model.result import FORMAT, Accepted, Finding, Record, Result, TargetResult
from mcp_layers.model.verdict import judge
from mcp_layers.report import files
from mcp_layers.report.wording import STAGE_NAMES, area, denies


class _Entry(Accepted, extra="forbid"):
    """People edit this file, and a misspelt key would quietly change what an entry accepts."""


class _Baseline(Record):
    accepted: list[_Entry]


def key(entry: Accepted) -> tuple[str, str, str]:
    return entry.target, entry.check, entry.subject


def read(path: Path) -> list[Accepted]:
    return [Accepted(**dict(entry)) for entry in files.load(path, _Baseline, "baseline", holds="accepted").accepted]


def write(path: Path, accepted: Iterable[Accepted]) -> None:
    """Sorted, and an entry a line, so that a change reads well in a review."""
    unique = {key(entry): entry for entry in accepted}
    rows = ",".join(f"\n    {_row(unique[name])}" for name in sorted(unique))
    files.save(path, f'{{\n  "format": {FORMAT},\n  "accepted": [{rows}\n  ]\n}}\n')


def _row(entry: Accepted) -> str:
    always = entry.model_dump(include={"target", "check", "subject", "layer"})
    return json.dumps(always | entry.model_dump(exclude_defaults=True), ensure_ascii=False)


def acceptable(finding: Finding) -> bool:
    """Only a fault of a server that runs can be lived with. The rest means that nothing was judged."""
    if not finding.item or not finding.waivable or finding.layer == "setup":
        return False
    return finding.effect in ("fails", "accepted") or (finding.effect == "none" and finding.severity != "note")


def entries(result: Result, earlier: Sequence[Accepted], known_checks: Collection[str]) -> list[Accepted]:
    """Return what the run found, and what was accepted before that the run could not show to be gone."""
    elsewhere = set(result.all_targets) - {target.name for target in result.targets}
    accepted = [entry for entry in earlier if entry.target in elsewhere]
    for target in result.targets:
        known = {*known_checks, *(item.check for item in target.items), *(entry.check for entry in target.baseline)}
        held = [*target.baseline, *(entry for entry in earlier if entry.target == target.name)]
        accepted += [entry for entry in held if entry.check not in known]
        accepted += _not_stale([entry for entry in held if entry.check in known], target)
        # Of two entries for one fault the later is written, and that should be one which needs no options.
        accepted += sorted(_found_in(target), key=lambda entry: entry.found_with is None)
    return accepted


def _found_in(target: TargetResult) -> Iterator[Accepted]:
    items = {item.id: item for item in target.items}
    for finding in filter(acceptable, target.findings):
        entry = Accepted(target=target.name, check=finding.check, subject=finding.subject, layer=finding.layer)
        finder = items.get(finding.provoked_by or finding.item)
        if finder and finder.options:
            entry.found_by, entry.found_with = finder.check, finder.options
            if finder.options.seed is not None and target.facts.explored and target.facts.explored.in_sandbox:
                entry.found_with = finder.options.model_copy(update={"sandbox": not finder.options.soak})
        yield entry


def caveats(result: Result) -> Iterator[str]:
    """Why a run with this result's baseline may still not pass."""
    for target in result.targets:
        if lasting := [f for f in target.findings if denies(f) and not acceptable(f) and area(f) not in ("baseline", "gate")]:
            yield f"{target.name}: {lasting[0].check} cannot be accepted: {lasting[0].message}"
        elif blocked := [STAGE_NAMES[stage] for stage, status in target.layers.items() if status == "blocked"]:
            yield f"{target.name}: {blocked[0]} was blocked, so its findings are unknown. A run with --keep-going has them all."


def _not_stale(held: list[Accepted], target: TargetResult) -> list[Accepted]:
    judged = judge(target.model_copy(update={"baseline": held}))
    stale = {finding.subject for finding in judged.findings if finding.check == "baseline.current"}
    return [entry for entry in held if entry.title not in stale]
