"""Servers' own schemas: whether they are valid, and whether a value fits them. No reference is ever fetched."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from mcp_layers.model.problem import show
from mcp_layers.schema.complexity import Effort, TooComplex, limit_schema, limit_size, patterns_in
from mcp_layers.schema.patterns import matcher, pattern_fault, pattern_options
from mcp_layers.schema.tree import REFERENCE_KEYWORDS, References
from mcp_layers.schema.violations import Violation, explain, tamed

if TYPE_CHECKING:
    from jsonschema_rs import Validator

__all__ = ["Compiled", "TooComplex", "Violation", "dialect_of", "instance_violations", "schema_faults"]

DIALECTS = {
    "2020-12": "https://json-schema.org/draft/2020-12/schema",
    "2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft-07": "http://json-schema.org/draft-07/schema#",
    "draft-06": "http://json-schema.org/draft-06/schema#",
    "draft-04": "http://json-schema.org/draft-04/schema#",
}


def dialect_of(schema: Any) -> str:
    """The dialect that the schema declares. Without a label that we know, 2020-12."""
    label = schema.get("$schema") if isinstance(schema, dict) else None
    return next((name for name in DIALECTS if isinstance(label, str) and name in label), "2020-12")


def schema_faults(schema: Any) -> list[Violation]:
    """What makes the schema invalid or unusable. Raises TooComplex."""
    references = read(schema)
    return [*_dialect_faults(references.root), *_reference_faults(references), *_pattern_faults(references)]


def instance_violations(schema: Any, value: Any) -> list[Violation]:
    """How the value departs from the schema. Raises TooComplex."""
    return Compiled(schema).violations(value)


class Compiled:
    """A schema made ready for many values. Both making and using it raise TooComplex.

    What cannot be judged admits everything: a broken reference, a pattern in a foreign dialect, an invalid schema.
    `format` is an annotation, as 2020-12 has it. `keywords` replace the validator's own, and raise with what a value must do.
    """

    def __init__(self, schema: Any, keywords: dict[str, Any] | None = None) -> None:
        import jsonschema_rs

        self.schema = _self_contained(read(schema))
        """An equivalent whose references are all plain pointers into itself."""
        self.references = References(self.schema)
        self._validator: Validator | None = None
        if isinstance(self.schema, dict | bool):
            with suppress(ValueError):
                self._validator = jsonschema_rs.validator_for(
                    self.schema, offline=True, validate_formats=False, pattern_options=pattern_options(), keywords=keywords
                )

    @property
    def usable(self) -> bool:
        return self._validator is not None

    def violations(self, value: Any) -> list[Violation]:
        if self._validator is None:
            return []
        size = limit_size(value, "the value")
        value = tamed(value)
        steps = Effort(self.references).limit(self.schema, value)
        if self._validator.is_valid(value):
            return []
        # Explaining builds an error for every branch that fails, which costs far more than the verdict did.
        if steps > 10_000 + 10 * size:
            return [Violation("", "the value fits none of the schema's many alternatives", value)]
        return explain(self._validator, self.schema, value, "the value")


def read(schema: Any) -> References:
    """On a copy, which may be edited. Raises TooComplex."""
    limit_size(schema, "the schema")
    references = References(tamed(schema))
    limit_schema(references)
    return references


def _self_contained(references: References) -> Any:
    root, dialect = references.root, dialect_of(references.root)
    nodes = references.subschemas.values()
    targets = [[references.locate(node, keyword) for keyword in REFERENCE_KEYWORDS] for node in nodes]
    for node, pointers in zip(nodes, targets, strict=True):
        for keyword in (*REFERENCE_KEYWORDS, "$id", "id", "$schema", "$anchor", "contentEncoding", "contentMediaType"):
            node.pop(keyword, None)
        if (pointer := next((pointer for pointer in pointers if pointer is not None), None)) is not None:
            node["$ref"] = "#" + quote(pointer, safe="/$")
        if node.get("required") == []:
            del node["required"]
        if not all(matcher(pattern) for pattern in patterns_in(node)):
            if "patternProperties" in node:
                node["patternProperties"] = {"": {}}
            node.pop("pattern", None)
    return {**root, "$schema": DIALECTS[dialect]} if isinstance(root, dict) else root


@cache
def _metaschema(dialect: str) -> "Validator":
    import jsonschema_rs

    return jsonschema_rs.validator_for({"$ref": DIALECTS[dialect]}, offline=True, validate_formats=False)


def _dialect_faults(schema: Any) -> Iterator[Violation]:
    dialect = dialect_of(schema)
    if _metaschema(dialect).is_valid(schema):
        return
    for fault in explain(_metaschema(dialect), None, schema, "the schema"):
        # Only draft-04 forbids an empty `required`, and generators that use its label write one all the same.
        if not (fault.pointer.endswith("/required") and fault.actual == []):
            yield replace(fault, message=f"{fault.message} in JSON Schema {dialect}")


def _reference_faults(references: References) -> Iterator[Violation]:
    for pointer, node in references.subschemas.items():
        reference = node.get("$ref")
        if not isinstance(reference, str) or references.locate(node) is not None:
            continue
        if reference.rstrip("#") in (address.rstrip("#") for address in DIALECTS.values()):
            continue  # validators carry the metaschemas
        local = reference.startswith("#")
        where = "which is not in the schema" if local else "which is outside the schema, and clients do not fetch it"
        message = f"{pointer[1:] or 'the schema'} refers to {show(reference, 200)}, {where}"
        yield Violation(f"{pointer}/$ref", message, reference, "$ref")


def _pattern_faults(references: References) -> Iterator[Violation]:
    for pointer, node in references.subschemas.items():
        for pattern in patterns_in(node):
            if reason := pattern_fault(pattern):
                field = f"{pointer}/{'pattern' if node.get('pattern') == pattern else 'patternProperties'}"
                message = f"{field[1:]} has {show(pattern, 120)}, which is no regular expression: {reason}"
                yield Violation(field, message, pattern, "regex")
