"""A witness's running program, and the lines that we exchange with it."""

import asyncio
import itertools
import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from mcp_layers.clients.base import Raised
from mcp_layers.clients.witnesses.install import installed, job_for
from mcp_layers.clients.witnesses.sdk import Release
from mcp_layers.runtime.backend import Unavailable, Workspace
from mcp_layers.runtime.launch import start
from mcp_layers.runtime.log import telling_line
from mcp_layers.runtime.process import Process

_STARTING_SECONDS = 120
_CLOSING_SECONDS = 2


class Program:
    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout
        self.log, self._process, self._stdin, self._stdout = process.log, process, process.stdin, process.stdout
        self.on_message: Callable[[str, Any], None] = lambda way, message: None
        """Is given "sent" or "heard", and the message."""
        self._ids = itertools.count()
        self._unread = bytearray()

    @property
    def has_ended(self) -> bool:
        return self._process.status is not None

    async def request(self, method: str, params: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """One at a time. The caller bounds the wait."""
        id = next(self._ids)
        self._stdin.write(json.dumps({"id": id, "method": method, "params": params or None}).encode() + b"\n")
        # One with another id answers a request that was given up on.
        while (reply := await self._reply()).get("id") != id:
            for way in reply.keys() & {"sent", "heard"}:
                self.on_message(way, reply[way])
        if "raised" in reply:
            raise Raised(reply["raised"], reply["trace"])
        return dict(reply["result"])

    async def _reply(self) -> dict[str, Any]:
        while b"\n" not in self._unread:
            if not (data := await self._stdout.read(1 << 20)):
                await self._process.wait()
                raise Raised(f"its process ended: {telling_line(self.log.since())}", self.log.since()[-20_000:])
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        # A JVM prints its own warnings to stdout.
        return dict(json.loads(line)) if line.startswith(b"{") else {}

    async def disconnect(self) -> None:
        with suppress(Raised, TimeoutError):
            await asyncio.wait_for(self.request("close"), _CLOSING_SECONDS)


@asynccontextmanager
async def running(release: Release, workspace: Workspace) -> AsyncIterator[Program]:
    """With the SDK loaded, and not yet connected. Raise Unavailable."""
    folder = await installed(release, workspace)
    process = await start(job_for(release, release.sdk.command(release, folder), folder, stdio=True))
    try:
        program = Program(process)
        try:
            await asyncio.wait_for(program.request("ready"), _STARTING_SECONDS)
        except (Raised, TimeoutError) as error:
            hint = f"It needs {release.sdk.needs}. To have it installed again, delete {folder}."
            raise Unavailable(f"{release} does not start: {str(error) or 'it ran out of time'}", hint) from None
        yield program
    finally:
        await process.stop()
