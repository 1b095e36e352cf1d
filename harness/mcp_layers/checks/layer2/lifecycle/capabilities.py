"""What a server serves, it also declares. Clients do not ask for the rest."""

from collections.abc import AsyncIterator
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_objects, evidence
from mcp_layers.engine.listing import LISTS, declared_lists
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import Problem
from mcp_layers.model.result import Rank

_PATIENCE = 2


async def declared_entries(server: Probe, method: str) -> list[dict[str, Any]]:
    """The entries of a list, or none if its capability is not declared."""
    return (await server.listing(method)).entries if method in declared_lists(server) else []


async def declared_tools(server: Probe) -> dict[str, dict[str, Any]]:
    return await server.tools() if "tools" in server.capabilities else {}


@check("capabilities.declared", order=80, rank=Rank.LISTING, spec="server/tools#capabilities")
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


def undeclared(capability: str, served: Exchange) -> Problem:
    return Problem(
        subject=capability,
        message=f"the server answers {served.method}, but does not declare the {capability} capability",
        severity=None if capability == "tools" else "warning",
        expected=f'"{capability}": {{}} in its capabilities',
        actual=f"it declares {', '.join(served.conversation.server_capabilities) or 'nothing'}",
        hint=f"A client that heeds the capabilities never asks for its {capability}.",
        evidence=evidence(served),
    )


def not_handled(capability: str, refused: Exchange) -> Problem:
    return Problem(
        subject=refused.method,
        message=f"the server declares {capability}, but {refused.method} fails",
        actual=refused.summary,
        hint=f"Handle {refused.method}, or leave {capability} out of the capabilities.",
        evidence=evidence(refused),
    )
