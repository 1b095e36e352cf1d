"""What a server serves, it also declares. Clients do not ask for the rest."""

from collections.abc import AsyncIterator

from mcp_layers.checks.common.capabilities import undeclared
from mcp_layers.clients.base import LISTS
from mcp_layers.clients.exchange import as_objects
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import Problem
from mcp_layers.model.result import Rank

_PATIENCE = 2


@check("capabilities.declared", phase=Phase.ILLEGAL, rank=Rank.LISTING, spec="server/tools#capabilities")
async def declared(server: Probe) -> AsyncIterator[Problem]:
    """A server that has tools, resources or prompts declares that capability."""
    lacking = [name for name in ("tools", "resources", "prompts") if name not in server.capabilities]
    if not lacking:
        return
    async with server.throwaway() as client:
        for name in lacking:
            page = await client.send(await client.message(f"{name}/list"), timeout=_PATIENCE)
            if page.failure:
                return
            if as_objects(page.result.get(LISTS[page.method])):
                yield undeclared(name, page)
