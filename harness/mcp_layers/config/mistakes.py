"""Says what is wrong with a configuration, in the file's own terms."""

import json
import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from mcp_layers.model.problem import clip, show
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.settings import Settings, Table

Key = Sequence[str | int]

_KINDS = {
    "string_type": "a string",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "list_type": "a list",
    "dict_type": "a table",
    "model_type": "a table",
}
_SUB_TABLES = {"answers", "calls", "prompts", "reads", "scenarios", "unit"}
_PLACE = re.compile(r"line (\d+), column (\d+)")
_MOST_SHOWN = 10
_LONGEST_LINE = 160


class BadConfig(Exception):
    """Its text is for the user, a line for each mistake."""


def dotted(key: Key) -> str:
    """Such as targets.calc.calls[2].tool. Entries count from 1."""
    parts = (
        f"[{part + 1}]" if isinstance(part, int) else "." + (part if re.fullmatch(r"[\w-]+", part) else json.dumps(part))
        for part in key
    )
    return "".join(parts).removeprefix(".")


def nearest(name: str, valid: Iterable[str]) -> str:
    names = {one.lower(): one for one in valid}
    if similar := get_close_matches(name.lower(), names, 1):
        return f"Did you mean {names[similar[0]]}?"
    return f"The choices are {', '.join(names.values())}." if 0 < len(names) <= 40 else ""


def explain_syntax(text: str, complaint: str) -> str:
    """Return a hint, if there is one, and below it the line at which tomllib stopped."""
    lines = text.rstrip().split("\n")
    place = _PLACE.search(complaint)
    number = min(int(place[1]), len(lines)) if place else len(lines)
    line = lines[number - 1].rstrip()
    column = int(place[2]) if place else len(line) + 1
    shown = _without_secrets(line)
    if len(shown) > _LONGEST_LINE and column > _LONGEST_LINE // 2:
        shown = "…" + shown[min(column, len(shown)) - _LONGEST_LINE // 2 :]
    shown = "".join(c if c.isprintable() else " " for c in clip(shown, _LONGEST_LINE))
    return f"{syntax_hint(text, complaint)}\n  {number} | {shown}"


def _without_secrets(line: str) -> str:
    redactor = Redactor()
    line = line[:20_000]
    words = re.findall(r"[^\s,\[\]{}\"'“”‘’]+", line)
    # Without the quotes and spaces, since they may be what is wrong with it.
    redactor.learn({"": line, "pairs": re.sub(r" ?[=:] ", "=", " ".join(words))})
    redactor.learn_arguments(words)
    return redactor.text(line)


def syntax_hint(text: str, complaint: str) -> str:
    """Name what an editor, a web page, Windows or another language has put where tomllib stopped."""
    if re.search(r"Unescaped '\\'|hex value", complaint):
        return " Put a text with backslashes in single quotes."
    place = _PLACE.search(complaint)
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
    if found.startswith("```"):
        return " Remove the Markdown fence."
    if re.match(r"(?:True|False)\b", found):
        return " Write true and false in lower case."
    if re.match(r"(?:null|None)\b", found):
        return " TOML has no null: leave the key out."
    if found.startswith(":"):
        return " Write key = value, also inside braces."
    if not found[:1].isascii():
        return f" The character there is a {unicodedata.name(found[0], 'non-ASCII one')}, which TOML takes only inside quotes."
    return ""


def explain(place: Callable[[Key], str], error: ValidationError, data: dict[str, Any]) -> BadConfig:
    by_key: dict[tuple[str | int, ...], list[ErrorDetails]] = {}
    for detail in error.errors():
        by_key.setdefault(_key_in(data, detail), []).append(detail)
    # Where a value may take several forms, the form that got furthest is the one that was meant.
    deepest = [key for key in by_key if not any(other[: len(key)] == key and other != key for other in by_key)]
    misspelt = {key[:-1] for key in deepest if by_key[key][0]["type"] == "extra_forbidden"}
    lines = [
        f"{place(key)}: {dotted(key) or 'the file'} {_complaint(key, by_key[key])}{_stray_table(key, data)}".strip()
        for key in deepest
        if not (by_key[key][0]["type"] == "missing" and key[:-1] in misspelt) and not _is_inherited(key, by_key, data)
    ]
    return BadConfig("\n".join(lines[:_MOST_SHOWN]))


def _stray_table(key: Key, data: dict[str, Any]) -> str:
    """A table that is copied from an example under another target's name makes a new target."""
    target = data["targets"][key[1]] if len(key) == 2 and key[0] == "targets" else None
    if not (isinstance(target, dict) and target and target.keys() <= _SUB_TABLES and len(data["targets"]) > 1):
        return ""
    others = ", ".join(name for name in data["targets"] if name != key[1])
    return f". If its {' and '.join(target)} are meant for another target ({others}), put that name in their headers"


def _is_inherited(key: Key, mistaken: Container[Key], data: dict[str, Any]) -> bool:
    """A mistake is shown where it is written, and not again for each target that extends it."""
    target = data["targets"][key[1]] if len(key) > 2 and key[0] == "targets" else {}
    parent = target.get("extends") if isinstance(target, dict) else None
    return isinstance(parent, str) and ("targets", parent, *key[2:]) in mistaken


def _key_in(data: Any, detail: ErrorDetails) -> tuple[str | int, ...]:
    """The error's location, without the names that pydantic gives to the forms of a value."""
    key: list[str | int] = []
    for part in detail["loc"]:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            key.append(part)
            data = data[part]  # type: ignore[index]
    return (*key, detail["loc"][-1]) if detail["type"] == "missing" else tuple(key)


def _complaint(key: Key, details: list[ErrorDetails]) -> str:
    detail = next((one for one in details if one["type"] not in _KINDS), details[0])
    kind, given = detail["type"], detail["input"]
    if kind == "extra_forbidden":
        return f"is not a known key. {_where_it_belongs(key)}"
    if kind == "missing":
        return "is missing" + (": add a table such as [targets.my-server]" if list(key) == ["targets"] else "")
    if kind == "value_error":
        return detail["msg"].removeprefix("Value error, ")
    if kind in ("too_short", "string_too_short"):
        return "must not be empty"
    if kind == "literal_error" and len(details) == 1:
        choices = re.findall(r"'([^']*)'", detail["msg"])
        return f"cannot be {show(given)}. {nearest(str(given), choices)}"
    if kind in _KINDS or kind == "literal_error":
        forms = dict.fromkeys(_KINDS.get(one["type"]) or one["msg"].removeprefix("Input should be ") for one in details)
        return f"must be {' or '.join(forms)}, and is {_kind_of(given)}{_how_to_write(key, kind, given)}"
    return detail["msg"].replace("Input should", "must", 1)


def _kind_of(value: Any) -> str:
    """Not the value, which may be a secret."""
    kinds = {str: "a string", bool: str(value).lower(), int: "a number", float: "a number", list: "a list", dict: "a table"}
    return kinds.get(type(value), "something else")


def _how_to_write(key: Key, kind: str, given: Any) -> str:
    if kind == "list_type" and isinstance(given, dict):
        return f". Write [[{dotted(key)}]], with two brackets"
    if kind == "list_type" and key[-1] in ("command", "build", "args"):
        return '. Give each word by itself, as in ["python", "server.py"]'
    return ". Put it in quotes" if kind == "string_type" and not isinstance(given, list | dict) else ""


def _where_it_belongs(key: Key) -> str:
    tables = list(_tables_along(key[:-1]))
    name, (_, own) = str(key[-1]), tables[-1]
    for depth, outer in reversed(tables[1:-1]):
        if name in _keys_of(outer):
            place = f"belongs in [{dotted(key[:depth])}], above that table's first sub-table."
            similar = get_close_matches(name, _keys_of(own), 1)
            return f"Did you mean {similar[0]}? If not, it {place}" if similar else f"It {place}"
    return nearest(name, _keys_of(own))


def _keys_of(table: type[Table]) -> list[str]:
    return [field.alias or name for name, field in table.model_fields.items()]


def _tables_along(key: Key) -> Iterator[tuple[int, type[Table]]]:
    """Each table on the way to a key, with the length of its own key."""
    table: type[Table] = Settings
    yield 0, table
    depth = 0
    while depth < len(key):
        table = next(_tables_in(table.model_fields[str(key[depth])].annotation))
        # The name of a target, or the number of an entry, follows.
        depth += 2 if key[depth] == "targets" or isinstance((*key, "")[depth + 1], int) else 1
        yield depth, table


def _tables_in(annotation: Any) -> Iterator[type[Table]]:
    if isinstance(annotation, type) and issubclass(annotation, Table):
        yield annotation
    for inner in get_args(annotation):
        yield from _tables_in(inner)
