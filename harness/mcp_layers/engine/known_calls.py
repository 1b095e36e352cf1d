"""The calls that have been answered once and may be sent again: repeatable declared ones, and plain invented ones."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.raw.session import Session
from mcp_layers.engine.connect.diagnosis import fingerprint
from mcp_layers.engine.invented_calls import survey
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.tasks import demanding
from mcp_layers.model.flows import flows
from mcp_layers.model.matching import Reply, unmet
from mcp_layers.model.problem import Blocked, NotApplicable
from mcp_layers.model.settings import Call, Expectation


@dataclass(frozen=True, eq=False)
class Known:
    label: str
    tool: str
    arguments: dict[str, Any]
    first: Exchange
    declared: Call | None = None
    held_up: bool = False
    """It timed out, and the server answered nothing else for a while."""

    @property
    def seconds(self) -> float:
        return self.first.seconds

    @property
    def timeout(self) -> float | None:
        return self.declared.timeout if self.declared else None

    @property
    def succeeded(self) -> bool:
        return self.first.succeeded and not Reply.of(self.first.reply).is_error

    @property
    def asks_for_input(self) -> bool:
        asked = (frame.message.get("method") for frame in self.first.frames if "id" in frame.message)
        retried = "inputResponses" in self.first.params or self.first.wants_input
        return retried or any(method not in (None, "ping") for method in asked)


async def repeatable(server: Probe, *, with_flows: bool = False) -> dict[str, Call]:
    """The declared calls that may be sent again, by label, in the file's order.

    Each may be sent alone, at any time and as often as needed. `with_flows` adds those that the gate admits only `in_turn`.
    """
    tools, run = await server.tools(), server._run
    return run.gate.whole(
        {
            label: call
            for label, call in run.gate.repeatable(with_flows=with_flows).items()
            if call.tool in tools
            and fingerprint("tools/call", {"name": call.tool, "arguments": call.arguments}) not in run.sessions.fatal
        }
    )


def in_turn(server: Probe, labels: Collection[str]) -> Iterator[tuple[str, Call]]:
    """Send each as it comes, through any one client. A flow comes whole or not at all, and with that client's own values."""
    return server._run.gate.in_turn(labels)


async def declared_calls(server: Probe, *, with_flows: bool = False) -> list[Known]:
    """As they went on the newest revision. One whose own item was not selected is made now."""
    known = []
    for label, call in (await repeatable(server.newest, with_flows=with_flows) if server.settings.calls else {}).items():
        first = server._run.gate.outcomes.get(label)
        if not isinstance(first, Exchange):
            try:
                first = await server.newest.call_declared(label)
            except Blocked:
                if call.arguments_from:
                    continue
                raise
        known.append(Known(label, call.tool, call.arguments, first, call))
    return known


async def known_calls(server: Probe) -> list[Known]:
    """Each may be sent alone, so none belongs to a flow or needs a task.

    The declared ones come first. An invented one may have timed out.
    """
    known = await declared_calls(server)
    with suppress(NotApplicable):
        made = await survey(server)
        if made.limited:
            return []
        # Values from other results take the place of invented ones, if they work.
        usable = (
            one
            for one in made.trials
            if one.case.kind == "required-only" or (one.case.kind == "from-results" and not one.reply.is_error)
        )
        plain = {trial.tool: trial for trial in usable if not server.changes_something(trial.tool)}.values()
        known += [Known(trial.tool, trial.tool, trial.case.arguments, trial.exchange, held_up=trial.held_up) for trial in plain]
    return [call for call in known if not call.first.steps and call.tool not in demanding(server)]


async def start(server: Probe, session: Session, call: Known, more: dict[str, Any] | None = None) -> Exchange:
    """Send it without waiting. `more` is added to its params."""
    headers = await server.call_headers(call.tool, call.arguments)
    params = {"name": call.tool, "arguments": call.arguments, **(more or {})}
    return session.start(session.message("tools/call", params), headers=headers)


async def is_steady(server: Probe, label: str) -> bool:
    """Whether a new direct client that repeats the declared calls up to this one gets what is declared, twice running.

    If it does not, the result depends on the server's state, and a repeat that differs shows no fault.
    """
    calls = await repeatable(server.newest, with_flows=True)
    if label not in calls:
        return False
    linked, labels = flows(calls), list(calls)
    up_to_it = set().union(*(linked.get(one, {one}) for one in labels[: labels.index(label) + 1]))
    async with server.newest.fresh() as direct:

        async def holds(call: Call) -> bool:
            exchange = await direct.call(call.tool, call.arguments, timeout=call.timeout)
            return not unmet(call, server.reply_to(exchange))

        for chosen in (up_to_it, linked.get(label, {label})):
            held = {one: await holds(call) for one, call in in_turn(server, chosen)}
            if label not in held and (due := server._run.gate.due):
                # The unfinished repetition is in the way, as with a name that must be unique. So take its place at this call.
                return await holds(due) and await holds(due)
            if not held.get(label):
                return False
    return True


async def holds_for_a_new_client(
    server: Probe, labels: Collection[str], method: str, params: dict[str, Any], expected: Expectation
) -> bool:
    """Whether a new direct client that repeats these calls then gets the declared result from a read or a prompt.

    The first client cannot tell, since its session or its process may hold what a `once` call has left.
    """
    async with server.newest.fresh() as direct:
        for _, call in in_turn(server, labels):
            await direct.call(call.tool, call.arguments, timeout=call.timeout)
        return not unmet(expected, server.reply_to(await direct.complete(method, params)))
