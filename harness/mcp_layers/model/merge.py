"""Joins the results of shards, or of layers run as separate jobs, and judges them as one run."""

from collections.abc import Callable, Mapping

from mcp_layers.model.result import Facts, Finding, Item, Outcome, Result, Shard, TargetResult
from mcp_layers.model.settings import Gate
from mcp_layers.model.verdict import judge

# An item that several jobs planned takes the first of their outcomes in this order, so one job's pass never covers for another.
_WORST_FIRST: tuple[Outcome, ...] = ("failed", "error", "missing", "blocked", "passed", "skipped", "deselected")
_MOST_SHARDS = 10_000


class NotOneRun(Exception):
    """The results are not parts of one run. The message is one line for the user."""


def merge(results: Mapping[str, Result], required: Gate | None = None) -> Result:
    """`results` are by the names of their files. Every result's gate applies, and `required` too."""
    _refuse_mismatch(results)
    parts = list(results.values())
    gate = _strictest([gate for gate in (required, *(part.gate for part in parts)) if gate])
    by_name: dict[str, list[TargetResult]] = {name: [] for name in parts[0].all_targets}
    for part in parts:
        for target in part.targets:
            by_name.setdefault(target.name, []).append(target)
    missing = _missing_shards(parts)
    targets = [judge(_joined(name, same) if same else _absent(name, missing), gate) for name, same in by_name.items()]
    # A job that was narrowed without saying what it left out cannot be made whole by the others.
    partial = _narrowed(targets) or any(part.partial and not _narrowed(part.targets) for part in parts)
    return parts[0].model_copy(
        update={
            "partial": partial,
            "targets": targets,
            "started": min(part.started for part in parts),
            "seconds": sum(part.seconds for part in parts),
            "versions": _versions(parts),
            "gate": gate,
            "shard": None,
            "missing_shards": missing,
        }
    )


def _refuse_mismatch(results: Mapping[str, Result]) -> None:
    def must_agree(trait: Callable[[Result], str], meaning: str) -> None:
        (first, one), *others = [(name, said) for name, result in results.items() if (said := trait(result))] or [("", "")]
        for name, other in others:
            if other != one:
                raise NotOneRun(f"{first} and {name} {meaning}: {one}, and {other}")

    for name, result in results.items():
        if result.missing_shards:
            raise NotOneRun(f"{name} is itself a merge that lacks a shard: give the shards' own results instead")
        if result.shard and not 1 <= result.shard.index <= result.shard.count <= _MOST_SHARDS:
            raise NotOneRun(f"{name} says that it is shard {result.shard.index}/{result.shard.count}, which cannot be")
    different = "come from different configurations"
    must_agree(lambda result: f"the targets [{', '.join(sorted(result.all_targets))}]", different)
    must_agree(lambda result: result.config_digest and f"digest {result.config_digest[:12]}", different)
    must_agree(lambda result: f"{result.shard.count} shards" if result.shard else "", "split the targets differently")


def _strictest(gates: list[Gate]) -> Gate:
    models = {gate.model for gate in gates}
    return Gate(
        layers=sorted({layer for gate in gates for layer in gate.layers}),
        model="live" if "live" in models else "replayed" if "replayed" in models else None,
        verified=max((gate.verified for gate in gates if gate.verified), default=None),
        lines=max((gate.lines for gate in gates if gate.lines), default=None),
        tool_tokens=min((gate.tool_tokens for gate in gates if gate.tool_tokens), default=None),
    )


def _missing_shards(parts: list[Result]) -> list[Shard]:
    given = {part.shard.index: part.shard.count for part in parts if part.shard}
    count = max(given.values(), default=0)
    return [Shard(index=index, count=count) for index in range(1, count + 1) if index not in given]


def _joined(name: str, same: list[TargetResult]) -> TargetResult:
    items: dict[str, Item] = {}
    findings: list[Finding] = []
    facts = Facts()
    for target in same:
        for item in target.items:
            # Without the file, whose path depends on where pytest was started.
            key = item.id.partition("::")[2] if f"::{item.layer}::" in item.id else item.id
            items[key] = min(items.get(key, item), item, key=lambda item: _WORST_FIRST.index(item.outcome))
        known = set(map(_identity, findings))
        findings += (finding for finding in target.findings if _identity(finding) not in known)
        facts.absorb(target.facts)
    # An id without a test is a file that one job did not collect, and another may have.
    collected = {key.partition("::")[0] for key in items if "::" in key}
    items = {key: item for key, item in items.items() if key.removesuffix(f" {item.layer}") not in collected}
    baseline = {(entry.check, entry.subject): entry for target in same for entry in target.baseline}
    ignored = {layer: checks for target in same for layer, checks in target.ignored.items()}
    return TargetResult(
        name=name, items=list(items.values()), findings=findings, facts=facts, baseline=list(baseline.values()), ignored=ignored
    )


def _identity(finding: Finding) -> tuple[str, ...]:
    return finding.check, finding.subject, finding.effect, finding.item


def _absent(name: str, missing: list[Shard]) -> TargetResult:
    """A configured target that no result holds."""
    shards = " or ".join(f"{shard.index}/{shard.count}" for shard in missing[:10])
    finding = Finding(
        check="run.merged",
        layer="setup",
        severity="error",
        effect="incomplete",
        item=name,
        message=f"none of the merged results holds {name}",
        actual=f"there is no result from shard {shards}" if missing else "no job selected it",
        hint="Keep each job's result also when the job fails, and give them all to `mcp-layers merge`.",
    )
    return TargetResult(name=name, findings=[finding])


def _narrowed(targets: list[TargetResult]) -> bool:
    return any(item.outcome == "deselected" for target in targets for item in target.items)


def _versions(parts: list[Result]) -> dict[str, str]:
    names = dict.fromkeys(name for part in parts for name in part.versions)
    return {name: ", ".join(dict.fromkeys(part.versions[name] for part in parts if name in part.versions)) for name in names}
