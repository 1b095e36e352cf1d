"""From a check's Problem to a Finding: the user's severities, --strict, the baseline and redaction decide its effect."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from mcp_layers.engine.registry import Rule
from mcp_layers.engine.target import TargetRun
from mcp_layers.model.problem import Problem, clip
from mcp_layers.model.result import Accepted, Effect, Finding
from mcp_layers.model.settings import Severity, Target, matches_any
from mcp_layers.model.shape_only import without_words
from mcp_layers.runtime import log_files

_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"?|(?<!\w)'[^']*'?|(?<!\S)(?!\d,?\s)[^\s"]*[\dA-Z@/][^\s"]*""")
"""Where a sentence or a trace may quote a result: in quotes, or in what is no plain word, such as a number or a key.

One digit by itself is rather a count or a limit of ours.
"""
_TEXTS = ("subject", "message", "place", "expected", "actual", "hint")


@dataclass(frozen=True)
class Policy:
    """What the command line says about judging."""

    strict: bool = False
    keep_going: bool = False
    baseline: list[Accepted] = field(default_factory=list)
    rerun: Callable[[Iterable[str], bool], str] = lambda ids, _: " ".join(ids)
    """The command that runs the items with these ids, with or without the baseline."""


def is_ignored(rule: Rule, settings: Target) -> bool:
    """What stops the judgement cannot be ignored, or a run that judged nothing would pass."""
    return _is_users_choice(rule) and matches_any(rule.id, settings.ignore)


def _is_users_choice(rule: Rule) -> bool:
    return rule.severity != "error" or (rule.blames_server and rule.layer != "setup")


def severity_of(problem: Problem, rule: Rule, settings: Target) -> Severity:
    chosen = [severity for pattern, severity in settings.severity.items() if fnmatchcase(rule.id, pattern)]
    if chosen and problem.waivable and _is_users_choice(rule):
        return settings.severity.get(rule.id, chosen[-1])
    return problem.severity or rule.severity


def _without_real_data(problem: Problem) -> Problem:
    """Take the values of a result that is shown by its shape only out of the texts that may quote it."""
    words = frozenset[str]().union(*(exchange.hidden_words for exchange in problem.evidence.exchanges))
    if not words:
        return problem

    def without_quoted(text: str) -> str:
        return _QUOTED.sub(lambda quoted: without_words(quoted[0], words), text)

    return replace(
        problem,
        message=without_quoted(problem.message),
        hint=without_quoted(problem.hint),
        expected=without_words(str(problem.expected), words),
        actual=without_words(str(problem.actual), words),
        evidence=problem.evidence.model_copy(update={"detail": without_quoted(problem.evidence.detail)}),
    )


def finding_of(problem: Problem, rule: Rule, run: TargetRun, policy: Policy) -> Finding:
    severity = severity_of(problem, rule, run.settings)
    effect: Effect = "none"
    if severity == "error" or (severity == "warning" and policy.strict):
        effect = "fails" if rule.blames_server else "stops"
    problem = _without_real_data(problem)
    texts = {name: str(getattr(problem, name)) for name in _TEXTS}
    texts["message"] = texts["message"] or f"this does not hold: {rule.requirement}"
    finding = Finding(
        check=rule.id,
        layer=rule.layer,
        severity=severity,
        effect=effect,
        # Under --strict, a real error is still the better cause.
        rank=rule.rank + (0 if severity == "error" else 100),
        requirement=rule.requirement,
        spec=rule.link,
        evidence=problem.evidence,
        waivable=problem.waivable,
        message="",
    )
    # Redacted before it is cut, so that no half of a secret is left.
    finding = run.redactor.record(finding.model_copy(update={name: clip(text, 20_000) for name, text in texts.items()}))
    finding = finding.model_copy(update={name: clip(getattr(finding, name)) for name in _TEXTS})
    if problem.whole_log.strip():
        kept = log_files.keep(run.redactor.text(problem.whole_log), run.workspace.folder, run.name, rule.id, finding.subject)
        finding.hint = f"{finding.hint}\nThe whole log is in {kept}".lstrip() if kept else finding.hint
    listed = any(entry.target == run.name and entry.covers(finding) for entry in policy.baseline)
    if listed and problem.waivable and effect != "stops" and rule.layer != "setup":
        finding.effect = "accepted"
    return finding
