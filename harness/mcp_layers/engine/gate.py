"""The one place that decides whether a tool may be called, whichever client would send the call."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_object
from mcp_layers.model.flows import filled, flows
from mcp_layers.model.labels import calls_of
from mcp_layers.model.matching import Reply, same, unmet
from mcp_layers.model.problem import Blocked, Found, NotApplicable
from mcp_layers.model.settings import Call, RunOptions, Step, Target, matches_any

NO_SUCH = "mcp_layers_no_such"
"""The start of a name that we invent, to see how a server refuses it."""

Outcomes = dict[str, Exchange | Found | Blocked]
"""What came of each declared call that has been made, by its label."""

_ALIKE = 0.85


def _says(tool: dict[str, Any], hint: str) -> Any:
    """The value of one of a tool's annotations."""
    return as_object(tool.get("annotations")).get(hint)


def is_read_only(tool: dict[str, Any]) -> bool:
    return _says(tool, "readOnlyHint") is True


@dataclass
class _Turn:
    """The one call of a repetition that is due."""

    call: Call
    sent: list[Exchange] = field(default_factory=list)

    def is_of(self, name: str, arguments: dict[str, Any]) -> bool:
        return self.call.tool == name and same(self.call.arguments, arguments)


class CallGate:
    """Of our own accord, we send only what the user or the server has marked as harmless."""

    def __init__(self, settings: Callable[[], Target], options: RunOptions, outcomes: Outcomes) -> None:
        self._settings, self._options, self.outcomes = settings, options, outcomes
        self.failed: set[str] = set()
        """The labels of the declared calls whose fault has been reported. They are not repeated."""
        self.misspelt_denials: dict[str, str] = {}
        """The listed tools that `deny` seems to mean but does not match, each with what it says."""
        self._tools: dict[str, dict[str, Any]] = {}
        self._for_the_user = False
        self._turn: _Turn | None = None

    def note(self, exchange: Exchange) -> None:
        """It is told of all traffic, so that a flow goes on with what any client has got."""
        if self._turn and exchange.method == "tools/call" and exchange.subject == self._turn.call.tool:
            self._turn.sent.append(exchange)

    def learn(self, tools: dict[str, dict[str, Any]], *, newest: bool) -> None:
        """The newest revision has the last word on a tool, since older ones may lack its annotations."""
        self._tools = self._tools | tools if newest else tools | self._tools
        self.misspelt_denials |= _misspelt(self._settings().deny, tools)

    def denies(self, name: str) -> bool:
        return name in self.misspelt_denials or matches_any(name, self._settings().deny)

    def may_invent(self, name: str) -> bool:
        """Whether a listed tool may be sent arguments that the user has not declared."""
        if (tool := self._tools.get(name)) is None or self.denies(name):
            return False
        any_reader = self._settings().allow_read_only or self._options.allow_read_only
        harmless = is_read_only(tool) and (any_reader or _says(tool, "openWorldHint") is False)
        return harmless or matches_any(name, [*self._settings().allow, *self._options.allow])

    def may_feed(self, name: str) -> bool:
        """Whether it may be given values from other results, such as the id of something that exists."""
        tool = self._tools.get(name, {})
        return self.may_invent(name) and is_read_only(tool) and _says(tool, "openWorldHint") is not True

    def is_destructive(self, name: str) -> bool:
        tool = self._tools.get(name, {})
        return _says(tool, "destructiveHint") is True and not is_read_only(tool)

    def is_once(self, call: Call) -> bool:
        return self.is_destructive(call.tool) if call.once is None else call.once

    def changes_something(self, name: str) -> bool:
        """Whether a declared call of this tool is made only once."""
        return any(call.tool == name and self.is_once(call) for call in self._settings().calls)

    def may_leave_traces(self, name: str) -> bool:
        """Whether a call of it may change what later requests get."""
        if name.startswith(NO_SUCH):
            return False
        return not is_read_only(self._tools.get(name, {})) or self.changes_something(name)

    def permits(self, name: str, arguments: dict[str, Any], asked_for: Collection[Step] = ()) -> bool:
        """`asked_for` is what the user's scenario or test adds."""
        if any(step.tool == name and (step.arguments is None or same(step.arguments, arguments)) for step in asked_for):
            return True
        if self._turn and self._turn.is_of(name, arguments) and not self._turn.sent:
            return True
        every = calls_of(self._settings())
        calls = {label: self._as_far_as_known(label, call) for label, call in every.items() if call.tool == name}
        schema = self._tools.get(name, {}).get("inputSchema")
        # Neither `allow` nor the same call without `once` elsewhere in the file makes it harmless.
        if any(self.is_once(call) and _mean_the_same(call.arguments, arguments, schema) for call in calls.values()):
            return False
        declared = {label for label, call in calls.items() if same(call.arguments, arguments)}
        return self.may_invent(name) or (name in self._tools and bool(declared - self.failed - flows(every).keys()))

    def _as_far_as_known(self, label: str, call: Call) -> Call:
        with suppress(Blocked, Found):
            return self.as_made(label, call)
        return call

    def repeatable(self, *, with_flows: bool = False) -> dict[str, Call]:
        """The declared calls that may be sent again, by label, in the file's order. A flow's may be sent only `in_turn`."""
        calls = calls_of(self._settings())
        linked = flows(calls)
        once = [call for call in calls.values() if self.is_once(call)]

        def may_repeat(label: str, call: Call) -> bool:
            if label not in linked:
                return self.permits(call.tool, call.arguments)
            # Its values are not known yet, so it might turn out to be a call that is made once.
            clashes = any(_may_coincide(call, other, self._tools.get(call.tool, {}).get("inputSchema")) for other in once)
            # The response to a call that becomes a task is not its result.
            was_a_task = isinstance(first := self.outcomes.get(label), Exchange) and bool(first.steps)
            return with_flows and call.tool in self._tools and not (clashes or was_a_task)

        return self.whole({label: call for label, call in calls.items() if label not in self.failed and may_repeat(label, call)})

    def whole(self, chosen: dict[str, Call]) -> dict[str, Call]:
        """Without the flows of which a call is missing."""
        linked = flows(calls_of(self._settings()))
        return {label: call for label, call in chosen.items() if linked.get(label, set()) <= chosen.keys()}

    def in_turn(self, labels: Collection[str]) -> Iterator[tuple[str, Call]]:
        """Permit these repeatable calls one after the other, each with what this very repetition has given it.

        A flow is left out unless all of its calls are among them.
        """
        results: dict[str, Reply] = {}
        chosen = {label: call for label, call in self.repeatable(with_flows=True).items() if label in labels}
        for label, call in self.whole(chosen).items():
            try:
                turn = _Turn(filled(label, call, results))
            except (Blocked, Found):
                continue
            outer, self._turn = self._turn, turn
            try:
                yield label, turn.call
            finally:
                self._turn = outer
            # Another value than the declared one will do, so that what has been created is also deleted.
            if call.name and turn.sent and (reply := self._reply(turn.sent[-1])).is_error == bool(call.error):
                results[call.name] = reply

    @property
    def due(self) -> Call | None:
        """The call whose turn it is, with the values of its repetition."""
        return self._turn.call if self._turn else None

    def _reply(self, exchange: Exchange) -> Reply:
        return Reply.of(exchange.reply, self._settings().error_pattern)

    def as_made(self, label: str, call: Call) -> Call:
        """With the arguments that it takes from the declared calls that have passed. Raise Blocked and Found."""
        results = {}
        for other, earlier in calls_of(self._settings()).items() if call.arguments_from else ():
            outcome = self.outcomes.get(other)
            if earlier.name and isinstance(outcome, Exchange) and not unmet(earlier, reply := self._reply(outcome)):
                results[earlier.name] = reply
        return filled(label, call, results)

    def admit(self, method: str, params: dict[str, Any]) -> None:
        """Every client asks before it sends. A call that is refused ends the check."""
        name = str(params.get("name"))
        if method != "tools/call" or self._for_the_user or (name.startswith(NO_SUCH) and name not in self._tools):
            return
        arguments = as_object(params.get("arguments"))
        # A call that is due may take several requests, if the server asks for input.
        if not ((self._turn and self._turn.is_of(name, arguments)) or self.permits(name, arguments)):
            raise NotApplicable(f"this call of {name} may not be made")

    @contextmanager
    def for_the_user(self) -> Iterator[None]:
        """Around what the user has asked for, which is theirs to choose."""
        before, self._for_the_user = self._for_the_user, True
        try:
            yield
        finally:
            self._for_the_user = before

    async def declared(self, label: str, send: Callable[[Call], Awaitable[Exchange]]) -> Exchange:
        """Make a declared call. If a plugin retries the item of a `once` call or of a flow's, it gets the first outcome again."""
        calls = calls_of(self._settings())
        if label not in self.outcomes or not (self.is_once(calls[label]) or label in flows(calls)):
            self.outcomes[label] = Blocked("the call has been tried, and is made only once")
            try:
                with self.for_the_user():
                    self.outcomes[label] = await send(self.as_made(label, calls[label]))
            except (Found, Blocked) as ending:
                self.outcomes[label] = ending
        if isinstance(outcome := self.outcomes[label], Exception):
            self.failed.add(label)
            raise outcome
        return outcome


def _mean_the_same(one: Any, other: Any, schema: Any) -> bool:
    """To the tool, which is given the default of an argument that is left out, and never sees one that it does not list."""
    properties = as_object(as_object(schema).get("properties"))
    if not (properties and isinstance(one, dict) and isinstance(other, dict)):
        return same(one, other)
    if schema.get("additionalProperties"):
        properties = dict.fromkeys([*one, *other]) | properties
    defaults = {name: as_object(inner).get("default") for name, inner in properties.items()}
    one, other = defaults | one, defaults | other
    return all(_mean_the_same(one[name], other[name], inner) for name, inner in properties.items())


def _may_coincide(one: Call, other: Call, schema: Any) -> bool:
    open_names = dict.fromkeys(one.arguments_from | other.arguments_from)
    return one.tool == other.tool and _mean_the_same(one.arguments | open_names, other.arguments | open_names, schema)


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
