"""Commands that run to their end, such as builds and unit tests, and sharing them between targets."""

import asyncio
import re
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar, cast

from mcp_layers.runtime.backend import BuildFailed, Server, Unavailable, Workspace
from mcp_layers.runtime.crashes import crash_line
from mcp_layers.runtime.job import Job
from mcp_layers.runtime.launch import start
from mcp_layers.runtime.log import error_line, last_line
from mcp_layers.runtime.process import Process

T = TypeVar("T")

PROGRESS_SECONDS = 5
_LOG_BYTES = 8 << 20
_NETWORK = re.compile(
    r"Could not transfer (?:artifact|metadata)|was not resolved.*(?:cached|failed to transfer)|failed to transfer from"
    r"|in offline mode and the artifact|Could not (?:GET|HEAD) '|(?:wget|curl): Failed to fetch"
    r"|npm (?:error|ERR!) (?:code|errno) (?:ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ECONNRESET|ETIMEDOUT|ENETUNREACH)"
    r"|Failed to establish a new connection|error sending request for url|: dial tcp"
)


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None when it ran out of time."""
    log: str


def shown(command: list[str]) -> str:
    """For people to read."""
    return " ".join(shlex.quote(word) if re.search(r"\s|^$", word) else word for word in command).replace("{python}", "python")


@asynccontextmanager
async def reporting(process: Server, label: str, workspace: Workspace) -> AsyncIterator[None]:
    """Show the end of its log while something takes long."""

    async def report() -> None:
        while True:
            await asyncio.sleep(PROGRESS_SECONDS)
            workspace.progress(f"{label}\n{process.log.latest()}")

    reporter = asyncio.create_task(report())
    try:
        yield
    finally:
        reporter.cancel()


async def finish(process: Process, label: str, seconds: float, workspace: Workspace) -> Finished:
    process.log.limit = _LOG_BYTES
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), reporting(process, label, workspace):
                await process.wait()
        status = process.status
    finally:
        await process.stop()
    return Finished(status, process.log.since())


async def run(job: Job, label: str, seconds: float, workspace: Workspace) -> Finished:
    workspace.progress(label)
    return await finish(await start(job), label, seconds, workspace)


def network_failure(log: str) -> Unavailable | None:
    lines = (line[:2000] for line in log.splitlines() if not line.startswith(("[WARN", "[INFO")))
    if line := next(filter(_NETWORK.search, lines), None):
        hint = "Check the network, and the proxy and mirror settings of the build tool."
        return Unavailable(f"the build could not download its dependencies: {error_line(line) or line}", hint, log)
    return None


def require_built(finished: Finished, command: str, seconds: float) -> None:
    if finished.status is None:
        hint = "Raise `build_timeout` if it needs longer."
        raise BuildFailed(f"`{command}` did not finish within {seconds:g} s", last_line(finished.log), finished.log, hint)
    if finished.status:
        said = crash_line(finished.log) or last_line(finished.log)
        failed = BuildFailed(f"`{command}` failed with status {finished.status}", said, finished.log)
        raise network_failure(finished.log) or failed


async def once(workspace: Workspace, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
    """Do the work for the first target that asks. The others get the same result, or the same failure."""
    async with workspace.shared.setdefault(("lock", key), asyncio.Lock()):
        if key not in workspace.shared:
            try:
                workspace.shared[key] = await work()
            except (Unavailable, BuildFailed) as failure:
                workspace.shared[key] = failure
    if isinstance(outcome := workspace.shared[key], Exception):
        raise outcome
    return cast(T, outcome)


async def fresh(workspace: Workspace, key: Hashable, work: Callable[[], Awaitable[T]], is_intact: Callable[[T], bool]) -> T:
    """Like `once`, but the work is done again if something has since spoilt what it made."""
    earlier = key in workspace.shared
    made = await once(workspace, key, work)
    if earlier and not is_intact(made):
        del workspace.shared[key]
        return await once(workspace, key, work)
    return made
