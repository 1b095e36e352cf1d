"""Where Ajv, with which the TypeScript SDK checks a tool's output, refuses what JSON Schema allows.

tests/interop/test_differential.py holds this to the real SDK.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from mcp_layers.model.problem import show
from mcp_layers.schema.complexity import applied, patterns_in
from mcp_layers.schema.formats import fits_format
from mcp_layers.schema.patterns import javascript_fault
from mcp_layers.schema.tree import References, Schema, escape, follow
from mcp_layers.schema.validation import Compiled, dialect_of, read
from mcp_layers.schema.violations import Violation

_KNOWN_DIALECT = re.compile(r"https?://json-schema\.org/(?:draft/(?:2020-12|2019-09)|draft-0[67])/schema#?")
_AFTER_DRAFT_07 = ("prefixItems", "unevaluatedItems", "unevaluatedProperties", "dependentRequired", "dependentSchemas")
_OF_EVERY_OBJECT = ("constructor", "toString", "valueOf")
_READ_OTHERWISE = re.compile(rf'"(?:format|multipleOf|prefixItems|\$schema|{"|".join(_OF_EVERY_OBJECT)})":')


def compile_faults(schema: Schema) -> list[Violation]:
    """Why version 1 or 2 of the SDK cannot compile a valid schema. `message` completes "it has ...". Raises TooComplex."""
    references = read(schema)
    faults = [
        Violation(f"{pointer}/{keyword}", why, node[keyword], keyword)
        for pointer, node in _in_use(references)
        for keyword, why in _refused_keywords(node)
    ]
    faults += _lost_references(references)
    fields = schema.get("properties")
    for name, field in fields.items() if isinstance(fields, dict) else ():
        if isinstance(field, bool):
            faults.append(Violation(f"/properties/{escape(name)}", f"{show(field)} for a schema", field, "properties"))
    label = schema.get("$schema")
    if isinstance(label, str) and not _KNOWN_DIALECT.fullmatch(label):
        faults.append(Violation("/$schema", f"the dialect {show(label)}, which version 2 does not know", label, "$schema"))
    names = Counter(name for node in references.subschemas.values() if isinstance(name := node.get("$id"), str) and name)
    for name in (name for name, count in names.items() if count > 1):
        first, *others = (node for node in references.subschemas.values() if node.get("$id") == name)
        if any(other != first for other in others):
            faults.append(Violation("/$id", f"different subschemas with the $id {show(name)}", name, "$id"))
    return faults


def _in_use(references: References) -> list[tuple[str, Schema]]:
    """A definition is compiled only if something refers to it."""
    reached, pending = set(), [references.root]
    while pending:
        if isinstance(node := pending.pop(), dict) and id(node) not in reached:
            reached.add(id(node))
            pending.extend(applied(node, references))
    return [(pointer, node) for pointer, node in references.subschemas.items() if id(node) in reached]


def _lost_references(references: References) -> Iterator[Violation]:
    """Those that other validators follow."""
    named = {at: node for at, node in references.subschemas.items() if at and str(node.get("$id", ""))[:1] not in ("", "#")}
    for pointer, node in _in_use(references):
        if not isinstance(reference := node.get("$ref"), str):
            continue
        scope = max((at for at in named if f"{pointer}/".startswith(f"{at}/")), key=len, default="")
        if scope and reference.startswith("#/") and follow(named[scope], unquote(reference[1:])) is None:
            why = f"{show(reference)}, which it looks for under the $id of {scope[1:]}"
            yield Violation(f"{pointer}/$ref", why, reference, "$id")
        elif _KNOWN_DIALECT.fullmatch(reference) and not ("draft-07" in reference and dialect_of(references.root) == "draft-07"):
            yield Violation(f"{pointer}/$ref", f"{show(reference)}, which one of its versions lacks", reference, "$ref")


def _refused_keywords(node: Schema) -> Iterator[tuple[str, str]]:
    for pattern in patterns_in(node):
        if reason := javascript_fault(pattern):
            keyword = "pattern" if node.get("pattern") == pattern else "patternProperties"
            yield keyword, f"the pattern {show(pattern, 120)}, which is no regular expression in JavaScript: {reason}"
    types = node.get("type") if isinstance(node.get("type"), list) else [node.get("type")]
    if "nullable" in node and not node.get("type"):
        yield "nullable", "`nullable` without `type`"
    elif node.get("nullable") is False and "null" in (types or ()):
        yield "nullable", "`nullable: false` beside the type null"
    elif not isinstance(node.get("nullable", False), bool):
        yield "nullable", "a `nullable` that is neither true nor false"
    if "id" in node:
        yield "id", "the keyword `id`, which has been `$id` since draft-06"
    if node.get("enum") == []:
        yield "enum", "an empty `enum`"


class _Format:
    def __init__(self, parent: Schema, name: Any, path: Any) -> None:
        self.name = str(name)

    def validate(self, value: Any) -> None:
        if not fits_format(self.name, value):
            raise ValueError(f"have the format {self.name}")


class _MultipleOf:
    def __init__(self, parent: Schema, step: Any, path: Any) -> None:
        self.step = step

    def validate(self, value: Any) -> None:
        if type(value) in (int, float) and self.step and abs(value) < 1e300 and (value / self.step) % 1:
            raise ValueError(f"be a multiple of {self.step} in floating point, where the quotient is {value / self.step}")


class AsTypeScript:
    """Like `Compiled`. Version 2 of the SDK heeds a schema's dialect, and version 1 reads all as draft-07."""

    def __init__(self, schema: Schema) -> None:
        keywords = {"format": _Format, "multipleOf": _MultipleOf}
        readings = (False, True) if _READ_OTHERWISE.search(json.dumps(schema)) else ()
        self._schema = schema
        self._readings = [Compiled(_translated(schema, first=first), keywords) for first in readings]

    @cached_property
    def _standard(self) -> Compiled:
        return Compiled(self._schema)

    def violations(self, value: Any) -> list[Violation]:
        """Empty for a value that breaks the schema for every client."""
        found = next(filter(None, (reading.violations(value) for reading in self._readings)), None)
        return found if found and not self._standard.violations(value) else []


def _translated(schema: Schema, *, first: bool) -> Schema:
    references = read(schema)
    for node in references.subschemas.values():
        for keyword in _AFTER_DRAFT_07 if first else ():
            node.pop(keyword, None)
        # A JavaScript object inherits these, so where one is left out, a function is validated in its place.
        fields, required = node.get("properties"), node.get("required", [])
        if isinstance(fields, dict) and isinstance(required, list):
            typed = [
                name for name in _OF_EVERY_OBJECT if isinstance(fields.get(name), dict) and {"type", "anyOf"} & {*fields[name]}
            ]
            node["required"] = [*required, *(name for name in typed if name not in required)]
    # 2019-09 has draft-07's `items`, and like Ajv it applies the keywords beside a `$ref`.
    return {**references.root, **({"$schema": "2019-09"} if first else {})}
