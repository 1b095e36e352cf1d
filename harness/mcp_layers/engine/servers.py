"""The servers that are up for a target. HTTP clients share one, and each stdio client has its own."""

from collections import deque
from collections.abc import Callable

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.traffic import Traffic
from mcp_layers.runtime.backend import Backend, Server

_REMEMBERED = 16


class Servers:
    def __init__(self, backend: Callable[[], Backend], traffic: Traffic) -> None:
        self._backend = backend
        self.ready: Server | None = None
        """The HTTP server that is known to be up."""
        self._recent: dict[Server, deque[Exchange]] = {}
        """For each server that we have not stopped, the last messages that it was sent."""
        self.on_trial: set[Server] = set()
        """Those whose first message is under way. Whoever sent it explains an exit, which may be another copy's doing."""
        traffic.taps.append(self._remember)

    def __contains__(self, server: Server) -> bool:
        return server in self._recent

    def __len__(self) -> int:
        return len(self._recent)

    async def get(self) -> Server:
        """Return a server for one more client. It may not be ready yet. Raise Unavailable."""
        if self._recent and self._backend().transport != "stdio":
            return next(iter(self._recent))
        server = await self._backend().launch()
        self._recent[server] = deque(maxlen=_REMEMBERED)
        return server

    async def release(self, server: Server) -> None:
        """Stop a server that only its one client needed."""
        if self._backend().transport == "stdio":
            await self.stop(server)

    async def stop(self, server: Server) -> None:
        self._recent.pop(server, None)
        self.on_trial.discard(server)
        await server.stop()

    async def stop_all(self) -> None:
        for server in list(self._recent):
            await self.stop(server)

    def ended(self) -> list[Server]:
        """Return the servers that ended by themselves, and have not been blamed for it."""
        return [server for server in self._recent if server.status is not None and server not in self.on_trial]

    def recent(self, server: Server) -> list[Exchange]:
        return list(self._recent.get(server, ()))

    def _remember(self, exchange: Exchange) -> None:
        for server, recent in self._recent.items():
            if server.log is exchange.conversation.log and (exchange.body or exchange.http):
                recent.append(exchange)
