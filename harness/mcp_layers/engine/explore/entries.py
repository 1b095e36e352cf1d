"""The entries of a result that lists things, whether as JSON, as a table, as bullets or in a sentence."""

import ast
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from mcp_layers.model.reply import NOT_JSON, Reply, written

LONGEST_TEXT = 20_000
_MOST_ENTRIES = 200
_BULLET = re.compile(r"(?:[-*•]|\d{1,3}[.)])\s+(.*)")
_A_FIELD = re.compile(r"\W*[A-Za-z_ ]+\W*:\W*\s")
_RULE = re.compile(r"[\s|:+=-]+")
_ID = re.compile(
    r"(?<![\w:./-])(?!\d{4}-\d\d-\d\d)(?:#\d+|[A-Za-z]+[-_]?\d[\w-]*|[A-Za-z]+[-_][\da-f]{6,}|[\da-f][\da-f-]{6,})\b"
)
_TOKEN = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
_NOTHING = re.compile(r"(?i)\W*(?:no|none|nothing|null|empty|(?:found )?0|there (?:are|is) no)\b")
_NOTHING_FOUND = re.compile(r"(?im)^\W*no (?:\w+ ){0,3}(?:found|match|results?\b)")
_SEPARATOR = re.compile(r"\s*[,;]\s+(?:and\s+|or\s+)?|\s+(?:and|or)\s+|,")


@dataclass(frozen=True)
class Entry:
    text: str
    fields: dict[str, Any] = field(default_factory=dict)


def data_of(reply: Reply) -> Any:
    """Return the JSON of a result, or what Python has printed in its place. None if it is in words."""
    if len(reply.text) > 10 * LONGEST_TEXT:
        return None
    containers = [value for value in reply.values if isinstance(value, dict | list)]
    if containers:
        return containers[0] if len(containers) == 1 else containers
    if reply.parsed is NOT_JSON and reply.text.startswith(("[", "{")) and len(reply.text) < LONGEST_TEXT:
        try:
            return ast.literal_eval(reply.text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None
    return reply.structured if isinstance(reply.structured, dict) and not is_wrapped_text(reply.structured) else None


def is_wrapped_text(structured: Any) -> bool:
    """SDKs put {"result": ...} or the like around a bare text."""
    return isinstance(structured, dict) and structured.keys() <= {"result", "content"} and str in map(type, structured.values())


def entries_of(reply: Reply) -> list[Entry]:
    """Return the things that a result lists. It is empty for a result about one thing, and for one that we cannot read."""
    data = data_of(reply)
    if data is not None:
        members = _members(data)[:_MOST_ENTRIES]
        return [Entry(_values_as_text(one), one if isinstance(one, dict) else {}) for one in members]
    text = reply.readings[0][:LONGEST_TEXT]
    return (rows_of(text) or _bullets(text) or _cut_at_ids(text))[:_MOST_ENTRIES]


def _values_as_text(data: Any) -> str:
    if isinstance(data, dict | list | tuple):
        return " ".join(map(_values_as_text, data.values() if isinstance(data, dict) else data))
    return data if isinstance(data, str) else written(data) if isinstance(data, int | float) else ""


def _members(data: Any, depth: int = 0) -> list[Any]:
    if isinstance(data, list):
        return data
    if not isinstance(data, dict) or depth > 2:
        return []
    inner = [value for value in data.values() if isinstance(value, dict)]
    if len(inner) == len(data) > 1 and all(one.keys() == inner[0].keys() for one in inner):
        return [{"id": key} | value for key, value in data.items()]
    if "id" in data:
        return []  # It is one thing, and a list in it is a part of that.
    lists = [value for value in data.values() if isinstance(value, list)]
    of_records = [one for one in lists if one and isinstance(one[0], dict | list)]
    return next(iter(of_records or lists), None) or (_members(inner[0], depth + 1) if len(inner) == 1 and not lists else [])


def rows_of(text: str) -> list[Entry]:
    """Return the rows of a table whose columns are set apart by bars, tabs, bare commas or several spaces."""
    lines = [line.strip() for line in text.splitlines() if line.strip() and not _RULE.fullmatch(line)]
    for separator in (r"\s*\|\s*", r"\t", r",(?! )", r" {2,}"):
        split = [(line, re.split(separator, line.strip("| "))) for line in lines]
        table = [(line, cells) for line, cells in split if len(cells) > 1]
        if len(table) < 2 or len({len(cells) for _, cells in table}) > 1:
            continue
        heads = table[0][1]
        if all(re.fullmatch(r"[^\W\d][^\d:]*", head) for head in heads):
            names = [head.strip("* ").lower() for head in heads]
            return [Entry(line, dict(zip(names, cells, strict=True))) for line, cells in table[1:]]
    return []


def _bullets(text: str) -> list[Entry]:
    """An indented line belongs to the bullet above it. Bullets such as `- Status: done` are the fields of one thing."""
    found: list[str] = []
    for line in text.splitlines():
        bullet = _BULLET.match(line)
        if bullet:
            found.append(bullet[1])
        elif found and line.startswith((" ", "\t")):
            found[-1] += "\n" + line
    return [] if all(map(_A_FIELD.match, found)) else list(map(Entry, found))


def _cut_at_ids(text: str) -> list[Entry]:
    """Several ids of one shape, each of which stands once, are taken to begin an entry each."""
    by_shape: dict[tuple[str, int], list[re.Match[str]]] = {}
    for found in _ID.finditer(text):
        prefix = re.match(r"#|[A-Za-z]+[-_]", found[0])
        by_shape.setdefault((prefix[0], 0) if prefix else ("", len(found[0])), []).append(found)
    ids = max(by_shape.values(), key=len, default=[])
    if len(ids) < 2 or len({found[0] for found in ids}) < len(ids):
        return []
    # An id may also end its entry, so the cut is made where its line or its clause begins.
    for separator in ("\n", ";", ". ", ", "):
        cuts = [text.rfind(separator, before.end(), after.start()) for before, after in pairwise(ids)]
        if min(cuts) >= 0:
            first = max(text.rfind(mark, 0, ids[0].start()) for mark in (separator, "\n", ": ")) + 1
            end = text.find(separator, ids[-1].end()) if separator != "\n" else -1
            edges = [first, *cuts, len(text) if end < 0 else end]
            return [Entry(text[start:stop].strip()) for start, stop in pairwise(edges)]
    return []


def names_in(text: str) -> list[str]:
    """Return what may be a list of bare names: short lines, or the words between commas. This is a looser reading."""
    lines = [re.sub(r"^\W*(?:\[\w*\]|\d+[.)])?[^\w./~]*", "", line).strip() for line in text[:4000].splitlines()]
    lines = [line for line in lines if line and not line.endswith(":")]
    if len(lines) != 1:
        return [line.partition(": ")[0].partition(" (")[0].strip("*`'\"") for line in lines if len(line) < 200]
    listed = re.split(r":\s|\b(?:are|is|has|have|holds|contains)\s", lines[0])[-1]
    return [name.strip(" .*`'\"[]") for name in _SEPARATOR.split(listed) if 0 < len(name) < 60]


def holds_nothing(reply: Reply) -> bool:
    """Whether a result is empty, or says that there is nothing."""
    data = data_of(reply)
    if data is not None:
        inner = list(data.values()) if isinstance(data, dict) else []
        lists = [value for value in inner if isinstance(value, list)]
        return not data or (bool(lists) and not any(lists) and "id" not in data)
    text = reply.readings[0].strip()
    says_so = (_NOTHING.match(text) and len(text) < 200) or _NOTHING_FOUND.search(text[:150])
    return not reply.binary and (not text or text.endswith(":") or bool(says_so))


def tokens_of(text: str) -> set[str]:
    return set(_TOKEN.findall(text.lower()))


def telling_tokens(entries: list[Entry]) -> list[set[str]]:
    """Return, for each entry, the words and ids that no other entry has. Bare numbers are too common to tell anything."""
    tokens = [tokens_of(entry.text) for entry in entries]
    counts = Counter(token for own in tokens for token in own)
    return [
        {token for token in own if counts[token] == 1 and len(token) > 2 and re.match(r"[^\W\d]|[\da-f]{7}", token)}
        for own in tokens
    ]
