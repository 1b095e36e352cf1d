"""What a check says when a rule is broken."""

import json
import traceback
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from typing import Any

from mcp_layers.model.result import Evidence
from mcp_layers.model.settings import Severity

HEADLINE_LIMIT = 600


@dataclass(frozen=True, kw_only=True)
class Problem:
    message: str = ""
    """What is wrong, naming the tool and any diagnosis. Left out, it is the rule's sentence."""
    subject: str = ""
    """The tool, URI or pointer. A baseline keys on it, so it must be the same in every run."""
    place: str = ""
    """The file and line of the assertion that failed. Left out, it is that of the declared entry that is being checked."""
    expected: str = ""
    actual: str = ""
    hint: str = ""
    evidence: Evidence = field(default_factory=Evidence)
    """Without exchanges, it is given the last one that the check made."""
    severity: Severity | None = None
    """Overrides the rule's own."""
    check: str | None = None
    """The id of another rule than the running check's, which then decides the layer."""
    whole_log: str = field(default="", repr=False)
    """It is kept in a file, which the finding names."""
    waivable: bool = True
    """False when it means that something was never judged. No `ignore`, `severity` or baseline then changes it."""
    despite_the_sandbox: bool = False
    """True if neither a reply that we made up nor the sandbox can be its cause, as with a request that the server sends."""


class NotApplicable(Exception):
    """The check has nothing to judge on this server."""


class NotInFull(NotApplicable):
    """Something that the check should judge cannot be judged in this run. The item counts as not run."""


class Spared(NotInFull):
    """The run's options say not to repeat this call, or not to ask the model. The item counts as not run."""

    REASON = "a call that is not known to be harmless is made only once, and a live model is asked only once"

    def __init__(self) -> None:
        super().__init__(self.REASON)

    @classmethod
    def explains(cls, reason: str) -> bool:
        """Whether it is why an item with this reason did not run."""
        return reason.endswith(cls.REASON)


def require(something: object, otherwise: str = "no traffic that it concerns") -> None:
    """End the check as not applicable, unless there is something to judge."""
    if not something:
        raise NotApplicable(otherwise)


class Blocked(Exception):
    """The check cannot run, because of a fault that has been reported."""


class Found(Exception):
    """A problem that ends the running check."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem


def clip(text: str, limit: int = HEADLINE_LIMIT) -> str:
    """Text of at most `limit` characters, without the lone surrogates that no file or terminal takes."""
    cut = text if len(text) <= limit else text[: limit - 1] + "…"
    return cut.encode("utf-8", "replace").decode()


def show(value: Any, limit: int = 300) -> str:
    """A value as short JSON, for a message."""
    return clip(json.dumps(value, ensure_ascii=False, default=str), limit)


def where_they_differ(one: str, other: str, limit: int = 300) -> tuple[str, str]:
    """Return both texts in at most `limit` characters. Long ones begin shortly before their first difference."""
    start = len(list(takewhile(bool, map(eq, one, other)))) - limit // 4
    if start > 0 and max(len(one), len(other)) > limit:
        one, other = f"…{one[start:]}", f"…{other[start:]}"
    return clip(one, limit), clip(other, limit)


def trace_of(error: BaseException) -> str:
    return "".join(traceback.format_exception(error))[-20_000:]


def percent(part: int, whole: int) -> str:
    """Round down, so that a share just below a gate does not seem to meet it."""
    return f"{1000 * part // whole / 10:g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
