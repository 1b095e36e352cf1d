"""Puts the values that an argument could be given in order, and keeps real ones from tools that must not have them."""

import re
from typing import Any

from mcp_layers.engine.explore import guesses
from mcp_layers.engine.explore.paths import Paths, is_a_program, takes_a_folder, takes_a_path
from mcp_layers.engine.explore.pool import Pool
from mcp_layers.engine.explore.steps import A_NEW_WORD, NEW, Value
from mcp_layers.engine.explore.tools import NOBODYS_ID, Slot, Tool
from mcp_layers.engine.explore.words import IDS, NAMES, PATHS, PROSE, SEARCHES, Role, is_a_serial
from mcp_layers.engine.permissions import Permissions
from mcp_layers.schema.forms import Form
from mcp_layers.schema.sample_values import FORMATS

_NEW_THINGS = {"new", "destination", "dest", "dst", "output", "out"}
_TABLE = Slot(("table_name",), Form("string", (), None), frozenset(), "", "")
_AGREES = 4


class Candidates:
    def __init__(self, pool: Pool, paths: Paths, permissions: Permissions, *, in_sandbox: bool) -> None:
        self._pool, self._paths, self._permissions, self._in_sandbox = pool, paths, permissions, in_sandbox

    def of(self, tool: Tool, slot: Slot, error: str = "") -> list[Value]:
        """Return the values to try, the likeliest first. `error` is what the tool has last said of this argument."""
        if slot.choices:
            return [Value(value) for value in [slot.sample, *(one for one in slot.choices if one != slot.sample)]]
        if not (slot.is_text or slot.is_number):
            return [Value(slot.sample), *([Value({"name": "test"})] if slot.sample == {} else [])]
        may_feed = self._permissions.may_feed(tool.name)
        known = self._pool.suiting(tool, slot, only_our_own=not may_feed)
        likely = [value for score, value in known if score >= _AGREES]
        unlikely = [value for score, value in known if score < _AGREES]
        takes_any_id = slot.is_number and is_a_serial(slot.name) and slot.admits(NOBODYS_ID)
        if takes_any_id and self._permissions.may_write_for_real(tool.name):
            return [*likely, *unlikely, Value(NOBODYS_ID)]
        if slot.is_number:
            ordered = self._numbers(slot, likely, unlikely, error if may_feed else "")
        elif may_feed:
            ordered = self._texts(tool, slot, likely, unlikely, error)
        else:
            # What a description or an error suggests may be a real path, address or command.
            invented = [*guesses.written_formats(slot, f"{error} {slot.description}"), *guesses.usual_values(slot)]
            own = likely if not names_a_new_thing(tool, slot) else []
            ordered = [*own, *map(Value, invented), *([] if _has_a_format(slot) else [A_NEW_WORD])]
        # A description quotes the names of other arguments, too.
        names = {other.name for slots in tool.variants[:1] for other in slots}
        ordered = [value for value in ordered if value.is_real or value.value not in names]
        if tool.role is not Role.READS:
            ordered = [value for value in ordered if not is_a_program(str(value.value))]
        distinct: dict[Any, Value] = {}
        for value in [*ordered, Value(slot.sample)]:
            if slot.admits(value.example):
                distinct.setdefault(value.value, value)
        return list(distinct.values()) or [Value(slot.sample)]

    def _numbers(self, slot: Slot, likely: list[Value], unlikely: list[Value], error: str) -> list[Value]:
        plain = [Value(slot.sample), Value(0), Value(1), Value(2)]
        asked_for = [Value(int(number)) for number in re.findall(r"(?<![\w.])\d{1,2}\b(?!\.\d)", error)[:2]]
        if slot.words[-1] in IDS:
            return [*likely, *unlikely, *plain]
        if slot.name.endswith("s") and not slot.options:
            plain.insert(0, Value(3))  # With one of each, there would be nothing to merge or to sort.
        elif {"index", "idx", "position", "offset", "start"} & {*slot.words} and not slot.form.each("default", int):
            plain.insert(0, Value(0))
        elif slot.options and slot.sample not in (0, 1):
            plain.insert(0, Value(1))  # Its default is what a call without it has tried.
        return [*plain, *asked_for]

    def _texts(self, tool: Tool, slot: Slot, likely: list[Value], unlikely: list[Value], error: str) -> list[Value]:
        about = slot.description or _said_of(slot, tool)
        if "sql" in slot.words or (slot.words[-1] in ("query", "statement") and "SQL" in f"{about} {tool.description}"):
            tables = [value for score, value in self._pool.suiting(tool, _TABLE) if score >= _AGREES]
            written = guesses.statements(
                f"{tool.name} {about} {tool.description}", [one.value for one in tables], may_write=self._in_sandbox
            )
            return [_templated(statement) for statement in written]
        formats = [*guesses.written_formats(slot, f"{error} {about}")]
        stated = [slot.sample] if _has_a_format(slot) or slot.form.each("default", str) or slot.form.each("examples") else []
        examples = list(map(Value, guesses.examples_in(about)))
        guessed = list(map(Value, [*formats, *guesses.examples_in(error), *filter(None, stated), *guesses.usual_values(slot)]))
        new, existing, is_new = [A_NEW_WORD], [], names_a_new_thing(tool, slot)
        if takes_a_path(slot):
            new = list(map(_templated, self._paths.new(tool, slot, error)))
            existing = [Value(path, is_real=True) for path in self._paths.existing(tool, slot, error)]
            guessed, examples, unlikely = [], [], [value for value in unlikely if re.search(r"[./]", value.value)]
            is_new = is_new and (slot.words not in self._pool.found_by_creators or not likely)
            if takes_a_folder(tool, slot) and not tool.uses_things_up:
                likely, existing = [*existing[:1], *likely], existing[1:]
        if is_new:
            return [*guessed, *new[:1], *likely[:1], *existing[:1], *new[1:], *examples, *likely[1:], *existing, *unlikely]
        if slot.words[-1] not in IDS and (formats or guesses.examples_in(error)):
            likely, guessed = guessed, likely
        if tool.role is not Role.READS and not {*slot.words} & (IDS | NAMES | PATHS):
            unlikely = [*new[:1], *unlikely]
        return [*likely[:2], *guessed, *existing[:3], *examples[:3], *likely[2:], *unlikely[:3], *new, *existing[3:], *examples]


def names_a_new_thing(tool: Tool, slot: Slot) -> bool:
    """Whether the argument is something that the call writes, as opposed to something that it looks for."""
    own = {*slot.words}
    if tool.role is Role.READS or own & (SEARCHES - {"query"}):
        return False
    if own & _NEW_THINGS:
        return True
    kind = own - IDS - NAMES - PATHS
    if tool.role is Role.CREATES and slot.words[-1] != "id" and kind <= tool.nouns:
        return True
    if tool.verb == "append" and own == tool.nouns:
        return True
    if slot.words[-1] in PROSE:
        return tool.role is not Role.DELETES and not (own <= tool.nouns and tool.role is not Role.CREATES)
    # Where other arguments say which thing is meant, this one is what to write.
    has_an_id = any(other.words[-1] in IDS and other is not slot for slots in tool.variants[:1] for other in slots)
    is_a_reference = bool(own & (IDS | PATHS)) or (bool(own & NAMES) and bool(kind))
    return tool.role is not Role.DELETES and not is_a_reference and (has_an_id or bool(slot.options))


def _has_a_format(slot: Slot) -> bool:
    return any(name in FORMATS for name in slot.form.each("format", str))


def _templated(text: str) -> Value:
    return Value(text, template=text if NEW in text else "")


def _said_of(slot: Slot, tool: Tool) -> str:
    """Return the line about an argument in its tool's description, where a docstring's list of arguments ends up."""
    found = re.search(rf"(?m)^\W*{re.escape(slot.name)}\b[^:\n]*:(.*)", tool.description)
    return found[1] if found else ""
