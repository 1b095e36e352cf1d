"""The requests that work alone, each with the answer that it then gets."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from mcp_layers.clients.base import LISTS
from mcp_layers.clients.exchange import Exchange, as_objects
from mcp_layers.engine.gate import is_read_only
from mcp_layers.engine.known_calls import Known, known_calls
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.sampling import INVENTED, PATIENCE, TurnedAway, unasked
from mcp_layers.engine.view import per_target
from mcp_layers.model.matching import unmet
from mcp_layers.model.problem import NotApplicable
from mcp_layers.model.reply import Reply
from mcp_layers.model.settings import Call

Change = Literal["lost", "fails", "differs"]
"""No response, an error that it does not give alone, or another result. The gravest comes first."""

QUICK_SECONDS = 0.5
AFFORDABLE_SECONDS = 2
_MOST_CALLS = 3
_LARGE = 2**19
_NO_LONGER_CHANCE = 30
"""So many errors in a row count, even from a request that has failed by itself before."""


@dataclass(eq=False)
class Working:
    label: str
    control: Exchange
    """The request, made alone."""
    earlier: Exchange
    """The same, before that."""
    error_pattern: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    declared: Call | None = None
    read_only: bool = True
    wavers: set[Change] = field(default_factory=set)
    """The changes that it shows by itself, which therefore prove nothing."""

    errors_in_a_row: int = 0

    def __post_init__(self) -> None:
        self.method, self.seconds = self.control.method, min(self.control.seconds, self.earlier.seconds)
        self.params = {key: value for key, value in self.control.params.items() if key != "_meta"} or None
        if self.reply(self.control).is_error or self.reply(self.earlier).is_error:
            self.wavers.add("fails")
        if not self.is_answer(self.earlier) or (self.declared and unmet(self.declared, self.reply(self.control))):
            self.wavers.add("differs")

    @property
    def is_promised(self) -> bool:
        """The user has said what its result must be, or it is a list."""
        return bool(self.declared and self.declared.expects_something) or self.method in LISTS

    def reply(self, exchange: Exchange) -> Reply:
        if self.method in LISTS and exchange.succeeded:
            # No order is promised, and a cursor may be new each time.
            entries = sorted(json.dumps(one, sort_keys=True) for one in as_objects(exchange.result.get(LISTS[self.method])))
            return Reply("\n".join(entries))
        return Reply.of(exchange.reply, self.error_pattern)

    def is_answer(self, exchange: Exchange) -> bool:
        """Whether the exchange got what this request gets alone."""
        return self.reply(exchange) == self.reply(self.control)

    def change_in(self, exchange: Exchange) -> Change | None:
        if exchange.response is None:
            return "lost"
        reply = self.reply(exchange)
        self.errors_in_a_row = self.errors_in_a_row + 1 if reply.is_error and not self.reply(self.control).is_error else 0
        if reply.is_error and ("fails" not in self.wavers or self.errors_in_a_row >= _NO_LONGER_CHANCE):
            return "fails"
        as_declared = self.declared and self.is_promised and not unmet(self.declared, reply)
        if "differs" in self.wavers or self.is_answer(exchange) or as_declared:
            return None
        return "differs"


async def of_call(server: Probe, call: Known) -> Working:
    """It is made once more, unless it has never been answered."""
    with unasked():
        control = call.first if call.first.failure else await server.call(call.tool, call.arguments, timeout=call.timeout)
    headers = await server.call_headers(call.tool, call.arguments)
    read_only = is_read_only((await server.newest.tools())[call.tool])
    # An older revision may be answered in another form.
    earlier = call.first if call.declared or call.first.revision == server.revision else control
    return Working(call.label, control, earlier, server.settings.error_pattern, headers, call.declared, read_only)


async def of_request(server: Probe, method: str, params: dict[str, Any] | None = None) -> Working:
    """Raise NotApplicable unless it succeeds twice."""
    made = []
    for _ in range(2):
        with unasked():
            made.append(exchange := await server.attempt(method, params, timeout=PATIENCE if params else None, may_time_out=True))
        if not exchange.succeeded or exchange.wants_input or exchange.weight > _LARGE:
            raise NotApplicable(f"{exchange.title} cannot serve as a control")
    return Working(made[0].subject, made[1], made[0])


async def cheap(server: Probe) -> Working:
    """A request that every server answers, if only with an error."""
    with unasked():
        control = await server.attempt(server.cheap_method)
    if not control.response:
        raise NotApplicable(f"{server.cheap_method} is not answered")
    return Working(control.subject, control, control)


async def harmless(server: Probe) -> list[Working]:
    """What may be repeated and broken off at will. The slowest quick call is first, since most can happen while it runs."""
    return await _harmless(server, server.revision)


@per_target
async def _harmless(server: Probe, revision: str) -> list[Working]:
    return await find_harmless(server)


async def find_harmless(server: Probe) -> list[Working]:
    """With controls that are made now."""
    found: list[Working] = []
    for call in await _harmless_calls(server):
        found.append(await of_call(server, call))
    for method, params in await _other_requests(server):
        try:
            found.append(await of_request(server, method, params))
        except TurnedAway:
            raise
        except NotApplicable:
            continue
    found.sort(key=lambda one: (one.seconds >= QUICK_SECONDS, one.method != "tools/call", bool(one.wavers), -one.seconds))
    return found if found and found[0].seconds < QUICK_SECONDS else [await cheap(server), *found]


async def _harmless_calls(server: Probe) -> list[Known]:
    calls: dict[str, Known] = {}
    with suppress(NotApplicable):
        known, tools = await known_calls(server.newest), await server.newest.tools()
        for call in known if "tools" in server.capabilities else ():
            permitted = is_read_only(tools[call.tool]) or (call.declared and call.declared.once is False)
            usable = call.succeeded and not call.asks_for_input and call.first.weight < _LARGE
            if permitted and usable and call.seconds < AFFORDABLE_SECONDS and call.tool in await server.tools():
                calls.setdefault(json.dumps([call.tool, call.arguments], ensure_ascii=False, default=str), call)
    beyond_ascii = [call for written, call in calls.items() if not written.isascii() and call.seconds < QUICK_SECONDS]
    by_time = sorted(calls.values(), key=lambda call: -call.seconds)
    quick = [call for call in by_time if call.seconds < QUICK_SECONDS]
    declared = [call for call in quick if call.declared]
    return list(dict.fromkeys([*by_time[:1], *beyond_ascii[:1], *quick[:1], *declared, *quick]))[:_MOST_CALLS]


async def _other_requests(server: Probe) -> list[tuple[str, dict[str, Any] | None]]:
    """A listing, a read and a prompt."""
    reads = [read.uri for read in server.settings.reads if not read.error]
    if not server.ignores("resources.readable"):
        reads += [str(one.get("uri")) for one in await server.entries("resources/list") if not one.get("size")]
    prompts = [{"name": prompt.name, "arguments": prompt.arguments} for prompt in server.settings.prompts if not prompt.error]
    for one in [] if server.ignores("prompts.fetchable") else (await server.entries("prompts/list"))[:1]:
        required = [str(argument.get("name")) for argument in as_objects(one.get("arguments")) if argument.get("required")]
        prompts.append({"name": str(one.get("name")), "arguments": dict.fromkeys(required, INVENTED)})
    return [
        *((method, None) for method in server.declared_lists[:1]),
        *(("resources/read", {"uri": uri}) for uri in reads[:1] if not uri.lower().startswith(("http://", "https://"))),
        *(("prompts/get", params) for params in prompts[:1]),
    ]
