"""The calls that the user has declared: their first sending, and which of them may be sent again."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import takewhile

from mcp_layers.clients.exchange import Exchange
from mcp_layers.engine.calls import guests
from mcp_layers.engine.connect.diagnosis import fingerprint
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.request import Request, Sent, declared_call
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.flows import flows
from mcp_layers.model.labels import calls_of
from mcp_layers.model.problem import Blocked, Found, Spared
from mcp_layers.model.reply import Reply
from mcp_layers.model.settings import Call


@dataclass
class _History:
    first: dict[str, Sent | Found | Blocked] = field(default_factory=dict)
    """By label, what came of each call that has been made."""
    results: dict[str, Reply] = field(default_factory=dict)
    """By name, the results of those that gave what is declared."""


class DeclaredCalls:
    """A target's declared calls by label, in the file's order, with what has come of them."""

    def __init__(self, target: TargetView) -> None:
        self.calls = calls_of(target.settings)
        self.requests = {label: declared_call(label, call) for label, call in self.calls.items()}
        self.failed: set[str] = set()
        """Those whose fault has been reported. Other clients would only find it again."""
        self.tried_without_credentials: dict[str, Exchange] = {}
        """By tool, how a call that is made once fared when it was first sent without credentials."""
        self.hold_only_from_a_clean_state = False
        """Only on the copy in the sandbox: they have been shown to hold from there, and are always repeated from there."""
        self._flows = flows(self.calls)
        self._labels = {id(call): label for label, call in self.calls.items()}
        self._history = _History()
        if target.run.is_judged:
            # It outlives the run, because a plugin may retry a target's last item after the target has been closed.
            self._history = target.run.workspace.shared.setdefault((DeclaredCalls, target.name), self._history)

    def label_of(self, call: Call) -> str:
        return self._labels[id(call)]

    def is_in_a_flow(self, label: str) -> bool:
        return label in self._flows

    def flow_of(self, label: str) -> set[str]:
        """Return the labels of all calls in this call's flow, or just its own if it is in none."""
        return self._flows.get(label, {label})

    def earlier_in_its_flow(self, label: str) -> list[str]:
        flow = self.flow_of(label)
        return [other for other in takewhile(label.__ne__, self.calls) if other in flow]

    def first_sending(self, label: str) -> Sent | None:
        first = self._history.first.get(label)
        return first if isinstance(first, Sent) else None

    @property
    def sent(self) -> list[Sent]:
        return [first for first in self._history.first.values() if isinstance(first, Sent)]

    async def make(self, server: Probe, label: str) -> Sent:
        """Send a call for the user. If a plugin retries an item whose call cannot be sent alone, it gets the same outcome."""
        await server.tools()
        call, first = self.calls[label], self._history.first
        is_once = server.permissions.is_once(call)
        self._raise_if_an_earlier_run_made_it(server, label)
        if is_once and call.once is None and call.tool not in server.facts.not_repeated:
            server.facts.not_repeated.append(call.tool)
        if label not in first or not (is_once or self.is_in_a_flow(label)):
            first[label] = Blocked("the call has been tried, and is made only once")
            try:
                first[label] = await self._send(server, self.requests[label].filled(self._history.results), is_once)
            except (Found, Blocked) as ending:
                first[label] = ending
        outcome = first[label]
        if isinstance(outcome, Exception):
            self.failed.add(label)
            raise outcome
        if outcome.request.name and not outcome.mismatch:
            self._history.results[outcome.request.name] = outcome.reply
        return outcome

    def _raise_if_an_earlier_run_made_it(self, server: Probe, label: str) -> None:
        for linked in self.flow_of(label).intersection(server.options.calls_made.get(server.name, [])):
            call = self.calls[linked]
            if call.once if starts_clean(server) else server.permissions.is_once(call):
                raise Spared

    async def _send(self, server: Probe, request: Request, is_once: bool) -> Sent:
        with server.permissions.for_the_user(), first_sending(server, request):
            # This is the only chance to see whether such a call needs credentials.
            if is_once and request.tool not in self.tried_without_credentials and guests.should_try(server, request):
                sent = await guests.try_as_a_guest(server, request)
                self.tried_without_credentials[request.tool] = sent.exchange
                if not await guests.was_kept_out(server, sent):
                    return sent
                server.run.traffic.withhold(sent.exchange)
            return await server.play(request)

    async def repeatable(self, server: Probe, *, with_flows: bool = False) -> list[Request]:
        """Return those that may be sent again on this revision.

        Each may be sent alone, at any time and as often as needed. `with_flows` adds the flows, which only `replay` may send.
        """
        tools = await server.tools() if self.calls else {}
        chosen = [
            label
            for label, call in self.calls.items()
            if call.tool in tools and label not in self.failed and server.permissions.may_repeat(call)
            if not self.is_in_a_flow(label) or (with_flows and not self._became_a_task(label))
            if fingerprint("tools/call", self.requests[label].params) not in server.run.sessions.fatal
        ]
        return self.in_whole_flows(chosen)

    def _became_a_task(self, label: str) -> bool:
        """Most clients then get no result that a flow could go on with."""
        first = self.first_sending(label)
        return first is not None and first.became_a_task

    def in_whole_flows(self, labels: Collection[str]) -> list[Request]:
        """Return these calls in the file's order, without the flows of which a call is missing."""
        chosen = set(labels)
        return [request for label, request in self.requests.items() if self.flow_of(label) <= chosen]


def first_sending(server: Probe, request: Request) -> AbstractContextManager[None]:
    """Under --upstream record, what the server asks of its API within the block reaches the real one."""
    assert request.declared
    return server.stand_in.first_sending_of(request.declared) if server.stand_in else nullcontext()


def starts_clean(target: TargetView) -> bool:
    """Whether nothing that a run does outlasts it, so that the next run may do it again."""
    return target.settings.is_sandboxed and target.options.upstream == "replay"


@per_target
def declared_calls(target: TargetView) -> DeclaredCalls:
    return DeclaredCalls(target)


async def repeatable(server: Probe, *, with_flows: bool = False) -> list[Request]:
    return await declared_calls(server).repeatable(server, with_flows=with_flows)


async def repeatable_as_first_sent(server: Probe, *, with_flows: bool = False) -> list[Sent]:
    """Return the repeatable calls as they went on the newest revision. One whose own item was not selected is made now."""
    declared, newest = declared_calls(server), server.newest
    found = []
    for request in await declared.repeatable(newest, with_flows=with_flows):
        try:
            found.append(declared.first_sending(request.label) or await declared.make(newest, request.label))
        except Blocked:
            if not request.arguments_from:
                raise
    return found
