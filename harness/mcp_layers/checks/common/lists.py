"""What a server lists, for the rules that need some of it."""

from difflib import get_close_matches
from typing import Any

from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.listing import Listing
from mcp_layers.engine.probe import Probe
from mcp_layers.model.problem import NotApplicable, Problem, show
from mcp_layers.model.result import Evidence


async def offered(server: Probe) -> dict[str, dict[str, Any]]:
    if "tools" in server.capabilities and (tools := await server.tools()):
        return tools
    raise NotApplicable("the server offers no tools")


def definition(tool: dict[str, Any]) -> Evidence:
    """Show the tool alone, since in a long list the page would be cut off before it."""
    return Evidence(detail=show(tool, 4000))


async def listed_prompts(server: Probe) -> list[dict[str, Any]]:
    return [prompt for prompt in await server.entries("prompts/list") if isinstance(prompt.get("name"), str)]


async def whole_lists(server: Probe) -> dict[str, Listing]:
    """The declared lists that could be read to their end, by method."""
    read = {method: await server.listing(method) for method in server.declared_lists}
    if whole := {method: listing for method, listing in read.items() if not listing.problem}:
        return whole
    raise NotApplicable("the server has no list that can be read")


async def not_offered(server: Probe, name: str) -> Problem:
    offered = await server.tools()
    spring = (
        "Check that its class is a bean: a @Component in a package that is scanned. "
        "For @Tool, a ToolCallbackProvider must name it. "
        "Spring AI also skips methods that do not fit its mode (SYNC, ASYNC or STATELESS), and those that a proxy hides."
    )
    similar = get_close_matches(name, offered, 1)
    return Problem(
        subject=name,
        message=f"the server does not offer the tool {name}",
        expected=name,
        actual=f"it offers {', '.join(offered) or 'no tools'}",
        hint=f"Did you mean {similar[0]}?" if similar else advice(server, "Check that it is registered.", spring=spring),
        evidence=evidence((await server.listing("tools/list")).pages[0]),
    )
