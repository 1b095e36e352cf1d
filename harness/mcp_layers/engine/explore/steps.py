"""One call of an exploration: where its values came from, and what came of it."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mcp_layers.engine.explore.entries import LONGEST_TEXT, Entry, data_of, entries_of, holds_nothing
from mcp_layers.engine.explore.mining import mine
from mcp_layers.engine.explore.tools import Place, Slot, Tool
from mcp_layers.engine.explore.words import Role, has_word
from mcp_layers.engine.request import Request, Sent
from mcp_layers.model.problem import Problem
from mcp_layers.model.reply import Reply
from mcp_layers.runtime.upstream.messages import UpstreamRequest

NEW = "\0"
"""Stands in a value for a word that no call has had before."""
NEW_WORDS = re.compile(r"test(?:[b-z][aiou]){3}")
"""Finds such words."""
_SOME_NEW_WORD = "testbakilo"

_OPENS_AS_A_FAILURE = re.compile(
    r"(?i)[^\w:]{0,4}(?:(?:\w+ )?(?:error|exception|failure)\s?[:!-]|error (?!\w+:)(?:\w+ing|while|in|when|during)\b|\w+Error\b"
    r"|failed(?::| to\b)|an? (?:\w+ )?error (?:has )?occurred|(?:could ?n[o']t|cannot|can't|unable to) \w|traceback \()"
    r"|\W{0,4}(?:(?:sorry|oops)\W+(?:but )?)?(?:(?:an? )?error occurred|something went wrong)|(?:#.*\n+)?#+ (?:\w+ )?error\n"
)
_SAYS_IT_IS_MISSING = re.compile(
    r"(?i)not found|does ?n[o']t exist|no such|there is no\b|already exists|^\W*(?:invalid|unknown|unsupported|no \w+ with)\b"
)


@dataclass(frozen=True)
class Value:
    value: Any
    source: "Step | None" = None
    """The call that has to come first, because it made the thing or returned this value."""
    path: str = ""
    """The JMESPath that takes it from that call's result. Without one, it is the same every time."""
    template: str = ""
    """If it holds a new word: the value with NEW in that word's place."""
    word: str = ""
    """That word, by which the value is recognised in later results."""
    is_real: bool = False
    """It comes from the server or from its files."""

    @property
    def example(self) -> Any:
        """The value, with some word in place of the new one that it will get."""
        return self.template.replace(NEW, _SOME_NEW_WORD) if self.template else self.value


Values = Mapping[Place, Value]
A_NEW_WORD = Value(NEW, template=NEW)


@dataclass(eq=False)
class Step:
    tool: Tool
    request: Request
    """As it can be played again, with `arguments_from` for what it takes from earlier results."""
    values: Values
    slots: list[Slot]
    """The variant of the tool's schema that it follows."""
    needs: list["Step"]
    sent: Sent | None = None
    """None if the server did not survive it."""
    fault: Problem | None = None
    """Why there was no response."""
    upstream: list[UpstreamRequest] = field(default_factory=list)
    number: int = 0
    """Its position among all calls."""
    quotes_a_file: bool = False
    """Its result is what a file holds, such as a log, so the words of a failure in it are data."""

    @property
    def name(self) -> str:
        assert self.request.name
        return self.request.name

    @property
    def arguments(self) -> dict[str, Any]:
        return (self.sent.request if self.sent else self.request).arguments

    @property
    def reply(self) -> Reply:
        return self.sent.reply if self.sent else Reply(is_error=True)

    @cached_property
    def text(self) -> str:
        """The result's text, with JSON's escapes undone."""
        return min(self.reply.readings, key=lambda reading: reading.count("\\"))[:LONGEST_TEXT]

    @property
    def timed_out(self) -> bool:
        return bool(self.sent and self.sent.exchange.failure)

    @property
    def hides_a_failure(self) -> bool:
        """Whether the result tells of a failure without having `isError`."""
        return self._reads_like_a_failure and not self.quotes_a_file

    @cached_property
    def _reads_like_a_failure(self) -> bool:
        if self.reply.is_error:
            return False
        is_a_remark = data_of(self.reply) is None and len(self.text) < 300
        return opens_as_a_failure(self.reply) or (is_a_remark and bool(_SAYS_IT_IS_MISSING.search(self.text)))

    @property
    def worked(self) -> bool:
        return not (self.reply.is_error or self.hides_a_failure or (self.sent and self.sent.exchange.wants_input))

    @cached_property
    def is_hollow(self) -> bool:
        return holds_nothing(self.reply)

    @cached_property
    def entries(self) -> list[Entry]:
        return [] if self.is_hollow else entries_of(self.reply)

    @cached_property
    def hidden_words(self) -> frozenset[str]:
        """The words of the call that no report may show, since they may be real data."""
        if self.sent and self.sent.exchange.may_hold_real_data:
            return self.sent.exchange.record().hidden_words
        return frozenset()

    @property
    def new_words(self) -> list[str]:
        return [value.word for value in self.values.values() if value.word]

    @property
    def fixed_values(self) -> Values:
        """Its values, such that another call with them gets no new words."""
        return {place: Value(value.value) if value.word else value for place, value in self.values.items()}

    @property
    def met_a_made_up_reply(self) -> bool:
        return any(request.got_a_made_up_reply for request in self.upstream)

    @property
    def upstream_texts(self) -> list[str]:
        return [f"{request} {request.text}" for request in self.upstream]

    @property
    def suggested_role(self) -> Role:
        """What a tool seems to do, by a call of it that has worked."""
        has_an_id = any(value.source and value.path for value in self.values.values())
        if self.new_words and has_an_id:
            return Role.UPDATES
        if self.new_words and any(found.key[-1:] == ("id",) and not found.is_listed for found in mine(self.reply, self.name)):
            return Role.CREATES
        is_a_list = len(self.entries) > 1 or self.is_hollow
        return Role.READS if is_a_list and not self.values and self.text else Role.UNKNOWN

    def shows(self, word: object) -> bool:
        return has_word(self.text, str(word))

    def word_for(self, other: Slot) -> str:
        """Return the new word that it had in the argument which means what another tool's does, if it had one."""
        alike = (slot.place for slot in self.slots if slot.meaning == other.meaning and slot.place in self.values)
        return next((self.values[place].word for place in alike), "")


def opens_as_a_failure(reply: Reply) -> bool:
    """Whether a result begins with "Error" or the like, or is JSON that says so."""
    data = data_of(reply)
    # A tool that is declared to return a list has to put its error in one.
    if isinstance(data, list) and len(data) == 1 and isinstance(data[0], dict) and data[0].keys() == {"error"}:
        data = data[0]
    if isinstance(data, dict):
        denies = data.get("success") is False or data.get("ok") is False or data.get("status") == "error"
        has_only_an_error = bool(data.get("error")) and len(data) <= 3
        if "id" not in data and (denies or has_only_an_error):
            return True
    # Words may come before JSON, as the details of an error do.
    return bool(_OPENS_AS_A_FAILURE.match(reply.readings[0][:300])) and not isinstance(reply.parsed, dict | list)


def with_all_they_need(steps: Iterable[Step]) -> list[Step]:
    """Return these steps, each after those that it needs."""
    found: dict[str, Step] = {}

    def add(step: Step) -> None:
        if step.name not in found:
            for needed in step.needs:
                add(needed)
            found[step.name] = step

    for step in steps:
        add(step)
    return list(found.values())


def request_for(tool: str, name: str, values: Values) -> Request:
    """An argument with a value from an earlier result anywhere in it becomes one JMESPath."""
    tree = _assembled(values)
    taken = {str(place[0]) for place, value in values.items() if value.path}
    arguments = {key: _plain(inner) for key, inner in tree.items() if key not in taken}
    paths = {key: _expression(inner) for key, inner in tree.items() if key in taken}
    return Request(tool, "tools/call", {"name": tool, "arguments": arguments}, name=name, arguments_from=paths)


def example_arguments(values: Values) -> dict[str, Any]:
    examples = {place: Value(value.example) for place, value in values.items()}
    return {key: _plain(inner) for key, inner in _assembled(examples).items()}


def _assembled(values: Values) -> dict[Any, Any]:
    """Return a tree of dictionaries with a Value at each leaf. One whose keys are numbers stands for an array."""
    tree: dict[Any, Any] = {}
    for (*way, last), value in values.items():
        node = tree
        for key in way:
            node = node.setdefault(key, {})
        node[last] = value
    return tree


def _is_array(node: dict[Any, Any]) -> bool:
    return isinstance(next(iter(node)), int)


def _plain(node: Any) -> Any:
    if isinstance(node, Value):
        return node.value
    return list(map(_plain, node.values())) if _is_array(node) else {key: _plain(inner) for key, inner in node.items()}


def _expression(node: Any) -> str:
    if isinstance(node, Value):
        return node.path or "`" + json.dumps(node.value).replace("`", "\\u0060") + "`"
    if _is_array(node):
        return f"[{', '.join(map(_expression, node.values()))}]"
    return "{" + ", ".join(f"{json.dumps(key)}: {_expression(inner)}" for key, inner in node.items()) + "}"
