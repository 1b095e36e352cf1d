"""A tool as the explorer sees it: a guess at what it does, and a slot for each plain value in its arguments."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from mcp_layers.clients.exchange import as_object
from mcp_layers.engine.explore.words import Role, Words, is_a_serial, nouns_of, role_of, verb_of, words
from mcp_layers.engine.permissions import is_read_only
from mcp_layers.schema.forms import Form, Tangled, forms
from mcp_layers.schema.sample_values import NoValue, Sampler
from mcp_layers.schema.validation import Compiled, TooComplex

Place = tuple[str | int, ...]
"""The keys and positions that lead to a value in the arguments."""

NOBODYS_ID = 987_654_321

_DEEPEST = 5
_MOST_SLOTS = 80
_MOST_VARIANTS = 4
_CONSTRAINTS = ("pattern", "minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_ENDINGS = {"shutdown", "shut", "exit", "quit", "kill", "terminate", "restart", "reboot"}
_UNUSABLE = (NoValue, Tangled, TooComplex, ArithmeticError, ValueError)


@dataclass(frozen=True, eq=False)
class Slot:
    place: Place
    form: Form
    options: frozenset[Place]
    """The optional arguments and fields that must be given for it to be there. It is required if there are none."""
    description: str
    sample: Any
    """The schema's default or example, or else a modest value that fits."""

    @cached_property
    def name(self) -> str:
        return next(key for key in reversed(self.place) if isinstance(key, str))

    @cached_property
    def label(self) -> str:
        return ".".join(key for key in self.place if isinstance(key, str))

    @cached_property
    def words(self) -> Words:
        return words(self.name) or (self.name,)

    @cached_property
    def meaning(self) -> Words:
        """Its words, such that `new_title` and `title` have the same."""
        return tuple(word for word in self.words if word not in ("new", "filter", "by", "only", "with"))

    @property
    def choices(self) -> list[Any]:
        """The values of its `enum`, or both booleans."""
        return list((self.form.values or {}).values())

    @property
    def is_text(self) -> bool:
        return self.form.type == "string" and not self.choices

    @property
    def is_number(self) -> bool:
        return self.form.type in ("integer", "number") and not self.choices

    @cached_property
    def _constraints(self) -> Compiled | None:
        stated = [{key: value} for key in _CONSTRAINTS for value in self.form.each(key)]
        with suppress(TooComplex):
            return Compiled({"allOf": stated}) if stated else None
        return None

    def admits(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        if not (isinstance(value, str) if self.is_text else self.is_number and type(value) in (int, float)):
            return False
        with suppress(TooComplex):
            return not (self._constraints and self._constraints.violations(value))
        return False


class Tool:
    def __init__(self, name: str, definition: dict[str, Any]) -> None:
        self.name, self.definition = name, definition
        self.description = str(definition.get("description") or "")[:4000]
        self.schema = definition.get("inputSchema")
        self.verb = verb_of(name, self.description)
        self.role = Role.READS if is_read_only(definition) else role_of(self.verb)
        self.nouns = nouns_of(name, self.verb)

    def says(self, hint: str) -> bool:
        return as_object(self.definition.get("annotations")).get(hint) is True

    @property
    def uses_things_up(self) -> bool:
        return self.role in (Role.MOVES, Role.DELETES)

    @property
    def may_end_the_server(self) -> bool:
        """Its name says that it ends a process, which would be no fault."""
        own = {*words(self.name)}
        return bool(own & _ENDINGS or ("stop" in own and own & {"server", "process"}))

    @cached_property
    def _compiled(self) -> Compiled | None:
        with suppress(TooComplex):
            compiled = Compiled(self.schema)
            return compiled if compiled.usable else None
        return None

    def admits(self, arguments: dict[str, Any]) -> bool:
        with suppress(TooComplex):
            return self._compiled is not None and not self._compiled.violations(arguments)
        return False

    @cached_property
    def variants(self) -> list[list[Slot]]:
        """Its slots, once for each way through the unions in its schema. It is empty if we cannot read the schema."""
        found: list[list[Slot]] = []
        for variant in range(_MOST_VARIANTS if self._compiled else 0):
            assert self._compiled
            walk = _Walk(self._compiled, variant)
            with suppress(*_UNUSABLE):
                found.append(list(islice(walk.slots([self._compiled.schema], (), frozenset(), ""), _MOST_SLOTS)))
            if variant + 1 >= walk.widest_union:
                break
        return found


def with_nobodys_ids(value: Any, name: str = "") -> Any:
    """An id of 1 is not invented: it is the user's first record. So is "1", and -1 may be the last."""
    if isinstance(value, dict):
        return {key: with_nobodys_ids(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [with_nobodys_ids(inner, name) for inner in value]
    if not is_a_serial(name):
        return value
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?\d{1,8}\s*", value):
        return str(NOBODYS_ID)
    return NOBODYS_ID if type(value) in (int, float) and abs(value) < NOBODYS_ID else value


def tools_of(definitions: dict[str, dict[str, Any]]) -> dict[str, Tool]:
    """In a name without a verb that we know, the words that other names share are the nouns, as `note` is in `jot_note`."""
    tools = {name: Tool(name, definition) for name, definition in definitions.items()}
    prefixes = {words(name)[:1] for name in tools}
    for tool in tools.values() if len(prefixes) == 1 else ():
        tool.nouns = tool.nouns - {*words(tool.name)[:1]} or tool.nouns  # That is the server's name.
    counts = Counter(noun for tool in tools.values() for noun in tool.nouns)
    for tool in tools.values():
        if tool.verb not in words(tool.name):
            tool.nouns = frozenset(noun for noun in tool.nouns if counts[noun] > 1) or tool.nouns
    return tools


class _Walk:
    def __init__(self, compiled: Compiled, variant: int) -> None:
        self._references, self._variant = compiled.references, variant
        self.widest_union = 1

    def slots(self, schemas: list[Any], place: Place, options: frozenset[Place], described: str) -> Iterator[Slot]:
        alternatives = [form for form in forms(schemas, self._references) if form.type != "null"]
        if not place:
            alternatives = [form for form in alternatives if form.type == "object"]
        elif alternatives and not alternatives[0].each("type") and not alternatives[0].values:
            shaped = {"object": "properties", "array": "items"}
            alternatives = [form for form in alternatives if form.each(shaped.get(form.type, ""))] or alternatives[:1]
        if not alternatives:
            return
        self.widest_union = max(self.widest_union, len(alternatives))
        form = alternatives[self._variant % len(alternatives)]
        described = " ".join([*form.each("description", str), described])[:4000]
        is_shallow = len(place) < _DEEPEST
        if form.type == "object" and (not place or (form.names and is_shallow)):
            # An object with nothing in it would hardly be a use of the argument.
            required = form.required or (form.names[:1] if place else [])
            for name in dict.fromkeys([*required, *form.names]):
                inner = (*place, name)
                yield from self.slots(form.field(name), inner, options if name in required else options | {inner}, "")
        elif form.type == "array" and is_shallow and not form.values and not form.each("prefixItems") and form.sizes("Items")[1]:
            for position in range(self._length(form, place)):
                yield from self.slots(form.each("items", dict), (*place, position), options, described)
        else:
            with suppress(*_UNUSABLE):
                sample = Sampler(self._references, "required").value(
                    [{"allOf": [*map(_plain, form.parts)], "type": form.type}], 1
                )
                yield Slot(place, form, options, described, sample)

    def _length(self, array: Form, place: Place) -> int:
        """An array has one item, but a table needs a heading and a row, and two columns."""
        least, most = array.sizes("Items")
        items = forms(array.each("items", dict), self._references)
        is_a_table = isinstance(place[-1], int) or [form.type for form in items] == ["array"]
        return int(min(max(least, 2 if is_a_table else 1), most, 4))


def _plain(part: dict[str, Any]) -> dict[str, Any]:
    """A form has had its unions and references worked out already."""
    return {key: value for key, value in part.items() if key not in ("anyOf", "oneOf", "allOf", "$ref")}
