"""Makes a pattern from the results that one call has given in several plays."""

import json
import re
from itertools import takewhile
from typing import Any, NamedTuple

from mcp_layers.engine.saved.patterns import (
    ANY,
    ANY_ORDER,
    BOOLEAN,
    EACH,
    ID,
    NUMBER,
    OTHER_KEYS,
    PLACEHOLDER,
    QUOTED_NUMBER,
    SHAPES,
    TEXT,
    UUID,
    digest,
    fits,
    is_number,
    looseness,
)

_TOKEN = re.compile(rf"(?s){PLACEHOLDER.pattern}|\d+\.\d+(?:e[+-]?\d+)?|[\w-]+|.")
_FIELD = re.compile(r"[A-Za-z_][A-Za-z_-]*\d?")
_MOST_FIELDS = 30
_LONGEST_RESULT = 6000


class _Way(NamedTuple):
    entries: int
    characters: int
    compares_all: bool
    """What varies can have no checksum, and so is not cut."""


_WAYS_TO_CUT = [_Way(25, 600, True), _Way(3, 150, True), _Way(25, 600, False), _Way(3, 150, False)]


def pattern_of(values: list[Any]) -> Any:
    """Return a strict pattern that all these values fit."""
    first = values[0]
    if _are_equal(values):
        return first
    if all(isinstance(value, dict) for value in values):
        keys = [key for key in first if all(key in value for value in values)]
        pattern = {key: pattern_of([value[key] for value in values]) for key in keys}
        # Such as things under their random ids.
        others = [[inner for key, inner in value.items() if key not in pattern] for value in values]
        return pattern | {OTHER_KEYS: pattern_of(others)} if any(others) else pattern
    if all(isinstance(value, list) for value in values):
        return _of_lists(values)
    if all(isinstance(value, str) for value in values):
        return _of_texts(values)
    return shape_of(values)


def _are_equal(values: list[Any]) -> bool:
    return len({json.dumps(value, sort_keys=True) for value in values}) == 1


def _of_lists(lists: list[list[Any]]) -> Any:
    if len(set(map(len, lists))) > 1:
        return shape_of(lists)
    in_order = [pattern_of(list(entries)) for entries in zip(*lists, strict=True)]
    ordered = [sorted(entries, key=_without_ids) for entries in lists]
    in_any_order = [pattern_of(list(entries)) for entries in zip(*ordered, strict=True)]
    return [ANY_ORDER, *in_any_order] if looseness(in_any_order) < looseness(in_order) else in_order


def _without_ids(value: Any) -> tuple[str, str]:
    text = json.dumps(value, sort_keys=True)
    return re.sub(r"[\w-]*\d[\w-]*", "", text), text


def _of_texts(texts: list[str]) -> str:
    words = [_TOKEN.findall(text) for text in texts]
    if len(set(map(len, words))) == 1:
        parts = [_of_words(column) for column in zip(*words, strict=True)]
        if ANY not in parts:
            return QUOTED_NUMBER if parts == [NUMBER] else "".join(parts)
    head = _common_start(words)
    tail = _common_start([each[len(head) :][::-1] for each in words])[::-1]
    return "".join([*head, ANY, *tail])


def _common_start(words: list[list[str]]) -> list[str]:
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*words, strict=False))]


def _of_words(words: tuple[str, ...]) -> str:
    if len(set(words)) == 1:
        return words[0]
    shape = next((name for name in (UUID, NUMBER, ID) if all(re.fullmatch(SHAPES[name], word) for word in words)), ANY)
    # Letters that could be hexadecimal digits may be equal by chance.
    prefix = re.match(r"(?![a-f]+[-_])[a-z]{1,12}[-_](?=.)", words[0])
    if shape == ID and prefix and all(word.startswith(prefix[0]) for word in words):
        return prefix[0] + ID
    return shape


def shape_of(values: list[Any]) -> Any:
    """Return a pattern with only the types of these values, and the fields that they all have."""
    if not values:
        return ANY
    if all(isinstance(value, dict) for value in values):
        keys = [key for key in values[0] if all(key in value for value in values)]
        # The keys of a map are data too, such as the names of files or of variables.
        if len(keys) > _MOST_FIELDS or not all(_FIELD.fullmatch(key) and not key.isupper() for key in keys):
            keys = []
        return {key: shape_of([value[key] for value in values]) for key in keys} | {OTHER_KEYS: ANY}
    if all(isinstance(value, list) for value in values):
        return [EACH, shape_of([entry for value in values for entry in value])]
    if all(isinstance(value, bool) for value in values):
        return BOOLEAN
    if all(map(is_number, values)):
        return NUMBER
    return TEXT if all(isinstance(value, str) for value in values) else ANY


def widened(pattern: Any, values: list[Any]) -> Any:
    """Return the pattern, made looser in each place where one of these values does not fit it."""
    if all(fits(pattern, value) for value in values):
        return pattern
    if isinstance(pattern, dict) and all(isinstance(value, dict) and value.keys() == pattern.keys() for value in values):
        return {key: widened(inner, [value[key] for value in values]) for key, inner in pattern.items()}
    return shape_of(values)


def shortened(pattern: Any) -> Any | None:
    """Return the first of some ever shorter forms that is fit to be read in a review, or None if all are too long."""
    forms = (_cut(pattern, way) for way in _WAYS_TO_CUT)
    return next((form for form in forms if len(json.dumps(form)) <= _LONGEST_RESULT), None)


def _cut(pattern: Any, way: _Way) -> Any:
    """Cut each long list and text. A checksum stands for the rest, unless something in that varies."""
    if isinstance(pattern, dict):
        return {key: _cut(inner, way) for key, inner in pattern.items()}
    if isinstance(pattern, list):
        head, rest = [_cut(inner, way) for inner in pattern[: way.entries]], pattern[way.entries :]
        varies = pattern[:1] == [ANY_ORDER] or looseness(rest)
        if len(rest) < 5 or (varies and way.compares_all):
            return [*head, *(_cut(inner, way) for inner in rest)]
        return [*head, f"{{{len(rest)} more}}" if varies else f"{{{len(rest)} more, sha256 {digest(rest)}}}"]
    if not isinstance(pattern, str) or len(pattern) <= way.characters:
        return pattern
    if looseness(pattern):
        head_words = _TOKEN.findall(pattern[: way.characters])[:-8]  # The last ones may be the pieces of a placeholder.
        return pattern if way.compares_all else "".join([*head_words, ANY])
    start, end = pattern[: way.characters // 3], pattern[way.characters // 3 :]
    return f"{start}{{{len(end)} more characters, sha256 {digest(end)}}}"
