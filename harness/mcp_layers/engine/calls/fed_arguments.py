"""Arguments from the results of other calls, so that `get_item` is tried with an id that exists."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from mcp_layers.clients.exchange import as_object
from mcp_layers.model.reply import Reply
from mcp_layers.model.secrets import names_a_secret
from mcp_layers.schema.arguments import Arguments
from mcp_layers.schema.validation import TooComplex, instance_violations

_MOST_FIELDS = 500
_LONGEST = 500


class SeenValues:
    def __init__(self) -> None:
        self._values: dict[str, list[tuple[set[str], Any]]] = {}
        """By the field's name: the words of the tool and the keys that led to each value."""

    def learn(self, tool: str, reply: Reply) -> None:
        found = () if reply.is_error else _fields([reply.structured, *reply.values], [tool])
        for (*context, key), value in islice(found, _MOST_FIELDS):
            if not names_a_secret(key):
                self._values.setdefault("".join(_words(key)), []).append(({*_words(" ".join(context))}, value))

    def fill(self, tool: str, schema: Any, arguments: Arguments) -> Arguments:
        """The arguments, with a value that has been seen for each one that has a match, if the schema takes it."""
        for name in arguments:
            for value in self._candidates(tool, name)[:3]:
                with suppress(TooComplex):
                    if not instance_violations(as_object(schema), filled := arguments | {name: value}):
                        arguments = filled
                        break
        return arguments

    def _candidates(self, tool: str, argument: str) -> list[Any]:
        """`item_id` takes an `item_id`, or an `id` among items. `id` prefers one from where the tool's own words occur."""
        *kind, last = _words(argument) or [""]
        same = sorted(self._values.get("".join([*kind, last]), []), key=lambda seen: -len(seen[0] & {*_words(tool)}))
        within = [seen for seen in self._values.get(last, []) if kind and seen[0] >= set(kind)]
        return [value for _, value in [*same, *within]]


def _words(name: str) -> list[str]:
    return [word.lower().removesuffix("s") for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _fields(data: Any, path: list[str]) -> Iterator[tuple[list[str], Any]]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _fields(value, [*path, key])
    elif isinstance(data, list):
        for value in data[:3]:
            yield from _fields(value, path)
    elif type(data) in (str, int) and data != "" and len(str(data)) <= _LONGEST:
        yield path, data
