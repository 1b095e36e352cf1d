"""Carries our connections from a port of this machine to an HTTP server in the sandbox."""

import asyncio
import socket
from contextlib import suppress

from mcp_layers.runtime.backend import Server
from mcp_layers.runtime.ports import reset_on_close
from mcp_layers.runtime.sandbox.network import Network

_KNOCK_SECONDS = 0.02


class Doorway:
    """It holds the outer port from the start, so that nothing else can, and listens there once the server does."""

    def __init__(self, network: Network, outer_port: int, port: int) -> None:
        self._network, self._port = network, port
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._outer = socket.socket()
        try:
            self._outer.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._outer.bind(("127.0.0.1", outer_port))
        except OSError:
            self._outer.close()
            raise
        self._outer.setblocking(False)

    def lead_to(self, server: Server) -> None:
        accepting = asyncio.create_task(self._accept())
        accepting.add_done_callback(lambda _: self._outer.close())
        ending = asyncio.create_task(self._cancel_at_the_end_of(server, accepting))
        self._tasks |= {accepting, ending}

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._outer.close()

    async def _cancel_at_the_end_of(self, server: Server, accepting: asyncio.Task[None]) -> None:
        await server.wait()
        accepting.cancel()

    async def _accept(self) -> None:
        began = self._loop.time()
        while not (knock := await self._network.connect(self._port)):
            # Less and less often, since a jar may turn out to serve on stdio.
            await asyncio.sleep(_KNOCK_SECONDS + (self._loop.time() - began) / 100)
        knock.close()
        self._outer.listen(1024)
        while True:
            client, _ = await self._loop.sock_accept(self._outer)
            carrying = asyncio.create_task(self._carry(client))
            self._tasks.add(carrying)
            carrying.add_done_callback(self._tasks.discard)

    async def _carry(self, client: socket.socket) -> None:
        with client:
            server = await self._network.connect(self._port)
            if not server:
                return reset_on_close(client)
            with server:
                try:
                    async with asyncio.TaskGroup() as both_ways:
                        both_ways.create_task(self._copy(client, server))
                        both_ways.create_task(self._copy(server, client))
                except* OSError:
                    reset_on_close(client)
                    reset_on_close(server)
        return None

    async def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := await self._loop.sock_recv(source, 1 << 18):
            try:
                await self._loop.sock_sendall(sink, data)
            except OSError:
                return  # The other direction may still hold a reply, such as one that refuses a large request.
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
