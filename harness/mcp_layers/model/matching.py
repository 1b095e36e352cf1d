"""Whether a reply meets what the user declared."""

import json
import math
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

from pydantic_core import from_json

from mcp_layers.model.problem import clip, show
from mcp_layers.model.settings import Expectation, as_list

_ABSENT: Any = object()


@dataclass(frozen=True)
class Reply:
    """What a tool call, a resource or a prompt gave."""

    text: str = ""
    structured: Any = None
    is_error: bool = False

    @classmethod
    def of(cls, response: dict[str, Any], error_pattern: str | None = None) -> Self:
        """From a JSON-RPC response, however malformed."""
        error, result = response.get("error"), response.get("result")
        if error is not None or not isinstance(result, dict):
            said = [error.get("message"), error.get("data")] if isinstance(error, dict) else [error]
            return cls(": ".join(part if isinstance(part, str) else show(part) for part in said if part), is_error=True)
        text = "\n".join(_texts([result.get("content"), result.get("contents"), result.get("messages")]))
        reply = cls(text, result.get("structuredContent"), result.get("isError") is True)
        if error_pattern and any(re.search(error_pattern, form) for form in reply.readings):
            return cls(text, reply.structured, True)
        return reply

    @cached_property
    def parsed(self) -> Any:
        return _parse(self.text)

    @cached_property
    def readings(self) -> list[str]:
        """The text, and what it says once JSON's quotes and escapes are undone. Without text, the structured content."""
        value = self.parsed if self.text else self.structured
        if isinstance(value, str):
            return [value, self.text] if self.text else [value]
        if isinstance(value, dict | list):
            return [self.text, json.dumps(value, ensure_ascii=False)] if self.text else [json.dumps(value, ensure_ascii=False)]
        return [self.text]

    @property
    def shown(self) -> str:
        return clip(self.readings[0]) or "an empty result"


def _texts(part: Any) -> list[str]:
    if isinstance(part, list):
        return [text for entry in part for text in _texts(entry)]
    if not isinstance(part, dict):
        return []
    return [part["text"]] if isinstance(part.get("text"), str) else _texts([part.get("resource"), part.get("content")])


def _parse(text: str) -> Any:
    try:
        return from_json(text, allow_inf_nan=False) if len(text) < 2**21 else _ABSENT
    except ValueError:
        return _ABSENT


@dataclass(frozen=True)
class Mismatch:
    key: str
    """The expectation's key in the configuration, or "success" for an error that nobody expected."""
    expected: str


def unmet(expectation: Expectation, reply: Reply) -> Mismatch | None:
    if expectation.error is None and reply.is_error:
        return Mismatch("success", describe(expectation))
    if expectation.error is not None and not reply.is_error:
        return Mismatch("error", describe(expectation))
    failed = {
        "error": isinstance(expectation.error, str) and not _contains(reply, expectation.error),
        "equals": expectation.equals is not None and not _equals(expectation.equals, reply),
        "contains": not all(_contains(reply, part) for part in as_list(expectation.contains)),
        "not_contains": any(
            _contains(reply, part) or (reply.structured is not None and _contains(Reply("", reply.structured), part))
            for part in as_list(expectation.not_contains)
        ),
        "matches": expectation.matches is not None and not any(re.search(expectation.matches, r) for r in reply.readings),
        "json": expectation.json_subset is not None
        and not any(same(expectation.json_subset, value, subset=True) for value in _values(reply)),
    }
    return next((Mismatch(key, describe(expectation, key)) for key, wrong in failed.items() if wrong), None)


def describe(expectation: Expectation, only: str | None = None) -> str:
    error = expectation.error
    parts = {
        "error": error and ("an error" if error is True else f"an error that contains {show(error)}"),
        "equals": expectation.equals is not None and show(expectation.equals),
        "contains": expectation.contains and f"text that contains {show(expectation.contains)}",
        "not_contains": expectation.not_contains and f"text without {show(expectation.not_contains)}",
        "matches": expectation.matches and f"text that matches /{expectation.matches}/",
        "json": expectation.json_subset is not None and f"JSON that includes {show(expectation.json_subset)}",
    }
    return ", ".join(part for key, part in parts.items() if part and only in (None, key)) or "a result that is not an error"


def _contains(reply: Reply, part: str) -> bool:
    inner = _strings(reply.parsed if reply.text else reply.structured)
    return any(part in reading for reading in (*reply.readings, *inner))


def _strings(value: Any) -> list[str]:
    """Those in a JSON value, whose quotes, backslashes and line breaks its text has escaped."""
    if isinstance(value, dict | list):
        return [text for entry in ([*value, *value.values()] if isinstance(value, dict) else value) for text in _strings(entry)]
    return [value] if isinstance(value, str) else []


def _values(reply: Reply) -> list[Any]:
    """The JSON in the text, then the structured content, also without the {"result": ...} that SDKs put around a bare value."""
    parsed = reply.parsed
    found = [parsed, _parse(parsed) if isinstance(parsed, str) else _ABSENT, reply.structured]
    found += [value["result"] for value in found if isinstance(value, dict) and list(value) == ["result"]]
    return [value for value in found if value is not _ABSENT and value is not None]


def _equals(expected: Any, reply: Reply) -> bool:
    if isinstance(expected, str) and reply.text:
        plain = [reply.text, reply.parsed] if isinstance(reply.parsed, str) else [reply.text]
        return any(expected in (text, text.strip()) for text in plain)
    # The first value of the expected kind decides: right structured content does not excuse a wrong text, which the model reads.
    candidates = [value for value in _values(reply) if _kind(value) == _kind(expected)]
    unwrapped = [value for value in candidates if not (isinstance(value, dict) and list(value) == ["result"])]
    if isinstance(expected, dict) and list(expected) != ["result"]:
        candidates = unwrapped
    return same(expected, candidates[0]) if candidates else expected == "" and reply.structured is None


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)


def same(expected: Any, actual: Any, *, subset: bool = False) -> bool:
    """JSON equality in which 126 is 126.0 and true is not 1. With `subset`, objects and arrays may hold more."""
    if _kind(expected) != _kind(actual):
        return False
    if isinstance(expected, dict):
        keys_fit = expected.keys() <= actual.keys() if subset else expected.keys() == actual.keys()
        return keys_fit and all(same(value, actual[key], subset=subset) for key, value in expected.items())
    if isinstance(expected, list):
        if subset and expected:
            # Each search goes on from the last match, so the entries must come in order.
            remaining = iter(actual)
            return all(any(same(value, entry, subset=True) for entry in remaining) for value in expected)
        return len(expected) == len(actual) and all(same(*pair) for pair in zip(expected, actual, strict=True))
    if isinstance(expected, float) and not expected.is_integer():
        return isinstance(actual, float) and math.isclose(expected, actual, rel_tol=1e-12)
    return Decimal(str(expected)) == Decimal(str(actual)) if _kind(expected) is float else bool(expected == actual)
