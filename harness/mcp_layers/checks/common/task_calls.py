"""The calls with which tasks are tried."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from mcp_layers.engine.invented_calls import survey
from mcp_layers.engine.known_calls import declared_calls
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.sampling import PATIENCE, unasked
from mcp_layers.engine.tasks import Task, Unfinished
from mcp_layers.model import tasks
from mcp_layers.model.problem import NotApplicable, require
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.settings import Call
from mcp_layers.schema.arguments import sample_arguments

_MOST_INVENTED = 5


@dataclass(frozen=True)
class TaskCall:
    label: str
    tool: str
    arguments: dict[str, Any]
    timeout: float | None
    seconds: float = 0
    """How long it took, if it is declared."""
    declared: Call | None = None


def require_tasks(server: Probe) -> None:
    require(tasks.are_offered(server.revision, server.capabilities), "the server does not declare tasks")


async def task_calls(server: Probe) -> list[TaskCall]:
    """Those that may be repeated and may get a task: the declared ones, and a plain one of some other harmless tools."""
    require_tasks(server)
    listed = await server.tools()
    # With the extension, only trying shows which calls get a task.
    tools = [name for name in listed if server.revision == MODERN or tasks.support(listed[name]) in ("optional", "required")]
    declared = [call for call in await declared_calls(server) if call.tool in tools]
    calls = [TaskCall(call.label, call.tool, call.arguments, call.timeout, call.seconds, call.declared) for call in declared]
    passed_over = {call.tool for call in calls}
    with suppress(NotApplicable):
        passed_over |= {trial.tool for trial in (await survey(server.newest)).trials if trial.exchange.failure}
    for name in [name for name in tools if name not in passed_over and server.may_invent(name)][:_MOST_INVENTED]:
        if (arguments := sample_arguments(listed[name].get("inputSchema"))) is not None:
            calls.append(TaskCall(name, name, arguments, PATIENCE))
    require(calls, "no call that may be repeated can run as a task")
    return calls


async def started(server: Probe) -> AsyncIterator[tuple[TaskCall, Task]]:
    """A new task of each tool that gives one. Raise NotApplicable if none does."""
    seen: set[str] = set()
    for call in await task_calls(server):
        if call.tool in seen:
            continue
        with unasked():
            exchange = await server.start_task(call.tool, call.arguments, call.timeout, invented=not call.declared)
        if tasks.created(exchange.result):
            seen.add(call.tool)
            yield call, Task(server.request, server.settings, exchange)
    require(seen, "no call that may be repeated gets a task")


@contextmanager
def may_be_slow(call: TaskCall) -> Iterator[None]:
    """Nobody has said how long a call that we made up should take, so the block just ends if its task does not."""
    with unasked(), suppress(*(() if call.declared else (Unfinished,))):
        yield
