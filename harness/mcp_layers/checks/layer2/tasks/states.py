"""A task's life: its states, its result, its cancellation, and ids that name no task."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any
from weakref import WeakKeyDictionary

from mcp_layers.checks.common.refusals import unless_refused
from mcp_layers.checks.common.task_calls import may_be_slow, require_tasks, started
from mcp_layers.clients import limits
from mcp_layers.clients.exchange import Exchange, SessionFacts, as_object, as_objects, evidence
from mcp_layers.engine.calls.declared import declared_calls
from mcp_layers.engine.permissions import NO_SUCH
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.sampling import PATIENCE
from mcp_layers.engine.tasks import Task, naming
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model import tasks
from mcp_layers.model.problem import Found, NotApplicable, Problem, require, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import MODERN

_WITH_TASKS: dict[str, Any] = {"phase": Phase.INVENTED, "revisions": tasks.REVISIONS}
_LONGEST_WAIT = 10
_SURELY_RUNNING_SECONDS = 0.5
_RUNS_ON = "Work may run on after its task is cancelled. Read the task's status again before storing a result."


@per_target
def _told(target: TargetView) -> WeakKeyDictionary[SessionFacts, dict[str, tuple[str, Any]]]:
    """For each client, the tool and the last status of each of its tasks."""
    return WeakKeyDictionary()


@watch("tasks.states", rank=Rank.SHAPE, revisions=tasks.REVISIONS, spec=f"{tasks.PAGE}#task-status-lifecycle")
def states(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Each task has an id of its own and ISO 8601 times, and once it has ended, its status never changes."""
    told = _told(target).setdefault(exchange.conversation, {})
    if exchange.method == "tools/call" and (task := tasks.created(exchange.result)):
        id, tool = task["taskId"], exchange.subject
        if id in told:
            yield _of_task(tool, "id", "has the id of an earlier task", task)
        if task.get("status") != "working" and exchange.revision != MODERN:
            yield _of_task(tool, "start", "does not begin as working", task, severity="note")
    elif exchange.method in ("tasks/get", "tasks/cancel") and "status" in exchange.result:
        id, task = str(exchange.params.get("taskId")), exchange.result
        require(id in told)
        tool, before = told[id]
        if task.get("taskId") != id:
            yield _of_task(tool, "id", f"has another id in the result of {exchange.method}", task)
        elif before in tasks.ENDED and task["status"] != before:
            yield _of_task(
                tool, "end", f"goes from {before} to {task['status']}", task, hint=_RUNS_ON if before == "cancelled" else ""
            )
    else:
        raise NotApplicable
    told[id] = tool, task.get("status")
    for key in ("createdAt", "lastUpdatedAt"):
        if isinstance(task.get(key), str) and not _is_time(task[key]):
            yield _of_task(tool, key, f"has a {key} that is not an ISO 8601 time", task, severity="warning")


def _of_task(tool: str, part: str, what: str, task: dict[str, Any], **more: Any) -> Problem:
    return Problem(subject=f"{tool} {part}", message=f"a task of {tool} {what}", actual=show(task), **more)


def _is_time(text: str) -> bool:
    try:
        datetime.fromisoformat(text.upper())
    except ValueError:
        return False
    return True


@watch("tasks.result-labelled", severity="warning", revisions=tasks.REVISIONS, spec=f"{tasks.PAGE}#task-execution-errors")
def result_labelled(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """The result of `tasks/result` names its task in `_meta`, and on 2026-07-28 a task is `failed` only for a JSON-RPC error."""
    require(exchange.succeeded and (exchange.outcome or exchange.result.get("status") == "failed"))
    if exchange.method == "tasks/result":
        related = as_object(as_object(exchange.result.get("_meta")).get(tasks.RELATED))
        if related.get("taskId") != exchange.params.get("taskId"):
            message = "the result of tasks/result does not name its task"
            yield Problem(message=message, expected=f"{tasks.RELATED} in _meta", actual=exchange.summary)
    elif exchange.revision == MODERN and exchange.result.get("status") == "failed" and "result" in exchange.result:
        message = "a task whose tool returned a result has the status failed"
        yield Problem(subject="failed", message=message, expected="completed, also with isError", actual=exchange.summary)


@check("tasks.kept", **_WITH_TASKS, spec=f"{tasks.PAGE}#result-retrieval")
async def kept(server: Probe) -> AsyncIterator[Problem]:
    """`tasks/result` waits for a running task. One that has ended stays so, is listed, and cannot be cancelled."""
    async for call, task in started(server):
        with may_be_slow(call):
            early = None
            if server.revision != MODERN and call.declared:
                early = await task.ask("tasks/result", call.timeout)
            outcome = await task.outcome(call.timeout)
            if early and _is_a_result(outcome) and not _is_a_result(early):
                yield Problem(
                    subject=call.tool,
                    message=f"tasks/result does not wait for the task of {call.tool} to end",
                    expected="the tool's result, once there is one",
                    actual=early.summary,
                    evidence=evidence(task.call, early),
                )
            async for problem in _after_the_end(server, task):
                yield problem


def _is_a_result(exchange: Exchange) -> bool:
    return "content" in exchange.result


async def _after_the_end(server: Probe, task: Task) -> AsyncIterator[Problem]:
    """`tasks.states` sees the answers too."""
    if not (await task.ask("tasks/get")).succeeded:
        return  # its time to live may be over
    declared = as_object(server.capabilities.get("tasks")) if server.revision != MODERN else {}
    if "list" in declared and (page := await _last_page_without(server, task)) and (await task.ask("tasks/get")).succeeded:
        message = "tasks/list does not have a task that tasks/get knows"
        yield Problem(subject="tasks/list", severity="warning", message=message, actual=page.summary, evidence=evidence(page))
    if "cancel" in declared and (cancel := await task.ask("tasks/cancel")).succeeded:
        message = "tasks/cancel succeeds for a task that has ended"
        yield Problem(
            subject="tasks/cancel",
            severity="warning",
            message=message,
            expected="error -32602",
            actual=cancel.summary,
            evidence=evidence(cancel),
        )


async def _last_page_without(server: Probe, task: Task) -> Exchange | None:
    params = None
    for _ in range(limits.LIST_PAGES):
        page = await server.request("tasks/list", params)
        if any(one.get("taskId") == task.id for one in as_objects(page.result.get("tasks"))):
            break
        if not isinstance(cursor := page.result.get("nextCursor"), str):
            return page
        params = {"cursor": cursor}
    return None


@check("tasks.cancellable", **_WITH_TASKS, spec=f"{tasks.PAGE}#task-cancellation")
async def cancellable(server: Probe) -> AsyncIterator[Problem]:
    """`tasks/cancel` is accepted for a running task, which on 2025-11-25 is then `cancelled`."""
    require_tasks(server)
    if server.revision != MODERN and "cancel" not in server.capabilities["tasks"]:
        raise NotApplicable("the server does not declare tasks.cancel")
    caught = False
    async for call, task in started(server):
        first = declared_calls(server).first_sending(call.label) if call.declared else None
        seconds = first.seconds if first else 0
        try:
            with server.on_purpose():
                cancel, after = await _cancel(task, min(1.5 * seconds, _LONGEST_WAIT) if first else PATIENCE)
        except Found as found:
            message = f"a cancellation breaks the server: after tasks/cancel for {call.tool}, {found.problem.message}"
            yield replace(found.problem, check=None, subject=call.tool, message=message, hint=_RUNS_ON)
            return
        if cancel.error and cancel.code != -32601 and after.result.get("status") in ("completed", "failed"):
            continue  # it was too quick
        caught = True
        # A quick task may have ended by itself meanwhile. With the extension, the server is free to go on.
        right = tasks.ENDED if seconds < _SURELY_RUNNING_SECONDS else ["cancelled"]
        if cancel.error or (server.revision != MODERN and cancel.result.get("status") not in right):
            what = "is refused" if cancel.error else "succeeds, but the task is not cancelled"
            message = f"tasks/cancel of a running task of {call.tool} {what}"
            yield Problem(subject=call.tool, message=message, actual=cancel.summary, evidence=evidence(task.call, cancel, after))
    require(caught, "each task had ended before it could be cancelled")


async def _cancel(task: Task, seconds_of_work: float) -> tuple[Exchange, Exchange]:
    """The cancellation, and the poll that follows it."""
    cancel, after = await task.ask("tasks/cancel"), await task.ask("tasks/get")
    if cancel.succeeded:
        # Work that runs on must neither end the server nor bring the task back, which `tasks.states` would see.
        await asyncio.sleep(seconds_of_work)
        await task.ask("tasks/get")
    return cancel, after


@check("tasks.unknown-refused", severity="warning", revisions=tasks.REVISIONS, spec=f"{tasks.PAGE}#protocol-errors")
async def unknown_refused(server: Probe) -> AsyncIterator[Problem]:
    """A request about a task that does not exist gets the error -32602."""
    require_tasks(server)
    methods = ["tasks/get"] if server.revision == MODERN else ["tasks/get", "tasks/result"]
    if server.revision == MODERN or "cancel" in server.capabilities["tasks"]:
        methods.append("tasks/cancel")
    for method in methods:
        exchange = await server.request(method, naming(f"{NO_SUCH}_task", server.revision, server.settings))
        hint = "A client whose task has expired would wait for it for ever."
        for problem in unless_refused(exchange, f"an unknown task in {method}", -32602, hint):
            yield problem
