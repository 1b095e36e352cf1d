"""Requests that show a server's state without changing it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mcp_layers.clients.exchange import Exchange
from mcp_layers.engine.known_calls import Known
from mcp_layers.engine.probe import Probe
from mcp_layers.model.reply import Reply

_MOST_RESOURCES = 4
_LARGE = 2**20


@dataclass
class Observer:
    server: Probe
    name: str
    """A tool, or with no arguments a resource."""
    arguments: dict[str, Any] | None = None
    asked: list[Exchange] = field(default_factory=list)

    async def answer(self) -> Reply:
        if self.arguments is None:
            self.asked.append(await self.server.complete("resources/read", {"uri": self.name}))
        else:
            self.asked.append(await self.server.call(self.name, self.arguments))
        return Reply.of(self.asked[-1].reply)


def is_served_here(uri: Any) -> bool:
    """Clients fetch a web address themselves."""
    return isinstance(uri, str) and not uri.lower().startswith(("http://", "https://"))


async def readable_uris(server: Probe) -> list[str]:
    """The listed resources that are modest in size, and not declared to fail."""
    if server.ignores("resources.readable"):
        return []
    may_fail = [read.uri for read in server.settings.reads if read.error]
    return [
        one["uri"]
        for one in await server.entries("resources/list")
        if is_served_here(one.get("uri")) and one["uri"] not in may_fail and one.get("mimeType") != "inode/directory"
        if not (isinstance(one.get("size"), int) and one["size"] > _LARGE)
    ]


async def observers(server: Probe, calls: Sequence[Known] = ()) -> list[Observer]:
    """For these calls, and for the first few resources."""
    reads = [Observer(server, uri) for uri in (await readable_uris(server))[:_MOST_RESOURCES]]
    return [*(Observer(server, call.tool, call.arguments) for call in calls), *reads]
