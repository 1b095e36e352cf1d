"""What the HTML report's script is given: an outline that it shows at once, and compressed details that it opens on demand."""

import base64
import json
import shlex
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from mcp_layers.discovery import FILE_NAME
from mcp_layers.model.problem import clip, counted
from mcp_layers.model.result import STAGES, Finding, Item, Result, Stage, TargetResult
from mcp_layers.model.revisions import ALL
from mcp_layers.report import chain, clients, curl, sections, tools, wording
from mcp_layers.report.text import visible

Data = dict[str, Any]

# With the script and the styles, the page stays under 10 MB.
_PAGE_BYTES = 9_300_000
_BLOCK_BYTES = 250_000
_ROW_CHARACTERS = 240
_URGENCY = ("failed", "error", "incomplete", "passed", "not_run")


def data(result: Result) -> tuple[str, str]:
    """The outline as JSON, and the details as a line of base64 for each block."""
    targets = sorted(wording.asked_for(result), key=lambda target: _URGENCY.index(target.verdict))
    shown = [_target(target) for target in targets]
    outline = _run(result) | {"targets": shown}
    rows = [
        (target, finding, row)
        for target, seen in zip(targets, shown, strict=True)
        for finding, row in zip(target.findings, seen["findings"], strict=True)
    ]
    # The outline has yet to be told where each detail is.
    parts = sum(len(section.parts) for target in targets for section in sections.of(target).values())
    places = 2 * len(rows) + parts + sum(len(seen["tools"]) for seen in shown)
    details = _Details(_PAGE_BYTES - len(_embeddable(outline).encode()) - 25 * places)
    rows = _by_importance(rows)
    # The causes' evidence comes first, since the first screen shows it.
    for target, finding, row in rows:
        if row.get("cause"):
            row["evidence"] = details.add(_evidence(finding, target, result))
    for target, finding, row in rows:
        row["fields"] = details.add(_fields(finding, target))
    for target, seen in zip(targets, shown, strict=True):
        for run, scenario in zip(target.facts.scenarios.values(), seen["scenarios"], strict=True):
            scenario["trials"] = details.add([trial.model_dump() for trial in run.trials])
    for target, finding, row in rows:
        if "evidence" not in row and finding.evidence.model_dump(exclude_defaults=True):
            row["evidence"] = None if details.full else details.add(_evidence(finding, target, result))
    for target, seen in zip(targets, shown, strict=True):
        records, checks = {one.name: one for one in target.facts.tool_records}, {item.id: item.check for item in target.items}
        for tool in seen["tools"]:
            if tool["name"] in records:
                tool["story"] = details.add(tools.story(records[tool["name"]], checks))
    for target, seen in zip(targets, shown, strict=True):
        for label, section in sections.of(target).items():
            seen["sections"][label]["parts"] = [details.add(part.model_dump()) for part in section.parts]
    return _embeddable(outline), details.packed()


class _Details:
    """JSON lines, gzipped in blocks so that the browser unpacks only what the reader opens."""

    def __init__(self, room: int) -> None:
        self._room = room * 3 // 4
        self._blocks: list[bytes] = []
        self._lines: list[bytes] = []
        self._unpacked = 0

    @property
    def full(self) -> bool:
        return self._room < _BLOCK_BYTES // 10

    def add(self, value: Any) -> tuple[int, int] | None:
        """The value's block and line, or None if there is no room left."""
        line = _json(value).encode()
        if self._unpacked + len(line) > min(_BLOCK_BYTES, self._room):
            self._pack()
        if len(line) > self._room:
            return None
        self._lines.append(line)
        self._unpacked += len(line) + 1
        return len(self._blocks), len(self._lines) - 1

    def packed(self) -> str:
        self._pack()
        return "\n".join(base64.b64encode(block).decode() for block in self._blocks)

    def _pack(self) -> None:
        if self._lines:
            self._blocks.append(zlib.compress(b"\n".join(self._lines), 4, wbits=31))
            self._room -= len(self._blocks[-1])
            self._lines, self._unpacked = [], 0


def _by_importance(rows: list[tuple[TargetResult, Finding, Data]]) -> list[tuple[TargetResult, Finding, Data]]:
    """Causes, then the first finding of every check, then the second: one noisy check must not use up the room."""
    seen: Counter[tuple[str, str]] = Counter()

    def place(entry: tuple[TargetResult, Finding, Data]) -> tuple[bool, int, bool]:
        target, finding, row = entry
        seen[target.name, finding.check] += 1
        return not row.get("cause"), seen[target.name, finding.check], not wording.denies(finding)

    return sorted(rows, key=place)


def _run(result: Result) -> Data:
    return {
        "passed": result.passed,
        "title": wording.title(result),
        "covered": wording.covered(result),
        "partial": result.partial,
        "outcome": wording.outcome(result),
        "fault": wording.run_fault(result),
        "notes": wording.run_notes(result),
        "stages": wording.COLUMNS,
        "revisions": sorted({*ALL, *(revision for target in result.targets for revision in target.facts.revisions)}),
        **result.model_dump(include={"started", "seconds", "versions", "config"}),
    }


def _target(target: TargetResult) -> Data:
    facts = target.facts
    findings = [_row(finding) for finding in target.findings]
    cause = None
    if target.cause in target.findings and target.cause:
        findings[target.findings.index(target.cause)]["cause"] = True
        verdict, advice = wording.headline(target)
        cause = {"headline": verdict, "advice": advice, "chain": chain.links(target), **_fields(target.cause, target)}
    for stage in STAGES:
        if first := next((finding for finding in wording.denials(target) if finding.layer == stage), None):
            findings[target.findings.index(first)]["leads"] = True
    seconds = {stage: sum(item.seconds for item in target.items if item.layer == stage) for stage in STAGES}
    return {
        "name": target.name,
        "verdict": target.verdict,
        "cells": {stage: [_cell_state(target, stage), wording.cell(target, stage)] for stage in STAGES},
        "cause": cause,
        "findings": findings,
        "checks": list(_checks(target)),
        "scenarios": [
            {"item": item, "passes": [trial.passed for trial in run.trials], **run.model_dump(exclude={"trials"})}
            for item, run in facts.scenarios.items()
        ],
        "seconds": seconds,
        "slowest": [
            [wording.item_name(item), item.layer, item.seconds]
            for item in sorted(target.items, key=lambda item: -item.seconds)[:10]
            if item.seconds >= 0.01
        ],
        "clients": [[row.client, row.states, row.words] for row in clients.rows([target])],
        "sections": {label: section.model_dump(exclude={"parts"}) for label, section in sections.of(target).items()},
        "tools": tools.rows(target),
        **facts.model_dump(include={"server", "revisions", "unavailable"}),
    }


def _cell_state(target: TargetResult, stage: Stage) -> str:
    return "incomplete" if wording.cell(target, stage) == "INCOMPLETE" else target.layers.get(stage, "not_run")


def _kind(finding: Finding) -> str:
    kind = "failed" if wording.denies(finding) else "accepted" if finding.effect == "accepted" else finding.severity
    return "warning" if kind == "error" else kind


def _row(finding: Finding) -> Data:
    identity = json.dumps([finding.layer, finding.severity, finding.subject, finding.message])
    row: Data = {
        "kind": _kind(finding),
        "worth": wording.worth(finding) if _kind(finding) == "warning" else 0,
        "layer": finding.layer,
        "check": finding.check,
        "subject": clip(finding.subject, 100),
        "message": clip(finding.message, _ROW_CHARACTERS),
        # Tells apart the findings of one check and subject, whatever else a run finds.
        "digest": f"{zlib.crc32(identity.encode()):08x}",
    }
    if finding.effect in ("stops", "incomplete"):
        row["mark"] = "error"
    if finding.layer == "layer3":
        row["item"] = finding.item
    evidence = finding.evidence
    if finding.layer == "layer2" and (seen := evidence.revisions or {each.revision for each in evidence.exchanges} - {""}):
        row["revisions"] = sorted(seen)
    return row


def _fields(finding: Finding, target: TargetResult) -> Data:
    return {"message": finding.message, "requirement": finding.requirement, "spec": finding.spec} | wording.fields(
        finding, target
    )


def _evidence(finding: Finding, target: TargetResult, result: Result) -> Data:
    evidence = finding.evidence.model_dump()
    if all(exchange.transport == "stdio" for exchange in finding.evidence.exchanges):
        return evidence
    try:
        script = curl.script(finding.evidence, target.facts.server.get("url", ""))
    except curl.NoScript as reason:
        return evidence | {"curl": {"why_not": str(reason)}}
    config = [] if result.config == FILE_NAME else ["--config", result.config]
    serve = shlex.join(["mcp-layers", "serve", target.name, *config]) if result.config else ""
    return evidence | {"curl": {"serve": serve, "script": script.text, "variables": script.variables}}


def _checks(target: TargetResult) -> Iterator[list[Any]]:
    """What gave no failure, as kind, mark, layer, name, remark and revisions."""
    for test in target.facts.unit_tests:
        if test.outcome != "failed":
            kind = "passed" if test.outcome == "passed" else "not_run"
            yield [kind, kind, "layer1", clip(test.title, _ROW_CHARACTERS), "" if kind == "passed" else "skipped"]
    found = _kinds_found(target)
    for item in target.items:
        kinds, name = found[item.id], wording.item_name(item)
        if kinds["failed"]:
            continue
        if item.outcome == "passed":
            yield [*_passed(item, kinds), item.revisions]
        else:
            kind = "skipped" if item.outcome == "skipped" and not target.facts.unavailable else "not_run"
            yield [kind, kind, item.layer, name, clip(wording.why_not_run(item, target), _ROW_CHARACTERS)]


def _kinds_found(target: TargetResult) -> dict[str, Counter[str]]:
    """For each item, what it found, and what other items found under its rule."""
    items_of_check = Counter(item.check for item in target.items)
    only_item = {item.check: item.id for item in target.items if items_of_check[item.check] == 1}
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for finding in target.findings:
        for id in {finding.item, only_item.get(finding.check, "")}:
            found[id][_kind(finding)] += 1
    return found


def _passed(item: Item, kinds: Counter[str]) -> list[str]:
    nouns = {"accepted": "accepted finding", "warning": "warning", "note": "note"}
    marks = [kind for kind in nouns if kinds[kind]]
    remark = ", ".join(counted(kinds[kind], nouns[kind]) for kind in marks)
    return ["passed", marks[0] if marks else "passed", item.layer, wording.item_name(item), remark and f"with {remark}"]


def _harmless(value: Any) -> Any:
    if isinstance(value, str):
        return visible(value)
    if isinstance(value, dict):
        return {_harmless(key): _harmless(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_harmless(inner) for inner in value]
    # NaN and the infinities are not JSON.
    return str(value) if isinstance(value, float) and value - value else value


def _json(value: Any) -> str:
    return json.dumps(_harmless(value), ensure_ascii=False, separators=(",", ":"), default=str)


def _embeddable(value: Any) -> str:
    """JSON that cannot end the script element that holds it."""
    return _json(value).replace("<", "\\u003c")
