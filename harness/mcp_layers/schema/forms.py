"""A schema as a list of plain alternatives, with its references, unions and `allOf` worked out."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from mcp_layers.schema.tree import References, Schema

TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
_FEW_VALUES: dict[str, dict[str, Any]] = {"boolean": {"false": False, "true": True}, "null": {"null": None}}
_ALTERNATIVE_LIMIT = 1000
_PART_LIMIT = 100

Bound = tuple[float, bool]
"""A number, and whether it is itself excluded."""


class Tangled(Exception):
    """The schema's unions and references multiply past our limits."""


def type_of(value: Any) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    return {str: "string", bool: "boolean", int: "integer", dict: "object", list: "array"}.get(type(value), "null")


def key_of(value: Any) -> str:
    """Equal for values that JSON Schema calls equal: 1 and 1.0, but not 1 and true."""
    return json.dumps(int(value) if type_of(value) == "integer" else value, sort_keys=True, ensure_ascii=False)


@dataclass(frozen=True)
class Form:
    """The values of one JSON type that satisfy all of `parts`. Keywords with malformed values are passed over."""

    type: str
    parts: tuple[Schema, ...]
    values: dict[str, Any] | None
    """By `key_of`, when they are enumerated."""

    def each(self, keyword: str, *kinds: Any) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part and (not kinds or part[keyword].__class__ in kinds)]

    def bound(self, keyword: str) -> Bound:
        """The tightest `minimum` or `maximum`, counting the exclusive ones in both their spellings."""
        sign, strict = (1 if keyword == "minimum" else -1), f"exclusive{keyword.title()}"
        found: list[Bound] = [(-math.inf, False)]
        for part in self.parts:
            for value, excluded in ((part.get(keyword), part.get(strict) is True), (part.get(strict), True)):
                if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf:
                    limit = sign * value
                    if self.type == "integer":
                        limit, excluded = math.floor(limit) + 1 if excluded else math.ceil(limit), False
                    found.append((limit, excluded))
        limit, excluded = max(found)
        return sign * limit, excluded

    def sizes(self, what: str) -> tuple[float, float]:
        """The least and the most of `Length`, `Items` or `Properties`."""
        return max([0, *self.each(f"min{what}", int, float)]), min([math.inf, *self.each(f"max{what}", int, float)])

    @property
    def required(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.each("required", list) for name in names if isinstance(name, str)))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for properties in self.each("properties", dict) for name in properties))

    def field(self, name: str) -> list[Any]:
        """The schemas of a property. One that is not declared has those of `additionalProperties`."""
        declared = [properties[name] for properties in self.each("properties", dict) if name in properties]
        return declared or self.each("additionalProperties", dict, bool)


def forms(schemas: Sequence[Any], references: References) -> list[Form]:
    """The alternatives for a value that must satisfy all these schemas. `oneOf` is read as `anyOf`. Raises Tangled."""
    alternatives = list(islice(_alternatives((), tuple(schemas), references), _ALTERNATIVE_LIMIT + 1))
    if len(alternatives) > _ALTERNATIVE_LIMIT:
        raise Tangled(f"it has more alternatives than the limit of {_ALTERNATIVE_LIMIT:,}")
    return [form for parts in alternatives for form in _by_type(parts)]


def _alternatives(done: tuple[Schema, ...], pending: tuple[Any, ...], references: References) -> Iterator[tuple[Schema, ...]]:
    if len(done) + len(pending) > _PART_LIMIT:
        raise Tangled(f"it combines more subschemas than the limit of {_PART_LIMIT}")
    if not pending:
        yield done
        return
    node, rest = pending[0], pending[1:]
    if not isinstance(node, dict):
        yield from [(*done, {"enum": []})] if node is False else _alternatives((*done, {}), rest, references)
        return
    every, one, some = (_listed(node.get(word)) for word in ("allOf", "oneOf", "anyOf"))
    rest = (*([references.target(node)] if "$ref" in node else []), *every, *rest)
    for first in [(branch,) for branch in one] or [()]:
        for second in [(branch,) for branch in some] or [()]:
            yield from _alternatives((*done, node), (*first, *second, *rest), references)


def _listed(branches: Any) -> list[Any]:
    return branches if isinstance(branches, list) else []


def _by_type(parts: tuple[Schema, ...]) -> Iterator[Form]:
    types = list(TYPES)
    values: dict[str, Any] | None = None
    for part in parts:
        if isinstance(stated := part.get("type"), str | list):
            names = [stated] if isinstance(stated, str) else stated
            types = [name for name in types if name in names or (name == "integer" and "number" in names)]
        for listed in (part.get("enum"), [part["const"]] if "const" in part else None):
            if isinstance(listed, list):
                keyed = {key_of(value): value for value in listed}
                values = keyed if values is None else {key: value for key, value in values.items() if key in keyed}
    for name in types:
        known = _FEW_VALUES.get(name) if values is None else values
        if known is not None:
            if of_this_type := {key: value for key, value in known.items() if type_of(value) == name}:
                yield Form(name, parts, of_this_type)
        elif not (name == "integer" and "number" in types):
            yield Form(name, parts, None)
