"""The calls with which tasks are tried."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from mcp_layers.engine.calls.declared import repeatable_as_first_sent
from mcp_layers.engine.explore.invented_ids import with_harmless_ids
from mcp_layers.engine.explore.survey import survey
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.request import Request, invented_call
from mcp_layers.engine.sampling import PATIENCE
from mcp_layers.engine.tasks import Task, Unfinished
from mcp_layers.engine.turned_away import unasked
from mcp_layers.model import tasks
from mcp_layers.model.problem import NotApplicable, require
from mcp_layers.model.revisions import MODERN
from mcp_layers.schema.arguments import sample_arguments

_MOST_INVENTED = 5


def require_tasks(server: Probe) -> None:
    require(tasks.are_offered(server.revision, server.capabilities), "the server does not declare tasks")


async def task_calls(server: Probe) -> list[Request]:
    """Those that may be repeated and may get a task: the declared ones, and a plain one of some other harmless tools."""
    require_tasks(server)
    listed = await server.tools()
    # With the extension, only trying shows which calls get a task.
    tools = [name for name in listed if server.revision == MODERN or tasks.support(listed[name]) in ("optional", "required")]
    calls = [sent.request for sent in await repeatable_as_first_sent(server) if sent.tool in tools]
    passed_over = {call.tool for call in calls}
    with suppress(NotApplicable):
        passed_over |= {sent.tool for sent in (await survey(server.newest)).sent if sent.exchange.failure}
    for name in [name for name in tools if name not in passed_over and server.permissions.may_invent(name)][:_MOST_INVENTED]:
        if (arguments := sample_arguments(listed[name].get("inputSchema"))) is not None:
            with suppress(NotApplicable):
                calls.append(replace(invented_call(name, await with_harmless_ids(server, name, arguments)), timeout=PATIENCE))
    require(calls, "no call that may be repeated can run as a task")
    return calls


async def started(server: Probe) -> AsyncIterator[tuple[Request, Task]]:
    """A new task of each tool that gives one. Raise NotApplicable if none does."""
    seen: set[str] = set()
    for call in await task_calls(server):
        if call.tool in seen:
            continue
        with unasked():
            exchange = await server.start_task(call)
        if tasks.created(exchange.result):
            seen.add(call.tool)
            yield call, Task(server, server.request, exchange)
    require(seen, "no call that may be repeated gets a task")


@contextmanager
def may_be_slow(call: Request) -> Iterator[None]:
    """Nobody has said how long a call that we made up should take, so the block just ends if its task does not."""
    with unasked(), suppress(*(() if call.declared else (Unfinished,))):
        yield
