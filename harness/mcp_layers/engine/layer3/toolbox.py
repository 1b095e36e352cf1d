"""The server's tools as the adapter converts them, and the way from an agent's call to the server."""

import asyncio
import re
from collections.abc import Collection, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from mcp_layers.agent.transcript import Transcript, Use, estimated_tokens
from mcp_layers.clients.base import Attempt, Unusable, told
from mcp_layers.clients.exchange import Exchange, as_objects
from mcp_layers.clients.fastmcp import stack
from mcp_layers.clients.fastmcp.client import Work
from mcp_layers.engine.layer3.neighbours import blaming, neighbours
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import rule
from mcp_layers.engine.request import invented_call
from mcp_layers.engine.sdk_clients import fastmcp_client, unusable
from mcp_layers.engine.sdk_faults import call_fault, listing_fault
from mcp_layers.engine.tasks import cannot_run, failed_because_task_required
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.apps import is_for_models
from mcp_layers.model.matching import same
from mcp_layers.model.problem import Blocked, Found, NotApplicable
from mcp_layers.model.result import Turn
from mcp_layers.model.settings import ExpectedCall
from mcp_layers.schema.tree import References, children

INSTALLED = rule("adapter.installed", "The installed adapter works with this fastmcp.", layer="layer3", blames_server=False)
RUNS_TASKS = "adapter.runs-tasks"

_MOST_SUBSCHEMAS = 100_000


@dataclass
class Toolbox:
    listed: dict[str, dict[str, Any]] = field(default_factory=dict)
    """As the server sent them, without those that are only for an app's page."""
    adapted: dict[str, Any] = field(default_factory=dict)
    """LangChain's tools."""
    offered: dict[str, dict[str, Any]] = field(default_factory=dict)
    """As LangChain sends them to an endpoint."""
    unconvertible: dict[str, str] = field(default_factory=dict)
    """Why each tool that is only listed could not be converted."""
    borrowed: dict[str, tuple[Probe, str]] = field(default_factory=dict)
    """For each tool of a target that runs alongside: that target, and the name that the tool has there."""

    @property
    def tokens(self) -> dict[str, int]:
        """About how many tokens each tool adds to a request."""
        return {name: estimated_tokens(function) for name, function in self.offered.items()}


def need(target: TargetView, part: stack.Part) -> None:
    """Raise Blocked, and report why, unless this part of the stack can be imported."""
    try:
        stack.load(part)
    except Unusable as lack:
        target.report(unusable(lack, INSTALLED))
        raise Blocked(str(lack)) from None


@per_target
async def toolbox(server: Probe) -> Toolbox:
    """Raise NotApplicable if there are no tools."""
    if server.options.model == "scripted":
        server.facts.model = "scripted"
    if not await server.tools():
        raise NotApplicable("the server offers no tools")
    client = fastmcp_client(server)
    listing = await client.ask("tools/list")
    if problem := listing_fault(client, listing, "tools/list"):
        server.report(problem)
        raise Blocked(problem.message)
    need(server, "agent.loop")
    sent = (tool for page in listing.requests for tool in as_objects(page.result.get("tools")))
    box = await _converted(sent, listing.value, (await client.connected()).client)
    server.permissions.learn(box.listed, listing.requests[-1].revision if listing.requests else server.revision)
    return box


async def all_toolboxes(server: Probe) -> list[tuple[Probe, Toolbox]]:
    """Return the target's own toolbox, and then those of the targets that run alongside it."""
    boxes = [(server, await toolbox(server))]
    for neighbour in neighbours(server):
        with blaming(neighbour.name), suppress(NotApplicable):
            boxes.append((neighbour, await toolbox(neighbour)))
    return boxes


async def joint_toolbox(server: Probe) -> Toolbox:
    """Return what a model is offered. Of tools whose names collide, it has the first."""
    (_, own), *others = await all_toolboxes(server)
    joint = Toolbox(dict(own.listed), dict(own.adapted), dict(own.offered), own.unconvertible)
    taken = {server.settings.tool_prefix + name for name in own.listed}
    for neighbour, box in others:
        for name, tool in box.adapted.items():
            if (shown := neighbour.settings.tool_prefix + name) in taken:
                continue
            taken.add(shown)
            if shown in joint.listed:
                # The target's own tools are offered without their prefix.
                shown = f"{re.sub(r'[^A-Za-z0-9-]', '_', neighbour.name)}_{shown}"
            joint.listed[shown], joint.borrowed[shown] = box.listed[name], (neighbour, name)
            joint.adapted[shown], joint.offered[shown] = (
                tool.model_copy(update={"name": shown}),
                box.offered[name] | {"name": shown},
            )
    return joint


async def tokens_of(tools: dict[str, dict[str, Any]]) -> dict[str, int]:
    """Return about how many tokens each of these definitions, which are by name, would add to a request. Raise Unusable."""
    stack.load("agent.loop")
    from mcp_layers.clients.fastmcp import sdk

    listed = [{"name": name, **tool} for name, tool in tools.items()]
    return (await _converted(listed, listed, sdk.idle_client())).tokens


async def _converted(sent: Iterable[dict[str, Any]], parsed: list[dict[str, Any]], client: Any) -> Toolbox:
    """The tools are given as the server has sent them, and as the client has read them."""
    from mcp_layers.agent import loop
    from mcp_layers.clients.fastmcp import sdk

    box = Toolbox({tool["name"]: tool for tool in sent if is_for_models(tool)})
    for name, entry in ((entry["name"], entry) for entry in parsed if entry["name"] in box.listed):
        try:
            if _is_vast(box.listed[name].get("inputSchema")):
                raise OverflowError(f"with its references written out, it has more than {_MOST_SUBSCHEMAS:,} subschemas")
            adapted = await loop.adapt(sdk.tool_of(entry), client)
            box.offered[name], box.adapted[name] = loop.as_offered(adapted), adapted
        except Exception as error:
            box.unconvertible[name] = told(error)
    return box


def _is_vast(schema: Any) -> bool:
    """LangChain writes out each reference, and a few dozen that lead to one another are enough to keep it busy for ever."""
    references = References(schema)
    pending: list[tuple[Any, frozenset[str]]] = [(schema, frozenset())]
    for _ in range(_MOST_SUBSCHEMAS):
        if not pending:
            return False
        node, entered = pending.pop()
        if isinstance(node, dict):
            pending += [(child, entered) for keyword, _, child in children(node) if keyword not in ("$defs", "definitions")]
            if (pointer := references.locate(node)) is not None and pointer not in entered:
                pending.append((references.target(node), entered | {pointer}))
    return True


class Agent:
    """Runs the loop on a target. A fault of layer 2 that it meets raises Found."""

    def __init__(
        self, server: Probe, box: Toolbox, asked_for: Collection[ExpectedCall] = (), withheld: Collection[str] = ()
    ) -> None:
        """Besides the calls that we may make ourselves, it runs those that are `asked_for`, and never a `withheld` tool."""
        self.server, self.box, self.asked_for, self.withheld = server, box, asked_for, withheld
        self._turn = asyncio.Lock()

    async def run(
        self, model: Any, prompt: str, *, only: Collection[str] | None = None, system: str | None = None, max_steps: int
    ) -> Transcript:
        from mcp_layers.agent import loop

        tools = [tool for name, tool in self.box.adapted.items() if only is None or name in only]
        return await loop.run_agent(model, tools, prompt, self._dispatch, system=system, max_steps=max_steps)

    async def follow(self, script: list[Turn], prompt: str = "Make the scripted calls.", system: str | None = None) -> Transcript:
        from mcp_layers.agent import loop

        self.server.facts.model = self.server.facts.model or "scripted"
        only = {call.name for turn in script for call in turn.calls}
        return await self.run(loop.Playback(replies=script), prompt, only=only, system=system, max_steps=len(script) + 1)

    def owner_of(self, name: str) -> tuple[Probe, str]:
        """Return the target that has this tool, and the name that it has there."""
        return self.box.borrowed.get(name, (self.server, name))

    def is_declared(self, use: Use) -> bool:
        asked = any(step.tool == use.name and same(step.arguments, use.arguments) for step in self.asked_for)
        return asked or any(call.covers(use.name, use.arguments) for call in self.server.settings.calls)

    def must_not_repeat(self, name: str) -> bool:
        """Whether the user's scenario may call this tool, but no experiment of ours may."""
        owner, there = self.owner_of(name)
        return not owner.permissions.is_harmless(there) or owner.permissions.has_a_once_call(there)

    async def repeat_directly(self, use: Use, *, invented: bool) -> Exchange | None:
        """Make the call again through our own client, if that is harmless."""
        if use.name in self.box.borrowed:
            return None
        permissions = self.server.permissions
        if self.must_not_repeat(use.name) and not permissions.permits(use.name, use.arguments):
            return None
        with permissions.for_the_user():
            return (await self.server.play(invented_call(use.name, use.arguments), may_time_out=invented)).exchange

    async def _dispatch(self, use: Use, call: Work) -> Attempt | None:
        server, name = self.owner_of(use.name)
        with blaming(server.name) if use.name in self.box.borrowed else nullcontext():
            return await self._send(server, name, use, call)

    async def _send(self, server: Probe, name: str, use: Use, call: Work) -> Attempt | None:
        asked_for = [ExpectedCall(tool=name, arguments=step.arguments) for step in self.asked_for if step.tool == use.name]
        permitted = use.name not in self.withheld and server.permissions.permits(name, use.arguments, asked_for)
        if not (permitted and same(use.arguments, use.passed_on)):
            return None
        timeout = max([server.settings.timeout, *(one.timeout or 0 for one in server.settings.calls if one.tool == name)])
        # A diagnosis may disconnect the client, which another trial must not be using then.
        async with self._turn:
            client = fastmcp_client(server)
            attempt = await client.attempt(lambda sdk: sdk.attempt(call, timeout))
            if failed_because_task_required(server, self.box.listed[use.name], attempt):
                problem = cannot_run(RUNS_TASKS, "the LangChain adapter", name, name, attempt)
                server.report(problem)
                raise NotApplicable(problem.message)
            server.facts.used("adapter", name)
            if fault := await call_fault(server, client, attempt, invented=not self.is_declared(use), timeout=timeout):
                raise Found(fault)
        return attempt
