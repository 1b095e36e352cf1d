"""The values that calls have returned or been given, and which of them suit an argument."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from mcp_layers.engine.explore.mining import Mined, mine
from mcp_layers.engine.explore.steps import Step, Value
from mcp_layers.engine.explore.tools import Slot, Tool
from mcp_layers.engine.explore.words import IDS, NAMES, PATHS, PROSE, SEARCHES, Role, Words, words
from mcp_layers.model.reply import Reply

_GENERIC = IDS | NAMES | PATHS | {"new", "old", "source", "target", "from", "to"}
_KEPT_OF_A_WORD = 40
_MOST_OFFERED = 6


@dataclass(eq=False)
class _Known:
    value: Value
    key: Words
    about: frozenset[str]
    """The words of its key, of the keys above it and of its tool."""
    age: int
    mined: Mined | None = None
    """Where a result has it, if it may differ the next time."""
    maker: Tool | None = None
    """The tool with which this exploration created the thing that it names."""
    successes: int = 0


class Pool:
    def __init__(self) -> None:
        self._by_word: dict[str, list[_Known]] = defaultdict(list)
        self._by_value: dict[str, list[_Known]] = defaultdict(list)
        self._read: set[tuple[str, str]] = set()
        self._used_up: set[str] = set()
        self._worked: set[tuple[Words, str]] = set()
        self._ids_used: set[Words] = set()
        self.found_by_creators: set[Words] = set()
        """The arguments in which a tool that creates has taken something that exists, such as the file to add a sheet to."""
        self._size = 0

    def learn(self, step: Step) -> None:
        """Take in a call that has worked."""
        tool, is_writer = step.tool, step.tool.role is not Role.READS
        for place, value in step.values.items():
            text, key = str(value.value), words(next(key for key in reversed(place) if isinstance(key, str)))
            self._worked.add((key, text))
            if value.path:
                self._ids_used.add(key)
            if tool.role is Role.CREATES and value.is_real:
                self.found_by_creators.add(key)
            if tool.uses_things_up and value.is_real and len(text) > 2 and _names_the_subject(key, tool):
                self._used_up.add(text)
            elif type(value.value) is str or (value.is_real and type(value.value) is int):
                if value.word and is_writer:
                    made = Value(value.value, step, is_real=True)
                    self._add(made, key, tool.nouns, maker=tool if tool.role is Role.CREATES else None)
                elif not step.is_hollow and not value.word and (value.is_real or step.request.declared or not IDS & {*key}):
                    self._add(value, key, tool.nouns, successes=1)
        if not step.met_a_made_up_reply and (tool.name, step.reply.text) not in self._read:
            self._read.add((tool.name, step.reply.text))
            for mined in mine(step.reply, step.name):
                self._add_mined(mined, step)

    def has_worked(self, slot: Slot, value: Value) -> bool:
        """Whether a real value has been in a working call, as an argument of this name."""
        return value.is_real and (slot.words, str(value.value)) in self._worked

    def is_used(self, slot: Slot) -> bool:
        """Whether an id from a result has worked as an argument of this name."""
        return slot.words in self._ids_used

    def learn_from(self, label: str, reply: Reply) -> None:
        """Take in a result that is no step of ours, such as a resource. Its values are taken to be the same every time."""
        for mined in () if reply.is_error else mine(reply, "result"):
            self.add(mined.value, mined.key, frozenset([*mined.context, *words(label)]))

    def add(self, value: str | int, key: Words, about: frozenset[str] = frozenset()) -> None:
        self._add(Value(value, is_real=True), key, about)

    def _add_mined(self, mined: Mined, step: Step) -> None:
        tool, about = step.tool, step.tool.nouns | {*mined.context}
        earlier = self._by_value.get(str(mined.value))
        # A small number is the id of many things, and the count of others.
        if earlier and not str(mined.value).isdecimal():
            return self._add(earlier[0].value, mined.key, about, mined=earlier[0].mined)
        if not earlier and any(value.value == mined.value for value in step.values.values()):
            return None
        is_writer = tool.role is not Role.READS
        varies = bool(IDS & {*mined.key[-1:]}) or (bool(re.search(r"\d", str(mined.value))) and "/" not in str(mined.value))
        if not (varies or is_writer):
            return self._add(Value(mined.value, is_real=True), mined.key, about)
        is_its_id = mined.key[-1:] == ("id",) and not mined.is_listed and {*mined.context} <= tool.nouns | {"result", "data"}
        is_its_id = is_its_id and {*mined.key} <= tool.nouns | {"id", "created", "added", "new", "with", "as"}
        is_made = is_its_id and tool.role is Role.CREATES and bool(step.new_words)
        if any(known.key == mined.key and known.about & tool.nouns for known in earlier or ()):
            return None
        value = Value(mined.value, step, is_real=True)
        return self._add(value, mined.key, about, mined=mined if varies else None, maker=tool if is_made else None)

    def _add(
        self,
        value: Value,
        key: Words,
        about: frozenset[str],
        *,
        mined: Mined | None = None,
        maker: Tool | None = None,
        successes: int = 0,
    ) -> None:
        same = self._by_value[str(value.value)]
        about = about | {*key}
        twin = next((known for known in same if known.key == key and (successes or about <= known.about)), None)
        if twin:
            twin.successes += successes
            return
        self._size += 1
        known = _Known(value, key, about, self._size, mined, maker, successes)
        same.append(known)
        for word in about | ({"text"} if value.source and {*key} & (PROSE | NAMES) else set()):
            held = self._by_word[word]
            held.append(known)
            if len(held) > _KEPT_OF_A_WORD:
                del held[_KEPT_OF_A_WORD // 2]

    def suiting(self, tool: Tool, slot: Slot, *, only_our_own: bool = False) -> list[tuple[int, Value]]:
        """Return the likeliest values for an argument, each with a score. From 4 on, the names agree well."""
        own = {*slot.words}
        kind = own - _GENERIC or tool.nouns
        described = {*words(slot.description[:80])} if own <= _GENERIC else set()
        looked_up = own | kind | described | ({"text"} if own & (SEARCHES | PROSE) else {"name", "id"})
        wants_the_newest = tool.uses_things_up and _names_the_subject(slot.words, tool)
        scored = []
        for known in {known for word in looked_up for known in self._by_word.get(word, ())}:
            is_ours = known.maker is not None and known.maker.nouns == tool.nouns and kind <= known.maker.nouns
            if (is_ours or not only_our_own) and str(known.value.value) not in self._used_up:
                # What deletes is given the newest thing, which was made for it. The others keep to the oldest.
                age, proven = (-known.age, 0) if wants_the_newest else (known.age, min(known.successes, 2))
                has_worked_here = bool(proven) and known.key == slot.words and not own <= IDS | NAMES
                scored.append((_score(known, slot, kind, described) + has_worked_here, proven, -age, known))
        offered: dict[str, tuple[int, Value]] = {}
        for score, _, _, known in sorted(scored, key=lambda entry: entry[:3], reverse=True):
            if score <= 0 or len(offered) == _MOST_OFFERED:
                break
            value = None if str(known.value.value) in offered else _as_wanted(known, slot)
            if value:
                offered[str(value.value)] = score, value
        return list(offered.values())

    def filled(self, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments, with a known value for each one whose name agrees with it."""
        for slot in tool.variants[0] if tool.variants else ():
            if len(slot.place) == 1 and slot.name in arguments and not slot.choices:
                for score, value in self.suiting(tool, slot)[:1]:
                    if score >= 2 and tool.admits(arguments | {slot.name: value.value}):
                        arguments = arguments | {slot.name: value.value}
        return arguments


def _names_the_subject(key: Words, tool: Tool) -> bool:
    """Whether an argument names what the tool deletes, and not what that is in."""
    kind = {*key} - _GENERIC
    return kind <= tool.nouns and (bool(kind) or not {*key} & PATHS or bool(tool.nouns & (PATHS | {"note", "document"})))


def _score(known: _Known, slot: Slot, kind: set[str] | frozenset[str], described: set[str]) -> int:
    own, last, key_last = {*slot.words}, slot.words[-1], known.key[-1] if known.key else ""
    is_of_the_kind = bool(kind & known.about)
    score = 0
    if known.key == slot.words or "".join(known.key) == "".join(slot.words):
        score = 4 if own - IDS - NAMES else 2
    elif key_last == last or any(last in group and key_last in group for group in (IDS, PATHS)):
        score = 2
    elif key_last in IDS | NAMES | PATHS or key_last in kind:
        score = 1 if is_of_the_kind or described & known.about or (known.maker and not slot.is_number) else 0
        score += is_of_the_kind and last not in _GENERIC and not slot.is_number
    if own & (SEARCHES | PROSE) and known.value.source and not known.mined and {*known.key} & (PROSE | NAMES):
        score = max(score, 4 if own & SEARCHES else 1)
    if not score:
        return 0
    return score + 2 * is_of_the_kind + (known.maker is not None and is_of_the_kind) + bool(described & known.about - _GENERIC)


def _as_wanted(known: _Known, slot: Slot) -> Value | None:
    """Return the value in the argument's own type, or None if it does not fit."""
    value = known.value
    path = known.mined.path if known.mined else value.path
    if slot.is_number and isinstance(value.value, str) and value.value.isdecimal() and len(value.value) < 16:
        value, path = replace(value, value=int(value.value)), path and f"to_number({path})"
    elif slot.is_text and type(value.value) is int and slot.words[-1] in IDS:
        value, path = replace(value, value=str(value.value)), path and f"to_string({path})"
    return replace(value, path=path) if slot.admits(value.value) else None
