"""A server that one test has to itself, beside the one that the target's items share."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from mcp_layers.engine.connect import diagnosis
from mcp_layers.engine.running import NotRunning, running
from mcp_layers.engine.target import ConfiguredTarget, TargetRun


@asynccontextmanager
async def fresh_server(shared: TargetRun, target: ConfiguredTarget) -> AsyncIterator[TargetRun]:
    """Give the block another server of the target, or raise NotRunning. What it learns goes to the shared run's facts.

    The shared server keeps running, and so keeps its state, unless it stands in the way.
    """
    target = replace(target, only_client="fastmcp")
    has_same_back_end = target.settings == shared.target.settings
    # A server that opens its database late would start, and then fail the test.
    if shared.servers and (shared.cannot_run_twice or (has_same_back_end and shared.backend.locks_a_common_file())):
        await _stop(shared)
    async with AsyncExitStack() as stack:
        try:
            run = await stack.enter_async_context(running(target, report=shared.report))
        except NotRunning:
            if not shared.servers:
                raise
            # The shared server may hold something that we cannot see, such as a second port.
            await _stop(shared)
            run = await stack.enter_async_context(running(target, report=shared.report))
            shared.runs_alone = True
        shared.record_tools_of(run)
        run.neighbours, run.chat_model = shared.neighbours, shared.chat_model
        try:
            yield run
        finally:
            await stack.aclose()
            # The report goes on describing the shared server.
            run.facts.server |= shared.facts.server
            run.facts.revisions |= shared.facts.revisions
            shared.facts.absorb(run.facts)


async def _stop(shared: TargetRun) -> None:
    """The next item that needs the server starts it again, with its old {tmp}."""
    await diagnosis.notice_deaths(shared)
    await shared.sessions.close_all()
    await shared.servers.stop_all()
