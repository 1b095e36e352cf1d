"""A saved result is a pattern: JSON in which a placeholder stands for each thing that varies. This compares a result with one."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from mcp_layers.engine.saved import times
from mcp_layers.model.problem import counted, show, where_they_differ
from mcp_layers.model.redaction import MASK

ANY, TEXT, BOOLEAN, NUMBER, ID, UUID = "{any}", "{text}", "{boolean}", "{number}", "{id}", "{uuid}"
QUOTED_NUMBER = "{quoted number}"
"""A text that is only a number."""
EACH = "{each}"
"""Opens a list of any length, whose entries all fit the pattern after it."""
ANY_ORDER = "{any order}"
"""Opens a list whose entries may come in any order."""
OTHER_KEYS = "{other keys}"
"""In an object, it has the pattern for the list of the values under all keys that are not named."""

SHAPES = {
    UUID: r"[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}",
    **dict.fromkeys([NUMBER, QUOTED_NUMBER], r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?"),
    ID: r"[\w-]+",
    **times.SHAPES,
}
_ANYTHING = re.compile("|".join(map(re.escape, (ANY, TEXT, MASK))))
_SHAPED = re.compile(f"({'|'.join(map(re.escape, SHAPES))})")
PLACEHOLDER = re.compile("|".join(map(re.escape, (*SHAPES, ANY, TEXT, MASK, BOOLEAN, EACH, ANY_ORDER, OTHER_KEYS))))
_MORE_ENTRIES = re.compile(r"\{(\d{1,9}) more(?:, sha256 ([\da-f]+))?\}")
_MORE_TEXT = re.compile(r"\{\d+ more characters, sha256 ([\da-f]+)\}\Z")
_NOTHING = "nothing"

Place = tuple[str | int, ...]


@dataclass(frozen=True)
class Difference:
    place: Place
    saved: str
    now: str
    is_of_order: bool = False
    """A list has the same entries as before, in another order."""


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def fits(pattern: Any, value: Any) -> bool:
    return next(differences(pattern, value), None) is None


def differences(pattern: Any, value: Any, place: Place = ()) -> Iterator[Difference]:
    if isinstance(pattern, dict) and isinstance(value, dict):
        yield from _in_objects(pattern, value, place)
    elif isinstance(pattern, list) and isinstance(value, list):
        yield from _in_lists(pattern, value, place)
    elif not _fits_a_leaf(pattern, value):
        yield Difference(place, *where_they_differ(show(pattern, 20_000), show(value, 20_000), 250))


def _in_objects(pattern: dict[str, Any], value: dict[str, Any], place: Place) -> Iterator[Difference]:
    for key, inner in pattern.items():
        if key in value:
            yield from differences(inner, value[key], (*place, key))
        elif key != OTHER_KEYS:
            yield Difference((*place, key), show(inner, 250), _NOTHING)
    others = [key for key in value if key not in pattern]
    if OTHER_KEYS in pattern:
        yield from differences(pattern[OTHER_KEYS], [value[key] for key in others], (*place, "*"))
    else:
        yield from (Difference((*place, key), _NOTHING, show(value[key], 250)) for key in others)


def _in_lists(pattern: list[Any], value: list[Any], place: Place) -> Iterator[Difference]:
    if pattern[:1] == [EACH] and len(pattern) == 2:
        for at, entry in enumerate(value):
            yield from differences(pattern[1], entry, (*place, at))
        return
    in_any_order = pattern[:1] == [ANY_ORDER]
    named = pattern[1:] if in_any_order else pattern
    more = _MORE_ENTRIES.fullmatch(named[-1]) if named and isinstance(named[-1], str) else None
    if more:
        named = named[:-1]
    length = len(named) + (int(more[1]) if more else 0)
    if len(value) != length:
        yield _of_length(named, length, value, place)
    elif in_any_order:
        missing, extra = unpaired(named, value)
        if missing:
            yield Difference(place, f"with {show(missing[0], 250)}", f"with {show(extra[0], 250)}")
    else:
        found = [one for at, entry in enumerate(named) for one in differences(entry, value[at], (*place, at))]
        if found and not unpaired(named, value)[0]:
            yield Difference(found[0].place, found[0].saved, f"{found[0].now}, as the order has changed", is_of_order=True)
        elif found:
            yield from found
        elif more and more[2] and more[2] != digest(value[len(named) :]):
            yield Difference(place, more[0], f"other entries after the first {len(named)}")


def _of_length(named: list[Any], length: int, value: list[Any], place: Place) -> Difference:
    noun = "line" if place[-1:] == ("text",) else "item"
    saved, now = counted(length, noun), counted(len(value), noun)
    missing, extra = unpaired(named, value)
    if missing:
        saved += f", with {show(missing[0], 200)}"
    if extra and length == len(named):
        now += f", with {show(extra[0], 200)}"
    return Difference(place, saved, now)


def looseness(pattern: Any) -> int:
    return len(PLACEHOLDER.findall(json.dumps(pattern)))


def unpaired(patterns: list[Any], values: list[Any]) -> tuple[list[Any], list[Any]]:
    """Give each pattern a value of its own that fits it. Return the patterns and the values that are left over."""
    missing, extra = [], list(values)
    # A loose pattern could take the value that a stricter one needs.
    for pattern in sorted(patterns, key=looseness):
        at = next((at for at, value in enumerate(extra) if fits(pattern, value)), None)
        if at is None:
            missing.append(pattern)
        else:
            del extra[at]
    return missing, extra


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _fits_a_leaf(pattern: Any, value: Any) -> bool:
    if not isinstance(pattern, str):
        return bool(pattern == value) and isinstance(pattern, bool) == isinstance(value, bool)
    if pattern in (ANY, MASK, value):
        return True
    if not isinstance(value, str):
        return pattern == BOOLEAN if isinstance(value, bool) else is_number(value) and pattern in (NUMBER, times.TIME)
    more = _MORE_TEXT.search(pattern)
    if more:
        return value.startswith(pattern[: more.start()]) and more[1] == digest(value[more.start() :])
    return pattern != NUMBER and bool(_as_regex(pattern).fullmatch(value))


@lru_cache(maxsize=2000)
def _as_regex(pattern: str) -> re.Pattern[str]:
    first, *others = map(_with_shapes, _ANYTHING.split(pattern))
    # Each part is taken where it first fits, so that a long text cannot take for ever.
    middle = "".join(f"(?>.*?{part})" for part in others[:-1])
    return re.compile(f"{first}{middle}.*{others[-1]}" if others else first, re.DOTALL)


def _with_shapes(text: str) -> str:
    """A placeholder also fits itself, since a server may well speak of /items/{id}."""
    parts = _SHAPED.split(text)
    return "".join(f"(?:{SHAPES[part]}|{re.escape(part)})" if part in SHAPES else re.escape(part) for part in parts)
