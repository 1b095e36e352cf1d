"""A server that a command starts on this machine, and one that is already running."""

import asyncio
import socket
import time
from urllib.parse import urlsplit

from mcp_layers.runtime import console_scripts, java, ports
from mcp_layers.runtime.backend import UNKNOWN_STATUS, Server, Unavailable
from mcp_layers.runtime.base import BaseBackend
from mcp_layers.runtime.job import host_job, inherited
from mcp_layers.runtime.log import Log
from mcp_layers.runtime.process import Process

_CONNECT_SECONDS = 1
_PAUSE_SECONDS = 0.3


class CommandBackend(BaseBackend):
    async def start(self, port: int) -> Process:
        command = self.fill([*(self.target.command or ()), *self.target.args], port)
        stdio = self.transport == "stdio"
        # Clients do not pass it on, and it hides a missing flush or a stray print.
        ours = inherited("PYTHONUNBUFFERED") if stdio else inherited()
        env = {**ours, **self.fill_values(self.target.env, port)}
        await java.require_for(command, self.cwd, env, self.workspace)
        try:
            job = host_job(command, self.cwd, env, stdio=stdio)
        except Unavailable:
            console_scripts.raise_if_project_lacks(command[0], self.cwd, [self.cwd, self.tmp] if self.target.build else [])
            raise
        return await self.start_job(job, port)

    async def launch(self) -> Server:
        return await super().launch() if self.target.launched else RunningServer(self.url)


class RunningServer(Server):
    def __init__(self, url: str | None) -> None:
        self.url, self.log = url, Log()
        self._ended = asyncio.Event()

    @property
    def status(self) -> int | None:
        return UNKNOWN_STATUS if self._ended.is_set() else None

    async def wait(self) -> int:
        await self._ended.wait()
        return UNKNOWN_STATUS

    async def ends_within(self, seconds: float) -> bool:
        """We cannot see its process, only that its port has closed."""
        url = self.url or ""
        address = urlsplit(url).hostname, ports.port_of(url)
        deadline = time.monotonic() + seconds
        while True:
            try:
                (await asyncio.to_thread(socket.create_connection, address, _CONNECT_SECONDS)).close()
            except ConnectionRefusedError:
                self._ended.set()
                return True
            except OSError:
                return False
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            await asyncio.sleep(min(left, _PAUSE_SECONDS))

    async def stop(self) -> None:
        """It is not ours to stop."""
