"""One modest value for a schema, the same every time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from mcp_layers.schema.forms import Form, forms, key_of, type_of
from mcp_layers.schema.patterns import pattern_example
from mcp_layers.schema.tree import References

Style = Literal["required", "all", "low", "high", "non-ascii"]

NON_ASCII = "杭州 Zürich 🙂"

# A number may be a count or a number of seconds, so a bound past this one is not tried.
MODEST_NUMBER = 100
_MODEST_LENGTH = 1000
_MODEST_ITEMS = 20
_OPTIONAL_DEPTH = 3
_DEPTH_LIMIT = 20
_STEP_LIMIT = 2000

# The names and addresses are those reserved for documentation, so a tool that uses them reaches nobody.
FORMATS = {
    "date": "2024-01-15",
    "time": "12:00:00Z",
    "date-time": "2024-01-15T12:00:00Z",
    "duration": "PT1S",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "byte": "dGVzdA==",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "json-pointer": "/test",
    **dict.fromkeys(("email", "idn-email"), "test@example.invalid"),
    **dict.fromkeys(("hostname", "idn-hostname"), "example.invalid"),
    **dict.fromkeys(("uri", "url", "iri", "uri-reference", "iri-reference", "uri-template"), "https://example.invalid/"),
}


class NoValue(Exception):
    """We found no value that might fit."""


class Sampler:
    """Its values are best guesses: the caller verifies them against the schema."""

    def __init__(self, references: References, style: Style, *, suggested: bool = True) -> None:
        self._references, self._style = references, style
        self._suggested = suggested and style in ("required", "all")
        self._steps = 0

    def value(self, schemas: Sequence[Any], depth: int = 0, nth: int = 0) -> Any:
        """`nth` asks for another value than the first, for an array whose items must differ."""
        found = forms(schemas, self._references)
        if self._suggested and depth and not nth:
            for form in found:
                for suggestion in _suggestions(form):
                    return suggestion
        for form in found:
            if form.type != "null":
                try:
                    return self.of_form(form, depth, nth)
                except NoValue:
                    continue
        if any(form.type == "null" for form in found):
            return None
        raise NoValue

    def of_form(self, form: Form, depth: int = 0, nth: int = 0) -> Any:
        self._steps += 1
        if depth > _DEPTH_LIMIT or self._steps > _STEP_LIMIT:
            raise NoValue
        if form.values:
            values = list(form.values.values())
            return values[nth % len(values) - (self._style == "high")]
        if form.type == "object":
            return self._object(form, depth, nth)
        if form.type == "array":
            return self._array(form, depth)
        return self._string(form, nth) if form.type == "string" else self._number(form, nth)

    def _object(self, form: Form, depth: int, nth: int) -> dict[str, Any]:
        fields = {name: self.value(form.field(name), depth + 1, nth) for name in form.required}
        least = form.sizes("Properties")[0]
        for name in form.names or (["test"] if least else []):
            if name not in fields and (len(fields) < least or (self._style != "required" and depth < _OPTIONAL_DEPTH)):
                try:
                    fields[name] = self.value(form.field(name), depth + 1, nth)
                except NoValue:
                    continue
        return fields

    def _array(self, form: Form, depth: int) -> list[Any]:
        least, most = form.sizes("Items")
        leading: list[Any] = next(iter(form.each("prefixItems", list) + form.each("items", list)), [])
        unique = True in form.each("uniqueItems")
        wanted = 0 if self._style == "low" or depth > _OPTIONAL_DEPTH else 1
        count = most if self._style == "high" and most <= _MODEST_ITEMS else min(max(least, len(leading), wanted), most)
        if count > _MODEST_LENGTH:
            raise NoValue
        rest = form.each("items", dict, bool) + form.each("contains", dict)
        return [self.value(leading[index : index + 1] or rest, depth + 1, index * unique) for index in range(int(count))]

    def _string(self, form: Form, nth: int) -> str:
        least, most = form.sizes("Length")
        if least > _MODEST_LENGTH:
            raise NoValue
        for name in form.each("format", str):
            if name in FORMATS:
                return FORMATS[name]
        for pattern in form.each("pattern", str):
            if (example := pattern_example(pattern, int(least))) is not None:
                return example
        text = {"low": "", "non-ascii": NON_ASCII}.get(self._style, "test")
        length = most if self._style == "high" and most <= _MODEST_LENGTH else least
        return f"{nth or ''}{text}".ljust(int(length), "x")[: int(min(most, _MODEST_LENGTH))]

    def _number(self, form: Form, nth: int) -> float:
        (low, above), (high, below) = form.bound("minimum"), form.bound("maximum")
        wanted: float = 1
        if self._style == "low":
            wanted = low if abs(low) <= MODEST_NUMBER else 0
        elif self._style == "high" and abs(high) <= MODEST_NUMBER:
            wanted = high
        number = min(max(wanted + nth, low + nth), high)
        if (above and number == low) or (below and number == high):
            number += min(1, (high - low) / 2) * (1 if number == low else -1)
        for step in form.each("multipleOf", int, float):
            number = math.ceil(number / step) * step
            number -= step * (number > high)
        return int(number) if type_of(number) == "integer" else number


def _suggestions(form: Form) -> Iterator[Any]:
    examples = [example for listed in form.each("examples", list) for example in listed]
    for value in (*form.each("default"), *examples, *form.each("example")):
        same_type = type_of(value) in (form.type, "integer" if form.type == "number" else form.type)
        if value is not None and same_type and (form.values is None or key_of(value) in form.values):
            yield value
