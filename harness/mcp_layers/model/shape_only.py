"""Shows a result by its shape, with none of its values, for when those may be somebody's real data."""

import json
import re
from collections.abc import Collection
from typing import Any

from mcp_layers.model.problem import counted
from mcp_layers.model.reply import NOT_JSON, Reply, parse, written

_PARTS = ("result", "task", "content", "contents", "messages", "resource")
"""The objects whose fields the protocol names."""
_PROTOCOL_FIELDS = {
    *("type", "mimeType", "role", "isError", "resultType", "ttlMs", "cacheScope"),
    *("taskId", "status", "statusMessage", "createdAt", "lastUpdatedAt", "ttl", "pollInterval", "pollIntervalMs"),
    *("level", "progressToken", "progress", "total"),
}
_KNOWN_FIELDS = {
    *_PARTS,
    *_PROTOCOL_FIELDS,
    *("text", "data", "blob", "uri", "name", "title", "description", "annotations", "size", "icons"),
    *("structuredContent", "_meta", "inputRequests", "requestState", "error", "logger", "message"),
}
"""An object with any other field may be a row of the user's, whose `type` or `total` is data too."""
_FIELD_NAME = re.compile(r"[A-Za-z_$][A-Za-z_-]{0,39}\d?")
_WORD = re.compile(r"(?:\w|[^\x00-\x7f…])+")
_NO_DATA = re.compile(
    rf'["\']{_FIELD_NAME.pattern}\\?["\'](?=\s*:)|:\s*-?(?:NaN|Infinity|true|false|null)\b|"2\.0"|"text"|"complete"'
)
_HIDDEN = "<data>"
_MOST_BLOCKS = 10
_DEEPEST = 8


def shape_of(value: Any, depth: int = _DEEPEST) -> Any:
    """Return JSON with the value's field names, and with a kind and a size in the place of everything else."""
    if isinstance(value, str):
        inner = parse(value)
        if isinstance(inner, dict | list):
            return shape_of(inner, depth)
        return f"<text, {counted(len(value), 'character')}>"
    if isinstance(value, list):
        first = [shape_of(entry, depth - 1) for entry in value[:1]] if depth else []
        return [*first, f"<{len(value) - len(first):,} more>"] if len(value) > len(first) else first
    if isinstance(value, dict):
        return _shape_of_object(value, depth) if depth else "<object>"
    if value is None:
        return None
    return "<true or false>" if isinstance(value, bool) else "<number>"


def _shape_of_object(value: dict[str, Any], depth: int) -> dict[str, Any]:
    entries = list(value.values())
    # Keys that lead to objects of one kind are data themselves, such as the names of users.
    is_a_table = len(entries) > 1 and all(isinstance(one, dict) and one.keys() == entries[0].keys() for one in entries)
    fields = {} if is_a_table else {key: inner for key, inner in value.items() if _FIELD_NAME.fullmatch(key)}
    others = [inner for key, inner in value.items() if key not in fields]
    shape = {key: shape_of(inner, depth - 1) for key, inner in fields.items()}
    if others:
        shape[f"<{counted(len(others), 'key')}>"] = shape_of(others[0], depth - 1)
    return shape


def shape_of_result(result: Any) -> Any:
    """Do the same for a result, or for the parameters of a notification, but keep what the protocol itself says."""
    return _shape_of_part("result", result)


def _is_the_protocols(key: str, value: Any) -> bool:
    return key in _PROTOCOL_FIELDS and not isinstance(value, dict | list)


def _is_a_part(key: str, value: Any) -> bool:
    return key in _PARTS and isinstance(value, dict) and value.keys() <= _KNOWN_FIELDS


def _shape_of_part(key: str, value: Any) -> Any:
    if _is_the_protocols(key, value):
        return value
    if key == "text" and isinstance(value, str):
        return written(shape_of(value))
    if key in _PARTS and isinstance(value, list):
        return [_shape_of_part(key, block) for block in value[:_MOST_BLOCKS]]
    if _is_a_part(key, value):
        return {name: _shape_of_part(name, inner) for name, inner in value.items()}
    return shape_of(value)


def words_of(text: str) -> frozenset[str]:
    """Return them in small letters, and also cut at underscores, since a finding may quote them so."""
    return frozenset(_WORD.findall(f"{text} {text.replace('_', ' ')}".lower()))


def _words_in(data: Any) -> frozenset[str]:
    """Return the words and numbers that the shape of JSON leaves out, also as JSON escapes them."""
    pending, texts = [data], []
    while pending:
        value = pending.pop()
        inner = parse(value) if isinstance(value, str) else NOT_JSON
        if isinstance(inner, dict | list):
            pending.append(inner)
        elif isinstance(value, dict):
            shown = shape_of(value, 1)
            pending += [*value.values(), *(key for key in value if key not in shown)]
        elif isinstance(value, list):
            pending += value
        elif value is not None:
            texts += [written(value), json.dumps(value), json.dumps(value, ensure_ascii=False)]
    return words_of(" ".join(texts))


def words_in_result(result: Any) -> frozenset[str]:
    """Do the same for a result, however wrong its parts are."""
    return _words_in(_data_in("result", result))


def _data_in(key: str, value: Any) -> Any:
    if _is_the_protocols(key, value):
        return None
    if key in _PARTS and isinstance(value, list):
        return [_data_in(key, block) for block in value]
    if _is_a_part(key, value):
        return [_data_in(name, inner) for name, inner in value.items()]
    return value


def words_in_malformed(text: str, parsed: Any) -> frozenset[str]:
    """Do the same for a message that cannot be read as a result, although it may hold one. It has no shape but its text."""
    # A finding may quote it with its escapes undone.
    readings = [text, written(parsed), *Reply(written(parsed)).readings] if parsed else [text]
    return words_of(_NO_DATA.sub(" ", " ".join(readings)))


def without_words(text: str, words: Collection[str]) -> str:
    """Hide those words in a text that quotes the result, and what is left of one where the quotation is cut."""

    def hidden(word: re.Match[str]) -> str:
        small = word[0].lower()
        is_cut = text.startswith(("…", "..."), word.end()) and any(whole.startswith(small) for whole in words)
        return _HIDDEN if small in words or is_cut else word[0]

    return re.sub(rf"{_HIDDEN}(?:[ .@:/_-]+{_HIDDEN})+", _HIDDEN, _WORD.sub(hidden, text))
