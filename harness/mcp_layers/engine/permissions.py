"""The one place that decides whether a tool may be called, whichever client would send the call. It keeps no results."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from typing import Any

from mcp_layers.clients.exchange import as_object
from mcp_layers.engine.request import Request
from mcp_layers.model.flows import flows
from mcp_layers.model.labels import calls_of
from mcp_layers.model.matching import same
from mcp_layers.model.problem import NotApplicable
from mcp_layers.model.settings import Call, ExpectedCall, RunOptions, Target, matches_any

NO_SUCH = "mcp_layers_no_such"
"""The start of a name that we invent, to see how a server refuses it."""

_ANNOTATIONS_SINCE = "2025-03-26"
_ALIKE = 0.85


def _says(tool: dict[str, Any], hint: str) -> Any:
    """Return the value of one of a tool's annotations."""
    return as_object(tool.get("annotations")).get(hint)


def is_read_only(tool: dict[str, Any]) -> bool:
    return _says(tool, "readOnlyHint") is True


class Permissions:
    """Of our own accord, we send only what the user or the server has marked as harmless."""

    def __init__(self, settings: Callable[[], Target], options: RunOptions, *, is_for_a_copy: bool = False) -> None:
        """On the copy in the sandbox every call is harmless, so only `deny` and `once = true` hold anything back."""
        self._settings, self._options, self._is_for_a_copy = settings, options, is_for_a_copy
        self.misspelt_denials: dict[str, str] = {}
        """The listed tools that `deny` seems to mean but does not match, each with what it says."""
        self._listed: dict[str, dict[str, dict[str, Any]]] = {}
        """For each tool, its definition in each revision that has listed it."""
        self._once_calls: dict[str, list[Call]] | None = None
        self._for_the_user = False
        self._due: list[Request] = []

    # What the server says of its tools

    def learn(self, tools: dict[str, dict[str, Any]], revision: str) -> None:
        for name, tool in tools.items():
            self._listed.setdefault(name, {}).setdefault(revision, tool)
        self._once_calls = None
        self.misspelt_denials |= _misspelt(self._settings().deny, tools)

    def _hints(self, name: str, hint: str) -> list[Any]:
        """Return what each revision says. One from before there were annotations counts only if it has some."""
        listed = self._listed.get(name, {}).items()
        return [_says(tool, hint) for revision, tool in listed if revision >= _ANNOTATIONS_SINCE or tool.get("annotations")]

    def _all_say(self, name: str, hint: str, value: bool) -> bool:
        """What one revision says of a tool must not make us less careful in another."""
        hints = self._hints(name, hint)
        return bool(hints) and all(said is value for said in hints)

    def _any_says(self, name: str, hint: str) -> bool:
        return any(said is True for said in self._hints(name, hint))

    def _schema(self, name: str) -> Any:
        listed = self._listed.get(name)
        return listed[max(listed)].get("inputSchema") if listed else None

    def only_reads(self, name: str) -> bool:
        return self._all_say(name, "readOnlyHint", True)

    def may_write_for_real(self, name: str) -> bool:
        return not (self._is_for_a_copy or self.only_reads(name))

    def is_destructive(self, name: str) -> bool:
        return self._any_says(name, "destructiveHint")

    # Which calls are harmless

    def denies(self, name: str) -> bool:
        return name in self.misspelt_denials or matches_any(name, self._settings().deny)

    def _allows(self, name: str) -> bool:
        return self._is_for_a_copy or matches_any(name, [*self._settings().allow, *self._options.allow])

    def may_invent(self, name: str) -> bool:
        """Whether a listed tool may be sent arguments that the user has not declared."""
        if name not in self._listed or self.denies(name):
            return False
        any_reader = self._settings().allow_read_only or self._options.allow_read_only
        is_harmless = self.only_reads(name) and (any_reader or self._all_say(name, "openWorldHint", False))
        return is_harmless or self._allows(name)

    def may_feed(self, name: str) -> bool:
        """Whether it may be given values from other results, such as the id of something that exists."""
        is_closed_reader = self.only_reads(name) and not self._any_says(name, "openWorldHint")
        return self.may_invent(name) and (is_closed_reader or self._is_for_a_copy)

    def is_once(self, call: Call) -> bool:
        """A declared call is made once, unless something says that it is harmless."""
        return not self.is_harmless(call.tool) if call.once is None else call.once

    def is_harmless(self, name: str) -> bool:
        """Whether a call of this tool that somebody has asked for may be made again."""
        if self.denies(name) or (self.is_destructive(name) and not self._is_for_a_copy):
            return False
        return self.only_reads(name) or self._allows(name)

    def _once_calls_of(self, name: str) -> list[Call]:
        if self._once_calls is None:
            self._once_calls = {}
            for call in filter(self.is_once, self._settings().calls):
                self._once_calls.setdefault(call.tool, []).append(call)
        return self._once_calls.get(name, [])

    def has_a_once_call(self, name: str) -> bool:
        return bool(self._once_calls_of(name))

    def _may_be_a_once_call(self, name: str, arguments: dict[str, Any], unknown: Collection[str] = ()) -> bool:
        """An argument that either call takes from an earlier result may have any value."""
        for call in self._once_calls_of(name):
            blanks = dict.fromkeys([*unknown, *call.arguments_from])
            if _mean_the_same(call.arguments | blanks, arguments | blanks, self._schema(name)):
                return True
        return False

    def may_repeat(self, call: Call) -> bool:
        """Neither `allow` nor the same call without `once` elsewhere in the file makes a `once` call harmless."""
        if call.tool not in self._listed or self.is_once(call):
            return False
        return not self._may_be_a_once_call(call.tool, call.arguments, call.arguments_from)

    def may_leave_traces(self, name: str) -> bool:
        """Whether a call of it may change what later requests get."""
        if name.startswith(NO_SUCH):
            return False
        return not self.only_reads(name) or self.has_a_once_call(name)

    # Whether this very call may be sent now

    def permits(self, name: str, arguments: dict[str, Any], asked_for: Collection[ExpectedCall] = ()) -> bool:
        """`asked_for` is what the user's scenario or test adds."""
        if any(step.tool == name and (step.arguments is None or same(step.arguments, arguments)) for step in asked_for):
            return True
        if any(due.tool == name and same(due.arguments, arguments) for due in self._due):
            return True
        if name not in self._listed or self._may_be_a_once_call(name, arguments):
            return False
        return self.may_invent(name) or self._is_declared_alone(name, arguments)

    def _is_declared_alone(self, name: str, arguments: dict[str, Any]) -> bool:
        calls = calls_of(self._settings())
        in_flows = flows(calls)
        return any(
            call.tool == name and same(call.arguments, arguments) for label, call in calls.items() if label not in in_flows
        )

    def admit(self, method: str, params: dict[str, Any]) -> None:
        """Every client asks before it sends. A call that is refused ends the check."""
        name = str(params.get("name"))
        if method != "tools/call" or self._for_the_user or (name.startswith(NO_SUCH) and name not in self._listed):
            return
        if not self.permits(name, as_object(params.get("arguments"))):
            raise NotApplicable(f"this call of {name} may not be made")

    @contextmanager
    def repeating(self, request: Request) -> Iterator[None]:
        """Permit a harmless declared call meanwhile, with the values that its flow has given it."""
        before = self._due
        if isinstance(request.declared, Call) and self.may_repeat(request.declared):
            self._due = [*before, request]
        try:
            yield
        finally:
            self._due = before

    @contextmanager
    def for_the_user(self) -> Iterator[None]:
        """Permit any call meanwhile. What the user has asked for is theirs to choose."""
        before, self._for_the_user = self._for_the_user, True
        try:
            yield
        finally:
            self._for_the_user = before


def _mean_the_same(one: Any, other: Any, schema: Any) -> bool:
    """A tool is given the default of an argument that is left out, and never sees an argument that it does not list."""
    properties = as_object(as_object(schema).get("properties"))
    if not (properties and isinstance(one, dict) and isinstance(other, dict)):
        return same(one, other)
    if schema.get("additionalProperties"):
        properties = dict.fromkeys([*one, *other]) | properties
    defaults = {name: as_object(inner).get("default") for name, inner in properties.items()}
    one, other = defaults | one, defaults | other
    return all(_mean_the_same(one[name], other[name], inner) for name, inner in properties.items())


def _misspelt(deny: list[str], names: Collection[str]) -> dict[str, str]:
    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name).lower()

    unmatched = [pattern for pattern in deny if not any(fnmatchcase(name, pattern) for name in names)]
    return {
        name: pattern
        for pattern in unmatched
        for name in names
        if SequenceMatcher(None, plain(pattern), plain(name[:200])).ratio() >= _ALIKE and not matches_any(name, deny)
    }
