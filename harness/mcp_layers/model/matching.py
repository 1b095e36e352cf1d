"""Whether a reply meets what the user declared."""

import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

from mcp_layers.model.problem import clip, show
from mcp_layers.model.reply import NOT_JSON, Reply, parse
from mcp_layers.model.settings import Expectation, as_list

_MOST_COMPARED = 10
"""A text with more values than this that look like its structured content is a list of something else."""

Test = Callable[[Reply], bool]


@dataclass(frozen=True)
class Mismatch:
    key: str
    """The expectation's key in the configuration, or "success" for an error that nobody expected."""
    expected: str
    actual: str
    disagrees: bool = False
    """The text and the structured content give different values, and the expectation turns on which is taken."""


def unmet(expectation: Expectation, reply: Reply) -> Mismatch | None:
    # A leak is the gravest, so it is named even if the call should have failed and has not.
    for part in as_list(expectation.not_contains):
        for place, said in reply.places():
            if reading := next((reading for reading in said.readings if part in reading), None):
                start = max(reading.index(part) - 100, 0)
                actual = f"in {place}: {'…' * bool(start)}{clip(reading[start:], 400)}"
                return Mismatch("not_contains", describe(expectation, "not_contains"), actual)
    if reply.is_error != (expectation.error is not None):
        return Mismatch("success" if reply.is_error else "error", describe(expectation), reply.shown)
    for key, holds in _tests(expectation):
        if _disagree(reply, holds, as_words=key == "equals"):
            actual = f"the text is {clip(reply.text, 250)}, but the structured content is {show(reply.structured, 250)}"
            return Mismatch(key, describe(expectation, key), actual, disagrees=True)
        if not holds(reply):
            actual = show(reply.structured, 600) if key == "json" and reply.structured is not None else reply.shown
            return Mismatch(key, describe(expectation, key), actual)
    return None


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


def same(expected: Any, actual: Any, *, subset: bool = False) -> bool:
    """JSON equality in which 126 is 126.0 and true is not 1.

    With `subset`, objects and arrays may hold more, and may be written as JSON in a string.
    """
    if subset and isinstance(expected, dict | list) and isinstance(actual, str):
        actual = parse(actual)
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
        return len(expected) == len(actual) and all(map(same, expected, actual))
    return expected == actual or (_kind(expected) is float and _same_number(expected, actual))


def mentions(text: str, part: str) -> bool:
    """In any case, and with its numbers whole: 126 is in "126.0", but not in "1260", "126.5" or "-126"."""
    part = _plain(part)
    pattern = re.escape(part)
    if re.match(r"-?\d", part):
        # A hyphen after a letter or a digit is no minus.
        pattern = rf"(?<!\d)(?<!\d\.)(?<!(?<![a-z\d])-){pattern}"
    if re.search(r"(?<![\d.])\d+\.\d+$", part):
        pattern += r"0*(?!\d|e[+-]?\d)"
    elif part[-1].isdigit():
        pattern += r"(?!\d|\.\d*[1-9]|e[+-]?\d)"
    return any(re.search(pattern, form) for said in Reply(text).readings for form in (_plain(said), _rounded(_plain(said))))


def _plain(text: str) -> str:
    return re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text).replace("\N{MINUS SIGN}", "-").casefold()


def _rounded(text: str) -> str:
    """With 0.30000000000000004 as 0.3."""

    def shortest(found: re.Match[str]) -> str:
        short = f"{float(found[0]):.14g}"
        return short if _same_number(float(short), float(found[0])) else found[0]

    return re.sub(r"(?<!\d)\d+\.\d{9,}", shortest, text)


def _same_number(one: float, other: float) -> bool:
    """Whole numbers are exact. A fraction may be off in its last two digits, or its last two bits if it is large."""
    for fraction, rest in ((one, other), (other, one)):
        if fraction % 1 > 0:
            step = math.ulp(fraction)
            slack = step * (64 if abs(fraction) < 1e6 else 2)
            return fraction - slack <= rest <= fraction + slack
    return Decimal(str(one)) == Decimal(str(other))


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)


def _tests(expectation: Expectation) -> Iterator[tuple[str, Test]]:
    """What must be in the reply, each under its key."""
    if isinstance(expectation.error, str):
        yield "error", partial(Reply.contains, part=expectation.error)
    if expectation.equals is not None:
        yield "equals", partial(_equals, expectation.equals)
    for part in as_list(expectation.contains):
        yield "contains", partial(Reply.contains, part=part)
    if expectation.matches is not None:
        yield "matches", partial(Reply.matches, pattern=expectation.matches)
    if expectation.json_subset is not None:
        yield "json", partial(_includes, expectation.json_subset)


def _forms(value: Any) -> list[Any]:
    """The value, and what is in it: SDKs put {"result": ...} around a bare value, and a string may hold JSON."""
    forms = []
    while value is not NOT_JSON:
        forms.append(value)
        if isinstance(value, dict) and list(value) == ["result"]:
            value = value["result"]
        else:
            value = parse(value) if isinstance(value, str) else NOT_JSON
    return forms


def _includes(expected: Any, reply: Reply) -> bool:
    values = [reply.parsed, *reply.values, *reply.as_one_array, reply.structured]
    return any(same(expected, form, subset=True) for value in values for form in _forms(value))


def _equals(expected: Any, reply: Reply) -> bool:
    if isinstance(expected, str) and (reply.text or reply.structured is None):
        return any(expected in (form, form.strip()) for form in _forms(reply.text) if isinstance(form, str))
    if any(same(expected, rows) for rows in reply.as_one_array):
        return True
    # The text decides if it has values of that kind: right structured content does not excuse what the model reads.
    told = [forms for forms in map(_forms, reply.values) if _kind(expected) in map(_kind, forms)]
    return all(any(same(expected, form) for form in forms) for forms in told or [_forms(reply.structured)])


def _disagree(reply: Reply, holds: Test, *, as_words: bool) -> bool:
    """Whether the outcome changes when the text's values and the structured content's are swapped where both have one."""
    if reply.structured is None:
        return False
    pairs = list(_counterparts(reply, as_words=as_words))
    if any(same(told, kept) for told, kept in pairs):
        return False
    ways = (way for pair in pairs[:_MOST_COMPARED] for way in (pair, pair[::-1]))
    swaps = {(json.dumps(one), json.dumps(_overlaid(one, other))) for one, other in ways}
    return any(before != after and holds(Reply(before)) != holds(Reply(after)) for before, after in swaps)


def _counterparts(reply: Reply, *, as_words: bool) -> Iterator[tuple[Any, Any]]:
    """Each value in the text that stands for the structured content, with what it stands for. Prose stands for nothing."""
    kept = _forms(reply.structured)[-1]
    if as_words and reply.text and isinstance(kept, str):
        yield _forms(reply.text)[-1], kept
    values = [value for value in (_forms(value)[-1] for value in reply.values) if not isinstance(value, str)]

    def standing_for(data: Any) -> list[Any]:
        are_its_rows = values and isinstance(data, list) and set(map(_kind, values)) == set(map(_kind, data))
        return [values] if are_its_rows else [value for value in values if _kind(value) == _kind(data)]

    yield from ((told, kept) for told in standing_for(kept))
    if isinstance(kept, dict) and len(kept) == 1:
        # Structured content had to be an object, so servers give a bare value a name.
        [(name, bare)] = kept.items()
        for told in standing_for(bare):
            yield from ((told, bare), ({name: told}, kept))


def _overlaid(base: Any, other: Any) -> Any:
    """`base`, with the values that `other` has in the same places."""
    if isinstance(base, dict) and isinstance(other, dict):
        return {key: _overlaid(value, other.get(key, value)) for key, value in base.items()}
    if isinstance(base, list) and isinstance(other, list) and len(base) == len(other):
        return list(map(_overlaid, base, other))
    return base if same(base, other) or same(_forms(base)[-1], _forms(other)[-1]) else other
