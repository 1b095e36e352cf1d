"""The requests that work alone, each with the answer that it then gets."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from mcp_layers.clients.base import LISTS
from mcp_layers.clients.exchange import Exchange, as_objects
from mcp_layers.engine.calls.declared import declared_calls
from mcp_layers.engine.calls.reads import readable_uris
from mcp_layers.engine.explore.known import known_calls
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.request import Request, Sent, declared_prompt, declared_read, invented_read
from mcp_layers.engine.sampling import INVENTED, PATIENCE
from mcp_layers.engine.turned_away import NotWelcome, unasked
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
    """A request with its control, which is what it gets alone, and with what we have learnt of its steadiness."""

    alone: Sent
    earlier: Exchange
    """The same request, made alone before that."""
    error_pattern: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    read_only: bool = True
    wavers: set[Change] = field(default_factory=set)
    """The changes that it shows by itself, which therefore prove nothing."""
    errors_in_a_row: int = 0

    def __post_init__(self) -> None:
        request, self.control = self.alone.request, self.alone.exchange
        self.label, self.method, self.declared = request.label, request.method, request.declared
        self.params = {key: value for key, value in self.control.params.items() if key != "_meta"} or None
        self.seconds = min(self.control.seconds, self.earlier.seconds)
        if self.reply(self.control).is_error or self.reply(self.earlier).is_error:
            self.wavers.add("fails")
        if not self.is_answer(self.earlier) or self.alone.mismatch:
            self.wavers.add("differs")

    @property
    def is_promised(self) -> bool:
        """Whether the user has said what its result must be, or it is a list."""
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


async def of_call(server: Probe, first: Sent) -> Working:
    """Make the call once more as its control, unless it has never been answered."""
    call = first.request
    with unasked():
        if declared_calls(server).hold_only_from_a_clean_state:
            await server.play(call)  # The control has to meet what the call leaves behind, as all after it will.
        alone = first if first.exchange.failure else await server.play(call)
    headers = await server.call_headers(call.tool, call.arguments)
    # An older revision may be answered in another form.
    earlier = first if call.declared or first.exchange.revision == server.revision else alone
    return Working(alone, earlier.exchange, server.settings.error_pattern, headers, server.permissions.only_reads(call.tool))


async def of_request(server: Probe, request: Request) -> Working:
    """Raise NotApplicable unless it succeeds twice."""
    made = []
    for _ in range(2):
        with unasked():
            patience = PATIENCE if request.params else None
            exchange = await server.attempt(request.method, request.params, timeout=patience, may_time_out=True)
        if not exchange.succeeded or exchange.wants_input or exchange.weight > _LARGE:
            raise NotApplicable(f"{exchange.title} cannot serve as a control")
        made.append(server.sent(request, exchange))
    return Working(made[1], made[0].exchange, server.settings.error_pattern)


async def cheap(server: Probe) -> Working:
    """Return a request that every server answers, if only with an error."""
    method = server.cheap_method
    with unasked():
        control = await server.attempt(method)
    if not control.response:
        raise NotApplicable(f"{method} is not answered")
    return Working(server.sent(Request(method, method), control), control)


async def harmless(server: Probe) -> list[Working]:
    """Return what may be repeated and broken off at will. The slowest quick call is first, since most can happen in it."""
    return await _harmless(server, server.revision)


@per_target
async def _harmless(server: Probe, revision: str) -> list[Working]:
    return await find_harmless(server)


async def find_harmless(server: Probe) -> list[Working]:
    """Do what `harmless` does, with controls that are made now."""
    found: list[Working] = []
    for call in await _harmless_calls(server):
        found.append(await of_call(server, call))
    for request in await _other_requests(server):
        try:
            found.append(await of_request(server, request))
        except NotWelcome:
            raise
        except NotApplicable:
            continue
    found.sort(key=lambda one: (one.seconds >= QUICK_SECONDS, one.method != "tools/call", bool(one.wavers), -one.seconds))
    return found if found and found[0].seconds < QUICK_SECONDS else [await cheap(server), *found]


async def _harmless_calls(server: Probe) -> list[Sent]:
    calls: dict[str, Sent] = {}
    with suppress(NotApplicable):
        for sent in await known_calls(server.newest) if "tools" in server.capabilities else ():
            declared = sent.request.declared
            may_be_broken_off = server.permissions.only_reads(sent.tool) or (
                isinstance(declared, Call) and declared.once is False
            )
            is_usable = sent.succeeded and not sent.asked_for_input and sent.exchange.weight < _LARGE
            if may_be_broken_off and is_usable and sent.seconds < AFFORDABLE_SECONDS and sent.tool in await server.tools():
                calls.setdefault(json.dumps(sent.request.params, ensure_ascii=False, default=str), sent)
    beyond_ascii = [sent for written, sent in calls.items() if not written.isascii() and sent.seconds < QUICK_SECONDS]
    by_time = sorted(calls.values(), key=lambda sent: -sent.seconds)
    quick = [sent for sent in by_time if sent.seconds < QUICK_SECONDS]
    declared_ones = [sent for sent in quick if sent.request.declared]
    return list(dict.fromkeys([*by_time[:1], *beyond_ascii[:1], *quick[:1], *declared_ones, *quick]))[:_MOST_CALLS]


async def _other_requests(server: Probe) -> list[Request]:
    """Return a listing, a read and a prompt."""
    listings = [Request(method, method) for method in server.declared_lists]
    reads = [declared_read(read) for read in server.settings.reads if not read.error]
    reads += map(invented_read, await readable_uris(server))
    prompts = [declared_prompt(prompt) for prompt in server.settings.prompts if not prompt.error]
    for listed in [] if server.ignores("prompts.fetchable") else (await server.entries("prompts/list"))[:1]:
        name = str(listed.get("name"))
        required = [str(argument.get("name")) for argument in as_objects(listed.get("arguments")) if argument.get("required")]
        prompts.append(Request(name, "prompts/get", {"name": name, "arguments": dict.fromkeys(required, INVENTED)}))
    return [*listings[:1], *reads[:1], *prompts[:1]]
