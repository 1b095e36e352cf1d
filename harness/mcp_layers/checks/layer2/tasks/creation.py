"""Which calls get a task, and that a call gives the same result with one as without."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from mcp_layers.checks.common.lists import offered
from mcp_layers.checks.common.refusals import unless_refused
from mcp_layers.checks.common.task_calls import may_be_slow, task_calls
from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.calls.declared import repeatable
from mcp_layers.engine.calls.experiment import Proof, experiment
from mcp_layers.engine.calls.replay import trace
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.request import Request
from mcp_layers.engine.tasks import Task, needs_a_task
from mcp_layers.engine.turned_away import unasked
from mcp_layers.engine.view import TargetView
from mcp_layers.model import tasks
from mcp_layers.model.matching import unmet
from mcp_layers.model.problem import NotApplicable, Problem, require
from mcp_layers.model.reply import NOT_JSON
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import MODERN

_NEGOTIATION = f"{tasks.PAGE}#tool-level-negotiation"
# It says what the server may ask of the client, and some servers take it for a wish to get tasks.
_KNOWS_TASKS: dict[str, Any] = {"tasks": {"list": {}, "cancel": {}}}
_CONFIRMATIONS = 4


@check("tasks.declared", phase=Phase.LISTS, rank=Rank.LISTING, revisions=[tasks.BUILT_IN], spec=_NEGOTIATION)
async def declared(server: Probe) -> AsyncIterator[Problem]:
    """A server whose tool requires a task declares `tasks.requests.tools.call`."""
    if not (required := [name for name, tool in (await offered(server)).items() if tasks.support(tool) == "required"]):
        raise NotApplicable("no tool requires a task")
    # FastMCP 4 has tasks only as the extension, and marks its tools in every revision.
    if not any(tasks.are_offered(revision, server.capabilities_in(revision)) for revision in tasks.REVISIONS):
        yield Problem(
            message=f"{required[0]} requires a task, but the server does not declare tasks, so no client may call it",
            expected='"tasks": {"requests": {"tools": {"call": {}}}} among its capabilities',
        )


@watch("tasks.only-when-asked", rank=Rank.SHAPE, spec=f"{tasks.PAGE}#creating-tasks")
def only_when_asked(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Only a call with `task` in its params gets a task or, on 2026-07-28, one that declares the tasks extension."""
    require(exchange.method == "tools/call" and tasks.created(exchange.result) and not exchange.result.get("content"))
    if exchange.revision == MODERN:
        asked = tasks.has_extension(exchange.declared)
        hint = "Go by the capabilities in this request's _meta. If the tool needs a task, refuse with -32021."
    else:
        asked = "task" in exchange.params
        hint = "Go by `task` in the call's params, and not by the client's capabilities."
    if not asked:
        yield Problem(
            subject=exchange.subject,
            message=f"a plain call of {exchange.subject} gets a task, which the client did not ask for and will not poll",
            expected="the tool's result",
            actual=exchange.summary,
            hint=hint,
        )


@check("tasks.same-result", phase=Phase.INVENTED, revisions=tasks.REVISIONS, spec=f"{tasks.PAGE}#result-retrieval")
async def same_result(server: Probe) -> AsyncIterator[Problem]:
    """A call that may run as a task does, and if its result is steady, that is the same with a task as without."""
    calls, tools, tried = await task_calls(server), await server.tools(), False
    async with server.declaring({} if server.revision == MODERN else _KNOWS_TASKS) as client:
        for call in calls:
            if needs_a_task(server, tools[call.tool]):
                continue
            with may_be_slow(call):
                as_task = await _as_task(client, call)
                if as_task.steps:
                    tried = True
                    if problem := await _difference(client, call, as_task):
                        yield problem
                elif server.revision != MODERN and not as_task.failure:
                    tried = True
                    if problem := await _no_task(client, call, as_task):
                        yield problem
        # `tasks.only-when-asked` sees whether this client gets a task from a tool that says it has none.
        if server.revision != MODERN:
            labels = {call.label for call in calls}
            with unasked():
                await trace(client, [other for other in await repeatable(server) if other.label not in labels])
    require(tried, "no call that may be repeated runs both with a task and without")


async def _as_task(client: Probe, call: Request) -> Exchange:
    begun = await client.start_task(call)
    return await Task(client, client.request, begun).outcome(call.timeout) if tasks.created(begun.result) else begun


async def _plain(client: Probe, call: Request) -> Exchange:
    return (await client.play(call, may_time_out=not call.declared)).exchange


async def _no_task(client: Probe, call: Request, asked: Exchange) -> Problem | None:
    # Bad arguments may be refused before there is a task.
    plain = await _plain(client, call)
    if plain.failure or client.reply_to(plain).is_error:
        return None
    return Problem(
        subject=call.label,
        message=f"{call.tool} says that it can run as a task, but a call that asks for one gets none",
        expected='a result with "task"',
        actual=asked.summary,
        hint="Create the task, or take taskSupport off the tool.",
        evidence=evidence(asked),
    )


def _gist(client: Probe, exchange: Exchange) -> tuple[Any, ...]:
    """An error's wording is left out, since SDKs word it in two places."""
    reply = client.reply_to(exchange)
    return (True,) if reply.is_error else (False, reply.text if reply.parsed is NOT_JSON else reply.parsed, reply.structured)


async def _difference(client: Probe, call: Request, as_task: Exchange) -> Problem | None:
    plain = await _plain(client, call)
    usual = _gist(client, plain)
    if plain.failure or plain.steps or tasks.created(plain.result) or _gist(client, as_task) == usual:
        return None

    async def differs_as_a_task() -> bool:
        return _gist(client, await _as_task(client, call)) != usual

    async def differs_by_itself() -> bool:
        return _gist(client, await _plain(client, call)) != usual

    # Two plain calls follow each task, so that a result which alternates shows too.
    proof = await experiment(treatment=differs_as_a_task, control=differs_by_itself, controls=2, confirmations=_CONFIRMATIONS)
    if proof is not Proof.SHOWN:
        return None
    ours, theirs = (client.reply_to(one) for one in (plain, as_task))
    if call.declared and unmet(call.declared, ours):
        return None
    matters = ours.is_error != theirs.is_error or (call.declared and unmet(call.declared, theirs))
    return Problem(
        subject=call.label,
        severity=None if matters else "warning",
        message=f"{call.tool} gives another result as a task than as a plain call",
        expected=ours.shown,
        actual=theirs.shown,
        hint="Store the very result that the tool returns, and send that.",
        evidence=evidence(plain, as_task),
    )


@check("tasks.required-enforced", phase=Phase.ILLEGAL, severity="warning", revisions=[tasks.BUILT_IN], spec=_NEGOTIATION)
async def required_enforced(server: Probe) -> AsyncIterator[Problem]:
    """A call without `task` of a tool that requires one gets the error -32601."""
    tools = await server.tools()
    if not (calls := {call.tool: call for call in await task_calls(server) if tasks.support(tools[call.tool]) == "required"}):
        raise NotApplicable("no tool that we may call requires a task")
    async with server.declaring(_KNOWS_TASKS) as client:
        for name, call in calls.items():
            with unasked():
                plain = await client.attempt("tools/call", {"name": name, "arguments": call.arguments}, may_time_out=True)
            # Most SDKs refuse with `isError`, and clients take that.
            if not (plain.result.get("isError") or tasks.created(plain.result)):
                hint = 'If the tool works without a task, say "taskSupport": "optional".'
                for problem in unless_refused(plain, f"{name} without a task", -32601, hint):
                    yield problem
