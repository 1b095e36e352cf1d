"""A short way to write shapes, and its translation into JSON Schema.

| Written | Means |
|---|---|
| `str`, `int`, `float`, `bool`, `dict` | a value of that type |
| `("a", "b")` | one of these strings |
| `[shape]` | an array |
| `{"name!": shape, "title": shape}` | an object. `!` marks a required field, and other fields are free |
| `{"*": shape}` | an object whose every field has this shape |
"""

from dataclasses import dataclass
from typing import Any

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object"}


@dataclass(frozen=True)
class Raw:
    """JSON Schema as it is."""

    schema: dict[str, Any]


ANYTHING = Raw({})


def limited(shape: Any, **keywords: Any) -> Raw:
    return Raw(to_schema(shape) | keywords)


def either(*shapes: Any) -> Raw:
    return Raw({"anyOf": [to_schema(shape) for shape in shapes]})


def tagged(by: str, branches: dict[str, Any]) -> Raw:
    """An object whose field `by` names its shape."""
    cases = [{"if": to_schema({f"{by}!": (tag,)}), "then": to_schema(shape)} for tag, shape in branches.items()]
    return limited({f"{by}!": tuple(branches)}, allOf=cases)


def to_schema(shape: Any) -> dict[str, Any]:
    match shape:
        case Raw():
            return shape.schema
        case tuple():
            return {"enum": list(shape)}
        case [item]:
            return {"type": "array", "items": to_schema(item)}
        case {"*": field}:
            return {"type": "object", "additionalProperties": to_schema(field)}
        case dict():
            return {
                "type": "object",
                "properties": {name.rstrip("!"): to_schema(field) for name, field in shape.items()},
                "required": [name[:-1] for name in shape if name.endswith("!")],
            }
    return {"type": _TYPES[shape]}
