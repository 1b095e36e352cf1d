"""Finds the values in a result that another call could take, each with the JMESPath that finds it again."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from mcp_layers.engine.explore.entries import is_wrapped_text, names_in, rows_of
from mcp_layers.engine.explore.words import Words, words
from mcp_layers.model.reply import Reply
from mcp_layers.model.secrets import names_a_secret

_MOST_VALUES = 120
_MOST_OF_A_LIST = 30
_LONGEST_VALUE = 500
_LONGEST_TEXT = 4000

_LABELLED = re.compile(r"""([A-Za-z][\w-]{0,30}(?: [A-Za-z]{1,12})?)["'*]*\s?[:=]\**[ \t]*["'`]?([^\s"'`,;|()\[\]{}]+)""")
_QUOTED = re.compile(r"""(?:([A-Za-z]{1,30})\W{1,2})?(?<!\w)["'`]([^"'`\n]{1,80})["'`](?![\w:])""")
_ID = re.compile(
    r"(?:([A-Za-z]{1,30})[^\w\n]{1,3})?(?<![\w./-])(?!\d{4}-\d\d-\d\d|\d\d?:\d\d)"
    r"((?=[\w-]{0,40}\d)\w[\w-]{0,80}|[A-Za-z]+[-_][a-f]{6,})(?![\w/]|[.:]\w)"
)
_CURSOR = re.compile(
    r"""(?i)(?:cursor|page.?token|next.?token)(?: is)?[\s:="'`]+([\w+/=-]*[\w=])(?=["'`.)\]]*(?:\s*$|\n| to | for ))"""
)
_FILE = re.compile(r"(?<![\w:/.<-])(?:/?(?:[\w.-]+/)*[\w-]+\.[A-Za-z]\w{1,4}\b|(?:/[\w.-]*\w)+)")


@dataclass(frozen=True)
class Mined:
    value: str | int
    key: Words
    """What the result calls it."""
    context: Words
    """The keys that lead to it."""
    place: str
    """The JMESPath of the value, or of the text that it stands in."""
    text: str = ""
    """The text that it stands in, if it is only a part of one."""
    is_listed: bool = False
    """It belongs to one of several entries."""

    @property
    def path(self) -> str:
        return _path_into_text(self.place, self.text, self.value) if self.text else self.place


def mine(reply: Reply, name: str) -> list[Mined]:
    """`name` is what later requests call this result."""
    containers = [value for value in reply.values if isinstance(value, dict | list)]
    found: Iterator[Mined]
    if isinstance(reply.structured, dict) and not is_wrapped_text(reply.structured):
        found = _in_data(reply.structured, name, ())
    elif containers:
        found = _in_data(containers[0] if len(reply.values) == 1 else reply.values, name, ())
    else:
        found = _in_text(reply.text[:_LONGEST_TEXT], name, ())
    return list(islice(found, _MOST_VALUES))


def _in_data(data: Any, place: str, keys: tuple[str, ...], is_listed: bool = False) -> Iterator[Mined]:
    key, context = words(keys[-1]) if keys else (), words(" ".join(keys[:-1]))
    if isinstance(data, dict):
        is_by_id = all(isinstance(inner, dict) for inner in data.values())
        for at, (inner_key, inner) in enumerate(islice(data.items(), _MOST_VALUES)):
            if is_by_id and (len(data) > 1 or re.search(r"\d", inner_key)):
                yield Mined(inner_key, ("id",), (*context, *key), f"keys({place})[{at}]", is_listed=True)
            if not names_a_secret(inner_key) or "page" in words(inner_key) or "next" in words(inner_key):
                step = inner_key if re.fullmatch(r"[A-Za-z_]\w*", inner_key, re.ASCII) else json.dumps(inner_key)
                yield from _in_data(inner, f"{place}.{step}", (*keys, inner_key), is_listed)
    elif isinstance(data, list):
        for at, inner in enumerate(data[:_MOST_OF_A_LIST]):
            inner_keys = keys if isinstance(inner, dict | list) or key[-1:] == ("id",) else (*keys, "name")
            yield from _in_data(inner, f"{place}[{at}]", inner_keys, is_listed or len(data) > 1)
    elif type(data) in (str, int) and data != "":
        if len(str(data)) <= _LONGEST_VALUE:
            yield Mined(data, key, context, place, is_listed=is_listed)
        if isinstance(data, str) and " " in data and key[-1:] in (("message",), ("result",), ("text",)):
            yield from _in_text(data[:_LONGEST_TEXT], place, context)


def _in_text(text: str, place: str, context: Words) -> Iterator[Mined]:
    found: list[tuple[str, Words, bool]] = []
    rows = rows_of(text)[:_MOST_OF_A_LIST]
    found += [(cell, words(head), len(rows) > 1) for row in rows for head, cell in row.fields.items()]
    found += [(value, ("next", "cursor"), False) for value in _CURSOR.findall(text)]
    secrets = set()
    for label, value in _LABELLED.findall(text):
        if names_a_secret(label) and not {"page", "next"} & {*words(label)}:
            secrets.add(value.rstrip("."))
        found.append((value.rstrip(".*"), words(label), False))
    ids = _ID.findall(text)
    found += [(value, (*words(before), "id"), len({value for _, value in ids}) > 1) for before, value in ids]
    found += [(value, (*words(before), "name"), False) for before, value in _QUOTED.findall(text)]
    found += [(value, ("file", "path"), False) for value in _FILE.findall(text)]
    names = [] if text.startswith(("[{", "{")) else names_in(text)[:_MOST_OF_A_LIST]
    found += [(name, ("name",), True) for name in names if name.count(" ") < (3 if len(names) > 1 else 1)]
    for value, key, is_listed in found:
        if value and not {"<", ">"} & {*value} and not any(value in secret for secret in secrets):
            yield Mined(value, key, context, place, text, is_listed)


def _path_into_text(place: str, text: str, value: str | int) -> str:
    """Return a path that finds whatever stands where this value does, by its shape and by the word before it."""
    shape = _shape_of(str(value))
    before = re.search(rf"\b((?!test)[A-Za-z_]{{1,20}})[^\w\n]{{1,3}}{re.escape(str(value))}(?!\w)", text)
    patterns = [rf"{before[1]}\W+({shape})"] if before else []
    for pattern in [*patterns, rf"\b({shape})"]:
        matches = re.findall(pattern, text)
        if str(value) in matches:
            path = f"find_all({place}, '{pattern}')[{matches.index(str(value))}]"
            return path if isinstance(value, str) else f"to_number({path})"
    return ""


def _shape_of(value: str) -> str:
    if value.isdecimal() and len(value) < 6:
        return r"\d+"
    if not re.fullmatch(r"[\w-]+", value):
        return r"[\w+/=.:-]*[\w=]"
    prefix = re.match(r"(?![a-f]{4})[A-Za-z]{1,12}[-_]", value)
    if prefix:
        return prefix[0] + r"[\w-]+"
    return rf"[\w-]{{{len(value)}}}\b" if len(value) >= 6 else r"\w*\d\w*" if re.search(r"\d", value) else r"\w+"
