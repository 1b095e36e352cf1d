"""Native validation cannot be interrupted, so the work that a schema and a value would take is measured first."""

import time
from collections.abc import Iterator
from typing import Any

from mcp_layers.model.problem import show
from mcp_layers.schema.patterns import backtracks_too_much
from mcp_layers.schema.tree import REFERENCE_KEYWORDS, References, Schema, children
from mcp_layers.schema.violations import DEPTH_LIMIT

VALUE_LIMIT = 500_000
"""Values in one schema or result; also subschemas once references are written out, and steps in one validation."""
REFERENCE_DEPTH_LIMIT = 300
PATTERN_LIMIT = 500
PATTERN_LENGTH_LIMIT = 20_000
_PATTERN_SECONDS = 3

_SAME_VALUE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"}
_EACH_ITEM = {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
_EACH_FIELD = {"patternProperties", "additionalProperties", "unevaluatedProperties"}


class TooComplex(Exception):
    """A schema or value is past one of our limits, which the message names. That does not make it invalid."""


class Explosive(TooComplex):
    """The work grows exponentially or never ends, so that a client's validator hangs."""


def limit_size(value: Any, what: str) -> int:
    """The number of values in it."""
    level, count = [value], 0
    for _ in range(DEPTH_LIMIT):
        count += len(level)
        if count > VALUE_LIMIT:
            raise TooComplex(f"{what} holds more values than the limit of {VALUE_LIMIT:,}")
        holders = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        if not (level := [item for holder in holders for item in holder]):
            return count
    raise TooComplex(f"{what} is nested deeper than the limit of {DEPTH_LIMIT} levels")


def patterns_in(node: Schema) -> list[str]:
    by_name = node.get("patternProperties")
    return [text for text in (node.get("pattern"), *(by_name if isinstance(by_name, dict) else ())) if isinstance(text, str)]


def limit_schema(references: References) -> None:
    """Refuse a schema with too many patterns, or whose references multiply as they are written out."""
    patterns = {pattern for node in references.subschemas.values() for pattern in patterns_in(node)}
    if len(patterns) > PATTERN_LIMIT:
        raise TooComplex(f"the schema has more patterns than the limit of {PATTERN_LIMIT}")
    if any(len(pattern) > PATTERN_LENGTH_LIMIT for pattern in patterns):
        raise TooComplex(f"the schema has a pattern longer than the limit of {PATTERN_LENGTH_LIMIT:,} characters")

    # A recursive model has no size. Clients leave its references as they are, so it counts as one.
    sizes: dict[int, int | None] = {}

    def size(node: Any, depth: int) -> int | None:
        if not isinstance(node, dict):
            return 1
        if id(node) not in sizes:
            _limit_depth(depth)
            sizes[id(node)] = None
            parts = [size(child, depth + 1) for child in applied(node, references)]
            total = 1 + sum(part or 1 for part in parts)
            if total > VALUE_LIMIT:
                raise Explosive(f"the schema's references expand to more subschemas than the limit of {VALUE_LIMIT:,}")
            sizes[id(node)] = None if None in parts else total
        return sizes[id(node)]

    size(references.root, 0)


def applied(node: Schema, references: References) -> Iterator[Any]:
    yield from (child for keyword, _, child in children(node) if keyword not in ("$defs", "definitions"))
    yield from (references.target(node, keyword) for keyword in REFERENCE_KEYWORDS if keyword in node)


def _limit_depth(depth: int) -> None:
    if depth > REFERENCE_DEPTH_LIMIT:
        raise TooComplex(f"the schema's references lead deeper than the limit of {REFERENCE_DEPTH_LIMIT} subschemas")


class Effort:
    """Counts the steps of one validation, as if every branch of every union were tried."""

    def __init__(self, references: References) -> None:
        self._references = references
        self._steps: dict[tuple[int, int], int] = {}
        self._children: dict[int, list[tuple[str, Any]]] = {}
        self._seconds_in_patterns = 0.0

    def limit(self, node: Any, value: Any, depth: int = 0) -> int:
        if not isinstance(node, dict):
            return 1
        key = id(node), id(value)
        if key not in self._steps:
            _limit_depth(depth)  # which also ends references that go round in a circle
            steps = 1 + self._match(node, value)
            # These keywords make a validator go through their neighbours again.
            passes = 2 if "unevaluatedProperties" in node or "unevaluatedItems" in node else 1
            for child, part in self._next(node, value):
                steps += passes * self.limit(child, part, depth + 1)
                if steps > VALUE_LIMIT:
                    # Few pairs of a subschema and a value make so many steps only if the same ones are met again and again.
                    kind = Explosive if 100 * len(self._steps) < VALUE_LIMIT and limit_size(value, "") < 100 else TooComplex
                    raise kind(f"checking the value against the schema takes more steps than the limit of {VALUE_LIMIT:,}")
            self._steps[key] = steps
        return self._steps[key]

    def _next(self, node: Schema, value: Any) -> Iterator[tuple[Any, Any]]:
        if id(node) not in self._children:
            self._children[id(node)] = [(keyword, child) for keyword, _, child in children(node) if keyword != "properties"]
            if "$ref" in node:
                self._children[id(node)].append(("allOf", self._references.target(node)))
        if isinstance(value, dict) and isinstance(named := node.get("properties"), dict):
            yield from ((named[name], field) for name, field in value.items() if name in named)
        for keyword, child in self._children[id(node)]:
            if keyword in _SAME_VALUE:
                yield child, value
            elif keyword in _EACH_ITEM and isinstance(value, list):
                yield from ((child, item) for item in value)
            elif keyword in _EACH_FIELD and isinstance(value, dict):
                yield from ((child, field) for field in value.values())
            elif keyword == "propertyNames" and isinstance(value, dict):
                yield from ((child, name) for name in value)

    def _match(self, node: Schema, value: Any) -> int:
        """Try the patterns one text at a time, where we can stop. Return the steps that their time is worth."""
        if "pattern" not in node and "patternProperties" not in node:
            return 0
        texts = [value] if isinstance(value, str) else value if isinstance(value, dict) else ()
        spent = 0.0
        for pattern in patterns_in(node):
            for text in texts:
                start = time.thread_time()
                if backtracks_too_much(pattern, text):
                    raise Explosive(f"the pattern {show(pattern, 80)} backtracks past the limit of 100,000 steps")
                spent += time.thread_time() - start
                if self._seconds_in_patterns + spent > _PATTERN_SECONDS:
                    raise TooComplex(f"the schema's patterns take longer than the limit of {_PATTERN_SECONDS} seconds")
        self._seconds_in_patterns += spent
        return int(spent / _PATTERN_SECONDS * VALUE_LIMIT)
