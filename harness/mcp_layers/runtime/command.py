"""A server that a command starts on this machine, and one that is already running."""

import asyncio

from mcp_layers.runtime import java
from mcp_layers.runtime.backend import Server
from mcp_layers.runtime.base import BaseBackend
from mcp_layers.runtime.job import host_job, inherited
from mcp_layers.runtime.log import Log
from mcp_layers.runtime.process import Process


class CommandBackend(BaseBackend):
    async def start(self, port: int) -> Process:
        command = self.fill([*(self.target.command or ()), *self.target.args], port)
        stdio = self.transport == "stdio"
        # Clients do not pass it on, and it hides a missing flush or a stray print.
        ours = inherited("PYTHONUNBUFFERED") if stdio else inherited()
        env = {**ours, **self.fill_values(self.target.env, port)}
        await java.require_for(command, self.cwd, env, self.workspace)
        return await self.start_job(host_job(command, self.cwd, env, stdio=stdio), port)

    async def launch(self) -> Server:
        return await super().launch() if self.target.launched else RunningServer(self.url)


class RunningServer(Server):
    def __init__(self, url: str | None) -> None:
        self.url, self.log = url, Log()

    @property
    def status(self) -> None:
        return None

    async def wait(self) -> int:
        return await asyncio.Future[int]()

    async def stop(self) -> None:
        """It is not ours to stop."""
