"""A validator's errors, in plain words that name the field."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from mcp_layers.model.problem import clip, show
from mcp_layers.schema.tree import escape, follow, pointer_to

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

DEPTH_LIMIT = 128
_MOST_VIOLATIONS = 1000

_TYPES = {"boolean": "true or false", "null": "null", "integer": "an integer", "array": "an array", "object": "an object"}
_DEMANDS = {
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}",
    "multipleOf": "be a multiple of {}",
    "minLength": "have at least {} characters",
    "maxLength": "have at most {} characters",
    "minItems": "have at least {} items",
    "maxItems": "have at most {} items",
    "pattern": "match {}",
    "uniqueItems": "repeat no item",
    "falseSchema": "be absent",
}


@dataclass(frozen=True)
class Violation:
    pointer: str
    """A JSON pointer to the field, also when it is missing."""
    message: str
    actual: Any = None
    """The value there. For a missing field, the object that lacks it."""
    keyword: str = ""
    """The keyword of JSON Schema that is broken."""


def tamed(value: Any, *, longest: int | None = None, depth: int = DEPTH_LIMIT) -> Any:
    """A copy that native code can take: no lone surrogates, nothing past `depth`, and at most `longest` items."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-8", "replace").decode()
    if isinstance(value, dict):
        entries = islice(value.items(), longest if depth else 0)
        return {tamed(key): tamed(item, longest=longest, depth=depth - 1) for key, item in entries}
    if isinstance(value, list):
        return [tamed(item, longest=longest, depth=depth - 1) for item in value[: longest if depth else 0]]
    return value


def explain(validator: "Validator", schema: Any, value: Any, whole: str) -> list[Violation]:
    """Why a tamed value does not fit. `whole` is what to call the value itself."""
    found: dict[tuple[str, str], Violation] = {}
    for error in islice(validator.iter_errors(value), _MOST_VIOLATIONS):
        for violation in _explain(error, schema, whole):
            found.setdefault((violation.pointer, violation.message), violation)
    mistyped = {violation.pointer for violation in found.values() if violation.keyword == "type"}
    return [violation for violation in found.values() if violation.keyword == "type" or violation.pointer not in mistyped]


def _explain(error: "ValidationError", schema: Any, whole: str) -> Iterator[Violation]:
    pointer, keyword, detail = pointer_to(error.instance_path), error.kind.name, error.kind.value
    if keyword == "required":
        field = f"{pointer}/{escape(detail)}"
        yield Violation(field, f"{clip(field[1:], 200)} is missing", error.instance, keyword)
    elif keyword in ("additionalProperties", "unevaluatedProperties"):
        for name in detail:
            field = f"{pointer}/{escape(name)}"
            yield Violation(
                field,
                f"{clip(field[1:], 200)} is not a field that the schema allows",
                follow(error.instance, f"/{escape(name)}"),
                keyword,
            )
    elif keyword in ("anyOf", "oneOf") and all(branches := error.kind.as_dict()["context"]):
        yield from _explain_union(error, branches, schema, whole)
    elif allowed := _allowed(error):
        yield _must(error, f"be {_either([*allowed, *_absent(error, schema)])}", whole)
    elif type(error.kind).__name__.endswith("Custom"):
        yield _must(error, error.message, whole)
    elif keyword in _DEMANDS:
        yield _must(error, _DEMANDS[keyword].format(detail), whole)
    else:
        yield Violation(
            pointer, f"{pointer[1:] or whole} does not fit `{keyword}`: {clip(error.message, 200)}", error.instance, keyword
        )


def _explain_union(
    union: "ValidationError", branches: list[list["ValidationError"]], schema: Any, whole: str
) -> Iterator[Violation]:
    """Speak of the branch that the value was meant for: one of its JSON type, whose tag (such as `type`) it bears."""
    depth = len(union.instance_path)

    def refusals(errors: list["ValidationError"]) -> list[str]:
        return [word for error in errors if len(error.instance_path) == depth for word in _allowed(error)]

    def distance(errors: list["ValidationError"]) -> tuple[int, int]:
        tags = sum(error.kind.name in ("const", "enum") and len(error.instance_path) == depth + 1 for error in errors)
        return tags, len(errors)

    meant = [errors for errors in branches if not refusals(errors)]
    if not meant:
        allowed = [word for errors in branches for word in refusals(errors)]
        yield _must(union, f"be {_either([*allowed, *_absent(union, schema)])}", whole)
    elif len(meant) > 1 and all(
        len(errors) == 1 and errors[0].kind.name == "required" and len(errors[0].instance_path) == depth for errors in meant
    ):
        yield _must(union, f"have {_either(errors[0].kind.value for errors in meant)}", whole)
    else:
        for error in min(meant, key=distance):
            yield from _explain(error, schema, whole)


def _allowed(error: "ValidationError") -> list[str]:
    if error.kind.name == "type":
        return [_TYPES.get(name, f"a {name}") for name in error.kind.value]
    if error.kind.name == "enum":
        return [show(option, 60) for option in error.kind.value]
    return [show(error.kind.value, 60)] if error.kind.name == "const" else []


def _absent(error: "ValidationError", schema: Any) -> list[str]:
    """A null in an optional field is nearly always a serialiser's way to say that there is no value."""
    path = error.schema_path
    if error.instance is not None or path[-3:-2] != ["properties"]:
        return []
    parent = follow(schema, pointer_to(path[:-3]))
    return ["absent"] if isinstance(parent, dict) and path[-2] not in parent.get("required", ()) else []


def _must(error: "ValidationError", demand: str, whole: str) -> Violation:
    pointer = pointer_to(error.instance_path)
    message = f"{clip(pointer[1:], 200) or whole} is {show(error.instance, 80)}, and must {clip(demand, 200)}"
    return Violation(pointer, message, error.instance, error.kind.name)


def _either(words: Iterable[str]) -> str:
    *others, last = list(dict.fromkeys(words))
    return f"{', '.join(others)} or {last}" if others else last
