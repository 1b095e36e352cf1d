"""A few arguments for a tool, from its inputSchema alone. Each is verified to be as valid or invalid as its kind says."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from mcp_layers.schema.forms import Form, Tangled, forms, key_of
from mcp_layers.schema.sample_values import FORMATS, NoValue, Sampler, Style
from mcp_layers.schema.validation import Compiled, TooComplex

Arguments = dict[str, Any]
Kind = Literal["required-only", "all-fields", "boundary", "non-ascii", "from-results", "missing", "wrong-type"]

_VARIATIONS: list[tuple[Kind, Style]] = [
    ("all-fields", "all"),
    ("boundary", "low"),
    ("boundary", "high"),
    ("non-ascii", "non-ascii"),
]
_FIELDS_TRIED_SINGLY = 50

# Lenient validators turn "5" into 5 and 5 into "5". None turns these into what is wanted.
_WRONG_VALUES = ({"wrong": "type"}, "not of this type")

# Absurd bounds, such as 1e999, end in an arithmetic error.
_NO_LUCK = (NoValue, Tangled, TooComplex, ArithmeticError, ValueError)


class CannotSearch(Exception):
    """Its text says why a search for more arguments ended early."""


@dataclass(frozen=True)
class Case:
    kind: Kind
    arguments: Arguments
    field: str = ""
    """The argument that is missing or wrong."""

    @property
    def valid(self) -> bool:
        return self.kind not in ("missing", "wrong-type")


def sample_arguments(schema: Any) -> Arguments | None:
    """Modest valid arguments, with the required fields only. None if we find none."""
    return next((case.arguments for case in _cases(schema)), None)


def argument_cases(schema: Any) -> list[Case]:
    """At most seven distinct cases, the plainest first. None at all if we find no valid arguments."""
    distinct: dict[str, Case] = {}
    for case in _cases(schema):
        distinct.setdefault(key_of(case.arguments), case)
    return list(distinct.values())


def with_text(schema: Any, arguments: Arguments, text: str) -> Arguments:
    """The arguments, with `text` for each string that the schema lets be this text and does not let be an object."""
    with suppress(*_NO_LUCK):
        compiled = Compiled(schema)
        strings = [name for name, value in arguments.items() if isinstance(value, str) and value not in FORMATS.values()]
        only_text = [name for name in strings[:_FIELDS_TRIED_SINGLY] if compiled.violations({**arguments, name: {}})]
        return _varied(compiled, arguments, arguments | dict.fromkeys(only_text, text))
    return arguments


def _cases(schema: Any) -> Iterator[Case]:
    with suppress(*_NO_LUCK):
        compiled = Compiled(schema)
        if not compiled.usable:
            return
        form, plain = _plain(compiled)
        yield Case("required-only", plain)
        for kind, style in _VARIATIONS:
            with suppress(*_NO_LUCK):
                yield Case(kind, _varied(compiled, plain, Sampler(compiled.references, style).of_form(form)))
        for name in plain:
            if compiled.violations(rest := {key: value for key, value in plain.items() if key != name}):
                yield Case("missing", rest, name)
                break
        for name in [*plain, *form.names][:_FIELDS_TRIED_SINGLY]:
            for wrong in ({**plain, name: value} for value in _WRONG_VALUES):
                if any(found.keyword in ("type", "enum", "anyOf", "oneOf") for found in compiled.violations(wrong)):
                    yield Case("wrong-type", wrong, name)
                    return


def _plain(compiled: Compiled) -> tuple[Form, Arguments]:
    attempts: list[tuple[Style, bool]] = [("required", True), ("required", False), ("all", True)]
    for form in [form for form in forms([compiled.schema], compiled.references) if form.type == "object"][:10]:
        for style, suggested in attempts:
            with suppress(*_NO_LUCK):
                arguments = Sampler(compiled.references, style, suggested=suggested).of_form(form)
                if not compiled.violations(arguments):
                    return form, arguments
    raise NoValue


def _varied(compiled: Compiled, plain: Arguments, wanted: Arguments) -> Arguments:
    """As much of `wanted` as the schema takes."""
    if not compiled.violations(wanted):
        return wanted
    for name in list(wanted)[:_FIELDS_TRIED_SINGLY]:
        if not compiled.violations(attempt := {**plain, name: wanted[name]}):
            plain = attempt
    return plain
